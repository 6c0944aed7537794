//! A conversation that another run can go on with.

use crate::{recording::Prefix, wire};

#[derive(Clone)]
pub struct History {
    pub request: wire::Request,
    /// The part that is recorded already.
    pub prefix: Prefix,
}
