//! Live nodes in mid-stream, among forged packets, ring records and messages of the services.
//!
//! The input is a script. It chooses the settings, and then has the applications act, time pass,
//! and the mutator alter real traffic, so that forgeries have the right ids, cookies and numbers.
//! No node may panic, spin, take memory by the megabyte or flood an address that it only heard of.

mod amplification;
mod cluster;
mod edit;
mod host;
mod mutator;
mod ring;

use std::time::Duration;

use fanwire_proto::{Config, Keys, Pace, Repair, SubscriptionOptions, Transport};

pub use self::cluster::Cluster;
pub use self::host::Host;
pub use self::mutator::ATTACKER;
use self::mutator::Mutation;
use crate::input::{Input, random_scripts};

pub(crate) const KEY: [u8; Keys::LEN] = [7; Keys::LEN];
const TOPICS: [&str; 4] = ["a", "b", "c.d", "e"];
const PATTERNS: [&str; 4] = ["**", "a", "*", "c.*"];
const SIZES: [usize; 8] = [0, 1, 20, 200, 500, 1400, 5000, 140_000];
const PAUSES_US: [u64; 8] = [50, 100, 300, 1000, 3000, 10_000, 60_000, 300_000];
/// An input ends after this many duty cycles of its nodes, which keeps every run short.
const MAX_CYCLES: u64 = 2500;

pub fn seeds() -> Vec<Vec<u8>> {
    random_scripts(96, 400)
}

fn settings(input: &mut Input<'_>) -> Config {
    let variant = input.below(10);
    let transports = [Transport::Multicast, Transport::Unicast, Transport::Tcp, Transport::Shm];
    Config {
        transport: transports.get(variant).copied(),
        shares_memory: variant == 4,
        repair: if variant > 6 { Repair::Peers } else { Repair::Sender },
        replicas: input.pick(&[1, 2, 5]),
        pace: input.pick(&[Pace::Slowest, Pace::Slowest, Pace::Fastest, Pace::Source]),
        keys: (input.below(6) == 5).then(|| Keys::new(&KEY, None)),
        redundant: (input.below(6) == 5 && variant != 2).then_some([0; 4].into()),
        datagram: input.pick(&[1472, 600]),
        memory: 4 << 20,
        max_lanes: input.pick(&[8, 2, 1]),
        backlog: input.pick(&[1 << 20, 64 << 10, 0]),
        topics_per_barrier: input.pick(&[2048, 2]),
        waits_for_sole_subscriber: input.below(4) == 3,
        retain: 8,
        node_timeout: Duration::from_millis(250),
        max_stall: Some(Duration::from_millis(100)),
        linger: Duration::from_millis(30),
        discovery_hold: Duration::from_millis(1),
        ..Config::default()
    }
}

/// Three nodes that each publish, subscribe, respond and share objects, with messages under
/// variant.
pub fn mid_stream(config: &Config, seeded: bool) -> Cluster {
    let mut cluster = Cluster::new(config, 3, seeded);
    for (host, topic) in cluster.hosts.iter_mut().zip(TOPICS) {
        host.subscribe("**", SubscriptionOptions::default());
        host.publish(topic, 0);
        host.join_services();
    }
    cluster.run_for(Duration::from_millis(12));
    for (host, topic) in cluster.hosts.iter_mut().zip(TOPICS) {
        [20, 2000, 20].into_iter().for_each(|size| host.publish(topic, size));
        host.request();
    }
    cluster.run_for(Duration::from_micros(100));
    cluster
}

fn act(host: &mut Host, input: &mut Input<'_>) {
    match input.below(20) {
        0..5 => {
            let (topic, size) = (input.pick(&TOPICS), input.pick(&SIZES));
            let count = if size > 5000 { 1 } else { input.pick(&[1, 3, 20]) };
            (0..count).for_each(|_| host.publish(topic, size));
        }
        5..8 => {
            let (pattern, bits) = (input.pick(&PATTERNS), input.byte());
            let max_delay = (bits & 12 == 12).then_some(Duration::from_millis(2));
            let history = u64::from(bits >> 4 & 5);
            host.subscribe(
                pattern,
                SubscriptionOptions {
                    passive: bits & 3 == 1,
                    arrival: bits & 3 == 2,
                    max_delay,
                    history,
                },
            );
        }
        8 => host.unsubscribe(),
        9 => host.request(),
        10 | 11 => host.update(input.pick(&TOPICS), input.flag().then_some(&[7; 30])),
        12 => host.rebind(),
        13 => host.survey(input.flag()),
        14 => host.is_polling = !host.is_polling,
        15..19 => host.change_pattern(input.pick(&PATTERNS), input.flag()),
        _ if input.below(4) == 0 => host.close(),
        _ => host.report(),
    }
}

/// One host stops polling, or hearing too, while the next publishes enough to fill a backlog.
fn overload(cluster: &mut Cluster, input: &mut Input<'_>) {
    let (stopped, topic) = (input.below(3), input.pick(&TOPICS));
    cluster.hosts[stopped].is_polling = false;
    (0..3).for_each(|_| cluster.hosts[(stopped + 1) % 3].publish(topic, 140_000));
    for _ in 0..input.pick(&[0, 8]) {
        cluster.hosts[stopped].loss_mask = u64::MAX;
        cluster.run_for(Duration::from_millis(10));
    }
}

/// The first bytes choose the settings, and the rest are the script.
pub fn play(input: &[u8]) -> Cluster {
    let input = &mut Input(input);
    let mut cluster = mid_stream(&settings(input), input.below(4) == 3);
    while !input.is_empty() && cluster.cycles < MAX_CYCLES {
        match input.below(16) {
            0..4 => act(&mut cluster.hosts[input.below(3)], input),
            4..7 => cluster.run_for(Duration::from_micros(input.pick(&PAUSES_US))),
            7..10 => cluster.mutator.lock().arm(Mutation::read(input)),
            10..14 => cluster.replay(&Mutation::read(input)),
            14 => {
                cluster.hosts[input.below(3)].loss_mask =
                    input.pick(&[0b1, 0b1101, 0xFF00FF, u64::MAX])
            }
            _ => match input.below(5) {
                0 => cluster.restart(input.below(3)),
                1 => cluster.sever_links(),
                2 => overload(&mut cluster, input),
                _ => cluster.inject(input.below(3), ATTACKER, input.bytes(256)),
            },
        }
    }
    cluster.run_for(Duration::from_millis(50));
    cluster
}

pub fn run(input: &[u8]) -> bool {
    let mut cluster = play(input);
    cluster.check_amplification();
    cluster.hosts.iter_mut().for_each(Host::report);
    cluster.mutator.lock().well_formed > 0
}
