//! What applications do with requests, the map and another live object, and what must come of
//! that once the faults have stopped.

use std::collections::BTreeSet;
use std::time::Duration;

use fanwire_proto::{Pace, Time};
use fanwire_services::{BindOptions, CrashProbe, LocalReplica, RequestOutcome, Status};

use super::Sim;
use crate::base::keys::NodeKey;
use crate::seconds;
use crate::services::{
    Act, Answers, AppendLogMember, Entries, LASTING, MapMember, Program, RequestKey, Roles,
};

/// Enough for several snapshots under the lowest data limit.
const SETTLING: Duration = seconds(60);

/// The two live objects of a run.
#[derive(Clone, Copy)]
enum Kind {
    Map,
    AppendLog,
}

impl Sim {
    fn act<T>(&mut self, node: NodeKey, act: impl FnOnce(&mut Roles, &mut Act<'_>) -> T) -> T {
        let (now, process) = (self.now, &mut self.processes[node.0]);
        let new = || Box::new(Program::new(&process.spec.config, process.node.budget(), now));
        let Program { services, roles, wall_origin } =
            &mut **process.program.get_or_insert_with(new);
        let (service_oracle, totals) = (&mut self.checkers.service_oracle, &mut self.totals);
        let wall = *wall_origin + (now - Time::ZERO);
        act(
            roles,
            &mut Act { now, wall, node: &mut process.node, services, service_oracle, totals },
        )
    }

    fn call_services<T>(
        &mut self,
        node: NodeKey,
        act: impl FnOnce(&mut Roles, &mut Act<'_>) -> T,
    ) -> T {
        self.call(node, |_| ());
        self.checkers.traffic.on_call();
        self.act(node, act)
    }

    pub(super) fn run_program(&mut self, node: NodeKey) {
        if self.processes[node.0].program.is_some() {
            self.act(node, Roles::play);
            while let Some(probe) = self.act(node, |_, act| act.services.next_probe()) {
                if self.is_refused(node, probe) {
                    self.totals.count("objects: crashes found by a probe");
                    self.act(node, |_, act| act.services.on_probe_refused(act.now, probe.node));
                }
            }
        }
    }

    fn is_refused(&self, prober: NodeKey, probe: CrashProbe) -> bool {
        let target = self.checkers.oracle.key(probe.node).expect("a stranger was probed");
        let is_taken = self.running().any(|node| self.place(node) == self.place(target));
        // A translator refuses what it has no mapping for, whatever is behind it.
        let is_translated = probe.address.port() != self.place(target).port;
        let is_refused =
            is_translated || (!is_taken && self.network.answers_probes(self.now, prober, target));
        let is_alive = self.processes[target.0].running;
        assert!(!(is_refused && is_alive), "{prober:?} takes the live {target:?} for crashed");
        is_refused
    }

    /// Sets what the wall clock of a node's host showed when the run began.
    pub fn set_wall_clock(&mut self, node: NodeKey, origin: Duration) {
        self.trace(|| format!("the wall clock of {node:?} is set to {origin:?}"));
        self.checkers.service_oracle.has_false_clocks = true;
        self.act(node, |_, _| ());
        self.processes[node.0].program.iter_mut().for_each(|program| program.wall_origin = origin);
    }

    fn program(&self, node: NodeKey) -> Option<&Program> {
        self.processes[node.0].program.as_deref()
    }

    /// Answers each matching request at once, with as many bytes.
    pub fn respond(&mut self, node: NodeKey, pattern: &str) {
        self.trace(|| format!("{node:?} responds to {pattern}"));
        self.call_services(node, |roles, act| roles.requests.respond(act, pattern));
    }

    pub fn stop_responding(&mut self, node: NodeKey) {
        self.trace(|| format!("{node:?} stops responding"));
        self.call_services(node, |roles, act| roles.requests.stop_responding(act));
    }

    /// While this is set, the node's responders take requests and keep them for later.
    pub fn hold_replies(&mut self, node: NodeKey, holds: bool) {
        self.call_services(node, |roles, _| roles.requests.is_pondering = holds);
    }

    pub fn ask(&mut self, node: NodeKey, topic: &str, len: usize, timeout: Duration) -> RequestKey {
        self.trace(|| format!("{node:?} asks on {topic}, with {len} bytes"));
        self.call_services(node, |roles, act| roles.requests.ask(act, topic, len, timeout))
    }

    pub fn answers(&self, request: RequestKey) -> &Answers {
        &request.find(&self.checkers.service_oracle.requests).answers
    }

    /// Runs until the request has ended.
    pub fn await_answers(&mut self, request: RequestKey) -> Answers {
        let has_ended = |sim: &Self| sim.answers(request).ending.is_some();
        assert!(self.run_until(SETTLING * 2, has_ended), "{request:?} hangs");
        self.answers(request).clone()
    }

    /// Makes the node a member of the map, unless it is one.
    pub fn join_map(&mut self, node: NodeKey) {
        self.join_map_with(node, LASTING.retention);
    }

    pub fn join_map_with(&mut self, node: NodeKey, tombstones: Duration) {
        let terms = BindOptions { retention: tombstones, ..LASTING };
        self.call_services(node, |roles, act| {
            roles.map.get_or_insert_with(|| MapMember::join(act, terms));
        });
    }

    /// Gives each key a new value of that length, or removes it, as soon as the node can.
    pub fn write_map(
        &mut self,
        node: NodeKey,
        writes: impl IntoIterator<Item = (u64, Option<usize>)>,
    ) {
        self.trace(|| format!("{node:?} writes to the map"));
        self.join_map(node);
        self.act(node, |roles, _| roles.map.as_mut().map(|member| member.waiting.extend(writes)));
    }

    /// A member's copy: for each key, the number of the write that gave its value.
    pub fn map(&self, node: NodeKey) -> &Entries {
        &self.map_member(node).expect("no member of the map").copy
    }

    pub fn map_replica(&self, node: NodeKey) -> &LocalReplica {
        let member = self.program(node).zip(self.map_member(node)).expect("no member of the map");
        member.0.services.replica(member.1.id).expect("a map failed")
    }

    fn map_member(&self, node: NodeKey) -> Option<&MapMember> {
        self.program(node)?.roles.map.as_ref()
    }

    /// Joins an object that only lists its updates, if need be, and makes one of each length.
    pub fn update_object(&mut self, node: NodeKey, lengths: impl IntoIterator<Item = usize>) {
        self.trace(|| format!("{node:?} updates the object"));
        self.call_services(node, |roles, act| {
            roles
                .append_log
                .get_or_insert_with(|| AppendLogMember::join(act))
                .waiting
                .extend(lengths);
        });
    }

    /// The updates in a member's copy of that object.
    pub fn object(&self, node: NodeKey) -> Option<&BTreeSet<u64>> {
        let Program { services, roles, .. } = self.program(node)?;
        Some(roles.append_log.as_ref()?.updates(services))
    }

    /// Leaves the map and the object.
    pub fn unbind(&mut self, node: NodeKey) {
        self.trace(|| format!("{node:?} unbinds"));
        let held = self.object(node).cloned().unwrap_or_default();
        let entries = self.map_member(node).map(|member| member.copy.clone()).unwrap_or_default();
        let record = &mut self.checkers.oracle.nodes[node.0];
        record.unbound_with_entries.extend(entries);
        record.unbound_at.push(self.now);
        record.unbound_with.extend(held);
        self.call_services(node, |roles, act| {
            let (map, append_log) = (roles.map.take(), roles.append_log.take());
            for id in
                map.map(|member| member.id).into_iter().chain(append_log.map(|member| member.id))
            {
                act.services.unbind(act.node, id);
            }
        });
    }

    fn users(&self) -> Vec<NodeKey> {
        let is_user =
            |&node: &NodeKey| self.program(node).is_some() && self.checkers.oracle.is_open(node);
        self.running().filter(is_user).collect()
    }

    fn replicas(&self, node: NodeKey) -> impl Iterator<Item = &LocalReplica> {
        self.program(node).into_iter().flat_map(|Program { services, roles, .. }| {
            let (map, append_log) = (roles.map.as_ref(), roles.append_log.as_ref());
            let ids = map.map(|it| it.id).into_iter().chain(append_log.map(|it| it.id));
            ids.filter_map(|id| services.replica(id).ok())
        })
    }

    fn can_talk(&self, one: NodeKey, other: NodeKey) -> bool {
        let [one, other] = [one, other].map(|node| self.network.spec(node));
        one.serves(other) && other.serves(one)
    }

    fn pairs(&self) -> Vec<(NodeKey, NodeKey)> {
        let users = self.users();
        let all = users.iter().flat_map(|&one| users.iter().map(move |&other| (one, other)));
        all.filter(|&(one, other)| one < other && self.can_talk(one, other)).collect()
    }

    /// Something that has yet to happen to the members.
    fn divergence(&self) -> Option<String> {
        for node in self.users() {
            for kind in [Kind::Map, Kind::AppendLog] {
                let Some((replica, waiting)) = self.member(node, kind) else { continue };
                let status = replica.status();
                if waiting > 0
                    || status == Status::Importing
                    || (status == Status::Stale && !self.may_be_stale(node, kind))
                {
                    return Some(format!("{node:?} is {status}, with {waiting} writes waiting"));
                }
            }
        }
        self.pairs().into_iter().find_map(|(one, other)| {
            let maps = self.map_member(one).zip(self.map_member(other));
            let objects = self.object(one).zip(self.object(other));
            let maps = maps.is_some_and(|(a, b)| a.copy != b.copy).then_some("maps");
            let what = maps.or(objects.is_some_and(|(a, b)| a != b).then_some("objects"))?;
            Some(format!("the {what} of {one:?} and {other:?} differ"))
        })
    }

    /// A node's replica, and how many of its writes are waiting.
    fn member(&self, node: NodeKey, kind: Kind) -> Option<(&LocalReplica, usize)> {
        let Program { services, roles, .. } = self.program(node)?;
        let (id, waiting) = match kind {
            Kind::Map => roles.map.as_ref().map(|member| (member.id, member.waiting.len())),
            Kind::AppendLog => {
                roles.append_log.as_ref().map(|member| (member.id, member.waiting.len()))
            }
        }?;
        Some((services.replica(id).expect("a member failed"), waiting))
    }

    fn may_be_stale(&self, node: NodeKey, kind: Kind) -> bool {
        self.is_bereft(node, kind)
            || self.near_members(node, kind).any(|(user, replica)| {
                let cannot_search = self.node(user).discovery().error().is_some();
                (replica.has_lost_messages() && self.lacks_updates(replica, kind))
                    || (replica.is_provisional() && cannot_search)
            })
            || self.misses_others(node)
    }

    /// A member shares the staleness of those that it is in touch with.
    fn near_members(
        &self,
        node: NodeKey,
        kind: Kind,
    ) -> impl Iterator<Item = (NodeKey, &LocalReplica)> {
        let is_near = move |&user: &NodeKey| user == node || self.can_talk(user, node);
        let near = self.users().into_iter().filter(is_near);
        near.filter_map(move |user| Some((user, self.member(user, kind)?.0)))
    }

    fn lacks_updates(&self, replica: &LocalReplica, kind: Kind) -> bool {
        self.checkers.service_oracle.updates[kind as usize].iter().any(|(&writer, &made)| {
            let node = self.checkers.oracle.key(writer).expect("a stranger wrote");
            let before = self.config(node).initial_sequence.messages;
            replica.last_message(writer) < before + made
        })
    }

    /// A member cannot tell others that have gone from a partition, nor ask one that it only hears.
    fn misses_others(&self, node: NodeKey) -> bool {
        let mut others =
            (0..self.processes.len()).map(NodeKey).filter(|n| self.program(*n).is_some());
        others.any(|other| {
            !self.processes[other.0].running
                || self.may_have_left_unheard(other, node)
                || (self.network.spec(other).serves(self.network.spec(node))
                    && !self.can_talk(node, other))
        })
    }

    fn may_have_left_unheard(&self, leaver: NodeKey, stayer: NodeKey) -> bool {
        let timeout = self.config(leaver).node_timeout.min(self.config(stayer).node_timeout);
        !self.checkers.oracle.nodes[leaver.0].unbound_at.is_empty()
            && self.checkers.fault_history.may_have_parted(leaver, stayer, timeout)
    }

    /// A member has left with updates that this one lacks, as it may if its linger ends first.
    fn is_bereft(&self, node: NodeKey, kind: Kind) -> bool {
        let (map, object) = (self.map_member(node), self.object(node));
        self.checkers.oracle.nodes.iter().any(|left| match kind {
            Kind::Map => map
                .is_some_and(|own| left.unbound_with_entries.iter().any(|&entry| own.lacks(entry))),
            Kind::AppendLog => object
                .is_some_and(|own| left.unbound_with.iter().any(|update| !own.contains(update))),
        })
    }

    /// Runs until every write has been made, and members that can reach each other are identical.
    pub fn run_until_converged(&mut self) {
        if !self.run_until(SETTLING, |sim| sim.divergence().is_none()) {
            for node in self.users() {
                self.replicas(node).for_each(|it| self.trace(|| format!("{node:?} has {it:?}")));
            }
            panic!("not converged within {SETTLING:?}: {}", self.divergence().unwrap_or_default());
        }
        for Program { services, roles, .. } in
            self.users().into_iter().filter_map(|n| self.program(n))
        {
            roles.map.iter().for_each(|member| member.check_copy(services));
        }
    }

    /// With the faults over, members converge, and a request reaches every responder that it can.
    pub(super) fn settle_services(&mut self) {
        let users = self.users();
        if users.is_empty() {
            return;
        }
        // A member that crashed is missed after one time-out, and written off after two more.
        self.run_for(self.longest_timeout());
        let is_idle =
            |sim: &Self, node| sim.program(node).is_some_and(|p| p.roles.requests.is_idle());
        let are_idle = self.run_until(SETTLING, |sim| users.iter().all(|&node| is_idle(sim, node)));
        assert!(are_idle, "requests are still open");
        self.run_until_converged();
        for (one, other) in self.pairs() {
            let maps = self.map_member(one).and(self.map_member(other)).is_some();
            self.totals.add("maps: pairs compared", maps.into());
            let objects = self.object(one).and(self.object(other)).is_some();
            self.totals.add("objects: pairs compared", objects.into());
        }
        users.iter().for_each(|&asker| self.call_the_roll(asker, &users));
        // Members compare their fingerprints once they are quiet.
        self.run_for(seconds(3));
        self.run_until_converged();
    }

    fn call_the_roll(&mut self, asker: NodeKey, users: &[NodeKey]) {
        const TOPIC: &str = "a";
        let mut expected = Vec::new();
        for &node in users.iter().filter(|&&node| self.can_talk(asker, node)) {
            let count = self.program(node).map_or(0, |p| p.roles.requests.responders_of(TOPIC));
            expected.extend(vec![self.node(node).id(); count]);
        }
        // The node may never have asked before, and then only the first reply is promised.
        let first = self.ask(asker, TOPIC, 100, seconds(3));
        let first = self.await_answers(first);
        // Its first also opens a lane, whose head only the pace `slowest` is sure to repair.
        let may_be_lost = self.config(asker).pace != Pace::Slowest
            && matches!(first.ending, Some((RequestOutcome::TimedOut, _)));
        let is_as_expected = first.from.is_empty() == expected.is_empty();
        assert!(is_as_expected || may_be_lost, "{asker:?} got {first:?}");
        self.run_for(seconds(1) / 2);
        let second = self.ask(asker, TOPIC, 5000, seconds(3));
        let Answers { mut from, ending, .. } = self.await_answers(second);
        from.sort_unstable();
        expected.sort_unstable();
        assert_eq!(from, expected, "{asker:?} did not hear each responder: {ending:?}");
        let is_heard_by = |node| self.network.spec(asker).serves(self.network.spec(node));
        let is_one_way = users.iter().any(|&node| is_heard_by(node) && !self.can_talk(asker, node));
        assert!(
            is_one_way || !matches!(ending, Some((RequestOutcome::TimedOut, _))),
            "{asker:?} timed out"
        );
    }

    /// Gives up the reserved topics, of whose lanes the other checkers know nothing.
    pub(super) fn retire_services(&mut self) {
        let users = self.users();
        for &node in &users {
            self.unbind(node);
            self.stop_responding(node);
        }
        if !users.is_empty() {
            self.run_for(seconds(1));
        }
    }
}
