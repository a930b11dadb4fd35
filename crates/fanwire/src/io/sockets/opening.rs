//! Opens a node's sockets, as its settings ask.

use std::io;

use fanwire_proto::wire::Header;
use fanwire_proto::{Config, Network, NodeId, RingSize};
use fanwire_sys::{Ingress, Interface, Listener, TcpOptions, UdpSocket};

use super::Sockets;
use super::factory::{SocketFactory, port_error};
use super::network::NetworkSockets;
use super::silent_hosts::SilentHosts;
use crate::error::{Error, Result};
use crate::io::interface_selection::{InterfaceChoice, SelectedInterface};
use crate::io::isolation::UserIsolation;
use crate::io::links::{Links, local_name, rings};
use crate::io::random::random_bytes;
use crate::io::socket_id::SocketId;
use crate::settings::{Settings, Transport};

impl Sockets {
    /// `selected` has an interface for each network.
    pub(in crate::io) fn open(
        settings: &Settings,
        selected: &[SelectedInterface],
        ingress: &Ingress,
        id: NodeId,
    ) -> Result<Self> {
        let (factory, interface) = (SocketFactory::new(settings), &selected[0].interface);
        let (no_delay, buffer) = (settings.tcp_nodelay, settings.tcp_buffer);
        let tcp = TcpOptions { no_delay, buffer, timeout: settings.node_timeout };
        let listens = matches!(settings.transport, Transport::Auto | Transport::Tcp);
        let (unicast, tcp_port) =
            factory.unicast(interface, settings.port, ingress, listens.then_some(&tcp))?;
        let first = NetworkSockets::open(factory, interface, unicast)?;
        let open_second = |second: &SelectedInterface| {
            let unicast = factory.second_unicast(&second.interface, &first.unicast, ingress);
            let port = first.unicast.local_port();
            let unicast = unicast.map_err(|cause| port_error("UDP", port, "port", cause))?;
            NetworkSockets::open(factory, &second.interface, unicast).map(Box::new)
        };
        let second = selected.get(1).map(open_second).transpose()?;

        let isolation =
            open_isolation(Header { domain: settings.domain, source: id }, &selected[0])?;
        let listeners = (tcp_port, local_listener(settings, id)?);
        let has_fallback = settings.transport == Transport::Auto;
        let links = Links::new(tcp, listeners, has_fallback, isolation.as_deref());

        let of_network =
            |&on| [SocketId::Unicast(on), SocketId::Beacons(on), SocketId::Multicast(on)];
        let ids = Network::BOTH[..selected.len()].iter().flat_map(of_network);
        Ok(Self {
            ids: ids.chain([SocketId::Links]).collect(),
            local_beacons: local_beacons(factory, &first, interface),
            first,
            second,
            silent_hosts: SilentHosts::new(),
            links: links.map_err(Error::io("make a descriptor to wait on"))?,
            isolation,
            factory,
            is_host_only: interface.loopback,
            needs_beacons: settings.peers.is_empty() && settings.port == 0,
            is_cut_off: false,
            has_replaced_sockets: false,
            full: Default::default(),
            send_errors: Default::default(),
            notices: Vec::new(),
        })
    }
}

/// A node on a network also beacons and listens on loopback, if it can, for the tools on its host.
fn local_beacons(
    factory: SocketFactory,
    network: &NetworkSockets,
    interface: &Interface,
) -> Option<UdpSocket> {
    let loopback = Interface::loopback().ok().filter(|_| !interface.loopback)?;
    factory.join_beacon_group(&network.beacons, &loopback).ok()?;
    factory.multicast_sender(&loopback).ok()
}

/// With the transport `auto`, a host that cannot share memory goes without.
fn local_listener(settings: &Settings, id: NodeId) -> Result<Option<Listener>> {
    match settings.transport {
        Transport::Auto if settings.shares_memory() => Ok(Listener::local(&local_name(id)).ok()),
        Transport::Shm => {
            // A ring is made and dropped here, so that a host that refuses rings fails the open.
            let ring = rings::open(RingSize::new(&Config::default()), 0);
            let listener = ring.and_then(|_| Listener::local(&local_name(id)));
            listener.map(Some).map_err(Error::io("set up shared memory"))
        }
        _ => Ok(None),
    }
}

/// Only a private node must have isolation. Another node can do without, and then does not find
/// its user's private nodes.
fn open_isolation(header: Header, first: &SelectedInterface) -> Result<Option<Box<UserIsolation>>> {
    let is_private = first.choice == InterfaceChoice::Private;
    match UserIsolation::open(header, is_private, random_bytes()?) {
        Err(cause) if is_private => {
            let remedy = format!("{cause}; allow Unix sockets, or set `interface` to lo");
            Err(Error::io("keep this node to its user")(io::Error::new(cause.kind(), remedy)))
        }
        opened => Ok(opened.ok().map(Box::new)),
    }
}
