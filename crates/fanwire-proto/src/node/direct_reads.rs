//! The calls with which a subscription reads rings in place.

use super::endpoint::Endpoint;
use crate::base::ids::SubscriptionId;
use crate::session::subscriber::{DirectRing, RingId};

/// From [`Node::direct_reads`](crate::Node::direct_reads).
#[derive(Debug)]
pub struct DirectReads<'a>(pub(super) &'a mut Endpoint);

impl<'a> DirectReads<'a> {
    /// Adds the rings that serve this subscription to `rings`.
    pub fn list(self, subscription: SubscriptionId, rings: &mut Vec<RingId>) {
        self.0.inbound.list_rings(subscription, rings);
    }

    /// `None` if the ring has gone, or if the node must read it for now. The subscription's queue
    /// must be empty.
    #[inline]
    pub fn ring(self, id: RingId, subscription: SubscriptionId) -> Option<DirectRing<'a>> {
        let Endpoint { inbound, context, lifecycle, .. } = self.0;
        let ring = inbound.direct_ring(id, subscription, &mut context.telemetry.counters);
        ring.filter(|_| lifecycle.is_open())
    }

    /// Has the node read every ring again. Returns whether any had been left to a subscription.
    pub fn end(self) -> bool {
        self.0.inbound.end_attendance()
    }
}
