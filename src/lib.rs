//! A terminal debugger for agent trees.
