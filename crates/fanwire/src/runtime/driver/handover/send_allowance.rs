//! Tells lone messages, which their publisher sends, from a burst, which the node's thread packs.

use std::time::Duration;

use fanwire_proto::Time;

/// About what a packet of its own costs a message. Messages that come faster than this are better
/// queued, so that they share packets.
const MESSAGE_COST: Duration = Duration::from_micros(10);

/// The first four messages of a burst are sent singly, such as an order and its copy for a log.
const MAX_BALANCE: Duration = MESSAGE_COST.saturating_mul(4);

/// A token bucket. Time between sends fills it, and every message drains it, whoever sent it.
#[derive(Debug, Default)]
pub(super) struct SendAllowance {
    balance: Duration,
    updated_at: Time,
    /// The node's count of published messages, with the one that was asked about last.
    published: u64,
}

impl SendAllowance {
    /// Whether the caller may send a message that follows the `published` that the node has had.
    pub fn take(&mut self, now: Time, published: u64) -> bool {
        let others = u32::try_from(published.saturating_sub(self.published)).unwrap_or(u32::MAX);
        let earned = self.balance + (now - self.updated_at);
        let balance = earned.saturating_sub(MESSAGE_COST * others).min(MAX_BALANCE);
        self.balance = balance.saturating_sub(MESSAGE_COST);
        (self.updated_at, self.published) = (now, published + 1);
        balance >= MESSAGE_COST
    }

    /// The send is over. The time that it took earns nothing.
    pub fn resume(&mut self, now: Time) {
        self.updated_at = now;
    }

    /// A thread has had to wait for a message, so what it publishes next is no part of a burst.
    pub fn refill(&mut self, published: u64) {
        (self.balance, self.published) = (MAX_BALANCE, published);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 messages their publisher sends, if a send takes 5 µs.
    fn sent_by_caller(gap: Duration) -> usize {
        let (mut allowance, mut now) = (SendAllowance::default(), Time::from_nanos(1_000_000));
        let mut is_sent = |published: &u64| {
            now = now + gap;
            let is_allowed = allowance.take(now, *published);
            if is_allowed {
                now = now + Duration::from_micros(5);
                allowance.resume(now);
            }
            is_allowed
        };
        (0..1000).filter(&mut is_sent).count()
    }

    #[test]
    fn a_steady_stream_is_sent_by_its_publisher_and_a_burst_only_begins_so() {
        assert_eq!(sent_by_caller(MESSAGE_COST), 1000);
        assert_eq!(sent_by_caller(Duration::from_nanos(100)), 4);
    }

    #[test]
    fn what_the_nodes_thread_sent_meanwhile_counts_too() {
        let (mut allowance, millisecond) = (SendAllowance::default(), Duration::from_millis(1));
        let times = [1, 2, 3].map(|count| Time::ZERO + millisecond * count);
        assert!(allowance.take(times[0], 0));
        assert!(!allowance.take(times[1], 5000));
        assert!(allowance.take(times[2], 5001));
    }
}
