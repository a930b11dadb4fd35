//! Which topics share a lane, and how they move.

use std::collections::BTreeSet;

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, LaneId};
use fanwire_sim::{Consumer, NetworkConditions, Sim, micros, millis};

use crate::fixture::{Fixture, SHORT_QUEUE, delivered_and_lost, multicast_data};

/// The lanes that have carried messages since the recording began.
fn lanes_used(sim: &Sim) -> BTreeSet<LaneId> {
    let packets = sim.recorded().iter().filter_map(multicast_data);
    let with_messages = packets.filter(|data| { data.frames }.any(|f| matches!(f, Frame::Run(_))));
    with_messages.map(|data| data.lane).collect()
}

#[test]
fn topics_with_the_same_subscribers_share_a_lane_and_its_datagrams() {
    let mut fixture = Fixture::with_subscribers(2);
    let sim = &mut fixture.sim;
    let topics: Vec<_> = (0..20).map(|n| sim.topic(fixture.publisher, &format!("p.{n}"))).collect();
    let subscriptions = [0, 1].map(|index| sim.subscribe(fixture.nodes[index], &["p.*"]));
    sim.run_for(millis(100));
    sim.record();
    topics.iter().for_each(|&topic| sim.publish(topic, [10]));
    sim.run_until_caught_up();
    assert_eq!(sim.recorded().iter().filter_map(multicast_data).count(), 1);
    assert_eq!(subscriptions.map(|key| delivered_and_lost(sim, key, topics[19])), [(1, 0); 2]);
    assert_eq!(sim.groups_joined(fixture.nodes[0]), 2, "one group is for the topic t");
}

#[test]
fn a_subscription_moves_between_lanes_in_mid_stream_under_loss() {
    let mut fixture = Fixture::with_subscribers(2);
    let sim = &mut fixture.sim;
    let mover = sim.topic(fixture.publisher, "mover");
    sim.topic(fixture.publisher, "other");
    let subscriptions = [0, 1].map(|index| sim.subscribe(fixture.nodes[index], &["mover"]));
    sim.wait_for_subscribers(mover, 2);
    sim.faults().set_conditions(NetworkConditions {
        reordering: 0.1,
        duplication: 0.05,
        ..NetworkConditions::with_loss(0.15)
    });
    for step in 0..1000 {
        // The two share a lane whenever they want the same topics.
        match step % 100 {
            25 => sim.subscription(subscriptions[1]).add_patterns(&["other"]),
            75 => sim.subscription(subscriptions[1]).remove_patterns(&["other"]),
            _ => {}
        }
        sim.publish(mover, [100, 3000]);
        sim.run_for(micros(200));
    }
    sim.run_until_caught_up();
    assert_eq!(subscriptions.map(|key| delivered_and_lost(sim, key, mover)), [(2000, 0); 2]);
    assert!(lanes_used(sim).len() > 5, "{:?}", lanes_used(sim));
    sim.finish();
}

#[test]
fn beyond_max_lanes_subscribers_share_lanes_and_skip_what_they_do_not_want() {
    let config = Config { max_lanes: 3, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default(); 8]);
    let sim = &mut fixture.sim;
    let mut streams = Vec::new();
    for (index, &node) in fixture.nodes.iter().enumerate() {
        let name = format!("own.{index}");
        streams.push((sim.subscribe(node, &[&name]), sim.topic(fixture.publisher, &name)));
    }
    sim.run_for(millis(100));
    sim.faults().set_conditions(NetworkConditions::with_loss(0.1));
    fixture.subscriptions.iter().for_each(|&key| streams.push((key, fixture.topic)));
    streams[..9].iter().for_each(|&(_, topic)| sim.publish(topic, vec![500; 50]));
    sim.run_until_caught_up();
    assert!(streams.iter().all(|&(key, topic)| delivered_and_lost(sim, key, topic) == (50, 0)));
    assert_eq!(lanes_used(sim).len(), 3);
}

#[test]
fn a_thousand_resubscriptions_beside_a_live_topic_leave_both_flowing() {
    let mut fixture = Fixture::with_subscribers(2);
    let (sim, node) = (&mut fixture.sim, fixture.nodes[0]);
    let other = sim.topic(fixture.publisher, "other");
    sim.faults().set_conditions(NetworkConditions::with_loss(0.05));
    let mut transient = sim.subscribe(node, &["other"]);
    for cycle in 0..1000 {
        sim.subscription(transient).unsubscribe();
        sim.run_for(micros(cycle % 7 * 50));
        transient = sim.subscribe(node, &["other"]);
        sim.publish(fixture.topic, [100]);
        sim.publish(other, [100]);
        sim.run_for(micros(cycle % 5 * 100));
    }
    sim.run_until_caught_up();
    sim.publish(other, [100]);
    sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(sim, fixture.subscriptions[0], fixture.topic), (1000, 0));
    assert!(matches!(delivered_and_lost(sim, transient, other), (1.., 0)));
    sim.finish();
}

#[test]
fn a_subscriber_that_waits_at_a_barrier_is_not_blamed_for_a_lane_that_it_is_leaving() {
    let config = Config { max_stall: Some(millis(200)), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default()]);
    let (sim, node) = (&mut fixture.sim, fixture.nodes[0]);
    // A second lane, behind that of `t`, on which the node is a second behind.
    let slow = sim.topic(fixture.publisher, "slow");
    sim.subscribe(fixture.publisher, &["slow"]);
    let subscription = sim.subscribe_as(
        node,
        &["slow"],
        Consumer { time_per_delivery: millis(10), ..SHORT_QUEUE },
    );
    sim.wait_for_subscribers(slow, 2);
    sim.publish(slow, vec![1400; 100]);
    sim.run_for(millis(10));
    sim.subscription(fixture.subscriptions[0]).unsubscribe();
    sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(sim, subscription, slow), (100, 0));
    assert_eq!(sim.notices(fixture.publisher), []);
}
