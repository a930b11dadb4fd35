//! How a member gets what it lacks from another: a pull, and its answer.

use super::ReplicaError;
use super::journal::Counts;
use super::provisional::Provisional;
use super::replica::{LocalReplica, Phase};
use crate::Turn;
use crate::direct::send_queue::{Kind, Post};
use crate::wire::{Answer, DirectMessage, LoggedUpdate, Pull, Scope, Standing, Supply};
use fanwire_proto::NodeId;
use fanwire_proto::Time;
use fanwire_proto::limits::MAX_DIRECT;

/// Leaves room for the rest of an answer.
const MAX_BODY: usize = MAX_DIRECT - (1 << 20);

/// With this much waiting for a member, an earlier answer is probably still on its way.
const BUSY: usize = 64 << 10;

/// How often a live member fetches an answer that only other uses of memory may be keeping out.
const ATTEMPTS: u32 = 3;

impl LocalReplica {
    pub(crate) fn pull(&mut self, turn: &mut Turn<'_>) {
        let (now, post, importing) = (turn.now, &mut *turn.post, !self.is_live());
        if !self.members.is_pulling(now, |node| post.arrivals.last_piece(node))
            && let Some((to, serial, scope)) =
                self.members.next_pull(now, importing, |node| post.has_room(node, Kind::Note))
        {
            let pull = Pull { topic: &self.seat.name, serial, scope, standing: self.standing(now) };
            post.send(to, &DirectMessage::Pull(pull));
        }
    }

    /// A pull that finds no room is not answered, and is made again.
    pub(crate) fn on_pull(&mut self, now: Time, source: NodeId, pull: Pull<'_>, post: &mut Post) {
        // It may be a member that the roll does not show yet.
        self.tick_due = now;
        self.observe_clock(now, &pull.standing);
        let has_room = post.has_room(source, Kind::Answer);
        if (pull.scope > Scope::Recent || !has_room) && post.backlog(source, Kind::Answer) >= BUSY {
            return;
        }
        let (supply, body) = match self.supply(now, &pull, has_room) {
            Ok(Some((_, body))) if body.len() > MAX_BODY => (Supply::TooLarge, Vec::new()),
            // A few updates need not wait for the snapshots of others.
            Ok(Some((supply, body))) if has_room || body.len() < BUSY => (supply, body),
            Ok(_) => return,
            Err(cause) => return self.fail(ReplicaError::Broken(cause)),
        };
        let to = Pull { standing: self.standing(now), ..pull };
        post.send(source, &DirectMessage::Answer(Answer { to, supply, body: &body }));
    }

    /// `None` if it takes a snapshot, and there is no room for one.
    fn supply(
        &self,
        now: Time,
        pull: &Pull<'_>,
        has_room: bool,
    ) -> Result<Option<(Supply, Vec<u8>)>, String> {
        if !self.is_live() {
            let creates = self.seat.options.create && self.handover.is_none();
            return Ok(Some((
                if creates { Supply::NothingYet } else { Supply::Nothing },
                Vec::new(),
            )));
        }
        let surplus = self.journal.surplus(&Counts::of(&pull.standing.tallies));
        let is_covered = self.journal.covers(&surplus);
        let differs = surplus.is_empty()
            && !self.is_behind(&pull.standing)
            && self.fingerprint() != pull.standing.fingerprint;
        Ok(Some(match pull.scope {
            Scope::Recent | Scope::Missing if is_covered && !differs => {
                return Ok(self.journal.encode(&surplus).map(|body| (Supply::Updates, body)));
            }
            // The other may be about to get them from their writers.
            Scope::Recent if !differs => (Supply::Updates, Vec::new()),
            _ if !has_room => return Ok(None),
            _ => return Ok(self.content.snapshot(now)?.map(|body| (Supply::Snapshot, body))),
        }))
    }

    pub(crate) fn is_ahead(&self, other: &Standing) -> bool {
        !self.journal.surplus(&Counts::of(&other.tallies)).is_empty()
    }

    pub(crate) fn is_behind(&self, other: &Standing) -> bool {
        other.tallies.iter().any(|tally| self.journal.lacks(tally))
    }

    pub(crate) fn on_answer(&mut self, now: Time, source: NodeId, answer: &Answer<'_>) {
        if self.handover.is_some() {
            return;
        }
        let Answer { to: Pull { serial, scope, ref standing, .. }, supply, mut body } = *answer;
        let creates = supply == Supply::NothingYet;
        let empty = (creates || supply == Supply::Nothing).then_some(creates);
        self.members.on_answer(now, source, serial, empty);
        self.observe_clock(now, standing);
        self.tick_due = now;
        if !body.is_empty() {
            self.dropped_answers = 0;
        }
        match supply {
            Supply::Updates => {
                while let Ok(update) = LoggedUpdate::read(&mut body) {
                    self.take(now, source, update);
                }
            }
            Supply::Snapshot if !self.is_live() => self.restore(now, standing, body),
            // A second member has answered a request for the first state.
            Supply::Snapshot if scope == Scope::Whole => self.members.doubt(source, Scope::Recent),
            Supply::Snapshot if self.yields_to(standing) => self.restore(now, standing, body),
            Supply::TooLarge if self.needs(answer) => self.fail(ReplicaError::TooLarge),
            _ => {}
        }
        if scope == Scope::Missing {
            self.members.settle_leads(now, source, standing, self.map().is_none());
        }
        if empty.is_none() {
            self.members.note_standing(now, source, (standing, false), &self.journal);
        }
    }

    /// There was no memory for an answer of `size` bytes, of which only the head is given.
    pub(crate) fn on_dropped_answer(&mut self, answer: &Answer<'_>, size: usize) {
        if self.handover.is_some() || !self.needs(answer) {
            return;
        }
        self.dropped_answers += 1;
        let may_fit = size <= self.journal.allowance().memory && self.dropped_answers < ATTEMPTS;
        if !self.is_live() || !may_fit {
            self.fail(ReplicaError::Broken(format!(
                "the {size} bytes that it must fetch do not fit in the setting `memory`, or in the process"
            )));
        }
    }

    /// Whether this member cannot catch up without the answer's body.
    fn needs(&self, answer: &Answer<'_>) -> bool {
        !self.is_live()
            || answer.supply == Supply::Updates
            || (answer.to.scope != Scope::Whole && self.yields_to(&answer.to.standing))
    }

    /// Whether to take another member's snapshot. If that would undo updates, only the member with
    /// the lesser history does, so that the two do not trade places.
    fn yields_to(&self, other: &Standing) -> bool {
        let surplus = self.journal.surplus(&Counts::of(&other.tallies));
        let is_lesser = self.fingerprint() < other.fingerprint;
        match self.is_behind(other) {
            _ if self.map().is_some() => true,
            true => self.journal.covers(&surplus) || is_lesser,
            false => surplus.is_empty() && is_lesser,
        }
    }

    fn restore(&mut self, now: Time, standing: &Standing, snapshot: &[u8]) {
        let is_level = self.is_live() && self.map().is_some() && !self.is_behind(standing);
        let before = self.fingerprint();
        if let Err(cause) = self.content.restore(now, snapshot) {
            return self.fail(ReplicaError::Broken(cause));
        }
        // To go on would fetch it again, and the reports would keep the other from comparing.
        if is_level && self.fingerprint() == before {
            return;
        }
        if let Phase::Importing(search) = std::mem::replace(&mut self.phase, Phase::Live) {
            self.provisional = standing.health.provisional.then(|| Provisional::new(search));
            self.review_health(now);
        }
        if self.map().is_some() {
            self.journal.merge(&standing.tallies);
        } else {
            self.replay_over(now, standing);
        }
        self.go_on_from_new_state(now);
    }

    /// Applies again the updates that a snapshot has wiped out, as far as the log has them.
    fn replay_over(&mut self, now: Time, standing: &Standing) {
        let before = self.journal.tallies();
        let surplus = self.journal.surplus(&Counts::of(&standing.tallies));
        self.history = standing.fingerprint;
        for update in self.journal.replace(&standing.tallies) {
            let is_next = update.seq == self.journal.count(update.writer) + 1;
            if is_next && surplus.contains_key(&update.writer) && self.is_live() {
                self.apply(now, update.writer, update.data);
            }
        }
        for tally in before {
            let undone = tally.count.saturating_sub(self.journal.count(tally.writer));
            self.discarded += if surplus.contains_key(&tally.writer) { undone } else { 0 };
            // Its numbers must not be used again, as others may have the updates that had them.
            if undone > 0 && tally.writer == self.writer {
                self.writer.epoch += tally.count;
            }
        }
    }
}
