//! Reads a lane past its gaps, for subscriptions that wait only so long for a repair.

use std::time::Duration;

use crate::base::time::Time;
use crate::delivery::{DeliveryContext, DeliveryOrder, LaneScope, Streams};
use crate::lane::rx::{LaneReceiver, REORDER_LIMIT, ReadResult};
use crate::session::subscriber::frame_reader::{FramePlace, FrameReader};
use crate::wire::Frames;

/// Reads stored packets ahead of the in-order reader, for the subscriptions with one `max_delay`.
#[derive(Debug)]
pub(super) struct GapSkipReader {
    pub max_delay: Duration,
    pub reader: FrameReader,
    /// The number of the next packet to be read.
    next: u64,
}

impl GapSkipReader {
    pub fn new(max_delay: Duration, in_order: &FrameReader) -> Self {
        Self { max_delay, reader: in_order.fork(DeliveryOrder::MaxDelay(max_delay)), next: 0 }
    }

    /// The longest `max_delay` whose reader has read all of this packet, or some of a later one.
    #[inline]
    pub fn overtaking(readers: &[Self], packet: u64) -> Option<Duration> {
        let is_past = |it: &&Self| it.reader.last_read >= packet && it.next > packet;
        readers.iter().rfind(is_past).map(|it| it.max_delay)
    }

    /// Reads up to the first gap that is younger than `max_delay`, and returns when that expires.
    pub fn read(
        &mut self,
        lane: &LaneReceiver,
        scope: &LaneScope,
        streams: &mut Streams,
        cx: &mut DeliveryContext,
    ) -> Time {
        self.next = self.next.max(lane.next());
        while self.next < lane.gaps().high_water_mark().min(lane.next() + REORDER_LIMIT) {
            if let Some(frames) = lane.stored(self.next) {
                let place = FramePlace { scope, packet: self.next, overtaken: None };
                let is_blocked =
                    |frame| self.reader.read(frame, place, streams, cx) == ReadResult::Blocked;
                if Frames(frames).any(is_blocked) {
                    return Time::NEVER;
                }
            } else if let Some(gap) = lane.gaps().containing(self.next) {
                let expiry = gap.detected_at + self.max_delay;
                if cx.lane.now < expiry {
                    return expiry;
                }
                self.next = gap.range.end - 1;
            }
            self.next += 1;
        }
        Time::NEVER
    }
}
