//! The sending half of a one-way stream.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire::{Node, NodeId};
use fanwire_sys::monotonic_ns;

use crate::leader::Leader;
use crate::payload::Payload;
use crate::rotation::Rotation;
use crate::schedule::Schedule;
use crate::workload::Pairing;
use crate::{Cost, Delivery, Options, Result, Workload};

/// Flat out, the clock is read after this many messages or bytes, whichever is less.
const BATCH_MESSAGES: usize = 256;
const BATCH_BYTES: usize = 1 << 20;
/// Flat out, how often to see whether a receiver has left. Each look flushes a partial batch.
const LOOK_INTERVAL_NS: u64 = 50_000_000;
/// A paced sender that is behind never waits, but must still answer requests for repair.
const BEHIND_LOOK_INTERVAL: u64 = 16;

/// Both ends of a measured stream.
#[derive(Debug)]
pub struct Stream {
    pub deliveries: BTreeMap<NodeId, Delivery>,
    /// Until every receiver had reported.
    pub sender: Cost,
}

/// Streams the workload to `receivers` nodes that run [`recv`](crate::recv), and returns what each
/// of them measured and what it cost this process. They end when `node` closes.
pub fn send(
    node: &Node,
    options: &Options<'_>,
    workload: Workload,
    receivers: usize,
) -> Result<Stream> {
    workload.check_stream()?;
    let mut payload = Payload::new(workload.size);
    let mut topics = Rotation::open(node, options, workload.topics)?;
    let mut leader = Leader::gather(node, options, workload, Pairing::STREAM, receivers, None)?;
    let measured = leader.measure(|leader, schedule| match workload.rate {
        None => flat_out(leader, schedule, &mut topics, &mut payload),
        Some(_) => paced(leader, schedule, &mut topics, &mut payload),
    })?;
    Ok(measured.stream)
}

fn flat_out<'a>(
    leader: &mut Leader<'a>,
    schedule: &mut Schedule,
    topics: &mut Rotation<'a>,
    payload: &mut Payload,
) -> Result<()> {
    let most = (BATCH_BYTES / leader.workload.size.max(1)).clamp(1, BATCH_MESSAGES) as u64;
    let mut now = schedule.start();
    let mut last_look = now;
    while !leader.options.stopped()
        && let Some(batch) = schedule.next_batch(now, most)
    {
        for _ in 0..batch {
            let (number, outbox) = topics.next(&mut leader.outbox);
            outbox.publish_more(payload.numbered(number))?;
        }
        now = monotonic_ns();
        if now - last_look >= LOOK_INTERVAL_NS {
            leader.listen(Duration::ZERO, |_| {})?;
            leader.mark(schedule, now);
            last_look = now;
        }
    }
    Ok(())
}

fn paced<'a>(
    leader: &mut Leader<'a>,
    schedule: &mut Schedule,
    topics: &mut Rotation<'a>,
    payload: &mut Payload,
) -> Result<()> {
    let mut now = schedule.start();
    while let Some(due) = leader.await_turn(schedule, &mut now)? {
        payload.set_due(due);
        let (number, outbox) = topics.next(&mut leader.outbox);
        outbox.publish(payload.numbered(number))?;
        if schedule.sent().is_multiple_of(BEHIND_LOOK_INTERVAL) {
            leader.listen(Duration::ZERO, |_| {})?;
        }
        now = monotonic_ns();
        leader.mark(schedule, now);
    }
    Ok(())
}
