//! The servers, `pong` and `recv`, over raw UDP.

use std::time::Duration;

use fanwire::{Event, Node, NodeId};
use fanwire_sys::{ReceiveBatch, boot_id, monotonic_ns};

use super::endpoint::RawEndpoint;
use crate::endpoint::{Inbox, Outbox};
use crate::pubsub::checker::RoundChecker;
use crate::pubsub::control::{ControlMessage, Round, RoundPlan};
use crate::pubsub::raw_setup::RawRoute;
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{DeliveryStats, Error, Result, RunOptions, WaitMode};

/// How many datagrams of a flat-out stream are received at once. A timed message is quicker when it
/// is received alone.
const STREAM_SLOTS: usize = 32;
/// The `End` message of a round may overtake the round's datagrams. They count as lost after this
/// much silence.
const STRAGGLER_TIMEOUT: Duration = Duration::from_millis(250);

/// A client's first control message, which asked for raw UDP.
pub(crate) struct RawRequest {
    pub client: NodeId,
    pub plan: RoundPlan,
    pub route: RawRoute,
}

/// Serves the run until its client ends.
pub(crate) fn serve(
    node: &Node,
    options: &RunOptions<'_>,
    outbox: Outbox<'_>,
    mut inbox: Inbox,
    RawRequest { client, plan, route }: RawRequest,
    echoes: bool,
) -> Result<DeliveryStats> {
    let mut port = RawEndpoint::open(node, options, &route.setup, plan.size)?;
    port.listen(route.client, route.setup.groups.map(|groups| groups.outward))?;
    if echoes {
        port.send_to(&[route.client], route.setup.groups.map(|groups| groups.back))?;
    }
    let batch = ReceiveBatch::new(if echoes || plan.rate.is_some() { 1 } else { STREAM_SLOTS });
    let current = RawRound::begin(&plan, echoes);
    let mut server = RawServer { port, batch, outbox, echoes, current };
    server.answer(ControlMessage::Begin(plan))?;

    // Each pass of the loop is long, so the timer must read the clock every time, as it does when
    // blocking.
    let blocking = RunOptions { idle: WaitMode::Block, ..*options };
    let mut timer = WaitTimer::new(&blocking);
    loop {
        let is_open = server.current.result.is_none();
        let has_heard = is_open && server.receive_datagrams(MAX_SLEEP, u64::MAX)?;
        let (mut controls, mut has_left) = (Vec::new(), false);
        inbox.poll(if is_open { Duration::ZERO } else { MAX_SLEEP }, |event| match event {
            _ if event.source() != client => {}
            Event::Message(message) => controls.extend(ControlMessage::decode(message.data)),
            Event::End(_) => has_left = true,
            _ => {}
        })?;
        if has_heard || !controls.is_empty() {
            timer = WaitTimer::new(&blocking);
        }
        controls.into_iter().try_for_each(|control| server.answer(control))?;
        if has_left || options.stopped() {
            let RawRound { round, result, .. } = server.current;
            let error = if has_left { Error::PartnerLeft(client) } else { Error::Interrupted };
            return result.filter(|_| round == Round::Measured).ok_or(error);
        }
        timer.check()?;
    }
}

struct RawServer<'a, 'b> {
    port: RawEndpoint<'a>,
    batch: ReceiveBatch,
    outbox: Outbox<'b>,
    echoes: bool,
    current: RawRound,
}

struct RawRound {
    round: Round,
    checker: RoundChecker,
    last_arrival: u64,
    result: Option<DeliveryStats>,
}

impl RawRound {
    fn begin(plan: &RoundPlan, echoes: bool) -> RawRound {
        let checker =
            RoundChecker::begin(plan, plan.sent_before, boot_id().filter(|_| !echoes).as_deref());
        RawRound { round: plan.round, checker, last_arrival: monotonic_ns(), result: None }
    }
}

impl RawServer<'_, '_> {
    /// Takes datagrams for `span`, or until the round has had `count` of them. Returns false if
    /// none came.
    fn receive_datagrams(&mut self, span: Duration, count: u64) -> Result<bool> {
        let current = &mut self.current;
        let (mut now, before) = (monotonic_ns(), current.checker.passed());
        let until = now + span.as_nanos() as u64;
        while now < until && current.checker.passed() < count {
            let passed = current.checker.passed();
            for data in self.port.receive(&mut self.batch, Duration::from_nanos(until - now))? {
                current.checker.datagram(data);
                if self.echoes {
                    self.port.send(&[data])?;
                }
            }
            now = monotonic_ns();
            if current.checker.passed() != passed {
                current.last_arrival = now;
            }
        }
        Ok(current.checker.passed() != before)
    }

    fn answer(&mut self, control: ControlMessage) -> Result<()> {
        let answer = match control {
            ControlMessage::Begin(plan) => {
                // A repeated `Begin` may come after the round's first datagrams.
                if plan.round != self.current.round {
                    self.current = RawRound::begin(&plan, self.echoes);
                }
                ControlMessage::Ready { round: plan.round, raw_address: Some(self.port.address()) }
            }
            ControlMessage::End { round, sent, progress } if round == self.current.round => {
                while self.current.result.is_none()
                    && self.receive_datagrams(STRAGGLER_TIMEOUT, sent)?
                {}
                let RawRound { checker, last_arrival, result, .. } = &mut self.current;
                let finish =
                    || DeliveryStats { progress, ..checker.finish_at(sent, *last_arrival) };
                ControlMessage::report(round, result.get_or_insert_with(finish))
            }
            _ => return Ok(()),
        };
        answer.send(&mut self.outbox, self.current.checker.size())
    }
}
