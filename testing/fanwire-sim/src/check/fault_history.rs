//! When each fault held. The simulator writes this record as it injects faults and drops packets,
//! and no node is asked for any of it.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::Time;

use crate::base::keys::{GroupKey, NodeKey, SubscriptionKey};
use crate::base::spans::{Span, Spans};

/// How long retries, probes and congestion control may go on after the trouble that caused them.
const AFTERMATH: Duration = Duration::from_secs(1);

/// Two nodes, in either order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NodePair(NodeKey, NodeKey);

impl NodePair {
    pub fn of(one: NodeKey, other: NodeKey) -> Self {
        Self(one.min(other), one.max(other))
    }

    pub fn nodes(self) -> [NodeKey; 2] {
        [self.0, self.1]
    }
}

/// Something that holds for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Paused(NodeKey),
    RefusingDials(NodeKey),
    /// The node could not open, share or map a ring.
    NoRing(NodeKey),
    /// Packets do not pass in one direction or in both, or the nodes' TCP link is broken.
    Partition(NodePair),
    /// A packet between the nodes waits in a queue, or was lost at random and has not got through
    /// since.
    BadLuck(NodePair),
    /// A scripted scenario drops every copy of some packets between the nodes.
    Unrepairable(NodePair),
    /// The node has a new address or port, which its peers have yet to validate.
    Moving(NodeKey),
    Unpolled(SubscriptionKey),
    QueueFull(SubscriptionKey),
    /// Anything that can make the node fall behind: a packet to or from it is dropped or reordered,
    /// it cannot send, a ring overruns it, its address changes, or it is gone.
    Setback(NodeKey),
    /// A lane of the node has stopped, as its large message waits for the memory of another.
    NoRoom(NodeKey),
    /// The network has lately dropped or delayed the node's packets, or its sockets or links have
    /// failed. What a pause does to a node's own sockets and links is not counted.
    Trouble(NodeKey),
    /// The node has used up its `repair-limit`.
    Repairing(NodeKey),
    /// The node has had a packet of the order group within the last round trip.
    Receiving(NodeKey, GroupKey),
}

#[derive(Debug, Default)]
pub(crate) struct FaultHistory {
    spans: BTreeMap<Fault, Spans>,
}

impl FaultHistory {
    pub fn record(&mut self, fault: Fault, span: Span) {
        self.spans.entry(fault).or_default().add(span);
    }

    /// The network troubles a node during `span`, from which its lanes take a while to recover.
    pub fn record_trouble(&mut self, node: NodeKey, span: Span) {
        self.record(Fault::Trouble(node), Span { end: span.end + AFTERMATH, ..span });
    }

    /// Ends every fault early, but for those that a scripted scenario keeps up.
    pub fn heal(&mut self, now: Time) {
        for (fault, spans) in &mut self.spans {
            let lasts = matches!(
                fault,
                Fault::Unrepairable(_) | Fault::Setback(_) | Fault::BadLuck(_) | Fault::Trouble(_)
            );
            if !lasts {
                spans.truncate(now);
            }
        }
    }

    /// Whether the fault held at any moment of `window`.
    pub fn held(&self, fault: Fault, window: Span) -> bool {
        self.spans.get(&fault).is_some_and(|spans| spans.touches(window))
    }

    pub fn held_throughout(&self, fault: Fault, window: Span) -> bool {
        self.spans.get(&fault).is_some_and(|spans| spans.within(window).next() == Some(window))
    }

    /// The moments of `window` at which any of the faults held.
    pub fn union(&self, faults: impl IntoIterator<Item = Fault>, window: Span) -> Spans {
        let spans = faults.into_iter().filter_map(|fault| self.spans.get(&fault));
        spans.flat_map(|spans| spans.within(window)).collect()
    }
}
