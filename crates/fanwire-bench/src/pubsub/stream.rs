//! The client of a one-way stream.

use std::time::Duration;

use fanwire::Node;
use fanwire_sys::monotonic_ns;

use super::audiences::Audiences;
use super::client::Client;
use super::payload::Payload;
use super::rotation::Rotation;
use super::workload::Pairing;
use crate::schedule::Schedule;
use crate::{Result, RunOptions, StreamResult, Workload};

/// Flat out, the clock is read after this many messages or bytes, whichever is less.
const BATCH_MESSAGES: usize = 256;
const BATCH_BYTES: usize = 1 << 20;
/// Flat out, how often to poll for a receiver that has left. Each poll flushes a partial batch.
const POLL_INTERVAL_NS: u64 = 50_000_000;
/// A paced sender that is behind never waits, but must still answer requests for repair.
const BEHIND_POLL_INTERVAL: u64 = 16;

/// Streams the workload to `receivers` nodes that run [`recv`](crate::recv), and returns what each
/// of them measured and what it cost this process. They end when `node` closes.
pub fn send(
    node: &Node,
    options: &RunOptions<'_>,
    workload: Workload,
    receivers: usize,
) -> Result<StreamResult> {
    workload.check_stream()?;
    workload.check_audiences(receivers)?;
    let mut payload = Payload::new(workload.size);
    let mut topics = Rotation::open(node, options, &workload)?;
    let mut client = Client::connect(node, options, workload, Pairing::STREAM, receivers, None)?;
    if workload.audiences > 1 {
        let audiences = Audiences::new(workload.audiences, receivers);
        let is_joined = |&topic: &usize| topics.subscribers(topic) >= audiences.receivers_of(topic);
        let mut awaited = (0..workload.topics).peekable();
        client.assign_audiences(|| {
            while awaited.next_if(is_joined).is_some() {}
            awaited.peek().is_none()
        })?;
    }
    let measured = client.measure(|client, schedule| match workload.rate {
        None => flat_out(client, schedule, &mut topics, &mut payload),
        Some(_) => paced(client, schedule, &mut topics, &mut payload),
    })?;
    Ok(measured.stream)
}

fn flat_out<'a>(
    client: &mut Client<'a>,
    schedule: &mut Schedule,
    topics: &mut Rotation<'a>,
    payload: &mut Payload,
) -> Result<()> {
    let most = (BATCH_BYTES / client.workload.size.max(1)).clamp(1, BATCH_MESSAGES) as u64;
    let mut now = schedule.start();
    let mut last_poll = now;
    while !client.options.stopped()
        && let Some(batch) = schedule.next_batch(now, most)
    {
        // At tens of millions a second, even the test for the next topic shows in the rate.
        if client.workload.topics == 1 {
            let outbox = &mut client.outbox;
            (0..batch)
                .try_for_each(|_| outbox.publish_more(payload.numbered(outbox.next_seq())))?;
        } else {
            for _ in 0..batch {
                let (number, outbox) = topics.next(&mut client.outbox);
                outbox.publish_more(payload.numbered(number))?;
            }
        }
        now = monotonic_ns();
        if now - last_poll >= POLL_INTERVAL_NS {
            client.listen(Duration::ZERO, |_| {})?;
            client.mark(schedule, now);
            last_poll = now;
        }
    }
    Ok(())
}

fn paced<'a>(
    client: &mut Client<'a>,
    schedule: &mut Schedule,
    topics: &mut Rotation<'a>,
    payload: &mut Payload,
) -> Result<()> {
    let mut now = schedule.start();
    while let Some(due) = client.await_next_due(schedule, &mut now)? {
        payload.set_due(due);
        let (number, outbox) = topics.next(&mut client.outbox);
        outbox.publish(payload.numbered(number))?;
        if schedule.sent().is_multiple_of(BEHIND_POLL_INTERVAL) {
            client.listen(Duration::ZERO, |_| {})?;
        }
        now = monotonic_ns();
        client.mark(schedule, now);
    }
    Ok(())
}
