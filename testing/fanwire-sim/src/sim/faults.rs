//! What goes wrong around the nodes. A fault that can excuse a loss or a time-out is entered in the
//! checkers' fault history.

use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::{Network, Time, Via};

use super::Sim;
use super::access::{exit, packet_path, trace, wake};
use super::attacker::{self, Attacker};
use super::sabotage::Sabotage;
use crate::base::keys::{NodeKey, SubscriptionKey};
use crate::base::spans::Span;
use crate::check::{Fault, NodePair};
use crate::millis;
use crate::network::conditions::NetworkConditions;
use crate::network::datagram::{Datagram, Hop, Lan, SendReason};
use crate::network::mtu::MtuScope;
use crate::network::outages::OutageKind;
use crate::process::queues::Queue;

/// How long a new address is out of reach while its peers find the old one dead. This is less than
/// half of any time-out, so one change of address alone excuses nothing.
const TIME_TO_FOLLOW: Duration = millis(40);

/// Injects faults into a [`Sim`]. Each fault begins at once, and no time passes in any method.
#[derive(Debug)]
pub struct Faults<'a> {
    sim: &'a mut Sim,
}

fn record(sim: &mut Sim, fault: Fault, length: Duration) {
    let (faults, span) = (&mut sim.checkers.fault_history, Span::lasting(sim.now, length));
    faults.record(fault, span);
    match fault {
        Fault::Partition(pair) => {
            pair.nodes().into_iter().for_each(|it| faults.record_trouble(it, span))
        }
        Fault::RefusingDials(node) | Fault::Setback(node) => faults.record_trouble(node, span),
        _ => {}
    }
}

impl<'a> Faults<'a> {
    pub(super) fn new(sim: &'a mut Sim) -> Self {
        Self { sim }
    }

    /// Makes one node misbehave, to test the checkers.
    pub fn sabotage(self, node: NodeKey) -> Sabotage<'a> {
        let Sim { processes, checkers, .. } = self.sim;
        Sabotage::new(&mut processes[node.0], node, &mut checkers.oracle)
    }

    /// Ends every fault, and makes every application keep up. Interceptors and MTUs stay.
    pub fn heal(&mut self) {
        let sim = &mut *self.sim;
        trace(sim, || "the faults stop".into());
        sim.network.heal();
        sim.checkers.fault_history.heal(sim.now);
        sim.attacker = None;
        for node in sim.running().collect::<Vec<_>>() {
            let process = &mut sim.processes[node.0];
            (process.paused_until, process.io.no_memory_until) = (sim.now, sim.now);
            process.queues.values_mut().for_each(Queue::heal);
            wake(sim, node, sim.now);
        }
    }
}

/// Faults of the network.
impl Faults<'_> {
    /// Sets the conditions of the first LAN.
    pub fn set_conditions(&mut self, conditions: NetworkConditions) {
        self.set_lan_conditions(Lan::First, conditions);
    }

    pub fn set_lan_conditions(&mut self, lan: Lan, conditions: NetworkConditions) {
        trace(self.sim, || format!("the {lan:?} LAN has {conditions:?}"));
        self.sim.network.conditions[lan as usize] = conditions;
    }

    /// Gives the packets that go to one node on the first LAN conditions of their own.
    pub fn set_conditions_to(&mut self, to: NodeKey, conditions: NetworkConditions) {
        trace(self.sim, || format!("the way to {to:?} has {conditions:?}"));
        self.sim.network.set_conditions_to(to, conditions);
    }

    /// Nothing passes from `from` to `to` for a while. The way back stays open.
    pub fn partition_one_way(&mut self, from: NodeKey, to: NodeKey, length: Duration) {
        let sim = &mut *self.sim;
        trace(sim, || format!("{from:?} cannot reach {to:?} for {length:?}"));
        record(sim, Fault::Partition(NodePair::of(from, to)), length);
        sim.network.outages.add(OutageKind::Partition, from, to, sim.now + length);
    }

    pub fn partition(&mut self, one: NodeKey, other: NodeKey, length: Duration) {
        self.partition_one_way(one, other, length);
        self.partition_one_way(other, one, length);
    }

    /// No multicast passes from `from` to `to` for a while, though unicast does. This excuses
    /// nothing.
    pub fn stop_multicast(&mut self, from: NodeKey, to: NodeKey, length: Duration) {
        let sim = &mut *self.sim;
        trace(sim, || format!("{to:?} hears no multicast from {from:?} for {length:?}"));
        sim.network.outages.add(OutageKind::Multicast, from, to, sim.now + length);
    }

    /// One LAN carries no UDP between two nodes for a while. This counts as a partition only for as
    /// long as the nodes have no other LAN.
    pub fn fail_lan(&mut self, lan: Lan, one: NodeKey, other: NodeKey, length: Duration) {
        let sim = &mut *self.sim;
        trace(sim, || {
            format!("the {lan:?} LAN fails between {one:?} and {other:?} for {length:?}")
        });
        sim.totals.count("faults: LANs failed");
        let have_both = [one, other].iter().all(|&node| sim.spec(node).redundant_lan.is_some());
        for (from, to) in [(one, other), (other, one)] {
            let apart = match (have_both, lan) {
                (true, _) => {
                    sim.network.outages.end(OutageKind::Lan(lan.other()), from, to) - sim.now
                }
                (false, Lan::First) => length,
                (false, Lan::Second) => Duration::ZERO,
            };
            if !apart.is_zero() {
                record(sim, Fault::Partition(NodePair::of(from, to)), apart.min(length));
            }
            sim.network.outages.add(OutageKind::Lan(lan), from, to, sim.now + length);
        }
    }

    /// Breaks the TCP links between two nodes, and drops what is in flight on them. Each node
    /// notices after its own delay.
    pub fn break_links(&mut self, one: (NodeKey, Duration), other: (NodeKey, Duration)) {
        let sim = &mut *self.sim;
        let between = sim.links.of(one.0).filter(|(_, end)| end.far.0 == other.0);
        let tcp = between.filter(|(_, end)| matches!(end.via, Via::Tcp(_)));
        for (link, far, dialled) in tcp.map(|(id, e)| (id, e.far, e.dialled)).collect::<Vec<_>>() {
            trace(sim, || format!("{link:?} breaks, between {one:?} and {other:?}"));
            sim.totals.count("faults: links broken");
            // The outage lasts until the node that dialled notices it, and can dial again.
            let outage = if dialled { one.1 } else { other.1 };
            record(sim, Fault::Partition(NodePair::of(one.0, other.0)), outage);
            sim.links.sever(sim.now, (one.0, link), sim.now + one.1);
            sim.links.sever(sim.now, far, sim.now + other.1);
        }
    }

    /// UDP in `scope` passes only in IP packets of up to `mtu` bytes, or of any size with `None`.
    /// This excuses nothing.
    pub fn set_mtu(&mut self, scope: MtuScope, mtu: Option<usize>) {
        trace(self.sim, || format!("the MTU is {mtu:?}: {scope:?}"));
        self.sim.network.mtus.set(scope, mtu);
    }

    /// The node's host gets a new address on one LAN, and its old address reaches nobody.
    pub fn renumber(&mut self, node: NodeKey, lan: Lan) {
        let host = self.sim.spec(node).place().host;
        self.sim.network.renumber(host, lan);
        self.sim.totals.count("faults: new addresses");
        let is_affected = |&node: &NodeKey| {
            let place = self.sim.spec(node).place();
            place.host == host && !place.host_only
        };
        for node in self.sim.running().filter(is_affected).collect::<Vec<_>>() {
            self.readdress(node);
            if lan == Lan::First {
                self.blackhole_tcp(node);
            }
        }
    }

    /// The name of the seed node now leads to this address, for every node that has a seed.
    pub fn resolve_seed(&mut self, address: SocketAddr) {
        trace(self.sim, || format!("the seed's name resolves to {address}"));
        for node in (0..self.sim.processes.len()).map(NodeKey) {
            let process = &mut self.sim.processes[node.0];
            if !process.spec.seeds.is_empty() {
                process.spec.seeds = vec![address];
                self.sim.call(node, |node| node.discovery_mut().set_seeds(&[address]));
            }
        }
    }

    /// The node's NAT gives its UDP another port, and the node is not told.
    pub fn rebind_nat(&mut self, node: NodeKey, port: u16) {
        trace(self.sim, || format!("{node:?} is now seen at port {port}"));
        self.sim.totals.count("faults: new ports");
        self.sim.checkers.oracle.nodes[node.0].ports.insert(port);
        self.sim.processes[node.0].spec.nat_port = Some(port);
        self.readdress(node);
    }

    fn readdress(&mut self, node: NodeKey) {
        let sim = &mut *self.sim;
        record(sim, Fault::Setback(node), sim.network.tcp_timeout(node));
        record(sim, Fault::Moving(node), TIME_TO_FOLLOW);
        let process = &mut sim.processes[node.0];
        let before = (process.spec.config.interface, process.spec.config.redundant);
        sim.network.readdress(node, &mut process.spec);
        let after = (process.spec.config.interface, process.spec.config.redundant);
        if after != before {
            process.has_new_address = true;
            sim.checkers.oracle.nodes[node.0].may_hold_from(sim.now.max(process.paused_until));
            trace(sim, || format!("{node:?} is now at {after:?}"));
            wake(sim, node, sim.now);
        }
    }

    /// The node's TCP connections to other hosts carry nothing more. The kernels at both ends
    /// notice only when the connections time out.
    fn blackhole_tcp(&mut self, node: NodeKey) {
        let sim = &mut *self.sim;
        let tcp = sim.links.of(node).filter(|(_, end)| matches!(end.via, Via::Tcp(_)));
        let broken = tcp.filter(|(_, end)| !end.source.ip().is_loopback());
        for end in broken.flat_map(|(id, end)| [(node, id), end.far]).collect::<Vec<_>>() {
            sim.links.sever(sim.now, end, sim.now + sim.network.tcp_timeout(end.0));
        }
    }
}

/// Faults of one process.
impl Faults<'_> {
    /// The node accepts no connection for a while.
    pub fn refuse_dials(&mut self, node: NodeKey, length: Duration) {
        let sim = &mut *self.sim;
        trace(sim, || format!("{node:?} accepts nothing for {length:?}"));
        record(sim, Fault::RefusingDials(node), length);
        sim.network.refuse_dials(node, sim.now + length);
    }

    /// The node can open, share and map no ring for a while.
    pub fn deny_memory(&mut self, node: NodeKey, length: Duration) {
        trace(self.sim, || format!("{node:?} gets no shared memory for {length:?}"));
        self.sim.processes[node.0].io.no_memory_until = self.sim.now + length;
    }

    /// The node's sockets on one of its networks take nothing for a while.
    pub fn fill_sockets(&mut self, node: NodeKey, network: Network, length: Duration) {
        trace(self.sim, || format!("{node:?} cannot send on {network:?} for {length:?}"));
        self.sim.processes[node.0].io.sockets.full_until[network as usize] = self.sim.now + length;
    }

    /// The whole process stands still, while its sockets fill.
    pub fn pause(&mut self, node: NodeKey, length: Duration) {
        let sim = &mut *self.sim;
        trace(sim, || format!("{node:?} is paused for {length:?}"));
        sim.totals.count("faults: pauses");
        record(sim, Fault::Paused(node), length);
        sim.checkers.oracle.nodes[node.0].paused_until(sim.now + length);
        let process = &mut sim.processes[node.0];
        process.paused_until = process.paused_until.max(sim.now + length);
    }

    /// The application does not poll one queue for a while, though its node runs on.
    pub fn stop_polling(&mut self, key: SubscriptionKey, length: Duration) {
        let sim = &mut *self.sim;
        trace(sim, || format!("{key:?} is not polled for {length:?}"));
        sim.totals.count("faults: queues left unpolled");
        record(sim, Fault::Unpolled(key), length);
        let subscription = &sim.checkers.oracle.subscriptions[key.0];
        if let Some(queue) = sim.processes[subscription.node.0].queues.get_mut(&subscription.id) {
            queue.read_until(sim.now);
            queue.stop_until(sim.now + length);
        }
    }

    pub fn crash(&mut self, node: NodeKey) {
        let sim = &mut *self.sim;
        trace(sim, || format!("{node:?} crashes"));
        sim.totals.count("faults: crashes");
        sim.checkers.on_crash(sim.now, node);
        exit(sim, node);
    }

    /// Starts a new node at the address of a node that is gone.
    pub fn restart(&mut self, node: NodeKey) -> NodeKey {
        self.sim.totals.count("faults: restarts at the same address");
        self.sim.start(self.sim.spec(node).clone())
    }
}

/// Faults that pick their packets.
impl Faults<'_> {
    /// Shows `passes` every UDP packet on its way to each node. It may alter the packet, and
    /// returns whether the packet goes on. This excuses nothing.
    pub fn intercept(&mut self, passes: impl FnMut(&mut Hop) -> bool + 'static) {
        self.sim.taps.interceptors.push(Box::new(passes));
    }

    /// Drops the next `count` packets that `is_victim` picks.
    pub fn drop_next(&mut self, mut count: usize, is_victim: impl Fn(&Hop) -> bool + 'static) {
        self.intercept(move |hop| {
            let is_dropped = count > 0 && is_victim(hop);
            count -= usize::from(is_dropped);
            !is_dropped
        });
    }

    pub fn stop_intercepting(&mut self) {
        self.sim.taps.interceptors.clear();
    }

    /// Excuses losses and time-outs between two nodes, for what an interceptor does to them.
    pub fn excuse(&mut self, one: NodeKey, other: NodeKey) {
        let span = Span { start: self.sim.now, end: Time::NEVER };
        self.sim.checkers.fault_history.record(Fault::Unrepairable(NodePair::of(one, other)), span);
    }

    /// Turns on the checker of socket overflows, which holds for one publisher, no faults and no
    /// passive subscription. Call it before any node starts.
    pub fn forbid_overflow(&mut self) {
        self.sim.checkers.overflow = Some(Default::default());
    }

    /// Turns the checkers off, for forged packets. Under those the protocol promises only not to
    /// panic or spin.
    pub fn stop_checking(&mut self) {
        self.sim.checkers.off = true;
    }

    /// Sends a recorded datagram again, as a network does that has held a copy for long.
    pub fn replay(&mut self, datagram: &Datagram) {
        let (sent_at, reason) = (self.sim.now, SendReason::Replay);
        packet_path(self.sim).send(Datagram { sent_at, reason, ..datagram.clone() });
    }

    /// Hands a node a datagram, which may be from another simulation, as if it came from `source`.
    /// Returns the names of the node's counters that changed.
    pub fn inject(
        &mut self,
        to: NodeKey,
        source: SocketAddr,
        datagram: &Datagram,
    ) -> Vec<&'static str> {
        attacker::inject(self.sim, &Hop { datagram: datagram.clone(), to, source })
    }

    /// Until the faults stop, this share of the encrypted datagrams is overtaken by an altered
    /// copy, by its plaintext or by a replay of an earlier datagram. Each must be rejected.
    pub fn start_attacker(&mut self, share: f64) {
        self.sim.attacker = Some(Attacker::new(share, self.sim.rng.fork()));
    }
}
