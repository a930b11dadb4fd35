//! What discovery costs when there are many nodes and topics.

use std::time::Duration;

use fanwire_proto::Config;
use fanwire_sim::{Sim, SubscriptionKey, TopicKey, seconds};

use crate::fixture::delivered_and_lost;

const NODES: usize = 100;
const TOPICS_EACH: usize = 100;

/// A node with topics of its own, and a subscription to those of its neighbour.
fn start(sim: &mut Sim, index: usize) -> (Vec<TopicKey>, SubscriptionKey) {
    let node = sim.start(Config::default());
    let topics = (0..TOPICS_EACH).map(|n| sim.topic(node, &format!("node{index}.topic{n}")));
    (topics.collect(), sim.subscribe(node, &[&format!("node{}.*", (index + 1) % NODES)]))
}

/// The packets that all nodes send in that time, and their bytes.
fn cost(sim: &mut Sim, time: Duration, what: &str) -> (usize, usize) {
    sim.record();
    sim.run_for(time);
    let packets = sim.recorded().len();
    let bytes = sim.recorded().iter().map(|datagram| datagram.bytes.len()).sum();
    println!("{what}: {packets} packets and {bytes} bytes in {time:?}");
    (packets, bytes)
}

#[test]
fn a_hundred_nodes_with_ten_thousand_topics_keep_to_the_discovery_budget() {
    let mut sim = Sim::new(1);
    let crowd: Vec<_> = (0..NODES).map(|index| start(&mut sim, index)).collect();
    let (packets, bytes) = cost(&mut sim, seconds(3), "all start at once");
    assert!(packets <= 20 * NODES * NODES && bytes <= 2000 * NODES * NODES);
    assert!(crowd.iter().flat_map(|(topics, _)| topics).all(|&t| sim.subscribers(t) == 1));

    let (packets, bytes) = cost(&mut sim, seconds(5), "idle");
    assert!(packets <= 5 * NODES && bytes <= 100 * packets);

    let (_, subscription) = start(&mut sim, NODES);
    let (packets, bytes) = cost(&mut sim, seconds(1), "one more starts");
    assert!(packets <= 25 * NODES && bytes <= 2500 * NODES);
    assert!(
        crowd[1].0.iter().all(|&topic| delivered_and_lost(&sim, subscription, topic) == (0, 0))
    );

    // Names travel only to a node that wants them.
    let node = sim.start(Config::default());
    let everything = sim.subscribe(node, &["**"]);
    let (packets, bytes) = cost(&mut sim, seconds(1), "one starts that wants every topic");
    assert!(packets <= 25 * NODES && bytes <= 2500 * NODES + 30 * NODES * TOPICS_EACH);
    let mut topics = crowd.iter().flat_map(|(topics, _)| topics);
    assert!(topics.all(|&topic| delivered_and_lost(&sim, everything, topic) == (0, 0)));
}
