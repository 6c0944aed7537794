//! A terminal debugger for agent trees. `docs/architecture.md` is the map of these modules.

pub mod attach;
pub mod chart;
pub mod cli;
pub mod compare;
pub mod event;
pub mod feed;
pub mod filter;
pub mod gate;
pub mod http;
pub mod import;
pub mod price;
pub mod process;
pub mod recording;
pub mod replay;
pub mod report;
pub mod runtime;
pub mod scenario;
pub mod schema;
pub mod session;
pub mod text;
pub mod tree;
pub mod tui;
pub mod wire;
