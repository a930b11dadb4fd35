//! Chooses a lane for each audience, moving as few topics as it can.

use std::collections::{BTreeMap, BTreeSet};

use super::lanes::Slot;
use super::topics::Audience;
use crate::ids::NodeId;

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// Who belongs on each lane, and whether they are binding there.
    pub members: BTreeMap<Slot, BTreeMap<NodeId, bool>>,
    /// Those who want a topic that changed lanes.
    pub moved: BTreeSet<NodeId>,
}

impl Plan {
    /// Gives each audience a lane of its own while there are fewer than `max_lanes`. The rest
    /// share one, and their members skip the topics that they do not want.
    pub fn make(
        audiences: &mut [Audience],
        max_lanes: usize,
        mut open_lane: impl FnMut() -> Slot,
    ) -> Self {
        let mut plan = Self::default();
        let mut homeless = Vec::new();
        for audience in audiences {
            audience.previous.extend(audience.lane.take());
            if audience.listeners.is_empty() {
                audience.previous.clear();
            } else {
                homeless.push(audience);
            }
        }
        homeless.sort_by_key(|audience| std::cmp::Reverse(audience.topics));
        homeless.retain_mut(|audience| {
            let free = audience.previous.iter().find(|slot| !plan.members.contains_key(slot));
            free.copied().map(|slot| plan.place(audience, slot)).is_none()
        });
        for audience in homeless {
            let shared = (plan.members.len() >= max_lanes)
                .then(|| audience.previous.first().copied().or_else(|| plan.closest(audience)));
            plan.place(audience, shared.flatten().unwrap_or_else(&mut open_lane));
        }
        plan
    }

    fn place(&mut self, audience: &mut Audience, slot: Slot) {
        audience.lane = Some(slot);
        let members = self.members.entry(slot).or_default();
        for listener in &audience.listeners {
            *members.entry(listener.node).or_default() |= listener.binding;
        }
        if audience.previous.drain(..).any(|previous| previous != slot) {
            self.moved.extend(audience.listeners.iter().map(|listener| listener.node));
        }
    }

    /// The lane on which the fewest nodes would be sent topics that they do not want.
    fn closest(&self, audience: &Audience) -> Option<Slot> {
        let strangers = |members: &BTreeMap<NodeId, bool>| {
            let common = audience.listeners.iter().filter(|l| members.contains_key(&l.node));
            members.len() + audience.listeners.len() - 2 * common.count()
        };
        self.members.iter().min_by_key(|(_, members)| strangers(members)).map(|(slot, _)| *slot)
    }
}
