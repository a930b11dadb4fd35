//! The public publisher: it drives the protocol's sending side (`machine`) on sockets. Data leaves
//! on the caller's thread, and a service thread sends heartbeats and replies.

mod builder;
mod downstream;
mod service;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, thread};

pub use builder::PublisherBuilder;
use downstream::Downstream;
use service::RequestState;

use crate::machine::{Packer, RateLimiter};
use crate::worker::{Worker, lock};
use crate::{Counters, Error, Feed, Monitor, Result, Session};

/// The packets that leave in one system call, at most.
const BATCH_PACKETS: usize = 64;

/// Requests can stretch the linger to this many times its length.
const MAX_LINGERS: u32 = 10;

/// Multicasts one session. A thread of its own sends heartbeats and answers requests.
///
/// MoldUDP64 has no flow control: receivers never hold a publisher back, and it never learns
/// whether they have everything. So end with [`close`](Self::close), which stays for late requests.
/// Dropping the publisher ends the session without staying, or during a panic
/// [aborts](Self::abort) it.
#[derive(Debug)]
pub struct Publisher {
    packer: Packer,
    /// A batch starts no further packet once it has this many bytes.
    batch_bytes: usize,
    /// The number of the batch's first message.
    batch_seq: u64,
    rate: Option<RateLimiter>,
    data_limit: Option<RateLimiter>,
    linger: Duration,
    ended: Option<Instant>,
    shared: Arc<PublisherState>,
    service: Worker,
    request_port: Option<u16>,
}

/// Shared with the service thread. There are two locks so that replies do not wait for a burst of
/// data to leave.
#[derive(Debug)]
struct PublisherState {
    downstream: Mutex<Downstream>,
    requests: Option<Mutex<RequestState>>,
    monitor: Monitor,
}

impl Publisher {
    /// Begins to set up a publisher. Give each run of a feed a session name of its own.
    pub fn builder(feed: Feed, session: Session) -> PublisherBuilder {
        PublisherBuilder::new(feed, session)
    }

    /// Sends a message at once, and returns its sequence number. It waits only for a rate limit or
    /// for room in the socket.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`], or [`Error::Ended`] after the end of the session.
    pub fn publish(&mut self, message: &[u8]) -> Result<u64> {
        let seq = self.publish_more(message)?;
        self.flush();
        Ok(seq)
    }

    /// As [`publish`](Self::publish), but the message may wait for others to share its packet and
    /// its system call. Follow the last with [`flush`](Self::flush).
    ///
    /// # Errors
    ///
    /// As for [`publish`](Self::publish).
    #[inline]
    pub fn publish_more(&mut self, message: &[u8]) -> Result<u64> {
        if self.ended.is_some() {
            return Err(Error::Ended);
        }
        if self.rate.is_some() {
            self.wait_for_rate();
        }
        if !self.packer.has_room_for(message.len())
            && (self.packer.packed_bytes() >= self.batch_bytes
                || self.packer.packets().len() == BATCH_PACKETS)
        {
            self.flush();
        }
        self.packer.push(message)
    }

    /// Sends the messages that are waiting. A packet that the kernel refuses is treated as lost on
    /// the wire; see [`take_send_error`](Self::take_send_error).
    pub fn flush(&mut self) {
        if self.packer.packed_bytes() == 0 {
            return;
        }
        if let Some(limiter) = &mut self.data_limit {
            sleep_until(limiter.blocked_until(Instant::now()));
            limiter.spend(Instant::now(), self.packer.packed_bytes() as u32 * 8);
        }
        // Stored first, since a packet may prompt a request before the call that sends it returns.
        if let Some(requests) = &self.shared.requests {
            lock(requests).server.store(&self.packer);
        }
        if lock(&self.shared.downstream).send_data(&self.packer) {
            self.service.wake();
        }
        self.shared.monitor.edit().messages_published += self.packer.next_seq() - self.batch_seq;
        self.batch_seq = self.packer.next_seq();
        self.packer.clear();
    }

    fn wait_for_rate(&mut self) {
        let now = Instant::now();
        let due = self.rate.as_ref().and_then(|rate| rate.blocked_until(now));
        if due.is_some() {
            self.flush();
            sleep_until(due);
        }
        if let Some(rate) = &mut self.rate {
            rate.spend(now, 1);
        }
    }

    /// Ends the session, and stays for the [linger](PublisherBuilder::linger) to repeat that and
    /// to answer requests.
    pub fn close(mut self) -> Counters {
        while !self.close_within(self.linger) {}
        self.service.stop();
        self.counters()
    }

    /// As [`close`](Self::close), but returns after `limit` at the latest, and tells whether the
    /// linger is over. Requests are answered until the publisher is dropped.
    pub fn close_within(&mut self, limit: Duration) -> bool {
        self.linger_within(false, limit)
    }

    /// As [`close`](Self::close), for a program that stops before its input is done. MoldUDP64 has
    /// no packet to say so, and the end of session would tell receivers that they have everything.
    /// So none is sent: receivers find that the feed has fallen silent, and another publisher can
    /// go on with the session. Of a close and an abort, the first decides that.
    pub fn abort(mut self) -> Counters {
        self.end(true);
        self.close()
    }

    /// As [`abort`](Self::abort), with the limit and the result of
    /// [`close_within`](Self::close_within).
    pub fn abort_within(&mut self, limit: Duration) -> bool {
        self.linger_within(true, limit)
    }

    fn linger_within(&mut self, aborted: bool, limit: Duration) -> bool {
        let (began, ended) = (Instant::now(), self.end(aborted));
        loop {
            let last_reply =
                self.shared.requests.as_ref().and_then(|requests| lock(requests).last_reply);
            // A receiver that is still catching up is not cut off.
            let over = (last_reply.unwrap_or(ended).max(ended) + self.linger)
                .min(ended + self.linger * MAX_LINGERS);
            let left = over.saturating_duration_since(Instant::now());
            let allowed = limit.saturating_sub(began.elapsed());
            if left.is_zero() || allowed.is_zero() {
                return left.is_zero();
            }
            thread::sleep(left.min(allowed));
        }
    }

    fn end(&mut self, aborted: bool) -> Instant {
        if self.ended.is_none() {
            self.flush();
            if !aborted {
                lock(&self.shared.downstream).send_end();
                self.service.wake();
            }
        }
        *self.ended.get_or_insert_with(Instant::now)
    }

    /// The length of the longest message that fits a packet.
    pub fn max_message(&self) -> usize {
        self.packer.max_message()
    }

    /// The port on which requests are answered, if they are.
    pub fn request_port(&self) -> Option<u16> {
        self.request_port
    }

    /// Why the kernel last refused a multicast, if it has since the last call.
    pub fn take_send_error(&mut self) -> Option<io::Error> {
        lock(&self.shared.downstream).last_error.take()
    }

    /// The totals so far.
    pub fn counters(&self) -> Counters {
        self.shared.monitor.counters()
    }

    /// The totals, for another thread.
    pub fn monitor(&self) -> Monitor {
        self.shared.monitor.clone()
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.end(thread::panicking());
    }
}

fn sleep_until(time: Option<Instant>) {
    if let Some(time) = time {
        thread::sleep(time.saturating_duration_since(Instant::now()));
    }
}
