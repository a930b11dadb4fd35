//! Order across topics: a subscription gets the messages of one order group in the order in which
//! they were published, whatever it loses between them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::history::HistoryOffers;
use super::oracle::Oracle;
use crate::base::keys::{GroupKey, SubscriptionKey, TopicKey};
use crate::base::totals::Totals;

#[derive(Debug, Default)]
pub(super) struct Order {
    /// The topic and sequence number of the last message that each subscription got of a group.
    last: BTreeMap<(SubscriptionKey, GroupKey), (TopicKey, u64)>,
    /// The deliveries that followed one of another topic.
    changes_of_topic: u64,
}

impl Order {
    pub fn on_messages(
        &mut self,
        key: SubscriptionKey,
        topic: TopicKey,
        seqs: RangeInclusive<u64>,
        oracle: &Oracle,
        offers: &HistoryOffers,
    ) {
        let (subscription, record) = (&oracle.subscriptions[key.0], &oracle.topics[topic.0]);
        // Retained messages come topic by topic.
        if subscription.options.arrival || offers.has_offered(subscription) {
            return;
        }
        let (first, last) = seqs.into_inner();
        let Some((other, seq)) = self.last.insert((key, record.group), (topic, last)) else {
            return;
        };
        self.changes_of_topic += u64::from(other != topic);
        let other = &oracle.topics[other.0];
        assert!(
            other.position_of(seq) < record.position_of(first),
            "{} got {first} out of order: it was published before {seq} of {}",
            oracle.name(key, topic),
            other.name
        );
    }

    pub fn add_to(&self, totals: &mut Totals) {
        totals.add("order: changes of topic judged", self.changes_of_topic);
    }
}
