//! A publisher that closes normally has counted every subscriber that lost what it was promised,
//! as left behind or as unconfirmed.

use fanwire_proto::Time;
use fanwire_proto::wire::Packet;

use super::oracle::Oracle;
use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::network::datagram::Hop;

/// The first loss of a lossless subscription from one publisher.
#[derive(Debug)]
struct Shortfall {
    publisher: NodeKey,
    subscription: SubscriptionKey,
    since: Time,
    /// A status that the subscriber sent after the loss has reached the publisher.
    is_reported: bool,
}

#[derive(Debug, Default)]
pub(super) struct LossAccounting {
    shortfalls: Vec<Shortfall>,
}

impl LossAccounting {
    pub fn on_loss(&mut self, now: Time, publisher: NodeKey, subscription: SubscriptionKey) {
        let is_same = |s: &Shortfall| (s.publisher, s.subscription) == (publisher, subscription);
        if !self.shortfalls.iter().any(is_same) {
            let shortfall = Shortfall { publisher, subscription, since: now, is_reported: false };
            self.shortfalls.push(shortfall);
        }
    }

    pub fn on_arrival(&mut self, hop: &Hop, oracle: &Oracle) {
        let Hop { datagram, to, .. } = hop;
        for shortfall in self.shortfalls.iter_mut().filter(|s| !s.is_reported && s.publisher == *to)
        {
            shortfall.is_reported = datagram.from
                == oracle.subscriptions[shortfall.subscription.0].node
                && datagram.sent_at >= shortfall.since
                && matches!(datagram.packet(), Some(Packet::Status(_)));
        }
    }

    /// Forgets the unreported losses of subscriptions that are gone. A subscriber can time its
    /// publisher out, take the loss and leave, all in one partition, and the publisher cannot know.
    pub fn on_gone(&mut self, is_gone: impl Fn(SubscriptionKey) -> bool, oracle: &Oracle) {
        let has_stopped = |node: NodeKey| oracle.nodes[node.0].unconfirmed.is_some();
        self.shortfalls
            .retain(|s| s.is_reported || has_stopped(s.publisher) || !is_gone(s.subscription));
    }

    pub fn check(&self, oracle: &Oracle) {
        for Shortfall { publisher, subscription, .. } in &self.shortfalls {
            let record = &oracle.nodes[publisher.0];
            let id = oracle.nodes[oracle.subscriptions[subscription.0].node.0].id;
            let Some(unconfirmed) = &record.unconfirmed else { continue };
            assert!(
                unconfirmed.contains(&id) || record.left_behind.contains(&id),
                "{subscription:?} lost messages, and {publisher:?} closed without counting it"
            );
        }
    }
}
