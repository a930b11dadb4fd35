//! TODO

pub(crate) mod encryption;
pub(crate) mod path_mtu;
pub(crate) mod redundancy;
