//! Chooses the network lanes under `repair = peers`: one for each region, which is the subscribers
//! that want the same topics.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::data_lanes::LaneSlot;
use super::topics::SubscriberSet;
use crate::base::ids::NodeId;
use crate::lane::tx::LaneKind;

#[derive(Debug, Default)]
struct PlannedRegion {
    /// The indices of the subscriber sets whose topics the region's lane carries.
    sets: BTreeSet<usize>,
    /// Its members, and whether each is binding.
    members: BTreeMap<NodeId, bool>,
    slot: Option<LaneSlot>,
}

/// Returns the members of each lane, given the lane that each is on at present. Regions beyond
/// `max_lanes` are merged into others, whose members skip the topics that they do not want.
pub(super) fn plan(
    sets: &mut [SubscriberSet],
    current: &BTreeMap<NodeId, LaneSlot>,
    max_lanes: usize,
    mut open_lane: impl FnMut() -> LaneSlot,
) -> BTreeMap<LaneSlot, BTreeMap<NodeId, bool>> {
    let mut regions = find_regions(sets);
    reuse_lanes(&mut regions, current);
    merge_beyond(max_lanes, &mut regions, sets, current);
    sets.iter_mut().for_each(SubscriberSet::clear_network_lanes);
    let assign = |region: PlannedRegion| {
        let slot = region.slot.unwrap_or_else(&mut open_lane);
        region.sets.iter().for_each(|&index| sets[index].add_region(slot));
        (slot, region.members)
    };
    regions.into_iter().map(assign).collect()
}

fn find_regions(sets: &[SubscriberSet]) -> Vec<PlannedRegion> {
    let mut by_node: BTreeMap<NodeId, (Vec<usize>, bool)> = BTreeMap::new();
    for (index, set) in sets.iter().enumerate() {
        for subscriber in set.subscribers_on(LaneKind::Network) {
            let (wanted, binding) = by_node.entry(subscriber.node).or_default();
            wanted.push(index);
            *binding |= subscriber.binding;
        }
    }
    let mut by_sets: BTreeMap<Vec<usize>, BTreeMap<NodeId, bool>> = BTreeMap::new();
    for (node, (wanted, binding)) in by_node {
        by_sets.entry(wanted).or_default().insert(node, binding);
    }
    let region = |(wanted, members): (Vec<usize>, _)| PlannedRegion {
        sets: wanted.into_iter().collect(),
        members,
        slot: None,
    };
    by_sets.into_iter().map(region).collect()
}

/// Leaves each open lane to the region that has the most members on it.
fn reuse_lanes(regions: &mut [PlannedRegion], current: &BTreeMap<NodeId, LaneSlot>) {
    let mut claims = Vec::new();
    for (index, region) in regions.iter().enumerate() {
        let counts = region.members_by_lane(current).into_iter();
        claims.extend(counts.map(|(slot, count)| (Reverse(count), index, slot)));
    }
    claims.sort_unstable();
    let mut taken = BTreeSet::new();
    for (_, index, slot) in claims {
        if regions[index].slot.is_none() && taken.insert(slot) {
            regions[index].slot = Some(slot);
        }
    }
}

/// Merges each surplus region into the one whose lane most of its members are on, or else into the
/// one that wastes the least. Regions that have a lane, and then large ones, are kept.
fn merge_beyond(
    max_lanes: usize,
    regions: &mut Vec<PlannedRegion>,
    sets: &[SubscriberSet],
    current: &BTreeMap<NodeId, LaneSlot>,
) {
    regions.sort_by_key(|region| (region.slot.is_none(), Reverse(region.members.len())));
    for extra in regions.split_off(max_lanes.min(regions.len())) {
        let usual = extra.members_by_lane(current).into_iter().max_by_key(|(_, count)| *count);
        let present = usual.and_then(|(slot, _)| regions.iter().position(|r| r.slot == Some(slot)));
        let nearest = || (0..regions.len()).min_by_key(|&index| regions[index].waste(&extra, sets));
        if let Some(index) = present.or_else(nearest) {
            regions[index].sets.extend(extra.sets);
            regions[index].members.extend(extra.members);
        }
    }
}

impl PlannedRegion {
    /// How many of its members each lane has at present.
    fn members_by_lane(&self, current: &BTreeMap<NodeId, LaneSlot>) -> BTreeMap<LaneSlot, usize> {
        let mut counts = BTreeMap::new();
        for slot in self.members.keys().filter_map(|node| current.get(node)) {
            *counts.entry(*slot).or_default() += 1;
        }
        counts
    }

    /// The unwanted topics, summed over the members, if the two regions shared a lane.
    fn waste(&self, other: &Self, sets: &[SubscriberSet]) -> usize {
        let unwanted = |by: &Self, of: &Self| {
            let extra = of.sets.difference(&by.sets);
            extra.map(|&index| sets[index].topic_count).sum::<usize>() * by.members.len()
        };
        unwanted(self, other) + unwanted(other, self)
    }
}
