//! Answering requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;
use std::time::Duration;

use fanwire_proto::{NodeId, SubscriptionId};
use fanwire_services::IncomingRequest;
use fanwire_sys::suspended_ns;

use super::ServiceResource;
use super::call::{ServiceCall, block_unless};
use super::errors::{check_responder, to_error};
use crate::Node;
use crate::api::patterns::hint_at_wildcards;
use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::runtime::driver::Driver;

impl Node {
    /// Takes the requests on a topic, or on a pattern with wildcards. Requests and published
    /// messages are apart: neither reaches those who wait for the other.
    ///
    /// # Errors
    ///
    /// [`Error::Pattern`], [`Error::Limit`] or [`Error::Closed`].
    pub fn responder(&self, pattern: &str) -> Result<Responder> {
        check_responder(pattern)?;
        let respond = |call: ServiceCall<'_>| call.services.respond(call.now, call.node, pattern);
        let id = self.driver.call(|call| respond(call).map_err(to_error(pattern)))?;
        hint_at_wildcards(&self.driver, &[pattern]);
        Ok(Responder { driver: self.driver.clone(), id, last_turn: 0 })
    }
}

/// Receives requests, each asker's on each topic in order. From [`Node::responder`]. Dropping it
/// declines those that are waiting.
///
/// Its queue is bounded as a subscription's is. Requests whose time is up are left out, wherever
/// they have waited.
#[derive(Debug)]
pub struct Responder {
    pub(super) driver: Arc<Driver>,
    id: SubscriptionId,
    pub(super) last_turn: u64,
}

impl Responder {
    pub(super) fn take(&self, call: ServiceCall<'_>) -> Result<Request> {
        call.services.check_suspend(suspended_ns);
        let incoming = call.services.next_request(call.now, self.id).ok_or(Error::WouldBlock)?;
        let (driver, answered) = (self.driver.clone(), AtomicBool::new(false));
        Ok(Request { driver, incoming, suspended_ns: suspended_ns(), answered })
    }

    /// Waits for the next request.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn recv(&mut self) -> Result<Request> {
        self.recv_timeout(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] or [`Error::Closed`].
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Request> {
        self.driver.call_on_wakeup(timeout, |call| self.take(call))
    }

    /// As [`recv`](Self::recv), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`] or [`Error::Closed`].
    pub fn try_recv(&mut self) -> Result<Request> {
        self.driver.try_call(|call| self.take(call))
    }

    /// Waits until there is a request, without taking it.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`] or [`Error::Closed`].
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.driver.call_on_wakeup(timeout, |call| self.check_ready(call))
    }

    pub(super) fn check_ready(&self, call: ServiceCall<'_>) -> Result<()> {
        call.services.check_suspend(suspended_ns);
        block_unless(call.services.has_request(call.now, self.id))
    }

    /// As [`Replies::wake_on_event`](crate::Replies::wake_on_event).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn wake_on_event(&self, task: &Waker) -> Result<()> {
        self.driver.wake_later(&self.driver.service_hub.wakeup, task)
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        self.driver.release(ServiceResource::Responder(self.id));
    }
}

/// One request. It can be kept, and answered later from any thread. Dropping it without a reply
/// tells the asker to expect none.
#[derive(Debug)]
pub struct Request {
    pub(super) driver: Arc<Driver>,
    incoming: IncomingRequest,
    /// How long the machine had been suspended when the request was taken.
    suspended_ns: i64,
    /// Changed only under the reactor's lock.
    answered: AtomicBool,
}

impl Request {
    /// The topic that it was sent to.
    pub fn topic(&self) -> &str {
        &self.incoming.topic
    }

    /// The node that asks.
    pub fn source(&self) -> NodeId {
        self.incoming.token.asker
    }

    /// The bytes that were sent.
    pub fn data(&self) -> &[u8] {
        &self.incoming.data
    }

    /// How long the asker is sure to go on waiting. It is never more than the truth, and less by
    /// about the time that a packet takes to reach the asker.
    pub fn time_left(&self) -> Duration {
        let slept = (suspended_ns() - self.suspended_ns).try_into().unwrap_or(0);
        self.incoming.token.earliest_deadline - (now() + Duration::from_nanos(slept))
    }

    pub(super) fn answer(&self, call: ServiceCall<'_>, data: &[u8]) -> Result<()> {
        if self.answered.load(Ordering::Relaxed) {
            return Err(Error::Conflict("this request has had its reply; send only one"));
        }
        let replied = call.services.reply(call.now, call.node, self.incoming.token, data);
        self.answered.store(replied.is_ok(), Ordering::Relaxed);
        replied.map_err(to_error(self.topic()))
    }

    /// Sends the reply, to the asker alone. It waits only while 4 MiB of earlier replies wait for
    /// that node. It is no error if the asker has given up or gone.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`], after which another can be sent; [`Error::Conflict`] for a
    /// second reply; [`Error::Closed`].
    pub fn reply(&self, data: &[u8]) -> Result<()> {
        self.reply_timeout(data, Duration::MAX)
    }

    /// As [`reply`](Self::reply), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`reply`](Self::reply).
    pub fn reply_timeout(&self, data: &[u8], timeout: Duration) -> Result<()> {
        self.driver.call_with_room(timeout, |call| self.answer(call, data))
    }

    /// As [`reply`](Self::reply), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], and as for [`reply`](Self::reply).
    pub fn try_reply(&self, data: &[u8]) -> Result<()> {
        self.driver.record_would_block(self.driver.try_call(|call| self.answer(call, data)))
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if !*self.answered.get_mut() {
            self.driver.release(ServiceResource::Request(self.incoming.token));
        }
    }
}
