//! Ways to make one node misbehave, with which tests show that the checkers can fail.

use std::fmt;

use fanwire_proto::Delivery;

use crate::network::datagram::Datagram;

/// A bug that the simulator acts out on a node's behalf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// The node asks to be woken 10 ms later than it needs to be.
    Oversleeps,
    /// The node always asks for another duty cycle at once.
    Spins,
    /// The node sleeps without asking its rings to wake it.
    SkipsDoorbell,
    /// The node never closes a link.
    KeepsLinks,
    /// The node takes an altered datagram for the genuine one.
    AcceptsForgeries,
    /// The node does not remember which datagrams it has had.
    ForgetsDatagrams,
}

/// A bug that every node of a simulation has from its start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommonDefect {
    /// A node waits for every subscriber that has stopped, whatever its `backlog`.
    KeepsNoBacklog,
    /// Every other topic of a node gets lanes of its own, though its order group is the same.
    SplitsOrderGroups,
}

/// Is given each delivery, and passes on whatever the checkers are to see in its place.
pub(crate) type DeliveryTamperer = Box<dyn FnMut(Delivery<'_>, &mut dyn FnMut(Delivery<'_>))>;

/// May alter, remove or add to the datagrams of one duty cycle, before anything else sees them.
pub(crate) type SendTamperer = Box<dyn FnMut(&mut Vec<Datagram>)>;

#[derive(Default)]
pub(crate) struct Defects {
    pub acted_out: Option<Defect>,
    pub deliveries: Option<DeliveryTamperer>,
    pub sends: Option<SendTamperer>,
}

impl Defects {
    pub fn has(&self, defect: Defect) -> bool {
        self.acted_out == Some(defect)
    }
}

impl fmt::Debug for Defects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Defects").field("acted_out", &self.acted_out).finish_non_exhaustive()
    }
}
