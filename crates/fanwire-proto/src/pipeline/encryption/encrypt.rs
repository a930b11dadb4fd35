//! Encrypts the packets that a node sends.

use super::Encryption;
use crate::base::ids::LinkId;
use crate::base::time::Time;
use crate::pipeline::stage::SendStage;
use crate::transport::{Route, TransportIo, TxContext};
use crate::wire;
use crate::wire::{Channel, DATA_HEADER, Envelope, KIND_AT, KeyHandshake, Series};

/// The packets that are encrypted before any is sent. A lane sends no more at once.
const BATCH: usize = 64;

/// Encrypted packets, end to end.
#[derive(Debug, Default)]
pub(crate) struct EncryptedBatch {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl EncryptedBatch {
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

    /// Whether this index already holds the data packet, which never changes once it is numbered.
    #[inline]
    fn has(&self, index: usize, packet: &[u8]) -> bool {
        let name = KIND_AT + 1..DATA_HEADER;
        self.get(index).is_some_and(|encrypted| encrypted.get(name.clone()) == packet.get(name))
    }
}

pub(crate) struct EncryptingSender<'a> {
    stage: &'a mut Encryption,
    real: Time,
}

impl Encryption {
    /// `real` is the caller's clock.
    pub fn sender(&mut self, real: Time) -> EncryptingSender<'_> {
        EncryptingSender { stage: self, real }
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

    /// Encrypts a prefix of `packets` that are all data, or all not, and returns them with their
    /// count. Data that was encrypted last time is not encrypted again, for each subscriber or for
    /// a full socket.
    #[inline]
    fn encrypt_batch(
        &mut self,
        real: Time,
        route: Route,
        packets: &[&[u8]],
    ) -> (&EncryptedBatch, usize) {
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
            // Data that is forwarded is encrypted as its publisher encrypted it.
            let Some(sender) = self.verified.get_mut(&header.source) else { break };
            let Some(key) = self.keys.find(sender.key_id) else { break };
            let envelope = Envelope { header, series, number, key_id: key.id, salt: sender.salt };
            batch.truncate(count);
            sender.with_subkey(key, &envelope, |subkey| {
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

impl EncryptingSender<'_> {
    /// Sends the key handshakes that are due. They go first, so that the packets behind them need
    /// not be held.
    #[inline]
    pub fn send_handshakes(&mut self, now: Time, tx: &mut TxContext<'_>) {
        let Encryption { unverified, handshakes, .. } = self.stage;
        if now >= unverified.deadline() {
            let ask =
                |route, to| handshakes.push((route, KeyHandshake { to, echo: 0, asks: true }));
            unverified.poll(now, ask);
        }
        while let Some((route, handshake)) = self.stage.handshakes.pop() {
            tx.scratch.clear();
            handshake.encode(tx.header, tx.scratch);
            tx.telemetry.counters.discovery_packets_sent +=
                self.send(tx.io, route, &[tx.scratch]) as u64;
        }
    }
}

impl SendStage for EncryptingSender<'_> {
    fn send(&mut self, io: &mut dyn TransportIo, route: Route, packets: &[&[u8]]) -> usize {
        let mut taken = 0;
        while taken < packets.len() {
            let (batch, count) = self.stage.encrypt_batch(self.real, route, &packets[taken..]);
            if count == 0 {
                // What cannot be encrypted is as good as lost on the wire.
                taken += 1;
                continue;
            }
            let mut encrypted: [&[u8]; BATCH] = [&[]; BATCH];
            for (index, slot) in encrypted[..count].iter_mut().enumerate() {
                *slot = batch.get(index).unwrap_or_default();
            }
            let sent = io.send(route, &encrypted[..count]);
            taken += sent;
            if sent < count {
                break;
            }
        }
        taken
    }

    fn on_dialled(&mut self, link: LinkId) {
        self.stage.dialled.insert(link);
    }

    fn on_hung_up(&mut self, link: LinkId) {
        self.stage.forget_link(link);
    }
}
