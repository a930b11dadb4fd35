//! The responder's side: a bound on each asker's clock, and the requests that wait for one.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use super::bound::{ClockBound, DRIFT};
use crate::Turn;
use crate::requests::responders::IncomingRequest;
use crate::wire::{DirectMessage, RequestMessage};
use fanwire_proto::Time;
use fanwire_proto::{Budget, Charge};
use fanwire_proto::{NodeId, SubscriptionId};

/// A request renews a bound that is older than this, which keeps the allowance for drift to 1 ms.
/// Nothing else does, so idle nodes stay silent.
pub(crate) const REFRESH: Duration = Duration::from_secs(1);

/// The least time between queries that no request waits for.
const SHORTEST_REFRESH: Duration = Duration::from_millis(50);

/// How soon a query that a request waits for is repeated, as its session may have ended.
const REPEAT: Duration = Duration::from_millis(100);

/// How often the askers that have gone are looked for.
const SWEEP: Duration = Duration::from_secs(10);

/// What has become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It has time left, at least until its ticket's deadline.
    Admitted,
    Expired,
    /// It would have had to wait, and there is no room for that.
    Refused,
}

#[derive(Debug)]
struct Waiting {
    desk: SubscriptionId,
    request: IncomingRequest,
    /// On the asker's clock.
    expires: Duration,
}

impl Waiting {
    fn deadline(&self, bound: Option<ClockBound>) -> Time {
        let earliest = bound.map_or(Time::ZERO, |bound| bound.earliest(self.expires));
        earliest.min(self.request.token.deadline)
    }
}

#[derive(Debug, Default)]
struct Asker {
    bound: Option<ClockBound>,
    /// The highest reading of its clock that has been seen.
    seen: Duration,
    /// In order of arrival. None is known to have time left.
    waiting: VecDeque<Waiting>,
    last_query: Time,
    /// The last query has not been answered.
    is_queried: bool,
}

impl Asker {
    fn has_expired(&self, real: Time, waiting: &Waiting) -> bool {
        waiting.expires <= self.seen || waiting.request.token.deadline <= real
    }
}

#[derive(Debug)]
pub(crate) struct Admission {
    askers: BTreeMap<NodeId, Asker>,
    /// For the caller to take, with the responder that each is for.
    decided: VecDeque<(SubscriptionId, IncomingRequest, Verdict)>,
    waiting_bytes: Charge,
    /// The askers that are to be queried, or whose requests wait.
    active: BTreeSet<NodeId>,
    sweep_due: Time,
    /// The last query before this node's machine was last suspended.
    last_void_query: Option<Time>,
}

impl Admission {
    /// Requests wait within `budget`, and one more request.
    pub fn new(budget: Budget) -> Self {
        let (askers, decided, active, sweep_due, last_void_query) = Default::default();
        let waiting_bytes = budget.empty_charge();
        Self { askers, decided, waiting_bytes, active, sweep_due, last_void_query }
    }

    pub fn next_verdict(&mut self) -> Option<(SubscriptionId, IncomingRequest, Verdict)> {
        self.decided.pop_front()
    }

    /// A stream of requests has begun, so the clock can be fetched ahead of the first.
    pub fn expect(&mut self, source: NodeId) {
        if self.askers.entry(source).or_default().bound.is_none() {
            self.active.insert(source);
        }
    }

    /// This node's clock has stood still while the askers' clocks ran. That voids every bound, and
    /// those that the queries under way would give.
    pub fn on_suspend(&mut self) {
        for asker in self.askers.values_mut() {
            (asker.bound, asker.is_queried) = (None, false);
            self.last_void_query = self.last_void_query.max(Some(asker.last_query));
        }
    }

    /// The request's ticket has the latest deadline that it can have: its arrival and its time-out.
    pub fn on_request(
        &mut self,
        real: Time,
        desk: SubscriptionId,
        question: &RequestMessage<'_>,
        request: IncomingRequest,
    ) {
        let source = request.token.asker;
        let asker = self.askers.entry(source).or_default();
        asker.seen = asker.seen.max(question.sent);
        // A virtual machine can be frozen without its kernel's knowledge.
        asker.bound.take_if(|bound| question.sent > bound.at(real));
        // The allowance for drift is to take no more than an eighth of such a time-out.
        let interval = (question.timeout.min(REFRESH) * DRIFT / 8).clamp(SHORTEST_REFRESH, REFRESH);
        if real - asker.last_query >= interval {
            self.active.insert(source);
        }

        let waiting = Waiting { desk, request, expires: question.sent + question.timeout };
        // After a long silence, that allowance would leave the request little of its time.
        let is_tight = |bound: &ClockBound| (real - bound.asked) / DRIFT <= question.timeout / 2;
        let is_admitted = waiting.deadline(asker.bound.filter(is_tight)) > real;
        if !is_admitted && self.waiting_bytes.budget().room() == 0 {
            self.decided.push_back((desk, waiting.request, Verdict::Refused));
        } else {
            self.waiting_bytes.set(self.waiting_bytes.bytes() + waiting.request.footprint());
            asker.waiting.push_back(waiting);
        }
        let ready = if is_admitted { asker.waiting.len() } else { 0 };
        self.decide(real, source, ready);
    }

    pub fn on_clock_reply(&mut self, real: Time, source: NodeId, echo: u64, reading: Duration) {
        let asked = Time::from_nanos(echo);
        let is_void = Some(asked) <= self.last_void_query;
        let asker = self.askers.get_mut(&source).filter(|a| asked <= a.last_query && !is_void);
        let Some(asker) = asker else { return };
        let newer = ClockBound { asked, reading };
        asker.bound = Some(asker.bound.map_or(newer, |old| old.refined_by(newer, real)));
        asker.seen = asker.seen.max(reading);
        asker.is_queried &= asked < asker.last_query;
        let last = asker.waiting.iter().rposition(|waiting| waiting.deadline(asker.bound) > real);
        self.active.remove(&source);
        self.decide(real, source, last.map_or(0, |last| last + 1));
    }

    /// Decides an asker's first `ready` requests, and then those that are known to have expired.
    /// One that is about to expire does not hold up a later one that has time left.
    fn decide(&mut self, real: Time, source: NodeId, mut ready: usize) {
        let Some(asker) = self.askers.get_mut(&source) else { return };
        while asker.waiting.front().is_some_and(|first| ready > 0 || asker.has_expired(real, first))
            && let Some(mut waiting) = asker.waiting.pop_front()
        {
            ready = ready.saturating_sub(1);
            self.waiting_bytes.set(self.waiting_bytes.bytes() - waiting.request.footprint());
            let deadline = waiting.deadline(asker.bound);
            waiting.request.token.earliest_deadline = deadline;
            let verdict = if deadline > real { Verdict::Admitted } else { Verdict::Expired };
            self.decided.push_back((waiting.desk, waiting.request, verdict));
        }
        if asker.waiting.is_empty() {
            asker.waiting.shrink_to(4);
        } else {
            self.active.insert(source);
        }
    }

    /// As if a query had been sent to an asker.
    #[cfg(test)]
    pub fn note_query(&mut self, real: Time, source: NodeId) {
        self.askers.entry(source).or_default().last_query = real;
    }

    /// Refuses what waits for the responders that `is_closed` picks.
    pub fn withdraw(&mut self, is_closed: impl Fn(SubscriptionId) -> bool) {
        for asker in self.askers.values_mut() {
            for waiting in std::mem::take(&mut asker.waiting) {
                if is_closed(waiting.desk) {
                    self.waiting_bytes
                        .set(self.waiting_bytes.bytes() - waiting.request.footprint());
                    self.decided.push_back((waiting.desk, waiting.request, Verdict::Refused));
                } else {
                    asker.waiting.push_back(waiting);
                }
            }
        }
    }

    /// Sends the queries that are due, and forgets the askers that have gone.
    pub fn run(&mut self, turn: &mut Turn<'_>) {
        for source in std::mem::take(&mut self.active) {
            self.query(source, turn);
        }
        if !self.active.is_empty() {
            // The next packet may be the one that lets a query leave.
            turn.waits = true;
            turn.again_at(turn.now + REPEAT);
        }
        if turn.now >= self.sweep_due {
            self.sweep_due = turn.now + SWEEP;
            self.askers.retain(|&id, asker| !asker.waiting.is_empty() || turn.node.is_present(id));
        }
        if !self.askers.is_empty() {
            turn.again_at(self.sweep_due);
        }
    }

    fn query(&mut self, source: NodeId, turn: &mut Turn<'_>) {
        let (real, Some(asker)) = (turn.real, self.askers.get_mut(&source)) else { return };
        let is_due = !asker.is_queried || real - asker.last_query >= REPEAT;
        // A query that waited for a session would give a loose bound.
        let query = DirectMessage::ClockQuery { echo: real.as_nanos() };
        if is_due && turn.node.reaches(source) && turn.post.note(source, &query) {
            (asker.last_query, asker.is_queried) = (real, true);
        }
        let ready = if turn.node.is_present(source) { 0 } else { asker.waiting.len() };
        self.decide(real, source, ready);
    }
}
