//! Reads a data lane's frames into the streams, stopping at cuts.

use super::Context;
use crate::base::config::Transport;
use crate::base::ids::{BarrierId, SessionId};
use crate::delivery::messages::Messages;
use crate::delivery::{DeliveryOrder, Streams};
use crate::lane::rx::ReadResult;
use crate::lane::rx::reassembly::{AssemblyResult, FragmentAssembler, SMALL};
use crate::peer_repair::ViewAssembler;
use crate::wire::{Fragment, Frame};

/// How far a session has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SessionPosition {
    pub session: SessionId,
    /// The last cut that it completed.
    pub barrier: BarrierId,
}

#[derive(Debug)]
pub(crate) struct FrameReader {
    serves: DeliveryOrder,
    pub via: Transport,
    /// The last cut that it has reached. It goes no further until that is complete.
    pub reached: BarrierId,
    pub reassembly: FragmentAssembler,
    pub view: ViewAssembler,
}

impl FrameReader {
    pub fn new(serves: DeliveryOrder, via: Transport, reached: BarrierId) -> Self {
        Self {
            serves,
            via,
            reached,
            reassembly: FragmentAssembler::default(),
            view: ViewAssembler::default(),
        }
    }

    #[inline(always)]
    pub fn read(
        &mut self,
        frame: Frame<'_>,
        at: SessionPosition,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> ReadResult {
        if self.reached > at.barrier {
            return ReadResult::Wait;
        }
        match frame {
            Frame::Run(run) => {
                return streams.deliver(Messages::Run(run), self.serves, self.via, cx);
            }
            Frame::Fragment(fragment) => return self.read_fragment(&fragment, streams, cx),
            Frame::Bind { topic, name } => {
                if !streams.may_learn((topic, name), streams.applied_version, cx) {
                    return ReadResult::Wait;
                }
                streams.learn(topic, name, 1, streams.applied_version, cx);
            }
            Frame::Barrier { barrier, sessions } if sessions.iter().any(|id| id == at.session) => {
                self.reached = self.reached.max(barrier);
            }
            Frame::UnknownMessages(header) if self.serves == DeliveryOrder::All => {
                streams.pass(header.topic, header.end(), cx);
            }
            Frame::View(page) if self.serves == DeliveryOrder::All => self.view.add(&page),
            _ => {}
        }
        ReadResult::Taken
    }

    /// For a reader that takes packets in any order, to which cuts and new topics mean nothing.
    pub fn read_messages(&mut self, frame: Frame<'_>, streams: &mut Streams, cx: &mut Context) {
        match frame {
            Frame::Run(run) => streams.deliver(Messages::Run(run), self.serves, self.via, cx),
            Frame::Fragment(fragment) => self.read_fragment(&fragment, streams, cx),
            _ => return,
        };
    }

    fn read_fragment(
        &mut self,
        part: &Fragment,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> ReadResult {
        // A reader that runs ahead must not take memory that the main one may have to wait for.
        let wanted =
            streams.wants(part.topic) && (self.serves == DeliveryOrder::All || part.total <= SMALL);
        let assembled = wanted.then(|| self.reassembly.add(cx.now, part, cx.pool, &cx.budgets.all));
        let reading = match assembled {
            None => ReadResult::Taken,
            Some(AssemblyResult::NotYet) => return ReadResult::Taken,
            Some(AssemblyResult::Wait) => ReadResult::Wait,
            Some(AssemblyResult::Lost) => {
                if self.serves == DeliveryOrder::All {
                    streams.lose_message(part, cx);
                }
                ReadResult::Taken
            }
            Some(AssemblyResult::Whole(data)) => {
                let message = Messages::One { topic: part.topic, seq: part.seq, data };
                streams.deliver(message, self.serves, self.via, cx)
            }
        };
        if reading == ReadResult::Taken {
            self.reassembly.finish(cx.pool);
        }
        reading
    }
}
