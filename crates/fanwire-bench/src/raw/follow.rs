//! The following halves over raw UDP.

use std::time::Duration;

use fanwire::{Event, Node, NodeId};
use fanwire_sys::{ReceiveBatch, boot_id, monotonic_ns};

use super::Route;
use super::port::Port;
use crate::link::{Inbox, NAP, Outbox, Patience};
use crate::note::{Note, Plan, Round};
use crate::tally::Tally;
use crate::{Delivery, Error, Idle, Options, Result};

/// For a flat-out stream. A timed message is quicker taken alone.
const STREAM_SLOTS: usize = 32;
/// The note that ends a round may overtake its datagrams. They are lost after this much silence.
const STRAGGLERS: Duration = Duration::from_millis(250);

/// A leader's first note, which asked for raw UDP.
pub(crate) struct Call {
    pub leader: NodeId,
    pub plan: Plan,
    pub route: Route,
}

/// Takes part in the run until its leader ends.
pub(crate) fn follow(
    node: &Node,
    options: &Options<'_>,
    outbox: Outbox<'_>,
    mut inbox: Inbox,
    Call { leader, plan, route }: Call,
    echoes: bool,
) -> Result<Delivery> {
    let mut port = Port::open(node, options, &route.setup, plan.size)?;
    port.listen(route.leader, route.setup.groups.map(|groups| groups.outward))?;
    if echoes {
        port.aim(&[route.leader], route.setup.groups.map(|groups| groups.back))?;
    }
    let batch = ReceiveBatch::new(if echoes || plan.rate.is_some() { 1 } else { STREAM_SLOTS });
    let current = CurrentRound::begin(&plan, echoes);
    let mut follower = Follower { port, batch, outbox, echoes, current };
    follower.answer(Note::Begin(plan))?;

    // Each turn is long, so patience reads the clock every time.
    let unhurried = Options { idle: Idle::Block, ..*options };
    let mut patience = Patience::new(&unhurried);
    loop {
        let is_open = follower.current.result.is_none();
        let has_heard = is_open && follower.serve(NAP, u64::MAX)?;
        let (mut notes, mut has_left) = (Vec::new(), false);
        inbox.poll(if is_open { Duration::ZERO } else { NAP }, |event| match event {
            _ if event.source() != leader => {}
            Event::Message(message) => notes.extend(Note::decode(message.data)),
            Event::End(_) => has_left = true,
            _ => {}
        })?;
        if has_heard || !notes.is_empty() {
            patience = Patience::new(&unhurried);
        }
        notes.into_iter().try_for_each(|note| follower.answer(note))?;
        if has_left || options.stopped() {
            let CurrentRound { round, result, .. } = follower.current;
            let error = if has_left { Error::PartnerLeft(leader) } else { Error::Interrupted };
            return result.filter(|_| round == Round::Measured).ok_or(error);
        }
        patience.spend()?;
    }
}

struct Follower<'a, 'b> {
    port: Port<'a>,
    batch: ReceiveBatch,
    outbox: Outbox<'b>,
    echoes: bool,
    current: CurrentRound,
}

struct CurrentRound {
    round: Round,
    tally: Tally,
    last_arrival: u64,
    result: Option<Delivery>,
}

impl CurrentRound {
    fn begin(plan: &Plan, echoes: bool) -> CurrentRound {
        let tally = Tally::begin(plan, plan.sent_before, boot_id().filter(|_| !echoes).as_deref());
        CurrentRound { round: plan.round, tally, last_arrival: monotonic_ns(), result: None }
    }
}

impl Follower<'_, '_> {
    /// Takes datagrams for `span`, or until the round has had `count`. False if none came.
    fn serve(&mut self, span: Duration, count: u64) -> Result<bool> {
        let current = &mut self.current;
        let (mut now, before) = (monotonic_ns(), current.tally.passed());
        let until = now + span.as_nanos() as u64;
        while now < until && current.tally.passed() < count {
            let passed = current.tally.passed();
            for data in self.port.receive(&mut self.batch, Duration::from_nanos(until - now))? {
                current.tally.datagram(data);
                if self.echoes {
                    self.port.send(&[data])?;
                }
            }
            now = monotonic_ns();
            if current.tally.passed() != passed {
                current.last_arrival = now;
            }
        }
        Ok(current.tally.passed() != before)
    }

    fn answer(&mut self, note: Note) -> Result<()> {
        let answer = match note {
            Note::Begin(plan) => {
                // A repeat of this note may come after the round's first datagrams.
                if plan.round != self.current.round {
                    self.current = CurrentRound::begin(&plan, self.echoes);
                }
                Note::Ready { round: plan.round, raw_address: Some(self.port.address()) }
            }
            Note::End { round, sent, progress } if round == self.current.round => {
                while self.current.result.is_none() && self.serve(STRAGGLERS, sent)? {}
                let CurrentRound { tally, last_arrival, result, .. } = &mut self.current;
                let finish = || Delivery { progress, ..tally.finish_at(sent, *last_arrival) };
                Note::report(round, result.get_or_insert_with(finish))
            }
            _ => return Ok(()),
        };
        self.outbox.tell(&answer, self.current.tally.size())
    }
}
