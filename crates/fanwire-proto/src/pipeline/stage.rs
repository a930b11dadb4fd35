//! Joins a stage of the send path to the transport below it.

use std::net::SocketAddr;

use crate::base::ids::LinkId;
use crate::transport::ring::{RingOffer, RingSize, RingWriter};
use crate::transport::{Dial, DialError, Route, TransportIo};

/// A stage that changes packets on their way out.
pub(super) trait SendStage {
    /// As [`TransportIo::send`], with `next` as the rest of the pipeline.
    fn send(&mut self, next: &mut dyn TransportIo, route: Route, packets: &[&[u8]]) -> usize;

    fn on_dialled(&mut self, _link: LinkId) {}

    fn on_hung_up(&mut self, _link: LinkId) {}
}

/// The transport as the stages above `stage` see it. Everything but sending passes through.
pub(super) struct Staged<'a, S> {
    pub stage: S,
    pub next: &'a mut dyn TransportIo,
}

impl<S: SendStage> TransportIo for Staged<'_, S> {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        self.stage.send(self.next, route, packets)
    }

    fn join(&mut self, group: SocketAddr) {
        self.next.join(group);
    }

    fn leave(&mut self, group: SocketAddr) {
        self.next.leave(group);
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        self.next.dial(to).inspect(|&link| self.stage.on_dialled(link))
    }

    fn hang_up(&mut self, link: LinkId) {
        self.stage.on_hung_up(link);
        self.next.hang_up(link);
    }

    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        self.next.open_ring(size, first)
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        self.next.share_ring(ring, link, offer, first)
    }
}
