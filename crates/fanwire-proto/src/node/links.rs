//! What a node is told of its links and rings.

use super::Node;
use crate::base::ids::LinkId;
use crate::base::time::Time;
use crate::delivery::Sink;
use crate::session::subscriber::RxContext;
use crate::transport::Via;
use crate::transport::ring::{RingOffer, RingReader};

impl Node {
    /// A link has ended, and every packet that came on it has been handed over.
    pub fn handle_hangup(&mut self, now: Time, via: Via, error: &str, sink: &mut dyn Sink) {
        let Some(link) = via.link().filter(|_| self.closed().is_none()) else { return };
        let (now, telemetry) = (self.wake(now), &mut self.telemetry);
        self.dirty = true;
        self.seal.iter_mut().for_each(|seal| seal.forget_link(link));
        if matches!(via, Via::Local(_)) {
            self.outbound.on_local_hangup(link, telemetry);
        }
        self.inbound.on_hangup(link, error, RxContext { now, sink, telemetry });
    }

    /// The publisher at the other end of a link has sent a reader, which may have been of no use.
    pub fn handle_ring(
        &mut self,
        link: LinkId,
        ring: Result<(RingOffer, Box<dyn RingReader>), String>,
    ) {
        self.inbound.on_ring(link, ring);
    }

    /// Delivers what is new in the rings, which is to them what a datagram is to a socket. Returns
    /// whether they may have more.
    #[inline]
    pub fn read_rings(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        self.inbound.has_rings() && self.closed().is_none() && {
            let (now, telemetry) = (self.clock.read(now), &mut self.telemetry);
            self.inbound.read_rings(RxContext { now, sink, telemetry })
        }
    }

    /// Asks the rings' writers to wake this node. Returns false if there is something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.closed().is_some() || self.inbound.prepare_sleep()
    }
}
