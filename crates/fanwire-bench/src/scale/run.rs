//! Streams through a cluster, a step at a time, and takes the measurements.

use std::panic;
use std::time::Duration;

use fanwire_proto::Config;
use fanwire_sim::Rng;

use super::cluster::Cluster;
use super::token_rounds::TokenRounds;
use super::{MESSAGE_SIZE, ScaleCase, ScaleResult};
use crate::{Error, Recorder, Result};

/// Flat out, each sender has at least this many messages ready.
const READY: u64 = 256;

/// About how many times in a run the senders' unacknowledged packets are counted, which is costly.
const SAMPLES: f64 = 200.0;

/// The caches are measured once in this many steps, in which they grow by three packets at most.
const CACHE_STRIDE: u32 = 4;

struct ScaleRun<'a> {
    case: &'a ScaleCase,
    cluster: Cluster,
    /// The messages that each sender has been given.
    offered: Vec<u64>,
}

/// What is sampled while the stream is measured.
struct Samples {
    latency: Recorder,
    unacknowledged: Vec<u64>,
    peak_cache: usize,
}

/// The counters whose growth is measured.
struct CounterSnapshot {
    delivered: Vec<u64>,
    control: u64,
    packets: u64,
    repairs: u64,
    peer_repairs: u64,
    tokens: u64,
}

impl ScaleCase {
    /// Fails unless every receiver gets every message, and no rule of the simulator is broken.
    pub fn run(&self) -> Result<ScaleResult> {
        panic::catch_unwind(|| simulate(self)).map_err(|broken| {
            let reason = broken.downcast_ref::<String>().map(String::as_str);
            let reason = reason.or(broken.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            Error::Simulation { case: format!("{self:?}"), reason: reason.into() }
        })
    }
}

/// Panics if a rule of the simulator is broken, or a message is not delivered.
fn simulate(case: &ScaleCase) -> ScaleResult {
    let cluster = Cluster::start(case);
    let mut run = ScaleRun { case, cluster, offered: vec![0; case.senders] };
    let control_in_joins = CounterSnapshot::of(&run.cluster).control;
    let (warmup, measured) = case.lengths();
    let steps = |length: Duration| length.div_duration_f64(case.step()).ceil() as u32;
    (0..steps(warmup)).for_each(|_| run.step());

    let Cluster { sim, senders, receivers, .. } = &mut run.cluster;
    let token_rounds = TokenRounds::watch(sim, senders[0].node, receivers[0]);
    case.fault.into_iter().for_each(|fault| run.cluster.inject(fault));
    let before = CounterSnapshot::of(&run.cluster);
    let samples = run.sample(steps(measured));
    let (after, token_round) = (CounterSnapshot::of(&run.cluster), token_rounds.borrow().mean());
    run.cluster.assert_all_delivered();

    let seconds = (case.step() * steps(measured)).as_secs_f64();
    let delivered = after.delivered.iter().zip(&before.delivered).map(|(now, then)| now - then);
    let held = &samples.unacknowledged;
    let packet = Config::default().datagram as f64;
    let mean_held = held.iter().sum::<u64>() as f64 / held.len() as f64;
    let packets = (after.packets - before.packets) as f64;
    ScaleResult {
        seconds,
        messages: delivered.min().unwrap_or(0),
        control: after.control - before.control,
        control_in_joins,
        repairs: after.repairs - before.repairs,
        peer_repairs: after.peer_repairs - before.peer_repairs,
        tokens_each: (after.tokens - before.tokens) as f64 / case.receivers as f64,
        token_round,
        unacknowledged_bytes: mean_held * packet,
        // By Little's law, the packets held are the rate times the wait for an acknowledgement.
        acknowledgement: Duration::try_from_secs_f64(mean_held / packets * seconds).ok(),
        peak_cache_bytes: samples.peak_cache,
        latency: samples.latency.summary(),
    }
}

impl ScaleRun<'_> {
    fn step(&mut self) {
        let Cluster { sim, senders, .. } = &mut self.cluster;
        for (sender, offered) in senders.iter().zip(&mut self.offered) {
            let waiting = *offered - sim.counters(sender.node).messages_published;
            let count = match self.case.rate {
                Some(_) => 1,
                None if waiting < READY => READY,
                None => continue,
            };
            match sender.topics[..] {
                // A feed queues nothing in the node, so no backlog counts as latency.
                [topic] if self.case.rate.is_none() => {
                    sim.feed(topic, count as usize, MESSAGE_SIZE)
                }
                _ => (*offered..*offered + count).for_each(|number| {
                    sim.publish(sender.topics[number as usize % self.case.topics], [MESSAGE_SIZE]);
                }),
            }
            *offered += count;
        }
        sim.run_for(self.case.step());
    }

    fn sample(&mut self, steps: u32) -> Samples {
        let mut samples =
            Samples { latency: Recorder::new(), unacknowledged: Vec::new(), peak_cache: 0 };
        // Samples are taken at random, because a regular interval could fall in step with the
        // tokens.
        let mut rng = Rng::new(1);
        drop(self.cluster.sim.take_delays());
        for step in 0..steps {
            self.step();
            let Cluster { sim, receivers, .. } = &mut self.cluster;
            sim.take_delays().for_each(|delay| samples.latency.record(delay.as_nanos() as u64));
            if step.is_multiple_of(CACHE_STRIDE) {
                let caches = receivers.iter().map(|&node| sim.node(node).stats().cached_bytes());
                samples.peak_cache = caches.fold(samples.peak_cache, usize::max);
            }
            if step == 0 || rng.chance(SAMPLES / f64::from(steps)) {
                samples.unacknowledged.push(self.cluster.unacknowledged());
            }
        }
        samples
    }
}

impl CounterSnapshot {
    fn of(cluster: &Cluster) -> CounterSnapshot {
        CounterSnapshot {
            delivered: cluster.of_receivers(|c| c.messages_delivered).collect(),
            control: cluster.sum_of_senders(|c| c.control_packets_received),
            packets: cluster.sum_of_senders(|c| c.data_packets_sent),
            repairs: cluster.sum_of_senders(|c| c.repair_packets_sent),
            peer_repairs: cluster.of_receivers(|c| c.peer_repair_packets_sent).sum(),
            tokens: cluster.of_receivers(|c| c.tokens_sent).sum(),
        }
    }
}
