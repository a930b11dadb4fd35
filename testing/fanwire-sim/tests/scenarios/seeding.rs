//! Discovery through seeds, where multicast does not pass.

use std::time::Duration;

use fanwire_proto::{Config, DiscoveryError, EndReason, Transport};
use fanwire_sim::{
    Multicast, NetworkConditions, NodeKey, NodeSpec, Placement, Sim, millis, seconds,
};

use crate::fixture::delivered_and_lost;

fn place(host: u16) -> Placement {
    Placement { host, port: 7000, host_only: false }
}

fn with_seeds(host: u16, seeds: &[u16]) -> NodeSpec {
    NodeSpec {
        place: Some(place(host)),
        multicast: Multicast::NoWay,
        seeds: seeds.iter().map(|&seed| place(seed).address()).collect(),
        ..Config::default().into()
    }
}

/// The seed, on host 1, and then the others.
fn cloud<const N: usize>(sim: &mut Sim) -> [NodeKey; N] {
    std::array::from_fn(|index| sim.start(with_seeds(index as u16 + 1, &[1][..index.min(1)])))
}

fn time_to_meet(sim: &mut Sim) -> Duration {
    let (began, others) = (sim.now(), sim.running().count() - 1);
    let all_met =
        |sim: &Sim| sim.running().all(|node| sim.node(node).peers().iter().count() == others);
    assert!(sim.run_until(seconds(20), all_met), "some have not met");
    sim.now() - began
}

fn discovery_packets(sim: &Sim) -> u64 {
    sim.totals().get("discovery_packets_sent")
}

#[test]
fn a_first_message_reaches_a_subscriber_that_knows_only_the_seed() {
    let mut sim = Sim::new(1);
    let [_, node] = cloud(&mut sim);
    let key = sim.subscribe(node, &["t"]);
    sim.run_for(seconds(3));
    let publisher = sim.start(with_seeds(3, &[1]));
    let topic = sim.topic(publisher, "t");
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!(
        (delivered_and_lost(&sim, key, topic), sim.counters(node).delivered_unicast),
        ((1, 0), 1)
    );
    assert_eq!(sim.counters(publisher).repair_packets_sent, 0);
    sim.finish();
}

#[test]
fn a_first_message_waits_for_discovery_on_a_long_path() {
    for transport in [None, Some(Transport::Tcp)] {
        for round_trip in [1, 70, 300].map(millis) {
            let mut sim = Sim::new(1);
            sim.faults().set_conditions(NetworkConditions {
                delay: round_trip / 2,
                ..NetworkConditions::default()
            });
            let [_, node] = cloud(&mut sim);
            let key = sim.subscribe(node, &["t"]);
            sim.run_for(seconds(3));
            let config = Config { transport, ..Config::default() };
            let publisher = sim.start(NodeSpec { config, ..with_seeds(3, &[1]) });
            let topic = sim.topic(publisher, "t");
            sim.publish(topic, [10]);
            assert!(sim.run_until(millis(25) + round_trip * 8, |sim| sim.published(topic) == 1));
            sim.run_until_caught_up();
            assert_eq!(
                delivered_and_lost(&sim, key, topic),
                (1, 0),
                "{transport:?}, {round_trip:?}"
            );
        }
    }
}

#[test]
fn a_first_message_waits_half_a_second_for_a_dead_seed_and_not_for_the_node_itself() {
    for (seed, wait) in [(9, 500), (1, 20)] {
        let mut sim = Sim::new(1);
        let publisher = sim.start(with_seeds(1, &[seed]));
        let topic = sim.topic(publisher, "t");
        sim.publish(topic, [10]);
        sim.run_for(millis(wait - 1));
        assert_eq!(sim.published(topic), 0);
        sim.run_for(millis(2));
        assert_eq!(sim.published(topic), 1);
    }
}

#[test]
fn a_publisher_whose_udp_port_is_rewritten_is_dialled_at_its_own() {
    let mut sim = Sim::new(1);
    let [node] = cloud(&mut sim);
    let config = Config { transport: Some(Transport::Tcp), ..Config::default() };
    let publisher = sim.start(NodeSpec { config, nat_port: Some(61_000), ..with_seeds(2, &[1]) });
    let topic = sim.topic(publisher, "t");
    sim.subscribe(node, &["t"]);
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!((sim.counters(node).delivered_tcp, sim.totals().get("links: refused")), (1, 0));
}

#[test]
fn a_hundred_nodes_meet_through_one_seed() {
    let mut sim = Sim::new(1);
    cloud::<100>(&mut sim);
    let (took, cost) = (time_to_meet(&mut sim), discovery_packets(&sim));
    sim.run_for(seconds(3));
    let before = discovery_packets(&sim);
    sim.run_for(seconds(6));
    let (settled, each) = (discovery_packets(&sim), (discovery_packets(&sim) - before) / 600);
    sim.start(with_seeds(101, &[1]));
    let (joined, extra) = (time_to_meet(&mut sim), discovery_packets(&sim) - settled);
    println!("100 met in {took:?} and {cost} packets; then each sends {each} a second");
    println!("one more met them in {joined:?} and {extra} packets");
    assert!(took < seconds(2) && cost < 40_000 && each <= 120);
    assert!(joined < millis(5) && extra < 1200);
}

#[test]
fn a_dead_seed_is_named_and_solicited_ten_times_a_second_until_it_starts() {
    let mut sim = Sim::new(1);
    let nodes = [sim.start(with_seeds(1, &[])), sim.start(with_seeds(2, &[9, 1]))];
    assert!(time_to_meet(&mut sim) < millis(1));
    sim.run_for(seconds(1));
    assert_eq!(sim.call(nodes[1], |node| node.discovery().silent_seeds()), [place(9).address()]);
    let before = discovery_packets(&sim);
    sim.run_for(seconds(10));
    assert!((100..170).contains(&(discovery_packets(&sim) - before)));
    sim.start(with_seeds(9, &[]));
    assert!(time_to_meet(&mut sim) < millis(110));
}

#[test]
fn a_stream_outlives_the_seed_and_then_a_partition() {
    let mut sim = Sim::new(1);
    let [seed, publisher, node] = cloud(&mut sim);
    let (topic, key) = (sim.topic(publisher, "t"), sim.subscribe(node, &["t"]));
    sim.wait_for_subscribers(topic, 1);
    sim.faults().crash(seed);
    sim.run_for(seconds(20));
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!(sim.stream(key, topic).map(|stream| stream.timeouts), Some(0));

    sim.faults().partition(publisher, node, seconds(60));
    sim.publish(topic, [10]);
    sim.run_for(seconds(60));
    assert_eq!(sim.stream(key, topic).and_then(|stream| stream.ended), Some(EndReason::Timeout));
    assert!(time_to_meet(&mut sim) < millis(1100));
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!(sim.published(topic), 3);
    sim.finish();
}

#[test]
fn nodes_meet_through_a_seed_whichever_ways_multicast_passes() {
    let directions = [Multicast::BothWays, Multicast::Outward, Multicast::Inward, Multicast::NoWay];
    for case in 0..64 {
        let mut sim = Sim::new(case as u64);
        sim.faults().set_conditions(NetworkConditions::with_loss(0.3));
        let multicast = |index: u16| directions[case >> (2 * index) & 3];
        let [_, publisher, node] = [0, 1, 2].map(|index| {
            sim.run_for(seconds(2));
            sim.start(NodeSpec { multicast: multicast(index), ..with_seeds(index + 1, &[1]) })
        });
        let topic = sim.topic(publisher, "t");
        sim.subscribe(node, &["t"]);
        sim.run_for(seconds(1));
        sim.faults().heal();
        sim.wait_for_subscribers(topic, 1);
    }
}

#[test]
fn a_node_knows_that_its_seed_has_never_answered() {
    let mut sim = Sim::new(1);
    let node = sim.start(NodeSpec { multicast: Multicast::BothWays, ..with_seeds(1, &[9]) });
    // Neither a neighbour nor a node of another domain at the seed's address leads to its nodes.
    sim.start(NodeSpec { multicast: Multicast::BothWays, ..with_seeds(2, &[]) });
    let config = Config { domain: 7, ..Config::default() };
    let foreigner = sim.start(NodeSpec { config, ..with_seeds(9, &[]) });
    sim.run_for(seconds(3));
    let silent = DiscoveryError::PeersSilent(vec![place(9).address()]);
    assert_eq!(sim.node(node).discovery().error(), Some(silent));
    sim.faults().crash(foreigner);
    let seed = sim.start(with_seeds(9, &[]));
    assert!(sim.run_until(seconds(5), |sim| sim.node(node).discovery().error().is_none()));
    sim.faults().crash(seed);
    sim.run_for(seconds(20));
    assert_eq!(sim.node(node).discovery().error(), None);
}

#[test]
fn a_seed_answers_itself_unless_other_seeds_may_know_more() {
    let mut sim = Sim::new(1);
    let [only, first] = [sim.start(with_seeds(1, &[1])), sim.start(with_seeds(2, &[2, 9]))];
    sim.run_for(seconds(1));
    assert_eq!(sim.node(only).discovery().error(), None);
    let silent = DiscoveryError::PeersSilent(vec![place(9).address()]);
    assert_eq!(sim.node(first).discovery().error(), Some(silent));
    let caller = sim.start(with_seeds(3, &[2, 9]));
    sim.run_for(millis(10));
    assert_eq!([first, caller].map(|node| sim.node(node).discovery().error()), [None, None]);
}
