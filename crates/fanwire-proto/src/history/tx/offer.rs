//! Offers the retained messages to a subscriber's new subscriptions, with a replay for each.

use std::collections::BTreeMap;

use super::replay::TxReplay;
use super::replay_lane::ReplayLane;
use super::store::Store;
use crate::base::ids::{NodeId, SessionId, SubscriptionId, TopicId, Version};
use crate::base::interests::{Interest, Interests};
use crate::lane::tx::{LaneFactory, ReceiverRoute};
use crate::routing::Topics;
use crate::wire::Retained;

/// A subscriber whose patterns have changed.
#[derive(Debug)]
pub(crate) struct HistoryRequest<'a> {
    pub node: NodeId,
    pub session: SessionId,
    pub route: ReceiverRoute,
    pub interests: &'a Interests,
    /// The patterns up to this version have had their offer in this session.
    pub since: Version,
    /// The topics to offer, in rising order.
    pub topics: &'a [TopicId],
}

impl HistoryRequest<'_> {
    fn is_owed_offer(&self, interest: &Interest) -> bool {
        interest.history && interest.added > self.since
    }

    /// Opens a replay for each new subscription that matches a retained message, and gives `write`
    /// a Retained frame for each of its topics.
    pub(super) fn open_replays(
        &self,
        topics: &Topics,
        store: &mut Store,
        factory: &mut LaneFactory,
        mut write: impl FnMut(Retained<'_>),
    ) -> BTreeMap<SubscriptionId, TxReplay> {
        let mut replays = BTreeMap::new();
        for &topic in self.topics {
            let (seqs, name) = (store.retained(topic), &*topics.get(topic).name);
            if seqs.is_empty() {
                continue;
            }
            for interest in self.interests.matching(name).filter(|i| self.is_owed_offer(i)) {
                let subscription = interest.subscription;
                let replay = replays.entry(subscription).or_insert_with(|| {
                    let lane = ReplayLane::open(self.node, self.session, self.route, factory);
                    TxReplay::new(self.node, subscription, !interest.passive, lane)
                });
                if replay.pin(topic, store) {
                    let (lane, first, next) = (replay.lane.id(), seqs.start, seqs.end);
                    write(Retained { lane, subscription, topic, first, next, name });
                }
            }
        }
        replays
    }
}
