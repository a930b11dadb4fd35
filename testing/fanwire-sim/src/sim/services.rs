//! How a scenario uses requests, the map and the append-log object on one node.

use std::collections::BTreeSet;
use std::time::Duration;

use fanwire_proto::Time;
use fanwire_services::{CrashProbe, LocalReplica};

use super::Sim;
use super::access::trace;
use crate::base::keys::NodeKey;
use crate::network::node_spec::Placement;
use crate::seconds;
use crate::services::{
    AppContext, AppendLogMember, Entries, LONG_RETENTION, MapMember, Membership, ObjectKind,
    Program, RequestKey, RequestResults, Roles, ServiceOracle, ServiceRecords, ServiceTamperers,
};

/// Longer than the time-out of any request that a scenario waits for.
const LONGEST_REQUEST: Duration = seconds(120);

impl Sim {
    /// The node's application, which starts to use the services at its first call.
    pub fn app(&mut self, node: NodeKey) -> ServiceApp<'_> {
        ServiceApp { sim: self, node }
    }

    pub fn services(&self) -> ServiceState<'_> {
        ServiceState { sim: self }
    }

    /// Runs until the request has ended.
    pub fn await_results(&mut self, request: RequestKey) -> RequestResults {
        let has_ended = |sim: &Self| sim.services().results(request).outcome.is_some();
        assert!(self.run_until(LONGEST_REQUEST, has_ended), "{request:?} hangs");
        self.services().results(request).clone()
    }
}

/// What the applications have got from requests and live objects so far.
#[derive(Clone, Copy, Debug)]
pub struct ServiceState<'a> {
    sim: &'a Sim,
}

impl<'a> ServiceState<'a> {
    pub fn results(self, request: RequestKey) -> &'a RequestResults {
        &self.sim.checkers.service_oracle.records.requests[request.0].results
    }

    /// A member's copy of the map: for each key, the number of the write that gave its value.
    pub fn map(self, node: NodeKey) -> &'a Entries {
        &map_member(self.sim, node).1.copy
    }

    pub fn map_replica(self, node: NodeKey) -> &'a LocalReplica {
        let (program, member) = map_member(self.sim, node);
        program.services.replica(member.id).expect("a map failed")
    }

    /// The updates in a member's copy of the append-log object.
    pub fn object(self, node: NodeKey) -> Option<&'a BTreeSet<u64>> {
        Some(&roles(self.sim, node)?.log.as_ref()?.copy)
    }
}

pub(super) fn roles(sim: &Sim, node: NodeKey) -> Option<&Roles> {
    Some(&sim.processes[node.0].program.as_ref()?.roles)
}

fn map_member(sim: &Sim, node: NodeKey) -> (&Program, &MapMember) {
    let program = sim.processes[node.0].program.as_deref();
    program.and_then(|it| Some((it, it.roles.map.as_ref()?))).expect("no member of the map")
}

#[derive(Debug)]
pub struct ServiceApp<'a> {
    sim: &'a mut Sim,
    node: NodeKey,
}

impl ServiceApp<'_> {
    /// Answers each matching request at once, with as many bytes.
    pub fn respond(&mut self, pattern: &str) {
        self.trace(|| format!("responds to {pattern}"));
        self.call(|roles, cx, _| roles.requests.respond(cx, pattern));
    }

    pub fn stop_responding(&mut self) {
        self.trace(|| "stops responding".into());
        self.call(|roles, cx, _| roles.requests.stop_responding(cx));
    }

    /// While this is set, the node's responders take requests and keep their replies back.
    pub fn hold_replies(&mut self, holds: bool) {
        self.call(|roles, _, _| roles.requests.holds_replies = holds);
    }

    pub fn ask(&mut self, topic: &str, len: usize, timeout: Duration) -> RequestKey {
        self.trace(|| format!("asks on {topic}, with {len} bytes"));
        self.call(|roles, cx, records| {
            roles.requests.ask(cx, &mut records.requests, topic, len, timeout)
        })
    }

    /// Makes the node a member of the map, unless it is one.
    pub fn join_map(&mut self) {
        self.join_map_with(LONG_RETENTION);
    }

    pub fn join_map_with(&mut self, tombstones: Duration) {
        self.call(|roles, cx, records| {
            roles.map.get_or_insert_with(|| MapMember::join(cx, &mut records.map, tombstones));
        });
    }

    /// Gives each key a new value of that length, or removes it, as soon as the node can.
    pub fn write_map(&mut self, writes: impl IntoIterator<Item = (u64, Option<usize>)>) {
        self.trace(|| "writes to the map".into());
        self.join_map();
        if let Some(member) = &mut self.program().roles.map {
            member.waiting.extend(writes);
        }
    }

    /// Joins the append-log object if need be, and makes an update of each length.
    pub fn update_object(&mut self, lengths: impl IntoIterator<Item = usize>) {
        self.trace(|| "updates the object".into());
        self.call(|roles, cx, _| {
            roles.log.get_or_insert_with(|| AppendLogMember::join(cx)).waiting.extend(lengths);
        });
    }

    /// Leaves the map and the append-log object.
    pub fn unbind(&mut self) {
        self.trace(|| "unbinds".into());
        self.sim.checkers.oracle.nodes[self.node.0].unbound_at.push(self.sim.now);
        self.call(|roles, cx, _| {
            roles.mark_active(cx);
            let ids = [roles.map.take().map(|it| it.id), roles.log.take().map(|it| it.id)];
            ids.into_iter().flatten().for_each(|id| drop(cx.services.unbind(cx.node, id)));
        });
    }

    /// Sets what the host's wall clock showed when the run began.
    pub fn set_wall_clock(&mut self, origin: Duration) {
        self.trace(|| format!("has its wall clock set to {origin:?}"));
        self.program().wall_origin = origin;
    }

    /// Makes the services seem to misbehave, so that a test can expect a check to catch them.
    pub fn tamperers(&mut self) -> &mut ServiceTamperers {
        &mut self.program().roles.tamperers
    }

    /// The application's part of a duty cycle, if it uses the services.
    pub(super) fn run(&mut self) {
        if roles(self.sim, self.node).is_none() {
            return;
        }
        self.allow_current();
        self.with_context(Roles::run);
        while let Some(probe) = self.program().services.next_probe() {
            for probe in self.tamperers().probes.apply(probe) {
                if self.is_refused(probe) {
                    self.sim.totals.count("objects: crashes found by a probe");
                    self.with_context(|_, cx, _| cx.services.on_probe_refused(cx.now, probe.node));
                }
            }
        }
    }

    /// Notes which of the node's memberships have earned the right to be current: the node has
    /// heard from a seed or needs none, or has heard from a member with that right.
    fn allow_current(&mut self) {
        for kind in ObjectKind::BOTH {
            let (sim, node) = (&*self.sim, self.node);
            let Some(member) = roles(sim, node).and_then(|roles| roles.member(kind)) else {
                continue;
            };
            let memberships = &sim.checkers.service_oracle.memberships;
            let own = &memberships[member.membership];
            let vouches =
                |other: &Membership| other.may_be_current && can_have_heard(sim, own, other);
            if !own.may_be_current && (can_search(sim, node) || memberships.iter().any(vouches)) {
                self.sim.checkers.service_oracle.memberships[member.membership].may_be_current =
                    true;
            }
        }
    }

    /// Whether the probed host refuses the port. It must not while the probed member lives.
    fn is_refused(&self, probe: CrashProbe) -> bool {
        let (sim, prober) = (&*self.sim, self.node);
        let target = sim.checkers.oracle.key(probe.node).expect("an unknown node was probed");
        let is_taken = sim.running().any(|node| sim.spec(node).place() == sim.spec(target).place());
        // A NAT refuses a port for which it has no mapping, whatever is behind it.
        let is_nat = probe.address.port() != sim.spec(target).place().port;
        let is_refused =
            is_nat || (!is_taken && sim.network.answers_probes(sim.now, prober, target));
        let is_alive = sim.processes[target.0].running;
        assert!(!(is_refused && is_alive), "{prober:?} takes the live {target:?} for crashed");
        is_refused
    }

    fn program(&mut self) -> &mut Program {
        let (now, process) = (self.sim.now, &mut self.sim.processes[self.node.0]);
        let new = || Box::new(Program::new(&process.spec.config, process.node.budget(), now));
        process.program.get_or_insert_with(new)
    }

    /// A call of the application, after which the node must be run.
    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut Roles, &mut AppContext<'_>, &mut ServiceRecords) -> T,
    ) -> T {
        self.sim.call(self.node, |_| ());
        self.sim.checkers.traffic.on_call();
        self.with_context(call)
    }

    fn with_context<T>(
        &mut self,
        call: impl FnOnce(&mut Roles, &mut AppContext<'_>, &mut ServiceRecords) -> T,
    ) -> T {
        let wall_origin = self.program().wall_origin;
        let Sim { now, processes, checkers, totals, .. } = self.sim;
        let (now, key, process) = (*now, self.node, &mut processes[self.node.0]);
        let Program { services, roles, .. } =
            process.program.as_deref_mut().expect("it has just started");
        let ServiceOracle { records, memberships, .. } = &mut checkers.service_oracle;
        let node = &mut process.node;
        call(
            roles,
            &mut AppContext { now, wall_origin, key, node, services, memberships, totals },
            records,
        )
    }

    fn trace(&self, action: impl FnOnce() -> String) {
        trace(self.sim, || format!("{:?} {}", self.node, action()));
    }
}

/// Whether the node has no seeds, is a seed itself, or has had a packet from one.
pub(super) fn can_search(sim: &Sim, node: NodeKey) -> bool {
    let (seeds, has_heard) = (&sim.spec(node).seeds, &sim.checkers.service_oracle.has_heard);
    // A seed is known by its host, since its address may have changed.
    let is_seed = |node: &NodeKey| {
        let Placement { host, port, .. } = sim.spec(*node).place();
        seeds.iter().any(|seed| (Placement::host_of(seed.ip()), seed.port()) == (Some(host), port))
    };
    let mut seed_nodes = (0..sim.processes.len()).map(NodeKey).filter(is_seed);
    seeds.is_empty() || seed_nodes.any(|seed| seed == node || has_heard.contains(&(node, seed)))
}

/// When the last packet of a membership can have arrived. A member that leaves hands over for its
/// `linger`, and its packets may be late.
pub(super) fn gone_by(sim: &Sim, membership: &Membership) -> Time {
    let Membership { key, node, kind, last_active, .. } = *membership;
    let is_bound =
        roles(sim, node).and_then(|it| it.member(kind)).is_some_and(|it| it.membership == key);
    match is_bound && sim.processes[node.0].running {
        true => Time::NEVER,
        false => last_active + sim.config(node).linger + sim.config(node).node_timeout * 2,
    }
}

/// Whether `member` can have had packets from `other` about their object.
pub(super) fn can_have_heard(sim: &Sim, member: &Membership, other: &Membership) -> bool {
    member.kind == other.kind
        && member.joined <= gone_by(sim, other)
        && other.joined <= gone_by(sim, member)
        && sim.checkers.service_oracle.has_heard.contains(&(member.node, other.node))
}
