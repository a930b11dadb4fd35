//! TODO

pub(crate) mod rx;
pub(crate) mod tx;
