//! Lets an application write one topic's messages into a ring with no look-up and no duty cycle.

use super::data_plane::DataPlane;
use crate::base::ids::TopicId;
use crate::lane::tx::{DataLane, LeaseRefusal, RecordWriter, footprint};
use crate::routing::{LaneSlot, Router};
use crate::transport::ring::RingWriter;
use crate::wire::copy_message;

/// A ring and a topic's numbering, taken out of their node. Nothing else may be asked of the node
/// until the lease has been given back.
#[derive(Debug)]
#[must_use]
pub struct RingLease<R> {
    records: RecordWriter<R>,
    topic: TopicId,
    next_seq: u64,
    /// No other lane holds anything that a flush would send.
    flushes_all: bool,
    slot: LaneSlot,
    records_before: u64,
    /// The length of the first message, by which the topic's load is estimated.
    first_len: usize,
}

impl<R: RingWriter> RingLease<R> {
    /// Publishes a message that a later one will flush. Returns false, having published nothing, if
    /// the message needs another lease.
    #[inline(always)]
    pub fn publish_more(&mut self, topic: TopicId, data: &[u8]) -> bool {
        if topic != self.topic {
            return false;
        }
        let Some(room) = self.records.append(data.len()) else {
            return self.start_run_out_of_line(topic, data);
        };
        copy_message(room, data);
        self.next_seq += 1;
        true
    }

    /// As [`publish_more`](Self::publish_more), and shows the message to the readers.
    #[inline(always)]
    pub fn publish(&mut self, topic: TopicId, data: &[u8]) -> bool {
        self.flushes_all && self.start_run(topic, data) && self.records.commit()
    }

    /// Shows the readers what has been published. Returns whether that was all that was waiting.
    pub fn flush(&mut self) -> bool {
        self.records.commit();
        self.flushes_all
    }

    #[inline(never)]
    fn start_run_out_of_line(&mut self, topic: TopicId, data: &[u8]) -> bool {
        self.start_run(topic, data)
    }

    #[inline(always)]
    fn start_run(&mut self, topic: TopicId, data: &[u8]) -> bool {
        let Some(bytes) = footprint(data.len()).filter(|_| topic == self.topic) else {
            return false;
        };
        if !self.records.can_add(bytes) {
            self.flush();
        }
        let Some(room) = self.records.start_run(topic, self.next_seq, data.len()) else {
            return false;
        };
        copy_message(room, data);
        self.next_seq += 1;
        true
    }
}

impl DataPlane {
    /// Leases the ring that is a topic's only lane, with room for a message of `len` bytes. Unless
    /// `more_follows`, the lease is refused while another lane waits for a flush.
    #[inline]
    pub fn lease_ring<R: RingWriter>(
        &mut self,
        topic: TopicId,
        len: usize,
        more_follows: bool,
    ) -> Result<RingLease<R>, LeaseRefusal> {
        let is_retained = self.history.as_ref().is_some_and(|it| it.has_room(topic).is_some());
        let is_open = !self.is_closed() && !self.join_delay.is_running();
        let Router { topics, lanes, .. } = &mut self.router;
        let (&mut next_seq, set) = topics.route(topic);
        let (&[slot], false) = (&set.lanes[..], is_retained) else {
            return Err(LeaseRefusal::NotRingOnly);
        };
        let flushes_all =
            !more_follows && lanes.slots().all(|(other, lane)| other == slot || lane.is_drained());
        let Some(DataLane::Ring(lane)) = lanes.get_mut(slot) else {
            return Err(LeaseRefusal::NotRingOnly);
        };
        if !is_open || set.is_held || !(more_follows || flushes_all) {
            return Err(LeaseRefusal::NotNow);
        }
        let mut records = lane.lease(len)?;
        records.prepare_for(topic, next_seq);
        let records_before = records.written.packets;
        Ok(RingLease {
            records,
            topic,
            next_seq,
            flushes_all,
            slot,
            records_before,
            first_len: len,
        })
    }

    /// Returns how many messages were published under the lease.
    #[inline]
    pub fn end_lease<R: RingWriter>(&mut self, lease: RingLease<R>) -> u64 {
        let RingLease { records, topic, next_seq, slot, records_before, first_len, .. } = lease;
        let Router { topics, lanes, .. } = &mut self.router;
        if let Some(DataLane::Ring(lane)) = lanes.get_mut(slot) {
            let count = records.written.packets - records_before;
            lane.end_lease(records.into_any(), count);
        }
        let first_seq = std::mem::replace(topics.route(topic).0, next_seq);
        topics.weigh(topic, first_len);
        next_seq - first_seq
    }
}
