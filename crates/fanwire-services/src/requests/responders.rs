//! The responder's side: a bounded queue of requests for each responder.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fanwire_proto::{Budget, Charge, Delivery, NodeId, StreamName, SubscriptionId, Time, try_copy};

use super::expiry::{Admission, AdmissionResult, SuspendDetector};
use super::incoming::{IncomingRequest, ReplyToken};
use crate::base::messages;
use crate::base::names::REQUEST;
use crate::context::RunContext;
use crate::direct::DirectSendQueue;
use crate::wire::{DirectMessage, RequestMessage};

/// A query beyond this many goes unanswered, and its request then ends by its time-out.
const MAX_DEFERRED_QUERIES: usize = 4096;

#[derive(Debug)]
pub(crate) struct ResponderQueue {
    requests: VecDeque<IncomingRequest>,
    bytes: Charge,
    capacity: usize,
    /// The requests that have left the queue, by which the node tells slow from stalled.
    consumed: u64,
    /// A delivery has been refused, and the node has not been told of room since.
    has_refused: bool,
    /// The last request was refused, so the node may be keeping others behind it.
    is_behind: bool,
}

impl ResponderQueue {
    fn is_full(&self) -> bool {
        !self.is_empty() && (self.bytes.bytes() >= self.capacity || self.bytes.budget().room() == 0)
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    fn push(&mut self, request: IncomingRequest) {
        self.bytes.set(self.bytes.bytes() + request.footprint());
        self.requests.push_back(request);
    }

    pub fn pop(&mut self) -> Option<IncomingRequest> {
        let request = self.requests.pop_front()?;
        self.bytes.set(self.bytes.bytes() - request.footprint());
        self.consumed += 1;
        Some(request)
    }

    /// Whether the node should offer again what this queue refused. It is true once for each
    /// refusal.
    pub fn has_made_room(&mut self) -> bool {
        !self.is_full() && std::mem::take(&mut self.has_refused)
    }
}

/// For each asker and request, the number of tokens that have not been used. They await admission,
/// are in a queue, or are with the application.
#[derive(Debug, Default)]
struct OutstandingTokens(BTreeMap<(NodeId, u64), u64>);

impl OutstandingTokens {
    fn add(&mut self, token: ReplyToken) {
        *self.0.entry((token.asker, token.id)).or_default() += 1;
    }

    fn remove(&mut self, token: ReplyToken) {
        let key = (token.asker, token.id);
        match self.0.get_mut(&key) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.0.remove(&key)),
        }
    }
}

#[derive(Debug)]
pub(crate) struct ResponderQueues {
    open: BTreeMap<SubscriptionId, ResponderQueue>,
    /// The bytes that each queue holds.
    capacity: usize,
    /// For all queues together.
    budget: Budget,
    admission: Admission,
    suspends: SuspendDetector,
    outstanding: OutstandingTokens,
    /// The queries that have yet to be answered, by asker and request.
    queries: BTreeSet<(NodeId, u64)>,
}

impl ResponderQueues {
    pub fn new(capacity: usize, budget: &Budget) -> Self {
        Self {
            open: BTreeMap::new(),
            capacity,
            budget: budget.share(budget.limit() / 4),
            admission: Admission::new(budget.share(budget.limit() / 8)),
            suspends: SuspendDetector::default(),
            outstanding: OutstandingTokens::default(),
            queries: BTreeSet::new(),
        }
    }

    /// If the machine has been suspended, counts that time against the queued requests.
    pub fn check_suspend(&mut self, suspended_ns: impl FnOnce() -> i64) {
        if !self.open.is_empty()
            && let Some(slept) = self.suspends.observe(suspended_ns())
        {
            self.admission.on_suspend();
            let requests = self.open.values_mut().flat_map(|queue| &mut queue.requests);
            for IncomingRequest { token, .. } in requests {
                token.earliest_deadline = token.earliest_deadline.earlier_by(slept);
            }
        }
    }

    pub fn open(&mut self, id: SubscriptionId) {
        let queue = ResponderQueue {
            requests: VecDeque::new(),
            bytes: self.budget.empty_charge(),
            capacity: self.capacity,
            consumed: 0,
            has_refused: false,
            is_behind: false,
        };
        self.open.insert(id, queue);
    }

    /// A responder's queue, after dropping the expired requests at its front. An overloaded
    /// responder would otherwise spend all its time on askers that have given up.
    pub fn unexpired(&mut self, real: Time, id: SubscriptionId) -> Option<&mut ResponderQueue> {
        let queue = self.open.get_mut(&id)?;
        while let Some(token) = queue.requests.front().map(|request| request.token)
            && token.earliest_deadline <= real
        {
            queue.pop();
            self.outstanding.remove(token);
        }
        Some(queue)
    }

    /// Returns false if the responder's queue is full.
    pub fn offer(
        &mut self,
        real: Time,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
        direct: &mut DirectSendQueue,
    ) -> bool {
        let (asker, requests) =
            (stream.source, messages(delivery).flat_map(RequestMessage::decode));
        let Some(queue) = self.unexpired(real, stream.subscription) else {
            // The node is closing, which may take a while.
            requests.for_each(|request| send_decline(asker, request.id, direct));
            return true;
        };
        if messages(delivery).next().is_some() {
            queue.is_behind = queue.is_full();
        }
        if queue.is_behind && messages(delivery).next().is_some() {
            queue.has_refused = true;
            return false;
        }
        if matches!(delivery, Delivery::Start { .. }) {
            self.admission.prefetch_clock(asker);
        }
        let topic = stream.topic.strip_prefix(REQUEST).unwrap_or_default();
        for message @ RequestMessage { id, timeout, data, .. } in requests {
            let Some(data) = try_copy(data) else {
                send_decline(asker, id, direct);
                continue;
            };
            let latest_deadline =
                if timeout < RequestMessage::MAX_TIMEOUT { real + timeout } else { Time::NEVER };
            let token = ReplyToken { asker, id, earliest_deadline: Time::ZERO, latest_deadline };
            self.outstanding.add(token);
            let request = IncomingRequest { topic: topic.into(), data, token };
            self.admission.on_request(real, stream.subscription, &message, request);
        }
        self.take_decided(direct);
        true
    }

    pub fn on_clock_reply(
        &mut self,
        real: Time,
        source: NodeId,
        (echo, reading): (u64, Duration),
        direct: &mut DirectSendQueue,
    ) {
        self.admission.on_clock_reply(real, source, echo, reading);
        self.take_decided(direct);
    }

    pub fn run(&mut self, cx: &mut RunContext<'_>) {
        self.admission.run(cx);
        cx.wakeup |= self.take_decided(cx.direct);
        self.answer_queries(cx.direct);
    }

    /// Queues, drops or declines the requests that admission has decided on. Returns whether there
    /// were any.
    fn take_decided(&mut self, direct: &mut DirectSendQueue) -> bool {
        let mut any = false;
        while let Some((responder, request, result)) = self.admission.next_decided() {
            any = true;
            match (self.open.get_mut(&responder), result) {
                (Some(queue), AdmissionResult::Admitted) => queue.push(request),
                // The asker has timed out, and needs no decline.
                (Some(queue), AdmissionResult::Expired) => {
                    queue.consumed += 1;
                    self.release(request.token);
                }
                (None, _) | (_, AdmissionResult::Refused) => self.decline(request.token, direct),
            }
        }
        any
    }

    /// Notes that a token has been used.
    pub fn release(&mut self, token: ReplyToken) {
        self.outstanding.remove(token);
    }

    pub fn decline(&mut self, token: ReplyToken, direct: &mut DirectSendQueue) {
        self.release(token);
        send_decline(token.asker, token.id, direct);
    }

    pub fn on_request_query(&mut self, asker: NodeId, id: u64, direct: &mut DirectSendQueue) {
        if self.queries.len() < MAX_DEFERRED_QUERIES {
            self.queries.insert((asker, id));
        }
        self.answer_queries(direct);
    }

    /// A query arrives behind its request, so a request that has not come by now never will. The
    /// exception is one that waits in a responder's backlog, so the answers wait while there is one.
    fn answer_queries(&mut self, direct: &mut DirectSendQueue) {
        if self.queries.is_empty() || self.open.values().any(|queue| queue.is_behind) {
            return;
        }
        while let Some((asker, id)) = self.queries.pop_first() {
            let outstanding = self.outstanding.0.get(&(asker, id)).copied().unwrap_or(0);
            direct.try_send_control(asker, &DirectMessage::RequestStatus { id, outstanding });
        }
    }

    pub fn consumed(&self, id: SubscriptionId) -> u64 {
        self.open.get(&id).map_or(0, |queue| queue.consumed)
    }

    pub fn has_requests(&self) -> bool {
        self.open.values().any(|queue| !queue.is_empty())
    }

    /// Declines the requests that wait for one responder.
    pub fn close(&mut self, id: SubscriptionId, direct: &mut DirectSendQueue) {
        for request in self.open.remove(&id).into_iter().flat_map(|queue| queue.requests) {
            self.decline(request.token, direct);
        }
        self.admission.refuse_waiting(|responder| responder == id);
        self.take_decided(direct);
    }

    /// Declines every request, even those that the application holds, since it can no longer reply.
    pub fn close_all(&mut self, direct: &mut DirectSendQueue) {
        self.open.clear();
        self.admission.refuse_waiting(|_| true);
        self.take_decided(direct);
        for ((asker, id), count) in std::mem::take(&mut self.outstanding.0) {
            (0..count).for_each(|_| send_decline(asker, id, direct));
        }
    }
}

/// If there is no room for the decline, the asker times out instead.
fn send_decline(asker: NodeId, id: u64, direct: &mut DirectSendQueue) {
    direct.try_send_control(asker, &DirectMessage::Decline { id });
}

#[cfg(test)]
mod tests {
    use fanwire_proto::Config;

    use super::*;

    const RESPONDER: SubscriptionId = SubscriptionId(1);
    const ASKER: u64 = 7;

    /// A responder whose monotonic clock shows `now`, and whose machine was suspended for `slept`.
    struct Fixture {
        queues: ResponderQueues,
        direct: DirectSendQueue,
        now: Time,
        slept: Duration,
    }

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    impl Fixture {
        /// The responder begins with a bound on the asker's clock.
        fn new() -> Self {
            let budget = Budget::new(1 << 30);
            let (mut queues, direct) = (
                ResponderQueues::new(1 << 20, &budget),
                DirectSendQueue::new(&Config::default(), &budget),
            );
            queues.open(RESPONDER);
            let mut fixture = Self { queues, direct, now: Time::ZERO, slept: Duration::ZERO };
            fixture.fetch_clock();
            fixture
        }

        fn askers_clock(&self) -> Duration {
            self.now - Time::ZERO + self.slept
        }

        fn check_suspend(&mut self) {
            self.queues.check_suspend(|| self.slept.as_nanos() as i64);
        }

        /// Returns the asker's reply.
        fn query(&mut self) -> (u64, Duration) {
            self.now = self.now + Duration::from_millis(1);
            self.queues.admission.pretend_query(self.now, ASKER.into());
            (self.now.as_nanos(), self.askers_clock())
        }

        fn take_clock(&mut self, reply: (u64, Duration)) {
            self.check_suspend();
            self.queues.on_clock_reply(self.now, ASKER.into(), reply, &mut self.direct);
        }

        fn fetch_clock(&mut self) {
            let reply = self.query();
            self.take_clock(reply);
        }

        fn offer(&mut self, id: u64, sent: Duration, timeout: Duration) {
            let mut data = Vec::new();
            RequestMessage { id, sent, timeout, data: b"" }.encode(&mut data);
            let stream =
                StreamName { subscription: RESPONDER, source: ASKER.into(), topic: REQUEST };
            self.check_suspend();
            let delivery = Delivery::Message { seq: id, data: &data, buffer: None };
            assert!(self.queues.offer(self.now, stream, delivery, &mut self.direct));
        }

        /// Each request's number, and its whole seconds left.
        fn take_all(&mut self) -> Vec<(u64, u64)> {
            self.check_suspend();
            let requests = std::iter::from_fn(|| self.queues.unexpired(self.now, RESPONDER)?.pop());
            requests
                .map(|it| (it.token.id, (it.token.earliest_deadline - self.now).as_secs()))
                .collect()
        }
    }

    #[test]
    fn a_query_that_meets_a_backlog_is_answered_once_the_backlog_has_gone() {
        let mut fixture = Fixture::new();
        fixture.queues.open.get_mut(&RESPONDER).unwrap().is_behind = true;
        fixture.queues.on_request_query(ASKER.into(), 9, &mut fixture.direct);
        assert!(fixture.direct.is_empty());
        fixture.offer(1, fixture.askers_clock(), secs(5));
        fixture.queues.answer_queries(&mut fixture.direct);
        assert!(!fixture.direct.is_empty());
    }

    #[test]
    fn a_request_that_expired_while_the_responder_was_suspended_is_not_delivered() {
        let mut fixture = Fixture::new();
        let sent = fixture.askers_clock();
        fixture.slept = secs(60);
        fixture.offer(1, sent, secs(5));
        fixture.offer(2, sent, secs(100));
        assert_eq!(fixture.take_all(), []);
        fixture.fetch_clock();
        assert_eq!(fixture.take_all(), [(2, 39)]);
    }

    #[test]
    fn a_suspend_counts_against_the_requests_that_are_queued_and_against_no_later_one() {
        let mut fixture = Fixture::new();
        fixture.offer(1, fixture.askers_clock(), secs(5));
        fixture.offer(2, fixture.askers_clock(), secs(100));
        fixture.slept = secs(60);
        fixture.offer(3, fixture.askers_clock(), secs(5));
        fixture.fetch_clock();
        assert_eq!(fixture.take_all(), [(2, 39), (3, 4)]);
    }

    #[test]
    fn a_clock_reply_from_before_a_suspend_admits_nothing() {
        let mut fixture = Fixture::new();
        let (reply, sent) = (fixture.query(), fixture.askers_clock());
        fixture.slept = secs(60);
        fixture.take_clock(reply);
        fixture.offer(1, sent, secs(5));
        assert_eq!(fixture.take_all(), []);
    }
}
