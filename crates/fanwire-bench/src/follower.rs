//! The following halves. Both check every message; `pong` also sends it back.

use fanwire::{Event, Message, Node, NodeId};

use crate::link::{Inbox, NAP, Outbox, Patience};
use crate::note::{Note, Plan, Round};
use crate::raw::follow::{self as raw, Call};
use crate::tally::Tally;
use crate::workload::Pairing;
use crate::{Delivery, Error, Options, Result};

/// Echoes the first [`ping`](crate::ping) that calls, until it ends. Calls `ready` once listening.
pub fn pong(node: &Node, options: &Options<'_>, ready: impl FnOnce()) -> Result<Delivery> {
    follow::<true>(node, options, Pairing::ROUND_TRIP, ready)
}

/// Measures the first [`send`](crate::send) that calls, until it ends. Calls `ready` once listening.
pub fn recv(node: &Node, options: &Options<'_>, ready: impl FnOnce()) -> Result<Delivery> {
    follow::<false>(node, options, Pairing::STREAM, ready)
}

fn follow<const ECHO: bool>(
    node: &Node,
    options: &Options<'_>,
    pairing: Pairing,
    ready: impl FnOnce(),
) -> Result<Delivery> {
    let mut follower = Follower::<ECHO> {
        outbox: Outbox::open(node, options, pairing.reply_topic)?,
        boot_id: fanwire_sys::boot_id(),
        current: None,
        outcome: None,
    };
    let mut inbox = Inbox::open(node, options, pairing.outward_topic)?;
    ready();
    let mut patience = Patience::new(options);
    loop {
        let events = inbox.poll(NAP, |event| {
            if let Err(error) = follower.handle(event) {
                follower.outcome.get_or_insert(Err(error));
            }
        })?;
        if let Some(outcome) = follower.outcome {
            return match outcome? {
                Outcome::Measured(delivery) => Ok(delivery),
                Outcome::Raw(call) => {
                    raw::follow(node, options, follower.outbox, inbox, call, ECHO)
                }
            };
        }
        if options.stopped() {
            return follower.measured().ok_or(Error::Interrupted);
        }
        if events > 0 {
            patience = Patience::new(options);
            continue;
        }
        match patience.spend() {
            Err(Error::Stalled(waited)) if follower.current.is_none() => {
                let command = pairing.leader;
                return Err(Error::NoPartner { command, found: 0, wanted: 1, waited });
            }
            other => other?,
        }
    }
}

struct Follower<'a, const ECHO: bool> {
    outbox: Outbox<'a>,
    boot_id: Option<String>,
    current: Option<CurrentRound>,
    outcome: Option<Result<Outcome>>,
}

enum Outcome {
    Measured(Delivery),
    /// The run goes on in a loop of its own.
    Raw(Call),
}

struct CurrentRound {
    leader: NodeId,
    round: Round,
    tally: Tally,
    /// Kept so that a repeated question gets the same answer.
    result: Option<Delivery>,
}

impl<const ECHO: bool> Follower<'_, ECHO> {
    #[inline]
    fn handle(&mut self, event: Event<'_>) -> Result<()> {
        if let (Event::Message(message), Some(current)) = (&event, &mut self.current)
            && message.data.len() == current.tally.size()
            && message.source == current.leader
        {
            current.tally.message_on(message.topic, message.seq, message.data);
            return if ECHO { self.outbox.publish(message.data) } else { Ok(()) };
        }
        self.handle_rare(event)
    }

    #[cold]
    fn handle_rare(&mut self, event: Event<'_>) -> Result<()> {
        if self.current.as_ref().is_some_and(|current| current.leader != event.source()) {
            return Ok(());
        }
        match (event, &mut self.current) {
            (Event::Message(message), _) => self.handle_note(&message),
            (Event::Loss(loss), Some(current)) => {
                current.tally.advance_on(loss.topic, loss.first, loss.last);
                let (missed, size) = (Note::Missed { last: loss.last }, current.tally.size());
                if ECHO { self.outbox.tell(&missed, size) } else { Ok(()) }
            }
            (Event::End(end), Some(_)) => {
                self.outcome = Some(
                    self.measured().map(Outcome::Measured).ok_or(Error::PartnerLeft(end.source)),
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn handle_note(&mut self, message: &Message<'_>) -> Result<()> {
        let note = Note::decode(message.data);
        if let Some(Note::Begin(plan)) = &note {
            return self.begin(plan, message);
        }
        let Some(current) = &mut self.current else { return Ok(()) };
        let size = current.tally.size();
        let Some(Note::End { round, sent, progress }) = note else {
            current.tally.message_on(message.topic, message.seq, message.data);
            return if ECHO { self.outbox.publish(message.data) } else { Ok(()) };
        };
        current.tally.advance(message.seq, message.seq);
        if round != current.round {
            return Ok(());
        }
        let finish = || Delivery { progress, ..current.tally.finish(sent) };
        self.outbox.tell(&Note::report(round, current.result.get_or_insert_with(finish)), size)
    }

    fn begin(&mut self, plan: &Plan, message: &Message<'_>) -> Result<()> {
        if let Some(route) = plan.raw.clone() {
            let call = Call { leader: message.source, plan: plan.clone(), route };
            self.outcome.get_or_insert(Ok(Outcome::Raw(call)));
            return Ok(());
        }
        // Round trips are timed by the leader alone.
        let boot_id = self.boot_id.as_deref().filter(|_| !ECHO);
        self.current = Some(CurrentRound {
            leader: message.source,
            round: plan.round,
            tally: Tally::begin(plan, message.seq, boot_id),
            result: None,
        });
        self.outbox.tell(&Note::Ready { round: plan.round, raw_address: None }, plan.size)
    }

    fn measured(&self) -> Option<Delivery> {
        self.current.as_ref().filter(|current| current.round == Round::Measured)?.result.clone()
    }
}
