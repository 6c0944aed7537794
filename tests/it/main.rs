//! Tests of the whole crate, in one binary so that it is linked once.

pub mod mock;
mod providers;
pub mod sandbox;
mod diff;
mod export;
mod show;
