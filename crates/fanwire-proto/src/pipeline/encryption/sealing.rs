//! The way out: a wire that seals whatever is sent on it.

use std::net::SocketAddr;

use super::Seal;
use crate::base::ids::LinkId;
use crate::base::time::Time;
use crate::telemetry::counters::Counters;
use crate::transport::ring::{RingOffer, RingSize, RingWriter};
use crate::transport::{Dial, DialError, Route, TransportIo};
use crate::wire;
use crate::wire::{Channel, DATA_HEADER, Envelope, KIND_AT, KeyHandshake, Series};

/// The packets that are sealed before any is sent. A lane sends no more at once.
const BATCH: usize = 64;

/// Sealed packets, end to end.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Batch {
    #[inline]
    fn get(&self, index: usize) -> Option<&[u8]> {
        let start = index.checked_sub(1).map_or(Some(&0), |before| self.ends.get(before))?;
        Some(&self.bytes[*start..*self.ends.get(index)?])
    }

    #[inline]
    fn truncate(&mut self, count: usize) {
        self.ends.truncate(count);
        self.bytes.truncate(self.ends.last().map_or(0, |end| *end));
    }

    /// Whether this place already has the data packet, which never changes once it is numbered.
    #[inline]
    fn has(&self, index: usize, packet: &[u8]) -> bool {
        let name = KIND_AT + 1..DATA_HEADER;
        self.get(index).is_some_and(|sealed| sealed.get(name.clone()) == packet.get(name))
    }
}

pub(crate) struct Sealing<'a> {
    seal: &'a mut Seal,
    real: Time,
    io: &'a mut dyn TransportIo,
}

impl Seal {
    /// The wire as the node's machines are to see it. `real` is the caller's clock.
    pub fn around<'a>(&'a mut self, real: Time, io: &'a mut dyn TransportIo) -> Sealing<'a> {
        Sealing { seal: self, real, io }
    }

    fn channel(&self, route: Route) -> Channel {
        match route {
            Route::Beacon => Channel::Beacon,
            Route::Group(_) => Channel::Group,
            Route::Unicast(_) => Channel::Unicast,
            Route::Link(link) if self.dialled.contains(&link) => Channel::Dialled,
            Route::Link(_) => Channel::Accepted,
        }
    }

    /// Seals a prefix of `packets` that are all data, or all not, and returns them with their count.
    /// Data that was sealed last time is not sealed again, for each member or for a full socket.
    #[inline]
    fn seal_batch(&mut self, real: Time, route: Route, packets: &[&[u8]]) -> (&Batch, usize) {
        let is_data = matches!(wire::peek(packets[0]), Some((_, Some(_))));
        let mut batch = std::mem::take(&mut self.batches[usize::from(is_data)]);
        let mut count = 0;
        for &packet in packets.iter().take(BATCH) {
            let Some((header, place)) = wire::peek(packet) else { break };
            let (series, number) = match place {
                Some(_) if is_data && batch.has(count, packet) => {
                    count += 1;
                    continue;
                }
                Some((lane, number)) if is_data => (Series::Lane(lane), number),
                // Only a node itself knows which of its control numbers are unused.
                None if !is_data && header.source == self.own.node => {
                    self.last_number = self.next_number(real);
                    (Series::Control(self.channel(route)), self.last_number)
                }
                _ => break,
            };
            // Data that is forwarded is sealed as its publisher sealed it.
            let Some(known) = self.known.get_mut(&header.source) else { break };
            let Some(key) = self.keys.find(known.key_id) else { break };
            let envelope = Envelope { header, series, number, key_id: key.id, salt: known.salt };
            batch.truncate(count);
            known.with_subkey(key, &envelope, |subkey| {
                subkey.encrypt(&envelope, packet, &mut batch.bytes);
                true
            });
            batch.ends.push(batch.bytes.len());
            count += 1;
        }
        self.batches[usize::from(is_data)] = batch;
        (&self.batches[usize::from(is_data)], count)
    }
}

impl Sealing<'_> {
    /// Sends the greetings that are due. They go first, so that what follows need not be held.
    #[inline]
    pub fn greet(&mut self, now: Time, scratch: &mut Vec<u8>, counters: &mut Counters) {
        let Seal { strangers, greetings, .. } = self.seal;
        if now >= strangers.deadline() {
            let ask = |route, to| greetings.push((route, KeyHandshake { to, echo: 0, asks: true }));
            strangers.poll(now, ask);
        }
        while let Some((route, greeting)) = self.seal.greetings.pop() {
            scratch.clear();
            greeting.encode(self.seal.header, scratch);
            counters.discovery_packets_sent += self.send(route, &[scratch]) as u64;
        }
    }
}

impl TransportIo for Sealing<'_> {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let mut taken = 0;
        while taken < packets.len() {
            let (batch, count) = self.seal.seal_batch(self.real, route, &packets[taken..]);
            if count == 0 {
                // What cannot be sealed is as good as lost on the wire.
                taken += 1;
                continue;
            }
            let mut sealed: [&[u8]; BATCH] = [&[]; BATCH];
            for (index, slot) in sealed[..count].iter_mut().enumerate() {
                *slot = batch.get(index).unwrap_or_default();
            }
            let sent = self.io.send(route, &sealed[..count]);
            taken += sent;
            if sent < count {
                break;
            }
        }
        taken
    }

    fn join(&mut self, group: SocketAddr) {
        self.io.join(group);
    }

    fn leave(&mut self, group: SocketAddr) {
        self.io.leave(group);
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        self.io.dial(to).inspect(|&link| _ = self.seal.dialled.insert(link))
    }

    fn hang_up(&mut self, link: LinkId) {
        self.seal.forget_link(link);
        self.io.hang_up(link);
    }

    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        self.io.open_ring(size, first)
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        self.io.share_ring(ring, link, offer, first)
    }
}
