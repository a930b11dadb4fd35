//! Chooses the lanes of a publisher.
//!
//! Each subscription is put on one lane for each order group, so that it gets the group's messages
//! in order. Subscriptions that want the same topics form a *region*, and share a lane. `merge`
//! decides which regions must share a lane too, and so skip the topics that they do not want.

mod extension;
mod merge;
mod regions;

use std::collections::BTreeMap;
use std::time::Duration;

pub(super) use self::extension::extend;
use self::regions::{LaneClass, Region};
use super::data_lanes::{DataLanes, LaneSlot};
use super::subscriber_sets::SubscriberSet;
use super::topics::Topics;
use crate::base::ids::{NodeId, SubscriptionId};
use crate::base::limits::MAX_LANES;
use crate::base::policy::TopicPolicy;
use crate::lane::tx::{LaneFactory, LaneTerms};

/// One node's place on a lane.
#[derive(Debug, Default)]
pub(crate) struct PlannedReceiver {
    pub binding: bool,
    /// In rising order.
    pub subscriptions: Vec<SubscriptionId>,
}

pub(crate) type PlannedLane = BTreeMap<NodeId, PlannedReceiver>;

/// A lane that is not in the plan is to have no receiver.
pub(crate) type LanePlan = BTreeMap<LaneSlot, PlannedLane>;

/// Gives every subscriber set its lanes, and opens the new ones.
pub(super) fn plan(
    topics: &mut Topics,
    lanes: &mut DataLanes,
    factory: &mut LaneFactory,
    max_lanes: usize,
) -> LanePlan {
    let classes = regions::find(topics, lanes);
    topics.forget_routes();
    for set in topics.sets.iter_mut() {
        set.lanes.clear();
        set.load.planned = set.weight();
    }
    // However many order groups there are, a subscriber is on no more lanes than it can take.
    let max_lanes = max_lanes.min(MAX_LANES / classes.len().max(1));
    let mut plan = LanePlan::new();
    for (class, regions) in &classes {
        for merged in merge::merge(regions, &topics.sets, max_lanes) {
            let sets = merged.sets.iter().map(|&id| topics.sets.get(id));
            let has_large_messages = sets.clone().any(|set| set.has_large_messages);
            let stalls = sets.map(|set| max_stall_of(set, topics));
            let max_stall = stalls.clone().max().unwrap_or_default();
            let stalls_differ = stalls.min() != Some(max_stall);
            let slot = merged.slot.unwrap_or_else(|| open(*class, topics, lanes, factory));
            merged.sets.iter().for_each(|&id| topics.sets.get_mut(id).lanes.push(slot));
            let members = merged.regions.iter().map(|&index| &regions[index]);
            let is_shared = stalls_differ
                || members.clone().any(|region| region.sets.len() < merged.sets.len());
            if let Some(lane) = lanes.get_mut(slot) {
                let (terms, order_group) = (&mut lane.core_mut().terms, class.order_group);
                *terms =
                    LaneTerms { order_group, is_shared, has_large_messages, max_stall, ..*terms };
            }
            plan.insert(slot, receivers_of(members));
        }
    }
    plan
}

fn max_stall_of(set: &SubscriberSet, topics: &Topics) -> Duration {
    topics.policies.get(set.policy).max_stall.unwrap_or(Duration::MAX)
}

fn open(
    class: LaneClass,
    topics: &Topics,
    lanes: &mut DataLanes,
    factory: &mut LaneFactory,
) -> LaneSlot {
    let flow = topics.policies.flow(class.order_group).clone();
    // The lane's heartbeats must be frequent enough for the least patient of its topics.
    let policies = topics.policies.iter().filter(|policy| policy.flow == flow);
    let max_stall = policies.filter_map(|policy| policy.max_stall).min();
    lanes.insert(factory.data_lane(class.kind, &TopicPolicy { flow, max_stall, retain: 0 }))
}

fn receivers_of<'a>(regions: impl Iterator<Item = &'a Region>) -> PlannedLane {
    let mut lane = PlannedLane::new();
    for member in regions.flat_map(|region| &region.members) {
        let receiver = lane.entry(member.node).or_default();
        receiver.binding |= member.binding;
        receiver.subscriptions.push(member.subscription);
    }
    lane.values_mut().for_each(|receiver| receiver.subscriptions.sort_unstable());
    lane
}
