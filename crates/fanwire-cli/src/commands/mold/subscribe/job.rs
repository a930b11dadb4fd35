//! The part of `mold sub` that may block: the wait for events, and the output.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire_mold::{End, EndReason, Error, Event, Loss, Receiver, Session};

use crate::common::io::{EventKind, EventPrinter, PrintedEvent, Totals, say};
use crate::common::text::counted;
use crate::common::{Failure, interrupt};

/// A feed with no request server may lose all day, and its total is told at the end.
const MAX_LOSS_LINES: u32 = 10;

pub struct StopConditions {
    pub count: u64,
    pub timeout: Duration,
    /// How long to wait for the wanted session, once a different session has been heard.
    pub wrong_session: Duration,
}

#[derive(Clone, Copy)]
pub enum MoldSubscribeEnd {
    Finished,
    /// Holds the sequence number after the last message that was written, if that is known.
    Interrupted(Option<u64>),
    AlreadyEnded(Session),
    Vanished,
    WrongSession(Session),
    TimedOut {
        saw_session: bool,
    },
}

pub struct MoldSubscribeJob {
    output: EventPrinter,
    limits: StopConditions,
    /// Whether to point out a start past message 1, which the user did not choose.
    reports_late_start: bool,
    /// The session and its publisher's address, as they are written. Empty until the start.
    session: String,
    source: String,
    first_seq: Option<u64>,
    /// What to say of the first session that could not be followed, and when it was heard.
    other: Option<(MoldSubscribeEnd, Instant)>,
    messages: u64,
    bytes: u64,
    lost: u64,
    losses: u32,
    totals: Arc<Totals>,
}

impl MoldSubscribeJob {
    pub fn new(
        output: EventPrinter,
        limits: StopConditions,
        reports_late_start: bool,
        totals: Arc<Totals>,
    ) -> Self {
        let (session, source, other, messages, bytes, lost, losses) = Default::default();
        Self {
            output,
            limits,
            reports_late_start,
            session,
            source,
            first_seq: None,
            other,
            messages,
            bytes,
            lost,
            losses,
            totals,
        }
    }

    /// Returns why the job stopped, and how many messages had been lost by then.
    pub fn run(mut self, mut receiver: Receiver) -> (Result<MoldSubscribeEnd, Failure>, u64) {
        let end = self.receive(&mut receiver);
        let flushed = self.output.flush();
        (end.and_then(|end| flushed.map(|()| end)), self.lost)
    }

    fn receive(&mut self, receiver: &mut Receiver) -> Result<MoldSubscribeEnd, Failure> {
        let mut idle_since: Option<Instant> = None;
        while self.messages < self.limits.count && !self.output.is_closed() {
            if interrupt::requested() {
                let passed = self.messages + self.lost;
                return Ok(MoldSubscribeEnd::Interrupted(
                    self.first_seq.map(|first| first + passed),
                ));
            }
            // The first try does not wait, so that what has been written leaves before a sleep.
            let left = idle_since.map(|since| self.limits.timeout.saturating_sub(since.elapsed()));
            let end = match receiver.recv_timeout(left.unwrap_or_default().min(interrupt::TICK)) {
                Ok(event) => {
                    idle_since = None;
                    self.handle(event)?
                }
                Err(Error::TimedOut) if idle_since.is_none() => {
                    self.output.flush()?;
                    idle_since = Some(Instant::now());
                    None
                }
                Err(Error::TimedOut) => self.reason_to_stop_waiting(left.unwrap_or_default()),
                Err(Error::Ended) if self.other.is_some() => self.other.map(|(end, _)| end),
                Err(error) => return Err(error.into()),
            };
            if let Some(end) = end {
                return Ok(end);
            }
        }
        Ok(MoldSubscribeEnd::Finished)
    }

    fn reason_to_stop_waiting(&self, time_that_was_left: Duration) -> Option<MoldSubscribeEnd> {
        let saw_session = !self.source.is_empty();
        match self.other {
            _ if self.output.has_no_reader() => Some(MoldSubscribeEnd::Finished),
            Some((end, since)) if !saw_session && since.elapsed() >= self.limits.wrong_session => {
                Some(end)
            }
            _ => (time_that_was_left <= interrupt::TICK)
                .then_some(MoldSubscribeEnd::TimedOut { saw_session }),
        }
    }

    #[inline]
    fn handle(&mut self, event: Event<'_>) -> Result<Option<MoldSubscribeEnd>, Failure> {
        match event {
            Event::Message(message) => {
                self.messages += 1;
                self.bytes += message.data.len() as u64;
                self.totals.set(self.messages, self.bytes);
                self.write(EventKind::Message { seq: message.seq, data: message.data })?;
            }
            Event::Start(start) => {
                (self.session, self.source) = (start.session.to_string(), start.source.to_string());
                self.first_seq = Some(start.seq);
                if self.reports_late_start && start.seq > 1 {
                    say!("joined session {} live, at message {}", self.session, start.seq);
                }
                self.write(EventKind::Start { seq: start.seq })?;
            }
            Event::Loss(loss) => {
                self.report_loss(loss);
                self.write(EventKind::Loss { first: loss.first, last: loss.last })?;
            }
            Event::End(end) => {
                self.write(EventKind::End { reason: &end.reason })?;
                return Ok(Some(self.report_end(end)));
            }
            Event::OtherSession(session) => {
                say!("ignoring session {session}, which is not the one being followed");
                self.other.get_or_insert((MoldSubscribeEnd::WrongSession(session), Instant::now()));
            }
            Event::AlreadyEnded(session) => {
                say!("ignoring session {session}, which has already ended");
                self.other = Some((MoldSubscribeEnd::AlreadyEnded(session), Instant::now()));
            }
            _ => {}
        }
        Ok(None)
    }

    #[inline]
    fn write(&mut self, kind: EventKind<'_>) -> Result<(), Failure> {
        self.output.write(PrintedEvent { topic: &self.session, source: &self.source, kind })
    }

    fn report_loss(&mut self, loss: Loss) {
        self.lost += loss.count();
        self.losses = self.losses.saturating_add(1);
        if self.losses <= MAX_LOSS_LINES {
            let (messages, Loss { first, last, .. }) = (counted(loss.count(), "message"), loss);
            say!("lost {messages} of session {}, numbers {first} to {last}", self.session);
        } else if self.losses == MAX_LOSS_LINES + 1 {
            say!("further losses are only counted; --json has every one");
        }
    }

    fn report_end(&self, End { reason, next_seq, .. }: End) -> MoldSubscribeEnd {
        if reason == EndReason::Closed {
            return MoldSubscribeEnd::Finished;
        }
        say!(
            "the publisher of session {} vanished, and messages from {next_seq} on may be missing; \
             --from {next_seq} goes on from there, and --node-timeout waits longer",
            self.session
        );
        MoldSubscribeEnd::Vanished
    }
}
