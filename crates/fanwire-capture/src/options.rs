//! What to analyse, and how.

use std::net::SocketAddr;

use fanwire_proto::Keys;

use crate::Intervals;

#[derive(Clone, Debug)]
pub struct Options {
    /// If there are any, only packets from or to these ports are explained.
    pub ports: Vec<u16>,
    /// The longest IP packet that the network carries.
    pub mtu: Option<usize>,
    /// A longer pause is a silence.
    pub silence_ns: u64,
    pub intervals: Intervals,
    /// The keys with which to decrypt Fanwire's packets.
    pub keys: Option<Keys>,
}

impl Default for Options {
    fn default() -> Self {
        // Feeds usually send a heartbeat each second, so a silence this long means that a heartbeat
        // is missing.
        Self {
            ports: Vec::new(),
            mtu: None,
            silence_ns: 1_500_000_000,
            intervals: Intervals::Off,
            keys: None,
        }
    }
}

impl Options {
    #[inline]
    pub(crate) fn admits(&self, source: SocketAddr, destination: SocketAddr) -> bool {
        let is_end = |port: &u16| *port == source.port() || *port == destination.port();
        self.ports.is_empty() || self.ports.iter().any(is_end)
    }
}
