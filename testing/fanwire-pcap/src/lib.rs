//! Builds packets and capture files byte by byte, with none of the code that reads them.

#![forbid(unsafe_code)]

pub mod files;
pub mod packets;

use files::{ETHERNET, Pcap};
use packets::{Tcp, ethernet, udp};

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MS;

/// IP packets, each with its time in nanoseconds.
#[derive(Clone, Debug, Default)]
pub struct Trace(pub Vec<(u64, Vec<u8>)>);

impl Trace {
    pub fn udp(&mut self, time: u64, from: &str, to: &str, payload: &[u8]) -> &mut Self {
        self.0.push((time, udp(from, to, payload)));
        self
    }

    pub fn tcp(&mut self, time: u64, segment: Tcp<'_>) -> &mut Self {
        self.0.push((time, segment.packet()));
        self
    }

    /// The packets inside a link layer.
    pub fn framed(&self, frame: impl Fn(&[u8]) -> Vec<u8>) -> Vec<(u64, Vec<u8>)> {
        self.0.iter().map(|(time, packet)| (*time, frame(packet))).collect()
    }

    pub fn pcap(&self) -> Vec<u8> {
        self.snapped(usize::MAX)
    }

    pub fn snapped(&self, snap: usize) -> Vec<u8> {
        Pcap { link: ETHERNET, big_endian: false, nano: true, snap }.write(&self.framed(ethernet))
    }
}
