//! The queues of the direct messages that are to leave.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::time::Duration;

use crate::direct::reassembly::Arrivals;
use crate::names::{INBOX, OUTBOX};
use crate::wire::DirectMessage;
use crate::{ServiceError, Turn};
use fanwire_proto::Config;
use fanwire_proto::DirectSend;
use fanwire_proto::Node;
use fanwire_proto::NodeId;
use fanwire_proto::SubscriptionOptions;
use fanwire_proto::Time;
use fanwire_proto::limits::MAX_PEERS;
use fanwire_proto::{Budget, Charge, try_append};

/// The bytes of each kind that may wait for one node, beside one more message.
const QUEUE: usize = 4 << 20;

/// What a waiting message is counted as, beside its bytes.
const OVERHEAD: usize = 64;

/// How far other letters may get ahead of an answer before it has its turn.
const HEAD_START: usize = 64 << 10;

/// Each has a budget of its own, so that none can crowd out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Reply,
    /// To a pull. It may be a whole snapshot.
    Answer,
    /// The rest, which are short.
    Note,
}

/// Bytes, by kind.
type Load = [usize; 3];

/// Messages that leave in order.
#[derive(Debug, Default)]
struct Line {
    messages: VecDeque<(Kind, Vec<u8>)>,
    /// Of the first.
    posting: DirectSend,
}

#[derive(Debug, Default)]
struct Queue {
    answers: Line,
    /// These may interrupt an answer.
    letters: Line,
    /// The bytes of letters that a waiting answer has not yet matched.
    initial_sequence: usize,
    load: Load,
    unreachable_since: Option<Time>,
}

#[derive(Debug)]
pub(crate) struct Post {
    pub arrivals: Arrivals,
    queues: BTreeMap<NodeId, Queue>,
    /// The queue that last went first. They take turns, as one can use up the data limit.
    last_served: NodeId,
    load: Load,
    /// For each kind, in all queues together.
    charges: [Charge; 3],
    /// How long letters wait for a node that has no session.
    patience: Duration,
    has_inbox: bool,
}

impl Post {
    pub fn new(config: &Config, budget: &Budget) -> Self {
        Self {
            arrivals: Arrivals::new(budget),
            queues: BTreeMap::new(),
            last_served: NodeId::from(0),
            load: Load::default(),
            charges: [4, 4, 8].map(|part| budget.share(config.memory / part).empty_charge()),
            patience: config.node_timeout,
            has_inbox: false,
        }
    }

    /// Lets direct messages reach this node, for as long as it is open.
    pub fn open_inbox(&mut self, node: &mut Node) -> Result<(), ServiceError> {
        if !self.has_inbox {
            let options = SubscriptionOptions { passive: true, ..SubscriptionOptions::default() };
            node.subscribe(&[INBOX], options).ok_or(ServiceError::TooManyPatterns)?;
            self.has_inbox = true;
        }
        Ok(())
    }

    /// Lets this node send them, though it may publish nothing else.
    pub fn open_outbox(&self, real: Time, node: &mut Node) -> Result<(), ServiceError> {
        Ok(node.topic(real, OUTBOX).map(drop)?)
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// The bytes that wait for a node.
    pub fn backlog(&self, to: NodeId, kind: Kind) -> usize {
        self.queues.get(&to).map_or(0, |queue| queue.load[kind as usize])
    }

    pub fn has_room(&self, to: NodeId, kind: Kind) -> bool {
        self.backlog(to, kind) < QUEUE
            && self.charges[kind as usize].budget().room() > 0
            && self.queues.len() < 2 * MAX_PEERS
    }

    /// Ask [`has_room`](Self::has_room) first. Returns false if the allocator refuses a copy.
    pub fn send(&mut self, to: NodeId, letter: &DirectMessage<'_>) -> bool {
        let mut message = Vec::new();
        let body = letter.encode_head(&mut message);
        let size = message.len() + body.len();
        if !try_append(&mut message, body, size) {
            return false;
        }
        let queue = self.queues.entry(to).or_default();
        let (kind, line) = match letter {
            DirectMessage::Answer(_) => (Kind::Answer, &mut queue.answers),
            DirectMessage::Reply { .. } => (Kind::Reply, &mut queue.letters),
            _ => (Kind::Note, &mut queue.letters),
        };
        queue.load[kind as usize] += message.len() + OVERHEAD;
        self.load[kind as usize] += message.len() + OVERHEAD;
        line.messages.push_back((kind, message));
        self.update_charges();
        true
    }

    /// The one message by which a share may be exceeded is not charged, as it would leave no room
    /// for the packets that are to carry it.
    fn update_charges(&mut self) {
        for (charge, load) in self.charges.iter_mut().zip(self.load) {
            charge.set(load.min(charge.budget().limit()));
        }
    }

    /// Sends a note if there is room, and returns whether there was.
    pub fn note(&mut self, to: NodeId, note: &DirectMessage<'_>) -> bool {
        self.has_room(to, Kind::Note) && self.send(to, note)
    }
}

impl Queue {
    fn is_empty(&self) -> bool {
        self.answers.messages.is_empty() && self.letters.messages.is_empty()
    }

    /// Returns whether it wrote anything.
    fn serve(
        &mut self,
        to: NodeId,
        times: (Time, Time),
        patience: Duration,
        node: &mut Node,
    ) -> bool {
        let (real, now) = times;
        if !node.reaches(to) {
            let since = *self.unreachable_since.get_or_insert(now);
            if !node.is_present(to) || now - since >= patience {
                *self = Self::default();
            }
            return false;
        }
        self.unreachable_since = None;
        let mut has_written = false;
        loop {
            if self.answers.messages.is_empty() {
                self.initial_sequence = 0;
            }
            let is_answers_turn = self.letters.messages.is_empty()
                || (self.letters.posting.offset == 0 && self.initial_sequence >= HEAD_START);
            let (line, other) = match is_answers_turn {
                true => (&mut self.answers, &self.letters),
                false => (&mut self.letters, &self.answers),
            };
            let Some((kind, message)) = line.messages.front() else { return has_written };
            // The two share one half of the data limit.
            line.posting.paused_until = line.posting.paused_until.max(other.posting.paused_until);
            line.posting.is_expendable = message.first() == Some(&DirectMessage::CLOCK_QUERY);
            let before = line.posting.offset;
            node.send_direct(real, to, message, &mut line.posting);
            let written = line.posting.offset.saturating_sub(before);
            has_written |= written > 0;
            self.initial_sequence = match is_answers_turn {
                true => self.initial_sequence.saturating_sub(written),
                false => self.initial_sequence + written,
            };
            if line.posting.offset < message.len() {
                return has_written;
            }
            line.posting.offset = 0;
            self.load[*kind as usize] -= message.len() + OVERHEAD;
            line.messages.pop_front();
        }
    }
}

pub(crate) fn run(turn: &mut Turn<'_>) {
    let Turn { real, now, node, post, .. } = turn;
    let before = post.load;
    let (last, mut first) = (post.last_served, None);
    for range in [(Excluded(last), Unbounded), (Unbounded, Included(last))] {
        for (&to, queue) in post.queues.range_mut(range) {
            if queue.serve(to, (*real, *now), post.patience, node) {
                first.get_or_insert(to);
            }
        }
    }
    post.last_served = first.unwrap_or(last);
    post.queues.retain(|_, queue| !queue.is_empty());
    post.load = std::array::from_fn(|kind| post.queues.values().map(|q| q.load[kind]).sum());
    post.update_charges();
    // A reply may have been refused for want of room.
    turn.news |= turn.post.load != before;
    if !turn.post.is_empty() {
        turn.wait();
    }
}
