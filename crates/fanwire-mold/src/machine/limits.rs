//! Bounds that both sides share.

use std::time::Duration;

/// Longer settings are clamped to a year, which keeps every deadline far from overflow.
pub(crate) const MAX_DURATION: Duration = Duration::from_secs(365 * 86_400);

/// The default bound on a request server's store, and on what a receiver holds.
pub(super) const DEFAULT_MEMORY: usize = 512 << 20;

/// The UDP payload of the largest IPv4 packet.
pub(crate) const MAX_PACKET: usize = 65_507;
