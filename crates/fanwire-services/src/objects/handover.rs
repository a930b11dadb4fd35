//! How a member leaves: it goes on answering until the others have all that it had.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::members::PATIENCE;
use super::replica::LocalReplica;
use crate::Turn;
use crate::direct::send_queue::{Kind, Post};
use crate::wire::{DirectMessage, Standing};
use fanwire_proto::NodeId;
use fanwire_proto::Time;
use fanwire_proto::limits::MAX_PEERS;

/// How often a member that has not confirmed is told again, as a session may have ended.
const REPEAT: Duration = Duration::from_millis(500);

/// How often the members are looked at while one of them leaves.
pub(crate) const HANDOVER_TICK: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub(crate) struct Handover {
    /// What the member had when it began to leave. Later updates have other holders.
    legacy: Standing,
    /// When the linger began.
    since: Option<Time>,
    told: BTreeMap<NodeId, Time>,
    confirmed: BTreeSet<NodeId>,
    /// Nobody is waited for any longer.
    pub is_over: bool,
    /// The linger has passed, so no more answers may hold the node open.
    pub is_late: bool,
}

impl LocalReplica {
    pub(crate) fn begin_handover(&mut self) {
        if self.handover.is_none() {
            let (told, confirmed) = Default::default();
            let (legacy, is_over) = (self.standing(self.changed_at), !self.is_live());
            self.handover =
                Some(Handover { legacy, since: None, told, confirmed, is_over, is_late: false });
            self.tick_due = Time::ZERO;
        }
    }

    pub(crate) fn has_handed_over(&self) -> bool {
        !self.is_live() || self.handover.as_ref().is_some_and(|handover| handover.is_over)
    }

    pub(crate) fn hand_over(&mut self, turn: &mut Turn<'_>, linger: Duration, closing: bool) {
        let (now, Some(handover)) = (turn.now, &mut self.handover) else { return };
        if handover.since.is_none() {
            // Like a closing node's own, this linger starts when the last message has left.
            turn.node.flush();
            handover.since = (!closing || turn.node.is_drained()).then_some(now);
        }
        let waited = handover.since.map(|since| now - since);
        handover.is_late = waited.is_some_and(|waited| waited >= linger);
        if handover.is_over {
            return;
        }
        handover.is_over = true;
        for (node, is_held) in self.members.heirs().filter(|h| !handover.confirmed.contains(&h.0)) {
            let is_due = handover.told.get(&node).is_none_or(|told| {
                now - *told >= REPEAT && turn.post.backlog(node, Kind::Note) == 0
            });
            if is_due && turn.node.reaches(node) {
                let (topic, serial) = (&self.seat.name, self.seat.id.0);
                let parting =
                    DirectMessage::Parting { topic, serial, standing: handover.legacy.clone() };
                if turn.post.note(node, &parting) {
                    handover.told.insert(node, now);
                }
            }
            if !handover.is_late {
                // One that this node cannot hear would never confirm.
                handover.is_over &= !is_held && waited.is_some_and(|waited| waited >= PATIENCE);
            } else if is_held && closing {
                turn.node.give_up_on(node);
            }
        }
    }

    pub(crate) fn on_receipt(&mut self, now: Time, source: NodeId) {
        if let Some(handover) = self.handover.as_mut().filter(|h| h.told.contains_key(&source)) {
            handover.confirmed.insert(source);
            self.tick_due = now;
        }
    }

    pub(crate) fn on_parting(&mut self, now: Time, source: NodeId, parting: (u64, Standing)) {
        self.members.note_standing(now, source, (&parting.1, false), &self.journal);
        self.members.on_parting(source);
        if self.partings.len() < MAX_PEERS {
            self.partings.insert(source, parting);
        }
        self.tick_due = now;
    }

    /// Tells the members that are leaving when this one needs nothing more of them.
    pub(crate) fn send_receipts(&mut self, post: &mut Post) {
        let mut partings = std::mem::take(&mut self.partings);
        partings.retain(|&node, (serial, legacy)| {
            let is_content = self.handover.is_some() || (self.is_live() && !self.is_behind(legacy));
            let is_sent =
                is_content && post.note(node, &DirectMessage::Receipt { serial: *serial });
            !is_sent && self.members.contains(node)
        });
        self.partings = partings;
    }
}
