//! The servers, `pong` and `recv`. Both check every message; `pong` also sends it back.

use fanwire::{Event, Message, Node, NodeId, Patterns};

use super::audiences::Share;
use super::checker::RoundChecker;
use super::control::{ControlMessage, Round, RoundPlan};
use super::raw::server::{self as raw, RawRequest};
use super::workload::Pairing;
use crate::endpoint::{Inbox, Outbox};
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{DeliveryStats, Error, Result, RunOptions};

/// Echoes the first [`ping`](crate::ping) that connects, until that client ends. Calls `ready` once
/// listening.
pub fn pong(node: &Node, options: &RunOptions<'_>, ready: impl FnOnce()) -> Result<DeliveryStats> {
    serve::<true>(node, options, Pairing::ROUND_TRIP, ready)
}

/// Measures the first [`send`](crate::send) that connects, until that client ends. Calls `ready`
/// once listening.
pub fn recv(node: &Node, options: &RunOptions<'_>, ready: impl FnOnce()) -> Result<DeliveryStats> {
    serve::<false>(node, options, Pairing::STREAM, ready)
}

fn serve<const ECHO: bool>(
    node: &Node,
    options: &RunOptions<'_>,
    pairing: Pairing,
    ready: impl FnOnce(),
) -> Result<DeliveryStats> {
    let outbox = Outbox::open(node, options, pairing.reply_topic)?;
    let mut inbox = Inbox::open(node, options, pairing.outward_topic)?;
    let mut server = Server::<ECHO> {
        id: node.id(),
        options,
        outbox,
        patterns: Some(inbox.patterns()),
        boot_id: fanwire_sys::boot_id(),
        current: None,
        outcome: None,
    };
    ready();
    let mut timer = WaitTimer::new(options);
    loop {
        let events = inbox.poll(MAX_SLEEP, |event| {
            if let Err(error) = server.handle(event) {
                server.outcome.get_or_insert(Err(error));
            }
        })?;
        if let Some(outcome) = server.outcome {
            return match outcome? {
                ServerEnd::Measured(delivery) => Ok(delivery),
                ServerEnd::Raw(request) => {
                    raw::serve(node, options, server.outbox, inbox, request, ECHO)
                }
            };
        }
        if options.stopped() {
            return server.measured().ok_or(Error::Interrupted);
        }
        if events > 0 {
            timer = WaitTimer::new(options);
            continue;
        }
        match timer.check() {
            Err(Error::Stalled(waited)) if server.current.is_none() => {
                let command = pairing.client;
                return Err(Error::NoPartner { command, found: 0, wanted: 1, waited });
            }
            other => other?,
        }
    }
}

struct Server<'a, const ECHO: bool> {
    id: NodeId,
    options: &'a RunOptions<'a>,
    outbox: Outbox<'a>,
    /// The inbox's patterns, until those of this server's audiences have been added.
    patterns: Option<Patterns>,
    boot_id: Option<String>,
    current: Option<CurrentRound>,
    outcome: Option<Result<ServerEnd>>,
}

enum ServerEnd {
    Measured(DeliveryStats),
    /// The client asked for raw UDP, which has a loop of its own.
    Raw(RawRequest),
}

struct CurrentRound {
    client: NodeId,
    round: Round,
    checker: RoundChecker,
    /// Kept so that a repeated `End` gets the same report.
    result: Option<DeliveryStats>,
}

impl<const ECHO: bool> Server<'_, ECHO> {
    #[inline]
    fn handle(&mut self, event: Event<'_>) -> Result<()> {
        if let (Event::Message(message), Some(current)) = (&event, &mut self.current)
            && message.data.len() == current.checker.size()
            && message.source == current.client
        {
            current.checker.message_on(message.topic, message.seq, message.data);
            return if ECHO { self.outbox.publish(message.data) } else { Ok(()) };
        }
        self.handle_rare(event)
    }

    #[cold]
    fn handle_rare(&mut self, event: Event<'_>) -> Result<()> {
        if self.current.as_ref().is_some_and(|current| current.client != event.source()) {
            return Ok(());
        }
        match (event, &mut self.current) {
            (Event::Message(message), _) => self.handle_control(&message),
            (Event::Loss(loss), Some(current)) => {
                current.checker.advance_on(loss.topic, loss.first, loss.last);
                let (missed, size) =
                    (ControlMessage::Missed { last: loss.last }, current.checker.size());
                if ECHO { missed.send(&mut self.outbox, size) } else { Ok(()) }
            }
            (Event::End(end), Some(_)) => {
                self.outcome = Some(
                    self.measured().map(ServerEnd::Measured).ok_or(Error::PartnerLeft(end.source)),
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn handle_control(&mut self, message: &Message<'_>) -> Result<()> {
        let control = ControlMessage::decode(message.data);
        if let Some(ControlMessage::Begin(plan)) = &control {
            return self.begin(plan, message);
        }
        let Some(current) = &mut self.current else { return Ok(()) };
        let size = current.checker.size();
        let Some(ControlMessage::End { round, sent, progress }) = control else {
            current.checker.message_on(message.topic, message.seq, message.data);
            return if ECHO { self.outbox.publish(message.data) } else { Ok(()) };
        };
        current.checker.advance(message.seq, message.seq);
        if round != current.round {
            return Ok(());
        }
        let finish = || DeliveryStats { progress, ..current.checker.finish(sent) };
        let report = ControlMessage::report(round, current.result.get_or_insert_with(finish));
        report.send(&mut self.outbox, size)
    }

    fn begin(&mut self, plan: &RoundPlan, message: &Message<'_>) -> Result<()> {
        if let Some(route) = plan.raw.clone() {
            let request = RawRequest { client: message.source, plan: plan.clone(), route };
            self.outcome.get_or_insert(Ok(ServerEnd::Raw(request)));
            return Ok(());
        }
        // Round trips are timed by the client alone.
        let boot_id = self.boot_id.as_deref().filter(|_| !ECHO);
        let mut checker = RoundChecker::begin(plan, message.seq, boot_id);
        checker.share = Share::of(self.id.into(), plan);
        if let Some(share) = &checker.share
            && let Some(patterns) = self.patterns.take()
        {
            patterns.add(share.patterns().map(|pattern| self.options.topic(&pattern)))?;
        }
        self.current =
            Some(CurrentRound { client: message.source, round: plan.round, checker, result: None });
        ControlMessage::Ready { round: plan.round, raw_address: None }
            .send(&mut self.outbox, plan.size)
    }

    fn measured(&self) -> Option<DeliveryStats> {
        self.current.as_ref().filter(|current| current.round == Round::Measured)?.result.clone()
    }
}
