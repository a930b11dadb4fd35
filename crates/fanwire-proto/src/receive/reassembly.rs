//! Puts fragments together. A lane carries one fragmented message at a time.

use std::time::Duration;

use crate::ids::TopicId;
use crate::pool::Pool;
use crate::time::Time;
use crate::wire::Fragment;

/// Messages up to this size need no leave from the memory budget.
pub(super) const SMALL: usize = 128 << 10;

/// After this a message goes ahead over the budget. The one that it waits for may never end: its
/// publisher may be held back by a node that began the same two in the other order.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Assembled<'a> {
    Whole(&'a [u8]),
    NotYet,
    /// Offer the fragment again when another message has been completed.
    NoMemory,
}

#[derive(Debug, Default)]
pub(super) struct Reassembly {
    /// The topic, number and length of the message in `buffer`.
    message: Option<(TopicId, u64, usize)>,
    /// Grows with the bytes that arrive, never with what a fragment claims.
    buffer: Vec<u8>,
    reserved: usize,
    refused_since: Option<Time>,
    used_since_tidy: bool,
}

impl Reassembly {
    /// The last fragment may be offered again, and gives the message again.
    pub fn add(&mut self, now: Time, fragment: &Fragment<'_>, pool: &mut Pool) -> Assembled<'_> {
        let message = Some((fragment.topic, fragment.seq, fragment.total));
        if fragment.offset == 0 {
            self.finish(pool);
            if fragment.total > SMALL {
                let since = *self.refused_since.get_or_insert(now);
                if !pool.can_reserve(fragment.total) && now - since < LONGEST_WAIT {
                    return Assembled::NoMemory;
                }
                pool.reserve(fragment.total);
                self.refused_since = None;
                self.reserved = fragment.total;
            }
            self.message = message;
            self.used_since_tidy = true;
        }
        if self.message != message {
            return Assembled::NotYet;
        }
        if fragment.offset == self.buffer.len() {
            self.buffer.extend_from_slice(fragment.bytes);
        }
        if self.buffer.len() == fragment.total {
            Assembled::Whole(&self.buffer)
        } else {
            Assembled::NotYet
        }
    }

    /// Forgets the message, whole or not.
    pub fn finish(&mut self, pool: &mut Pool) {
        self.message = None;
        self.buffer.clear();
        pool.release(std::mem::take(&mut self.reserved));
    }

    pub fn tidy(&mut self) {
        if !std::mem::take(&mut self.used_since_tidy) {
            self.buffer.shrink_to(SMALL);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn piece(seq: u64, total: usize, offset: usize, bytes: &[u8]) -> Fragment<'_> {
        Fragment { topic: TopicId(0), seq, total, offset, bytes }
    }

    #[test]
    fn a_message_with_a_piece_missing_is_never_whole_and_the_next_one_is() {
        let (mut parts, pool) = (Reassembly::default(), &mut Pool::new(0));
        assert_eq!(parts.add(Time::ZERO, &piece(1, 3, 0, b"a"), pool), Assembled::NotYet);
        assert_eq!(parts.add(Time::ZERO, &piece(1, 3, 2, b"c"), pool), Assembled::NotYet);
        assert_eq!(parts.add(Time::ZERO, &piece(2, 3, 1, b"yz"), pool), Assembled::NotYet);
        assert_eq!(parts.add(Time::ZERO, &piece(3, 2, 0, b"o"), pool), Assembled::NotYet);
        assert_eq!(parts.add(Time::ZERO, &piece(3, 2, 1, b"k"), pool), Assembled::Whole(b"ok"));
    }

    #[test]
    fn large_messages_take_turns_when_memory_is_short() {
        let (mut one, mut other) = (Reassembly::default(), Reassembly::default());
        let (pool, first) = (&mut Pool::new(1 << 20), piece(1, 2 << 20, 0, b"a"));
        assert_eq!(one.add(Time::ZERO, &first, pool), Assembled::NotYet);
        assert_eq!(other.add(Time::ZERO, &first, pool), Assembled::NoMemory);
        one.finish(pool);
        assert_eq!(other.add(Time::ZERO, &first, pool), Assembled::NotYet);
    }
}
