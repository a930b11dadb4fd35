//! Damaged copies of real datagrams, fed to live nodes.

use fanwire_proto::wire::{List, Packet, Query};
use fanwire_proto::{Config, Node};
use fanwire_sim::{Dice, Reader, Sim, Weather, micros, millis, seconds};

use crate::stage::{SHORT_QUEUE, Stage};

/// The magic number, version, kind, domain and source. Damage there is mostly just dropped.
const HEADER: usize = 16;

fn damage(bytes: &[u8], dice: &mut Dice) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let fields = dice.within(HEADER..=bytes.len().min(90) - 1);
    let anywhere = dice.below(bytes.len());
    match dice.below(7) {
        0 => bytes.truncate(anywhere),
        1 => bytes[anywhere] ^= 1 << dice.below(8),
        2 => bytes[3] = dice.within(1..=11) as u8,
        3 => bytes[fields] = dice.pick(&[0, 1, 2, 0x7F, 0x80, 0xFF]),
        // The largest count that the wire allows.
        4 => drop(bytes.splice(fields..=fields, [0xFF; 8].into_iter().chain([0x3F]))),
        5 => bytes[fields] = bytes[fields].wrapping_add(dice.pick(&[1, 0xFF])),
        _ => bytes[fields] ^= 1 << dice.below(8),
    }
    bytes
}

/// Returns the datagrams that were rejected, and the messages that were delivered.
fn run_with_damage(seed: u64) -> (u64, u64) {
    let (mut sim, mut dice) = (Sim::new(seed), Dice::new(seed));
    sim.stop_checking();
    sim.set_weather(Weather { reordering: 0.05, ..Weather::losing(0.05) });
    let (share, mut vandal) = (dice.pick(&[0.01, 0.05, 0.3]), dice.fork());
    sim.intercept(move |hop| {
        if vandal.chance(share) {
            hop.datagram.bytes = damage(&hop.datagram.bytes, &mut vandal).into();
        }
        true
    });
    let (max_stall, node_timeout, linger) = (Some(millis(40)), millis(100), millis(50));
    let config =
        Config { max_stall, node_timeout, linger, max_lanes: 2, retain: 6, ..Config::default() };
    let nodes = [(); 3].map(|()| sim.start(config.clone()));
    let mut subscriptions = Vec::new();
    for _ in 0..100 {
        let (node, name) = (dice.pick(&nodes), dice.pick(&["a", "b", "c", "d.e"]));
        match dice.below(12) {
            0..3 => {
                let (passive, history) = (dice.chance(0.2), dice.pick(&[0, 0, 4]));
                let reader = Reader { passive, history, effort: micros(50), ..SHORT_QUEUE };
                subscriptions.push(sim.subscribe_as(node, &[dice.pick(&[name, "**"])], reader));
            }
            3 if !subscriptions.is_empty() => sim.unsubscribe(subscriptions.remove(0)),
            4 => sim.call(node, Node::start_survey),
            _ => {
                let topic = sim.topic(node, name);
                sim.publish(topic, [(); 4].map(|()| dice.pick(&[0, 10, 300, 4000])));
            }
        }
        sim.run_for(dice.up_to(millis(3)));
    }
    nodes.into_iter().for_each(|node| sim.close(node));
    sim.run_for(seconds(1));
    (sim.totals().get("datagrams_rejected"), sim.totals().get("messages_delivered"))
}

#[test]
fn a_query_from_beyond_any_list_gets_an_empty_answer() {
    let mut stage = Stage::with_subscribers(1);
    stage.sim.intercept(|hop| {
        if let Ok((header, Packet::Query(query))) = Packet::decode(&hop.datagram.bytes) {
            let mut bytes = Vec::new();
            Packet::Query(Query { from: u32::MAX.into(), ..query }).encode(header, &mut bytes);
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    stage.sim.call(stage.nodes[0], Node::start_survey);
    stage.sim.run_for(millis(1));
    let mut packets = stage.sim.recorded().iter().filter_map(|datagram| datagram.packet());
    assert!(packets.any(|p| matches!(p, Packet::Listing(list) if list.topics == List::EMPTY)));
}

#[test]
fn mutated_and_truncated_datagrams_never_make_a_node_panic_or_spin() {
    let mut telling = 0;
    for seed in 0..300 {
        println!("seed {seed}");
        let (rejected, delivered) = run_with_damage(seed);
        telling += usize::from(rejected > 0 && delivered > 0);
    }
    assert!(telling > 250, "only {telling} runs had both damage and deliveries");
}
