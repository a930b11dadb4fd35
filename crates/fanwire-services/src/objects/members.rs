//! The other members of an object: who is there, and whom to ask for what.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::absence::{CrashProbe, Lifetime, ProbeTimer, most_at_once};
use super::journal::Journal;
use super::orphans::{Orphans, Series};
use crate::wire::{Fingerprint, Health, Scope, Standing, Writer};
use fanwire_proto::Time;
use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{LastHeard, Node};
use fanwire_proto::{NodeId, TopicId};

/// How long an update that another member has may take to arrive by itself.
pub(crate) const PATIENCE: Duration = Duration::from_millis(500);

/// How long a member may send nothing of its answer before the next is asked.
const ANSWER_TIME: Duration = Duration::from_secs(1);

/// How soon a member that had no state is asked again.
const ASK_AGAIN: Duration = Duration::from_millis(50);

const MAX_LEADS: usize = 8192;

/// Another member has more of a writer's updates.
#[derive(Clone, Copy, Debug)]
struct Lead {
    count: u64,
    /// This member's own count, and since when that has not moved.
    own: (u64, Time),
    overdue: bool,
}

/// A reason to pull, which only the answer to a later pull removes.
#[derive(Clone, Copy, Debug)]
struct Doubt {
    serial: u64,
    scope: Scope,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Contact {
    #[default]
    New,
    Held,
    Lost(Time),
    /// Its node is closing.
    Ended,
}

#[derive(Debug, Default)]
struct Member {
    /// It is sure to get this member's updates, and can be sent a pull.
    listens: bool,
    contact: Contact,
    doubt: Option<Doubt>,
    /// The serial of the last pull that it was sent.
    asked: u64,
    /// When it last said that it had no state, and whether it would create one.
    empty: Option<(Time, bool)>,
    leads: BTreeMap<Writer, Lead>,
    fingerprint: Option<(Fingerprint, Time)>,
    /// As it last told it. A newcomer would not know of the members that it has lost touch with.
    health: Option<Health>,
    /// The number of the last of its updates that was lost, if it has not said since what it has.
    gap: Option<u64>,
    lifetime: Option<Lifetime>,
    /// The last two that differed and led to a pull, unless either member has moved since.
    compared: Option<[Fingerprint; 2]>,
}

impl Member {
    fn can_answer(&self) -> bool {
        self.listens && self.contact == Contact::Held
    }

    fn doubt(&mut self, serial: u64, scope: Scope) {
        let scope = self.doubt.map_or(scope, |doubt| doubt.scope.max(scope));
        self.doubt = Some(Doubt { serial, scope });
    }

    fn is_ahead(&self) -> bool {
        self.doubt.is_some_and(|doubt| doubt.scope == Scope::Missing)
            || self.leads.values().any(|lead| lead.overdue)
    }

    /// Nothing that it has is known or suspected to be lacking here.
    fn is_level(&self) -> bool {
        self.doubt.is_none() && self.leads.is_empty()
    }

    fn is_lost(&self) -> bool {
        matches!(self.contact, Contact::Lost(_))
    }

    fn orphan_leads(&mut self, now: Time, id: NodeId, orphans: &mut Orphans) {
        if let Some(last) = self.gap.take() {
            orphans.add(Series::From(id), last, id, now);
        }
        for (writer, lead) in std::mem::take(&mut self.leads) {
            let due = if lead.overdue || writer.node == id { now } else { now + PATIENCE };
            orphans.add(Series::Of(writer), lead.count, id, due);
        }
    }

    fn review_leads(&mut self, now: Time, serial: u64, journal: &Journal) {
        self.leads.retain(|writer, lead| journal.count(*writer) < lead.count);
        let mut is_due = false;
        for (writer, lead) in &mut self.leads {
            let own = journal.count(*writer);
            if own != lead.own.0 {
                (lead.own, lead.overdue) = ((own, now), false);
            } else if now - lead.own.1 >= PATIENCE {
                (lead.overdue, is_due) = (true, true);
            }
        }
        if is_due && self.doubt.is_none_or(|doubt| doubt.scope < Scope::Missing) {
            self.doubt(serial, Scope::Missing);
        }
    }
}

/// What the other members have said to one that has no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Prospect {
    /// One of them may have it.
    Open,
    /// None has, but one would create it.
    Promised,
    None,
}

#[derive(Debug)]
pub(crate) struct Members {
    known: BTreeMap<NodeId, Member>,
    /// Of the next pull.
    serial: u64,
    /// The pull that is under way. One at a time, as each answer makes the next one shorter.
    pulling: Option<(NodeId, u64, Time)>,
    /// Since when most members have been in touch.
    majority_since: Option<Time>,
    orphans: Orphans,
    /// The most of the lost members that can all be alive.
    missing: u64,
    /// The members in touch that came after the last was lost, less than `node-timeout` ago. They
    /// do not outnumber it yet, or a command that only looks would make a minority current.
    newcomers: u64,
    /// When this member first counted the others, and whether it is such a newcomer to them.
    first_count: Option<Time>,
    is_newcomer: bool,
    probe_timer: ProbeTimer,
}

impl Members {
    /// `serial` must be above those of the node's earlier bindings.
    pub fn new(serial: u64) -> Self {
        let (known, orphans) = Default::default();
        let (pulling, majority_since, probe_timer) = (None, None, ProbeTimer::new());
        Self {
            known,
            serial,
            pulling,
            majority_since,
            orphans,
            missing: 0,
            newcomers: 0,
            first_count: None,
            is_newcomer: true,
            probe_timer,
        }
    }

    fn entry(&mut self, node: NodeId) -> Option<&mut Member> {
        let has_room = self.known.len() < 2 * MAX_PEERS || self.known.contains_key(&node);
        has_room.then(|| self.known.entry(node).or_default())
    }

    pub fn contains(&self, node: NodeId) -> bool {
        self.known.contains_key(&node)
    }

    /// Those that get this member's updates.
    pub fn listening(&self) -> usize {
        self.known.values().filter(|m| m.listens && m.contact != Contact::Ended).count()
    }

    /// The node may have something that will not come by itself.
    pub fn doubt(&mut self, node: NodeId, scope: Scope) {
        let serial = self.serial;
        self.entry(node).into_iter().for_each(|member| member.doubt(serial, scope));
    }

    pub fn doubt_all(&mut self) {
        self.known.values_mut().for_each(|member| member.doubt(self.serial, Scope::Recent));
    }

    /// Some of the node's updates were lost, up to the message with this number.
    pub fn on_loss(&mut self, node: NodeId, last: u64) {
        self.doubt(node, Scope::Missing);
        self.known.get_mut(&node).into_iter().for_each(|member| member.gap = Some(last));
    }

    /// The answer to a pull takes the place of the node's reports that were lost.
    pub fn on_lost_report(&mut self, node: NodeId) {
        self.doubt(node, Scope::Recent);
        self.known.get_mut(&node).into_iter().for_each(|member| member.fingerprint = None);
    }

    /// The node has told all that it has, and writes no more.
    pub fn on_parting(&mut self, node: NodeId) {
        self.known.get_mut(&node).into_iter().for_each(|member| member.gap = None);
    }

    /// This member has moved, so a difference that was asked about in vain may be explained now.
    pub fn compare_afresh(&mut self) {
        self.known.values_mut().for_each(|member| member.compared = None);
    }

    /// Asks the other members for what a node can no longer give.
    fn turn_to_others(&mut self) {
        let held = self.known.values_mut().filter(|member| member.contact == Contact::Held);
        held.for_each(|member| member.doubt(self.serial, Scope::Missing));
    }

    /// The node has left the object. What it had and this member lacks is not forgotten with it.
    fn bequeath(&mut self, now: Time, node: NodeId) {
        let Some(member) = self.known.get_mut(&node) else { return };
        member.orphan_leads(now, node, &mut self.orphans);
    }

    pub fn on_close(&mut self, now: Time, node: NodeId) {
        self.bequeath(now, node);
        if let Some(member) = self.known.get_mut(&node) {
            *member = Member { contact: Contact::Ended, ..Member::default() };
        }
    }

    /// The node has this many of a writer's updates, and this member has `own`.
    pub fn note_lead(&mut self, now: Time, node: NodeId, writer: Writer, count: u64, own: u64) {
        if let Some(member) = self.entry(node).filter(|member| member.leads.len() < MAX_LEADS) {
            let new = Lead { count, own: (own, now), overdue: false };
            let lead = member.leads.entry(writer).or_insert(new);
            lead.count = lead.count.max(count);
        }
    }

    pub fn is_led_in(&self, writer: Writer) -> bool {
        self.known.values().any(|member| member.leads.contains_key(&writer))
    }

    /// An answer may have been overtaken by a report, so only a report's fingerprint is the latest.
    pub fn note_standing(
        &mut self,
        now: Time,
        node: NodeId,
        (standing, is_report): (&Standing, bool),
        journal: &Journal,
    ) {
        for tally in standing.tallies.iter().filter(|tally| journal.lacks(tally)) {
            self.note_lead(now, node, tally.writer, tally.count, journal.count(tally.writer));
        }
        let Some(member) = self.entry(node) else { return };
        if member.health.is_none_or(|health| health.revision <= standing.health.revision) {
            member.health = Some(standing.health);
        }
        if is_report || member.fingerprint.is_none() {
            member.fingerprint = Some((standing.fingerprint, now));
            member.compared = None;
        }
    }

    /// `empty` is for a member that has no state, and says whether it would create one.
    pub fn on_answer(&mut self, now: Time, node: NodeId, serial: u64, empty: Option<bool>) {
        self.pulling.take_if(|(to, asked, _)| (*to, *asked) == (node, serial));
        if empty.is_some() {
            self.bequeath(now, node);
        }
        if let Some(member) = self.known.get_mut(&node) {
            if member.doubt.take_if(|doubt| doubt.serial <= serial).is_some() {
                member.gap = None;
            }
            member.empty = empty.map(|creates| (now, creates));
            member.health.take_if(|_| empty.is_some());
        }
    }

    /// The node has given all that it can. What it does not have now, it has given up: on
    /// purpose if the object `discards`, and otherwise by binding anew.
    pub fn settle_leads(&mut self, now: Time, node: NodeId, standing: &Standing, discards: bool) {
        let Some(member) = self.known.get_mut(&node) else { return };
        for (writer, lead) in member.leads.iter_mut().filter(|(_, lead)| lead.overdue) {
            let tally = standing.tallies.iter().find(|tally| tally.writer == *writer);
            let count = tally.map_or(0, |tally| tally.count);
            if count < lead.count && !discards {
                self.orphans.add(Series::Of(*writer), lead.count, node, now);
            }
            lead.count = count;
            lead.own.1 = now;
        }
    }

    /// Finds out who has come and gone.
    pub fn call_roll(&mut self, now: Time, node: &Node, topic: TopicId) {
        let others = node.topic_subscribers(topic).map(|(id, _)| id).filter(|id| *id != node.id());
        let roll: BTreeSet<NodeId> = others.collect();
        for &id in &roll {
            self.entry(id);
        }
        let (mut gone, mut back) = (Vec::new(), Vec::new());
        for (&id, member) in &mut self.known {
            let (listens, follows) = (roll.contains(&id), node.follows(id));
            if !std::mem::replace(&mut member.listens, listens) && listens {
                member.doubt(self.serial, Scope::Recent);
            }
            if let Some(heard) = node.last_heard(id).filter(|_| follows) {
                let LastHeard { address, has_tcp, is_translated, silence } = heard;
                let probe = CrashProbe { node: id, address, has_tcp };
                let first = member.lifetime.map_or(now, |lifetime| lifetime.first);
                let last = now.earlier_by(silence).max(first);
                member.lifetime = Some(Lifetime { probe, is_translated, first, last });
            }
            match member.contact {
                Contact::Ended if listens => {}
                Contact::Ended => gone.push(id),
                // It has unbound, as it still subscribes to this node.
                _ if !listens && node.reaches(id) => gone.push(id),
                Contact::New if !listens && !follows => gone.push(id),
                Contact::New if !listens => {}
                Contact::New if follows => member.contact = Contact::Held,
                Contact::Lost(_) if follows => {
                    member.contact = Contact::Held;
                    member.doubt(self.serial, Scope::Missing);
                    back.push(id);
                }
                Contact::Held if !follows => {
                    member.orphan_leads(now, id, &mut self.orphans);
                    let (contact, lifetime) = (Contact::Lost(now), member.lifetime);
                    *member = Member { listens, contact, lifetime, ..Member::default() };
                    self.probe_timer = ProbeTimer::new();
                }
                _ => {}
            }
        }
        for id in gone {
            self.bequeath(now, id);
            self.known.remove(&id);
        }
        for id in back {
            for (series, count) in self.orphans.reclaim(id) {
                match series {
                    Series::Of(writer) => self.note_lead(now, id, writer, count, 0),
                    Series::From(_) => self.on_loss(id, count),
                }
            }
        }
    }

    /// The members that are in touch or about to be, and for each whether it is.
    pub fn heirs(&self) -> impl Iterator<Item = (NodeId, bool)> {
        self.known.iter().filter_map(|(&id, member)| match member.contact {
            Contact::Held => Some((id, true)),
            Contact::New if member.listens => Some((id, false)),
            _ => None,
        })
    }

    fn held(&self) -> impl Iterator<Item = &Member> {
        self.known.values().filter(|member| member.contact == Contact::Held)
    }

    /// As this member tells the others.
    pub fn missing_as_told(&self) -> u64 {
        if self.orphans.are_hopeless() {
            return Health::BEREFT;
        }
        // Those who hear this cannot tell newcomers from the rest, and count them all.
        let own = self.missing + if self.is_cut_off() { self.newcomers } else { 0 };
        // The next newcomer may import from this one before it has heard from any other.
        self.missing_as_heard().filter(|_| self.is_newcomer).map_or(own, |heard| heard.max(own))
    }

    /// The most that another member misses, if that outnumbers those who are here.
    fn missing_as_heard(&self) -> Option<u64> {
        let held = (self.held().count() as u64).saturating_sub(self.is_newcomer.into());
        let told = self.held().filter_map(|member| member.health).map(|health| health.missing);
        told.max().filter(|&missing| missing > held)
    }

    pub fn has_lost_messages(&self) -> bool {
        self.orphans.are_lost_messages()
    }

    fn count_missing(&mut self, node_timeout: Duration) {
        let lost = || self.known.values().filter(|member| member.is_lost());
        let all = self.known.values().filter_map(|member| member.lifetime);
        // An idle node is heard once in each interval between its beacons.
        let slack = (node_timeout / 5).min(Duration::from_secs(1));
        self.missing = most_at_once(lost().filter_map(|member| member.lifetime), all, slack)
            + lost().filter(|member| member.lifetime.is_none()).count() as u64;
    }

    fn count_newcomers(&mut self, now: Time, node_timeout: Duration) {
        let lost_at = |m: &Member| if let Contact::Lost(at) = m.contact { Some(at) } else { None };
        let last_loss = self.known.values().filter_map(lost_at).max();
        let is_new = |first: Time| now - first < node_timeout;
        let firsts = self.held().map(|member| member.lifetime.map_or(now, |it| it.first));
        let came_after_loss = |first: Time| last_loss.is_some_and(|loss| first > loss);
        self.newcomers = firsts.filter(|&at| is_new(at) && came_after_loss(at)).count() as u64;
        self.is_newcomer = last_loss.is_none() && is_new(*self.first_count.get_or_insert(now));
    }

    fn is_cut_off(&self) -> bool {
        self.missing > (self.held().count() as u64).saturating_sub(self.newcomers)
    }

    /// Writes off the members that are missing: soon if most are not, and otherwise after `memory`.
    pub fn forget_lost(&mut self, now: Time, node_timeout: Duration, memory: Duration) {
        self.count_missing(node_timeout);
        self.count_newcomers(now, node_timeout);
        self.majority_since = (!self.is_cut_off()).then(|| self.majority_since.unwrap_or(now));
        let majority = self.majority_since;
        self.known.retain(|_, member| {
            let Contact::Lost(since) = member.contact else { return true };
            // The rest of those that a partition has taken are missed within one time-out.
            let is_outvoted = majority.is_some_and(|at| now - at.max(since) >= node_timeout * 2);
            !is_outvoted && now - since < memory.max(node_timeout * 2)
        });
        self.count_missing(node_timeout);
    }

    /// While most members are missing, looks for signs that they have crashed.
    pub fn probe_lost(&mut self, now: Time, node: &Node, probes: &mut Vec<CrashProbe>) {
        if !self.is_cut_off() || !self.probe_timer.fire(now) {
            return;
        }
        self.known.retain(|_, member| {
            let lifetime = member.lifetime.filter(|it| member.is_lost() && !it.is_translated);
            let Some(Lifetime { probe, last, .. }) = lifetime else { return true };
            let is_replaced = node.has_heard_another_at(probe.node, probe.address, now - last);
            probes.extend((!is_replaced).then_some(probe));
            !is_replaced
        });
    }

    /// The node's process has ended, so if it is missing, no partition is the cause.
    pub fn on_crash(&mut self, node: NodeId) {
        if self.known.get(&node).is_some_and(Member::is_lost) {
            self.known.remove(&node);
        }
    }

    /// Whether this member has all that one with a state that is not provisional has.
    pub fn is_level_with_established(&self) -> bool {
        self.held().any(|m| m.is_level() && m.health.is_some_and(|health| !health.provisional))
    }

    /// Whether no member can still find the object elsewhere, or has something to give. While
    /// `patient`, those count too whose answers could not yet get here.
    pub fn have_all_searched(&self, patient: bool) -> bool {
        self.known.values().all(|member| match member.contact {
            Contact::Held => member.is_level() && member.health.is_none_or(|h| !h.searching),
            Contact::New => !patient,
            Contact::Lost(_) | Contact::Ended => true,
        })
    }

    /// Looks for updates that are overdue, and, if this member has been quiet with a fingerprint,
    /// for differences that the tallies do not explain.
    pub fn review(&mut self, now: Time, journal: &Journal, quiet: Option<Fingerprint>) {
        for member in self.known.values_mut() {
            member.review_leads(now, self.serial, journal);
            let other = member.fingerprint.filter(|(_, since)| now - *since >= PATIENCE);
            if let Some((own, (other, _))) = quiet.zip(other).filter(|(own, other)| *own != other.0)
                && member.compared.replace([own, other]) != Some([own, other])
            {
                member.doubt(self.serial, Scope::Recent);
            }
        }
    }

    /// Asks the members that remain for what others have left with.
    pub fn review_orphans(&mut self, now: Time, journal: &Journal, memory: Duration) {
        if self.orphans.review(now, journal, memory) {
            self.turn_to_others();
        } else if !self.held().any(Member::is_ahead) {
            self.orphans.note_all_asked();
        }
    }

    pub fn is_behind(&self) -> bool {
        self.is_cut_off()
            || self.orphans.are_overdue()
            || self.held().any(Member::is_ahead)
            || self.missing_as_heard().is_some()
    }

    /// While `patient`, those count too whose answers could not yet get here.
    pub fn prospect(&self, patient: bool) -> Prospect {
        let counts = |m: &&Member| m.can_answer() || (patient && m.contact == Contact::New);
        let present = || self.known.values().filter(counts);
        if present().any(|member| member.empty.is_none()) {
            Prospect::Open
        } else if present().any(|member| matches!(member.empty, Some((_, true)))) {
            Prospect::Promised
        } else {
            Prospect::None
        }
    }

    /// Whether the pull under way is still worth waiting for.
    pub fn is_pulling(&self, now: Time, last_piece: impl Fn(NodeId) -> Option<Time>) -> bool {
        self.pulling.is_some_and(|(to, _, asked)| {
            self.known.get(&to).is_some_and(Member::can_answer)
                && now - last_piece(to).map_or(asked, |last| last.max(asked)) < ANSWER_TIME
        })
    }

    /// Whom to pull from now, with the pull's serial and scope.
    pub fn next_pull(
        &mut self,
        now: Time,
        importing: bool,
        has_room: impl Fn(NodeId) -> bool,
    ) -> Option<(NodeId, u64, Scope)> {
        self.pulling = None;
        let scope_for = |member: &Member| match importing {
            true => {
                member.empty.is_none_or(|(at, _)| now - at >= ASK_AGAIN).then_some(Scope::Whole)
            }
            false => member.doubt.map(|doubt| doubt.scope),
        };
        let (&node, scope, member) = (self.known.iter_mut())
            .filter(|(node, member)| member.can_answer() && has_room(**node))
            .filter_map(|(node, member)| Some((node, scope_for(member)?, member)))
            .min_by_key(|(_, _, member)| member.asked)?;
        (member.asked, self.serial) = (self.serial, self.serial + 1);
        self.pulling = Some((node, member.asked, now));
        Some((node, member.asked, scope))
    }
}
