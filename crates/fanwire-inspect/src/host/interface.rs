//! The interface in question: whether it is the right one, and can carry Fanwire.

use std::fs;

use fanwire_sys::{Interface, InterfaceError};
use serde_json::Value;

use super::beacons::HeardNodes;
use crate::check::{Fix, shell_name};
use crate::check::{Measurements, Rule};
use crate::evidence::Evidence;
use crate::rules::MULTICAST;
use crate::setup::ETHERNET_MTU;
use crate::{Check, Setup, net};

const SMALLEST_MTU: u32 = 576;

pub(crate) const INTERFACE: Rule = Rule {
    id: "interface",
    why: "A node multicasts and listens on one interface only, whatever the routes say. \
          With none named, nothing leaves the host.",
};

const MTU: Rule = Rule {
    id: "mtu",
    why: "Packets shrink to fit a narrow link, but not below 576 B. A node does not open with an \
          `mtu` that its own interface cannot carry.",
};

#[derive(Debug)]
pub(super) struct CheckedInterface {
    pub name: String,
    /// Whether the user named the interface. Otherwise it is the likeliest to be meant.
    pub is_named: bool,
    state: Result<Interface, InterfaceError>,
}

impl CheckedInterface {
    pub fn choose(setup: &Setup) -> Result<Self, InterfaceError> {
        use InterfaceError::{Down, NoAddress, NoMulticast};
        let state = Interface::select(&setup.interface.clone().unwrap_or_else(likeliest));
        let name = match state {
            Ok(Interface { ref name, .. })
            | Err(Down { ref name } | NoAddress { ref name } | NoMulticast { ref name }) => {
                name.clone()
            }
            Err(error) => return Err(error),
        };
        Ok(Self { name, is_named: setup.interface.is_some(), state })
    }

    pub fn usable(&self) -> Option<&Interface> {
        self.state.as_ref().ok()
    }

    /// The interfaces on which to listen for beacons. Joining a group is announced on the network,
    /// so unless an interface is named, this is only loopback.
    pub fn beacon_interfaces(&self) -> Vec<Interface> {
        let mut interfaces = net::interfaces();
        interfaces.retain(|one| one.loopback || (self.is_named && one.name != self.name));
        interfaces.extend(self.usable().filter(|one| self.is_named && !one.loopback).cloned());
        interfaces
    }

    pub fn evaluate(&self, setup: &Setup, heard_nodes: &HeardNodes) -> Check {
        let (name, safe) = (self.name.as_str(), shell_name(&self.name));
        let heard = heard_nodes.by_interface(setup.domain);
        let lasting = "To keep it, say the same in the host's network configuration.";
        let check = match (&self.state, heard.iter().max_by_key(|(_, nodes)| **nodes)) {
            (_, Some((other, nodes))) if !heard.contains_key(name) => INTERFACE.fail(
                name,
                format_args!("no other host's node is on {name}; heard on {other}: {nodes}"),
                Fix::new().setting("interface", shell_name(other)),
            ),
            (Err(InterfaceError::Down { .. }), _) => INTERFACE.fail(
                name,
                format_args!("{name} is down"),
                Fix::new().run(format_args!("ip link set {safe} up")).comment(lasting),
            ),
            (Err(InterfaceError::NoAddress { .. }), _) => INTERFACE.fail(
                name,
                format_args!("{name} has no IPv4 address"),
                Fix::new()
                    .run(format_args!("ip address add ADDRESS/PREFIX dev {safe}"))
                    .comment(lasting),
            ),
            (Ok(Interface { loopback: true, .. }), _) => {
                INTERFACE.ok(name, "loopback: nothing leaves this host")
            }
            _ if !self.is_named => INTERFACE.warn(
                Value::Null,
                format_args!(
                    "none is named, so nothing leaves this host; the checks are of {name}"
                ),
                Fix::new().setting("interface", safe),
            ),
            (Ok(Interface { address, prefix, .. }), _) => {
                let nodes = heard.get(name).unwrap_or(&0);
                let measured = format!("{name} ({address}/{prefix}); other hosts' nodes: {nodes}");
                INTERFACE.ok(name, measured)
            }
            (Err(_), _) => INTERFACE.ok(name, format_args!("{name} is up")),
        };
        check.with(Measurements::Interface { nodes_by_interface: heard })
    }

    pub fn multicast(&self, evidence: &Evidence) -> Check {
        let name = &self.name;
        let groups = evidence.cards.get(name).and_then(|card| card.groups.as_ref());
        match (&self.state, groups) {
            (Err(InterfaceError::NoMulticast { .. }), _) => {
                let fix = Fix::new().link("multicast", "ip link set", name, "multicast on");
                MULTICAST.fail(0, format_args!("{name} has multicast turned off"), fix)
            }
            (Err(_), _) => MULTICAST.unknown(format_args!("{name} is not in use")),
            (Ok(_), None) => MULTICAST.unknown("/proc/net/igmp does not show its groups"),
            (Ok(_), Some(groups)) => crate::rules::memberships(name, groups),
        }
    }

    pub fn mtu(&self, setup: &Setup) -> Check {
        let Some(&Interface { ref name, mtu, .. }) = self.usable() else {
            return MTU.unknown(format_args!("{} is not in use", self.name));
        };
        let packet = setup.packet_size(mtu);
        let measured = format!("{name} carries packets of {mtu} B");
        let raise = |to| Fix::new().link("mtu", "ip link set", name, format_args!("mtu {to}"));
        if mtu < SMALLEST_MTU {
            let measured = format_args!("{measured}, and Fanwire needs {SMALLEST_MTU}");
            MTU.fail(mtu, measured, raise(ETHERNET_MTU))
        } else if packet > mtu {
            let fix = raise(packet).comment(format_args!("Or give every node --mtu {mtu}."));
            MTU.fail(mtu, format_args!("{measured}, but the setting `mtu` is {packet}"), fix)
        } else {
            MTU.ok(mtu, format_args!("{measured}, and Fanwire sends at most {packet}"))
        }
    }
}

/// The interface of the route for multicast, or of the default route, or else any.
fn likeliest() -> String {
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    let towards = |destination: u32| {
        let destination = format!("{:08X}", destination.to_be());
        let mut rows = routes.lines().filter_map(|line| line.split_once('\t'));
        rows.find(|(_, rest)| rest.starts_with(&destination)).map(|(name, _)| name.to_owned())
    };
    let any = || net::interfaces().into_iter().find(|one| !one.loopback).map(|one| one.name);
    // A route that rejects has `*` for its interface.
    let routed = [0xe000_0000, 0].into_iter().filter_map(towards).find(|name| name != "*");
    routed.or_else(any).unwrap_or_else(|| "lo".into())
}
