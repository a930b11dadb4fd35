//! Reads a data lane's frames into the streams, and stops at barriers.

use crate::base::config::Transport;
use crate::base::ids::{BarrierId, SessionId};
use crate::delivery::{DeliveryContext, DeliveryOrder, Messages, Streams};
use crate::lane::rx::{AssemblyResult, FragmentAssembler, MAX_SMALL_MESSAGE, ReadResult};
use crate::peer_repair::ViewAssembler;
use crate::wire::{Fragment, Frame};

/// How far a session has come.
#[derive(Clone, Copy, Debug)]
pub(super) struct SessionPosition {
    pub session: SessionId,
    /// The last barrier that the session has completed.
    pub barrier: BarrierId,
}

#[derive(Debug)]
pub(super) struct FrameReader {
    order: DeliveryOrder,
    /// The transport that the counters credit with the messages.
    pub transport: Transport,
    /// The last barrier that the reader has reached. It reads no further until that is complete.
    pub reached: BarrierId,
    pub assembler: FragmentAssembler,
    pub view: ViewAssembler,
}

impl FrameReader {
    pub fn new(order: DeliveryOrder, transport: Transport, reached: BarrierId) -> Self {
        let (assembler, view) = Default::default();
        Self { order, transport, reached, assembler, view }
    }

    /// Whether the reader waits for the session to complete a barrier.
    #[inline]
    pub fn is_at_barrier(&self, at: SessionPosition) -> bool {
        self.reached > at.barrier
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        frame: Frame<'_>,
        at: SessionPosition,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        if self.is_at_barrier(at) {
            return ReadResult::Blocked;
        }
        match frame {
            Frame::Run(run) => {
                return streams.deliver(Messages::Run(run), self.order, self.transport, cx);
            }
            Frame::Fragment(fragment) => return self.read_fragment(&fragment, streams, cx),
            Frame::Bind { topic, name } => {
                let version = streams.applied_version();
                if !streams.can_bind_topic((topic, name), version, cx) {
                    return ReadResult::Blocked;
                }
                streams.bind_topic((topic, name), 1, version, cx);
            }
            Frame::Barrier { barrier, sessions } if sessions.iter().any(|id| id == at.session) => {
                self.reached = self.reached.max(barrier);
            }
            Frame::UnknownMessages(header) if self.order == DeliveryOrder::InOrder => {
                streams.skip_to(header.topic, header.end(), cx);
            }
            Frame::RegionView(page) if self.order == DeliveryOrder::InOrder => self.view.add(&page),
            _ => {}
        }
        ReadResult::Consumed
    }

    /// Reads only messages. Barriers and new topics mean nothing to a reader in arrival order.
    pub fn read_messages(
        &mut self,
        frame: Frame<'_>,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) {
        match frame {
            Frame::Run(run) => streams.deliver(Messages::Run(run), self.order, self.transport, cx),
            Frame::Fragment(fragment) => self.read_fragment(&fragment, streams, cx),
            _ => return,
        };
    }

    fn read_fragment(
        &mut self,
        fragment: &Fragment,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> ReadResult {
        let is_in_order = self.order == DeliveryOrder::InOrder;
        // A reader that runs ahead must not take memory that the in-order reader may wait for.
        if streams.wants(fragment.topic) && (is_in_order || fragment.total <= MAX_SMALL_MESSAGE) {
            match self.assembler.add(cx.lane.now, fragment, cx.lane.pool, &cx.budgets.all) {
                AssemblyResult::Incomplete => return ReadResult::Consumed,
                AssemblyResult::Blocked => return ReadResult::Blocked,
                AssemblyResult::Lost if is_in_order => streams.lose_message(fragment, cx),
                AssemblyResult::Lost => {}
                AssemblyResult::Complete(data) => {
                    let &Fragment { topic, seq, .. } = fragment;
                    let message = Messages::Reassembled { topic, seq, data };
                    let result = streams.deliver(message, self.order, self.transport, cx);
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
