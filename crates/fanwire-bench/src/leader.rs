//! What `ping` and `send` share: finding followers, and opening and closing rounds.

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use fanwire::{Event, Node, NodeId};
use fanwire_sys::monotonic_ns;

use crate::cost::Meter;
use crate::link::{Inbox, NAP, Outbox, Patience};
use crate::note::{Note, Plan, Round};
use crate::raw::Route;
use crate::schedule::Schedule;
use crate::workload::Pairing;
use crate::{Delivery, Error, Limit, Options, Progress, Result, Stream, Workload};

/// A note is repeated because a follower may not be listening yet, or the pace may allow loss.
const REPEAT: Duration = Duration::from_millis(100);
const GLANCE: Duration = Duration::from_millis(1);

pub(crate) struct Leader<'a> {
    pub outbox: Outbox<'a>,
    pub inbox: Inbox,
    pub options: &'a Options<'a>,
    pub workload: Workload,
    pub followers: Vec<NodeId>,
    raw_addresses: BTreeMap<NodeId, SocketAddrV4>,
    plan: Plan,
    progress: Progress,
    last_glance: u64,
}

pub(crate) struct Measured<T> {
    /// What the measured round returned.
    pub result: T,
    pub stream: Stream,
}

impl<'a> Leader<'a> {
    /// Waits until `wanted` followers have answered.
    pub fn gather(
        node: &'a Node,
        options: &'a Options<'a>,
        workload: Workload,
        pairing: Pairing,
        wanted: usize,
        raw: Option<Route>,
    ) -> Result<Leader<'a>> {
        let mut leader = Leader {
            inbox: Inbox::open(node, options, pairing.reply_topic)?,
            outbox: Outbox::open(node, options, pairing.outward_topic)?,
            options,
            workload,
            followers: Vec::new(),
            raw_addresses: BTreeMap::new(),
            progress: Progress::new(),
            last_glance: 0,
            plan: Plan {
                round: Round::Warmup,
                size: workload.size,
                topics: workload.topics,
                rate: workload.rate,
                boot_id: fanwire_sys::boot_id(),
                raw,
                sent_before: 0,
            },
        };
        let began = Instant::now();
        let mut next_call = began;
        while leader.followers.len() < wanted {
            if options.stopped() {
                return Err(Error::Interrupted);
            }
            if let Some(waited) = options.timeout.filter(|&timeout| began.elapsed() >= timeout) {
                let found = leader.followers.len();
                return Err(Error::NoPartner { command: pairing.follower, found, wanted, waited });
            }
            if leader.outbox.subscribers() > 0 && Instant::now() >= next_call {
                leader.outbox.tell(&Note::Begin(leader.plan.clone()), workload.size)?;
                next_call = Instant::now() + REPEAT;
            }
            leader.enrol(wanted)?;
        }
        Ok(leader)
    }

    fn enrol(&mut self, wanted: usize) -> Result<usize> {
        let (followers, raw_addresses) = (&mut self.followers, &mut self.raw_addresses);
        self.inbox.poll(GLANCE, |event| match event {
            Event::Message(message)
                if followers.len() < wanted && !followers.contains(&message.source) =>
            {
                if let Some(Note::Ready { raw_address, .. }) = Note::decode(message.data) {
                    followers.push(message.source);
                    raw_addresses.extend(raw_address.map(|address| (message.source, address)));
                }
            }
            Event::End(end) => followers.retain(|&follower| follower != end.source),
            _ => {}
        })
    }

    /// The followers' own ports, in a run over raw UDP.
    pub fn raw_addresses(&self) -> Vec<SocketAddrV4> {
        self.followers.iter().filter_map(|id| self.raw_addresses.get(id)).copied().collect()
    }

    /// The messages of earlier rounds.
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
        let meter = Meter::start();
        self.ask(&Note::Begin(self.plan.clone()), |note| {
            matches!(note, Note::Ready { round: Round::Measured, .. }).then_some(())
        })?;
        let (result, deliveries) = self.run(self.workload.limit, &mut round)?;
        Ok(Measured { result, stream: Stream { deliveries, sender: meter.read() } })
    }

    fn run<T>(
        &mut self,
        limit: Limit,
        round: &mut impl FnMut(&mut Self, &mut Schedule) -> Result<T>,
    ) -> Result<(T, BTreeMap<NodeId, Delivery>)> {
        let mut schedule = Schedule::new(monotonic_ns(), limit, self.workload.rate);
        let result = round(self, &mut schedule)?;
        let current = self.plan.round;
        let mut progress = std::mem::replace(&mut self.progress, Progress::new());
        progress.close(monotonic_ns() - schedule.start(), schedule.sent());
        self.plan.sent_before += schedule.sent();
        let end = Note::End { round: current, sent: schedule.sent(), progress };
        let deliveries = self.ask(&end, |note| match note {
            Note::Report { round, delivery } if round == current => Some(*delivery),
            _ => None,
        })?;
        Ok((result, deliveries))
    }

    /// Repeats `question` until every follower has sent a note that `accept` takes.
    fn ask<T>(
        &mut self,
        question: &Note,
        accept: impl Fn(Note) -> Option<T>,
    ) -> Result<BTreeMap<NodeId, T>> {
        let mut answers = BTreeMap::new();
        let mut patience = Patience::new(self.options);
        let mut next_call = Instant::now();
        while answers.len() < self.followers.len() {
            if Instant::now() >= next_call {
                self.outbox.tell(question, self.workload.size)?;
                next_call = Instant::now() + REPEAT;
            }
            self.listen(REPEAT, |event| {
                if let Event::Message(message) = event {
                    let answer = Note::decode(message.data).and_then(&accept);
                    answers.extend(answer.map(|answer| (message.source, answer)));
                }
            })?;
            patience.spend()?;
        }
        Ok(answers)
    }

    /// Polls once for the followers' events, and fails if one of them has left.
    #[inline]
    pub fn listen(&mut self, wait: Duration, mut handler: impl FnMut(Event<'_>)) -> Result<()> {
        let mut left = None;
        self.inbox.poll(wait, |event| match event {
            _ if !self.followers.contains(&event.source()) => {}
            Event::End(end) => left = Some(end.source),
            event => handler(event),
        })?;
        left.map_or(Ok(()), |follower| Err(Error::PartnerLeft(follower)))
    }

    /// For a round that does not use the node: listens, unless it did so lately.
    #[inline]
    pub fn glance(&mut self, now: u64) -> Result<()> {
        if Duration::from_nanos(now - self.last_glance) < NAP {
            return Ok(());
        }
        self.last_glance = now;
        self.listen(Duration::ZERO, |_| {})
    }

    /// Notes how far the round has got, for its rate over time.
    pub fn mark(&mut self, schedule: &Schedule, now: u64) {
        self.progress.mark(now - schedule.start(), schedule.sent());
    }

    /// Keeps the node going until the schedule's next message is due, and returns when that was.
    /// `now` is the latest clock reading, on the way in and on the way out.
    #[inline]
    pub fn await_turn(&mut self, schedule: &mut Schedule, now: &mut u64) -> Result<Option<u64>> {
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
