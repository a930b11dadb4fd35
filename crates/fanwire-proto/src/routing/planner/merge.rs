//! Decides which regions share a lane.
//!
//! A lane for each region keeps subscriptions apart, but a message is copied to every lane that
//! needs it. So regions are merged only where a bound demands it: on the copies of a message, on
//! the lanes to the same nodes, or on all lanes.

use super::regions::Region;
use crate::routing::data_lanes::LaneSlot;
use crate::routing::subscriber_sets::{SetId, SubscriberSets};

/// A message is on at most this many lanes on average, weighted by traffic.
const MAX_COPIES: u64 = 2;

/// How many lanes may have much of a region's traffic before it must join one of them. These are
/// tried in turn until the bound on copies is met.
const OVERLAP_LIMITS: [usize; 7] = [usize::MAX, 16, 8, 4, 3, 2, 1];

/// A program with many subscriptions would otherwise have every lane, each with small batches.
const MAX_LANES_TO_SAME_NODES: usize = 4;

/// A region stays on its lane unless another would waste this many times less.
const STAY_BIAS: u128 = 4;

/// The regions that are to share one lane.
#[derive(Debug, Default)]
pub(super) struct MergedLane {
    /// Their indices. The first region decides which others may join.
    pub regions: Vec<usize>,
    pub sets: Vec<SetId>,
    /// The open lane to use, if any.
    pub slot: Option<LaneSlot>,
    weight: u64,
    nodes: usize,
}

pub(super) fn merge(
    regions: &[Region],
    sets: &SubscriberSets,
    max_lanes: usize,
) -> Vec<MergedLane> {
    let mut merger = Merger { regions, sets, max_lanes, lanes: Vec::new(), lanes_of: Vec::new() };
    for overlap_limit in OVERLAP_LIMITS {
        (merger.lanes, merger.lanes_of) = (Vec::new(), vec![Vec::new(); sets.id_limit()]);
        (0..regions.len()).for_each(|index| merger.place(index, overlap_limit));
        if merger.has_few_copies() {
            break;
        }
    }
    merger.lanes
}

struct Merger<'a> {
    regions: &'a [Region],
    sets: &'a SubscriberSets,
    max_lanes: usize,
    lanes: Vec<MergedLane>,
    /// The indices of the lanes that carry each set.
    lanes_of: Vec<Vec<usize>>,
}

impl Merger<'_> {
    fn first_region(&self, lane: usize) -> &Region {
        &self.regions[self.lanes[lane].regions[0]]
    }

    /// Whether each packet of the lane is sent once for all its receivers.
    fn is_multicast(&self, lane: usize) -> bool {
        let first = self.first_region(lane);
        !first.is_pinned && first.members.iter().any(|member| !member.is_unicast)
    }

    fn has_few_copies(&self) -> bool {
        let is_multicast: Vec<_> = (0..self.lanes.len()).map(|it| self.is_multicast(it)).collect();
        let (mut published, mut sent) = (0, 0);
        for (id, set) in self.sets.iter() {
            let copies = self.lanes_of[id].iter().filter(|&&lane| is_multicast[lane]).count();
            published += if copies > 0 { set.weight() } else { 0 };
            sent += set.weight() * copies as u64;
        }
        sent <= published * MAX_COPIES
    }

    fn place(&mut self, index: usize, overlap_limit: usize) {
        let region = &self.regions[index];
        let lane = self.choose(region, overlap_limit).unwrap_or_else(|| {
            let is_free = |slot: &_| self.lanes.iter().all(|lane| lane.slot != Some(*slot));
            let slot = region.slot.filter(is_free);
            self.lanes.push(MergedLane { slot, ..MergedLane::default() });
            self.lanes.len() - 1
        });
        let merged = &mut self.lanes[lane];
        merged.regions.push(index);
        merged.nodes += region.nodes.len();
        for &id in &region.sets {
            if !self.lanes_of[id].contains(&lane) {
                self.lanes_of[id].push(lane);
                merged.sets.push(id);
                merged.weight += self.sets.get(id).weight();
            }
        }
    }

    /// The lane that the region must share; `None` gives it one of its own.
    fn choose(&self, region: &Region, overlap_limit: usize) -> Option<usize> {
        if region.is_pinned {
            return self.lanes.iter().position(|lane| lane.slot == region.slot);
        }
        let mut overlaps = vec![0; self.lanes.len()];
        for &id in &region.sets {
            self.lanes_of[id].iter().for_each(|&lane| overlaps[lane] += self.sets.get(id).weight());
        }
        let lanes_that = |is_wanted: &dyn Fn(usize, &Region) -> bool| -> Vec<usize> {
            let open = (0..self.lanes.len()).filter(|&lane| !self.first_region(lane).is_pinned);
            open.filter(|&lane| is_wanted(lane, self.first_region(lane))).collect()
        };
        // A large message would hold up a subscription that does not want it.
        let fits = |first: &Region| first.large_sets == region.large_sets;
        let to_same_nodes = lanes_that(&|_, first| fits(first) && first.nodes == region.nodes);
        let overlapping = lanes_that(&|lane, first| {
            fits(first) && overlaps[lane] > region.weight / 8 && self.is_multicast(lane)
        });
        let is_multicast = region.members.iter().any(|member| !member.is_unicast);
        let all = lanes_that(&|_, _| true);
        let candidates = if to_same_nodes.len() >= MAX_LANES_TO_SAME_NODES {
            to_same_nodes
        } else if is_multicast && overlapping.len() >= overlap_limit {
            overlapping
        } else if all.len() >= self.max_lanes {
            Some(lanes_that(&|_, first| fits(first))).filter(|it| !it.is_empty()).unwrap_or(all)
        } else {
            return None;
        };
        candidates.into_iter().min_by_key(|&index| {
            let (lane, overlap) = (&self.lanes[index], overlaps[index]);
            let unwanted = u128::from(lane.weight - overlap) * region.nodes.len() as u128
                + u128::from(region.weight - overlap) * lane.nodes as u128;
            let stays = lane.slot.is_some() && lane.slot == region.slot;
            (unwanted * if stays { 1 } else { STAY_BIAS }, !stays)
        })
    }
}
