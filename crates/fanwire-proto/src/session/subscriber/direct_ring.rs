//! Lets a subscription read a ring in place, and keeps its streams in step.
//!
//! The subscription takes only runs and buffers that continue its streams, and only while its queue
//! is empty. It declines any other frame, which the node then reads in the ordinary way.

use super::Inbound;
use super::remote_publisher::RemotePublisher;
use super::shm_reader::{RingPosition, ShmReader};
use crate::base::ids::{LaneId, NodeId, SubscriptionId, TopicId};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::delivery::Streams;
use crate::telemetry::counters::Counters;
use crate::transport::ring::RingReader;

/// Names a ring that this node reads. A later session may give the same name to another ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RingId {
    pub publisher: NodeId,
    lane: LaneId,
}

/// What a subscription has taken from a ring.
#[derive(Clone, Copy, Debug)]
pub struct DirectProgress {
    /// Where it has got to, and the size of the frames and buffers up to there.
    pub position: RingPosition,
    pub bytes: usize,
    /// The frames had this many messages, which were the next of the stream of this topic.
    pub topic: TopicId,
    pub messages: u64,
}

/// A ring that serves one subscription, which has no event waiting in the node.
#[derive(Debug)]
pub struct DirectRing<'a> {
    ring: &'a mut ShmReader,
    streams: &'a mut Streams,
    subscription: SubscriptionId,
    pool: &'a mut Pool,
    counters: &'a mut Counters,
    send_due: &'a mut Time,
}

impl DirectRing<'_> {
    /// The node's own cursor. The subscription moves it along before it calls [`pass`](Self::pass).
    #[inline]
    pub fn reader(&mut self) -> &mut dyn RingReader {
        &mut *self.ring.ring
    }

    #[inline]
    pub fn position(&self) -> RingPosition {
        self.ring.position()
    }

    /// The name of a message's topic, if the subscription may take the message.
    #[inline]
    pub fn expects(&self, topic: TopicId, seq: u64) -> Option<&str> {
        self.streams.expects(topic, seq, self.subscription)
    }

    /// Has the node leave the ring to the subscription for a while.
    pub fn attend(&mut self) {
        self.ring.attendance.visit();
    }

    /// Has the node read the ring in its next duty cycle.
    pub fn decline(&mut self) {
        self.ring.attendance.end();
    }

    /// Accounts for what has been taken. Returns whether the node must be run now.
    #[inline]
    pub fn pass(&mut self, progress: DirectProgress) -> bool {
        let DirectProgress { position, bytes, topic, messages } = progress;
        if let Some((stream, _)) = self.streams.get_mut(topic, self.subscription) {
            stream.pass(messages);
            self.counters.messages_delivered += messages;
            self.counters.delivered_shm += messages;
        }
        let is_status_due = self.ring.pass(position, bytes, self.pool);
        if is_status_due {
            *self.send_due = Time::ZERO;
        }
        is_status_due
    }
}

/// From [`Node::direct_reads`](crate::Node::direct_reads).
#[derive(Debug)]
pub struct DirectReads<'a> {
    pub(crate) inbound: &'a mut Inbound,
    pub(crate) counters: &'a mut Counters,
}

impl<'a> DirectReads<'a> {
    /// `None` if the ring has gone, or if the node must read it for now. The subscription's queue
    /// must be empty.
    #[inline]
    pub fn ring(self, id: RingId, subscription: SubscriptionId) -> Option<DirectRing<'a>> {
        let Inbound { publishers, resources, send_due, is_leaving, .. } = self.inbound;
        let (session, streams) = publishers.get_mut(&id.publisher)?.live_session()?;
        let ring = session.lanes.rings.iter_mut().find(|ring| ring.id == id.lane)?;
        if *is_leaving
            || ring.scope.sole_subscription() != Some(subscription)
            || ring.is_at_barrier()
            || streams.has_pending_events()
            || resources.full_queues.backlogs.contains(subscription)
        {
            ring.attendance.end();
            return None;
        }
        let (pool, counters) = (&mut resources.pool, self.counters);
        Some(DirectRing { ring, streams, subscription, pool, counters, send_due })
    }

    /// Adds the rings that serve this subscription to `rings`.
    pub fn list(self, subscription: SubscriptionId, rings: &mut Vec<RingId>) {
        self.for_each_ring(|publisher, ring| {
            let id = RingId { publisher, lane: ring.id };
            rings.extend(ring.scope.serves(subscription).then_some(id));
        });
    }

    /// Has the node read every ring again. Returns whether any had been left to a subscription.
    pub fn end(self) -> bool {
        let mut any = false;
        self.for_each_ring(|_, ring| any |= ring.attendance.end());
        any
    }

    fn for_each_ring(self, mut visit: impl FnMut(NodeId, &mut ShmReader)) {
        for &node in &self.inbound.local_publishers {
            let publisher = self.inbound.publishers.get_mut(&node);
            if let Some((session, _)) = publisher.and_then(RemotePublisher::live_session) {
                session.lanes.rings.iter_mut().for_each(|ring| visit(node, ring));
            }
        }
    }
}
