//! Large messages, and long lists.

use fanwire_proto::Config;
use fanwire_proto::wire::Packet;
use fanwire_sim::{Consumer, NetworkConditions, Sim, millis};

use crate::fixture::{Fixture, delivered_and_lost};

#[test]
fn a_message_of_sixteen_mebibytes_arrives_whole_under_loss() {
    let mut fixture = Fixture::with_subscribers(2);
    fixture.sim.faults().set_conditions(NetworkConditions {
        reordering: 0.02,
        ..NetworkConditions::with_loss(0.05)
    });
    fixture.sim.publish(fixture.topic, [0, 16 << 20, 1]);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, fixture.stream(1).delivered), (3, 3));
}

#[test]
fn messages_of_every_length_around_the_datagram_arrive_whole() {
    let mut fixture =
        Fixture::new(Config { datagram: 548, ..Config::default() }, &[Consumer::default()]);
    fixture.sim.publish(fixture.topic, 0..1200);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).delivered, 1200);
}

#[test]
fn thousands_of_patterns_reach_the_publisher_under_loss() {
    let mut fixture = Fixture::with_subscribers(1);
    let sim = &mut fixture.sim;
    let names: Vec<_> = (0..5000).map(|index| format!("prices.XNAS.{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let topics: Vec<_> =
        names.iter().step_by(10).map(|n| sim.topic(fixture.publisher, n)).collect();
    sim.faults().set_conditions(NetworkConditions::with_loss(0.2));
    let subscription = sim.subscribe(fixture.nodes[0], &names);
    sim.wait_for_subscribers(topics[0], 1);
    topics.iter().for_each(|&topic| sim.publish(topic, [10]));
    sim.run_until_caught_up();
    assert!(topics.iter().all(|&topic| delivered_and_lost(sim, subscription, topic) == (1, 0)));
    let mut packets = sim.recorded().iter().filter_map(|datagram| datagram.packet());
    assert!(packets.any(|packet| matches!(packet, Packet::Subscribe(ask) if ask.page > 50)));
}

#[test]
fn subscribers_that_begin_large_messages_in_opposite_orders_do_not_deadlock() {
    let mut sim = Sim::new(1);
    let publishers = [(); 2].map(|()| sim.start(Config::default()));
    let topics = publishers.map(|node| sim.topic(node, "t"));
    let nodes = [(); 2].map(|()| sim.start(Config { memory: 4 << 20, ..Config::default() }));
    let subscriptions = nodes.map(|node| sim.subscribe(node, &["t"]));
    sim.run_for(millis(100));
    // Each has room for one message, begins a different one, and holds the other's publisher back.
    for index in 0..2 {
        sim.faults().partition_one_way(publishers[index], nodes[index], millis(1));
        sim.publish(topics[index], [4 << 20]);
    }
    sim.run_until_caught_up();
    for key in subscriptions {
        assert_eq!(topics.map(|topic| delivered_and_lost(&sim, key, topic)), [(1, 0); 2]);
    }
}
