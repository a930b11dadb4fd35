//! Reassembles messages from their fragments. A lane carries one fragmented message at a time.

use std::time::Duration;

use crate::base::budget::{Budget, Charge, try_append};
use crate::base::ids::TopicId;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::wire::Fragment;

/// Messages up to this size never wait for memory.
pub(crate) const MAX_SMALL_MESSAGE: usize = 128 << 10;

/// A message that has waited this long may take more than the pool's budget. The message ahead of
/// it may never complete, if another subscriber began the same two in the opposite order and so
/// holds that message's publisher back.
const OVERDRAFT_AFTER: Duration = Duration::from_millis(500);

/// A message that still has no memory is lost when no large message has grown for this long.
const DEADLOCK_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum AssemblyResult<'a> {
    Complete(&'a [u8]),
    Incomplete,
    /// Offer the fragment again when another message has been completed.
    Blocked,
    /// There is no memory for the message, and its other fragments will be ignored.
    Lost,
}

#[derive(Debug, Default)]
pub(crate) struct FragmentAssembler {
    /// The topic, sequence number and length of the message being assembled.
    message: Option<(TopicId, u64, usize)>,
    /// The buffer for small messages, which is kept between messages.
    small: Vec<u8>,
    small_charge: Option<Charge>,
    /// A large message's buffer from the pool, and the bytes that are reserved for it.
    large: Option<(Vec<u8>, usize)>,
    blocked_since: Option<Time>,
}

impl FragmentAssembler {
    /// Appends a fragment. Until `reset`, offering the last fragment again returns the message
    /// again, so a caller whose queue is full need not copy it.
    pub fn add(
        &mut self,
        now: Time,
        fragment: &Fragment<'_>,
        pool: &mut Pool,
        budget: &Budget,
    ) -> AssemblyResult<'_> {
        let &Fragment { topic, seq, total, offset, bytes } = fragment;
        if offset == 0 {
            self.reset(pool);
            if total > MAX_SMALL_MESSAGE
                && let Err(result) = self.reserve(now, total, pool)
            {
                return result;
            }
            self.message = Some((topic, seq, total));
        }
        if self.message != Some((topic, seq, total)) {
            return AssemblyResult::Incomplete;
        }
        let buffer = self.large.as_mut().map_or(&mut self.small, |(buffer, _)| buffer);
        if offset == buffer.len() && !try_append(buffer, bytes, total) {
            *buffer = Vec::new();
            self.reset(pool);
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
        if buffer.len() == total {
            AssemblyResult::Complete(buffer)
        } else {
            AssemblyResult::Incomplete
        }
    }

    fn reserve(
        &mut self,
        now: Time,
        len: usize,
        pool: &mut Pool,
    ) -> Result<(), AssemblyResult<'static>> {
        let since = self.blocked_since.take().unwrap_or(now);
        let has_waited = now - since >= OVERDRAFT_AFTER;
        if pool.can_reserve(len) || (has_waited && pool.can_reserve_after_waiting(len)) {
            self.large = Some(pool.reserve(len));
            return Ok(());
        }
        if now - since.max(pool.last_reassembly) >= DEADLOCK_TIMEOUT {
            return Err(AssemblyResult::Lost);
        }
        self.blocked_since = Some(since);
        Err(AssemblyResult::Blocked)
    }

    /// Forgets the message, complete or not.
    pub fn reset(&mut self, pool: &mut Pool) {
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

    fn fragment(seq: u64, total: usize, offset: usize, bytes: &[u8]) -> Fragment<'_> {
        Fragment { topic: TopicId(0), seq, total, offset, bytes }
    }

    #[test]
    fn a_message_with_a_fragment_missing_is_never_complete_and_the_next_one_is() {
        let (mut assembler, pool, budget) =
            (FragmentAssembler::default(), &mut Pool::new(0), &Budget::new(0));
        for part in [fragment(1, 3, 0, b"a"), fragment(1, 3, 2, b"c"), fragment(2, 3, 1, b"yz")] {
            assert_eq!(assembler.add(Time::ZERO, &part, pool, budget), AssemblyResult::Incomplete);
        }
        assert_eq!(
            assembler.add(Time::ZERO, &fragment(3, 2, 0, b"o"), pool, budget),
            AssemblyResult::Incomplete
        );
        let last = fragment(3, 2, 1, b"k");
        assert_eq!(assembler.add(Time::ZERO, &last, pool, budget), AssemblyResult::Complete(b"ok"));
    }

    #[test]
    fn large_messages_take_turns_when_memory_is_short() {
        let (mut one, mut other) = (FragmentAssembler::default(), FragmentAssembler::default());
        let (pool, budget) = (&mut Pool::new(1 << 20), &Budget::new(2 << 20));
        let first = fragment(1, 2 << 20, 0, b"a");
        assert_eq!(one.add(Time::ZERO, &first, pool, budget), AssemblyResult::Incomplete);
        assert_eq!(other.add(Time::ZERO, &first, pool, budget), AssemblyResult::Blocked);
        one.reset(pool);
        assert_eq!(other.add(Time::ZERO, &first, pool, budget), AssemblyResult::Incomplete);
    }

    #[test]
    fn a_message_with_no_room_waits_while_another_moves_and_is_lost_once_none_does() {
        let (mut one, mut other) = (FragmentAssembler::default(), FragmentAssembler::default());
        let (pool, budget) = (&mut Pool::new(1 << 20), &Budget::new(2 << 20));
        pool.set_available(2 << 20);
        let (first, later) = (fragment(1, MAX_MESSAGE, 0, b"a"), Time::ZERO + DEADLOCK_TIMEOUT);
        assert_eq!(one.add(Time::ZERO, &first, pool, budget), AssemblyResult::Incomplete);
        assert_eq!(other.add(Time::ZERO, &first, pool, budget), AssemblyResult::Blocked);
        one.add(later, &fragment(1, MAX_MESSAGE, 1, b"b"), pool, budget);
        assert_eq!(other.add(later, &first, pool, budget), AssemblyResult::Blocked);
        assert_eq!(other.add(later + DEADLOCK_TIMEOUT, &first, pool, budget), AssemblyResult::Lost);
    }
}
