//! Puts direct messages together from their pieces.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use crate::Turn;
use crate::wire::DirectMessage;
use fanwire_proto::NodeId;
use fanwire_proto::Time;
use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{Budget, Charge, Shortage, try_append};

/// How often the senders of unfinished messages are looked for.
const SWEEP: Duration = Duration::from_secs(1);

/// This much is taken of a message that can never fit, to learn what it answers.
const HEAD: usize = 256 << 10;

#[derive(Debug)]
struct Arrival {
    total: usize,
    received: usize,
    /// The bytes that have come, with their charge: the rest of the buffer is not yet resident.
    /// `None` once the message has been dropped.
    buffer: Option<(Vec<u8>, Charge)>,
    last_piece: Time,
}

/// What a piece has led to.
pub(crate) enum Arrived<'a> {
    Whole(Cow<'a, [u8]>),
    /// There is no memory for a message of `size` bytes, of which `head` had come.
    Dropped {
        head: Vec<u8>,
        size: usize,
        /// Other messages were arriving too, so it may fit when it is sent again.
        was_crowded: bool,
    },
}

#[derive(Debug)]
pub(crate) struct Arrivals {
    budget: Budget,
    answers: BTreeMap<NodeId, Arrival>,
    /// One of these may come, whole, between two pieces of an answer.
    letters: BTreeMap<NodeId, Arrival>,
    sweep_due: Time,
    /// The sender and size of the last message that was dropped, until it has been reported.
    dropped: Option<(NodeId, usize)>,
}

impl Arrivals {
    pub fn new(budget: &Budget) -> Self {
        let (answers, letters) = Default::default();
        Self { budget: budget.clone(), answers, letters, sweep_due: Time::ZERO, dropped: None }
    }

    pub fn assemble<'a>(
        &mut self,
        now: Time,
        source: NodeId,
        piece: DirectFragment<'a>,
    ) -> Option<Arrived<'a>> {
        let DirectFragment { total, offset, bytes } = piece;
        let is_answer = if offset == 0 {
            self.letters.remove(&source);
            bytes.first() == Some(&DirectMessage::ANSWER)
        } else {
            !self.letters.contains_key(&source)
        };
        let arrivals = if is_answer { &mut self.answers } else { &mut self.letters };
        if offset == 0 {
            arrivals.remove(&source);
            if bytes.len() == total {
                return Some(Arrived::Whole(bytes.into()));
            }
            let buffer = Some((Vec::new(), self.budget.empty_charge()));
            arrivals.insert(source, Arrival { total, received: 0, buffer, last_piece: now });
        }
        let arrival =
            arrivals.get_mut(&source).filter(|it| (it.total, it.received) == (total, offset))?;
        (arrival.received, arrival.last_piece) = (offset + bytes.len(), now);
        let (received, buffer) = (arrival.received, &mut arrival.buffer);
        let is_hopeless = total > self.budget.limit();
        let dropped = buffer.take_if(|(buffer, charge)| {
            (is_hopeless && offset >= HEAD)
                || !charge.try_set(received)
                || !try_append(buffer, bytes, total)
        });
        if received == total
            && let Some((whole, _)) = arrivals.remove(&source)?.buffer
        {
            return Some(Arrived::Whole(whole.into()));
        }
        let head = if offset == 0 { dropped.map(|_| bytes.into())? } else { dropped?.0 };
        self.dropped = Some((source, total));
        let mut all = self.answers.values().chain(self.letters.values());
        let was_crowded = !is_hopeless && all.any(|other| other.buffer.is_some());
        Some(Arrived::Dropped { head, size: total, was_crowded })
    }

    /// When an unfinished message from a node last grew.
    pub fn last_piece(&self, source: NodeId) -> Option<Time> {
        let both = self.answers.get(&source).into_iter().chain(self.letters.get(&source));
        both.map(|arrival| arrival.last_piece).max()
    }
}

pub(crate) fn run(turn: &mut Turn<'_>) {
    if let Some((source, size)) = turn.post.arrivals.dropped.take() {
        turn.node.report_shortage(turn.real, source, Shortage::Direct(size));
    }
    let Arrivals { answers, letters, sweep_due, .. } = &mut turn.post.arrivals;
    if answers.is_empty() && letters.is_empty() {
        return;
    }
    if turn.now >= *sweep_due {
        *sweep_due = turn.now + SWEEP;
        answers.retain(|&source, _| turn.node.follows(source));
        letters.retain(|&source, _| turn.node.follows(source));
    }
    let due = *sweep_due;
    turn.again_at(due);
}
