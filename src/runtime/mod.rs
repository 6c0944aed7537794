//! Runs a scenario.

pub mod model;
pub mod tools;
