//! The simulated network: hosts on one or two LANs, and all that carries packets between them.
//!
//! [`SimNetwork`] decides whom a packet reaches and when. Sockets, links and rings hold what has
//! been sent and not yet read. This folder uses only `base`, and runs no node.

mod address_index;
pub(crate) mod conditions;
pub(crate) mod datagram;
pub(crate) mod links;
pub(crate) mod mtu;
pub(crate) mod node_spec;
pub(crate) mod outages;
pub(crate) mod rings;
mod routing;
pub(crate) mod sockets;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use fanwire_proto::Time;

use self::address_index::AddressIndex;
use self::conditions::{DropCause, HEADERS, NetworkConditions, SwitchPort, Transit, time_to_send};
use self::datagram::{Datagram, Hop, Lan};
use self::mtu::Mtus;
use self::node_spec::{Multicast, NodeSpec};
use self::outages::Outages;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::seconds;

/// One node, as the network sees it.
#[derive(Debug)]
struct Attachment {
    spec: NodeSpec,
    is_up: bool,
    /// The node accepts no connection until then.
    refuses_until: Time,
    uplink_busy_until: Time,
    /// The switch port in front of the node, on each LAN.
    ports: [SwitchPort; 2],
}

#[derive(Debug)]
pub(crate) struct SimNetwork {
    /// Of each LAN.
    pub conditions: [NetworkConditions; 2],
    pub outages: Outages,
    pub mtus: Mtus,
    /// Every packet that is in flight arrives by then.
    pub last_arrival: Time,
    nodes: Vec<Attachment>,
    addresses: AddressIndex,
    /// How often each host has been given a new address, on each LAN.
    renumberings: BTreeMap<u16, [u8; 2]>,
    rng: Rng,
}

impl SimNetwork {
    pub fn new(rng: Rng) -> Self {
        Self {
            conditions: Default::default(),
            outages: Outages::default(),
            mtus: Mtus::default(),
            last_arrival: Time::ZERO,
            nodes: Vec::new(),
            addresses: AddressIndex::default(),
            renumberings: BTreeMap::new(),
            rng,
        }
    }

    /// Adds the next node, and gives `spec` the addresses that its host has.
    pub fn attach(&mut self, spec: &mut NodeSpec) {
        self.assign_addresses(spec);
        self.addresses.add(NodeKey(self.nodes.len()), spec);
        self.nodes.push(Attachment {
            spec: spec.clone(),
            is_up: true,
            refuses_until: Time::ZERO,
            uplink_busy_until: Time::ZERO,
            ports: Default::default(),
        });
    }

    pub fn detach(&mut self, node: NodeKey) {
        self.nodes[node.0].is_up = false;
    }

    /// Each running node of the host must then be passed to [`Self::readdress`].
    pub fn renumber(&mut self, host: u16, lan: Lan) {
        self.renumberings.entry(host).or_default()[lan as usize] += 1;
    }

    /// Moves a node to its host's present addresses, and to the NAT port in `spec`.
    pub fn readdress(&mut self, node: NodeKey, spec: &mut NodeSpec) {
        self.assign_addresses(spec);
        self.addresses.add(node, spec);
        let attached = &mut self.nodes[node.0].spec;
        *attached = NodeSpec { multicast: attached.multicast, ..spec.clone() };
    }

    fn assign_addresses(&self, spec: &mut NodeSpec) {
        let renumberings = self.renumberings.get(&spec.place().host);
        spec.assign_addresses(renumberings.copied().unwrap_or_default());
    }

    pub fn spec(&self, node: NodeKey) -> &NodeSpec {
        &self.nodes[node.0].spec
    }

    pub fn is_up(&self, node: NodeKey) -> bool {
        self.nodes[node.0].is_up
    }

    pub fn accepts(&self, now: Time, node: NodeKey) -> bool {
        self.is_up(node) && now >= self.nodes[node.0].refuses_until
    }

    pub fn refuse_dials(&mut self, node: NodeKey, until: Time) {
        self.nodes[node.0].refuses_until = until.max(self.nodes[node.0].refuses_until);
    }

    /// Whether multicast passes between all hosts, or else between none.
    pub fn has_uniform_multicast(&self) -> bool {
        let all_have = |multicast| self.nodes.iter().all(|node| node.spec.multicast == multicast);
        all_have(Multicast::BothWays) || all_have(Multicast::NoWay)
    }

    pub fn enable_multicast(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.spec.multicast = Multicast::BothWays);
    }

    /// Overrides the first LAN's conditions for the packets that go to one node.
    pub fn set_conditions_to(&mut self, to: NodeKey, conditions: NetworkConditions) {
        self.nodes[to.0].ports[Lan::First as usize].conditions = Some(conditions);
    }

    /// Ends every fault but the lower MTUs.
    pub fn heal(&mut self) {
        self.conditions = self.conditions.map(|conditions| conditions.without_faults());
        self.outages = Outages::default();
        for node in &mut self.nodes {
            node.ports[Lan::First as usize].conditions = None;
            node.refuses_until = Time::ZERO;
        }
    }

    /// A copy for each node that the datagram's route reaches, whether or not it is listening.
    pub fn hops(&self, datagram: &Datagram) -> impl Iterator<Item = Hop> {
        let sender = self.spec(datagram.from);
        self.addresses.candidates(datagram.route).iter().flat_map(move |&to| {
            let receiver = self.spec(to);
            routing::udp_sources(sender, datagram, receiver).map(move |source| Hop {
                datagram: datagram.clone(),
                to,
                source,
            })
        })
    }

    /// When the datagram has passed its sender's uplink; `None` if that has no limit.
    pub fn pass_uplink(&mut self, now: Time, datagram: &Datagram) -> Option<Time> {
        let Attachment { spec, uplink_busy_until, .. } = &mut self.nodes[datagram.from.0];
        let length = time_to_send(datagram.bytes.len() + HEADERS, spec.uplink?);
        *uplink_busy_until = now.max(*uplink_busy_until) + length;
        self.last_arrival = self.last_arrival.max(*uplink_busy_until);
        Some(*uplink_busy_until)
    }

    /// The node that accepts a connection to `address`, and the caller's IP address as seen there.
    pub fn tcp_listener(
        &self,
        now: Time,
        caller: NodeKey,
        address: SocketAddr,
    ) -> Option<(NodeKey, IpAddr)> {
        let mut accepting = (0..self.nodes.len()).map(NodeKey).filter(|&n| self.accepts(now, n));
        accepting.find_map(|node| {
            Some((node, routing::tcp_source(self.spec(caller), address, self.spec(node))?))
        })
    }

    /// Whether `from` would be told that the port of `to` is closed.
    pub fn answers_probes(&self, now: Time, from: NodeKey, to: NodeKey) -> bool {
        now >= self.outages.partition_end(from, to)
    }

    /// The conditions of the first LAN on the way to one node.
    pub fn conditions_to(&self, node: NodeKey) -> NetworkConditions {
        let own = self.nodes[node.0].ports[Lan::First as usize].conditions;
        own.unwrap_or(self.conditions[Lan::First as usize])
    }

    /// The longest that a packet takes to any node, if nothing queues it or holds it back.
    pub fn longest_delay(&self) -> Duration {
        let ports = (0..self.nodes.len()).map(|node| self.conditions_to(NodeKey(node)));
        ports.chain(self.conditions).map(|it| it.delay + it.jitter).max().unwrap_or_default()
    }

    /// Whether a node's path has a limited speed, loses packets, or lacks multicast.
    pub fn has_poor_path(&self, node: NodeKey) -> bool {
        let (spec, conditions) = (self.spec(node), self.conditions_to(node));
        spec.uplink.is_some()
            || spec.multicast != Multicast::BothWays
            || conditions.bottleneck.is_some()
            || conditions.loss > 0.0
    }

    /// How long a node's kernel keeps a TCP connection that carries nothing.
    pub fn tcp_timeout(&self, node: NodeKey) -> Duration {
        self.spec(node).config.node_timeout.max(seconds(1))
    }

    /// When `len` bytes of a TCP stream arrive, or else when the connection times out. Loss costs
    /// the bytes round trips, and a partition in either direction holds them up.
    pub fn carry_stream(
        &mut self,
        now: Time,
        (from, to): (NodeKey, NodeKey),
        len: usize,
        busy_until: &mut Time,
    ) -> Result<Time, Time> {
        let reachable_at = now.max(self.outages.partition_end(from, to));
        let timeout = now + self.tcp_timeout(from);
        if reachable_at > timeout {
            return Err(timeout);
        }
        let NetworkConditions { bottleneck, loss, delay, jitter, .. } = self.conditions_to(to);
        let sending = bottleneck.map(|port| time_to_send(len, port.bits_per_second));
        *busy_until = reachable_at.max(*busy_until) + sending.unwrap_or_default();
        let losses = (0..4).take_while(|_| self.rng.chance(loss)).count() as u32;
        Ok(*busy_until + delay * (1 + 2 * losses) + self.rng.up_to(jitter))
    }

    /// Draws whether the next datagram on a LAN is lost for all of its receivers.
    pub fn drops_at_sender(&mut self, lan: Lan) -> bool {
        self.rng.chance(self.conditions[lan as usize].shared_loss)
    }

    /// Takes a hop through the switch to its receiver.
    pub fn carry(&mut self, now: Time, hop: &Hop) -> Result<Transit, DropCause> {
        if let Some(kind) = self.outages.blocking(now, hop) {
            return Err(DropCause::Outage(kind));
        }
        let lan = hop.lan() as usize;
        let port = &mut self.nodes[hop.to.0].ports[lan];
        port.carry(now, hop.datagram.bytes.len(), &self.conditions[lan], &mut self.rng)
    }

    /// Draws whether a packet is duplicated, and how long after it the duplicate arrives.
    pub fn duplicate_delay(&mut self) -> Option<Duration> {
        let conditions = &self.conditions[Lan::First as usize];
        self.rng.chance(conditions.duplication).then(|| self.rng.up_to(conditions.duplicate_delay))
    }
}
