//! Checks the anti-amplification limit: what a host sends to addresses at which there is no host.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

/// The bytes that an address may be sent, before it is validated, for each byte that came from it
/// or named it.
const AMPLIFICATION_FACTOR: usize = 4;

/// A packet that may have come from an unknown address, or named one.
#[derive(Debug)]
struct ReceivedPacket {
    from: IpAddr,
    size: usize,
    plain: Vec<u8>,
}

/// One host's traffic with unknown addresses.
#[derive(Debug, Default)]
pub(super) struct TrafficLog {
    sent: BTreeMap<SocketAddr, Vec<Vec<u8>>>,
    received: Vec<ReceivedPacket>,
}

impl TrafficLog {
    pub fn on_send(&mut self, to: SocketAddr, plain: Vec<u8>) {
        self.sent.entry(to).or_default().push(plain);
    }

    pub fn on_receive(&mut self, from: IpAddr, size: usize, plain: Vec<u8>) {
        self.received.push(ReceivedPacket { from, size, plain });
    }

    pub fn sent_to(&self, address: SocketAddr) -> &[Vec<u8>] {
        self.sent.get(&address).map_or(&[], Vec::as_slice)
    }

    pub fn check(&self) {
        for (address, sent) in &self.sent {
            let octets = match address.ip() {
                IpAddr::V4(ip) => ip.octets().to_vec(),
                IpAddr::V6(ip) => ip.octets().to_vec(),
            };
            let credited = self.received.iter().filter(|packet| {
                packet.from == address.ip()
                    || memchr::memmem::find(&packet.plain, &octets).is_some()
            });
            let received: usize = credited.map(|packet| packet.size).sum();
            let sent: usize = sent.iter().map(Vec::len).sum();
            let limit = AMPLIFICATION_FACTOR * received;
            assert!(sent <= limit, "{address} got {sent} bytes for {received}");
        }
    }
}
