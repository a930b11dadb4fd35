//! The asking side of requests (wire format, "Requests").

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::expiry::ClockSource;
use crate::search::Search;
use crate::wire::{DirectMessage, MAX_HEADER, RequestMessage};
use crate::{ServiceError, Turn};
use fanwire_proto::Config;
use fanwire_proto::Time;
use fanwire_proto::WhenFull;
use fanwire_proto::limits::MAX_PATTERNS;
use fanwire_proto::{Budget, Charge, try_copy};
use fanwire_proto::{NodeId, TopicId, Version};

/// The requests that a node may have open.
const MAX_ASKS: usize = 65_536;

/// How often the responders that owe an answer are looked for.
const ROLL_CALL: Duration = Duration::from_millis(50);

/// Time-outs that are closer together than this are dealt with at once.
const GRAIN: Duration = Duration::from_millis(1);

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
    /// The request was never sent, as there was nobody to take it.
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

#[derive(Debug)]
enum Stage {
    Unsent { topic: TopicId, data: Vec<u8>, search: Search },
    Sent(BTreeMap<NodeId, Debt>),
    Ended(RequestOutcome),
}

/// The answers that a node owes, as of one version of its subscriptions.
#[derive(Debug)]
struct Debt {
    count: u64,
    version: Option<Version>,
}

#[derive(Debug)]
struct Ask {
    stage: Stage,
    /// On the caller's clock.
    deadline: Time,
    replies: VecDeque<Reply>,
}

#[derive(Debug)]
pub(crate) struct Asks {
    pub clock: ClockSource,
    open: BTreeMap<RequestId, Ask>,
    /// Each topic's unsent requests in order, and some that have since ended.
    lines: BTreeMap<TopicId, VecDeque<RequestId>>,
    last_id: u64,
    unsent_bytes: usize,
    budget: usize,
    unread: usize,
    /// For the replies that the application has not taken.
    unread_bytes: Charge,
    /// The node's first, during which responders may still be on their way.
    first_search: Option<Search>,
    /// On the caller's clock.
    sweep_due: Time,
    buffer: Vec<u8>,
}

impl Asks {
    pub fn new(config: &Config, budget: &Budget, real: Time) -> Self {
        Self {
            clock: ClockSource::new(real),
            open: BTreeMap::new(),
            lines: BTreeMap::new(),
            last_id: 0,
            unsent_bytes: 0,
            budget: config.memory / 8,
            unread: 0,
            // As a share, it always has some room for a short reply.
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
        let line = self.lines.entry(topic).or_default();
        if self.open.len().max(line.len()) >= MAX_ASKS || self.unsent_bytes >= self.budget {
            return Err(ServiceError::Busy);
        }
        let size = data.len();
        let data = try_copy(data).ok_or(ServiceError::NoMemory { size })?;
        self.last_id += 1;
        let (id, search) = (RequestId(self.last_id), Search { began: now });
        let stage = Stage::Unsent { topic, data, search };
        self.open.insert(id, Ask { stage, deadline, replies: VecDeque::new() });
        line.push_back(id);
        self.first_search.get_or_insert(search);
        self.unsent_bytes += size;
        self.sweep_due = self.sweep_due.min(deadline);
        Ok(id)
    }

    pub fn next(&mut self, id: RequestId) -> ReplyPoll {
        let Some(ask) = self.open.get_mut(&id) else {
            return ReplyPoll::Ended(RequestOutcome::TimedOut);
        };
        match (ask.replies.pop_front(), &ask.stage) {
            (Some(reply), _) => {
                self.unread -= 1;
                self.unread_bytes.set(self.unread_bytes.bytes() - reply.footprint());
                ReplyPoll::Reply(reply)
            }
            (None, Stage::Ended(ending)) => ReplyPoll::Ended(*ending),
            (None, _) => ReplyPoll::Pending,
        }
    }

    pub fn has_progress(&self, id: RequestId) -> bool {
        let has = |ask: &Ask| !ask.replies.is_empty() || matches!(ask.stage, Stage::Ended(_));
        self.open.get(&id).is_none_or(has)
    }

    pub fn has_replies(&self) -> bool {
        self.unread > 0
    }

    pub fn is_drained(&self) -> bool {
        self.lines.is_empty() && self.clock.is_drained()
    }

    pub fn forget(&mut self, id: RequestId) {
        if let Some(mut ask) = self.open.remove(&id) {
            self.unsent_bytes -= ask.advance(Stage::Ended(RequestOutcome::TimedOut));
            self.unread -= ask.replies.len();
            let freed: usize = ask.replies.iter().map(Reply::footprint).sum();
            self.unread_bytes.set(self.unread_bytes.bytes() - freed);
        }
    }

    /// `None` if the responder has declined.
    pub fn on_answer(&mut self, id: RequestId, source: NodeId, data: Option<&[u8]>) {
        self.clock.on_answer(source);
        let Some(Ask { stage, replies, .. }) = self.open.get_mut(&id) else { return };
        let Stage::Sent(owed) = stage else { return };
        // One that had only just subscribed may answer too, though it was not counted on.
        if let Some(data) = data.filter(|_| replies.len() < MAX_PATTERNS) {
            let total = self.unread_bytes.bytes() + size_of::<Reply>() + data.len();
            let Some(data) = try_copy(data).filter(|_| self.unread_bytes.try_set(total)) else {
                return *stage = Stage::Ended(RequestOutcome::NoMemory(data.len()));
            };
            replies.push_back(Reply { source, data });
            self.unread += 1;
        }
        match owed.get_mut(&source) {
            Some(Debt { count: count @ 2.., .. }) => *count -= 1,
            _ => drop(owed.remove(&source)),
        }
        if owed.is_empty() {
            *stage = Stage::Ended(RequestOutcome::Complete);
        }
    }

    pub fn on_dropped_reply(&mut self, id: RequestId, size: usize) {
        if let Some(Ask { stage: stage @ Stage::Sent(_), .. }) = self.open.get_mut(&id) {
            *stage = Stage::Ended(RequestOutcome::NoMemory(size));
        }
    }

    pub fn on_owing(&mut self, id: RequestId, source: NodeId, count: u64) {
        if count == 0 {
            self.clock.on_answer(source);
        }
        let Some(Ask { stage, .. }) = self.open.get_mut(&id) else { return };
        let Stage::Sent(owed) = stage else { return };
        match owed.get_mut(&source) {
            Some(debt) if count > 0 => debt.count = count,
            _ => drop(owed.remove(&source)),
        }
        if owed.is_empty() {
            *stage = Stage::Ended(RequestOutcome::Complete);
        }
    }

    pub fn run(&mut self, turn: &mut Turn<'_>) {
        if turn.real >= self.sweep_due {
            self.sweep(turn);
        }
        let mut lines = std::mem::take(&mut self.lines);
        lines.retain(|_, line| {
            while line.front().is_some_and(|&id| self.send(id, turn)) {
                line.pop_front();
            }
            !line.is_empty()
        });
        self.lines = lines;
        self.clock.run(turn);
        if !self.lines.is_empty() {
            turn.wait();
        }
        if self.sweep_due != Time::NEVER {
            turn.again_at(turn.now + (self.sweep_due - turn.real));
        }
    }

    /// Returns false if the request has to wait, as then do those behind it.
    fn send(&mut self, id: RequestId, turn: &mut Turn<'_>) -> bool {
        let Some(ask) = self.open.get_mut(&id) else { return true };
        let Stage::Unsent { topic, ref data, search } = ask.stage else { return true };
        let debt = |(node, count)| {
            (node, Debt { count: count as u64, version: turn.node.patterns_version(node) })
        };
        let owed: BTreeMap<_, _> = turn.node.topic_subscribers(topic).map(debt).collect();
        let stage = if owed.is_empty() {
            if !search.is_over(turn.now, turn.node) {
                return false;
            }
            turn.news = true;
            Stage::Ended(RequestOutcome::NoResponders)
        } else {
            let is_early = |first: Search| first.expects_more(turn.now, turn.node);
            // A short time-out is better spent on those that have been found.
            let is_pressed = ask.deadline - turn.real <= turn.now - search.began;
            if turn.node.is_holding() || (!is_pressed && self.first_search.is_some_and(is_early)) {
                return false;
            }
            if !owed.keys().all(|&node| self.clock.has_room(node)) {
                return false;
            }
            self.buffer.clear();
            if self.buffer.try_reserve(data.len() + MAX_HEADER).is_err() {
                return false;
            }
            let timeout = (ask.deadline - turn.real).min(RequestMessage::LONGEST);
            let question =
                RequestMessage { id: id.0, sent: self.clock.read(turn.real), timeout, data };
            question.encode(&mut self.buffer);
            let published = turn.node.publish(topic, &self.buffer, WhenFull::Refuse);
            self.buffer.clear();
            self.buffer.shrink_to(64 << 10);
            if published.is_err() {
                return false;
            }
            turn.node.flush();
            owed.keys().for_each(|&node| self.clock.on_request(turn, node, &question));
            self.sweep_due = self.sweep_due.min(turn.real + ROLL_CALL);
            // Another request may have been refused for want of room.
            turn.news |= self.unsent_bytes >= self.budget;
            Stage::Sent(owed)
        };
        self.unsent_bytes -= ask.advance(stage);
        true
    }

    /// Ends the requests whose time is up, or whose responders have gone.
    fn sweep(&mut self, turn: &mut Turn<'_>) {
        let mut due = Time::NEVER;
        for (&RequestId(id), ask) in &mut self.open {
            let is_late = turn.real >= ask.deadline;
            let ending = match &mut ask.stage {
                Stage::Ended(_) => continue,
                Stage::Unsent { topic, .. }
                    if turn.node.topic_subscribers(*topic).next().is_none() =>
                {
                    is_late.then_some(RequestOutcome::NoResponders)
                }
                Stage::Unsent { .. } => is_late.then_some(RequestOutcome::TimedOut),
                Stage::Sent(owed) => {
                    owed.retain(|&node, _| turn.node.is_present(node));
                    for (&node, debt) in owed.iter_mut() {
                        // A responder may have been dropped before the request got there.
                        let version = turn.node.patterns_version(node);
                        if version > debt.version
                            && turn.post.note(node, &DirectMessage::Reminder { id })
                        {
                            debt.version = version;
                        }
                    }
                    due = due.min(turn.real + ROLL_CALL);
                    owed.is_empty()
                        .then_some(RequestOutcome::Complete)
                        .or(is_late.then_some(RequestOutcome::TimedOut))
                }
            };
            match ending {
                Some(ending) => self.unsent_bytes -= ask.advance(Stage::Ended(ending)),
                None => due = due.min(ask.deadline),
            }
            turn.news |= ending.is_some();
        }
        self.sweep_due = due.max(turn.real + GRAIN);
    }
}

impl Ask {
    /// Returns the unsent bytes that this frees.
    fn advance(&mut self, stage: Stage) -> usize {
        match std::mem::replace(&mut self.stage, stage) {
            Stage::Unsent { data, .. } => data.len(),
            _ => 0,
        }
    }
}
