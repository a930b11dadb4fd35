//! Each clue as one sentence, with its remedy. `{:?}` keeps a name from the network plain.

use std::fmt;
use std::net::SocketAddr;

use fanwire_proto::notice::{foreign_wildcard_text, other_key_text, other_version_text};

use super::{Clue, Obstacle};
use crate::units::counted;

impl fmt::Display for Clue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Publisher { node, address, topic, obstacle } => {
                write!(f, "node {node} at {address} publishes {topic:?}, but {obstacle}")
            }
            Self::ForeignWildcard { pattern, suggestion } => {
                f.write_str(&foreign_wildcard_text(pattern, suggestion))
            }
            Self::NearTopic { topic } => {
                write!(f, "the topic {topic:?} is published; did you mean that one?")
            }
            Self::NoAnswer { node, address } => write!(
                f,
                "publisher {node} at {address} is heard, but does not answer; check that it is \
                 not paused, and that UDP of full size passes to that port and back"
            ),
            Self::OtherKey { node, address, key_id, own } => {
                write!(f, "node {node} at {address} {}", other_key_text(*key_id, *own))
            }
            Self::OtherVersion { node, address, version } => {
                write!(f, "node {node} at {address} {}", other_version_text(*version))
            }
            Self::OtherDomain { domain, nodes, own } => write!(
                f,
                "this is domain {own}, and domain {domain} has {}; try --domain {domain}",
                counted(*nodes as u64, "node")
            ),
            Self::NoMatch { nodes, topics, unsearched } => {
                let (nodes, topics) = (counted(*nodes as u64, "node"), counted(*topics, "topic"));
                write!(f, "{nodes} answered with {topics}, and nothing matches")?;
                if *unsearched > 0 {
                    write!(f, " ({unsearched} more went unsearched)")?;
                }
                f.write_str("; start the publisher, or see `fanwire ls`")
            }
            Self::NoNode { interface, seeds } if seeds.is_empty() => write!(
                f,
                "no node is heard on {interface}; check that the publisher runs and names an \
                 interface on this network, with the same --groups and --beacon-port, and that it \
                 carries multicast; if it does not, name the publisher with --peer HOST:PORT"
            ),
            Self::NoNode { interface, seeds } => {
                let seeds: Vec<_> = seeds.iter().take(8).map(SocketAddr::to_string).collect();
                write!(
                    f,
                    "no node is heard on {interface}, or at {}; check that one runs there with \
                     that --port and an --interface, and that UDP reaches it",
                    seeds.join(", ")
                )
            }
            Self::NoneRegistered => f.write_str(
                "no node is found through etcd; check that the publisher runs with the same \
                 --etcd, --domain and --key-file, and that UDP reaches it",
            ),
            Self::HostOnly { alone } => {
                let heard = if *alone { "no node is heard, and " } else { "" };
                write!(
                    f,
                    "{heard}this node listens on this host only; try --interface with a network \
                     (another user's nodes are heard only if both sides name lo)"
                )
            }
        }
    }
}

/// Worded to follow "but".
impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Idle { published: 0 } => f.write_str("has published nothing yet"),
            Self::Idle { published } => write!(
                f,
                "has nothing new after {}; a subscriber gets only what follows its joining",
                counted(*published, "message")
            ),
            Self::NoMulticast { falls_back } => write!(
                f,
                "its multicast does not arrive, though its unicast does; {}",
                match falls_back {
                    true => "what it publishes comes by unicast; check IGMP snooping and firewalls",
                    false => "check IGMP snooping and firewalls, or choose the transport auto",
                }
            ),
            Self::Unconfirmed { packets } => write!(
                f,
                "this node lacks {} of it; test the path with `fanwire doctor --probe`, and look \
                 for a subscriber that holds it back with `fanwire top`",
                counted(*packets, "packet")
            ),
            Self::NoTransport { own, other } => write!(
                f,
                "its transport is {other} and this node's is {own}; set both to auto (shm needs \
                 the same host, network namespace and user)"
            ),
            Self::NotJoined => f.write_str(
                "this node has not been able to subscribe; check that the firewall passes its \
                 port, for TCP too if that is the transport",
            ),
        }
    }
}
