//! Damaged copies of real datagrams, fed to live nodes.

use fanwire_proto::Config;
use fanwire_proto::wire::{List, Packet, Query};
use fanwire_sim::{Consumer, NetworkConditions, Rng, Sim, micros, millis, seconds};

use crate::fixture::{Fixture, SHORT_QUEUE};

/// The magic number, version, kind, domain and source. Damage there is mostly just dropped.
const HEADER: usize = 16;

fn damage(bytes: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let fields = rng.within(HEADER..=bytes.len().min(90) - 1);
    let anywhere = rng.below(bytes.len());
    match rng.below(7) {
        0 => bytes.truncate(anywhere),
        1 => bytes[anywhere] ^= 1 << rng.below(8),
        2 => bytes[3] = rng.within(1..=11) as u8,
        3 => bytes[fields] = rng.pick(&[0, 1, 2, 0x7F, 0x80, 0xFF]),
        // The largest count that the wire allows.
        4 => drop(bytes.splice(fields..=fields, [0xFF; 8].into_iter().chain([0x3F]))),
        5 => bytes[fields] = bytes[fields].wrapping_add(rng.pick(&[1, 0xFF])),
        _ => bytes[fields] ^= 1 << rng.below(8),
    }
    bytes
}

/// Returns the datagrams that were rejected, and the messages that were delivered.
fn run_with_damage(seed: u64) -> (u64, u64) {
    let (mut sim, mut rng) = (Sim::new(seed), Rng::new(seed));
    sim.faults().stop_checking();
    sim.faults().set_conditions(NetworkConditions {
        reordering: 0.05,
        ..NetworkConditions::with_loss(0.05)
    });
    let (share, mut mutator_rng) = (rng.pick(&[0.01, 0.05, 0.3]), rng.fork());
    sim.faults().intercept(move |hop| {
        if mutator_rng.chance(share) {
            hop.datagram.bytes = damage(&hop.datagram.bytes, &mut mutator_rng).into();
        }
        true
    });
    let (max_stall, node_timeout, linger) = (Some(millis(40)), millis(100), millis(50));
    let config =
        Config { max_stall, node_timeout, linger, max_lanes: 2, retain: 6, ..Config::default() };
    let nodes = [(); 3].map(|()| sim.start(config.clone()));
    let mut subscriptions = Vec::new();
    for _ in 0..100 {
        let (node, name) = (rng.pick(&nodes), rng.pick(&["a", "b", "c", "d.e"]));
        match rng.below(12) {
            0..3 => {
                let (passive, history) = (rng.chance(0.2), rng.pick(&[0, 0, 4]));
                let consumer =
                    Consumer { passive, history, time_per_delivery: micros(50), ..SHORT_QUEUE };
                subscriptions.push(sim.subscribe_as(node, &[rng.pick(&[name, "**"])], consumer));
            }
            3 if !subscriptions.is_empty() => {
                sim.subscription(subscriptions.remove(0)).unsubscribe()
            }
            4 => sim.call(node, |node| node.discovery_mut().start_survey()),
            _ => {
                let topic = sim.topic(node, name);
                sim.publish(topic, [(); 4].map(|()| rng.pick(&[0, 10, 300, 4000])));
            }
        }
        sim.run_for(rng.up_to(millis(3)));
    }
    nodes.into_iter().for_each(|node| sim.close(node));
    sim.run_for(seconds(1));
    (sim.totals().get("datagrams_rejected"), sim.totals().get("messages_delivered"))
}

#[test]
fn a_query_from_beyond_any_list_gets_an_empty_answer() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().intercept(|hop| {
        if let Ok((header, Packet::Query(query))) = Packet::decode(&hop.datagram.bytes) {
            let mut bytes = Vec::new();
            Packet::Query(Query { from: u32::MAX.into(), ..query }).encode(header, &mut bytes);
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    fixture.sim.call(fixture.nodes[0], |node| node.discovery_mut().start_survey());
    fixture.sim.run_for(millis(1));
    let mut packets = fixture.sim.recorded().iter().filter_map(|datagram| datagram.packet());
    assert!(packets.any(|p| matches!(p, Packet::Listing(list) if list.topics == List::EMPTY)));
}

#[test]
fn mutated_and_truncated_datagrams_never_make_a_node_panic_or_spin() {
    let mut useful_runs = 0;
    for seed in 0..300 {
        println!("seed {seed}");
        let (rejected, delivered) = run_with_damage(seed);
        useful_runs += usize::from(rejected > 0 && delivered > 0);
    }
    assert!(useful_runs > 250, "only {useful_runs} runs had both damage and deliveries");
}
