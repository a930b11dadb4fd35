//! Puts direct messages together from their pieces.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use super::Turn;
use crate::ids::NodeId;
use crate::limits::MAX_DIRECT;
use crate::time::Time;
use crate::wire::Piece;
use crate::wire::service::Letter;

/// How often the senders of unfinished messages are looked for.
const SWEEP: Duration = Duration::from_secs(1);

#[derive(Debug)]
struct Arrival {
    total: usize,
    bytes: Vec<u8>,
    last_piece: Time,
}

#[derive(Debug)]
pub(super) struct Arrivals {
    answers: BTreeMap<NodeId, Arrival>,
    /// One of these may come, whole, between two pieces of an answer.
    letters: BTreeMap<NodeId, Arrival>,
    sweep_due: Time,
}

impl Arrivals {
    pub fn new() -> Self {
        Self { answers: BTreeMap::new(), letters: BTreeMap::new(), sweep_due: Time::ZERO }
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
            // The messages of one kind that are under way may not be twice the largest in all.
            if arrivals.values().map(|arrival| arrival.total).sum::<usize>() > MAX_DIRECT {
                // Its other pieces must not be taken for those of an answer.
                self.answers.remove(&source);
                return None;
            }
            arrivals.insert(source, Arrival { total, bytes: Vec::new(), last_piece: now });
        }
        let arrival = arrivals.get_mut(&source)?;
        if (arrival.total, arrival.bytes.len()) == (total, offset) {
            arrival.bytes.extend_from_slice(bytes);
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
    let Arrivals { answers, letters, sweep_due } = &mut turn.post.arrivals;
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
