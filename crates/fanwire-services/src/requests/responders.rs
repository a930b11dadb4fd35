//! The responding side of requests: a bounded queue for each responder.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::expiry::{Admission, SuspendDetector, Verdict};
use crate::direct::send_queue::Post;
use crate::names::REQUEST;
use crate::wire::{DirectMessage, RequestMessage};
use crate::{Turn, messages};
use fanwire_proto::Time;
use fanwire_proto::{Budget, Charge, try_copy};
use fanwire_proto::{Delivery, StreamName};
use fanwire_proto::{NodeId, SubscriptionId};

/// What is needed to answer a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyToken {
    pub asker: NodeId,
    pub(crate) id: u64,
    /// On the caller's clock. The asker gives up no earlier.
    pub earliest_deadline: Time,
    /// It gives up no later.
    pub(crate) deadline: Time,
}

/// A request, as its responder gets it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IncomingRequest {
    pub topic: String,
    pub data: Vec<u8>,
    pub token: ReplyToken,
}

impl IncomingRequest {
    pub(crate) fn footprint(&self) -> usize {
        size_of::<Self>() + self.topic.len() + self.data.len()
    }
}

#[derive(Debug)]
pub(crate) struct Desk {
    requests: VecDeque<IncomingRequest>,
    bytes: Charge,
    capacity: usize,
    consumed: u64,
    refused: bool,
}

impl Desk {
    fn is_full(&self) -> bool {
        !self.is_empty() && (self.bytes.bytes() >= self.capacity || self.bytes.budget().room() == 0)
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn take(&mut self) -> Option<IncomingRequest> {
        let request = self.requests.pop_front()?;
        self.bytes.set(self.bytes.bytes() - request.footprint());
        self.consumed += 1;
        Some(request)
    }

    /// Whether the node is to be told that what it offered would now be taken.
    pub fn has_made_room(&mut self) -> bool {
        !self.is_full() && std::mem::take(&mut self.refused)
    }
}

#[derive(Debug)]
pub(crate) struct Desks {
    open: BTreeMap<SubscriptionId, Desk>,
    capacity: usize,
    /// For all queues together.
    budget: Budget,
    admission: Admission,
    suspends: SuspendDetector,
    /// For each request, its tickets that await admission, are in a queue or are with the application.
    owed: BTreeMap<(NodeId, u64), u64>,
}

impl Desks {
    pub fn new(capacity: usize, budget: &Budget) -> Self {
        let admission = Admission::new(budget.share(budget.limit() / 8));
        let budget = budget.share(budget.limit() / 4);
        let (open, suspends, owed) = Default::default();
        Self { open, capacity, budget, admission, suspends, owed }
    }

    /// As [`Services::check_suspend`](crate::Services::check_suspend).
    pub fn check_suspend(&mut self, suspended_ns: impl FnOnce() -> i64) {
        if !self.open.is_empty()
            && let Some(slept) = self.suspends.observe(suspended_ns())
        {
            self.admission.on_suspend();
            for request in self.open.values_mut().flat_map(|desk| &mut desk.requests) {
                request.token.earliest_deadline = request.token.earliest_deadline.earlier_by(slept);
            }
        }
    }

    pub fn open(&mut self, id: SubscriptionId) {
        let (requests, bytes, capacity) =
            (VecDeque::new(), self.budget.empty_charge(), self.capacity);
        self.open.insert(id, Desk { requests, bytes, capacity, consumed: 0, refused: false });
    }

    /// The desk, rid of the requests whose time is up. An overloaded responder would otherwise
    /// spend all its time on askers that have left.
    pub fn current(&mut self, real: Time, id: SubscriptionId) -> Option<&mut Desk> {
        let desk = self.open.get_mut(&id)?;
        while let Some(token) = desk.requests.front().map(|request| request.token)
            && token.earliest_deadline <= real
        {
            desk.take();
            settle(&mut self.owed, token);
        }
        Some(desk)
    }

    pub fn offer(
        &mut self,
        real: Time,
        stream: StreamName<'_>,
        delivery: Delivery<'_>,
        post: &mut Post,
    ) -> bool {
        let questions = messages(delivery).flat_map(RequestMessage::decode);
        self.current(real, stream.subscription);
        let Some(desk) = self.open.get_mut(&stream.subscription) else {
            // The node is closing, which may take a while.
            for RequestMessage { id, .. } in questions {
                post.note(stream.source, &DirectMessage::Decline { id });
            }
            return true;
        };
        if desk.is_full() && messages(delivery).next().is_some() {
            desk.refused = true;
            return false;
        }
        let topic = stream.topic.strip_prefix(REQUEST).unwrap_or_default();
        if matches!(delivery, Delivery::Start { .. }) {
            self.admission.expect(stream.source);
        }
        for question @ RequestMessage { id, timeout, data, .. } in questions {
            let deadline =
                if timeout < RequestMessage::LONGEST { real + timeout } else { Time::NEVER };
            let token =
                ReplyToken { asker: stream.source, id, earliest_deadline: Time::ZERO, deadline };
            let Some(data) = try_copy(data) else {
                post.note(stream.source, &DirectMessage::Decline { id });
                continue;
            };
            let request = IncomingRequest { topic: topic.into(), data, token };
            *self.owed.entry((token.asker, id)).or_default() += 1;
            self.admission.on_request(real, stream.subscription, &question, request);
        }
        self.take_verdicts(post);
        true
    }

    pub fn on_clock_reply(
        &mut self,
        real: Time,
        source: NodeId,
        (echo, reading): (u64, Duration),
        post: &mut Post,
    ) {
        self.admission.on_clock_reply(real, source, echo, reading);
        self.take_verdicts(post);
    }

    pub fn run(&mut self, turn: &mut Turn<'_>) {
        self.admission.run(turn);
        turn.news |= self.take_verdicts(turn.post);
    }

    /// Returns whether there were any.
    fn take_verdicts(&mut self, post: &mut Post) -> bool {
        let mut any = false;
        while let Some((id, request, verdict)) = self.admission.next_verdict() {
            any = true;
            match (self.open.get_mut(&id), verdict) {
                (Some(desk), Verdict::Admitted) => {
                    desk.bytes.set(desk.bytes.bytes() + request.footprint());
                    desk.requests.push_back(request);
                }
                // The asker finds out by its time-out.
                (Some(desk), Verdict::Expired) => {
                    desk.consumed += 1;
                    self.settle(request.token);
                }
                (None, _) | (_, Verdict::Refused) => self.decline(request.token, post),
            }
        }
        any
    }

    /// Notes that a ticket has been used.
    pub fn settle(&mut self, token: ReplyToken) {
        settle(&mut self.owed, token);
    }

    /// If there is no room to say so, the asker finds out by its time-out.
    pub fn decline(&mut self, token: ReplyToken, post: &mut Post) {
        self.settle(token);
        post.note(token.asker, &DirectMessage::Decline { id: token.id });
    }

    /// The reminder has followed its request, so a responder that has not had that never will.
    pub fn on_reminder(&self, asker: NodeId, id: u64, post: &mut Post) {
        let count = self.owed.get(&(asker, id)).copied().unwrap_or(0);
        post.note(asker, &DirectMessage::Owing { id, count });
    }

    pub fn consumed(&self, id: SubscriptionId) -> u64 {
        self.open.get(&id).map_or(0, |desk| desk.consumed)
    }

    pub fn has_requests(&self) -> bool {
        self.open.values().any(|desk| !desk.is_empty())
    }

    pub fn close(&mut self, id: SubscriptionId, post: &mut Post) {
        for request in self.open.remove(&id).into_iter().flat_map(|desk| desk.requests) {
            self.decline(request.token, post);
        }
        self.admission.withdraw(|desk| desk == id);
        self.take_verdicts(post);
    }

    /// Those that the application holds too, as it can no longer reply.
    pub fn decline_all(&mut self, post: &mut Post) {
        self.open.clear();
        self.admission.withdraw(|_| true);
        self.take_verdicts(post);
        for ((asker, id), count) in std::mem::take(&mut self.owed) {
            for _ in 0..count {
                post.note(asker, &DirectMessage::Decline { id });
            }
        }
    }
}

fn settle(owed: &mut BTreeMap<(NodeId, u64), u64>, token: ReplyToken) {
    let key = (token.asker, token.id);
    match owed.get_mut(&key) {
        Some(count @ 2..) => *count -= 1,
        _ => drop(owed.remove(&key)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fanwire_proto::Config;

    const DESK: SubscriptionId = SubscriptionId(1);
    const ASKER: u64 = 7;

    /// A responder whose monotonic clock shows `now`, and has stood still for `slept`.
    struct Responder {
        desks: Desks,
        post: Post,
        now: Time,
        slept: Duration,
    }

    fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    impl Responder {
        /// It has a bound on the asker's clock.
        fn new() -> Self {
            let budget = Budget::new(1 << 30);
            let (mut desks, post) =
                (Desks::new(1 << 20, &budget), Post::new(&Config::default(), &budget));
            desks.open(DESK);
            let mut responder = Self { desks, post, now: Time::ZERO, slept: Duration::ZERO };
            responder.fetch_clock();
            responder
        }

        fn askers_clock(&self) -> Duration {
            self.now - Time::ZERO + self.slept
        }

        fn check_suspend(&mut self) {
            self.desks.check_suspend(|| self.slept.as_nanos() as i64);
        }

        /// Returns the asker's reply.
        fn query(&mut self) -> (u64, Duration) {
            self.now = self.now + Duration::from_millis(1);
            self.desks.admission.note_query(self.now, ASKER.into());
            (self.now.as_nanos(), self.askers_clock())
        }

        fn take_clock(&mut self, reply: (u64, Duration)) {
            self.check_suspend();
            self.desks.on_clock_reply(self.now, ASKER.into(), reply, &mut self.post);
        }

        fn fetch_clock(&mut self) {
            let reply = self.query();
            self.take_clock(reply);
        }

        fn offer(&mut self, id: u64, sent: Duration, timeout: Duration) {
            let mut data = Vec::new();
            RequestMessage { id, sent, timeout, data: b"" }.encode(&mut data);
            let stream = StreamName { subscription: DESK, source: ASKER.into(), topic: REQUEST };
            self.check_suspend();
            let delivery = Delivery::Message { seq: id, data: &data };
            assert!(self.desks.offer(self.now, stream, delivery, &mut self.post));
        }

        /// Each request's number, and its whole seconds left.
        fn take_all(&mut self) -> Vec<(u64, u64)> {
            self.check_suspend();
            let requests = std::iter::from_fn(|| self.desks.current(self.now, DESK)?.take());
            requests
                .map(|it| (it.token.id, (it.token.earliest_deadline - self.now).as_secs()))
                .collect()
        }
    }

    #[test]
    fn a_request_that_expired_while_the_responder_was_suspended_is_not_delivered() {
        let mut responder = Responder::new();
        let sent = responder.askers_clock();
        responder.slept = secs(60);
        responder.offer(1, sent, secs(5));
        responder.offer(2, sent, secs(100));
        assert_eq!(responder.take_all(), []);
        responder.fetch_clock();
        assert_eq!(responder.take_all(), [(2, 39)]);
    }

    #[test]
    fn a_suspend_counts_against_the_requests_that_are_queued_and_against_no_later_one() {
        let mut responder = Responder::new();
        responder.offer(1, responder.askers_clock(), secs(5));
        responder.offer(2, responder.askers_clock(), secs(100));
        responder.slept = secs(60);
        responder.offer(3, responder.askers_clock(), secs(5));
        responder.fetch_clock();
        assert_eq!(responder.take_all(), [(2, 39), (3, 4)]);
    }

    #[test]
    fn a_clock_reply_from_before_a_suspend_admits_nothing() {
        let mut responder = Responder::new();
        let (reply, sent) = (responder.query(), responder.askers_clock());
        responder.slept = secs(60);
        responder.take_clock(reply);
        responder.offer(1, sent, secs(5));
        assert_eq!(responder.take_all(), []);
    }
}
