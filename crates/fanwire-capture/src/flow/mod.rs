//! What the analysers of all protocols keep for a flow: its sequence numbers, its repairs and its
//! activity over time. Nothing here parses a packet.

pub(crate) mod activity;
pub(crate) mod repair;
pub(crate) mod sequence;
pub(crate) mod stream;
pub(crate) mod timeline;
