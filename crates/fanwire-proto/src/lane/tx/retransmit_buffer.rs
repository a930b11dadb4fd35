//! A lane's numbered packets: the ones that wait to be sent, and the ones kept for repair.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};

use super::traffic::Volume;
use crate::base::ids::NodeId;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::transport::{Route, TxContext};

/// The most packets in one segmented send, on any kernel that has segmentation offload.
pub(super) const MAX_BATCH: usize = 64;

/// Who has asked for one packet since it was last repaired by multicast.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct NakState {
    pub requester: Option<NodeId>,
    /// A second receiver has asked, or one has asked for a whole region.
    pub multicast_wanted: bool,
    pub multicast_at: Option<Time>,
}

#[derive(Debug)]
pub(crate) struct StoredPacket {
    pub(super) bytes: Vec<u8>,
    pub(super) naks: NakState,
    /// About when the packet's first message was published.
    queued_at: Time,
    /// What `RetransmitBuffer::total_bytes` was before this packet.
    offset: u64,
}

/// The memory that a packet takes beside its bytes: its slot, and the allocator's header.
const SLOT_BYTES: usize = size_of::<StoredPacket>() + 16;

/// Holds the packets `oldest..end`, of which `oldest..sent` have been sent once.
#[derive(Debug, Default)]
pub(crate) struct RetransmitBuffer {
    packets: VecDeque<StoredPacket>,
    oldest: u64,
    sent: u64,
    /// Publishing reads no clock, so packets are stamped with the time of the last duty cycle.
    /// `None` if nothing was waiting in that cycle.
    clock: Option<Time>,
    /// The timestamp of the packet that the packer is filling.
    open_packet_queued_at: Time,
    /// The bytes that encryption adds to each packet on its way out.
    overhead: u64,
    /// The memory of all the packets that there have ever been.
    total_bytes: u64,
}

impl RetransmitBuffer {
    pub(super) fn new(first: u64, overhead: usize) -> Self {
        Self { oldest: first, sent: first, overhead: overhead as u64, ..Self::default() }
    }

    #[inline]
    pub fn oldest(&self) -> u64 {
        self.oldest
    }

    /// Every packet below this has been sent once.
    #[inline]
    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// The number that the next packet will have.
    #[inline]
    pub fn end(&self) -> u64 {
        self.oldest + self.packets.len() as u64
    }

    #[inline]
    pub fn unsent(&self) -> u64 {
        self.end() - self.sent
    }

    pub fn is_empty(&self) -> bool {
        self.packets.is_empty()
    }

    pub(super) fn overhead(&self) -> usize {
        self.overhead as usize
    }

    /// A packet's size on the wire, which is what limits and counters count.
    #[inline]
    pub(super) fn wire_size(&self, number: u64) -> u64 {
        self[number].bytes.len() as u64 + self.overhead
    }

    pub fn held_bytes(&self) -> u64 {
        self.volume(self.oldest..self.end()).bytes
    }

    #[inline]
    pub(super) fn volume(&self, range: Range<u64>) -> Volume {
        let packets = range.end - range.start;
        Volume { packets, bytes: range.map(|number| self.wire_size(number)).sum() }
    }

    /// The packets of `range` that start within its first `bytes`.
    #[inline]
    pub(super) fn prefix(&self, range: Range<u64>, bytes: u64) -> Range<u64> {
        let mut left = bytes;
        let fitting = range.clone().take_while(|&number| {
            let before = left;
            left = left.saturating_sub(self.wire_size(number));
            before > 0
        });
        range.start..range.start + fitting.count() as u64
    }

    /// Makes room for more packets. Returns false if the allocator refuses.
    pub fn try_reserve(&mut self, packets: usize) -> bool {
        self.packets.try_reserve(packets).is_ok()
    }

    pub(super) fn push(&mut self, bytes: Vec<u8>) {
        let (naks, queued_at) = (NakState::default(), self.open_packet_queued_at);
        let offset = self.total_bytes;
        self.total_bytes += (bytes.len() + SLOT_BYTES) as u64;
        self.packets.push_back(StoredPacket { bytes, naks, queued_at, offset });
    }

    pub(super) fn total_bytes(&self) -> u64 {
        self.total_bytes
    }

    /// The memory of the packets from this one on.
    pub(super) fn bytes_from(&self, number: u64) -> usize {
        let first = self.packets.get(number.saturating_sub(self.oldest) as usize);
        first.map_or(0, |first| (self.total_bytes - first.offset) as usize)
    }

    #[inline]
    pub(super) fn mark_sent(&mut self, packets: u64) {
        self.sent += packets;
    }

    /// Gives the next numbers to records that were written straight into a ring. The buffer must be
    /// empty.
    #[inline]
    pub(super) fn skip_numbers(&mut self, count: u64) {
        debug_assert!(self.packets.is_empty());
        (self.oldest, self.sent) = (self.oldest + count, self.sent + count);
    }

    pub(super) fn release_below(&mut self, floor: u64, pool: &mut Pool) {
        while self.oldest < floor
            && let Some(packet) = self.packets.pop_front()
        {
            pool.give(packet.bytes);
            self.oldest += 1;
        }
    }

    /// Whether the packets that are held for repair have at most `bytes` bytes together.
    pub(super) fn sent_fit_in(&self, bytes: usize) -> bool {
        let mut lengths = (self.oldest..self.sent).map(|number| self[number].bytes.len());
        lengths.try_fold(bytes, usize::checked_sub).is_some()
    }

    /// Returns to the pool the unused part of the buffers of the sent packets from `first` on, and
    /// whether there was any.
    pub(super) fn shrink_sent(&mut self, first: u64, pool: &mut Pool) -> bool {
        (first.max(self.oldest)..self.sent)
            .fold(false, |any, number| pool.shrink(&mut self[number].bytes) | any)
    }

    /// Sends up to [`MAX_BATCH`] packets in one call, and returns how much the socket took.
    #[inline]
    pub(super) fn transmit(
        &self,
        range: Range<u64>,
        route: Route,
        tx: &mut TxContext<'_>,
    ) -> Volume {
        let mut send = |packets: &[&[u8]]| {
            let sent = &packets[..tx.io.send(route, packets)];
            let bytes = sent.iter().map(|packet| packet.len() as u64 + self.overhead).sum();
            Volume { packets: sent.len() as u64, bytes }
        };
        match (range.end - range.start) as usize {
            0 => Volume::default(),
            1 => send(&[&self[range.start].bytes]),
            count => {
                let mut packets: [&[u8]; MAX_BATCH] = [&[]; MAX_BATCH];
                for (packet, number) in packets.iter_mut().zip(range) {
                    *packet = &self[number].bytes;
                }
                send(&packets[..count])
            }
        }
    }

    /// Sets the time with which new packets are stamped. Packets that were queued while the buffer
    /// had no time are stamped with it too.
    #[inline]
    pub fn set_clock(&mut self, now: Time) {
        if self.clock.replace(now).is_none() {
            self.open_packet_queued_at = now;
            (self.sent..self.end()).for_each(|number| self[number].queued_at = now);
        }
    }

    pub(super) fn clear_clock(&mut self) {
        self.clock = None;
    }

    pub(super) fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    pub(super) fn stamp_open_packet(&mut self) {
        self.open_packet_queued_at = self.clock.unwrap_or_default();
    }

    /// The timestamp of the oldest unsent packet, which may be the packer's open one.
    #[inline]
    pub(super) fn waiting_since(&self) -> Time {
        if self.unsent() > 0 { self[self.sent].queued_at } else { self.open_packet_queued_at }
    }
}

impl Index<u64> for RetransmitBuffer {
    type Output = StoredPacket;

    fn index(&self, number: u64) -> &StoredPacket {
        &self.packets[(number - self.oldest) as usize]
    }
}

impl IndexMut<u64> for RetransmitBuffer {
    fn index_mut(&mut self, number: u64) -> &mut StoredPacket {
        &mut self.packets[(number - self.oldest) as usize]
    }
}
