//! Puts fragments together. A lane carries one fragmented message at a time.

use std::time::Duration;

use crate::base::budget::{Budget, Charge, try_append};
use crate::base::ids::TopicId;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::wire::Fragment;

/// Messages up to this size never wait for memory.
pub(crate) const SMALL: usize = 128 << 10;

/// After this a message may take more than the pool's budget. The one that it waits for may never
/// end: its publisher may be held back by a node that began the same two in the other order.
const SHORT_WAIT: Duration = Duration::from_millis(500);

/// If even that is not enough, and no large message moves for this long, the waiting one is lost.
const DEADLOCK: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum AssemblyResult<'a> {
    Whole(&'a [u8]),
    NotYet,
    /// Offer the fragment again when another message has been completed.
    Wait,
    /// There is no memory for the message, and its other fragments will be ignored.
    Lost,
}

#[derive(Debug, Default)]
pub(crate) struct FragmentAssembler {
    /// The topic, number and length of the message in hand.
    message: Option<(TopicId, u64, usize)>,
    small: Vec<u8>,
    small_charge: Option<Charge>,
    /// While the message is large: the pool's buffer, and the bytes that are reserved there.
    large: Option<(Vec<u8>, usize)>,
    refused_since: Option<Time>,
}

impl FragmentAssembler {
    /// The last fragment may be offered again, and gives the message again.
    pub fn add(
        &mut self,
        now: Time,
        fragment: &Fragment<'_>,
        pool: &mut Pool,
        budget: &Budget,
    ) -> AssemblyResult<'_> {
        let &Fragment { topic, seq, total, offset, bytes } = fragment;
        if offset == 0 {
            self.finish(pool);
            if total > SMALL
                && let Err(refusal) = self.reserve(now, total, pool)
            {
                return refusal;
            }
            self.message = Some((topic, seq, total));
        }
        if self.message != Some((topic, seq, total)) {
            return AssemblyResult::NotYet;
        }
        let buffer = self.large.as_mut().map_or(&mut self.small, |(buffer, _)| buffer);
        if offset == buffer.len() && !try_append(buffer, bytes, total) {
            *buffer = Vec::new();
            self.finish(pool);
            return AssemblyResult::Lost;
        }
        let buffer = if let Some((buffer, _)) = &self.large {
            pool.last_reassembly = now;
            buffer
        } else {
            let charge = self.small_charge.get_or_insert_with(|| budget.empty_charge());
            charge.set(self.small.capacity());
            &self.small
        };
        if buffer.len() == total { AssemblyResult::Whole(buffer) } else { AssemblyResult::NotYet }
    }

    fn reserve(
        &mut self,
        now: Time,
        len: usize,
        pool: &mut Pool,
    ) -> Result<(), AssemblyResult<'static>> {
        let since = self.refused_since.take().unwrap_or(now);
        let has_waited = now - since >= SHORT_WAIT;
        if pool.can_reserve(len) || (has_waited && pool.can_reserve_after_waiting(len)) {
            self.large = Some(pool.reserve(len));
            return Ok(());
        }
        if now - since.max(pool.last_reassembly) >= DEADLOCK {
            return Err(AssemblyResult::Lost);
        }
        self.refused_since = Some(since);
        Err(AssemblyResult::Wait)
    }

    /// Forgets the message, whole or not.
    pub fn finish(&mut self, pool: &mut Pool) {
        self.message = None;
        self.small.clear();
        if let Some((buffer, reserved)) = self.large.take() {
            pool.release(buffer, reserved);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::limits::MAX_MESSAGE;

    fn piece(seq: u64, total: usize, offset: usize, bytes: &[u8]) -> Fragment<'_> {
        Fragment { topic: TopicId(0), seq, total, offset, bytes }
    }

    #[test]
    fn a_message_with_a_piece_missing_is_never_whole_and_the_next_one_is() {
        let (mut parts, pool, budget) =
            (FragmentAssembler::default(), &mut Pool::new(0), &Budget::new(0));
        for part in [piece(1, 3, 0, b"a"), piece(1, 3, 2, b"c"), piece(2, 3, 1, b"yz")] {
            assert_eq!(parts.add(Time::ZERO, &part, pool, budget), AssemblyResult::NotYet);
        }
        assert_eq!(
            parts.add(Time::ZERO, &piece(3, 2, 0, b"o"), pool, budget),
            AssemblyResult::NotYet
        );
        let last = piece(3, 2, 1, b"k");
        assert_eq!(parts.add(Time::ZERO, &last, pool, budget), AssemblyResult::Whole(b"ok"));
    }

    #[test]
    fn large_messages_take_turns_when_memory_is_short() {
        let (mut one, mut other) = (FragmentAssembler::default(), FragmentAssembler::default());
        let (pool, budget) = (&mut Pool::new(1 << 20), &Budget::new(2 << 20));
        let first = piece(1, 2 << 20, 0, b"a");
        assert_eq!(one.add(Time::ZERO, &first, pool, budget), AssemblyResult::NotYet);
        assert_eq!(other.add(Time::ZERO, &first, pool, budget), AssemblyResult::Wait);
        one.finish(pool);
        assert_eq!(other.add(Time::ZERO, &first, pool, budget), AssemblyResult::NotYet);
    }

    #[test]
    fn a_message_with_no_room_waits_while_another_moves_and_is_lost_once_none_does() {
        let (mut one, mut other) = (FragmentAssembler::default(), FragmentAssembler::default());
        let (pool, budget) = (&mut Pool::new(1 << 20), &Budget::new(2 << 20));
        pool.set_available(2 << 20);
        let (first, later) = (piece(1, MAX_MESSAGE, 0, b"a"), Time::ZERO + DEADLOCK);
        assert_eq!(one.add(Time::ZERO, &first, pool, budget), AssemblyResult::NotYet);
        assert_eq!(other.add(Time::ZERO, &first, pool, budget), AssemblyResult::Wait);
        one.add(later, &piece(1, MAX_MESSAGE, 1, b"b"), pool, budget);
        assert_eq!(other.add(later, &first, pool, budget), AssemblyResult::Wait);
        assert_eq!(other.add(later + DEADLOCK, &first, pool, budget), AssemblyResult::Lost);
    }
}
