//! Hosts, addresses and the paths between them.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Route, Time};

use crate::dice::Dice;
use crate::sim::NodeKey;
use crate::totals::Totals;
use crate::weather::{Fate, Link, Weather};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

pub(crate) fn time_to_send(bytes: usize, bits_per_second: u64) -> Duration {
    Duration::from_nanos((bytes as u128 * 8_000_000_000 / u128::from(bits_per_second)) as u64)
}

/// Where a node runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub host: u16,
    pub port: u16,
    /// It multicasts on loopback, so only nodes of its own host can find it.
    pub host_only: bool,
}

impl Place {
    fn host_address(&self) -> IpAddr {
        let [high, low] = self.host.to_be_bytes();
        Ipv4Addr::new(10, 0, high, low).into()
    }

    pub fn interface(&self) -> IpAddr {
        if self.host_only { LOOPBACK } else { self.host_address() }
    }

    pub(crate) fn finds(&self, other: &Self) -> bool {
        self.host == other.host || !(self.host_only || other.host_only)
    }

    /// The source addresses under which a packet from here reaches `to`. A node on a network
    /// beacons on loopback too, so its own host hears it twice.
    fn sources(&self, route: Route, to: &Self) -> [Option<IpAddr>; 2] {
        let (local, networked) = (self.host == to.host, !self.host_only && !to.host_only);
        let (by_network, by_loopback) = match route {
            Route::Beacon => (networked, local),
            Route::Link(_) => (false, false),
            Route::Group(_) => (networked, local && self.host_only && to.host_only),
            Route::Unicast(address) if address.port() != to.port => (false, false),
            Route::Unicast(address) => {
                (address.ip() == to.host_address(), local && address.ip() == LOOPBACK)
            }
        };
        [by_network.then(|| self.host_address()), by_loopback.then_some(LOOPBACK)]
    }
}

/// A packet as it left a node.
#[derive(Clone, Debug)]
pub struct Datagram {
    pub sent_at: Time,
    pub from: NodeKey,
    pub route: Route,
    pub bytes: Rc<[u8]>,
}

impl Datagram {
    pub fn packet(&self) -> Option<Packet<'_>> {
        Packet::decode(&self.bytes).ok().map(|(_, packet)| packet)
    }
}

/// One copy of a datagram, on its way to one node.
#[derive(Clone, Debug)]
pub struct Hop {
    pub datagram: Datagram,
    pub to: NodeKey,
    pub(crate) source: SocketAddr,
}

#[derive(Debug)]
pub(crate) struct Network {
    pub weather: Weather,
    /// Every packet that is under way arrives by then.
    pub last_arrival: Time,
    places: Vec<Place>,
    links: Vec<Link>,
    /// Until when nothing passes from the first node to the second.
    partitions: BTreeMap<(NodeKey, NodeKey), Time>,
    dice: Dice,
}

impl Network {
    pub fn new(dice: Dice) -> Self {
        let (places, links, partitions) = Default::default();
        let weather = Weather::default();
        Self { weather, last_arrival: Time::ZERO, places, links, partitions, dice }
    }

    pub fn attach(&mut self, place: Place) {
        self.places.push(place);
        self.links.push(Link::default());
    }

    pub fn place(&self, node: NodeKey) -> Place {
        self.places[node.0]
    }

    pub fn partition(&mut self, from: NodeKey, to: NodeKey, until: Time) {
        let end = self.partitions.entry((from, to)).or_default();
        *end = until.max(*end);
    }

    pub fn set_link(&mut self, to: NodeKey, weather: Weather) {
        self.links[to.0].weather = Some(weather);
    }

    pub fn heal(&mut self) {
        self.links.iter_mut().for_each(|link| link.weather = None);
        self.weather = self.weather.cleared();
        self.partitions.clear();
    }

    /// A copy for each node that the route reaches, whether or not it is listening.
    pub fn hops(&self, datagram: &Datagram) -> impl Iterator<Item = Hop> {
        let from = self.place(datagram.from);
        self.places.iter().enumerate().flat_map(move |(to, place)| {
            from.sources(datagram.route, place).into_iter().flatten().map(move |ip| Hop {
                datagram: datagram.clone(),
                to: NodeKey(to),
                source: SocketAddr::new(ip, from.port),
            })
        })
    }

    pub fn loses_at_sender(&mut self) -> bool {
        self.dice.chance(self.weather.shared_loss)
    }

    /// When the hop arrives, and whether others may overtake it.
    pub fn carry(&mut self, now: Time, hop: &Hop, totals: &mut Totals) -> Option<(Time, bool)> {
        if self.partitions.get(&(hop.datagram.from, hop.to)).is_some_and(|until| now < *until) {
            totals.count("network: lost in partitions");
            return None;
        }
        let (link, len) = (&mut self.links[hop.to.0], hop.datagram.bytes.len());
        let (name, arrival) = match link.carry(now, len, &self.weather, &mut self.dice) {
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
        self.dice.chance(self.weather.duplication).then(|| self.dice.up_to(self.weather.echo))
    }
}
