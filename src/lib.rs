//! A terminal debugger for agent trees. `docs/architecture.md` is the map of these modules.

pub mod event;
pub mod feed;
pub mod price;
pub mod process;
pub mod runtime;
pub mod scenario;
pub mod text;
pub mod tui;
pub mod wire;
