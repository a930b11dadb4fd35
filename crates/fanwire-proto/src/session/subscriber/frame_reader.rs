//! Reads a data lane's frames into the streams, and stops at barriers.

use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::{BarrierId, SessionId};
use crate::delivery::{
    Announcer, DeliveryContext, DeliveryOrder, LaneScope, Messages, Reading, Streams,
};
use crate::lane::rx::{AssemblyResult, FragmentAssembler, MAX_SMALL_MESSAGE, ReadResult};
use crate::peer_repair::ViewAssembler;
use crate::transport::ring::RingReader;
use crate::wire::{BufferFrame, Fragment, Frame};

/// Where a frame lies.
#[derive(Clone, Copy, Debug)]
pub(super) struct FramePlace<'a> {
    pub scope: &'a LaneScope,
    /// The number of its packet or record.
    pub packet: u64,
    /// The longest `max_delay` whose reader has gone past that packet.
    pub overtaken: Option<Duration>,
}

#[derive(Debug)]
pub(super) struct FrameReader {
    order: DeliveryOrder,
    session: SessionId,
    /// The transport that the counters credit with the messages.
    pub transport: Transport,
    /// The last barrier that the reader has reached. It reads no further until that is complete.
    pub reached: BarrierId,
    /// The last packet from which it has read a frame.
    pub last_read: u64,
    pub assembler: FragmentAssembler,
    pub view: ViewAssembler,
}

impl FrameReader {
    pub fn new(
        order: DeliveryOrder,
        transport: Transport,
        (session, reached): (SessionId, BarrierId),
    ) -> Self {
        let (assembler, view) = Default::default();
        Self { order, session, transport, reached, last_read: 0, assembler, view }
    }

    /// Another reader of the same lane, which starts at the same barrier.
    pub fn fork(&self, order: DeliveryOrder) -> Self {
        Self::new(order, self.transport, (self.session, self.reached))
    }

    /// Whether the reader waits for its order group to complete a barrier.
    #[inline]
    pub fn is_at_barrier(&self, scope: &LaneScope) -> bool {
        self.reached > scope.completed
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        frame: Frame<'_>,
        place: FramePlace<'_>,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        let FramePlace { scope, packet, overtaken } = place;
        if self.is_at_barrier(scope) {
            return ReadResult::Blocked;
        }
        self.last_read = packet;
        let reading = Reading { scope, order: self.order, transport: self.transport, overtaken };
        match frame {
            Frame::Run(run) => return streams.deliver(Messages::Run(run), reading, cx),
            Frame::Fragment(fragment) => {
                return self.read_fragment(&fragment, reading, streams, cx);
            }
            Frame::Bind { topic, name } => {
                if !streams.can_bind_topic((topic, name), Announcer::Lane(scope), cx) {
                    return ReadResult::Blocked;
                }
                streams.bind_topic((topic, name), 1, Announcer::Lane(scope), cx);
            }
            Frame::MaxStall { topic, max_stall } => streams.set_max_stall(topic, max_stall),
            Frame::Barrier { barrier, sessions }
                if sessions.iter().any(|id| id == self.session) =>
            {
                self.reached = self.reached.max(barrier);
            }
            Frame::UnknownMessages(header) if self.order == DeliveryOrder::InOrder => {
                streams.skip_to(header.topic, header.end(), |it| scope.serves(it), cx);
            }
            Frame::RegionView(page) if self.order == DeliveryOrder::InOrder => self.view.add(&page),
            _ => {}
        }
        ReadResult::Consumed
    }

    /// Reads a message that lies in a buffer of `ring`. `None` if the writer has taken the buffer
    /// back, which only a reader that is promised nothing can meet.
    #[cold]
    pub fn read_buffer(
        &mut self,
        (frame, ring): (BufferFrame, &dyn RingReader),
        FramePlace { scope, packet, .. }: FramePlace<'_>,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> Option<ReadResult> {
        if self.is_at_barrier(scope) {
            return Some(ReadResult::Blocked);
        }
        self.last_read = packet;
        let BufferFrame { topic, seq, .. } = frame;
        if !streams.wants(topic, scope) {
            return Some(ReadResult::Consumed);
        }
        let (order, transport, mut result) = (self.order, self.transport, None);
        ring.with_buffer(packet, &frame, &mut |data, buffer| {
            let message = Messages::Large { topic, seq, data, buffer: Some(buffer) };
            let reading = Reading { scope, order, transport, overtaken: None };
            result = Some(streams.deliver(message, reading, cx));
        });
        if result.is_none() {
            streams.skip_to(topic, seq + 1, |it| scope.serves(it), cx);
        }
        result
    }

    /// Reads only messages. Barriers and new topics mean nothing to a reader in arrival order.
    pub fn read_messages(
        &mut self,
        frame: Frame<'_>,
        scope: &LaneScope,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) {
        let reading =
            Reading { scope, order: self.order, transport: self.transport, overtaken: None };
        match frame {
            Frame::Run(run) => streams.deliver(Messages::Run(run), reading, cx),
            Frame::Fragment(fragment) => self.read_fragment(&fragment, reading, streams, cx),
            _ => return,
        };
    }

    fn read_fragment(
        &mut self,
        fragment: &Fragment,
        reading: Reading<'_>,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        let is_in_order = self.order == DeliveryOrder::InOrder;
        // A reader that runs ahead must not take memory that the in-order reader may wait for.
        if streams.wants(fragment.topic, reading.scope)
            && (is_in_order || fragment.total <= MAX_SMALL_MESSAGE)
        {
            match self.assembler.add(cx.lane.now, fragment, cx.lane.pool, &cx.budgets.all) {
                AssemblyResult::Incomplete => return ReadResult::Consumed,
                AssemblyResult::Blocked => return ReadResult::Blocked,
                AssemblyResult::Lost if is_in_order => {
                    streams.lose_message(fragment, reading.scope, cx)
                }
                AssemblyResult::Lost => {}
                AssemblyResult::Complete(data) => {
                    let &Fragment { topic, seq, .. } = fragment;
                    let message = Messages::Large { topic, seq, data, buffer: None };
                    let result = streams.deliver(message, reading, cx);
                    if result == ReadResult::Blocked {
                        return result;
                    }
                }
            }
        }
        self.assembler.reset(cx.lane.pool);
        ReadResult::Consumed
    }
}
