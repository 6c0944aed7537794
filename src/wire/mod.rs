//! The four model protocols, without I/O.
