//! A second network, with weather and cuts of its own.

use std::net::{IpAddr, SocketAddr};

use fanwire_proto::{Network as Side, Route, Time};

use super::conditions::NetworkConditions;
use super::node_spec::{NodeSpec, Placement};
use super::{Barriers, Datagram, Hop, Network, SendReason, raise};
use crate::base::keys::NodeKey;

/// One of the two simulated networks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lan {
    /// Every networked node is on it.
    First,
    Second,
}

impl Lan {
    pub const BOTH: [Self; 2] = [Self::First, Self::Second];

    fn of(address: IpAddr) -> Self {
        let is_second =
            matches!(address, IpAddr::V4(ip) if matches!(ip.octets(), [10, n, ..] if n % 2 == 1));
        if is_second { Self::Second } else { Self::First }
    }

    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::First { Self::Second } else { Self::First }
    }
}

impl Placement {
    pub fn second_address(&self) -> SocketAddr {
        (self.host_address(Lan::Second, 0), self.port).into()
    }
}

impl Hop {
    pub fn net(&self) -> Lan {
        Lan::of(self.source.ip())
    }
}

impl NodeSpec {
    /// Gives the node its addresses.
    pub(crate) fn plug_in(&mut self) {
        let (first, second) = (self.address().ip(), self.host_address(Lan::Second));
        (self.config.interface, self.config.redundant) = match self.redundant_lan {
            None => (first, None),
            Some(Lan::Second) => (first, Some(second)),
            Some(Lan::First) => (second, Some(first)),
        };
    }

    /// Which of the node's sockets a packet reaches.
    pub(crate) fn side_of(&self, hop: &Hop) -> Side {
        let is_redundant = self.redundant_lan == Some(hop.net()) && !hop.source.ip().is_loopback();
        if is_redundant { Side::B } else { Side::A }
    }

    /// As `sources`, on whichever network the datagram takes.
    pub(super) fn sources_of(&self, datagram: &Datagram, other: &Self) -> [Option<IpAddr>; 2] {
        let (route, is_copy) = (datagram.route, datagram.reason == SendReason::Copy);
        let net = match (route, self.redundant_lan) {
            (Route::Unicast(address), _) => Lan::of(address.ip()),
            (_, Some(net)) if is_copy => net,
            (_, net) => net.map_or(Lan::First, Lan::other),
        };
        let on_first = match route {
            Route::Unicast(to)
                if to == (other.host_address(Lan::Second), other.place().port).into() =>
            {
                Route::Unicast(other.address())
            }
            Route::Unicast(_) if net == Lan::Second => return [None; 2],
            _ => route,
        };
        let [by_network, by_loopback] = self.sources(on_first, other);
        let both_there = self.redundant_lan.is_some() && other.redundant_lan.is_some();
        let second = both_there.then(|| self.host_address(Lan::Second));
        let by_network = if net == Lan::First { by_network } else { by_network.and(second) };
        [by_network, by_loopback.filter(|_| !is_copy)]
    }
}

#[derive(Debug, Default)]
pub(crate) struct Second {
    pub conditions: NetworkConditions,
    /// For each of the two networks.
    cuts: [Barriers; 2],
}

impl Second {
    pub(super) fn heal(&mut self) {
        *self = Self { conditions: self.conditions.cleared(), cuts: Default::default() };
    }

    pub(super) fn bars(&self, now: Time, hop: &Hop) -> bool {
        let is_cut = now < self.cut_until(hop.net(), (hop.datagram.from, hop.to));
        is_cut && !hop.source.ip().is_loopback()
    }

    pub fn cut(&mut self, net: Lan, way: (NodeKey, NodeKey), until: Time) {
        raise(&mut self.cuts[net as usize], way, until);
    }

    pub fn cut_until(&self, net: Lan, way: (NodeKey, NodeKey)) -> Time {
        self.cuts[net as usize].get(&way).copied().unwrap_or_default()
    }
}

impl Network {
    pub fn conditions_on(&self, net: Lan) -> NetworkConditions {
        if net == Lan::First { self.conditions } else { self.second.conditions }
    }
}
