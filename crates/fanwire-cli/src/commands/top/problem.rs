//! A fault that `top` points out, and the node that has it.

use std::net::SocketAddr;

use fanwire::NodeId;

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    Crybaby,
    Laggard,
    LeftBehind,
    Losing,
    SharedLoss,
    NoMulticast,
    PathDown,
    NoAnswer,
}

impl ProblemKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Crybaby => "crybaby",
            Self::Laggard => "laggard",
            Self::LeftBehind => "left-behind",
            Self::Losing => "losing",
            Self::SharedLoss => "shared-loss",
            Self::NoMulticast => "no-multicast",
            Self::PathDown => "path-down",
            Self::NoAnswer => "no-answer",
        }
    }
}

pub struct Problem {
    pub kind: ProblemKind,
    pub node: NodeId,
    pub address: SocketAddr,
    /// The node's publisher, if the problem is between the two.
    pub publisher: Option<NodeId>,
    /// Worded to follow the node's name.
    pub predicate: String,
}

impl Problem {
    pub fn text(&self) -> String {
        format!("{} ({}) {}", self.address, short_id(self.node), self.predicate)
    }
}

/// The first half of an id, which is enough to tell nodes apart.
pub fn short_id(id: NodeId) -> String {
    format!("{:08x}", u64::from(id) >> 32)
}
