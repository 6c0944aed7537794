//! How a call ended, as a script's step asks for it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It ran, edited or not.
    #[default]
    Ok,
    /// It ran with the operator's arguments.
    Edited,
    Denied,
    Failed,
    Any,
}

impl Outcome {
    pub fn covers(self, actual: Self) -> bool {
        self == actual || self == Self::Any || (self, actual) == (Self::Ok, Self::Edited)
    }
}
