//! Gives one new subscriber set its lanes, and leaves every other set as it is.
//!
//! A whole plan takes time for every set and subscription, so a node that opens thousands of topics
//! for different subscriptions cannot make one for each.

use super::{LanePlan, PlannedLane, PlannedReceiver, max_stall_of};
use crate::base::ids::NodeId;
use crate::lane::tx::{DataLane, ReceiverState};
use crate::routing::data_lanes::{DataLanes, LaneSlot};
use crate::routing::subscriber_sets::{SetId, TopicSubscriber};
use crate::routing::topics::Topics;

/// The present plan, with the set added. `None`, having changed nothing, if a subscription needs a
/// lane that is not open.
pub(in crate::routing) fn extend(
    id: SetId,
    topics: &mut Topics,
    lanes: &mut DataLanes,
) -> Option<LanePlan> {
    let set = topics.sets.get(id);
    let order_group = topics.policies.order_group(set.policy);
    let lane_of = |member| choose_lane(member, order_group, lanes);
    let mut slots = set.subscribers.iter().map(lane_of).collect::<Option<Vec<_>>>()?;

    let mut plan: LanePlan = lanes.slots().map(|(slot, lane)| (slot, places(lane))).collect();
    let mut has_newcomer = Vec::new();
    for (member, slot) in set.subscribers.iter().zip(&slots) {
        let place = plan.get_mut(slot)?.get_mut(&member.node)?;
        if let Err(index) = place.subscriptions.binary_search(&member.subscription) {
            place.subscriptions.insert(index, member.subscription);
            place.binding |= member.binding;
            has_newcomer.push(*slot);
        }
    }
    let max_stall = max_stall_of(set, topics);
    slots.sort_unstable();
    for members in slots.chunk_by(|one, other| one == other) {
        let slot = members[0];
        let on_lane: usize = plan[&slot].values().map(|place| place.subscriptions.len()).sum();
        let terms = &mut lanes.get_mut(slot)?.core_mut().terms;
        terms.is_shared |=
            members.len() < on_lane || has_newcomer.contains(&slot) || max_stall != terms.max_stall;
        terms.max_stall = terms.max_stall.max(max_stall);
    }
    slots.dedup();
    topics.forget_routes();
    topics.sets.get_mut(id).lanes = slots;
    Some(plan)
}

/// The subscription's own lane in the order group, or else the least crowded of its node's.
fn choose_lane(
    member: &TopicSubscriber,
    order_group: usize,
    lanes: &DataLanes,
) -> Option<LaneSlot> {
    let of_node = || {
        let of_class = lanes.slots().filter(|(_, lane)| {
            lane.core().terms.order_group == order_group && lane.kind() == member.lane_kind
        });
        of_class.filter_map(|(slot, lane)| Some((slot, lane, receiver_of(lane, member.node)?)))
    };
    let own =
        of_node().find(|(.., it)| it.subscriptions.binary_search(&member.subscription).is_ok());
    let least_crowded = || {
        let open = of_node().filter(|(_, lane, _)| !lane.core().terms.has_large_messages);
        open.min_by_key(|(.., receiver)| receiver.subscriptions.len())
    };
    own.or_else(least_crowded).map(|(slot, ..)| slot)
}

fn receiver_of(lane: &DataLane, node: NodeId) -> Option<&ReceiverState> {
    lane.receivers().staying().find(|receiver| receiver.node == node)
}

fn places(lane: &DataLane) -> PlannedLane {
    let place = |receiver: &ReceiverState| PlannedReceiver {
        binding: receiver.stays_binding(),
        subscriptions: receiver.subscriptions.clone(),
    };
    lane.receivers().staying().map(|receiver| (receiver.node, place(receiver))).collect()
}
