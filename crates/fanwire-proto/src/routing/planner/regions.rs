//! Groups subscriptions by the topics that they want.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::base::ids::NodeId;
use crate::lane::tx::LaneKind;
use crate::routing::data_lanes::{DataLanes, LaneSlot};
use crate::routing::subscriber_sets::{SetId, TopicSubscriber};
use crate::routing::topics::Topics;

/// Only subscriptions of one class can share a lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct LaneClass {
    pub order_group: usize,
    pub kind: LaneKind,
}

/// Subscriptions that want the same topics of one order group.
#[derive(Debug)]
pub(super) struct Region {
    pub sets: Vec<SetId>,
    /// Those of the sets that have large messages.
    pub large_sets: Vec<SetId>,
    pub weight: u64,
    pub members: Vec<TopicSubscriber>,
    /// The members' nodes, each once.
    pub nodes: Vec<NodeId>,
    /// The lane that most of the members are on at present.
    pub slot: Option<LaneSlot>,
    /// The members have stopped. They stay on that lane with their backlog, and others leave it.
    pub is_pinned: bool,
}

/// Where a subscription is at present.
#[derive(Clone, Copy, Debug, Default)]
struct Placement {
    slot: Option<LaneSlot>,
    is_pinned: bool,
}

/// The regions of each class, in the order in which they choose their lanes.
pub(super) fn find(topics: &Topics, lanes: &DataLanes) -> BTreeMap<LaneClass, Vec<Region>> {
    let mut wanted = BTreeMap::<_, Vec<SetId>>::new();
    for (id, set) in topics.sets.iter() {
        let order_group = topics.policies.order_group(set.policy);
        for &subscriber in &*set.subscribers {
            wanted.entry((order_group, subscriber)).or_default().push(id);
        }
    }
    let mut placements = BTreeMap::new();
    for (slot, lane) in lanes.slots() {
        let (terms, receivers) = (lane.core().terms, lane.receivers());
        let pins = terms.is_shared || receivers.is_parked();
        for receiver in receivers.staying() {
            let at = Placement { slot: Some(slot), is_pinned: pins && receiver.is_set_aside };
            for &subscription in &receiver.subscriptions {
                placements.insert((terms.order_group, receiver.node, subscription), at);
            }
        }
    }
    let mut alike = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for ((order_group, member), sets) in wanted {
        let key = (order_group, member.node, member.subscription);
        let at = placements.get(&key).copied().unwrap_or_default();
        let class = LaneClass { order_group, kind: member.lane_kind };
        let (members, slots) =
            alike.entry((class, at.slot.filter(|_| at.is_pinned), sets)).or_default();
        members.push(member);
        slots.extend(at.slot);
    }
    let mut classes = BTreeMap::<_, Vec<_>>::new();
    for ((class, pin, sets), (members, mut slots)) in alike {
        let mut nodes: Vec<_> = members.iter().map(|member| member.node).collect();
        nodes.dedup();
        slots.sort_unstable();
        let slot = slots.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map(|same| same[0]);
        let is_large = |id: &SetId| topics.sets.get(*id).has_large_messages;
        let large_sets = sets.iter().copied().filter(is_large).collect();
        let weight = sets.iter().map(|&id| topics.sets.get(id).weight()).sum();
        let is_pinned = pin.is_some();
        let region = Region { sets, large_sets, weight, members, nodes, slot, is_pinned };
        classes.entry(class).or_default().push(region);
    }
    classes.values_mut().for_each(sort);
    classes
}

/// Regions with large messages choose first. Then comes the busiest region of each open lane, so
/// that those lanes stay as they are, and then the rest by how busy they are.
fn sort(regions: &mut Vec<Region>) {
    let mut rest = std::mem::take(regions);
    rest.sort_by_key(|region| {
        let traffic = region.weight.saturating_mul(region.nodes.len() as u64);
        (!region.is_pinned, region.large_sets.is_empty(), Reverse(traffic))
    });
    let mut claimed = Vec::new();
    regions.extend(rest.extract_if(.., |region| {
        let unclaimed = region.slot.filter(|slot| !claimed.contains(slot));
        claimed.extend(unclaimed);
        region.is_pinned || !region.large_sets.is_empty() || unclaimed.is_some()
    }));
    regions.append(&mut rest);
}
