//! The order in which a node's data lanes get their turns at its sockets and rate limits.

use super::data_lanes::{DataLanes, LaneSlot};
use super::policies::Policies;
use crate::base::policy::TrafficClass;
use crate::lane::tx::{DataLane, SendOutcome};

const CLASSES: [TrafficClass; 3] = [TrafficClass::Urgent, TrafficClass::Normal, TrafficClass::Bulk];

/// A class goes first for one round when others have sent in this many rounds and it has not, or
/// has found a link full. That is the floor which keeps it from starving.
const MAX_ROUNDS_PASSED_OVER: u8 = 8;

#[derive(Clone, Copy, Debug, Default)]
struct ClassTurn {
    /// The lane of this class that sent last.
    last_lane: LaneSlot,
    rounds_passed_over: u8,
}

#[derive(Debug, Default)]
pub(super) struct Scheduler {
    /// Indexed by [`TrafficClass`].
    turns: [ClassTurn; 3],
}

impl Scheduler {
    /// Gives each lane one turn: by class, and within a class by rotation. Returns whether any lane
    /// could send more at once.
    #[inline]
    pub fn round(
        &mut self,
        lanes: &mut DataLanes,
        policies: &Policies,
        mut send: impl FnMut(&mut DataLane) -> SendOutcome,
    ) -> bool {
        let mut classes = CLASSES;
        for (index, turn) in self.turns.iter().enumerate() {
            if turn.rounds_passed_over >= MAX_ROUNDS_PASSED_OVER {
                classes[..=index].rotate_right(1);
            }
        }
        let (mut more, mut has_sent, mut is_link_full) = (false, [false; 3], [false; 3]);
        let passes = if policies.has_one_class() { 1 } else { CLASSES.len() };
        for class in classes.into_iter().take(passes) {
            lanes.round_robin(&mut self.turns[class as usize].last_lane, |lane| {
                if passes > 1 && policies.flow(lane.core().terms.order_group).class != class {
                    return false;
                }
                let outcome = send(lane);
                more |= outcome.more;
                has_sent[class as usize] |= outcome.any;
                is_link_full[class as usize] |= outcome.is_link_full;
                outcome.any
            });
        }
        if passes > 1 && has_sent.contains(&true) {
            let mut is_first = true;
            for class in classes.map(|class| class as usize) {
                let (has_sent, had_room) = (has_sent[class], !is_link_full[class]);
                // To go first is no use in a round in which only other links have room.
                let had_turn = if is_first { has_sent || had_room } else { has_sent && had_room };
                let rounds = &mut self.turns[class].rounds_passed_over;
                *rounds = if had_turn { 0 } else { rounds.saturating_add(1) };
                is_first &= !has_sent;
            }
        }
        more
    }
}
