//! Reads a shared lane's frames into the streams, stopping at cuts.

use std::net::SocketAddr;

use super::Context;
use super::lane::{Lane, Reading};
use super::messages::Messages;
use super::reassembly::{Assembled, Reassembly};
use super::streams::Streams;
use crate::ids::{CutId, SessionId};
use crate::io::Via;
use crate::wire::{Fragment, Frame};

/// A shared lane that this node follows.
#[derive(Debug)]
pub(super) struct Followed {
    pub lane: Lane,
    pub reader: Reader,
}

/// How far a session has come.
#[derive(Clone, Copy, Debug)]
pub(super) struct Position {
    pub session: SessionId,
    /// The last cut that it completed.
    pub cut: CutId,
}

#[derive(Debug)]
pub(super) struct Reader {
    /// `None` if the lane comes by unicast.
    pub group: Option<SocketAddr>,
    /// The last cut that the lane has reached. It goes no further until that is complete.
    pub reached: CutId,
    pub reassembly: Reassembly,
}

impl Reader {
    #[inline]
    pub fn read(
        &mut self,
        frame: Frame<'_>,
        at: Position,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> Reading {
        if self.reached > at.cut {
            return Reading::Wait;
        }
        match frame {
            Frame::Run(run) => return streams.deliver(Messages::Run(run), self.via(), cx),
            Frame::Fragment(fragment) => return self.read_fragment(&fragment, streams, cx),
            Frame::Bind { topic, name } => streams.learn(topic, name, 1, streams.honoured, cx),
            Frame::Cut { cut, sessions } if sessions.iter().any(|id| id == at.session) => {
                self.reached = self.reached.max(cut);
            }
            _ => {}
        }
        Reading::Taken
    }

    fn via(&self) -> Via {
        if self.group.is_some() { Via::Multicast } else { Via::Unicast }
    }

    fn read_fragment(
        &mut self,
        part: &Fragment,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> Reading {
        let via = self.via();
        let reading = match streams
            .wants(part.topic)
            .then(|| self.reassembly.add(cx.now, part, cx.pool))
        {
            None => Reading::Taken,
            Some(Assembled::NotYet) => return Reading::Taken,
            Some(Assembled::NoMemory) => Reading::Wait,
            Some(Assembled::Whole(data)) => {
                streams.deliver(Messages::One { topic: part.topic, seq: part.seq, data }, via, cx)
            }
        };
        if reading == Reading::Taken {
            self.reassembly.finish(cx.pool);
        }
        reading
    }
}

impl Followed {
    pub fn is_at_cut(&self, at: Position) -> bool {
        self.reader.reached > at.cut
    }

    /// It has a frame that a queue, or memory, has no room for.
    pub fn is_blocked(&self, at: Position) -> bool {
        self.lane.held && !self.is_at_cut(at)
    }

    /// With `salvage`, it also reads on past gaps.
    pub fn read_stored(
        &mut self,
        at: Position,
        salvage: bool,
        streams: &mut Streams,
        cx: &mut Context,
    ) {
        loop {
            self.lane.read_stored(cx, |frame, cx| self.reader.read(frame, at, streams, cx));
            if !(salvage && self.lane.skip_gap(cx.pool)) {
                return;
            }
        }
    }

    pub fn discard(mut self, cx: &mut Context) {
        self.reader.reassembly.finish(cx.pool);
        self.lane.discard(cx.pool);
        cx.groups.leave(self.reader.group);
    }
}
