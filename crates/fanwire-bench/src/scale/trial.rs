//! Streams through a cluster, a step at a time, and takes the figures.

use std::time::Duration;

use fanwire_proto::Config;
use fanwire_sim::Rng;

use super::cluster::Cluster;
use super::laps::Laps;
use super::{Case, Figures, MESSAGE_SIZE};
use crate::Recorder;

/// Flat out, each sender has at least this many messages ready.
const READY: u64 = 256;

/// About how often the senders are asked what is unacknowledged, which is costly.
const SAMPLES: f64 = 200.0;

/// The caches are looked at in every so many steps, in which they grow by three packets at most.
const CACHE_STRIDE: u32 = 4;

struct Trial<'a> {
    case: &'a Case,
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
struct Counts {
    delivered: Vec<u64>,
    control: u64,
    packets: u64,
    repairs: u64,
    peer_repairs: u64,
    tokens: u64,
}

/// Panics if a rule of the simulator is broken, or a message is not delivered.
pub(super) fn run(case: &Case) -> Figures {
    let cluster = Cluster::assemble(case);
    let mut trial = Trial { case, cluster, offered: vec![0; case.senders] };
    let control_in_joins = Counts::of(&trial.cluster).control;
    let (warmup, measured) = case.lengths();
    let steps = |length: Duration| length.div_duration_f64(case.step()).ceil() as u32;
    (0..steps(warmup)).for_each(|_| trial.step());

    let Cluster { sim, senders, receivers, .. } = &mut trial.cluster;
    let laps = Laps::watch(sim, senders[0].node, receivers[0]);
    case.fault.into_iter().for_each(|fault| trial.cluster.inflict(fault));
    let before = Counts::of(&trial.cluster);
    let samples = trial.sample(steps(measured));
    let (after, token_round) = (Counts::of(&trial.cluster), laps.borrow().mean());
    trial.cluster.demand_everything();

    let seconds = (case.step() * steps(measured)).as_secs_f64();
    let delivered = after.delivered.iter().zip(&before.delivered).map(|(now, then)| now - then);
    let held = &samples.unacknowledged;
    let packet = Config::default().datagram as f64;
    let mean_held = held.iter().sum::<u64>() as f64 / held.len() as f64;
    let packets = (after.packets - before.packets) as f64;
    Figures {
        seconds,
        messages: delivered.min().unwrap_or(0),
        control: after.control - before.control,
        control_in_joins,
        repairs: after.repairs - before.repairs,
        peer_repairs: after.peer_repairs - before.peer_repairs,
        tokens_each: (after.tokens - before.tokens) as f64 / case.receivers as f64,
        token_round,
        unacknowledged_bytes: mean_held * packet,
        // Little's law: what waits is the rate times the wait.
        acknowledgement: Duration::try_from_secs_f64(mean_held / packets * seconds).ok(),
        peak_cache_bytes: samples.peak_cache,
        latency: samples.latency.summary(),
    }
}

impl Trial<'_> {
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
        // At random, as a regular look could fall in step with the tokens.
        let mut rng = Rng::new(1);
        drop(self.cluster.sim.take_delays());
        for step in 0..steps {
            self.step();
            let Cluster { sim, receivers, .. } = &mut self.cluster;
            sim.take_delays().for_each(|delay| samples.latency.record(delay.as_nanos() as u64));
            if step.is_multiple_of(CACHE_STRIDE) {
                let caches = receivers.iter().map(|&node| sim.node(node).cached_bytes());
                samples.peak_cache = caches.fold(samples.peak_cache, usize::max);
            }
            if step == 0 || rng.chance(SAMPLES / f64::from(steps)) {
                samples.unacknowledged.push(self.cluster.unacknowledged());
            }
        }
        samples
    }
}

impl Counts {
    fn of(cluster: &Cluster) -> Counts {
        Counts {
            delivered: cluster.of_receivers(|c| c.messages_delivered).collect(),
            control: cluster.sum_of_senders(|c| c.control_packets_received),
            packets: cluster.sum_of_senders(|c| c.data_packets_sent),
            repairs: cluster.sum_of_senders(|c| c.repair_packets_sent),
            peer_repairs: cluster.of_receivers(|c| c.peer_repair_packets_sent).sum(),
            tokens: cluster.of_receivers(|c| c.tokens_sent).sum(),
        }
    }
}
