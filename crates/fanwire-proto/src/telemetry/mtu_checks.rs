//! The paths on which large packets may be going missing. Lanes note them here, and the pipeline's
//! path MTU stage probes them.

use std::net::SocketAddr;
use std::time::Duration;

use crate::base::ids::NodeId;

/// A request beyond this many is dropped, and comes again with the next lost packet.
const MAX_REQUESTS: usize = 256;

/// How soon a path that passed its check is checked again: after more loss, and as a routine.
const RECHECK_AFTER_LOSS: Duration = Duration::from_millis(20);
pub(crate) const RECHECK_ROUTINELY: Duration = Duration::from_secs(1);

/// Where MTU probes go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MtuTarget {
    pub address: SocketAddr,
    /// If the address is a group, the member whose path is measured.
    pub member: Option<NodeId>,
}

#[derive(Debug, Default)]
pub(crate) struct MtuChecks {
    requests: Vec<(MtuTarget, Duration)>,
}

impl MtuChecks {
    /// Large packets to the target keep going missing.
    pub fn after_loss(&mut self, target: MtuTarget) {
        self.add(target, RECHECK_AFTER_LOSS);
    }

    /// A large packet has been sent whose loss this node would not hear of.
    pub fn routine(&mut self, address: SocketAddr) {
        self.add(MtuTarget { address, member: None }, RECHECK_ROUTINELY);
    }

    fn add(&mut self, target: MtuTarget, recheck: Duration) {
        if self.requests.len() < MAX_REQUESTS && !self.requests.contains(&(target, recheck)) {
            self.requests.push((target, recheck));
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// A path to check, and for how long an earlier check of that path still counts.
    pub fn pop(&mut self) -> Option<(MtuTarget, Duration)> {
        self.requests.pop()
    }
}
