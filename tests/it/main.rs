//! Tests of the whole crate, in one binary so that it is linked once.

mod approvals;
mod attach;
mod chance;
mod check;
mod diff;
mod export;
mod faults;
mod hosted;
mod import;
mod limits;
mod manual;
pub mod mock;
pub mod office;
mod providers;
mod pty;
mod reruns;
pub mod sandbox;
mod scenarios;
mod show;
mod steering;
mod tools;
mod tui;
mod tui_holds;
mod tui_stage;
mod tutorial;
