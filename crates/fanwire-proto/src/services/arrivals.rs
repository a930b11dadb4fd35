//! Puts direct messages together from their pieces.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::Turn;
use crate::budget::{Budget, Charge, try_append};
use crate::ids::NodeId;
use crate::time::Time;
use crate::wire::Piece;
use crate::wire::service::Letter;

/// How often the senders of unfinished messages are looked for.
const SWEEP: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Arrival {
    total: usize,
    bytes: Vec<u8>,
    /// For the bytes that have come. The rest of the buffer is not yet resident.
    charge: Charge,
    last_piece: Time,
}

#[derive(Debug)]
pub(super) struct Arrivals {
    budget: Budget,
    answers: BTreeMap<NodeId, Arrival>,
    /// One of these may come, whole, between two pieces of an answer.
    letters: BTreeMap<NodeId, Arrival>,
    sweep_due: Time,
}

impl Arrivals {
    pub fn new(budget: &Budget) -> Self {
        let (answers, letters) = Default::default();
        Self { budget: budget.clone(), answers, letters, sweep_due: Time::ZERO }
    }

    /// Returns a message once it is whole.
    pub fn assemble<'a>(
        &mut self,
        now: Time,
        source: NodeId,
        piece: Piece<'a>,
    ) -> Option<Cow<'a, [u8]>> {
        let Piece { total, offset, bytes } = piece;
        let is_answer = if offset == 0 {
            self.letters.remove(&source);
            bytes.first() == Some(&Letter::ANSWER)
        } else {
            !self.letters.contains_key(&source)
        };
        let arrivals = if is_answer { &mut self.answers } else { &mut self.letters };
        if offset == 0 {
            arrivals.remove(&source);
            if bytes.len() == total {
                return Some(bytes.into());
            }
            let charge = self.budget.empty_charge();
            arrivals.insert(source, Arrival { total, bytes: Vec::new(), charge, last_piece: now });
        }
        let arrival = arrivals.get_mut(&source)?;
        if (arrival.total, arrival.bytes.len()) == (total, offset) {
            let fits = arrival.charge.try_set(offset + bytes.len());
            if !(fits && try_append(&mut arrival.bytes, bytes, total)) {
                arrivals.remove(&source);
                return None;
            }
            arrival.last_piece = now;
        }
        let is_whole = arrival.bytes.len() == arrival.total;
        is_whole.then(|| arrivals.remove(&source)).flatten().map(|whole| whole.bytes.into())
    }

    /// When an unfinished message from a node last grew.
    pub fn last_piece(&self, source: NodeId) -> Option<Time> {
        let both = self.answers.get(&source).into_iter().chain(self.letters.get(&source));
        both.map(|arrival| arrival.last_piece).max()
    }
}

pub(super) fn run(turn: &mut Turn<'_>) {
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
