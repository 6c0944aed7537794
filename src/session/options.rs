//! The flags that everything that runs takes.

use std::path::PathBuf;

use crate::{filter::Filter, gate::Rules};

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub record: Option<PathBuf>,
    pub rules: Rules,
    pub breakpoints: Vec<Filter>,
    pub paused: bool,
    pub expect: Vec<Filter>,
    pub forbid: Vec<Filter>,
    pub max_cost: Option<f64>,
    pub notify: Option<String>,
    /// Someone can decide held calls.
    pub is_attended: bool,
    /// The session outlives the root's answer, for follow-ups.
    pub stays: bool,
    /// It is unfinished until a program exits, even if every run has ended.
    pub awaits_exit: bool,
}
