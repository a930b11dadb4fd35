//! The leading halves over raw UDP.

use std::time::Duration;
use std::{array, thread};

use fanwire::Node;
use fanwire_sys::{ReceiveBatch, monotonic_ns};

use super::port::Port;
use super::{Route, Setup};
use crate::leader::Leader;
use crate::link::NAP;
use crate::overlap::{self, Circuit};
use crate::payload::Payload;
use crate::schedule::Schedule;
use crate::window::Window;
use crate::workload::Pairing;
use crate::{Idle, Options, Result, RoundTrips, Stream, Workload};

/// Flat out, the datagrams offered to the kernel at once: one segmentation bundle.
const BURST: usize = 64;

/// As [`ping_overlapped`](crate::ping_overlapped); an `in_flight` of 1 is serial.
pub fn ping(
    node: &Node,
    options: &Options<'_>,
    workload: Workload,
    in_flight: usize,
    setup: &Setup,
) -> Result<RoundTrips> {
    workload.check_overlapped(in_flight)?;
    let (leader, mut port) = gather(node, options, workload, Pairing::ROUND_TRIP, 1, setup)?;
    if let Some(&pong) = leader.raw_addresses().first() {
        port.listen(pong, setup.groups.map(|groups| groups.back))?;
    }
    overlap::measure(leader, Sockets { port, batch: ReceiveBatch::new(1) }, in_flight)
}

/// As [`send`](crate::send). Nothing holds the sender back, so flat out it may
/// overrun its receivers.
pub fn send(
    node: &Node,
    options: &Options<'_>,
    workload: Workload,
    receivers: usize,
    setup: &Setup,
) -> Result<Stream> {
    workload.check_stream().and_then(|()| workload.check_numbered())?;
    let (mut leader, mut port) =
        gather(node, options, workload, Pairing::STREAM, receivers, setup)?;
    let mut payloads = array::from_fn(|_| Payload::new(workload.size));
    let measured = leader.measure(|leader, schedule| match workload.rate {
        None => flat_out(leader, schedule, &mut port, &mut payloads),
        Some(_) => paced(leader, schedule, &mut port, &mut payloads[0]),
    })?;
    Ok(measured.stream)
}

fn gather<'a>(
    node: &'a Node,
    options: &'a Options<'a>,
    workload: Workload,
    pairing: Pairing,
    wanted: usize,
    setup: &Setup,
) -> Result<(Leader<'a>, Port<'a>)> {
    let mut port = Port::open(node, options, setup, workload.size)?;
    let route = Route { setup: setup.clone(), leader: port.address() };
    let leader = Leader::gather(node, options, workload, pairing, wanted, Some(route))?;
    port.aim(&leader.raw_addresses(), setup.groups.map(|groups| groups.outward))?;
    Ok((leader, port))
}

fn flat_out(
    leader: &mut Leader<'_>,
    schedule: &mut Schedule,
    port: &mut Port<'_>,
    payloads: &mut [Payload; BURST],
) -> Result<()> {
    let mut numbers = leader.sent_before() + 1..;
    let mut now = schedule.start();
    while !leader.options.stopped()
        && let Some(count) = schedule.next_batch(now, BURST as u64)
    {
        let mut burst: [&[u8]; BURST] = [&[]; BURST];
        let burst = &mut burst[..count as usize];
        for ((datagram, payload), seq) in burst.iter_mut().zip(&mut *payloads).zip(&mut numbers) {
            *datagram = payload.numbered(seq);
        }
        port.send(burst)?;
        now = monotonic_ns();
        leader.mark(schedule, now);
        leader.glance(now)?;
    }
    Ok(())
}

fn paced(
    leader: &mut Leader<'_>,
    schedule: &mut Schedule,
    port: &mut Port<'_>,
    payload: &mut Payload,
) -> Result<()> {
    let mut now = schedule.start();
    while let Some(due) = schedule.next_due(now) {
        while now < due && !leader.options.stopped() {
            if leader.options.idle == Idle::Block {
                thread::sleep(Duration::from_nanos(due - now).min(NAP));
            }
            now = monotonic_ns();
            if now < due {
                leader.glance(now)?;
            }
        }
        if leader.options.stopped() {
            schedule.withdraw();
            break;
        }
        payload.set_due(due);
        port.send(&[payload.numbered(leader.sent_before() + schedule.sent())])?;
        now = monotonic_ns();
        leader.mark(schedule, now);
        leader.glance(now)?;
    }
    Ok(())
}

struct Sockets<'a> {
    port: Port<'a>,
    batch: ReceiveBatch,
}

impl Circuit for Sockets<'_> {
    fn first_seq(&self, leader: &Leader<'_>) -> u64 {
        leader.sent_before() + 1
    }

    fn try_send(&mut self, _: &mut Leader<'_>, ping: &[u8]) -> Result<bool> {
        self.port.send(&[ping]).map(|()| true)
    }

    fn receive(
        &mut self,
        leader: &mut Leader<'_>,
        wait: Duration,
        window: &mut Window,
    ) -> Result<()> {
        window.expect_silent_losses();
        let echoes = self.port.receive(&mut self.batch, wait)?;
        let now = monotonic_ns();
        echoes.for_each(|echo| window.echo(echo, now));
        leader.glance(now)
    }
}
