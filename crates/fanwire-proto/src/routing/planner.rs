//! Chooses a lane for each audience, moving as few topics as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::data_lanes::Slot;
use super::region_planner as regions;
use super::topics::{LaneKind, SubscriberSet};
use crate::base::ids::NodeId;

/// Who belongs on a lane, and whether they are binding there.
type Members = BTreeMap<NodeId, bool>;

#[derive(Debug, Default)]
pub(crate) struct Plan {
    pub members: BTreeMap<Slot, Members>,
    /// Those who want a topic that changed lanes.
    pub moved: BTreeSet<NodeId>,
}

impl Plan {
    /// Gives each audience a lane of its own while its medium has fewer than `max_lanes`. The rest
    /// share one, and their members skip the topics that they do not want. With `seated`, which has
    /// each member's present lane on the network, the lanes there are regions instead.
    pub fn make(
        audiences: &mut [SubscriberSet],
        seated: Option<&BTreeMap<NodeId, Slot>>,
        max_lanes: usize,
        mut open_lane: impl FnMut(LaneKind) -> Slot,
    ) -> Self {
        let mut plan = match seated {
            Some(seated) => {
                regions::plan(audiences, seated, max_lanes, || open_lane(LaneKind::Network))
            }
            None => Self::make_for(LaneKind::Network, audiences, max_lanes, &mut open_lane),
        };
        let rings = Self::make_for(LaneKind::Ring, audiences, max_lanes, &mut open_lane);
        plan.members.extend(rings.members);
        plan.moved.extend(rings.moved);
        plan
    }

    fn make_for(
        medium: LaneKind,
        audiences: &mut [SubscriberSet],
        max_lanes: usize,
        open_lane: &mut impl FnMut(LaneKind) -> Slot,
    ) -> Self {
        let (mut plan, side) = (Self::default(), medium as usize);
        let mut homeless = Vec::new();
        for audience in audiences {
            audience.previous[side].extend(audience.lanes[side].take());
            if audience.listeners_on(medium).next().is_none() {
                audience.previous[side].clear();
            } else {
                homeless.push(audience);
            }
        }
        homeless.sort_by_key(|audience| std::cmp::Reverse(audience.topics));
        homeless.retain_mut(|audience| {
            let free = audience.previous[side].iter().find(|slot| !plan.members.contains_key(slot));
            free.copied().map(|slot| plan.place(audience, medium, slot)).is_none()
        });
        for audience in homeless {
            let shared = (plan.members.len() >= max_lanes).then(|| {
                audience.previous[side].first().copied().or_else(|| plan.closest(audience, medium))
            });
            plan.place(audience, medium, shared.flatten().unwrap_or_else(|| open_lane(medium)));
        }
        plan
    }

    fn place(&mut self, audience: &mut SubscriberSet, medium: LaneKind, slot: Slot) {
        audience.lanes[medium as usize] = Some(slot);
        let members = self.members.entry(slot).or_default();
        for listener in audience.listeners_on(medium) {
            *members.entry(listener.node).or_default() |= listener.binding;
        }
        if audience.previous[medium as usize].drain(..).any(|previous| previous != slot) {
            self.moved.extend(audience.listeners_on(medium).map(|listener| listener.node));
        }
    }

    /// The lane on which the fewest nodes would be sent topics that they do not want.
    fn closest(&self, audience: &SubscriberSet, medium: LaneKind) -> Option<Slot> {
        let strangers = |members: &Members| {
            let common = audience.listeners_on(medium).filter(|l| members.contains_key(&l.node));
            members.len() + audience.listeners_on(medium).count() - 2 * common.count()
        };
        self.members.iter().min_by_key(|(_, members)| strangers(members)).map(|(slot, _)| *slot)
    }
}
