//! Direct messages: the queues of those that are to leave, and the parts of those that arrive.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::names::{INBOX, OUTBOX};
use super::{Denial, Turn};
use crate::config::Config;
use crate::ids::NodeId;
use crate::limits::{MAX_DIRECT, MAX_PEERS};
use crate::node::Node;
use crate::receive::Terms;
use crate::send::Posting;
use crate::time::Time;
use crate::wire::Piece;
use crate::wire::service::Letter;

/// The bytes that may wait for one node, beside one more message.
const QUEUE: usize = 4 << 20;

/// What a waiting message is counted as, beside its bytes.
const OVERHEAD: usize = 64;

/// How often the senders of unfinished messages are looked for.
const SWEEP: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
struct Queue {
    letters: VecDeque<Vec<u8>>,
    bytes: usize,
    /// Of the first letter.
    posting: Posting,
    unreachable_since: Option<Time>,
}

#[derive(Debug)]
struct Arrival {
    total: usize,
    bytes: Vec<u8>,
    last_piece: Time,
}

#[derive(Debug)]
pub(super) struct Post {
    queues: BTreeMap<NodeId, Queue>,
    queued: usize,
    /// For all queues together.
    budget: usize,
    /// How long letters wait for a node that has no session.
    patience: Duration,
    arrivals: BTreeMap<NodeId, Arrival>,
    sweep_due: Time,
    has_inbox: bool,
}

impl Post {
    pub fn new(config: &Config) -> Self {
        Self {
            queues: BTreeMap::new(),
            queued: 0,
            budget: config.memory / 2,
            patience: config.node_timeout,
            arrivals: BTreeMap::new(),
            sweep_due: Time::ZERO,
            has_inbox: false,
        }
    }

    /// Lets direct messages reach this node, for as long as it is open.
    pub fn open_inbox(&mut self, node: &mut Node) -> Result<(), Denial> {
        if !self.has_inbox {
            let terms = Terms { passive: true, ..Terms::default() };
            node.subscribe(&[INBOX], terms).ok_or(Denial::TooManyPatterns)?;
            self.has_inbox = true;
        }
        Ok(())
    }

    /// Lets this node send them, though it may publish nothing else.
    pub fn open_outbox(&self, real: Time, node: &mut Node) -> Result<(), Denial> {
        Ok(node.topic(real, OUTBOX).map(drop)?)
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// The bytes that wait for a node.
    pub fn backlog(&self, to: NodeId) -> usize {
        self.queues.get(&to).map_or(0, |queue| queue.bytes)
    }

    pub fn has_room(&self, to: NodeId) -> bool {
        self.backlog(to) < QUEUE && self.queued < self.budget && self.queues.len() < 2 * MAX_PEERS
    }

    /// Ask [`has_room`](Self::has_room) first.
    pub fn send(&mut self, to: NodeId, letter: &Letter<'_>) {
        let (queue, letter) = (self.queues.entry(to).or_default(), letter.encode());
        queue.bytes += letter.len() + OVERHEAD;
        self.queued += letter.len() + OVERHEAD;
        queue.letters.push_back(letter);
    }

    /// Returns a message once it is whole.
    pub fn assemble<'a>(
        &mut self,
        now: Time,
        source: NodeId,
        piece: Piece<'a>,
    ) -> Option<Cow<'a, [u8]>> {
        let Piece { total, offset, bytes } = piece;
        if offset == 0 {
            self.arrivals.remove(&source);
            if bytes.len() == total {
                return Some(bytes.into());
            }
            // The nodes whose messages are under way may not have twice the largest between them.
            if self.arrivals.values().map(|arrival| arrival.total).sum::<usize>() > MAX_DIRECT {
                return None;
            }
            self.arrivals.insert(source, Arrival { total, bytes: Vec::new(), last_piece: now });
        }
        let arrival = self.arrivals.get_mut(&source)?;
        if (arrival.total, arrival.bytes.len()) == (total, offset) {
            arrival.bytes.extend_from_slice(bytes);
            arrival.last_piece = now;
        }
        let is_whole = arrival.bytes.len() == arrival.total;
        is_whole.then(|| self.arrivals.remove(&source)).flatten().map(|whole| whole.bytes.into())
    }

    /// When an unfinished message from a node last grew.
    pub fn last_piece(&self, source: NodeId) -> Option<Time> {
        self.arrivals.get(&source).map(|arrival| arrival.last_piece)
    }
}

impl Queue {
    /// Returns whether anything is left to wait for.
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
            return node.is_present(to) && now - since < patience;
        }
        self.unreachable_since = None;
        while let Some(letter) = self.letters.front() {
            node.post(real, to, letter, &mut self.posting);
            if self.posting.offset < letter.len() {
                return true;
            }
            self.posting.offset = 0;
            self.bytes -= letter.len() + OVERHEAD;
            self.letters.pop_front();
        }
        false
    }
}

pub(super) fn run(turn: &mut Turn<'_>) {
    let Turn { real, now, node, post, .. } = turn;
    let before = post.queued;
    post.queues.retain(|&to, queue| queue.serve(to, (*real, *now), post.patience, node));
    post.queued = post.queues.values().map(|queue| queue.bytes).sum();
    if !post.arrivals.is_empty() && *now >= post.sweep_due {
        post.sweep_due = *now + SWEEP;
        post.arrivals.retain(|&source, _| node.follows(source));
    }
    // A reply may have been refused for want of room.
    turn.news |= turn.post.queued < before;
    if !turn.post.arrivals.is_empty() {
        turn.again_at(turn.post.sweep_due);
    }
    if !turn.post.is_empty() {
        turn.wait();
    }
}
