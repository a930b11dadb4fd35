//! Chooses the lanes of each subscriber set, moving as few topics as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::data_lanes::LaneSlot;
use super::region_planner;
use super::topics::SubscriberSet;
use crate::base::ids::NodeId;
use crate::lane::tx::LaneKind;

/// The nodes that belong on a lane, and whether each is binding there.
pub(crate) type PlannedReceivers = BTreeMap<NodeId, bool>;

#[derive(Debug, Default)]
pub(crate) struct LanePlan {
    pub lanes: BTreeMap<LaneSlot, PlannedReceivers>,
    /// The nodes that want a topic that has changed lanes.
    pub moved: BTreeSet<NodeId>,
}

impl LanePlan {
    /// Gives each set a lane of its own of each kind that it needs, up to `max_lanes` of a kind.
    /// Further sets share a lane, whose receivers skip the topics that they do not want.
    ///
    /// Under `repair = peers`, `current_regions` has each node's present network lane, and the
    /// network lanes are planned as regions instead.
    pub(super) fn make(
        sets: &mut [SubscriberSet],
        current_regions: Option<&BTreeMap<NodeId, LaneSlot>>,
        max_lanes: usize,
        mut open_lane: impl FnMut(LaneKind) -> LaneSlot,
    ) -> Self {
        let mut plan = match current_regions {
            Some(current) => Self {
                lanes: region_planner::plan(sets, current, max_lanes, || {
                    open_lane(LaneKind::Network)
                }),
                moved: BTreeSet::new(),
            },
            None => Self::make_for(LaneKind::Network, sets, max_lanes, &mut open_lane),
        };
        let rings = Self::make_for(LaneKind::Ring, sets, max_lanes, &mut open_lane);
        plan.lanes.extend(rings.lanes);
        plan.moved.extend(rings.moved);
        plan
    }

    fn make_for(
        kind: LaneKind,
        sets: &mut [SubscriberSet],
        max_lanes: usize,
        open_lane: &mut impl FnMut(LaneKind) -> LaneSlot,
    ) -> Self {
        let (mut plan, index) = (Self::default(), kind as usize);
        let mut unassigned = Vec::new();
        for set in sets {
            set.previous[index].extend(set.lanes[index].take());
            if set.subscribers_on(kind).next().is_none() {
                set.previous[index].clear();
            } else {
                unassigned.push(set);
            }
        }
        // The sets with the most topics have the first claim to the lanes that they were on.
        unassigned.sort_by_key(|set| std::cmp::Reverse(set.topic_count));
        unassigned.retain_mut(|set| {
            let free = set.previous[index].iter().find(|slot| !plan.lanes.contains_key(slot));
            free.copied().map(|slot| plan.assign(set, kind, slot)).is_none()
        });
        for set in unassigned {
            let shared = (plan.lanes.len() >= max_lanes)
                .then(|| set.previous[index].first().copied().or_else(|| plan.closest(set, kind)));
            plan.assign(set, kind, shared.flatten().unwrap_or_else(|| open_lane(kind)));
        }
        plan
    }

    fn assign(&mut self, set: &mut SubscriberSet, kind: LaneKind, slot: LaneSlot) {
        set.lanes[kind as usize] = Some(slot);
        let receivers = self.lanes.entry(slot).or_default();
        for subscriber in set.subscribers_on(kind) {
            *receivers.entry(subscriber.node).or_default() |= subscriber.binding;
        }
        if set.previous[kind as usize].drain(..).any(|previous| previous != slot) {
            self.moved.extend(set.subscribers_on(kind).map(|subscriber| subscriber.node));
        }
    }

    /// The lane on which the fewest nodes would be sent topics that they do not want.
    fn closest(&self, set: &SubscriberSet, kind: LaneKind) -> Option<LaneSlot> {
        let difference = |receivers: &PlannedReceivers| {
            let common = set.subscribers_on(kind).filter(|s| receivers.contains_key(&s.node));
            receivers.len() + set.subscribers_on(kind).count() - 2 * common.count()
        };
        self.lanes.iter().min_by_key(|(_, receivers)| difference(receivers)).map(|(slot, _)| *slot)
    }
}
