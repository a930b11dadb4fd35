//! Asking: a request goes to a topic's responders, and their replies come to this node alone.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use fanwire_services::{Reply, ReplyPoll, RequestId, RequestOutcome};

use super::ServiceResource;
use super::call::{ServiceCall, block_unless};
use super::errors::{check_name, to_error};
use crate::Node;
use crate::error::{Error, Result};
use crate::runtime::driver::Driver;

impl Node {
    /// Sends a request to every [`Responder`](crate::Responder) of a topic, and waits for the
    /// first reply. A responder that is already running is found, however new this node is.
    ///
    /// # Errors
    ///
    /// [`Error::NoResponders`] after about 250 ms if there is none, and the request was not sent.
    /// [`Error::Discovery`] takes its place if the node's seeds or etcd have never answered.
    /// After [`Error::NoReply`] and [`Error::TimedOut`] it may have been acted on. Also
    /// [`Error::Topic`], [`Error::MessageTooLarge`] and [`Error::Closed`].
    pub fn request(&self, topic: &str, data: &[u8], timeout: Duration) -> Result<Reply> {
        check_name(topic)?;
        let began = Instant::now();
        let ask = |call: ServiceCall<'_>| {
            start(call, topic, data, timeout.saturating_sub(began.elapsed()))
        };
        let id = self.driver.call_with_room(timeout, ask)?;
        let mut replies = Replies::new(self, id, topic);
        replies.recv()?.ok_or_else(|| replies.no_reply())
    }

    /// Starts a request without waiting. Every responder's reply comes through the result.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`] if 65,536 requests are open, or those that are unsent fill an eighth
    /// of the setting `memory`. Also [`Error::Topic`], [`Error::MessageTooLarge`] and
    /// [`Error::Closed`].
    pub fn ask(&self, topic: &str, data: &[u8], timeout: Duration) -> Result<Replies> {
        check_name(topic)?;
        let asked = self.driver.try_call(|call| start(call, topic, data, timeout));
        self.driver.record_would_block(asked).map(|id| Replies::new(self, id, topic))
    }

    /// Waits until the next request on a topic is sure to reach `count` responders.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], [`Error::Topic`] or [`Error::Closed`].
    pub fn wait_for_responders(&self, topic: &str, count: usize, timeout: Duration) -> Result<()> {
        check_name(topic)?;
        let find = |call: ServiceCall<'_>| call.services.request_topic(call.now, call.node, topic);
        let id = self.driver.call(|call| find(call).map_err(to_error(topic)))?;
        self.driver.call_with_room(timeout, |call| {
            block_unless(call.node.publications().subscribers(id) >= count)
        })
    }
}

fn start(call: ServiceCall<'_>, topic: &str, data: &[u8], timeout: Duration) -> Result<RequestId> {
    let ServiceCall { services, node, now } = call;
    let id = services.request_topic(now, node, topic).map_err(to_error(topic))?;
    services.ask(now, node, id, data, timeout).map_err(to_error(topic))
}

/// The replies to one request, in the order of their arrival. From [`Node::ask`]. Dropping it
/// gives the request up, and withdraws it if it has not been sent.
#[derive(Debug)]
pub struct Replies {
    pub(super) driver: Arc<Driver>,
    id: RequestId,
    topic: Box<str>,
    pub(super) last_turn: u64,
}

impl Replies {
    fn new(node: &Node, id: RequestId, topic: &str) -> Self {
        Self { driver: node.driver.clone(), id, topic: topic.into(), last_turn: 0 }
    }

    pub(super) fn no_reply(&self) -> Error {
        Error::NoReply { topic: self.topic.to_string() }
    }

    pub(super) fn take(&self, call: ServiceCall<'_>) -> Result<Option<Reply>> {
        match call.services.next_reply(self.id) {
            ReplyPoll::Reply(reply) => Ok(Some(reply)),
            ReplyPoll::Pending => Err(Error::WouldBlock),
            ReplyPoll::Ended(RequestOutcome::Complete) => Ok(None),
            ReplyPoll::Ended(RequestOutcome::TimedOut) => Err(Error::TimedOut),
            ReplyPoll::Ended(RequestOutcome::NoMemory(size)) => Err(Error::out_of_memory(format!(
                "receive a reply of {size} bytes within the setting `memory`"
            ))),
            ReplyPoll::Ended(RequestOutcome::NoResponders) => {
                Err(match call.node.discovery().error() {
                    Some(cause) => Error::Discovery { cause },
                    None => Error::NoResponders { topic: self.topic.to_string() },
                })
            }
        }
    }

    /// Waits for the next reply. `None` means that every responder has replied, dropped the
    /// request or gone.
    ///
    /// # Errors
    ///
    /// [`Error::NoResponders`], [`Error::Discovery`], [`Error::Closed`], or [`Error::TimedOut`]
    /// if the request's time is up and a responder has not answered. Each is final.
    pub fn recv(&mut self) -> Result<Option<Reply>> {
        self.driver.call_on_wakeup(Duration::MAX, |call| self.take(call))
    }

    /// As [`recv`](Self::recv), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], and as for [`recv`](Self::recv).
    pub fn try_recv(&mut self) -> Result<Option<Reply>> {
        self.driver.try_call(|call| self.take(call))
    }

    /// Waits until [`recv`](Self::recv) would not.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which the request goes on, or [`Error::Closed`].
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.driver.call_on_wakeup(timeout, |call| self.check_ready(call))
    }

    pub(super) fn check_ready(&self, call: ServiceCall<'_>) -> Result<()> {
        block_unless(call.services.has_progress(self.id))
    }

    /// As [`Subscriber::wake_on_event`](crate::Subscriber::wake_on_event). Other requests and
    /// objects of the node may wake the task too.
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn wake_on_event(&self, task: &Waker) -> Result<()> {
        self.driver.wake_later(&self.driver.service_hub.wakeup, task)
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        self.driver.release(ServiceResource::Ask(self.id));
    }
}
