//! The client for round trips under load: a ping does not wait for the echo of the ping before.

use std::time::Duration;

use fanwire::{Event, Node};
use fanwire_sys::monotonic_ns;

use super::client::Client;
use super::control::ControlMessage;
use super::in_flight::PingWindow;
use super::payload::Payload;
use super::workload::Pairing;
use crate::schedule::Schedule;
use crate::wait::{MAX_SLEEP, WaitTimer};
use crate::{Result, RoundTrips, RunOptions, Workload};

/// The most pings to send between two polls for echoes.
const BURST: usize = 16;
/// How long to sleep for an echo before offering a refused ping again.
const RETRY: Duration = Duration::from_millis(1);

/// As [`ping`](crate::ping), with up to `in_flight` messages on their way at once. Without a rate,
/// each echo makes room for the next ping. With one, pings leave on schedule while there is room.
pub fn ping_overlapped(
    node: &Node,
    options: &RunOptions<'_>,
    workload: Workload,
    in_flight: usize,
) -> Result<RoundTrips> {
    workload.check_overlapped(in_flight)?;
    let client = Client::connect(node, options, workload, Pairing::ROUND_TRIP, 1, None)?;
    measure(client, TopicTransport, in_flight)
}

/// Carries pings to the server, and their echoes back.
pub(crate) trait PingTransport {
    /// The sequence number of the round's first ping.
    fn first_seq(&self, client: &Client<'_>) -> u64;

    /// Returns false if there is no room. It must not wait, because the server may be waiting for
    /// the client to take its echoes.
    fn try_send(&mut self, client: &mut Client<'_>, ping: &[u8]) -> Result<bool>;

    /// Gives `window` the echoes that have come. Unless spinning, it sleeps up to `wait` for the
    /// first.
    fn receive(
        &mut self,
        client: &mut Client<'_>,
        wait: Duration,
        window: &mut PingWindow,
    ) -> Result<()>;
}

struct TopicTransport;

impl PingTransport for TopicTransport {
    fn first_seq(&self, client: &Client<'_>) -> u64 {
        client.outbox.next_seq()
    }

    fn try_send(&mut self, client: &mut Client<'_>, ping: &[u8]) -> Result<bool> {
        client.outbox.try_publish(ping)
    }

    fn receive(
        &mut self,
        client: &mut Client<'_>,
        wait: Duration,
        window: &mut PingWindow,
    ) -> Result<()> {
        let size = client.workload.size;
        client.listen(wait, |event| match event {
            Event::Message(echo) if echo.data.len() == size => {
                window.echo(echo.data, monotonic_ns());
            }
            Event::Message(other) => match ControlMessage::decode(other.data) {
                Some(ControlMessage::Missed { last }) => window.lose_up_to(last),
                Some(_) => {}
                None => window.echo(other.data, monotonic_ns()),
            },
            // A loss event does not say which pings the lost replies belonged to.
            Event::Loss(_) => window.expect_silent_losses(),
            _ => {}
        })
    }
}

pub(crate) fn measure(
    mut client: Client<'_>,
    mut transport: impl PingTransport,
    in_flight: usize,
) -> Result<RoundTrips> {
    let mut payload = Payload::new(client.workload.size);
    let measured = client.measure(|client, schedule| {
        let window = PingWindow::new(client.workload.size, in_flight, transport.first_seq(client));
        schedule.restart(monotonic_ns());
        round(client, &mut transport, schedule, &mut payload, window)
    })?;
    Ok(RoundTrips::with_far_end(measured))
}

fn round(
    client: &mut Client<'_>,
    transport: &mut impl PingTransport,
    schedule: &mut Schedule,
    payload: &mut Payload,
    mut window: PingWindow,
) -> Result<RoundTrips> {
    let mut timer = WaitTimer::new(client.options);
    // The due time of a ping that has been taken from the schedule and not yet sent.
    let mut taken = None;
    let mut is_over = false;
    loop {
        let mut now = monotonic_ns();
        if client.options.stopped() {
            is_over = true;
            taken.take().inspect(|_| schedule.withdraw());
        }
        let (mut wait, mut is_refused) = (Duration::ZERO, false);
        for _ in 0..BURST {
            if !is_over && !window.is_full() {
                taken = taken.or_else(|| schedule.next_due(now));
                is_over = taken.is_none();
            }
            match taken {
                None => wait = MAX_SLEEP,
                Some(due) if due > now => wait = Duration::from_nanos(due - now),
                Some(due) if transport.try_send(client, payload.numbered(window.next_seq()))? => {
                    window.on_sent(due, now);
                    (taken, now) = (None, monotonic_ns());
                    continue;
                }
                Some(_) => (wait, is_refused) = (RETRY, true),
            }
            break;
        }
        if is_over && window.is_empty() {
            return Ok(window.finish(Duration::from_nanos(now - schedule.start())));
        }
        let completed = window.completed();
        transport.receive(client, wait, &mut window)?;
        if window.completed() == completed {
            window.give_up_on_overdue(now);
        }
        if window.completed() > completed || (window.is_empty() && !is_refused) {
            timer = WaitTimer::new(client.options);
        } else {
            timer.check()?;
        }
    }
}
