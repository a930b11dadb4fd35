//! The responder's side: a bound on each asker's clock, and the requests that wait for one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use fanwire_proto::{Budget, Charge, NodeId, SubscriptionId, Time};

use super::bound::{ClockBound, DRIFT, REFRESH_INTERVAL};
use crate::context::RunContext;
use crate::requests::incoming::IncomingRequest;
use crate::wire::{DirectMessage, RequestMessage};

/// The least time between two queries that no request waits for.
const MIN_REFRESH_INTERVAL: Duration = Duration::from_millis(50);

/// How soon a query that a request waits for is repeated, since its session may have ended.
const QUERY_TIMEOUT: Duration = Duration::from_millis(100);

/// How often the askers that have gone are forgotten.
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AdmissionResult {
    /// The request has time left, at least until its token's earliest deadline.
    Admitted,
    Expired,
    /// There was no room for the request to wait, or its responder has been closed.
    Refused,
}

#[derive(Debug)]
struct WaitingRequest {
    responder: SubscriptionId,
    request: IncomingRequest,
    /// On the asker's clock.
    expires: Duration,
}

impl WaitingRequest {
    /// The time on this node's clock until which the asker is sure to wait.
    fn earliest_deadline(&self, bound: Option<ClockBound>) -> Time {
        let earliest = bound.map_or(Time::ZERO, |bound| bound.earliest(self.expires));
        earliest.min(self.request.token.latest_deadline)
    }
}

#[derive(Debug, Default)]
struct RemoteAsker {
    bound: Option<ClockBound>,
    /// The highest reading of the asker's clock that has been seen.
    highest_reading: Duration,
    /// In order of arrival. None of these is known to have time left.
    waiting: VecDeque<WaitingRequest>,
    last_query: Time,
    awaits_reply: bool,
}

impl RemoteAsker {
    fn has_expired(&self, real: Time, waiting: &WaitingRequest) -> bool {
        waiting.expires <= self.highest_reading || waiting.request.token.latest_deadline <= real
    }
}

#[derive(Debug)]
pub(crate) struct Admission {
    askers: BTreeMap<NodeId, RemoteAsker>,
    /// For the caller to take, each with the responder that it is for.
    decided: VecDeque<(SubscriptionId, IncomingRequest, AdmissionResult)>,
    waiting_bytes: Charge,
    /// The askers whose bound needs renewing, or whose requests wait.
    to_query: BTreeSet<NodeId>,
    sweep_due: Time,
    /// The time of the last query before the machine's last suspend. Replies to it are void.
    last_void_query: Option<Time>,
}

impl Admission {
    /// Waiting requests may exceed `budget` by one request.
    pub fn new(budget: Budget) -> Self {
        Self {
            askers: BTreeMap::new(),
            decided: VecDeque::new(),
            waiting_bytes: budget.empty_charge(),
            to_query: BTreeSet::new(),
            sweep_due: Time::ZERO,
            last_void_query: None,
        }
    }

    pub fn next_decided(&mut self) -> Option<(SubscriptionId, IncomingRequest, AdmissionResult)> {
        self.decided.pop_front()
    }

    /// A stream of requests has begun, so the asker's clock can be fetched before the first comes.
    pub fn prefetch_clock(&mut self, source: NodeId) {
        if self.askers.entry(source).or_default().bound.is_none() {
            self.to_query.insert(source);
        }
    }

    /// This node's clock has stood still while the askers' clocks ran. That voids every bound, and
    /// the bounds that the queries under way would give.
    pub fn on_suspend(&mut self) {
        for asker in self.askers.values_mut() {
            (asker.bound, asker.awaits_reply) = (None, false);
            self.last_void_query = self.last_void_query.max(Some(asker.last_query));
        }
    }

    pub fn on_request(
        &mut self,
        real: Time,
        responder: SubscriptionId,
        &RequestMessage { sent, timeout, .. }: &RequestMessage<'_>,
        request: IncomingRequest,
    ) {
        let source = request.token.asker;
        let asker = self.askers.entry(source).or_default();
        asker.highest_reading = asker.highest_reading.max(sent);
        // A request can disprove the bound, since a virtual machine can be frozen without its
        // kernel's knowledge.
        asker.bound.take_if(|bound| sent > bound.at(real));
        // Refresh often enough that the margin for drift is at most an eighth of the time-out.
        let interval = (timeout.min(REFRESH_INTERVAL) * DRIFT / 8)
            .clamp(MIN_REFRESH_INTERVAL, REFRESH_INTERVAL);
        if real - asker.last_query >= interval {
            self.to_query.insert(source);
        }

        let waiting = WaitingRequest { responder, request, expires: sent + timeout };
        // After a long silence, the margin for drift would leave the request little of its time.
        let is_tight = |bound: &ClockBound| (real - bound.asked) / DRIFT <= timeout / 2;
        let has_time_left = waiting.earliest_deadline(asker.bound.filter(is_tight)) > real;
        if !has_time_left && self.waiting_bytes.budget().room() == 0 {
            self.decided.push_back((responder, waiting.request, AdmissionResult::Refused));
        } else {
            self.waiting_bytes.set(self.waiting_bytes.bytes() + waiting.request.footprint());
            asker.waiting.push_back(waiting);
        }
        let count = if has_time_left { asker.waiting.len() } else { 0 };
        self.decide(real, source, count);
    }

    pub fn on_clock_reply(&mut self, real: Time, source: NodeId, echo: u64, reading: Duration) {
        let asked = Time::from_nanos(echo);
        let is_void = Some(asked) <= self.last_void_query;
        let asker = self.askers.get_mut(&source).filter(|a| asked <= a.last_query && !is_void);
        let Some(asker) = asker else { return };
        let newer = ClockBound { asked, reading };
        asker.bound = Some(asker.bound.map_or(newer, |old| old.refined_by(newer, real)));
        asker.highest_reading = asker.highest_reading.max(reading);
        asker.awaits_reply &= asked < asker.last_query;
        let last = asker.waiting.iter().rposition(|it| it.earliest_deadline(asker.bound) > real);
        self.to_query.remove(&source);
        self.decide(real, source, last.map_or(0, |last| last + 1));
    }

    /// Decides on an asker's first `count` requests, and then on those at the front that are known
    /// to have expired. So a request that is about to expire never holds up a later one with time
    /// left.
    fn decide(&mut self, real: Time, source: NodeId, mut count: usize) {
        let Some(asker) = self.askers.get_mut(&source) else { return };
        while asker.waiting.front().is_some_and(|first| count > 0 || asker.has_expired(real, first))
            && let Some(mut waiting) = asker.waiting.pop_front()
        {
            count = count.saturating_sub(1);
            self.waiting_bytes.set(self.waiting_bytes.bytes() - waiting.request.footprint());
            let deadline = waiting.earliest_deadline(asker.bound);
            waiting.request.token.earliest_deadline = deadline;
            let result =
                if deadline > real { AdmissionResult::Admitted } else { AdmissionResult::Expired };
            self.decided.push_back((waiting.responder, waiting.request, result));
        }
        if asker.waiting.is_empty() {
            asker.waiting.shrink_to(4);
        } else {
            self.to_query.insert(source);
        }
    }

    #[cfg(test)]
    pub fn pretend_query(&mut self, real: Time, source: NodeId) {
        self.askers.entry(source).or_default().last_query = real;
    }

    /// Refuses the requests that wait for the responders which `is_closed` picks.
    pub fn refuse_waiting(&mut self, is_closed: impl Fn(SubscriptionId) -> bool) {
        for asker in self.askers.values_mut() {
            for waiting in std::mem::take(&mut asker.waiting) {
                if is_closed(waiting.responder) {
                    let WaitingRequest { responder, request, .. } = waiting;
                    self.waiting_bytes.set(self.waiting_bytes.bytes() - request.footprint());
                    self.decided.push_back((responder, request, AdmissionResult::Refused));
                } else {
                    asker.waiting.push_back(waiting);
                }
            }
        }
    }

    /// Sends the queries that are due, and forgets the askers that have gone.
    pub fn run(&mut self, cx: &mut RunContext<'_>) {
        for source in std::mem::take(&mut self.to_query) {
            self.query(source, cx);
        }
        if !self.to_query.is_empty() {
            // The next packet may complete the session that a query needs.
            cx.is_blocked = true;
            cx.run_again_at(cx.now + QUERY_TIMEOUT);
        }
        if cx.now >= self.sweep_due {
            self.sweep_due = cx.now + SWEEP_INTERVAL;
            self.askers
                .retain(|&id, asker| !asker.waiting.is_empty() || cx.node.peers().is_present(id));
        }
        if !self.askers.is_empty() {
            cx.run_again_at(self.sweep_due);
        }
    }

    fn query(&mut self, source: NodeId, cx: &mut RunContext<'_>) {
        let (real, Some(asker)) = (cx.real, self.askers.get_mut(&source)) else { return };
        let is_due = !asker.awaits_reply || real - asker.last_query >= QUERY_TIMEOUT;
        // A query that waited in the queue for a session would give a loose bound.
        let query = DirectMessage::ClockQuery { echo: real.as_nanos() };
        if is_due
            && cx.node.peers().is_subscriber(source)
            && cx.direct.try_send_control(source, &query)
        {
            (asker.last_query, asker.awaits_reply) = (real, true);
        }
        // An asker that has gone will never reply, so the present bound decides its requests.
        let count = if cx.node.peers().is_present(source) { 0 } else { asker.waiting.len() };
        self.decide(real, source, count);
    }
}
