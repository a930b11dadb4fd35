//! What `ping` and `send` share: finding the servers, and opening and closing rounds.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use fanwire::{Event, Node, NodeId};
use fanwire_sys::monotonic_ns;

use super::control::{ControlMessage, Round, RoundPlan};
use super::raw_setup::RawRoute;
use super::workload::Pairing;
use crate::endpoint::{Inbox, Outbox};
use crate::schedule::Schedule;
use crate::stats::UsageMeter;
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{
    DeliveryStats, Error, Limit, Result, RunOptions, SendProgress, StreamResult, Workload,
};

/// A control message is repeated because a server may not be listening yet, or the pace may allow
/// loss.
const RESEND_INTERVAL: Duration = Duration::from_millis(100);
const JOIN_POLL_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct Client<'a> {
    pub outbox: Outbox<'a>,
    pub inbox: Inbox,
    pub options: &'a RunOptions<'a>,
    pub workload: Workload,
    pub servers: Vec<NodeId>,
    raw_addresses: BTreeMap<NodeId, SocketAddrV4>,
    plan: RoundPlan,
    progress: SendProgress,
    last_poll: u64,
}

pub(crate) struct Measured<T> {
    /// What the measured round returned.
    pub result: T,
    pub stream: StreamResult,
}

impl<'a> Client<'a> {
    /// Waits until `wanted` servers have answered.
    pub fn connect(
        node: &'a Node,
        options: &'a RunOptions<'a>,
        workload: Workload,
        pairing: Pairing,
        wanted: usize,
        raw: Option<RawRoute>,
    ) -> Result<Client<'a>> {
        let mut client = Client {
            inbox: Inbox::open(node, options, pairing.reply_topic)?,
            outbox: Outbox::open(node, options, pairing.outward_topic)?,
            options,
            workload,
            servers: Vec::new(),
            raw_addresses: BTreeMap::new(),
            progress: SendProgress::new(),
            last_poll: 0,
            plan: RoundPlan {
                round: Round::Warmup,
                size: workload.size,
                topics: workload.topics,
                audiences: workload.audiences,
                receivers: Vec::new(),
                rate: workload.rate,
                boot_id: fanwire_sys::boot_id(),
                raw,
                sent_before: 0,
            },
        };
        let began = Instant::now();
        let mut next_send = began;
        while client.servers.len() < wanted {
            if options.stopped() {
                return Err(Error::Interrupted);
            }
            if let Some(waited) = options.timeout.filter(|&timeout| began.elapsed() >= timeout) {
                let found = client.servers.len();
                return Err(Error::NoPartner { command: pairing.server, found, wanted, waited });
            }
            if client.outbox.subscribers() > 0 && Instant::now() >= next_send {
                ControlMessage::Begin(client.plan.clone())
                    .send(&mut client.outbox, workload.size)?;
                next_send = Instant::now() + RESEND_INTERVAL;
            }
            client.accept_servers(wanted)?;
        }
        Ok(client)
    }

    fn accept_servers(&mut self, wanted: usize) -> Result<usize> {
        let (servers, raw_addresses) = (&mut self.servers, &mut self.raw_addresses);
        self.inbox.poll(JOIN_POLL_INTERVAL, |event| match event {
            Event::Message(message)
                if servers.len() < wanted && !servers.contains(&message.source) =>
            {
                if let Some(ControlMessage::Ready { raw_address, .. }) =
                    ControlMessage::decode(message.data)
                {
                    servers.push(message.source);
                    raw_addresses.extend(raw_address.map(|address| (message.source, address)));
                }
            }
            Event::End(end) => servers.retain(|&server| server != end.source),
            _ => {}
        })
    }

    /// Tells the servers their order, from which each knows its audiences, until `have_joined`.
    pub fn assign_audiences(&mut self, mut have_joined: impl FnMut() -> bool) -> Result<()> {
        self.plan.receivers = self.servers.iter().map(|&id| id.into()).collect();
        let mut timer = WaitTimer::new(self.options);
        let mut next_send = Instant::now();
        loop {
            if Instant::now() >= next_send {
                ControlMessage::Begin(self.plan.clone())
                    .send(&mut self.outbox, self.workload.size)?;
                next_send = Instant::now() + RESEND_INTERVAL;
            }
            self.listen(JOIN_POLL_INTERVAL, |_| {})?;
            if have_joined() {
                return Ok(());
            }
            timer.check()?;
        }
    }

    /// The addresses of the servers' bare sockets, in a run over raw UDP.
    pub fn raw_addresses(&self) -> Vec<SocketAddrV4> {
        self.servers.iter().filter_map(|id| self.raw_addresses.get(id)).copied().collect()
    }

    /// How many messages the earlier rounds sent.
    pub fn sent_before(&self) -> u64 {
        self.plan.sent_before
    }

    /// Runs `round` to warm up and again to measure.
    pub fn measure<T>(
        &mut self,
        mut round: impl FnMut(&mut Self, &mut Schedule) -> Result<T>,
    ) -> Result<Measured<T>> {
        self.run(Limit::duration(self.workload.warmup), &mut round)?;
        if self.options.stopped() {
            return Err(Error::Interrupted);
        }
        self.plan.round = Round::Measured;
        let meter = UsageMeter::start();
        self.ask(&ControlMessage::Begin(self.plan.clone()), |control| {
            matches!(control, ControlMessage::Ready { round: Round::Measured, .. }).then_some(())
        })?;
        let (result, deliveries) = self.run(self.workload.limit, &mut round)?;
        Ok(Measured { result, stream: StreamResult { deliveries, sender: meter.read() } })
    }

    fn run<T>(
        &mut self,
        limit: Limit,
        round: &mut impl FnMut(&mut Self, &mut Schedule) -> Result<T>,
    ) -> Result<(T, BTreeMap<NodeId, DeliveryStats>)> {
        let mut schedule = Schedule::new(monotonic_ns(), limit, self.workload.rate);
        let result = round(self, &mut schedule)?;
        let current = self.plan.round;
        let mut progress = std::mem::replace(&mut self.progress, SendProgress::new());
        progress.close(monotonic_ns() - schedule.start(), schedule.sent());
        self.plan.sent_before += schedule.sent();
        let end = ControlMessage::End { round: current, sent: schedule.sent(), progress };
        let deliveries = self.ask(&end, |control| match control {
            ControlMessage::Report { round, delivery } if round == current => Some(*delivery),
            _ => None,
        })?;
        Ok((result, deliveries))
    }

    /// Repeats `request` until every server has sent a control message that `accept` takes.
    fn ask<T>(
        &mut self,
        request: &ControlMessage,
        accept: impl Fn(ControlMessage) -> Option<T>,
    ) -> Result<BTreeMap<NodeId, T>> {
        let mut replies = BTreeMap::new();
        let mut timer = WaitTimer::new(self.options);
        let mut next_send = Instant::now();
        while replies.len() < self.servers.len() {
            if Instant::now() >= next_send {
                request.send(&mut self.outbox, self.workload.size)?;
                next_send = Instant::now() + RESEND_INTERVAL;
            }
            self.listen(RESEND_INTERVAL, |event| {
                if let Event::Message(message) = event {
                    let answer = ControlMessage::decode(message.data).and_then(&accept);
                    replies.extend(answer.map(|answer| (message.source, answer)));
                }
            })?;
            timer.check()?;
        }
        Ok(replies)
    }

    /// Polls once for the servers' events, and fails if a server has left.
    #[inline]
    pub fn listen(&mut self, wait: Duration, mut handler: impl FnMut(Event<'_>)) -> Result<()> {
        let mut left = None;
        self.inbox.poll(wait, |event| match event {
            _ if !self.servers.contains(&event.source()) => {}
            Event::End(end) => left = Some(end.source),
            event => handler(event),
        })?;
        left.map_or(Ok(()), |server| Err(Error::PartnerLeft(server)))
    }

    /// Polls the node, unless it was polled lately. A round over raw UDP calls this to notice that
    /// a server has left.
    #[inline]
    pub fn poll_if_due(&mut self, now: u64) -> Result<()> {
        if Duration::from_nanos(now - self.last_poll) < MAX_SLEEP {
            return Ok(());
        }
        self.last_poll = now;
        self.listen(Duration::ZERO, |_| {})
    }

    /// Records how far the round has got, for the chart of its rate over time.
    pub fn mark(&mut self, schedule: &Schedule, now: u64) {
        self.progress.mark(now - schedule.start(), schedule.sent());
    }

    /// Drives the node until the schedule's next message is due, and returns that due time. `now`
    /// holds the latest clock reading, both before and after the call.
    #[inline]
    pub fn await_next_due(
        &mut self,
        schedule: &mut Schedule,
        now: &mut u64,
    ) -> Result<Option<u64>> {
        let Some(due) = schedule.next_due(*now) else { return Ok(None) };
        while !self.options.stopped() {
            if *now >= due {
                return Ok(Some(due));
            }
            self.listen(Duration::from_nanos(due - *now), |_| {})?;
            *now = monotonic_ns();
        }
        schedule.withdraw();
        Ok(None)
    }
}
