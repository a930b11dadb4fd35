//! The application's calls. Names must have passed the checks of this module's parent.

use std::time::Duration;

use super::{
    BindOptions, Change, CrashProbe, IncomingRequest, LocalReplica, ObjectId, ObjectState,
    ReplyPoll, ReplyToken, RequestId, ServiceError, Services, WatchId,
};
use crate::direct::send_queue::Kind;
use crate::names::{MAP, MAP_REPORTS, OBJECT, OBJECT_REPORTS, REQUEST};
use crate::wire::{DirectMessage, MAX_HEADER};
use fanwire_proto::Node;
use fanwire_proto::Time;
use fanwire_proto::{NodeId, SubscriptionId, TopicId};

fn check_size(data: &[u8], node: &Node) -> Result<(), ServiceError> {
    let (size, limit) = (data.len(), node.max_message() - MAX_HEADER);
    if size > limit { Err(ServiceError::TooLarge { size, limit }) } else { Ok(()) }
}

impl Services {
    /// Begins a call that gives them work, and returns the time on their own clock.
    fn begin(&mut self, real: Time) -> Result<Time, ServiceError> {
        if self.closed { Err(ServiceError::Closed) } else { Ok(self.read_clock(real)) }
    }

    fn stir<T>(&mut self, result: Result<T, ServiceError>) -> Result<T, ServiceError> {
        self.stirred |= result.is_ok();
        result
    }

    /// The topic of the requests with this name. Its subscribers are the responders.
    pub fn request_topic(
        &mut self,
        real: Time,
        node: &mut Node,
        name: &str,
    ) -> Result<TopicId, ServiceError> {
        self.begin(real)?;
        self.post.open_inbox(node)?;
        let topic = node.topic(real, &format!("{REQUEST}{name}"));
        self.stir(topic.map_err(ServiceError::from))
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
        let now = self.begin(real)?;
        check_size(data, node)?;
        let ask = self.asks.start(now, topic, data, real + timeout);
        self.stir(ask)
    }

    /// Takes a request's next reply, if it has one.
    pub fn next_reply(&mut self, ask: RequestId) -> ReplyPoll {
        self.asks.next(ask)
    }

    /// Whether [`next_reply`](Self::next_reply) would give a reply or the end.
    pub fn has_progress(&self, ask: RequestId) -> bool {
        self.asks.has_progress(ask)
    }

    pub fn forget(&mut self, ask: RequestId) {
        self.asks.forget(ask);
    }

    /// Starts to take the requests whose names match.
    pub fn respond(
        &mut self,
        real: Time,
        node: &mut Node,
        pattern: &str,
    ) -> Result<SubscriptionId, ServiceError> {
        self.begin(real)?;
        self.post.open_outbox(real, node)?;
        self.post.open_inbox(node)?;
        let desk = node.subscribe(
            &[&format!("{REQUEST}{pattern}")],
            fanwire_proto::SubscriptionOptions::default(),
        );
        desk.into_iter().for_each(|desk| self.desks.open(desk));
        self.stir(desk.ok_or(ServiceError::TooManyPatterns))
    }

    /// Keeps the requests that expired while the machine was suspended from its responders. Call it
    /// before the services are given a delivery or a direct message, and before a request is taken.
    /// `suspended_ns` gives the total time for which the caller's clock has stood still, from any
    /// origin. It is called only if there is a responder.
    pub fn check_suspend(&mut self, suspended_ns: impl FnOnce() -> i64) {
        self.desks.check_suspend(suspended_ns);
    }

    /// Whether a request is waiting that its asker has not given up.
    pub fn has_request(&mut self, real: Time, desk: SubscriptionId) -> bool {
        let Some(desk) = self.desks.current(real, desk) else { return false };
        self.stirred |= desk.has_made_room();
        !desk.is_empty()
    }

    pub fn next_request(&mut self, real: Time, desk: SubscriptionId) -> Option<IncomingRequest> {
        let desk = self.desks.current(real, desk)?;
        let request = desk.take();
        self.stirred |= desk.has_made_room();
        request
    }

    /// A reply that comes too late is dropped.
    pub fn reply(
        &mut self,
        real: Time,
        node: &Node,
        token: ReplyToken,
        data: &[u8],
    ) -> Result<(), ServiceError> {
        self.begin(real)?;
        check_size(data, node)?;
        if real >= token.deadline {
            self.desks.settle(token);
            return Ok(());
        }
        if !self.post.has_room(token.asker, Kind::Reply) {
            return Err(ServiceError::Busy);
        }
        if !self.post.send(token.asker, &DirectMessage::Reply { id: token.id, data }) {
            return Err(ServiceError::NoMemory { size: data.len() });
        }
        self.desks.settle(token);
        self.stir(Ok(()))
    }

    /// Tells the asker to expect no reply.
    pub fn decline(&mut self, token: ReplyToken) {
        if !self.closed {
            self.desks.decline(token, &mut self.post);
            self.stirred = true;
        }
    }

    pub fn stop_responding(&mut self, node: &mut Node, desk: SubscriptionId) {
        self.desks.close(desk, &mut self.post);
        node.unsubscribe(desk);
        self.stirred = true;
    }

    /// Makes the node a member of an object. It takes `content` only if it is not one already.
    /// `wall` is the time since 1970.
    pub fn bind(
        &mut self,
        (real, wall): (Time, Duration),
        node: &mut Node,
        name: &str,
        options: BindOptions,
        content: &mut Option<ObjectState>,
    ) -> Result<ObjectId, ServiceError> {
        let now = self.begin(real)?;
        self.post.open_inbox(node)?;
        let prefixes = match content {
            Some(ObjectState::Map(map)) => {
                map.observe_wall(now, wall);
                [MAP, MAP_REPORTS]
            }
            _ => [OBJECT, OBJECT_REPORTS],
        };
        let topics = prefixes.map(|prefix| format!("{prefix}{name}"));
        let bound = self.objects.bind((real, now), node, topics, options, content);
        self.stir(bound)
    }

    /// Undoes one binding. After the last it returns an application's object, for the caller to drop.
    pub fn unbind(&mut self, node: &mut Node, object: ObjectId) -> Option<ObjectState> {
        self.stirred = true;
        self.objects.unbind(node, object)
    }

    pub fn replica(&self, object: ObjectId) -> Result<&LocalReplica, ServiceError> {
        self.objects.get(object)?.checked()
    }

    /// Publishes an update and applies it.
    pub fn update(
        &mut self,
        real: Time,
        node: &mut Node,
        object: ObjectId,
        update: &[u8],
    ) -> Result<(), ServiceError> {
        let now = self.begin(real)?;
        check_size(update, node)?;
        let written = self.objects.get_mut(object)?.write(now, node, update);
        self.stirred |= written != Err(ServiceError::Busy);
        written
    }

    /// Sets a key of a map, or removes it. `wall` is the time since 1970.
    pub fn write_map(
        &mut self,
        (real, wall): (Time, Duration),
        node: &mut Node,
        object: ObjectId,
        write: (&[u8], Option<&[u8]>),
    ) -> Result<(), ServiceError> {
        self.replica(object)?;
        let now = self.begin(real)?;
        let map = self.objects.get_mut(object)?.map_mut().ok_or(ServiceError::Closed)?;
        map.observe_wall(now, wall);
        let update = map.prepare(now, write, node.max_message() - MAX_HEADER)?;
        self.update(real, node, object, &update)
    }

    /// Takes the probes that are due. The caller makes them after each run.
    #[inline]
    pub fn next_probe(&mut self) -> Option<CrashProbe> {
        self.probes.pop()
    }

    /// The host of a probe's node has refused its port.
    pub fn on_probe_refused(&mut self, real: Time, node: NodeId) {
        let now = self.read_clock(real);
        self.objects.on_crash(now, node);
        self.stirred = true;
    }

    /// Starts to follow a map, from its present entries on.
    pub fn watch(&mut self, object: ObjectId) -> Option<WatchId> {
        Some(self.objects.get_mut(object).ok()?.map_mut()?.watch())
    }

    pub fn has_change(&self, object: ObjectId, watch: WatchId) -> Result<bool, ServiceError> {
        Ok(self.replica(object)?.map().is_some_and(|map| map.has_change(watch)))
    }

    pub fn next_change(
        &mut self,
        object: ObjectId,
        watch: WatchId,
    ) -> Result<Option<Change>, ServiceError> {
        self.replica(object)?;
        self.objects.get_mut(object)?.map_mut().map_or(Ok(None), |map| map.next_change(watch))
    }

    pub fn unwatch(&mut self, object: ObjectId, watch: WatchId) {
        if let Some(map) = self.objects.get_mut(object).ok().and_then(LocalReplica::map_mut) {
            map.unwatch(watch);
        }
    }
}
