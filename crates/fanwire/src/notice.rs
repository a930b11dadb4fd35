//! Things that a person should be told, though no call has failed.

use std::fmt;
use std::net::SocketAddr;

use fanwire_proto::{Incident, LeftBehindCause, NodeId};

/// Something that a person should be told, from [`Node::next_notice`](crate::Node::next_notice).
/// It displays as one sentence with the remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// The kernel gave a smaller receive buffer than the setting asks. Credit keeps streams
    /// lossless all the same, but they may be slower.
    #[non_exhaustive]
    ReceiveBufferCapped {
        /// In bytes.
        asked: usize,
        /// In bytes.
        granted: usize,
    },
    /// This node, as a publisher, went on without a subscriber.
    #[non_exhaustive]
    LeftBehind {
        /// The subscribing node.
        subscriber: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// Why.
        cause: LeftBehindCause,
    },
    /// A publisher went on without this node, which is joining it again.
    #[non_exhaustive]
    Rejoining {
        /// The publishing node.
        publisher: NodeId,
    },
    /// The kernel would not let this node receive a group.
    #[non_exhaustive]
    JoinFailed {
        /// The group and its port.
        group: SocketAddr,
        /// The system's error.
        error: String,
    },
    /// The kernel would not send a packet. Told once for each kind of error in a row.
    #[non_exhaustive]
    SendFailed {
        /// Where the packet was going.
        to: SocketAddr,
        /// The system's error.
        error: String,
    },
}

impl From<Incident> for Notice {
    fn from(incident: Incident) -> Self {
        match incident {
            Incident::LeftBehind { subscriber, address, cause } => {
                Self::LeftBehind { subscriber, address, cause }
            }
            Incident::Rejoining { publisher } => Self::Rejoining { publisher },
        }
    }
}

fn explain(cause: LeftBehindCause) -> &'static str {
    match cause {
        LeftBehindCause::Stalled => {
            "it made no progress for `max-stall`; check that multicast and full-sized packets \
             reach it, or raise that setting"
        }
        LeftBehindCause::Silent => {
            "contact was lost for `node-timeout`; it crashed, was paused or was cut off"
        }
        LeftBehindCause::NotPolling => {
            "its application read nothing for `max-stall`; speed that up, or raise the setting"
        }
        _ => "it fell too far behind; the pace `slowest` would wait for it",
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReceiveBufferCapped { asked, granted } => write!(
                f,
                "the kernel granted {granted} of the {asked} bytes of receive buffer asked for, \
                 which limits speed; to lift that, run `sysctl -w net.core.rmem_max={asked}`"
            ),
            Self::LeftBehind { subscriber, address, cause } => {
                write!(f, "subscriber {subscriber} at {address} was left behind: ")?;
                f.write_str(explain(*cause))
            }
            Self::Rejoining { publisher } => write!(
                f,
                "publisher {publisher} went on without this node, which is joining again; loss \
                 events will cover what it missed"
            ),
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
