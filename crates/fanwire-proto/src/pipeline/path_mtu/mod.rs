//! Path MTU discovery at the packetization layer, after RFC 8899 (wire format, "Path MTU").
//!
//! A path is taken to carry the node's largest datagram until large packets go missing on it.
//! Probes then measure the path. A packet that the kernel refuses is as lost as one that a tunnel
//! drops, so routes, ICMP and black holes need no separate handling. Lanes build their new packets
//! to fit, and a packet that is still too large goes in segments. Every size here is a UDP payload,
//! with the overhead of encryption.

mod prober;
mod reassembler;
mod search;
mod segmenter;

use self::prober::MtuProber;
use self::reassembler::Reassembler;
use self::segmenter::{Segmenter, SegmentingSender};
use super::endpoint::PacketEndpoint;
use crate::base::config::Config;
use crate::base::time::Time;
use crate::transport::TransportIo;
use crate::wire::Header;

#[derive(Debug)]
pub(super) struct PathMtu {
    pub prober: MtuProber,
    segmenter: Segmenter,
    pub reassembler: Reassembler,
}

impl PathMtu {
    pub fn new(config: &Config, header: Header, secret: u64) -> Self {
        Self {
            prober: MtuProber::new(config, secret),
            segmenter: Segmenter::new(header, secret),
            reassembler: Reassembler::default(),
        }
    }

    /// Sends the probes that are due, and tells the lanes of sizes that have changed.
    pub fn probe(
        &mut self,
        now: Time,
        io: &mut dyn TransportIo,
        endpoint: &mut impl PacketEndpoint,
    ) {
        self.prober.send_probes(now, &mut endpoint.context().tx(io));
        if self.prober.take_resize(now) {
            endpoint.resize_packets(&self.prober);
        }
    }

    pub fn sender(&mut self, now: Time) -> SegmentingSender<'_> {
        SegmentingSender { segmenter: &mut self.segmenter, prober: &mut self.prober, now }
    }
}
