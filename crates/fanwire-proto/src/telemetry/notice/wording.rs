//! Each notice as one sentence, with its remedy.

use std::fmt;
use std::net::SocketAddr;

use super::{LeftBehindCause, Notice};
use crate::base::budget::Shortage;
use crate::base::limits::MAX_PEERS;
use crate::base::network::Network;
use crate::base::transport_setting::Transport;
use crate::telemetry::stage::Stage;
use crate::wire::VERSION;

fn without_multicast(falls_back: bool) -> &'static str {
    if falls_back {
        "the stream goes on by unicast; check IGMP snooping and firewalls"
    } else {
        "the stream comes only as repairs, which is slow; check IGMP snooping and firewalls, or \
         choose the transport auto"
    }
}

/// A node that is reached through shared memory has no port.
fn place(address: &SocketAddr) -> String {
    if address.port() == 0 { "on this host".into() } else { format!("at {address}") }
}

fn setting_of(network: Network) -> &'static str {
    if network == Network::A { "interface" } else { "redundant-interface" }
}

/// Worded to follow a node's name. An id of 0 stands for no key.
pub fn other_key_text(key_id: u32, own: u32) -> String {
    let difference = match (key_id, own) {
        (0, _) => "has no key, and this node has one".into(),
        (_, 0) => format!("has a key, with the id {key_id:08x}, and this node has none"),
        _ => format!("has another key, with the id {key_id:08x} where this node's is {own:08x}"),
    };
    format!("{difference}, so nothing flows between them; give both the same --key-file")
}

/// Worded to follow a node's name.
pub fn other_version_text(version: u8) -> String {
    format!(
        "speaks wire version {version} and this node speaks version {VERSION}, so nothing flows \
         between them; run the same release on both"
    )
}

/// The hint for a pattern that has another system's wildcard.
pub fn foreign_wildcard_text(pattern: &str, suggestion: &str) -> String {
    format!(
        "the pattern {pattern:?} takes `>`, `#` and `+` as ordinary characters; Fanwire's wildcards \
         are `*` for one dotted part and a final `**` for the rest, so write {suggestion:?}"
    )
}

fn explain(cause: LeftBehindCause) -> &'static str {
    match cause {
        LeftBehindCause::Stalled => {
            "it made no progress for `max-stall`; check that packets reach it, or raise that setting"
        }
        LeftBehindCause::Silent => {
            "contact was lost for `node-timeout`; one side crashed, was paused or was cut off"
        }
        LeftBehindCause::NotPolling => {
            "its application took nothing from its queue for `max-stall`, or it ran out of memory; speed it up, or raise `max-stall` or its `memory`"
        }
        LeftBehindCause::HungUp => {
            "its process ended without closing its node, or gave this one up"
        }
        LeftBehindCause::Overrun => "it fell too far behind; the pace `slowest` would wait for it",
    }
}

/// What was given up for want of memory, and the remedy.
impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RAISE: &str =
            "raise the setting `memory`, and check that the process may use so much";
        match self {
            Self::Streams => f.write_str(
                "its streams end with `timeout` until there is room for all of its topics; raise \
                 the setting `memory`, subscribe to fewer topics, and poll every subscription",
            ),
            Self::Positions => f.write_str(
                "its streams were forgotten while it was silent, and now start again with no \
                 account of the gap; raise the setting `memory`",
            ),
            Self::Message(size) => write!(f, "its message of {size} bytes is lost; {RAISE}"),
            Self::Direct(size) => {
                write!(f, "its reply or snapshot of {size} bytes is dropped; {RAISE}")
            }
            Self::Patterns => f.write_str(
                "its new subscriptions get nothing until there is room for their patterns; raise \
                 the setting `memory`",
            ),
        }
    }
}

fn remedy(stage: Stage) -> &'static str {
    match stage {
        Stage::Batching => "flush sooner, or lower `max-batch-delay`",
        Stage::RateLimit => "publish less, or raise `data-limit`",
        Stage::Pace => "find the slow subscriber, or choose another `pace`",
        Stage::SocketQueue => "give the node more processor time, or the interface less traffic",
        Stage::Repair | Stage::Reordering => {
            "find the loss, or raise the publisher's `repair-limit`"
        }
        Stage::LateTimer => "give the node a core of its own, or drive it more often",
        _ => "poll sooner, or take only the `latest` messages",
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = self.named_node();
        match self {
            Self::ReceiveBufferCapped { asked, granted } => write!(
                f,
                "the kernel granted {granted} of the {asked} bytes of receive buffer asked for, \
                 which limits speed; to lift that, run `sysctl -w net.core.rmem_max={asked}`"
            ),
            Self::LeftBehind { address, cause, .. } => {
                write!(f, "subscriber {who} {} was left behind: ", place(address))?;
                f.write_str(explain(*cause))
            }
            Self::Rejoining { .. } => write!(
                f,
                "publisher {who} went on without this node, which is joining again; loss \
                 events will cover what it missed"
            ),
            Self::HistoryCutShort { topic, asked, retained, first, .. } => write!(
                f,
                "the history of {topic} begins at message {first}: publisher {who} has kept \
                 only {retained} of the {asked} asked for; raise its `retain` or `retain-bytes`"
            ),
            Self::MoreHistoriesCutShort { publisher, topics } => {
                let plural = if *topics == 1 { "" } else { "s" };
                write!(
                    f,
                    "the history is also shorter than was asked for {topics} more topic{plural} of "
                )?;
                match publisher {
                    Some(publisher) => write!(f, "publisher {publisher}; raise its")?,
                    None => f.write_str("other publishers; raise their")?,
                }
                f.write_str(" `retain` or `retain-bytes`")
            }
            Self::Crybaby { address, percent, .. } => write!(
                f,
                "subscriber {who} at {address} is a crybaby: it asks for {percent} repairs \
                 for every 100 packets sent; check its link and its receive buffer"
            ),
            Self::Laggard { address, percent, .. } => write!(
                f,
                "subscriber {who} {} holds the publisher back {percent}% of the \
                 time; speed it up, make it passive, or choose another `pace`",
                place(address)
            ),
            Self::LargePacketsLost { address, size, .. } => write!(
                f,
                "packets of {size} bytes do not reach subscriber {who} at {address}, though \
                 small ones do; packets cannot shrink further, so find the narrow link with \
                 `fanwire doctor --probe` and raise its MTU"
            ),
            Self::PacketsShrunk { address, mtu, .. } => write!(
                f,
                "the path to node {who} at {address} has an MTU of {mtu}, so packets that take it \
                 have been shrunk to fit"
            ),
            Self::OtherVersion { node, address, version } => {
                write!(f, "node {node} {} {}", place(address), other_version_text(*version))
            }
            Self::Unreachable { address, .. } => write!(
                f,
                "publisher {who} at {address} is heard, but has not answered for \
                 `node-timeout`; check that unicast passes to that port and back"
            ),
            Self::LanesUsedUp => f.write_str(
                "this node has used up its lane ids, so its streams go on but it takes no new \
                 subscription; restart it, and have its subscribers come and go less often",
            ),
            Self::OutOfMemory { effect, .. } => {
                write!(f, "this node is out of memory for node {who}, so {effect}")
            }
            Self::MessageDiscarded { size } => write!(
                f,
                "could not allocate a message of {size} bytes, so its subscribers are told that it \
                 is lost; give the process more memory, or split the message"
            ),
            Self::TooManyNodes => write!(
                f,
                "this node knows {MAX_PEERS} others, and ignores any more until some have gone; \
                 use one node a process, or give separate systems their own `groups`"
            ),
            Self::BudgetBreached { stage, delay } => write!(
                f,
                "the latency budget was breached: the stage `{stage}` took {delay:.1?}; {}",
                remedy(*stage)
            ),
            Self::MulticastLost { group, falls_back, .. } => write!(
                f,
                "multicast from publisher {who} to {group} does not arrive, though unicast \
                 does; {}",
                without_multicast(*falls_back)
            ),
            Self::MulticastBack { group, .. } => {
                write!(f, "multicast from publisher {who} to {group} arrives again")
            }
            Self::MulticastUnheard { address, falls_back, .. } => write!(
                f,
                "multicast does not reach subscriber {who} at {address}, though unicast \
                 does; {}",
                without_multicast(*falls_back)
            ),
            Self::PathDown { network, address, .. } => write!(
                f,
                "path {network:?} from node {who} at {address} is down, and only the other \
                 network brings its packets; check the links and switches behind `{}`",
                setting_of(*network)
            ),
            Self::PathBack { network, address, .. } => {
                write!(f, "path {network:?} from node {who} at {address} is back")
            }
            Self::InterfaceDown { name, address } if address.is_unspecified() => write!(
                f,
                "the interface {name} has no address yet; this node works on its host, and will \
                 join the network once there is one"
            ),
            Self::InterfaceDown { name, address } => write!(
                f,
                "interface {name} is down or gone, or has lost the address {address}; this node \
                 will rejoin by itself once it is up with an address"
            ),
            Self::AddressChanged { name, address } => {
                write!(f, "this node now uses interface {name} ({address})")
            }
            Self::InterfaceBack { name, address } => {
                write!(f, "interface {name} ({address}) is back")
            }
            Self::NoTransport { address, own, other, .. } => write!(
                f,
                "nothing flows between this node, whose transport is {own}, and node {who} at \
                 {address}, whose transport is {other}; {}",
                if own == other || [own, other].contains(&&Transport::Auto) {
                    "shm needs the same host, network namespace and user, so set both to auto"
                } else {
                    "give both the same, or one of them auto"
                }
            ),
            Self::NoSharedMemory { error, .. } => write!(
                f,
                "cannot share memory with node {who} on this host: {error}; sockets are used \
                 instead where the transport allows, which is slower"
            ),
            Self::NoConnection { address, error, .. } => write!(
                f,
                "no TCP connection to publisher {who} at {address}: {error}; trying again, \
                 and if this lasts, check the firewall and that node's `advertise`"
            ),
            Self::AcceptFailed { error } => write!(
                f,
                "could not accept a subscriber's connection: {error}; under the transport auto \
                 it is served by UDP instead; raise the limit on open files (`ulimit -n`)"
            ),
            Self::LookupFailed { name, error } => write!(
                f,
                "could not look up the peer {name}: {error}; trying again, so check its spelling \
                 if this lasts"
            ),
            Self::NoPeerAnswers { seeds } if seeds.is_empty() => f.write_str(
                "no other node has been heard yet; if one is running, compare its `interface`, \
                 `domain` and `groups`, or name it with the setting `peer`, as most clouds need",
            ),
            Self::NoPeerAnswers { seeds } => {
                let seeds: Vec<_> = seeds.iter().take(8).map(SocketAddr::to_string).collect();
                write!(
                    f,
                    "no node answers at {}; check that one runs there with that `port`, an \
                     `interface` and this domain, and that UDP reaches it",
                    seeds.join(", ")
                )
            }
            Self::EtcdUnavailable { error } => write!(
                f,
                "etcd is unavailable ({error}); streams go on, but views stand still and new nodes \
                 are not found; trying again, so check the cluster and the `etcd` settings if this lasts"
            ),
            Self::EtcdBack => f.write_str("etcd is available again"),
            Self::EtcdLeaseExpired => f.write_str(
                "this node's lease in etcd ran out, so it left every view, and is registering \
                 again; if it was neither paused nor cut off, raise `node-timeout`",
            ),
            Self::EtcdRewound => f.write_str(
                "etcd is at an earlier revision than before, so view numbers go down; if it was \
                 not wiped or restored, check that all the endpoints are of one cluster",
            ),
            Self::EtcdRecordRefused { key } => write!(
                f,
                "the record {key} in etcd was refused, so its node is in no view here; give every \
                 node of a domain the same `key-file`, or none"
            ),
            Self::NoAnswer { node, address } => write!(
                f,
                "node {node} is registered in etcd at {address}, but does not answer there; {}",
                if address.ip().is_loopback() {
                    "if it is on another host, give it an `interface`"
                } else {
                    "check that UDP reaches it, and its `interface` or `advertise`"
                }
            ),
            Self::OtherKey { node, address, key_id, own } => {
                write!(f, "node {node} at {address} {}", other_key_text(*key_id, *own))
            }
            Self::KeyFileExposed { path, mode } => write!(
                f,
                "the key file {path:?} is open to other users (its mode is {mode:03o}), and whoever \
                 has the key can read and forge all traffic; run `chmod 600` on it"
            ),
            Self::ForeignWildcard { pattern, suggestion } => {
                f.write_str(&foreign_wildcard_text(pattern, suggestion))
            }
            Self::FeedStopped { topic, error } => {
                write!(f, "the feed of {topic} was stopped: {error}")
            }
            Self::JoinFailed { group, error } => write!(
                f,
                "could not receive the group {group}: {error}; check that the interface is up and \
                 that no other program holds the port"
            ),
            Self::SendFailed { to, error } => write!(
                f,
                "could not send to {to}: {error}; check the interface, its MTU, routes and firewall"
            ),
        }
    }
}
