//! A terminal debugger for agent trees. `docs/architecture.md` is the map of these modules.

pub mod chart;
pub mod compare;
pub mod event;
pub mod feed;
pub mod filter;
pub mod http;
pub mod price;
pub mod process;
pub mod recording;
pub mod report;
pub mod runtime;
pub mod scenario;
pub mod text;
pub mod tui;
pub mod tree;
pub mod wire;
