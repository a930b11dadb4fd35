//! When a lane's new packets leave: by credit, under the data limit, and in batches.

use std::time::Duration;

use super::flow_control::FlowControlState;
use super::{Lane, Sent};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::telemetry::stage::Stage;
use crate::transport::TxContext;

/// A feed waits until a ring could take a message of this length.
const FEED_ROOM: usize = 1 << 10;

/// Whether a batch that is not whole may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Flush {
    /// More follows.
    No,
    /// Once it is large or old enough.
    WhenRipe,
    Now,
}

/// A wait for one member's credit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BackPressure {
    member: NodeId,
    /// The wait has been counted up to here.
    since: Time,
    /// No other member was near its limit.
    alone: bool,
}

#[derive(Debug)]
pub(crate) struct Pacing {
    flush: Flush,
    pub datagram: u64,
    min_batch: u64,
    max_batch_delay: Duration,
    /// When the batch that is too small leaves anyway.
    pub batch_due: Time,
    /// What kept the waiting packets back on the last turn.
    cause: Stage,
    pub held_by: Option<BackPressure>,
    /// A feed has something to send, though nothing is waiting.
    wanted: bool,
    /// A feed waits for the packets ahead of it to leave.
    feed_is_behind: bool,
}

impl Pacing {
    pub fn new(config: &Config, overhead: usize, shared: bool) -> Self {
        Self {
            flush: Flush::No,
            datagram: (config.datagram + overhead) as u64,
            min_batch: if shared { config.min_batch as u64 } else { 0 },
            max_batch_delay: config.max_batch_delay,
            batch_due: Time::NEVER,
            cause: Stage::Batching,
            held_by: None,
            wanted: false,
            feed_is_behind: false,
        }
    }
}

impl Lane {
    #[inline]
    pub fn flush(&mut self) {
        self.commit_record();
        self.pacing.flush = self.pacing.flush.max(Flush::WhenRipe);
    }

    pub fn flush_now(&mut self) {
        self.commit_record();
        self.pacing.flush = Flush::Now;
    }

    /// Counts each sealed packet as full, as all but a few are.
    fn unsent_bytes(&self) -> u64 {
        self.window.unsent() * self.pacing.datagram + self.packer.len() as u64
    }

    /// The bytes that may start to leave on each of the lane's routes.
    #[inline]
    fn allowance(&self, now: Time, summary: FlowControlState, limiter: &Limiter) -> u64 {
        let all = limiter.allowance(now);
        if summary.any_unicast { all.div_ceil(self.copies(summary)) } else { all }
    }

    /// Whether another message would leave in the next send. If not, the lane sees to it that the
    /// node is run when one would.
    pub fn can_send_more(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        let summary = self.summary();
        let ring_is_full = self.is_ring() && (self.is_full_for(FEED_ROOM) || self.is_starved());
        if self.window.end() >= summary.credit || ring_is_full {
            self.pacing.wanted = true;
            self.pacing.feed_is_behind |= ring_is_full && !self.is_drained();
            return false;
        }
        if self.allowance(now, summary, limiter) <= self.unsent_bytes() {
            limiter.want();
            return false;
        }
        self.pacing.feed_is_behind =
            self.pacing.cause == Stage::SocketQueue || self.window.unsent() >= self.batch;
        !self.pacing.feed_is_behind
    }

    #[inline]
    fn may_flush(&mut self, now: Time) -> bool {
        if self.pacing.min_batch == 0 || self.pacing.flush == Flush::Now {
            return self.pacing.flush != Flush::No;
        }
        // A batch that has ripened leaves whole, however many turns that takes.
        let due = self.window.waiting_since() + self.pacing.max_batch_delay;
        let large = self.unsent_bytes() >= self.pacing.min_batch;
        if now >= due || (large && self.pacing.flush != Flush::No) {
            self.flush_now();
        } else {
            self.pacing.batch_due = due;
        }
        self.pacing.flush == Flush::Now
    }

    /// Sends one batch of new packets.
    #[inline]
    pub fn send_data(
        &mut self,
        now: Time,
        limiter: &mut Limiter,
        pool: &mut Pool,
        tx: &mut TxContext<'_>,
    ) -> Sent {
        let summary = self.summary();
        if let Some(holdup) = self.pacing.held_by.take().filter(|_| self.shared) {
            let (member, held) = (holdup.member, now - holdup.since);
            tx.telemetry.subscriber_stats.update(member, |stats| stats.held_back += held);
            if holdup.alone {
                tx.telemetry.charge(now, member, 0, held);
            }
        }
        self.pacing.batch_due = Time::NEVER;
        let mut sent = Sent::default();
        let (mut more, held) =
            if self.lagging { self.catch_up(now, false, limiter, tx) } else { (false, None) };
        if let Some(cause) = held {
            self.pacing.cause = cause;
        } else if !self.is_drained() && !self.has_open_record() {
            sent = self.send_batch(now, summary, limiter, tx);
            if sent.any && self.lagging {
                more = self.catch_up(now, true, limiter, tx).0;
            }
        }
        sent.more |= more;
        let drained = self.is_drained();
        if drained {
            (self.pacing.flush, self.pacing.cause) = (Flush::No, Stage::Batching);
            self.window.stop_dating();
        }
        let starved = self.is_starved();
        let out_of_credit = self.window.sent >= summary.credit || starved;
        self.pacing.wanted &= out_of_credit;
        if out_of_credit && (self.pacing.wanted || !drained || starved) {
            let alone =
                if starved { self.one_reader_lags(summary) } else { summary.pacemaker_lags };
            self.pacing.held_by =
                summary.limiting_receiver.map(|member| BackPressure { member, since: now, alone });
            self.pulse.keep_running(now);
        }
        self.trim(self.retained, pool);
        sent
    }

    /// Whether the ring has refused something, and its readers have made no room since.
    #[inline]
    fn is_starved(&mut self) -> bool {
        if !self.outlet.as_ref().is_some_and(|outlet| outlet.starved) {
            return false;
        }
        let needs = self.needs();
        self.outlet.as_mut().is_some_and(|outlet| outlet.is_still_starved(needs))
    }

    /// Whether a run would find nothing new: a full ring must be timed, and may be outrun.
    #[inline]
    pub fn is_idle(&self) -> bool {
        let starved = self.outlet.as_ref().is_some_and(|outlet| outlet.starved);
        self.is_drained() && (!starved || self.pacing.held_by.is_some())
    }

    /// Whether its best member has room for more, and was not merely passed over.
    pub fn keeps_up(&mut self) -> bool {
        let summary = self.summary();
        summary.limiting_receiver.is_some()
            && self.pacing.held_by.is_none()
            && self.seats.iter().any(|seat| seat.is_binding() && seat.received >= self.skip_slow)
    }

    /// Lets what waits for credit go, as a better member is on another lane. Returns whether
    /// anything did wait.
    pub fn skip_slow(&mut self) -> bool {
        let waits = self.pacing.held_by.is_some() && self.skip_slow < self.content_end();
        if waits {
            (self.skip_slow, self.summary) = (self.content_end(), None);
        }
        waits
    }

    /// Whether all but the pacemaker have read at least half of what it has not.
    fn one_reader_lags(&self, summary: FlowControlState) -> bool {
        let halfway = summary.promised.min(self.window.sent).midpoint(self.window.sent);
        let mut others =
            self.seats.iter().filter(|seat| Some(seat.node) != summary.limiting_receiver);
        others.all(|seat| !seat.is_binding() || seat.received > halfway)
    }

    #[inline]
    fn send_batch(
        &mut self,
        now: Time,
        summary: FlowControlState,
        limiter: &mut Limiter,
        tx: &mut TxContext<'_>,
    ) -> Sent {
        self.window.date(now);
        let (first, flush, allowance) =
            (self.window.sent, self.may_flush(now), self.allowance(now, summary, limiter));
        let reach = summary.credit.clamp(first, first + self.batch);
        // The open packet stays open until it can really leave, so a backlog packs tightly.
        if flush
            && self.window.end() < reach
            && allowance > self.window.unsent() * self.pacing.datagram
        {
            self.packer.seal(&mut self.window);
        }
        let range = self.window.within(first..self.window.end().min(reach), allowance);
        let whole = self.window.end() >= reach || self.window.unsent() >= self.backlog;
        let mut socket_full = false;
        if !range.is_empty() && (flush || whole) {
            if self.shared {
                tx.telemetry.delay(now, self.pacing.cause, now - self.window.waiting_since());
            }
            let bytes = self.fan_out(range.clone(), summary, tx);
            limiter.spend(now, bytes * self.prepaid_copies(summary));
            socket_full = self.window.sent < range.end;
            self.pulse.restart(now);
        }
        let any = self.window.sent > first;
        if self.is_drained() {
            return Sent { any, more: std::mem::take(&mut self.pacing.feed_is_behind) };
        }
        self.pacing.cause = if socket_full && !self.is_ring() {
            Stage::SocketQueue
        } else if socket_full || self.window.sent >= summary.credit {
            Stage::Pace
        } else if (flush || whole) && self.window.sent < reach {
            limiter.want();
            Stage::RateLimit
        } else {
            // A whole batch has left, or the rest waits for one. What delayed it so far stands.
            return Sent { any, more: any };
        };
        Sent { any, more: false }
    }
}
