//! The client for serial round trips.

use std::time::Duration;

use fanwire::{Event, Node};
use fanwire_sys::monotonic_ns;

use super::client::{Client, Measured};
use super::control::ControlMessage;
use super::payload::{self, Payload};
use super::workload::Pairing;
use crate::schedule::Schedule;
use crate::stats::per_second;
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{Distribution, Faults, Latency, Recorder, Result, RunOptions, Workload};

/// The result of [`ping`].
#[derive(Clone, Debug)]
pub struct RoundTrips {
    /// How many pings came back.
    pub completed: u64,
    /// The faults of both directions.
    pub faults: Faults,
    pub elapsed: Duration,
    /// `None` if no ping came back.
    pub latency: Option<Latency>,
    pub distribution: Distribution,
}

impl RoundTrips {
    pub(crate) fn new(sent: u64, faults: Faults, elapsed: Duration, times: &Recorder) -> Self {
        let distribution = times.distribution();
        let (completed, latency) = (sent - faults.lost, distribution.summary());
        RoundTrips { completed, faults, elapsed, latency, distribution }
    }

    pub(crate) fn with_far_end(Measured { result: mut trips, stream }: Measured<Self>) -> Self {
        for delivery in stream.deliveries.values() {
            // A ping that was lost or damaged on the way out has been counted already, by its echo.
            trips.faults.disordered += delivery.faults.disordered;
        }
        trips
    }

    pub fn per_second(&self) -> f64 {
        per_second(self.completed, self.elapsed)
    }
}

/// Sends one message at a time to a node that runs [`pong`](crate::pong), and times each echo. At a
/// rate, each round trip is timed from when its ping was due. The server ends when `node` closes.
pub fn ping(node: &Node, options: &RunOptions<'_>, workload: Workload) -> Result<RoundTrips> {
    workload.check()?;
    let mut payload = Payload::new(workload.size);
    let mut recorder = Recorder::new();
    let mut client = Client::connect(node, options, workload, Pairing::ROUND_TRIP, 1, None)?;
    let measured =
        client.measure(|client, schedule| round(client, schedule, &mut payload, &mut recorder))?;
    Ok(RoundTrips::with_far_end(measured))
}

fn round(
    client: &mut Client<'_>,
    schedule: &mut Schedule,
    payload: &mut Payload,
    recorder: &mut Recorder,
) -> Result<RoundTrips> {
    recorder.reset();
    let mut faults = Faults::default();
    let mut unrecorded = None;
    let mut now = monotonic_ns();
    while let Some(due) = client.await_next_due(schedule, &mut now)? {
        let seq = client.outbox.next_seq();
        client.outbox.publish(payload.numbered(seq))?;
        // The last trip's time is recorded while this ping is on its way, so that no trip is
        // charged for the recording.
        unrecorded.take().into_iter().for_each(|time| recorder.record(time));
        let echoed = await_echo(client, seq, &mut faults)?;
        // One reading ends this trip and begins the next, so no time goes uncounted.
        now = monotonic_ns();
        if echoed {
            unrecorded = Some(now - due);
        } else {
            faults.lost += 1;
        }
    }
    unrecorded.into_iter().for_each(|time| recorder.record(time));
    let elapsed = Duration::from_nanos(now - schedule.start());
    Ok(RoundTrips::new(schedule.sent(), faults, elapsed, recorder))
}

/// False if the ping or its echo was lost.
#[inline]
fn await_echo(client: &mut Client<'_>, seq: u64, faults: &mut Faults) -> Result<bool> {
    let size = client.workload.size;
    let mut timer = WaitTimer::new(client.options);
    let mut echoed = None;
    loop {
        client.listen(MAX_SLEEP, |event| match event {
            Event::Message(echo) if echo.data.len() == size => {
                faults.disordered += u64::from(echoed == Some(true));
                faults.damaged += u64::from(!payload::is_intact(echo.data, seq));
                echoed = Some(true);
            }
            Event::Message(other) => match ControlMessage::decode(other.data) {
                Some(ControlMessage::Missed { last }) if last >= seq => echoed = Some(false),
                Some(_) => {}
                None => {
                    faults.damaged += 1;
                    echoed = Some(true);
                }
            },
            Event::Loss(_) => echoed = echoed.or(Some(false)),
            _ => {}
        })?;
        match echoed {
            Some(echoed) => return Ok(echoed),
            None => timer.check()?,
        }
    }
}
