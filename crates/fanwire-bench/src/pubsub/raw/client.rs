//! The clients, `ping` and `send`, over raw UDP.

use std::time::Duration;
use std::{array, thread};

use fanwire::Node;
use fanwire_sys::{ReceiveBatch, monotonic_ns};

use super::endpoint::RawEndpoint;
use crate::pubsub::client::Client;
use crate::pubsub::in_flight::PingWindow;
use crate::pubsub::overlapped::{self, PingTransport};
use crate::pubsub::payload::Payload;
use crate::pubsub::raw_setup::{RawRoute, RawSetup};
use crate::pubsub::workload::Pairing;
use crate::schedule::Schedule;
use crate::wait::MAX_SLEEP;
use crate::{Result, RoundTrips, RunOptions, StreamResult, WaitMode, Workload};

/// Flat out, the datagrams offered to the kernel at once: one segmentation bundle.
const BURST: usize = 64;

/// As [`ping_overlapped`](crate::ping_overlapped); an `in_flight` of 1 is serial.
pub fn ping(
    node: &Node,
    options: &RunOptions<'_>,
    workload: Workload,
    in_flight: usize,
    setup: &RawSetup,
) -> Result<RoundTrips> {
    workload.check_overlapped(in_flight)?;
    let (client, mut port) = connect(node, options, workload, Pairing::ROUND_TRIP, 1, setup)?;
    if let Some(&pong) = client.raw_addresses().first() {
        port.listen(pong, setup.groups.map(|groups| groups.back))?;
    }
    overlapped::measure(client, RawTransport { port, batch: ReceiveBatch::new(1) }, in_flight)
}

/// As [`send`](crate::send). Nothing holds the sender back, so flat out it may
/// overrun its receivers.
pub fn send(
    node: &Node,
    options: &RunOptions<'_>,
    workload: Workload,
    receivers: usize,
    setup: &RawSetup,
) -> Result<StreamResult> {
    workload.check_stream().and_then(|()| workload.check_numbered())?;
    let (mut client, mut port) =
        connect(node, options, workload, Pairing::STREAM, receivers, setup)?;
    let mut payloads = array::from_fn(|_| Payload::new(workload.size));
    let measured = client.measure(|client, schedule| match workload.rate {
        None => flat_out(client, schedule, &mut port, &mut payloads),
        Some(_) => paced(client, schedule, &mut port, &mut payloads[0]),
    })?;
    Ok(measured.stream)
}

fn connect<'a>(
    node: &'a Node,
    options: &'a RunOptions<'a>,
    workload: Workload,
    pairing: Pairing,
    wanted: usize,
    setup: &RawSetup,
) -> Result<(Client<'a>, RawEndpoint<'a>)> {
    let mut port = RawEndpoint::open(node, options, setup, workload.size)?;
    let route = RawRoute { setup: setup.clone(), client: port.address() };
    let client = Client::connect(node, options, workload, pairing, wanted, Some(route))?;
    port.send_to(&client.raw_addresses(), setup.groups.map(|groups| groups.outward))?;
    Ok((client, port))
}

fn flat_out(
    client: &mut Client<'_>,
    schedule: &mut Schedule,
    port: &mut RawEndpoint<'_>,
    payloads: &mut [Payload; BURST],
) -> Result<()> {
    let mut numbers = client.sent_before() + 1..;
    let mut now = schedule.start();
    while !client.options.stopped()
        && let Some(count) = schedule.next_batch(now, BURST as u64)
    {
        let mut burst: [&[u8]; BURST] = [&[]; BURST];
        let burst = &mut burst[..count as usize];
        for ((datagram, payload), seq) in burst.iter_mut().zip(&mut *payloads).zip(&mut numbers) {
            *datagram = payload.numbered(seq);
        }
        port.send(burst)?;
        now = monotonic_ns();
        client.mark(schedule, now);
        client.poll_if_due(now)?;
    }
    Ok(())
}

fn paced(
    client: &mut Client<'_>,
    schedule: &mut Schedule,
    port: &mut RawEndpoint<'_>,
    payload: &mut Payload,
) -> Result<()> {
    let mut now = schedule.start();
    while let Some(due) = schedule.next_due(now) {
        while now < due && !client.options.stopped() {
            if client.options.idle == WaitMode::Block {
                thread::sleep(Duration::from_nanos(due - now).min(MAX_SLEEP));
            }
            now = monotonic_ns();
            if now < due {
                client.poll_if_due(now)?;
            }
        }
        if client.options.stopped() {
            schedule.withdraw();
            break;
        }
        payload.set_due(due);
        port.send(&[payload.numbered(client.sent_before() + schedule.sent())])?;
        now = monotonic_ns();
        client.mark(schedule, now);
        client.poll_if_due(now)?;
    }
    Ok(())
}

struct RawTransport<'a> {
    port: RawEndpoint<'a>,
    batch: ReceiveBatch,
}

impl PingTransport for RawTransport<'_> {
    fn first_seq(&self, client: &Client<'_>) -> u64 {
        client.sent_before() + 1
    }

    fn try_send(&mut self, _: &mut Client<'_>, ping: &[u8]) -> Result<bool> {
        self.port.send(&[ping]).map(|()| true)
    }

    fn receive(
        &mut self,
        client: &mut Client<'_>,
        wait: Duration,
        window: &mut PingWindow,
    ) -> Result<()> {
        window.expect_silent_losses();
        let echoes = self.port.receive(&mut self.batch, wait)?;
        let now = monotonic_ns();
        echoes.for_each(|echo| window.echo(echo, now));
        client.poll_if_due(now)
    }
}
