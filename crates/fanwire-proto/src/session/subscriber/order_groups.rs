//! Reads the control lane once for each order group, so that a barrier which waits in one group
//! keeps no other waiting (wire format, "Barriers").

use super::assignments::Assignments;
use super::context::SessionContext;
use super::lane_set::LaneSet;
use crate::base::ids::{BarrierId, LaneId, SessionId, SubscriptionId, Version};
use crate::delivery::{Announcer, DeliveryContext, EndReason, LaneScope, Streams, TopicListing};
use crate::lane::rx::{LaneReceiver, ReadResult, RxPath, read_frames};
use crate::wire::{Begin, Frame, Frames, Retained};

/// What a barrier's frames act on.
pub(super) struct BarrierTarget<'a> {
    pub lanes: &'a mut LaneSet,
    pub streams: &'a mut Streams,
    pub path: &'a RxPath,
}

/// What the control frames up to some place have brought about.
#[derive(Clone, Copy, Debug, Default)]
struct Progress {
    /// The last barrier that is complete.
    completed: BarrierId,
    /// The last version of the patterns that this session has matched against every topic.
    applied: Option<Version>,
    /// The last End frame, and the barrier that it followed.
    end: Option<(BarrierId, EndReason)>,
}

/// A place in the control lane.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cursor {
    packet: u64,
    offset: usize,
}

/// One order group's way through the control lane.
#[derive(Debug, Default)]
struct GroupReader {
    id: u8,
    cursor: Cursor,
    progress: Progress,
    /// The barrier that is under way, or else the last one.
    begun: Begin,
    /// The group that the frames at the cursor are for.
    addressed: u8,
    assignments: Assignments,
}

/// The order groups in which a session has had a lane or a topic.
#[derive(Debug)]
pub(super) struct OrderGroups {
    session: SessionId,
    /// The first is that of group 0, which has the topics with the publisher's own policy.
    readers: Vec<GroupReader>,
    /// The progress that all groups have made.
    settled: Progress,
}

impl OrderGroups {
    pub fn new(session: SessionId) -> Self {
        Self { session, readers: vec![GroupReader::default()], settled: Progress::default() }
    }

    /// The last barrier that is complete in every group.
    pub fn completed(&self) -> BarrierId {
        self.settled.completed
    }

    /// A packet that names the group has arrived. A new group has no frame in an earlier packet, so
    /// its reader can start where another is.
    pub fn on_named(&mut self, id: u8) {
        if self.readers.iter().all(|reader| reader.id != id) {
            let GroupReader { cursor, progress, begun, addressed, .. } = self.readers[0];
            let assignments = Assignments::default();
            self.readers.push(GroupReader { id, cursor, progress, begun, addressed, assignments });
        }
    }

    /// Lets each group apply the stored frames as far as it can, and frees the packets that all
    /// groups have read.
    pub fn read(
        &mut self,
        control: &mut LaneReceiver,
        mut target: BarrierTarget<'_>,
        cx: &mut SessionContext,
    ) {
        // A group that moves on reads every lane, and so can bring another group to its barrier.
        let mut has_moved = true;
        while std::mem::take(&mut has_moved) {
            for reader in &mut self.readers {
                has_moved |= reader.read(control, &mut target, cx);
            }
        }
        let Some(last) = self.readers.iter().min_by_key(|reader| reader.cursor) else { return };
        let (cursor, progress) = (last.cursor, last.progress);
        control.read_stored(cx, |packet, _, _| match packet < cursor.packet {
            true => ReadResult::Consumed,
            false => ReadResult::Blocked,
        });
        self.settle(progress, target, &mut cx.delivery);
    }

    /// Does what had to wait for every group.
    fn settle(&mut self, progress: Progress, target: BarrierTarget<'_>, cx: &mut DeliveryContext) {
        let BarrierTarget { lanes, streams, .. } = target;
        let before = std::mem::replace(&mut self.settled, progress);
        if progress.completed > before.completed {
            lanes.on_barrier_settled(progress.completed);
            if before.applied.is_none() && progress.applied.is_some() {
                // The session has offered again whatever remains of earlier sessions' replays.
                let control_lane = self.session.control_lane();
                streams.give_up_replays(|lane| lane < control_lane, cx);
            }
            progress.applied.into_iter().for_each(|version| streams.on_applied(version));
        }
        if let Some((_, reason)) = progress.end.filter(|_| progress.end != before.end) {
            streams.end(reason, cx);
        }
    }
}

impl GroupReader {
    /// Returns whether the cursor has moved.
    fn read(
        &mut self,
        control: &LaneReceiver,
        target: &mut BarrierTarget<'_>,
        cx: &mut SessionContext,
    ) -> bool {
        // The lane steps over a packet with no frames as soon as it arrives.
        let Cursor { mut packet, mut offset } =
            self.cursor.max(Cursor { packet: control.next(), offset: 0 });
        while let Some(frames) = control.stored(packet)
            && read_frames(Frames(frames), &mut offset, |frame| self.apply(frame, target, cx))
                == ReadResult::Consumed
        {
            packet += 1;
        }
        let cursor = Cursor { packet, offset };
        std::mem::replace(&mut self.cursor, cursor) != cursor
    }

    fn apply(
        &mut self,
        frame: Frame<'_>,
        target: &mut BarrierTarget<'_>,
        cx: &mut SessionContext,
    ) -> ReadResult {
        match frame {
            Frame::Begin(begin) => {
                (self.begun, self.addressed) = (begin, 0);
                self.assignments.on_barrier_begun();
            }
            Frame::OrderGroup(id) => self.addressed = id,
            Frame::Resume => self.complete_barrier(target, cx),
            Frame::End { aborted } => {
                let reason = if aborted { EndReason::Aborted } else { EndReason::Closed };
                self.progress.end = Some((self.progress.completed, reason));
            }
            // Requests and live objects, which direct messages answer, are in group 0.
            Frame::Direct(fragment) if self.id == 0 => {
                cx.delivery.sink.take_direct(target.streams.publisher, fragment)
            }
            _ if self.addressed == self.id => return self.apply_own(frame, target, cx),
            _ => {}
        }
        ReadResult::Consumed
    }

    /// Applies a frame that is about a lane or a topic of this group.
    fn apply_own(
        &mut self,
        frame: Frame<'_>,
        BarrierTarget { lanes, streams, path }: &mut BarrierTarget<'_>,
        cx: &mut SessionContext,
    ) -> ReadResult {
        let Begin { barrier, since, version, .. } = self.begun;
        let applied = streams.applied_in(self.id).max(self.progress.applied.unwrap_or_default());
        let listing = TopicListing { since, version, applied };
        let announcer = Announcer::Barrier(listing);
        let scope = |pace, shared| LaneScope::new(pace, shared, self.id, self.progress.completed);
        match frame {
            Frame::Await { lane, packet } if lanes.scope_of(lane).is_some() => {
                if !lanes.read_to_barrier(lane, (barrier, packet), streams, cx) {
                    return ReadResult::Blocked;
                }
                self.assignments.on_awaited(lane, packet);
            }
            Frame::Assign { subscription, from, to } => {
                self.assign(subscription, [from, to], lanes, &cx.delivery)
            }
            Frame::Leave { lane } => {
                self.assignments.on_leave(lane);
                lanes.leave(lane, barrier, cx);
            }
            Frame::Join { lane, first, ring: true, pace, shared, .. } => {
                return lanes.join_ring(lane, scope(pace, shared), first, barrier);
            }
            Frame::Join { lane, first, group, members, direct, pace, shared, .. } => {
                let lane = (LaneReceiver::data(lane, first, members, path), scope(pace, shared));
                lanes.join(lane, group, direct, barrier, path, cx);
            }
            Frame::Topic { topic, name, .. } | Frame::Retained(Retained { topic, name, .. })
                if !streams.can_bind_topic((topic, name), announcer, &cx.delivery) =>
            {
                return ReadResult::Blocked;
            }
            Frame::Topic { topic, next, name } => {
                // The data lanes may have dropped later messages of a missed topic while it was
                // unknown, and only another snapshot can account for those.
                let was_missed =
                    streams.bind_topic((topic, name), next, announcer, &mut cx.delivery);
                if was_missed {
                    lanes.count_skip();
                }
            }
            Frame::MaxStall { topic, max_stall } => streams.set_max_stall(topic, max_stall),
            Frame::Retained(offer) => {
                lanes.replays.on_offer(&offer, (barrier, listing), path, streams, &mut cx.delivery)
            }
            _ => {}
        }
        ReadResult::Consumed
    }

    fn assign(
        &mut self,
        subscription: SubscriptionId,
        [from, to]: [LaneId; 2],
        lanes: &mut LaneSet,
        cx: &DeliveryContext,
    ) {
        lanes.scope_of(from).into_iter().for_each(|scope| scope.remove(subscription));
        let is_wanted = cx.subscriptions.contains(subscription) && lanes.scope_of(to).is_some();
        let to = if is_wanted { to } else { LaneId::NONE };
        let last_read = lanes.last_read(from, cx.subscriptions.options(subscription).max_delay);
        if self.assignments.on_move(subscription, [from, to], last_read) {
            lanes.scope_of(to).into_iter().for_each(|scope| scope.add(subscription));
        } else {
            lanes.count_skip();
        }
    }

    fn complete_barrier(&mut self, target: &mut BarrierTarget<'_>, cx: &mut SessionContext) {
        let BarrierTarget { lanes, streams, .. } = target;
        let Begin { barrier, version, partial, snapshot, .. } = self.begun;
        self.progress.completed = self.progress.completed.max(barrier);
        self.progress.applied = self.progress.applied.max((!partial).then_some(version));
        streams.on_applied_in(self.id, self.progress.applied.unwrap_or_default());
        if snapshot {
            for (lane, subscription) in self.assignments.on_snapshot() {
                lanes.scope_of(lane).into_iter().for_each(|scope| scope.add(subscription));
                // Only another snapshot can account for what the lane has passed since this one.
                lanes.count_skip();
            }
        }
        lanes.resume(self.id, self.begun);
        lanes.read_stored(streams, cx);
    }
}
