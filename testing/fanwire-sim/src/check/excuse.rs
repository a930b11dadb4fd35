//! Whether a subscription's loss or time-out has a reason.

use fanwire_proto::{Pace, Time};

use super::fault_history::Fault;
use super::fault_window::{SessionEnd, SessionFaults};
use super::subscription_record::SubscriptionRecord;
use crate::base::keys::{SubscriptionKey, TopicKey};

/// Why a subscription may have lost a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Excuse {
    /// The message was older than the subscription's `max-delay`.
    MaxDelay,
    /// The subscription does not set the topic's pace, and the subscriber had a setback.
    FellBehind,
    SubscriberClosing,
    PublisherCrashed,
    LingerExpired,
    /// Pauses, partitions and broken links took half of a time-out.
    Outage,
    /// The same, with random loss, queueing and changes of address counted too.
    BadLuck,
    /// The subscription's queue was left alone for `max-stall`.
    Unpolled,
    NoRing,
    /// The message was history, and one of the nodes may have lacked the memory for it.
    HistoryMemory,
}

impl Excuse {
    /// Those under which no delivery was promised in the first place.
    pub const BY_SETTINGS: [Self; 3] = [Self::MaxDelay, Self::FellBehind, Self::SubscriberClosing];

    pub const BY_FAULTS: [Self; 7] = [
        Self::PublisherCrashed,
        Self::LingerExpired,
        Self::Outage,
        Self::BadLuck,
        Self::Unpolled,
        Self::NoRing,
        Self::HistoryMemory,
    ];

    /// The total that counts the messages which were lost with this excuse.
    pub fn label(self) -> &'static str {
        match self {
            Self::MaxDelay => "lost: older than a max-delay",
            Self::FellBehind => "lost: fell behind, and was not waited for",
            Self::SubscriberClosing => "lost: the subscriber was closing",
            Self::PublisherCrashed => "lost: the publisher crashed",
            Self::LingerExpired => "lost: the publisher's linger expired",
            Self::Outage => "lost: a pause or partition",
            Self::BadLuck => "lost: a run of random drops",
            Self::Unpolled => "lost: a queue left unpolled",
            Self::NoRing => "lost: no memory for a ring",
            Self::HistoryMemory => "lost: no memory for a history",
        }
    }
}

/// Finds the excuses that one subscription has for one topic's messages, at one moment.
#[derive(Clone, Copy)]
pub(super) struct ExcuseFinder<'a> {
    pub key: SubscriptionKey,
    pub topic: TopicKey,
    pub session: SessionFaults<'a>,
}

impl ExcuseFinder<'_> {
    fn subscription(&self) -> &SubscriptionRecord {
        &self.session.oracle.subscriptions[self.key.0]
    }

    /// Whether the subscription is promised every message. A closing node no longer waits for its
    /// own queues.
    pub fn is_lossless(&self) -> bool {
        let SessionFaults { subscriber, oracle, .. } = self.session;
        oracle.pace(self.key, self.topic) == Pace::Slowest && oracle.is_open(subscriber)
    }

    /// Why a message that was published at `published_at` may be reported lost now.
    pub fn for_loss(&self, published_at: Time) -> Option<Excuse> {
        let SessionFaults { now, subscriber, oracle, .. } = self.session;
        let max_delay = self.subscription().options.max_delay;
        if oracle.lossless_since.is_some() {
            None
        } else if max_delay.is_some_and(|most| now - published_at >= most) {
            Some(Excuse::MaxDelay)
        } else if !oracle.is_open(subscriber) {
            Some(Excuse::SubscriberClosing)
        } else if !self.is_lossless() && self.session.had_setback(published_at) {
            Some(Excuse::FellBehind)
        } else {
            self.for_ended_session(published_at).or_else(|| self.for_skipping(published_at))
        }
    }

    /// Whether the subscription's streams from the publisher may end by time-out now.
    pub fn may_time_out(&self) -> bool {
        let SessionFaults { now, publisher, subscriber, oracle, .. } = self.session;
        let closing_since = oracle.nodes[publisher.0].closing_since;
        // A closing publisher waits only briefly for a passive subscription.
        let was_not_awaited = self.subscription().options.passive
            && closing_since.is_some()
            && oracle.lossless_since.is_none();
        // It admits no subscriber either, so a session that was over by then stays over.
        let last_chance = closing_since.unwrap_or(now);
        was_not_awaited
            || !oracle.is_open(subscriber)
            || self.for_ended_session(last_chance).is_some()
    }

    /// A fault that may have ended the session, and whose window was open at `time` or later.
    pub fn for_ended_session(&self, time: Time) -> Option<Excuse> {
        let [publisher, subscriber] = self.session.records();
        if publisher.crashed {
            return Some(Excuse::PublisherCrashed);
        }
        // `Checkers::on_stop` allows unconfirmed subscribers only after a whole linger.
        if publisher.unconfirmed.as_ref().is_some_and(|nodes| nodes.contains(&subscriber.id)) {
            return Some(Excuse::LingerExpired);
        }
        self.session.may_have_timed_out(self.topic, time).map(|cause| match cause {
            SessionEnd::Outage => Excuse::Outage,
            SessionEnd::BadLuck => Excuse::BadLuck,
        })
    }

    /// A fault that costs messages without a time-out.
    fn for_skipping(&self, published_at: Time) -> Option<Excuse> {
        let max_stall = self.session.oracle.topics[self.topic.0].policy.max_stall;
        let was_unpolled = max_stall.is_some_and(|most| {
            self.session.took(&[Fault::Unpolled(self.key)], most / 10 * 9, most, published_at)
        });
        if was_unpolled {
            return Some(Excuse::Unpolled);
        }
        self.session.lacked_ring(published_at).then_some(Excuse::NoRing)
    }
}
