//! Tests of the whole crate, in one binary so that it is linked once.

mod check;
mod diff;
mod export;
pub mod mock;
mod providers;
pub mod sandbox;
mod scenarios;
mod show;
mod tools;
