//! Puts messages on a lane: straight into its ring if it can, and otherwise into packets.

use super::packer::Store;
use super::shm_writer::{PendingReader, ShmWriter};
use super::{Backlog, Lane};
use crate::base::ids::TopicId;
use crate::base::pool::Pool;
use crate::telemetry::Notice;
use crate::transport::TxContext;
use crate::transport::ring::{RingNeeds, RingOffer};
use crate::wire::{Fragment, Frame, copy_message};

impl Lane {
    pub(crate) fn needs(&mut self) -> RingNeeds {
        let summary = self.summary();
        RingNeeds { stable: summary.stable, promised: summary.promised }
    }

    /// Adds a message to the open run, if it belongs there and fits.
    #[inline(always)]
    pub fn extend_run(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        if let Some(packet) = self.packer.extend_run(topic, seq, data.len()) {
            packet.extend_from_slice(data);
            return true;
        }
        let outlet = self.outlet.as_mut();
        let room = outlet.and_then(|outlet| outlet.extend_run(topic, seq, data.len()));
        room.map(|room| copy_message(room, data)).is_some()
    }

    /// Writes a message as a record of its own, if that is all there is to do.
    #[inline]
    pub fn show_alone(&mut self, topic: TopicId, seq: u64, data: &[u8]) -> bool {
        let shown = self.direct_outlet().is_some_and(|outlet| outlet.show_alone(topic, seq, data));
        if shown {
            self.window.pass();
        }
        shown
    }

    /// Shows the ring's open record. It takes a packet's number, and counts as sent.
    #[inline]
    pub(crate) fn commit_record(&mut self) {
        if self.outlet.as_mut().is_some_and(|outlet| outlet.commit()) {
            self.window.pass();
        }
    }

    /// The ring, if no packet is waiting to go into it first.
    fn direct_outlet(&mut self) -> Option<&mut ShmWriter> {
        let is_clear = self.window.unsent() == 0 && self.packer.is_empty();
        self.outlet.as_deref_mut().filter(|outlet| outlet.in_place && is_clear)
    }

    /// Sees to it that the ring can take a whole message in place, and returns whether it can.
    fn make_room_in_place(&mut self, len: usize) -> bool {
        let Some((outlet, bytes)) = self.direct_outlet().zip(ShmWriter::footprint(len)) else {
            return false;
        };
        if outlet.can_add(bytes) {
            return true;
        }
        self.commit_record();
        let needs = self.needs();
        self.outlet.as_mut().is_some_and(|outlet| outlet.make_room(bytes, needs))
    }

    /// Whether a publisher that can wait should. It does not queue behind a full ring, as that
    /// would cost it a copy and gain nothing.
    pub fn is_full_for(&mut self, len: usize) -> bool {
        if self.direct_outlet().is_none() || self.make_room_in_place(len) {
            return self.backlog() == Backlog::Full;
        }
        self.outlet
            .as_ref()
            .is_some_and(|outlet| outlet.starved && ShmWriter::footprint(len).is_some())
    }

    /// Room for a message that is not to be fragmented, zeroed.
    pub fn reserve(&mut self, topic: TopicId, seq: u64, len: usize, pool: &mut Pool) -> bool {
        let wipe = |room: &mut [u8]| room.fill(0);
        if self.outlet.as_mut().and_then(|o| o.extend_run(topic, seq, len)).map(wipe).is_some() {
            return true;
        }
        if self.make_room_in_place(len) {
            return self
                .outlet
                .as_mut()
                .and_then(|o| o.start_run(topic, seq, len))
                .map(wipe)
                .is_some();
        }
        self.commit_record();
        let store = &mut Store { window: &mut self.window, pool };
        let zero = |packet: &mut Vec<u8>| packet.resize(packet.len() + len, 0);
        self.packer.extend_run(topic, seq, len).map(zero).is_some()
            || self.packer.start_run(topic, seq, len, store).map(zero).is_some()
    }

    /// The room that `reserve` made.
    pub fn reserved(&self, len: usize) -> &[u8] {
        match self.outlet.as_ref().filter(|outlet| outlet.is_open()) {
            Some(outlet) => outlet.last_message(len),
            None => self.packer.last_message(len),
        }
    }

    pub fn reserved_mut(&mut self, len: usize) -> &mut [u8] {
        match self.outlet.as_mut().filter(|outlet| outlet.is_open()) {
            Some(outlet) => outlet.last_message_mut(len),
            None => self.packer.last_message_mut(len),
        }
    }

    pub fn retract(&mut self, len: usize) {
        match self.outlet.as_mut().filter(|outlet| outlet.is_open()) {
            Some(outlet) => outlet.retract(len),
            None => self.packer.retract(len),
        }
    }

    /// Adds a message that does not extend the open run.
    pub fn append(&mut self, topic: TopicId, seq: u64, data: &[u8], pool: &mut Pool) {
        if self.make_room_in_place(data.len())
            && let Some(room) =
                self.outlet.as_mut().and_then(|o| o.start_run(topic, seq, data.len()))
        {
            return room.copy_from_slice(data);
        }
        self.commit_record();
        let mut rest = Fragment { topic, seq, total: data.len(), offset: 0, bytes: data };
        if ShmWriter::footprint(data.len()).is_none() {
            self.write_fragments_in_place(&mut rest);
        }
        let store = &mut Store { window: &mut self.window, pool };
        if rest.offset == 0
            && let Some(packet) = self.packer.start_run(topic, seq, data.len(), store)
        {
            return packet.extend_from_slice(data);
        }
        self.packer.push_fragments(rest, store);
    }

    fn write_fragments_in_place(&mut self, rest: &mut Fragment<'_>) {
        let needs = self.needs();
        while !rest.bytes.is_empty()
            && let Some(len @ 1..) = self.direct_outlet().map(|o| o.write_fragment(*rest, needs))
        {
            self.window.pass();
            (rest.offset, rest.bytes) = (rest.offset + len, &rest.bytes[len..]);
        }
    }

    /// Adds a frame to leave at once, and returns the number of its packet.
    pub fn push_frame(&mut self, frame: Frame<'_>, pool: &mut Pool) -> u64 {
        let mut encoded = Vec::new();
        frame.encode(&mut encoded);
        self.commit_record();
        self.packer.push_frame(&encoded, &mut Store { window: &mut self.window, pool });
        self.flush_now();
        self.window.end()
    }

    /// Ends the open packet or record, and returns the number of the next.
    pub fn seal(&mut self) -> u64 {
        self.commit_record();
        self.packer.seal(&mut self.window);
        self.window.end()
    }

    /// Gives the new members their readers. One that gets none says so by subscribing again.
    pub fn share_ring(&mut self, tx: &mut TxContext<'_>) {
        let Some(outlet) = &mut self.outlet else { return };
        for PendingReader { node, link, session, first } in outlet.newcomers.drain(..) {
            let ring = match &mut outlet.ring {
                Some(ring) => Ok(ring),
                none => tx.io.open_ring(outlet.size, self.window.sent).map(|r| none.insert(r)),
            };
            let offer = RingOffer { session, lane: self.id };
            let shared = ring.and_then(|ring| tx.io.share_ring(&mut **ring, link, offer, first));
            if let Err(error) = shared {
                tx.telemetry.report(Notice::NoSharedMemory { node, error });
            }
        }
    }
}
