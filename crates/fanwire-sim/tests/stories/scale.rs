//! Large messages, and long lists.

use fanwire_proto::Config;
use fanwire_proto::wire::Packet;
use fanwire_sim::{Reader, Weather};

use crate::stage::{Stage, tally};

#[test]
fn a_message_of_sixteen_mebibytes_arrives_whole_under_loss() {
    let mut stage = Stage::with_subscribers(2);
    stage.sim.set_weather(Weather { reordering: 0.02, ..Weather::losing(0.05) });
    stage.sim.publish(stage.topic, [0, 16 << 20, 1]);
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(0).delivered, stage.stream(1).delivered), (3, 3));
}

#[test]
fn messages_of_every_length_around_the_datagram_arrive_whole() {
    let mut stage = Stage::new(Config { datagram: 548, ..Config::default() }, &[Reader::default()]);
    stage.sim.publish(stage.topic, 0..1200);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).delivered, 1200);
}

#[test]
fn thousands_of_patterns_reach_the_publisher_under_loss() {
    let mut stage = Stage::with_subscribers(1);
    let sim = &mut stage.sim;
    let names: Vec<_> = (0..5000).map(|index| format!("prices.XNAS.{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let topics: Vec<_> = names.iter().step_by(10).map(|n| sim.topic(stage.publisher, n)).collect();
    sim.set_weather(Weather::losing(0.2));
    let subscription = sim.subscribe(stage.nodes[0], &names);
    sim.wait_for_subscribers(topics[0], 1);
    topics.iter().for_each(|&topic| sim.publish(topic, [10]));
    sim.run_until_caught_up();
    assert!(topics.iter().all(|&topic| tally(sim, subscription, topic) == (1, 0)));
    let mut packets = sim.recorded().iter().filter_map(|datagram| datagram.packet());
    assert!(packets.any(|packet| matches!(packet, Packet::Subscribe(ask) if ask.page > 50)));
}
