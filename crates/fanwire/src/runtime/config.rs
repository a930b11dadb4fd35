//! Derives the protocol's configuration from the settings and the sockets.

use std::net::SocketAddr;
use std::path::Path;

use fanwire_proto::limits::{IP_AND_UDP_HEADERS, MAX_DATAGRAM};
use fanwire_proto::wire::UserEnvelope;
use fanwire_proto::{Config, FlowPolicy, Identity, Repair, TopicPolicy};
use fanwire_sys::{Interface, hostname};

use crate::error::{Error, Result};
use crate::io::NodeIo;
use crate::io::random::random;
use crate::settings::{self, Settings};

/// Jumbo frames must work along the whole path, so they are used only when asked for.
const ETHERNET_MTU: u32 = 1500;
const MIN_MTU: u32 = 576;

fn datagram_size(settings: &Settings, interface: &Interface) -> Result<usize> {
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
    // A packet to a private node is wrapped in a `UserEnvelope`, which needs room.
    Ok((mtu as usize - IP_AND_UDP_HEADERS).min(MAX_DATAGRAM - UserEnvelope::OVERHEAD))
}

fn default_name() -> String {
    let program = std::env::args_os().next().unwrap_or_default();
    let program = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    format!("{program}@{}", hostname())
}

pub(super) fn protocol_config(settings: &Settings, io: &NodeIo) -> Result<Config> {
    let (interfaces, sockets) = (Vec::from_iter(io.interfaces()), &io.sockets);
    let (interface, second) = (interfaces[0], interfaces.get(1).copied());
    let narrower = second.filter(|second| second.mtu < interface.mtu).unwrap_or(interface);
    Ok(Config {
        name: settings.name.clone().unwrap_or_else(default_name),
        pid: std::process::id(),
        interface: interface.address.into(),
        redundant: second.map(|second| second.address.into()),
        private: sockets.is_private(),
        port: sockets.port(),
        advertise: settings.advertise.map(|at| {
            SocketAddr::from((*at.ip(), if at.port() == 0 { sockets.port() } else { at.port() }))
        }),
        datagram: datagram_size(settings, narrower)?,
        socket_buffer: sockets.receive_buffer(),
        ..from_settings(settings)
    })
}

/// The part of the configuration that does not depend on the host.
fn from_settings(settings: &Settings) -> Config {
    let TopicPolicy { flow, max_stall, retain } = settings.default_topic_policy();
    let FlowPolicy { pace, class: traffic_class, paced_by, .. } = flow;
    Config {
        domain: settings.domain,
        transport: settings.transport.fixed(),
        shares_memory: settings.shares_memory(),
        groups: settings.groups,
        data_port: settings.data_port,
        keys: settings.keys.clone(),
        memory: settings.memory,
        node_timeout: settings.node_timeout,
        pace,
        max_stall,
        traffic_class,
        paced_by,
        waits_for_sole_subscriber: settings.waits_for_sole_subscriber,
        backlog: settings.backlog,
        data_limit: settings.data_limit,
        repair_limit: settings.repair_limit,
        min_batch: settings.min_batch,
        max_batch_delay: settings.max_batch_delay,
        max_delay: settings.max_delay,
        retain,
        retain_bytes: settings.retain_bytes,
        history_limit: settings.history_limit,
        linger: settings.linger,
        discovery_hold: settings.discovery_hold,
        max_lanes: settings.max_lanes,
        repair: match settings.repair {
            settings::Repair::Sender => Repair::Sender,
            settings::Repair::Peers => Repair::Peers,
        },
        replicas: settings.replicas,
        token_interval: settings.token_interval,
        ..Config::default()
    }
}

pub(super) fn identity() -> Result<Identity> {
    Ok(Identity { id: random()?.into(), salt: random()?, secret: random()?, seed: random()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The simulator starts from the protocol's defaults, so they must be the ones that ship.
    #[test]
    fn the_protocols_defaults_are_those_of_the_settings() {
        let shipped = from_settings(&Settings::new());
        assert_eq!(format!("{shipped:#?}"), format!("{:#?}", Config::default()));
    }
}
