//! Turns settings into what the protocol is told.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use fanwire_proto::limits::IP_AND_UDP_HEADERS;
use fanwire_proto::{Config, Identity, Pace, Repair};
use fanwire_sys::{Interface, InterfaceError, hostname, random_u64};

use super::sockets::Sockets;
use crate::error::{Error, Result};
use crate::seeds::Seeds;
use crate::{Settings, Transport};

/// Jumbo frames must work along the whole path, so they are used only when asked for.
const ETHERNET_MTU: u32 = 1500;
const MIN_MTU: u32 = 576;

/// How long opening waits for a first peer's name. The interface may depend on it, and messages
/// that were published before it was known would reach nobody.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);

/// No host has this address (RFC 5737), so the route to it is the default one.
const ANYWHERE: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

pub(crate) fn interface(settings: &Settings, seeds: &Seeds) -> Result<Interface> {
    let addresses = match settings.etcd.is_empty() || settings.interface.is_some() {
        true => seeds.wait(LOOKUP_PATIENCE),
        false => Seeds::start(&settings.ways_in())?.wait(LOOKUP_PATIENCE),
    };
    let chosen = match &settings.interface {
        Some(spec) => Interface::select_any(spec),
        None if settings.ways_in().is_empty() => Interface::loopback(),
        None => towards(addresses).ok_or_else(|| {
            Error::Interface(format!(
                "the {} {} could not be looked up, and there is no default route to wait on; \
                 correct the name, or name an interface",
                if settings.etcd.is_empty() { "peer" } else { "etcd endpoint" },
                settings.ways_in().join(",")
            ))
        })?,
    };
    let usable = chosen.and_then(|interface| match settings.transport {
        Transport::Multicast if !interface.multicast => {
            Err(InterfaceError::NoMulticast { name: interface.name })
        }
        _ => Ok(interface),
    });
    usable.map_err(|error| Error::Interface(error.to_string()))
}

/// The interface of the second network, if the settings name one.
pub(crate) fn second_interface(
    settings: &Settings,
    first: &Interface,
) -> Result<Option<Interface>> {
    let Some(spec) = &settings.redundant_interface else { return Ok(None) };
    let refuse = |reason: String| Error::from(settings.refusal("redundant-interface", reason));
    let second = match settings.transport {
        Transport::Multicast => Interface::select(spec),
        _ => Interface::select_any(spec),
    };
    let second = second.map_err(|error| refuse(error.to_string()))?;
    let (a, b) = (&first.name, &second.name);
    if first.loopback || second.loopback {
        Err(refuse("loopback is not a network; name two interfaces that lead off this host".into()))
    } else if first.index == second.index {
        Err(refuse(format!("the setting `interface` is {a} too; name one on another network")))
    } else if first.shares_network_with(&second) {
        Err(refuse(format!(
            "{a} and {b} are in the same subnet, so the kernel would not keep their packets \
             apart; give each network a subnet of its own"
        )))
    } else {
        Ok(Some(second))
    }
}

/// A network reaches this host too, so it is preferred to loopback. With no address at all, a
/// name may yet appear.
fn towards(mut addresses: Vec<Ipv4Addr>) -> Option<std::result::Result<Interface, InterfaceError>> {
    if addresses.is_empty() {
        return Interface::towards(ANYWHERE).ok().map(Ok);
    }
    addresses.sort_by_key(Ipv4Addr::is_loopback);
    addresses.into_iter().map(Interface::towards).min_by_key(|route| route.is_err())
}

pub(super) fn datagram_size(settings: &Settings, interface: &Interface) -> Result<usize> {
    let Interface { name, mtu: most, .. } = interface;
    let mtu = settings.mtu.map_or(ETHERNET_MTU.min(*most), u32::from);
    if mtu > *most {
        return Err(Error::Interface(format!(
            "the setting `mtu` is {mtu}, but {name} carries at most {most}; lower the setting, or \
             run `ip link set {name} mtu {mtu}`"
        )));
    }
    if mtu < MIN_MTU {
        return Err(Error::Interface(format!(
            "{name} has an MTU of {most}, and at least {MIN_MTU} is needed; choose another \
             interface, or run `ip link set {name} mtu {MIN_MTU}`"
        )));
    }
    Ok(mtu as usize - IP_AND_UDP_HEADERS)
}

pub(super) fn config(
    settings: &Settings,
    interface: &Interface,
    second: Option<&Interface>,
    sockets: &Sockets,
) -> Result<Config> {
    let program = std::env::args_os().next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    let narrower = second.filter(|second| second.mtu < interface.mtu).unwrap_or(interface);
    Ok(Config {
        domain: settings.domain,
        name: format!("{program}@{}", hostname()),
        pid: std::process::id(),
        interface: interface.address.into(),
        redundant: second.map(|second| second.address.into()),
        private: false,
        port: sockets.port(),
        advertise: settings.advertise.map(|at| {
            SocketAddr::from((*at.ip(), if at.port() == 0 { sockets.port() } else { at.port() }))
        }),
        transport: settings.transport.fixed(),
        shares_memory: settings.shares_memory(),
        groups: settings.groups,
        data_port: settings.data_port,
        keys: settings.keys.clone(),
        datagram: datagram_size(settings, narrower)?,
        socket_buffer: sockets.receive_buffer(),
        memory: settings.memory,
        node_timeout: settings.node_timeout,
        pace: match settings.pace {
            crate::Pace::Slowest => Pace::Slowest,
            crate::Pace::Fastest => Pace::Fastest,
            crate::Pace::Source => Pace::Source,
        },
        max_stall: settings.max_stall,
        data_limit: settings.data_limit,
        repair_limit: settings.repair_limit,
        min_batch: settings.min_batch,
        max_batch_delay: settings.max_batch_delay,
        max_delay: settings.max_delay,
        retain: settings.retain,
        retain_bytes: settings.retain_bytes,
        history_limit: settings.history_limit,
        linger: settings.linger,
        discovery_hold: settings.discovery_hold,
        max_lanes: settings.max_lanes,
        repair: match settings.repair {
            crate::Repair::Sender => Repair::Sender,
            crate::Repair::Peers => Repair::Peers,
        },
        replicas: settings.replicas,
        token_interval: settings.token_interval,
        head_start: Default::default(),
    })
}

pub(super) fn random() -> Result<u64> {
    random_u64().map_err(Error::io("draw a random number"))
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    for chunk in bytes.chunks_mut(8) {
        chunk.copy_from_slice(&random()?.to_le_bytes()[..chunk.len()]);
    }
    Ok(bytes)
}

pub(super) fn identity() -> Result<Identity> {
    Ok(Identity { id: random()?.into(), salt: random()?, secret: random()?, seed: random()? })
}
