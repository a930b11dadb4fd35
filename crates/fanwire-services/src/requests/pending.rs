//! The asker's side: each request from its start until the application forgets it.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fanwire_proto::limits::MAX_PATTERNS;
use fanwire_proto::{Budget, Charge, Config, NodeId, Time, TopicId, Version, WhenFull, try_copy};

use super::expiry::AskerClock;
use crate::base::RETAINED_BUFFER;
use crate::base::error::ServiceError;
use crate::base::search::PeerSearch;
use crate::context::RunContext;
use crate::wire::{DirectMessage, MAX_HEADER, RequestMessage};

/// The requests that a node may have open.
const MAX_OPEN: usize = 65_536;

/// How often an asker checks that the responders which it waits for are still there.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(50);

/// Time-outs that are closer together than this fire in one sweep.
const TIMER_GRANULARITY: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(crate) u64);

/// What one responder answered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The responder's node.
    pub source: NodeId,
    /// The bytes that it replied with.
    pub data: Vec<u8>,
}

impl Reply {
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.data.len()
    }
}

/// Why no more replies will come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestOutcome {
    /// Every responder has replied, declined or gone.
    Complete,
    /// The request was never sent, since it had no responder.
    NoResponders,
    /// A reply of this many bytes came, and there was no memory for it.
    NoMemory(usize),
    TimedOut,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplyPoll {
    Reply(Reply),
    Pending,
    Ended(RequestOutcome),
}

/// How many answers one node has yet to give, one for each of its matching responders.
#[derive(Debug)]
struct ExpectedReplies {
    count: u64,
    /// The version of that node's subscriptions for which `count` holds.
    version: Option<Version>,
}

#[derive(Debug)]
enum RequestState {
    Unsent { topic: TopicId, data: Vec<u8>, search: PeerSearch },
    Sent(BTreeMap<NodeId, ExpectedReplies>),
    Ended(RequestOutcome),
}

#[derive(Debug)]
struct PendingRequest {
    state: RequestState,
    /// On the `real` clock.
    deadline: Time,
    replies: VecDeque<Reply>,
}

impl PendingRequest {
    /// Returns the unsent bytes that the change frees.
    fn set_state(&mut self, state: RequestState) -> usize {
        match std::mem::replace(&mut self.state, state) {
            RequestState::Unsent { data, .. } => data.len(),
            _ => 0,
        }
    }

    /// Changes how many answers `source` has yet to give. The request is complete when no node
    /// has any left.
    fn update_expected(&mut self, source: NodeId, update: impl FnOnce(u64) -> u64) {
        let RequestState::Sent(expected) = &mut self.state else { return };
        if let Some(replies) = expected.get_mut(&source) {
            replies.count = update(replies.count);
            if replies.count == 0 {
                expected.remove(&source);
            }
        }
        if expected.is_empty() {
            self.state = RequestState::Ended(RequestOutcome::Complete);
        }
    }
}

#[derive(Debug)]
pub(crate) struct PendingRequests {
    pub clock: AskerClock,
    open: BTreeMap<RequestId, PendingRequest>,
    /// Each topic's unsent requests, in order. A request that has ended stays until it is first.
    unsent: BTreeMap<TopicId, VecDeque<RequestId>>,
    unsent_bytes: usize,
    max_unsent_bytes: usize,
    last_id: u64,
    /// The replies that the application has not taken, and their bytes.
    unread: usize,
    unread_bytes: Charge,
    /// The search of the node's first request, during which more responders may still be found.
    first_search: Option<PeerSearch>,
    /// On the `real` clock.
    sweep_due: Time,
    buffer: Vec<u8>,
}

impl PendingRequests {
    pub fn new(config: &Config, budget: &Budget, real: Time) -> Self {
        Self {
            clock: AskerClock::new(real),
            open: BTreeMap::new(),
            unsent: BTreeMap::new(),
            unsent_bytes: 0,
            max_unsent_bytes: config.memory / 8,
            last_id: 0,
            unread: 0,
            // A share is guaranteed some room, so a short reply fits even when the budget is full.
            unread_bytes: budget.share(config.memory).empty_charge(),
            first_search: None,
            sweep_due: Time::NEVER,
            buffer: Vec::new(),
        }
    }

    pub fn start(
        &mut self,
        now: Time,
        topic: TopicId,
        data: &[u8],
        deadline: Time,
    ) -> Result<RequestId, ServiceError> {
        let queue = self.unsent.entry(topic).or_default();
        if self.open.len().max(queue.len()) >= MAX_OPEN
            || self.unsent_bytes >= self.max_unsent_bytes
        {
            return Err(ServiceError::Busy);
        }
        let size = data.len();
        let data = try_copy(data).ok_or(ServiceError::NoMemory { size })?;
        self.last_id += 1;
        let (id, search) = (RequestId(self.last_id), PeerSearch { began: now });
        let state = RequestState::Unsent { topic, data, search };
        self.open.insert(id, PendingRequest { state, deadline, replies: VecDeque::new() });
        queue.push_back(id);
        self.first_search.get_or_insert(search);
        self.unsent_bytes += size;
        self.sweep_due = self.sweep_due.min(deadline);
        Ok(id)
    }

    pub fn poll(&mut self, id: RequestId) -> ReplyPoll {
        let Some(request) = self.open.get_mut(&id) else {
            return ReplyPoll::Ended(RequestOutcome::TimedOut);
        };
        match (request.replies.pop_front(), &request.state) {
            (Some(reply), _) => {
                self.unread -= 1;
                self.unread_bytes.set(self.unread_bytes.bytes() - reply.footprint());
                ReplyPoll::Reply(reply)
            }
            (None, RequestState::Ended(outcome)) => ReplyPoll::Ended(*outcome),
            (None, _) => ReplyPoll::Pending,
        }
    }

    /// Whether `poll` would give anything but `Pending`.
    pub fn is_ready(&self, id: RequestId) -> bool {
        self.open.get(&id).is_none_or(|request| {
            !request.replies.is_empty() || matches!(request.state, RequestState::Ended(_))
        })
    }

    pub fn has_replies(&self) -> bool {
        self.unread > 0
    }

    /// Whether every request has been sent, and no responder still needs this node's clock.
    pub fn is_drained(&self) -> bool {
        self.unsent.is_empty() && self.clock.is_drained()
    }

    pub fn forget(&mut self, id: RequestId) {
        if let Some(mut request) = self.open.remove(&id) {
            self.unsent_bytes -= request.set_state(RequestState::Ended(RequestOutcome::TimedOut));
            self.unread -= request.replies.len();
            let freed: usize = request.replies.iter().map(Reply::footprint).sum();
            self.unread_bytes.set(self.unread_bytes.bytes() - freed);
        }
    }

    /// Takes a reply, or with `None` a decline.
    pub fn on_answer(&mut self, id: RequestId, source: NodeId, data: Option<&[u8]>) {
        self.clock.on_answer(source);
        let Some(request) = self.open.get_mut(&id) else { return };
        if !matches!(request.state, RequestState::Sent(_)) {
            return;
        }
        // A responder that has only just subscribed may reply too, though it was not expected to.
        if let Some(data) = data.filter(|_| request.replies.len() < MAX_PATTERNS) {
            let total = self.unread_bytes.bytes() + size_of::<Reply>() + data.len();
            let Some(data) = try_copy(data).filter(|_| self.unread_bytes.try_set(total)) else {
                request.state = RequestState::Ended(RequestOutcome::NoMemory(data.len()));
                return;
            };
            request.replies.push_back(Reply { source, data });
            self.unread += 1;
        }
        request.update_expected(source, |count| count - 1);
    }

    /// There was no memory to reassemble a reply of `size` bytes.
    pub fn on_dropped_reply(&mut self, id: RequestId, size: usize) {
        if let Some(request) = self.open.get_mut(&id)
            && matches!(request.state, RequestState::Sent(_))
        {
            request.state = RequestState::Ended(RequestOutcome::NoMemory(size));
        }
    }

    pub fn on_request_status(&mut self, id: RequestId, source: NodeId, outstanding: u64) {
        if outstanding == 0 {
            self.clock.on_answer(source);
        }
        if let Some(request) = self.open.get_mut(&id) {
            request.update_expected(source, |_| outstanding);
        }
    }

    pub fn run(&mut self, cx: &mut RunContext<'_>) {
        if cx.real >= self.sweep_due {
            self.sweep(cx);
        }
        let mut unsent = std::mem::take(&mut self.unsent);
        unsent.retain(|_, queue| {
            while queue.front().is_some_and(|&id| self.try_send(id, cx)) {
                queue.pop_front();
            }
            !queue.is_empty()
        });
        self.unsent = unsent;
        self.clock.run(cx);
        if !self.unsent.is_empty() {
            cx.retry_soon();
        }
        if self.sweep_due != Time::NEVER {
            cx.run_again_at(cx.now + (self.sweep_due - cx.real));
        }
    }

    /// Returns false if the request must wait, and with it the later requests on its topic.
    fn try_send(&mut self, id: RequestId, cx: &mut RunContext<'_>) -> bool {
        let Some(request) = self.open.get_mut(&id) else { return true };
        let RequestState::Unsent { topic, ref data, search } = request.state else { return true };
        let expect = |(node, count)| {
            (
                node,
                ExpectedReplies {
                    count: count as u64,
                    version: cx.node.peers().patterns_version(node),
                },
            )
        };
        let expected: BTreeMap<_, _> =
            cx.node.publications().topic_subscribers(topic).map(expect).collect();
        if expected.is_empty() {
            let is_over = search.is_over(cx.now, cx.node);
            if is_over {
                let outcome = RequestOutcome::NoResponders;
                self.unsent_bytes -= request.set_state(RequestState::Ended(outcome));
                cx.wakeup = true;
            }
            return is_over;
        }

        // A new node waits a moment for more responders, but for no more than half of the time-out.
        let time_left = request.deadline - cx.real;
        let awaits_more = time_left > cx.now - search.began
            && self.first_search.is_some_and(|first| first.expects_more(cx.now, cx.node));
        if cx.node.publications().is_holding()
            || awaits_more
            || !expected.keys().all(|&node| self.clock.has_room(node))
            || self.buffer.try_reserve(data.len() + MAX_HEADER).is_err()
        {
            return false;
        }
        let timeout = time_left.min(RequestMessage::MAX_TIMEOUT);
        let message = RequestMessage { id: id.0, sent: self.clock.read(cx.real), timeout, data };
        message.encode(&mut self.buffer);
        let published = cx.node.publish_path().publish(topic, &self.buffer, WhenFull::Refuse);
        self.buffer.clear();
        self.buffer.shrink_to(RETAINED_BUFFER);
        if published.is_err() {
            return false;
        }
        cx.node.publish_path().flush();
        expected.keys().for_each(|&node| self.clock.on_request(cx, node, &message));
        self.sweep_due = self.sweep_due.min(cx.real + LIVENESS_INTERVAL);
        // The application may be waiting for room to start another request.
        cx.wakeup |= self.unsent_bytes >= self.max_unsent_bytes;
        self.unsent_bytes -= request.set_state(RequestState::Sent(expected));
        true
    }

    /// Ends the requests whose time is up, or whose responders have all gone.
    fn sweep(&mut self, cx: &mut RunContext<'_>) {
        let mut due = Time::NEVER;
        for (&id, request) in &mut self.open {
            let is_late = cx.real >= request.deadline;
            let outcome = match &mut request.state {
                RequestState::Ended(_) => continue,
                RequestState::Unsent { topic, .. }
                    if cx.node.publications().topic_subscribers(*topic).next().is_none() =>
                {
                    is_late.then_some(RequestOutcome::NoResponders)
                }
                RequestState::Unsent { .. } => is_late.then_some(RequestOutcome::TimedOut),
                RequestState::Sent(expected) => {
                    check_responders(id, expected, cx);
                    due = due.min(cx.real + LIVENESS_INTERVAL);
                    let complete = expected.is_empty().then_some(RequestOutcome::Complete);
                    complete.or(is_late.then_some(RequestOutcome::TimedOut))
                }
            };
            match outcome {
                Some(outcome) => {
                    self.unsent_bytes -= request.set_state(RequestState::Ended(outcome))
                }
                None => due = due.min(request.deadline),
            }
            cx.wakeup |= outcome.is_some();
        }
        self.sweep_due = due.max(cx.real + TIMER_GRANULARITY);
    }
}

/// Stops waiting for the nodes that have gone. A node whose subscriptions have changed is queried,
/// since its responder may have been dropped before the request arrived.
fn check_responders(
    RequestId(id): RequestId,
    expected: &mut BTreeMap<NodeId, ExpectedReplies>,
    cx: &mut RunContext<'_>,
) {
    expected.retain(|&node, _| cx.node.peers().is_present(node));
    for (&node, replies) in expected {
        let version = cx.node.peers().patterns_version(node);
        if version > replies.version
            && cx.direct.try_send_control(node, &DirectMessage::RequestQuery { id })
        {
            replies.version = version;
        }
    }
}
