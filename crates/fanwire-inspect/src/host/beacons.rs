//! Which nodes can be heard, and where. Nothing is sent, because every node beacons once a second
//! anyway.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fanwire_proto::NodeId;
use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::wire::{Envelope, Packet, UserEnvelope};
use fanwire_sys::Interface;

use crate::check::Fix;
use crate::check::{Measurements, Rule};
use crate::net;
use crate::net::SocketSet;
use crate::{Check, Setup};

pub(crate) const DOMAIN: Rule = Rule {
    id: "domain",
    why: "Nodes of different domains never exchange messages, however well the network works.",
};

#[derive(Debug, Default)]
struct HeardNode {
    domain: u32,
    /// 0 for no key. `None` for a node that is private to its user, whose key cannot be seen.
    key_id: Option<u32>,
    /// Whether the node was heard on loopback, where every node of this host beacons.
    is_local: bool,
    networks: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub(super) struct HeardNodes {
    nodes: BTreeMap<NodeId, HeardNode>,
    /// Why the interface in question could not be listened on.
    listen_error: Option<String>,
}

impl HeardNodes {
    /// Listens for beacons on each of `interfaces`, for the time `sample`.
    pub fn listen(setup: &Setup, mut interfaces: Vec<Interface>, sample: Duration) -> Self {
        let mut heard_nodes = Self::default();
        let mut sockets = Vec::new();
        interfaces.retain(|interface| match net::open(setup.beacons(), interface, setup.ttl) {
            Ok(socket) => {
                sockets.push(socket);
                true
            }
            Err(error) => {
                heard_nodes.listen_error =
                    Some(format!("cannot listen on {}: {error}", interface.name));
                false
            }
        });

        let (mut sockets, began) = (SocketSet::new(sockets), Instant::now());
        while let Some(left) = sample.checked_sub(began.elapsed()) {
            for datagram in sockets.receive(left).unwrap_or_default() {
                heard_nodes.hear(&datagram.bytes, &interfaces[datagram.socket]);
            }
        }
        heard_nodes
    }

    fn hear(&mut self, datagram: &[u8], interface: &Interface) {
        let (header, key_id, is_leaving) =
            match (Packet::decode(datagram), Envelope::decode(datagram)) {
                (Ok((header, Packet::Beacon(beacon))), _) => (header, Some(0), beacon.leaving),
                (_, Some(encrypted)) => (encrypted.header, Some(encrypted.key_id), false),
                _ => match UserEnvelope::decode(datagram).filter(|envelope| envelope.private) {
                    Some(envelope) => (envelope.header, None, false),
                    None => return,
                },
            };
        if is_leaving {
            self.nodes.remove(&header.source);
        } else if self.nodes.len() < MAX_PEERS || self.nodes.contains_key(&header.source) {
            let node = self.nodes.entry(header.source).or_default();
            (node.domain, node.key_id) = (header.domain, key_id);
            node.is_local |= interface.loopback;
            node.networks.extend((!interface.loopback).then(|| interface.name.clone()));
        }
    }

    /// How many nodes of other hosts in this domain were heard on each interface.
    pub fn by_interface(&self, domain: u32) -> BTreeMap<String, usize> {
        let remote = self.nodes.values().filter(|node| node.domain == domain && !node.is_local);
        count(remote.flat_map(|node| &node.networks).cloned())
    }

    /// How many nodes of this domain were heard with each key.
    pub fn by_key(&self, domain: u32) -> BTreeMap<u32, usize> {
        count(
            self.nodes.values().filter(|node| node.domain == domain).filter_map(|node| node.key_id),
        )
    }

    pub fn check_domain(&self, setup: &Setup) -> Check {
        let ours = setup.domain;
        let mut others = count(self.nodes.values().map(|node| node.domain));
        let measurements = Measurements::Domain { nodes_by_domain: others.clone() };
        let matching = others.remove(&ours).unwrap_or(0);
        let listed = others.iter().take(5).map(|(domain, n)| format!("{n} in domain {domain}"));
        let listed = listed.collect::<Vec<_>>().join(", ");
        let check = match others.iter().max_by_key(|(_, nodes)| **nodes) {
            None if matching == 0 => DOMAIN.unknown(match &self.listen_error {
                Some(reason) => reason.clone(),
                None => format!("no node was heard on {}", setup.beacons()),
            }),
            // A single local node in our domain may be the very node that is misconfigured.
            Some((busiest, _)) if matching < 2 && self.by_interface(ours).is_empty() => {
                let here = if matching == 0 { "no node" } else { "only one node, on this host," };
                let measured = format_args!("{here} is in domain {ours}; heard {listed}");
                DOMAIN.fault(matching == 0, ours, measured, Fix::new().setting("domain", busiest))
            }
            _ => DOMAIN.ok(ours, format_args!("nodes heard in domain {ours}: {matching}")),
        };
        check.with(measurements)
    }
}

fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}
