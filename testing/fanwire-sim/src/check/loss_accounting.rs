//! A publisher that closes normally has counted everyone who lost what it had promised them.

use fanwire_proto::Time;
use fanwire_proto::wire::Packet;

use super::oracle::Oracle;
use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::network::datagram::Hop;

#[derive(Debug)]
struct Shortfall {
    publisher: NodeKey,
    subscription: SubscriptionKey,
    since: Time,
    /// The publisher has had a report from the subscriber since.
    heard: bool,
}

#[derive(Debug, Default)]
pub(crate) struct LossAccounting {
    shortfalls: Vec<Shortfall>,
}

impl LossAccounting {
    pub fn lost(&mut self, now: Time, publisher: NodeKey, subscription: SubscriptionKey) {
        let is_same = |s: &Shortfall| (s.publisher, s.subscription) == (publisher, subscription);
        if !self.shortfalls.iter().any(is_same) {
            self.shortfalls.push(Shortfall { publisher, subscription, since: now, heard: false });
        }
    }

    pub fn arrived(&mut self, hop: &Hop, oracle: &Oracle) {
        for shortfall in self.shortfalls.iter_mut().filter(|s| !s.heard && s.publisher == hop.to) {
            shortfall.heard = hop.datagram.from
                == oracle.subscriptions[shortfall.subscription.0].node
                && hop.datagram.sent_at >= shortfall.since
                && matches!(hop.datagram.packet(), Some(Packet::Status(_)));
        }
    }

    /// A subscriber can time a publisher out, take its loss and leave, all in one partition. Of
    /// that the publisher cannot know.
    pub fn withdrawn(&mut self, is_gone: impl Fn(SubscriptionKey) -> bool, oracle: &Oracle) {
        let has_stopped = |node: NodeKey| oracle.nodes[node.0].unconfirmed.is_some();
        self.shortfalls.retain(|s| s.heard || has_stopped(s.publisher) || !is_gone(s.subscription));
    }

    pub fn check(&self, oracle: &Oracle) {
        for Shortfall { publisher, subscription, .. } in &self.shortfalls {
            let record = &oracle.nodes[publisher.0];
            let id = oracle.nodes[oracle.subscriptions[subscription.0].node.0].id;
            let Some(unconfirmed) = &record.unconfirmed else { continue };
            assert!(
                unconfirmed.contains(&id) || record.gave_up_on.contains(&id),
                "{subscription:?} lost messages, and {publisher:?} closed without counting it"
            );
        }
    }
}
