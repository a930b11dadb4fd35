//! The application's calls for asking and responding.

use std::time::Duration;

use fanwire_proto::{Node, SubscriptionId, SubscriptionOptions, Time, TopicId};

use super::{Services, check_size};
use crate::base::error::ServiceError;
use crate::base::names::REQUEST;
use crate::direct::TrafficClass;
use crate::requests::{IncomingRequest, ReplyPoll, ReplyToken, RequestId};
use crate::wire::DirectMessage;

impl Services {
    /// The topic that carries the requests with this name. Its subscribers are the responders.
    pub fn request_topic(
        &mut self,
        real: Time,
        node: &mut Node,
        name: &str,
    ) -> Result<TopicId, ServiceError> {
        self.begin_call(real)?;
        self.direct.open_inbox(node)?;
        let topic = node.publish_path().topic(real, &format!("{REQUEST}{name}"));
        self.end_call(topic.map_err(ServiceError::from))
    }

    /// Starts a request, which is kept until it is [forgotten](Self::forget).
    pub fn ask(
        &mut self,
        real: Time,
        node: &Node,
        topic: TopicId,
        data: &[u8],
        timeout: Duration,
    ) -> Result<RequestId, ServiceError> {
        let now = self.begin_call(real)?;
        check_size(data, node)?;
        let request = self.requests.start(now, topic, data, real + timeout);
        self.end_call(request)
    }

    pub fn next_reply(&mut self, request: RequestId) -> ReplyPoll {
        self.requests.poll(request)
    }

    /// Whether [`next_reply`](Self::next_reply) would give a reply or the end.
    pub fn has_progress(&self, request: RequestId) -> bool {
        self.requests.is_ready(request)
    }

    /// Drops a request and its unread replies. An unsent request is never sent.
    pub fn forget(&mut self, request: RequestId) {
        self.requests.forget(request);
    }

    /// Opens a responder for the requests whose names match.
    pub fn respond(
        &mut self,
        real: Time,
        node: &mut Node,
        pattern: &str,
    ) -> Result<SubscriptionId, ServiceError> {
        self.begin_call(real)?;
        self.direct.open_outbox(real, node)?;
        self.direct.open_inbox(node)?;
        let pattern = format!("{REQUEST}{pattern}");
        let responder = node.subscribe(&[&pattern], SubscriptionOptions::default());
        let responder = responder.ok_or(ServiceError::TooManyPatterns)?;
        self.responders.open(responder);
        self.end_call(Ok(responder))
    }

    /// Whether a request is waiting whose time is not up.
    pub fn has_request(&mut self, real: Time, responder: SubscriptionId) -> bool {
        let Some(queue) = self.responders.unexpired(real, responder) else { return false };
        self.dirty |= queue.has_made_room();
        !queue.is_empty()
    }

    pub fn next_request(
        &mut self,
        real: Time,
        responder: SubscriptionId,
    ) -> Option<IncomingRequest> {
        let queue = self.responders.unexpired(real, responder)?;
        let request = queue.pop();
        self.dirty |= queue.has_made_room();
        request
    }

    /// A reply to an asker that is sure to have given up is dropped.
    pub fn reply(
        &mut self,
        real: Time,
        node: &Node,
        token: ReplyToken,
        data: &[u8],
    ) -> Result<(), ServiceError> {
        self.begin_call(real)?;
        check_size(data, node)?;
        if real >= token.latest_deadline {
            self.responders.release(token);
            return Ok(());
        }
        if !self.direct.has_room(token.asker, TrafficClass::Reply) {
            return Err(ServiceError::Busy);
        }
        if !self.direct.send(token.asker, &DirectMessage::Reply { id: token.id, data }) {
            return Err(ServiceError::NoMemory { size: data.len() });
        }
        self.responders.release(token);
        self.end_call(Ok(()))
    }

    /// Tells the asker to expect no reply.
    pub fn decline(&mut self, token: ReplyToken) {
        if !self.is_closed {
            self.responders.decline(token, &mut self.direct);
            self.dirty = true;
        }
    }

    /// Closes a responder, and declines the requests that wait for it.
    pub fn stop_responding(&mut self, node: &mut Node, responder: SubscriptionId) {
        self.responders.close(responder, &mut self.direct);
        node.unsubscribe(responder);
        self.dirty = true;
    }
}
