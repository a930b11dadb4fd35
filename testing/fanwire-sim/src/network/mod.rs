//! Hosts, addresses and the paths between them.

mod addresses;
pub(crate) mod conditions;
pub(crate) mod links;
pub(crate) mod mtu;
pub(crate) mod node_spec;
pub(crate) mod rings;
mod second_lan;
pub(crate) mod sockets;

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Route, Time};

use self::addresses::Addresses;
use self::conditions::{Fate, HEADERS, NetworkConditions, SwitchPort};
use self::node_spec::{Multicast, NodeSpec};
pub use self::second_lan::Lan;
use self::second_lan::Second;
use crate::base::keys::NodeKey;
use crate::base::rng::Rng;
use crate::base::totals::Totals;
use crate::seconds;

pub(crate) fn time_to_send(bytes: usize, bits_per_second: u64) -> Duration {
    Duration::from_nanos((bytes as u128 * 8_000_000_000 / u128::from(bits_per_second)) as u64)
}

/// Why a packet was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendReason {
    Usual,
    Repair,
    /// It is a repair of another node's lane.
    Forward,
    /// It is the network's doing.
    Replay,
    /// It is the same again, on the sender's redundant network.
    Copy,
}

/// A packet as it left a node.
#[derive(Clone, Debug)]
pub struct Datagram {
    pub sent_at: Time,
    pub from: NodeKey,
    pub route: Route,
    pub bytes: Rc<[u8]>,
    /// The plain form of a sealed one.
    pub opened: Option<Rc<[u8]>>,
    /// If it is the last segment of a datagram: that datagram, which `opened` then shows too.
    pub whole: Option<Rc<[u8]>>,
    pub reason: SendReason,
}

impl Datagram {
    pub fn plain(&self) -> &[u8] {
        self.opened.as_ref().or(self.whole.as_ref()).unwrap_or(&self.bytes)
    }

    pub fn packet(&self) -> Option<Packet<'_>> {
        Packet::decode(self.plain()).ok().map(|(_, packet)| packet)
    }
}

/// One copy of a datagram, on its way to one node.
#[derive(Clone, Debug)]
pub struct Hop {
    pub datagram: Datagram,
    pub to: NodeKey,
    pub(crate) source: SocketAddr,
}

/// One node, as the network sees it.
#[derive(Debug)]
struct Station {
    spec: NodeSpec,
    is_up: bool,
    /// Until then it accepts no connection.
    refuses_until: Time,
    /// Until then its uplink is busy.
    sends_until: Time,
}

/// Until when something does not pass from the first node to the second.
type Barriers = BTreeMap<(NodeKey, NodeKey), Time>;

fn raise(barriers: &mut Barriers, way: (NodeKey, NodeKey), until: Time) {
    let end = barriers.entry(way).or_default();
    *end = until.max(*end);
}

#[derive(Debug)]
pub(crate) struct Network {
    pub conditions: NetworkConditions,
    /// Every packet that is under way arrives by then.
    pub last_arrival: Time,
    stations: Vec<Station>,
    addresses: Addresses,
    /// To each node, on each network.
    links: Vec<[SwitchPort; 2]>,
    pub second: Second,
    partitions: Barriers,
    multicast_outages: Barriers,
    rng: Rng,
}

impl Network {
    pub fn new(rng: Rng) -> Self {
        let (conditions, last_arrival, stations, links, partitions, multicast_outages, second) =
            Default::default();
        let addresses = Addresses::default();
        Self {
            conditions,
            last_arrival,
            stations,
            addresses,
            links,
            second,
            partitions,
            multicast_outages,
            rng,
        }
    }

    pub fn attach(&mut self, spec: NodeSpec) {
        self.addresses.add(self.stations.len(), &spec);
        let (refuses_until, sends_until) = Default::default();
        self.stations.push(Station { spec, is_up: true, refuses_until, sends_until });
        self.links.push(Default::default());
    }

    /// The station takes the addresses and the port that the machine now has.
    pub fn readdress(&mut self, node: NodeKey, spec: &NodeSpec) {
        let station = &mut self.stations[node.0].spec;
        (station.leases, station.rewritten_port) = (spec.leases, spec.rewritten_port);
        station.plug_in();
        self.addresses.list(node.0, station);
    }

    pub fn detach(&mut self, node: NodeKey) {
        self.stations[node.0].is_up = false;
    }

    pub fn spec(&self, node: NodeKey) -> &NodeSpec {
        &self.stations[node.0].spec
    }

    pub fn is_up(&self, node: NodeKey) -> bool {
        self.stations[node.0].is_up
    }

    pub fn accepts(&self, now: Time, node: NodeKey) -> bool {
        self.is_up(node) && now >= self.stations[node.0].refuses_until
    }

    pub fn refuse_dials(&mut self, node: NodeKey, until: Time) {
        self.stations[node.0].refuses_until = until.max(self.stations[node.0].refuses_until);
    }

    pub fn partition(&mut self, from: NodeKey, to: NodeKey, until: Time) {
        raise(&mut self.partitions, (from, to), until);
    }

    pub fn stop_multicast(&mut self, from: NodeKey, to: NodeKey, until: Time) {
        raise(&mut self.multicast_outages, (from, to), until);
    }

    /// Whether multicast passes between all hosts, or else between none.
    pub fn has_uniform_multicast(&self) -> bool {
        let is_all = |way| self.stations.iter().all(|station| station.spec.multicast == way);
        is_all(Multicast::BothWays) || is_all(Multicast::NoWay)
    }

    pub fn enable_multicast(&mut self) {
        self.stations.iter_mut().for_each(|s| s.spec.multicast = Multicast::BothWays);
    }

    pub fn set_conditions_to(&mut self, to: NodeKey, conditions: NetworkConditions) {
        self.links[to.0][0].conditions = Some(conditions);
    }

    pub fn heal(&mut self) {
        self.links.iter_mut().for_each(|[link, _]| link.conditions = None);
        self.second.heal();
        self.conditions = self.conditions.cleared();
        self.partitions.clear();
        self.multicast_outages.clear();
        self.stations.iter_mut().for_each(|station| station.refuses_until = Time::ZERO);
    }

    /// A copy for each node that the route reaches, whether or not it is listening.
    pub fn hops(&self, datagram: &Datagram) -> impl Iterator<Item = Hop> {
        let from = self.spec(datagram.from);
        self.addresses.candidates(datagram.route).iter().flat_map(move |&to| {
            let station = &self.stations[to];
            from.sources_of(datagram, &station.spec).into_iter().flatten().map(move |ip| Hop {
                datagram: datagram.clone(),
                to: NodeKey(to),
                source: SocketAddr::new(ip, from.source_port(&station.spec)),
            })
        })
    }

    /// When the datagram has left its sender, unless that takes no time.
    pub fn depart(&mut self, now: Time, datagram: &Datagram) -> Option<Time> {
        let Station { spec, sends_until, .. } = &mut self.stations[datagram.from.0];
        let rate = spec.uplink?;
        *sends_until = now.max(*sends_until) + time_to_send(datagram.bytes.len() + HEADERS, rate);
        self.last_arrival = self.last_arrival.max(*sends_until);
        Some(*sends_until)
    }

    /// Who accepts a connection to this address, and where it sees that come from.
    pub fn tcp_listener(
        &self,
        now: Time,
        caller: NodeKey,
        address: SocketAddr,
    ) -> Option<(NodeKey, IpAddr)> {
        let from = self.spec(caller);
        (0..self.stations.len()).map(NodeKey).find_map(|node| {
            let to = self.spec(node);
            let is_open = to.config.advertise.is_none_or(|advertised| advertised == address)
                || from.shares_host_with(to);
            let source = from.sources(Route::Unicast(address), to).into_iter().flatten().next()?;
            let listens = to.listens_on_tcp() && address.port() == to.place().port;
            (is_open && listens && self.accepts(now, node)).then_some((node, source))
        })
    }

    /// Whether a node would hear that the port of another is closed.
    pub fn answers_probes(&self, now: Time, from: NodeKey, to: NodeKey) -> bool {
        let is_open = |way| self.partitions.get(&way).is_none_or(|until| now >= *until);
        is_open((from, to)) && is_open((to, from))
    }

    fn conditions_to(&self, node: NodeKey) -> NetworkConditions {
        self.links[node.0][0].conditions.unwrap_or(self.conditions)
    }

    pub fn delay_to(&self, node: NodeKey) -> Duration {
        self.conditions_to(node).delay
    }

    /// When some bytes of a TCP stream arrive, or else when it times out. Loss costs them round
    /// trips, and a partition in either direction holds them up.
    pub fn carry_stream(
        &mut self,
        now: Time,
        (from, to): (NodeKey, NodeKey),
        len: usize,
        busy_until: &mut Time,
    ) -> Result<Time, Time> {
        let barriers = [(from, to), (to, from)].map(|way| self.partitions.get(&way).copied());
        let open = barriers.into_iter().flatten().fold(now, Time::max);
        let timeout = now + self.spec(from).config.node_timeout.max(seconds(1));
        if open > timeout {
            return Err(timeout);
        }
        let conditions = self.conditions_to(to);
        let rate = conditions.bottleneck.map(|port| port.bits_per_second);
        *busy_until =
            open.max(*busy_until) + rate.map(|r| time_to_send(len, r)).unwrap_or_default();
        let losses = (0..4).take_while(|_| self.rng.chance(conditions.loss)).count() as u32;
        Ok(*busy_until + conditions.delay * (1 + 2 * losses) + self.rng.up_to(conditions.jitter))
    }

    pub fn loses_at_sender(&mut self, net: Lan) -> bool {
        self.rng.chance(self.conditions_on(net).shared_loss)
    }

    /// When the hop arrives, and whether others may overtake it.
    pub fn carry(&mut self, now: Time, hop: &Hop, totals: &mut Totals) -> Option<(Time, bool)> {
        let way = (hop.datagram.from, hop.to);
        let bars = |barriers: &Barriers| barriers.get(&way).is_some_and(|until| now < *until);
        if bars(&self.partitions) {
            totals.count("network: lost in partitions");
            return None;
        }
        if !matches!(hop.datagram.route, Route::Unicast(_)) && bars(&self.multicast_outages) {
            totals.count("network: lost as multicast");
            return None;
        }
        if self.second.bars(now, hop) {
            totals.count("network: lost on a cut path");
            return None;
        }
        let conditions = self.conditions_on(hop.net());
        let (link, len) = (&mut self.links[hop.to.0][hop.net() as usize], hop.datagram.bytes.len());
        let (name, arrival) = match link.carry(now, len, &conditions, &mut self.rng) {
            Fate::InOrder(at) => ("network: carried in order", Some((at, false))),
            Fate::HeldBack(at) => ("network: held back", Some((at, true))),
            Fate::Lost => ("network: lost for one receiver", None),
            Fate::LostAtFullQueue => ("network: lost at a full queue", None),
            Fate::LostInBurst => ("network: lost in bursts", None),
        };
        totals.count(name);
        arrival
    }

    /// How long after a packet its duplicate comes, if it has one.
    pub fn echo(&mut self) -> Option<Duration> {
        self.rng.chance(self.conditions.duplication).then(|| self.rng.up_to(self.conditions.echo))
    }
}
