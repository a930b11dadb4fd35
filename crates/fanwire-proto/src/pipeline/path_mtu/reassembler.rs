//! Puts segments back together into datagrams, in a table of a fixed size.
//!
//! Segments are not encrypted, but the datagram that they make up is. A forged segment can spoil or
//! evict a datagram, which is then repaired like any that was lost.

use std::collections::VecDeque;

use crate::base::network::Network;
use crate::transport::PacketSource;
use crate::wire::Segment;

/// Beyond either bound, the datagram that has waited longest for a segment is dropped.
const MAX_PARTIAL: usize = 64;
const MAX_BYTES: usize = 1 << 20;

/// How a segment came. Each network's copy of a datagram is reassembled separately.
type Origin = (Network, PacketSource);

#[derive(Debug)]
struct PartialDatagram {
    /// The origin, the datagram's id, and the count of its segments.
    key: (Origin, u64, u8),
    bytes: Vec<u8>,
    /// One bit for each segment.
    arrived: u128,
}

#[derive(Debug, Default)]
pub(crate) struct Reassembler {
    partial: VecDeque<PartialDatagram>,
    /// The buffer of the last whole datagram, for the next.
    spare: Vec<u8>,
}

impl Reassembler {
    /// Returns the datagram that the segment completes.
    pub fn add(&mut self, origin: Origin, segment: &Segment<'_>) -> Option<Vec<u8>> {
        let (key, total) = ((origin, segment.id, segment.count), usize::from(segment.total));
        let known = self.partial.iter().rposition(|p| p.key == key && p.bytes.len() == total);
        let mut partial = known.and_then(|index| self.partial.remove(index)).unwrap_or_else(|| {
            let mut bytes = std::mem::take(&mut self.spare);
            bytes.clear();
            bytes.reserve_exact(total);
            bytes.resize(total, 0);
            PartialDatagram { key, bytes, arrived: 0 }
        });
        partial.bytes[segment.range()].copy_from_slice(segment.bytes);
        partial.arrived |= 1 << segment.index;
        if partial.arrived.count_ones() == u32::from(segment.count) {
            return Some(partial.bytes);
        }
        self.partial.push_back(partial);
        while self.partial.len() > MAX_PARTIAL || self.held() > MAX_BYTES {
            self.partial.pop_front();
        }
        None
    }

    /// Takes back what `add` returned.
    pub fn recycle(&mut self, buffer: Vec<u8>) {
        self.spare = buffer;
    }

    fn held(&self) -> usize {
        self.partial.iter().map(|partial| partial.bytes.capacity()).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::Via;

    fn add(table: &mut Reassembler, id: u64, whole: &[u8], index: u8) -> Option<Vec<u8>> {
        let origin =
            (Network::A, PacketSource { address: ([10, 0, 0, 1], 1).into(), via: Via::Unicast });
        let segment = Segment { id, total: whole.len() as u16, count: 3, index, bytes: &[] };
        table.add(origin, &Segment { bytes: &whole[segment.range()], ..segment })
    }

    #[test]
    fn segments_may_come_in_any_order_twice_and_among_those_of_another_datagram() {
        let mut table = Reassembler::default();
        for (id, whole, index) in [(1, b"abcdefgh", 2), (2, b"12345678", 1), (1, b"abcdefgh", 2)] {
            assert_eq!(add(&mut table, id, whole, index), None);
        }
        assert_eq!(add(&mut table, 1, b"abcdefgh", 0), None);
        assert_eq!(add(&mut table, 1, b"abcdefgh", 1).unwrap(), b"abcdefgh");
    }

    #[test]
    fn a_flood_of_first_segments_stays_within_the_bounds() {
        for len in [600, 65_507] {
            let (mut table, whole) = (Reassembler::default(), vec![7; len]);
            (0..1000).for_each(|id| assert_eq!(add(&mut table, id, &whole, 0), None));
            assert!(table.partial.len() <= MAX_PARTIAL && table.held() <= MAX_BYTES);
            assert_eq!(add(&mut table, 999, &whole, 1), None);
            assert_eq!(add(&mut table, 999, &whole, 2), Some(whole));
        }
    }
}
