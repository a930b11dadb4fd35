//! Things that a person should be told, though no call has failed.

use std::fmt;
use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::{Incident, LeftBehindCause, NodeId, Stage};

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
    /// One subscriber asks for far more repairs than the others. Told at most twice a minute.
    #[non_exhaustive]
    Crybaby {
        /// The subscribing node.
        subscriber: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// The packets that it lately asked for, for each hundred that were sent.
        percent: u64,
    },
    /// One subscriber holds back a publisher that the others keep up with. Told at most twice a
    /// minute.
    #[non_exhaustive]
    Laggard {
        /// The subscribing node.
        subscriber: NodeId,
        /// Where it is.
        address: SocketAddr,
        /// The share of the time, lately, for which the publisher waited for it.
        percent: u64,
    },
    /// One stage took longer than `max-delay`. Told at most once a second for each stage; the
    /// counters have every breach.
    #[non_exhaustive]
    BudgetBreached {
        /// Where the time went.
        stage: Stage,
        /// How long that stage took.
        delay: Duration,
    },
    /// A feed will not be called again.
    #[non_exhaustive]
    FeedStopped {
        /// Its topic.
        topic: String,
        /// Why.
        error: String,
    },
    /// The kernel would not let this node receive a group.
    #[non_exhaustive]
    JoinFailed {
        /// The group and its port.
        group: SocketAddr,
        /// The system's error.
        error: String,
    },
    /// The kernel would not send a packet. Told once for each outage.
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
            Incident::Crybaby { subscriber, address, percent } => {
                Self::Crybaby { subscriber, address, percent }
            }
            Incident::Laggard { subscriber, address, percent } => {
                Self::Laggard { subscriber, address, percent }
            }
            Incident::Breach { stage, delay } => Self::BudgetBreached { stage, delay },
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
            "contact was lost for `node-timeout`; one side crashed, was paused or was cut off"
        }
        LeftBehindCause::NotPolling => {
            "its application took nothing from its queue for `max-stall`; speed that up, or raise the setting"
        }
        _ => "it fell too far behind; the pace `slowest` would wait for it",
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
            Self::Crybaby { subscriber, address, percent } => write!(
                f,
                "subscriber {subscriber} at {address} is a crybaby: it asks for {percent} repairs \
                 for every 100 packets sent; check its link and its receive buffer"
            ),
            Self::Laggard { subscriber, address, percent } => write!(
                f,
                "subscriber {subscriber} at {address} holds the publisher back {percent}% of the \
                 time; speed it up, make it passive, or choose another `pace`"
            ),
            Self::BudgetBreached { stage, delay } => write!(
                f,
                "the latency budget was breached: the stage `{stage}` took {delay:.1?}; {}",
                remedy(*stage)
            ),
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
