//! When a lane's new packets leave: within credit, under the rate limit, and in batches. The pacer
//! also records what delays them, for the latency budget and the subscribers' statistics.

use std::ops::Range;
use std::time::Duration;

use super::packer::Packer;
use super::retransmit_buffer::{MAX_BATCH, RetransmitBuffer};
use super::traffic::SendOutcome;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::limits::MAX_DATAGRAM;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::Telemetry;
use crate::telemetry::stage::Stage;

/// Unsent bytes beyond which publishers are told to wait.
pub(super) const MAX_BACKLOG: usize = 384 << 10;

/// Under a data limit, the backlog also takes no more than this share of a second to send.
const BACKLOGS_PER_SECOND: u64 = 100;

/// How much of a lane is waiting to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Backlog {
    /// Less than a batch.
    Light,
    /// Less than a batch, and all of it new since the last duty cycle. If the node is not run, it
    /// should be told the time, so that the wait can be measured.
    Begun,
    /// A whole batch: the node should be run even if more messages follow.
    Batch,
    /// No more is accepted until some has left.
    Full,
}

/// Whether a partial batch may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flush {
    /// No, since more messages follow.
    No,
    /// Once it has `min_batch` bytes or has waited for `max_batch_delay`.
    WhenDue,
    Now,
}

/// A wait for one receiver's credit.
#[derive(Clone, Copy, Debug)]
pub(super) struct BackPressure {
    pub receiver: NodeId,
    /// The wait has been counted up to here.
    pub since: Time,
    /// No other receiver was near its limit.
    pub is_sole_cause: bool,
}

impl BackPressure {
    pub fn record(self, now: Time, telemetry: &mut Telemetry) {
        let wait = now - self.since;
        telemetry.subscriber_stats.update(self.receiver, |stats| stats.held_back += wait);
        if self.is_sole_cause {
            telemetry.charge(now, self.receiver, 0, wait);
        }
    }
}

/// The new packets that one duty cycle may send.
#[derive(Debug)]
pub(super) struct Batch {
    /// Starts at the first unsent packet. It is empty if nothing may leave.
    pub packets: Range<u64>,
    /// The batch is whole or flushed, so it does not wait for more messages.
    is_due: bool,
    credit: u64,
    /// Where credit and the size of a batch would have ended it, but for the rate limit.
    limit: u64,
}

#[derive(Debug)]
pub(super) struct Pacer {
    /// The size of a full packet on the wire.
    pub packet_bytes: u64,
    /// The packets in a whole batch, and in a full backlog.
    pub batch_packets: u64,
    backlog_packets: u64,
    min_batch_bytes: u64,
    max_batch_delay: Duration,
    flush: Flush,
    /// When a batch that is smaller than `min_batch_bytes` leaves anyway.
    pub batch_due: Time,
    /// What kept the unsent packets back in the last duty cycle.
    pub delayed_by: Stage,
    pub back_pressure: Option<BackPressure>,
    /// A feed has something to send but there is no credit for it, even if no packet is waiting.
    feed_needs_credit: bool,
    /// A feed waits for the packets ahead of it to leave.
    feed_is_behind: bool,
}

impl Pacer {
    pub fn new(
        config: &Config,
        data_limit: Option<u64>,
        packet_bytes: usize,
        min_batch_bytes: usize,
    ) -> Self {
        let packets = |bytes: usize| (bytes / packet_bytes) as u64;
        let backlog = data_limit.map_or(MAX_BACKLOG, |bits_per_second| {
            (bits_per_second / 8 / BACKLOGS_PER_SECOND).min(MAX_BACKLOG as u64) as usize
        });
        Self {
            packet_bytes: packet_bytes as u64,
            batch_packets: packets(MAX_DATAGRAM).min(MAX_BATCH as u64),
            backlog_packets: packets(backlog.max(config.min_batch)) + 1,
            min_batch_bytes: min_batch_bytes as u64,
            max_batch_delay: config.max_batch_delay,
            flush: Flush::No,
            batch_due: Time::NEVER,
            delayed_by: Stage::Batching,
            back_pressure: None,
            feed_needs_credit: false,
            feed_is_behind: false,
        }
    }

    pub fn backlog(&self, buffer: &RetransmitBuffer) -> Backlog {
        match buffer.unsent() {
            unsent if unsent >= self.backlog_packets => Backlog::Full,
            unsent if unsent >= self.batch_packets => Backlog::Batch,
            _ if buffer.has_clock() => Backlog::Light,
            _ => Backlog::Begun,
        }
    }

    #[inline]
    pub fn flush(&mut self, flush: Flush) {
        self.flush = self.flush.max(flush);
    }

    /// Counts each closed packet as full, as all but a few are.
    pub fn unsent_bytes(&self, packer: &Packer, buffer: &RetransmitBuffer) -> u64 {
        buffer.unsent() * self.packet_bytes + packer.len() as u64
    }

    #[inline]
    fn poll_flush(&mut self, now: Time, packer: &Packer, buffer: &RetransmitBuffer) -> bool {
        if self.min_batch_bytes == 0 || self.flush == Flush::Now {
            return self.flush != Flush::No;
        }
        let due = buffer.waiting_since() + self.max_batch_delay;
        let is_large = self.unsent_bytes(packer, buffer) >= self.min_batch_bytes;
        if now >= due || (is_large && self.flush != Flush::No) {
            // The whole batch leaves, however many duty cycles that takes.
            self.flush = Flush::Now;
        } else {
            self.batch_due = due;
        }
        self.flush == Flush::Now
    }

    /// Chooses the packets to send, given the receivers' credit and the bytes that the rate limit
    /// allows. Something must be waiting.
    #[inline]
    pub fn next_batch(
        &mut self,
        now: Time,
        credit: u64,
        allowed_bytes: u64,
        packer: &mut Packer,
        buffer: &mut RetransmitBuffer,
    ) -> Batch {
        buffer.set_clock(now);
        let (first, flush) = (buffer.sent(), self.poll_flush(now, packer, buffer));
        let limit = credit.clamp(first, first + self.batch_packets);
        // The open packet stays open until it can really leave, so a backlog packs tightly.
        if flush && buffer.end() < limit && allowed_bytes > buffer.unsent() * self.packet_bytes {
            packer.close_packet(buffer);
        }
        let is_due = flush || buffer.end() >= limit || buffer.unsent() >= self.backlog_packets;
        let end = if is_due { buffer.end().min(limit) } else { first };
        Batch { packets: buffer.prefix(first..end, allowed_bytes), is_due, credit, limit }
    }

    /// Notes why packets still wait after a batch was sent up to `sent`. `when_full` is the stage
    /// to blame if the transport took only part of the batch.
    #[inline]
    pub fn finish_batch(
        &mut self,
        batch: &Batch,
        sent: u64,
        is_drained: bool,
        when_full: Stage,
        limiter: &mut Limiter,
    ) -> SendOutcome {
        let any = sent > batch.packets.start;
        if is_drained {
            return SendOutcome {
                any,
                more: std::mem::take(&mut self.feed_is_behind),
                ..SendOutcome::default()
            };
        }
        self.delayed_by = if sent < batch.packets.end {
            when_full
        } else if sent >= batch.credit {
            Stage::Pace
        } else if batch.is_due && sent < batch.limit {
            limiter.want();
            Stage::RateLimit
        } else {
            // A whole batch has left, or the rest waits to become one. The earlier cause stands.
            return SendOutcome { any, more: any, ..SendOutcome::default() };
        };
        SendOutcome { any, more: false, ..SendOutcome::default() }
    }

    /// Ends a duty cycle, and returns whether a packet or a feed is waiting for credit.
    #[inline]
    pub fn finish_cycle(&mut self, is_drained: bool, is_out_of_credit: bool) -> bool {
        if is_drained {
            (self.flush, self.delayed_by) = (Flush::No, Stage::Batching);
        }
        self.feed_needs_credit &= is_out_of_credit;
        is_out_of_credit && (self.feed_needs_credit || !is_drained)
    }

    /// A feed was put off for lack of credit. If `is_behind`, packets are waiting ahead of it too.
    pub fn on_feed_without_credit(&mut self, is_behind: bool) {
        self.feed_needs_credit = true;
        self.feed_is_behind |= is_behind;
    }

    /// Whether the next batch has room for a feed's message. If not, the duty cycle that drains the
    /// lane reports that more can be sent.
    pub fn admits_feed(&mut self, buffer: &RetransmitBuffer) -> bool {
        self.feed_is_behind =
            self.delayed_by == Stage::SocketQueue || buffer.unsent() >= self.batch_packets;
        !self.feed_is_behind
    }
}
