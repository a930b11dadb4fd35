//! The leading half of round trips under load: a ping does not wait for the echo of the one before.

use std::time::Duration;

use fanwire::{Event, Node};
use fanwire_sys::monotonic_ns;

use crate::leader::Leader;
use crate::link::{NAP, Patience};
use crate::note::Note;
use crate::payload::Payload;
use crate::schedule::Schedule;
use crate::window::Window;
use crate::workload::Pairing;
use crate::{Options, Result, RoundTrips, Workload};

/// The most pings to send between two looks for echoes.
const BURST: usize = 16;
/// How long to sleep for an echo before offering a refused ping again.
const RETRY: Duration = Duration::from_millis(1);

/// As [`ping`](crate::ping), with up to `in_flight` messages on their way at once. Without a rate,
/// each echo makes room for the next ping. With one, pings leave on schedule while there is room.
pub fn ping_overlapped(
    node: &Node,
    options: &Options<'_>,
    workload: Workload,
    in_flight: usize,
) -> Result<RoundTrips> {
    workload.check_overlapped(in_flight)?;
    let leader = Leader::gather(node, options, workload, Pairing::ROUND_TRIP, 1, None)?;
    measure(leader, Topics, in_flight)
}

/// The way to the other half and back.
pub(crate) trait Circuit {
    /// The number of the round's first ping.
    fn first_seq(&self, leader: &Leader<'_>) -> u64;

    /// False if there is no room. It must not wait: the other half may be waiting for this one to
    /// take its echoes.
    fn try_send(&mut self, leader: &mut Leader<'_>, ping: &[u8]) -> Result<bool>;

    /// Tells `window` what has come. Unless spinning, sleeps up to `wait` for something.
    fn receive(
        &mut self,
        leader: &mut Leader<'_>,
        wait: Duration,
        window: &mut Window,
    ) -> Result<()>;
}

struct Topics;

impl Circuit for Topics {
    fn first_seq(&self, leader: &Leader<'_>) -> u64 {
        leader.outbox.next_seq()
    }

    fn try_send(&mut self, leader: &mut Leader<'_>, ping: &[u8]) -> Result<bool> {
        leader.outbox.try_publish(ping)
    }

    fn receive(
        &mut self,
        leader: &mut Leader<'_>,
        wait: Duration,
        window: &mut Window,
    ) -> Result<()> {
        let size = leader.workload.size;
        leader.listen(wait, |event| match event {
            Event::Message(echo) if echo.data.len() == size => {
                window.echo(echo.data, monotonic_ns());
            }
            Event::Message(other) => match Note::decode(other.data) {
                Some(Note::Missed { last }) => window.lose_up_to(last),
                Some(_) => {}
                None => window.echo(other.data, monotonic_ns()),
            },
            // It does not say which pings the lost replies were about.
            Event::Loss(_) => window.expect_silent_losses(),
            _ => {}
        })
    }
}

pub(crate) fn measure(
    mut leader: Leader<'_>,
    mut circuit: impl Circuit,
    in_flight: usize,
) -> Result<RoundTrips> {
    let mut payload = Payload::new(leader.workload.size);
    let measured = leader.measure(|leader, schedule| {
        let window = Window::new(leader.workload.size, in_flight, circuit.first_seq(leader));
        schedule.restart(monotonic_ns());
        round(leader, &mut circuit, schedule, &mut payload, window)
    })?;
    Ok(RoundTrips::with_far_end(measured))
}

fn round(
    leader: &mut Leader<'_>,
    circuit: &mut impl Circuit,
    schedule: &mut Schedule,
    payload: &mut Payload,
    mut window: Window,
) -> Result<RoundTrips> {
    let mut patience = Patience::new(leader.options);
    // When the ping that has been taken from the schedule, and not yet sent, is due.
    let mut taken = None;
    let mut is_over = false;
    loop {
        let mut now = monotonic_ns();
        if leader.options.stopped() {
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
                None => wait = NAP,
                Some(due) if due > now => wait = Duration::from_nanos(due - now),
                Some(due) if circuit.try_send(leader, payload.numbered(window.next_seq()))? => {
                    window.launch(due, now);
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
        let settled = window.settled();
        circuit.receive(leader, wait, &mut window)?;
        if window.settled() == settled {
            window.give_up_on_overdue(now);
        }
        if window.settled() > settled || (window.is_empty() && !is_refused) {
            patience = Patience::new(leader.options);
        } else {
            patience.spend()?;
        }
    }
}
