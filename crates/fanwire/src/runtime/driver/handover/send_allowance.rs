//! Tells lone messages, which their publisher sends, from a stream, which the node's thread packs.

use fanwire_proto::Time;

/// A send takes up to half of this many nanoseconds. Messages that come faster would leave their
/// publisher too little time, and are better queued, so that they share packets.
const MESSAGE_COST: i64 = 25_000;

/// The first four messages of a burst are sent singly, such as an order and its copy for a log.
const MAX_BALANCE: i64 = 4 * MESSAGE_COST;

/// A short pause in a fast stream does not bring its sending back to the publisher.
const MIN_BALANCE: i64 = -40 * MESSAGE_COST;

/// A token bucket of nanoseconds. Time fills it, and every message drains it, whoever sent it.
#[derive(Debug, Default)]
pub(super) struct SendAllowance {
    balance: i64,
    updated_at: Time,
    /// The node's count of published messages, with the one that was asked about last.
    published: u64,
}

impl SendAllowance {
    /// Whether the caller may send a message that follows the `published` that the node has had.
    pub fn take(&mut self, now: Time, published: u64) -> bool {
        let others = published.saturating_sub(self.published).min(u32::MAX.into()) as i64;
        let earned = (now - self.updated_at).as_nanos() as i64 - others * MESSAGE_COST;
        self.balance = (self.balance + earned).clamp(MIN_BALANCE, MAX_BALANCE) - MESSAGE_COST;
        (self.updated_at, self.published) = (now, published + 1);
        self.balance >= 0
    }

    /// A thread has had to wait for a message, so what it publishes next is no part of a stream.
    pub fn refill(&mut self, published: u64) {
        (self.balance, self.published) = (MAX_BALANCE, published);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn micros(count: u64) -> Time {
        Time::from_nanos(1_000_000_000 + count * 1000)
    }

    /// How many of 1,000 messages their publisher sends.
    fn sent_by_publisher(time_of: impl Fn(u64) -> u64) -> usize {
        let mut allowance = SendAllowance::default();
        (0..1000).filter(|&index| allowance.take(micros(time_of(index)), index)).count()
    }

    #[test]
    fn a_slow_stream_is_sent_by_its_publisher_and_a_fast_one_only_begins_so() {
        assert_eq!(sent_by_publisher(|index| index * 25), 1000);
        assert_eq!(sent_by_publisher(|index| index), 4);
        assert_eq!(sent_by_publisher(|index| index / 20 * 100), 4);
    }

    #[test]
    fn what_the_nodes_thread_sent_meanwhile_counts_until_a_pause_or_a_wait() {
        let mut allowance = SendAllowance::default();
        assert!(allowance.take(micros(0), 0));
        assert!(!allowance.take(micros(1000), 5000));
        assert!(allowance.take(micros(3000), 5001));
        assert!(!allowance.take(micros(3001), 9000));
        allowance.refill(9500);
        assert!(allowance.take(micros(3002), 9500));
    }
}
