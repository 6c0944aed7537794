//! Starts and calls the tools that are not agents.
