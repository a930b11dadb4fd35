//! Chooses lanes under `repair = peers`: one for each set of members that want the same topics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::data_lanes::Slot;
use super::planner::Plan;
use super::topics::{LaneKind, SubscriberSet};
use crate::base::ids::NodeId;

#[derive(Debug, Default)]
struct PlannedRegion {
    /// The audiences whose topics its lane carries.
    audiences: BTreeSet<usize>,
    /// With whether each is binding.
    members: BTreeMap<NodeId, bool>,
    slot: Option<Slot>,
}

/// `seated` has the lane that each member is on now. Regions beyond `max_lanes` are merged into
/// others, whose members skip the topics that they do not want.
pub(crate) fn plan(
    audiences: &mut [SubscriberSet],
    seated: &BTreeMap<NodeId, Slot>,
    max_lanes: usize,
    mut open_lane: impl FnMut() -> Slot,
) -> Plan {
    let mut regions = find(audiences);
    // The lanes stay with those who would cost the most to move.
    let mut claims: Vec<_> = (regions.iter().enumerate())
        .flat_map(|(index, region)| {
            region.lanes(seated).into_iter().map(move |(slot, count)| (Reverse(count), index, slot))
        })
        .collect();
    claims.sort_unstable();
    let mut taken = BTreeSet::new();
    for (_, index, slot) in claims {
        if regions[index].slot.is_none() && taken.insert(slot) {
            regions[index].slot = Some(slot);
        }
    }
    regions.sort_by_key(|region| (region.slot.is_none(), Reverse(region.members.len())));
    for extra in regions.split_off(max_lanes.min(regions.len())) {
        let stays = extra.lanes(seated).into_iter().max_by_key(|(_, count)| *count);
        let present = stays.and_then(|(slot, _)| regions.iter().position(|r| r.slot == Some(slot)));
        let nearest = || (0..regions.len()).min_by_key(|&i| regions[i].waste(&extra, audiences));
        if let Some(index) = present.or_else(nearest) {
            let host = &mut regions[index];
            host.audiences.extend(extra.audiences);
            host.members.extend(extra.members);
        }
    }

    audiences.iter_mut().for_each(SubscriberSet::leave_network);
    let mut plan = Plan::default();
    for region in regions {
        let slot = region.slot.unwrap_or_else(&mut open_lane);
        region.audiences.iter().for_each(|&index| audiences[index].add_region(slot));
        plan.members.insert(slot, region.members);
    }
    plan
}

fn find(audiences: &[SubscriberSet]) -> Vec<PlannedRegion> {
    let mut wants: BTreeMap<NodeId, (Vec<usize>, bool)> = BTreeMap::new();
    for (index, audience) in audiences.iter().enumerate() {
        for listener in audience.listeners_on(LaneKind::Network) {
            let (wanted, binding) = wants.entry(listener.node).or_default();
            wanted.push(index);
            *binding |= listener.binding;
        }
    }
    let mut alike: BTreeMap<Vec<usize>, BTreeMap<NodeId, bool>> = BTreeMap::new();
    for (node, (wanted, binding)) in wants {
        alike.entry(wanted).or_default().insert(node, binding);
    }
    let region = |(wanted, members): (Vec<usize>, _)| PlannedRegion {
        audiences: wanted.into_iter().collect(),
        members,
        slot: None,
    };
    alike.into_iter().map(region).collect()
}

impl PlannedRegion {
    /// How many of its members each lane has now.
    fn lanes(&self, seated: &BTreeMap<NodeId, Slot>) -> BTreeMap<Slot, usize> {
        let mut counts = BTreeMap::new();
        for slot in self.members.keys().filter_map(|node| seated.get(node)) {
            *counts.entry(*slot).or_default() += 1;
        }
        counts
    }

    /// The topics that members would be sent in vain if the two shared a lane.
    fn waste(&self, other: &Self, audiences: &[SubscriberSet]) -> usize {
        let unwanted = |by: &Self, of: &Self| {
            let extra = of.audiences.difference(&by.audiences);
            extra.map(|&index| audiences[index].topics).sum::<usize>() * by.members.len()
        };
        unwanted(self, other) + unwanted(other, self)
    }
}
