//! Asks a model once, over HTTP or from a script.
