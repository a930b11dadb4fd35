//! A command's node.

pub(crate) mod args;
pub(crate) mod hints;
pub(crate) mod stats;
