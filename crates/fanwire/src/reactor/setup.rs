//! Turns settings into what the protocol is told.

use std::path::Path;

use fanwire_proto::{Config, Identity, Pace};
use fanwire_sys::{Interface, hostname, random_u64};

use super::sockets::Sockets;
use crate::Settings;
use crate::error::{Error, Result};

const IP_AND_UDP_HEADERS: usize = 28;

/// Jumbo frames must work along the whole path, so they are used only when asked for.
const ETHERNET_MTU: u32 = 1500;
const MIN_MTU: u32 = 576;

pub(crate) fn interface(settings: &Settings) -> Result<Interface> {
    let chosen = settings.interface.as_deref().map_or_else(Interface::loopback, Interface::select);
    chosen.map_err(|error| Error::Interface(error.to_string()))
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
    sockets: &Sockets,
) -> Result<Config> {
    let program = std::env::args_os().next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    Ok(Config {
        domain: settings.domain,
        name: format!("{program}@{}", hostname()),
        pid: std::process::id(),
        interface: interface.address.into(),
        port: sockets.port(),
        groups: settings.groups,
        data_port: settings.data_port,
        datagram: datagram_size(settings, interface)?,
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
        linger: settings.linger,
        discovery_hold: settings.discovery_hold,
        max_lanes: settings.max_lanes,
    })
}

pub(super) fn random() -> Result<u64> {
    random_u64().map_err(Error::io("draw a random number"))
}

pub(super) fn identity() -> Result<Identity> {
    Ok(Identity { id: random()?.into(), secret: random()?, seed: random()? })
}
