//! [`Services`], which owns one node's state machines and dispatches to them.
//!
//! This file has the calls of whoever drives the node. The application's calls are in `requests`
//! and `objects`, and expect names that have passed
//! [`check_service_name`](crate::check_service_name).

mod objects;
mod requests;

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{
    Budget, Config, Delivery, Node, NodeId, RunningClock, StreamName, SubscriptionId, Time,
};

use crate::base::error::ServiceError;
use crate::base::names::REQUEST;
use crate::context::RunContext;
use crate::direct::{DirectReassembler, DirectSendQueue, Reassembled};
use crate::objects::{CrashProbe, ObjectTable};
use crate::requests::{PendingRequests, RequestId, ResponderQueues};
use crate::wire::{DirectMessage, MAX_HEADER};

/// One node's requests, responders and live objects.
///
/// The node's driver passes on to it the direct messages, and the deliveries of the subscriptions
/// that the application did not make. It calls [`run`](Self::run) before each run of the node, and
/// no later than the [`deadline`](Self::deadline).
#[derive(Debug)]
pub struct Services {
    clock: RunningClock,
    direct: DirectSendQueue,
    reassembler: DirectReassembler,
    requests: PendingRequests,
    responders: ResponderQueues,
    objects: ObjectTable,
    /// There has been a call or a delivery since the last run.
    dirty: bool,
    /// As [`RunContext::is_blocked`], from the last run.
    is_blocked: bool,
    /// Something has happened that the application may be waiting for.
    wakeup: bool,
    is_closed: bool,
}

impl Services {
    /// `budget` is the node's own. Each responder queues `queue` bytes of requests.
    pub fn new(config: &Config, budget: &Budget, queue: usize, real: Time) -> Self {
        Self {
            clock: RunningClock::new(real),
            direct: DirectSendQueue::new(config, budget),
            reassembler: DirectReassembler::new(budget),
            requests: PendingRequests::new(config, budget, real),
            responders: ResponderQueues::new(queue, budget),
            objects: ObjectTable::new(config, budget),
            dirty: true,
            is_blocked: false,
            wakeup: false,
            is_closed: false,
        }
    }

    /// As [`Sink::offer`](fanwire_proto::Sink::offer). A delivery for an unknown subscription is
    /// dropped.
    pub fn offer(&mut self, real: Time, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        self.dirty = true;
        if stream.topic.starts_with(REQUEST) {
            self.wakeup = true;
            return self.responders.offer(real, stream, delivery, &mut self.direct);
        }
        let now = self.read_clock(real);
        self.objects.on_delivery(now, stream, delivery);
        true
    }

    /// As [`Sink::consumed`](fanwire_proto::Sink::consumed).
    pub fn consumed(&self, subscription: SubscriptionId) -> u64 {
        self.responders.consumed(subscription)
    }

    /// As [`Sink::take_direct`](fanwire_proto::Sink::take_direct). `real` must have been read after
    /// the fragment arrived, since another node may be given it as a bound on this node's clock.
    pub fn take_direct(&mut self, real: Time, source: NodeId, fragment: DirectFragment<'_>) {
        let now = self.read_clock(real);
        self.dirty = true;
        match self.reassembler.on_fragment(now, source, fragment) {
            Some(Reassembled::Whole(bytes)) => {
                if let Ok(message) = DirectMessage::decode(&bytes) {
                    self.wakeup |= !matches!(message, DirectMessage::ClockQuery { .. });
                    self.dispatch(real, now, source, message);
                }
            }
            Some(Reassembled::Dropped { head, size, was_contended }) => {
                self.wakeup = true;
                match DirectMessage::decode(&head) {
                    Ok(DirectMessage::Reply { id, .. }) => {
                        self.requests.on_dropped_reply(RequestId(id), size);
                    }
                    Ok(DirectMessage::SyncResponse(response)) if !was_contended => {
                        self.objects.on_dropped_response(&response, size);
                    }
                    _ => {}
                }
            }
            None => {}
        }
    }

    fn dispatch(&mut self, real: Time, now: Time, source: NodeId, message: DirectMessage<'_>) {
        use DirectMessage::*;
        let Self { requests, responders, objects, direct, .. } = self;
        match message {
            Reply { id, data } => requests.on_answer(RequestId(id), source, Some(data)),
            Decline { id } => requests.on_answer(RequestId(id), source, None),
            RequestQuery { id } => responders.on_request_query(source, id, direct),
            RequestStatus { id, outstanding } => {
                requests.on_request_status(RequestId(id), source, outstanding);
            }
            ClockQuery { echo } => requests.clock.on_query(real, source, echo, direct),
            ClockReply { echo, reading } => {
                responders.on_clock_reply(real, source, (echo, reading), direct);
            }
            SyncRequest(request) => objects.on_sync_request(now, source, &request, direct),
            SyncResponse(response) => objects.on_sync_response(now, source, &response),
            Leave { topic, serial, digest } => {
                objects.on_leave(now, source, topic, serial, digest, direct);
            }
            LeaveAck { serial } => objects.on_leave_ack(now, source, serial),
        }
    }

    /// Keeps the requests that expired while the machine was suspended from its responders. Call it
    /// before passing on a delivery or a direct message, and before taking a request.
    ///
    /// `suspended_ns` gives the total time for which the caller's clock has stood still, from any
    /// origin. It is called only if the node has a responder.
    pub fn check_suspend(&mut self, suspended_ns: impl FnOnce() -> i64) {
        self.responders.check_suspend(suspended_ns);
    }

    /// Fires the timers, and hands the node what it can take.
    #[inline]
    pub fn run(&mut self, real: Time, node: &mut Node) {
        if self.is_blocked || !self.is_idle(real) {
            self.run_machines(real, node);
        }
    }

    fn run_machines(&mut self, real: Time, node: &mut Node) {
        let now = self.read_clock(real);
        let mut cx = RunContext {
            real,
            now,
            node,
            direct: &mut self.direct,
            reassembler: &self.reassembler,
            deadline: Time::NEVER,
            is_blocked: false,
            wakeup: false,
        };
        self.requests.run(&mut cx);
        self.responders.run(&mut cx);
        self.objects.run(&mut cx);
        // The application may be waiting for room to reply.
        cx.wakeup |= cx.direct.flush(real, now, cx.node);
        if !cx.direct.is_empty() {
            cx.retry_soon();
        }
        let RunContext { deadline, is_blocked, wakeup, .. } = cx;
        self.clock.expect(now, deadline.min(self.reassembler.run(real, now, node)));
        (self.dirty, self.is_blocked) = (false, is_blocked);
        self.wakeup |= wakeup;
    }

    /// Takes a probe that is due. The caller sends these after each run.
    #[inline]
    pub fn next_probe(&mut self) -> Option<CrashProbe> {
        self.objects.next_probe()
    }

    /// The host of a probed node has refused its port.
    pub fn on_probe_refused(&mut self, real: Time, node: NodeId) {
        let now = self.read_clock(real);
        self.objects.on_crash(now, node);
        self.dirty = true;
    }

    /// Whether the services need no run, unless the node has one.
    #[inline]
    pub fn is_idle(&self, real: Time) -> bool {
        real < self.deadline()
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        if self.dirty { Time::ZERO } else { self.clock.expected() }
    }

    /// Whether anything that the application may wait for has happened since the last call.
    pub fn take_wakeup(&mut self) -> bool {
        std::mem::take(&mut self.wakeup)
    }

    /// Whether a request, a reply or a change is waiting to be taken.
    pub fn has_events(&self) -> bool {
        self.requests.has_replies() || self.responders.has_requests() || self.objects.has_changes()
    }

    /// Takes no more work. The node must stay open until the services are
    /// [drained](Self::is_drained).
    pub fn close(&mut self) {
        self.responders.close_all(&mut self.direct);
        self.objects.close();
        (self.is_closed, self.dirty) = (true, true);
    }

    /// Whether the node has been handed every request and reply that can be sent and, after
    /// [`close`](Self::close), every member has handed over.
    pub fn is_drained(&self) -> bool {
        self.direct.is_empty() && self.requests.is_drained() && self.objects.is_drained()
    }

    /// Converts `real` to the clock that leaves out pauses.
    fn read_clock(&mut self, real: Time) -> Time {
        let total_paused = |clock: &RunningClock| clock.last_real() - clock.last();
        let before = total_paused(&self.clock);
        // A duty cycle's time can be earlier than the time of a delivery within that cycle.
        let now = self.clock.read(real.max(self.clock.last_real()));
        if total_paused(&self.clock) > before {
            self.objects.on_pause(total_paused(&self.clock) - before);
        }
        now
    }

    /// Begins an application's call that makes work, and returns `now`.
    fn begin_call(&mut self, real: Time) -> Result<Time, ServiceError> {
        if self.is_closed { Err(ServiceError::Closed) } else { Ok(self.read_clock(real)) }
    }

    /// Ends such a call. If it succeeded, the services must run.
    fn end_call<T>(&mut self, result: Result<T, ServiceError>) -> Result<T, ServiceError> {
        self.dirty |= result.is_ok();
        result
    }
}

/// The most data in one request, reply or update.
fn max_data(node: &Node) -> usize {
    node.publications().max_message() - MAX_HEADER
}

fn check_size(data: &[u8], node: &Node) -> Result<(), ServiceError> {
    let (size, limit) = (data.len(), max_data(node));
    if size > limit { Err(ServiceError::TooLarge { size, limit }) } else { Ok(()) }
}
