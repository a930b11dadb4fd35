//! A shared lane that this node follows, with its readers.
//!
//! The main reader goes through the packets in order, for every subscription. Others read ahead of
//! it for those that do not wait at a gap: one for arrival order, and a scout for each limit on
//! delay. Message numbers make it harmless for several to offer the same message.

use std::net::SocketAddr;
use std::time::Duration;

use super::Context;
use super::lane::{Lane, Path, Reading};
use super::reader::{Position, Reader};
use super::streams::{Serves, Streams};
use crate::ids::CutId;
use crate::io::Via;
use crate::time::Time;
use crate::wire::{Data, Frames};

#[derive(Debug)]
struct Scout {
    delay: Duration,
    next: u64,
    reader: Reader,
}

#[derive(Debug)]
pub(super) struct Followed {
    pub lane: Lane,
    /// `None` if the lane comes by unicast.
    group: Option<SocketAddr>,
    main: Reader,
    eager: Reader,
    scouts: Vec<Scout>,
}

impl Followed {
    /// The lane is not read until `cut` is complete.
    pub fn join(lane: Lane, group: Option<SocketAddr>, cut: CutId, cx: &mut Context) -> Self {
        cx.groups.join(group);
        let via = if group.is_some() { Via::Multicast } else { Via::Unicast };
        let (main, eager) =
            (Reader::new(Serves::All, via, cut), Reader::new(Serves::Arrival, via, cut));
        Self { lane, group, main, eager, scouts: Vec::new() }
    }

    /// The last cut that the lane has reached. It goes no further until that is complete.
    pub fn reached(&self) -> CutId {
        self.main.reached
    }

    pub fn is_at_cut(&self, at: Position) -> bool {
        self.main.reached > at.cut
    }

    /// It has a frame that a queue, or memory, has no room for.
    pub fn is_blocked(&self, at: Position) -> bool {
        self.lane.held && !self.is_at_cut(at)
    }

    /// Returns whether the packet was the one that the lane was waiting for.
    #[inline]
    pub fn on_data(
        &mut self,
        data: &Data<'_>,
        via: Via,
        path: &mut Path,
        at: Position,
        streams: &mut Streams,
        cx: &mut Context,
    ) -> bool {
        if !self.lane.admit(data, via, path, cx) {
            return false;
        }
        let is_next = data.number == self.lane.next();
        self.lane.read_or_store(data, path, cx, |frame, cx| self.main.read(frame, at, streams, cx));
        // Behind a full queue, reading ahead would only let new messages overtake old ones.
        if !is_next && !self.is_blocked(at) && cx.subscriptions.any_arrival() {
            data.frames.for_each(|frame| self.eager.read_messages(frame, streams, cx));
        }
        is_next
    }

    pub fn read_stored(&mut self, at: Position, streams: &mut Streams, cx: &mut Context) {
        loop {
            self.lane.read_stored(cx, |frame, cx| self.main.read(frame, at, streams, cx));
            if !self.lane.step_over_given_up(cx.pool) {
                return;
            }
            self.main.reassembly.finish(cx.pool);
        }
    }

    /// Reads past the gaps that have been waited for long enough, for each subscription that has
    /// a limit. Returns when the next wait ends.
    pub fn scout(&mut self, at: Position, streams: &mut Streams, cx: &mut Context) -> Time {
        let delays = cx.subscriptions.scouted_delays();
        if !self.scouts.iter().map(|scout| scout.delay).eq(delays.iter().copied()) {
            let reader =
                |delay| Reader::new(Serves::Delay(delay), self.main.via, self.main.reached);
            self.scouts = delays
                .iter()
                .map(|&delay| Scout { delay, next: 0, reader: reader(delay) })
                .collect();
        }
        let mut due = Time::NEVER;
        for scout in &mut self.scouts {
            scout.reader.reached = scout.reader.reached.max(self.main.reached);
            due = due.min(scout.run(&self.lane, at, streams, cx));
        }
        due
    }

    pub fn tidy(&mut self) {
        self.main.reassembly.tidy();
    }

    pub fn discard(mut self, cx: &mut Context) {
        self.main.reassembly.finish(cx.pool);
        self.lane.discard(cx.pool);
        cx.groups.leave(self.group);
    }
}

impl Scout {
    fn run(&mut self, lane: &Lane, at: Position, streams: &mut Streams, cx: &mut Context) -> Time {
        self.next = self.next.max(lane.next());
        while self.next < lane.horizon() {
            if let Some(frames) = lane.stored(self.next) {
                let mut read = Frames(frames).map(|frame| self.reader.read(frame, at, streams, cx));
                if read.any(|reading| reading == Reading::Wait) {
                    return Time::NEVER;
                }
            } else if let Some((end, opened)) = lane.gap_at(self.next) {
                if cx.now < opened + self.delay {
                    return opened + self.delay;
                }
                self.next = end - 1;
            }
            self.next += 1;
        }
        Time::NEVER
    }
}
