//! Line arbitration: remembers the datagrams that have come on one network and not yet on the
//! other.
//!
//! Repairs, heartbeats and requests repeat the same bytes on purpose. So a datagram is a second
//! copy only if it matches a first copy from the other network, and each first copy matches once.

use std::collections::VecDeque;

use crate::base::ids::NodeId;
use crate::base::network::Network;
use crate::transport::{HighWater, Via};

/// Beyond this many the oldest is forgotten. Its second copy then passes as any duplicate does.
const CAPACITY: usize = 1 << 16;
const BUCKETS: usize = 1 << 14;

/// A search ends after this many, which only a flood of equal datagrams reaches.
const LONGEST_SEARCH: usize = 32;

/// Packets differ in their headers or in their last fields, and encrypted ones in their tags.
const HEAD: usize = 64;
const TAIL: usize = 32;

pub(crate) fn fingerprint(via: Via, datagram: &[u8]) -> u64 {
    let (head, rest) = datagram.split_at(HEAD.min(datagram.len()));
    let tail = &rest[rest.len().saturating_sub(TAIL)..];
    // The multicast and unicast heartbeats of a probe differ only in how they came.
    let start = (datagram.len() as u64) << 1 | u64::from(via == Via::Multicast);
    head.chunks(8).chain(tail.chunks(8)).fold(start << 40, |hash, chunk| {
        let mut word = [0; 8];
        word[..chunk.len()].copy_from_slice(chunk);
        let mixed = u128::from(hash ^ u64::from_le_bytes(word)) * 0x9E37_79B9_7F4A_7C15;
        (mixed >> 64) as u64 ^ mixed as u64
    })
}

/// What was read from a first copy, so that the second need not be decrypted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FirstCopy {
    pub fingerprint: u64,
    pub network: Network,
    pub source: NodeId,
    /// The copy came straight from a node that is on both networks.
    pub expects_second: bool,
    pub high_water: Option<HighWater>,
}

#[derive(Debug)]
struct QueuedCopy {
    /// `None` once the second copy has come.
    first: Option<FirstCopy>,
    /// The serial number of the entry before it in its bucket.
    earlier: u64,
}

/// A queue in order of arrival, with a hash chain through it that needs no upkeep.
#[derive(Debug)]
pub(crate) struct LineArbiter {
    entries: VecDeque<QueuedCopy>,
    /// The serial number of the first entry. They count from 1.
    oldest: u64,
    /// The serial number of the latest entry in each bucket.
    latest: Box<[u64]>,
    /// Entries below this arrived before the current round.
    round: u64,
}

impl LineArbiter {
    pub fn new() -> Self {
        Self { entries: VecDeque::new(), oldest: 1, latest: vec![0; BUCKETS].into(), round: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Takes the first copy, if this is a second.
    pub fn take_first_copy(&mut self, fingerprint: u64, network: Network) -> Option<FirstCopy> {
        let mut serial = self.latest[fingerprint as usize % BUCKETS];
        for _ in 0..LONGEST_SEARCH {
            let entry = &mut self.entries[serial.checked_sub(self.oldest)? as usize];
            serial = entry.earlier;
            let first =
                entry.first.take_if(|f| f.fingerprint == fingerprint && f.network != network);
            if first.is_some() {
                self.trim();
                return first;
            }
        }
        None
    }

    /// Returns the entry that had to make room, if any.
    pub fn remember(&mut self, first: FirstCopy) -> Option<FirstCopy> {
        let crowded_out = if self.entries.len() == CAPACITY { self.pop() } else { None };
        let serial = self.oldest + self.entries.len() as u64;
        let bucket = &mut self.latest[first.fingerprint as usize % BUCKETS];
        let earlier = std::mem::replace(bucket, serial);
        self.entries.push_back(QueuedCopy { first: Some(first), earlier });
        crowded_out
    }

    /// Takes a first copy that has had no second for a whole round.
    pub fn next_overdue(&mut self) -> Option<FirstCopy> {
        if self.oldest < self.round { self.pop() } else { None }
    }

    pub fn begin_round(&mut self) {
        self.round = self.oldest + self.entries.len() as u64;
    }

    fn pop(&mut self) -> Option<FirstCopy> {
        let first = self.entries.front_mut()?.first.take();
        self.trim();
        first
    }

    fn trim(&mut self) {
        while self.entries.front().is_some_and(|entry| entry.first.is_none()) {
            self.entries.pop_front();
            self.oldest += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Network::{A, B};

    /// Whether the datagram is let in.
    fn passes(arbiter: &mut LineArbiter, network: Network, datagram: &[u8]) -> bool {
        let fingerprint = fingerprint(Via::Unicast, datagram);
        let is_first = arbiter.take_first_copy(fingerprint, network).is_none();
        if is_first {
            let (source, high_water) = (1.into(), None);
            arbiter.remember(FirstCopy {
                fingerprint,
                network,
                source,
                expects_second: true,
                high_water,
            });
        }
        is_first
    }

    #[test]
    fn bytes_that_are_sent_twice_pass_twice_however_their_copies_interleave() {
        for order in [[A, B, A, B], [A, A, B, B], [A, B, B, A], [B, B, A, A]] {
            let mut arbiter = LineArbiter::new();
            let passed =
                order.into_iter().filter(|&network| passes(&mut arbiter, network, b"again"));
            assert_eq!(passed.count(), 2, "{order:?}");
            assert!(arbiter.is_empty());
        }
    }

    #[test]
    fn a_first_copy_waits_for_one_whole_round() {
        let mut arbiter = LineArbiter::new();
        assert!(passes(&mut arbiter, A, b"early"));
        assert!(arbiter.next_overdue().is_none());
        arbiter.begin_round();
        assert!(passes(&mut arbiter, A, b"late"));
        assert_eq!(std::iter::from_fn(|| arbiter.next_overdue()).count(), 1);
        assert_eq!([&b"late"[..], b"early"].map(|d| passes(&mut arbiter, B, d)), [false, true]);
    }

    #[test]
    fn a_full_table_forgets_only_its_oldest() {
        let mut arbiter = LineArbiter::new();
        let mut send =
            |network, number: usize| passes(&mut arbiter, network, &number.to_le_bytes());
        assert!((0..=CAPACITY).all(|number| send(A, number)));
        assert!(!(1..=CAPACITY).any(|number| send(B, number)));
        assert!(send(B, 0));
    }

    #[test]
    fn the_two_halves_of_a_probe_are_not_copies() {
        assert_ne!(fingerprint(Via::Unicast, b"beat"), fingerprint(Via::Multicast, b"beat"));
    }
}
