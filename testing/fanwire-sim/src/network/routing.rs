//! Whether a packet from one node reaches another, and under which source address.

use std::net::{IpAddr, SocketAddr};

use fanwire_proto::Route;

use super::datagram::{Datagram, Lan, SendReason};
use super::node_spec::{LOOPBACK, NodeSpec};

/// The ways in which one packet reaches one node. A node on a LAN beacons on loopback too, so the
/// nodes of its own host hear each beacon twice.
#[derive(Clone, Copy, Default)]
struct Reached {
    by_lan: bool,
    by_loopback: bool,
}

/// The source address of each copy of a datagram that `receiver` gets.
pub(super) fn udp_sources(
    sender: &NodeSpec,
    datagram: &Datagram,
    receiver: &NodeSpec,
) -> impl Iterator<Item = SocketAddr> + use<> {
    let is_copy = datagram.reason == SendReason::RedundantCopy;
    let lan = match (datagram.route, sender.redundant_lan) {
        (Route::Unicast(address), _) => Lan::of(address.ip()),
        (_, Some(redundant)) if is_copy => redundant,
        (_, redundant) => redundant.map_or(Lan::First, Lan::other),
    };
    // The second LAN connects the same nodes as the first, as far as they are on both.
    let second_address = (receiver.host_address(Lan::Second), receiver.place().port).into();
    let reached = match datagram.route {
        Route::Unicast(to) if to == second_address => {
            on_first_lan(sender, Route::Unicast(receiver.address()), receiver)
        }
        Route::Unicast(_) if lan == Lan::Second => Reached::default(),
        route => on_first_lan(sender, route, receiver),
    };
    let share_lan =
        lan == Lan::First || (sender.redundant_lan.is_some() && receiver.redundant_lan.is_some());
    let ips = [
        (reached.by_lan && share_lan).then(|| sender.host_address(lan)),
        (reached.by_loopback && !is_copy).then_some(LOOPBACK),
    ];
    let nat_port = sender.nat_port.filter(|_| !sender.shares_host_with(receiver));
    let port = nat_port.unwrap_or(sender.place().port);
    ips.into_iter().flatten().map(move |ip| SocketAddr::new(ip, port))
}

/// The caller's IP address as `listener` sees it, if a connection to `address` reaches that node.
pub(super) fn tcp_source(
    caller: &NodeSpec,
    address: SocketAddr,
    listener: &NodeSpec,
) -> Option<IpAddr> {
    let is_open = listener.config.advertise.is_none_or(|advertised| advertised == address)
        || caller.shares_host_with(listener);
    if !is_open || !listener.listens_on_tcp() || address.port() != listener.place().port {
        return None;
    }
    match on_first_lan(caller, Route::Unicast(address), listener) {
        Reached { by_lan: true, .. } => Some(caller.host_address(Lan::First)),
        Reached { by_loopback, .. } => by_loopback.then_some(LOOPBACK),
    }
}

fn on_first_lan(sender: &NodeSpec, route: Route, receiver: &NodeSpec) -> Reached {
    let (from, to) = (sender.place(), receiver.place());
    let (local, networked) = (from.host == to.host, !from.host_only && !to.host_only);
    let multicasts = sender.multicast.reaches(receiver.multicast);
    let (by_lan, by_loopback) = match route {
        Route::Beacon => (networked && (local || multicasts), local),
        Route::Group(_) => {
            (networked && (local || multicasts), local && from.host_only && to.host_only)
        }
        Route::Unicast(address) if address.port() == to.port => {
            let is_receivers = address == receiver.address();
            let on_loopback = address.ip() == LOOPBACK || (from.host_only && is_receivers);
            let is_forwarded = Some(address) == receiver.config.advertise;
            (networked && (is_receivers || is_forwarded), local && on_loopback)
        }
        Route::Unicast(address) if Some(address.port()) == receiver.nat_port => {
            (networked && address.ip() == receiver.host_address(Lan::First), false)
        }
        Route::Unicast(_) | Route::Link(_) => (false, false),
    };
    Reached { by_lan, by_loopback }
}
