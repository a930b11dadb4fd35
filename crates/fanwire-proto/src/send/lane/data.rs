//! When a lane's new packets leave: by credit, under the data limit, and in batches.

use std::ops::Range;
use std::time::Duration;

use super::{Lane, Sent, send_range};
use crate::config::Config;
use crate::ids::NodeId;
use crate::io::Out;
use crate::pool::Pool;
use crate::send::limiter::Limiter;
use crate::send::seats::Summary;
use crate::stage::Stage;
use crate::time::Time;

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
pub(super) struct Holdup {
    member: NodeId,
    /// The wait has been counted up to here.
    since: Time,
    /// No other member was near its limit.
    alone: bool,
}

#[derive(Debug)]
pub(super) struct Pacing {
    flush: Flush,
    datagram: u64,
    min_batch: u64,
    max_batch_delay: Duration,
    /// When the batch that is too small leaves anyway.
    pub batch_due: Time,
    /// What kept the waiting packets back on the last turn.
    cause: Stage,
    pub held_by: Option<Holdup>,
    /// A feed has something to send, though nothing is waiting.
    wanted: bool,
    /// A feed waits for the packets ahead of it to leave.
    feed_is_behind: bool,
}

impl Pacing {
    pub fn new(config: &Config, shared: bool) -> Self {
        Self {
            flush: Flush::No,
            datagram: config.datagram as u64,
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
        self.pacing.flush = self.pacing.flush.max(Flush::WhenRipe);
    }

    pub fn flush_now(&mut self) {
        self.pacing.flush = Flush::Now;
    }

    /// Counts each sealed packet as full, as all but a few are.
    fn unsent_bytes(&self) -> u64 {
        self.window.unsent() * self.pacing.datagram + self.packer.len() as u64
    }

    /// The bytes that may start to leave on each of the lane's routes.
    #[inline]
    fn allowance(&self, now: Time, summary: Summary, limiter: &Limiter) -> u64 {
        let all = limiter.allowance(now);
        if summary.any_unicast { all.div_ceil(self.routes(summary).count() as u64) } else { all }
    }

    /// Whether another message would leave in the next send. If not, the lane sees to it that the
    /// node is run when one would.
    pub fn can_send_more(&mut self, now: Time, limiter: &mut Limiter) -> bool {
        let summary = self.summary();
        if self.window.end() >= summary.credit {
            self.pacing.wanted = true;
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
        out: &mut Out<'_>,
    ) -> Sent {
        let summary = self.summary();
        if let Some(holdup) = self.pacing.held_by.take().filter(|_| self.group.is_some()) {
            let (member, held) = (holdup.member, now - holdup.since);
            out.log.ledger.update(member, |stats| stats.held_back += held);
            if holdup.alone {
                out.log.charge(now, member, 0, held);
            }
        }
        self.pacing.batch_due = Time::NEVER;
        let sent = if self.is_drained() {
            Sent::default()
        } else {
            self.send_batch(now, summary, limiter, out)
        };
        let drained = self.is_drained();
        if drained {
            (self.pacing.flush, self.pacing.cause) = (Flush::No, Stage::Batching);
            self.window.stop_dating();
        }
        let out_of_credit = self.window.sent >= summary.credit;
        self.pacing.wanted &= out_of_credit;
        if out_of_credit && (self.pacing.wanted || !drained) {
            self.pacing.held_by = summary.pacemaker.map(|member| Holdup {
                member,
                since: now,
                alone: summary.pacemaker_lags,
            });
            self.pulse.keep_running(now);
        }
        self.trim(self.retained, pool);
        sent
    }

    #[inline]
    fn send_batch(
        &mut self,
        now: Time,
        summary: Summary,
        limiter: &mut Limiter,
        out: &mut Out<'_>,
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
            if self.group.is_some() {
                out.log.delay(now, self.pacing.cause, now - self.window.waiting_since());
            }
            let (count, bytes) = self.fan_out(range.clone(), summary, out);
            limiter.spend(now, bytes);
            self.window.sent += count;
            socket_full = self.window.sent < range.end;
            self.pulse.restart(now);
        }
        let any = self.window.sent > first;
        if self.is_drained() {
            return Sent { any, more: std::mem::take(&mut self.pacing.feed_is_behind) };
        }
        self.pacing.cause = if socket_full {
            Stage::SocketQueue
        } else if self.window.sent >= summary.credit {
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

    /// Returns the packets sent, and the bytes of all their copies. The first route decides how
    /// many count as sent; what a later one misses is repaired like any loss.
    #[inline]
    fn fan_out(&self, mut range: Range<u64>, summary: Summary, out: &mut Out<'_>) -> (u64, u64) {
        let mut all_bytes = 0;
        for (index, route) in self.routes(summary).enumerate() {
            let (count, bytes) = send_range(&self.window, range.clone(), route, out);
            if index == 0 {
                range.end = range.start + count;
            }
            all_bytes += bytes;
            let counters = &mut out.log.counters;
            if self.group.is_some() {
                counters.data_packets_sent += count;
                counters.data_bytes_sent += bytes;
            } else {
                counters.control_packets_sent += count;
            }
        }
        (range.end - range.start, all_bytes)
    }
}
