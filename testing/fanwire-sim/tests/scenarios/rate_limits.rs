//! Rate limits. The checkers hold every run below them; these see that they are reached evenly.

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Pace, Route, Time};
use fanwire_sim::{Consumer, Datagram, NodeSpec, Placement, Sim, millis};

use crate::fixture::{FULL, Fixture, MEGABIT, data, delivered_and_lost, multicast_data};

fn limited() -> Config {
    Config { data_limit: Some(100 * MEGABIT), repair_limit: 50 * MEGABIT, ..Config::default() }
}

/// The least and most Mbit/s in any one of 100 milliseconds.
fn spread(fixture: &Fixture, from: Time, counts: impl Fn(&Datagram) -> bool) -> (usize, usize) {
    let mut bytes = [0; 100];
    for datagram in fixture.sim.recorded().iter().filter(|d| d.sent_at >= from && counts(d)) {
        if let Some(sum) = bytes.get_mut((datagram.sent_at - from).as_millis() as usize) {
            *sum += datagram.bytes.len();
        }
    }
    bytes.sort_unstable();
    (bytes[0] / 125, bytes[99] / 125)
}

#[test]
fn data_and_repairs_each_flow_evenly_at_their_own_limit() {
    let mut fixture = Fixture::new(Config { pace: Pace::Source, ..limited() }, &[Consumer::PROMPT]);
    fixture
        .sim
        .faults()
        .intercept(|hop| multicast_data(&hop.datagram).is_none_or(|d| d.number % 10 == 0));
    let from = fixture.sim.now() + millis(20);
    fixture.publish(2000, FULL);
    fixture.sim.run_until_caught_up();
    let new = spread(&fixture, from, |datagram| multicast_data(datagram).is_some());
    let repairs =
        spread(&fixture, from, |d| matches!(d.route, Route::Unicast(_)) && data(d).is_some());
    println!("Mbit/s in each millisecond: data {new:?}, repairs {repairs:?}");
    assert!(new.0 >= 65 && new.1 <= 135 && repairs.0 >= 30 && repairs.1 <= 75);
}

#[test]
fn lanes_share_the_data_limit_equally() {
    let mut fixture = Fixture::new(limited(), &[Consumer::PROMPT]);
    let mut streams = vec![(fixture.subscriptions[0], fixture.topic)];
    for name in ["u", "v"] {
        let (node, topic) =
            (fixture.sim.start(limited()), fixture.sim.topic(fixture.publisher, name));
        streams.push((fixture.sim.subscribe(node, &[name]), topic));
        fixture.sim.wait_for_subscribers(topic, 1);
    }
    for _ in 0..2000 {
        streams.iter().for_each(|&(_, topic)| fixture.sim.publish(topic, [FULL]));
    }
    fixture.sim.run_for(millis(200));
    let counts: Vec<_> =
        streams.iter().map(|&(key, t)| delivered_and_lost(&fixture.sim, key, t).0).collect();
    println!("messages on each lane: {counts:?}");
    assert!(counts.iter().all(|count| (550..630).contains(count)));
}

#[test]
fn lanes_share_the_repair_limit_equally() {
    let config = Config { pace: Pace::Source, repair_limit: 10 * MEGABIT, ..Config::default() };
    let mut fixture = Fixture::new(config.clone(), &[Consumer::PROMPT]);
    let other = fixture.sim.topic(fixture.publisher, "u");
    fixture.nodes.push(fixture.sim.start(config));
    fixture.sim.subscribe(fixture.nodes[1], &["u"]);
    fixture.sim.wait_for_subscribers(other, 1);
    fixture.set_loss(0, 0.5);
    fixture.set_loss(1, 0.2);
    for _ in 0..500 {
        fixture.sim.publish(other, [FULL; 5]);
        fixture.publish(5, FULL);
        fixture.sim.run_for(millis(1));
    }
    let repairs = [0, 1].map(|subscriber| fixture.stats(subscriber).repair_packets);
    println!("repairs on each lane: {repairs:?}");
    assert!(repairs.iter().all(|count| (190..240).contains(count)));
}

fn without_rings(port: u16, host_only: bool) -> NodeSpec {
    let config = Config { shares_memory: false, ..limited() };
    NodeSpec { place: Some(Placement { host: 1, port, host_only }), ..config.into() }
}

#[test]
fn copies_for_unicast_subscribers_do_not_multiply_the_burst() {
    let mut sim = Sim::new(1);
    let mut start = |port, host_only| sim.start(without_rings(port, host_only));
    let (publisher, nodes) = (start(1, false), [2, 3, 4].map(|port| start(port, true)));
    let topic = sim.topic(publisher, "t");
    let subscriptions = nodes.map(|node| sim.subscribe(node, &["t"]));
    sim.run_for(millis(100));
    sim.publish(topic, [FULL; 100]);
    sim.run_until_caught_up();
    assert_eq!(subscriptions.map(|key| delivered_and_lost(&sim, key, topic)), [(100, 0); 3]);
    assert_eq!(sim.counters(nodes[0]).delivered_unicast, 100);
}

#[test]
fn a_unicast_subscriber_that_leaves_a_lane_and_returns_is_sent_one_copy() {
    let mut sim = Sim::new(1);
    let mut start = |port, host_only| sim.start(without_rings(port, host_only));
    let (publisher, stayer, node) = (start(1, false), start(2, false), start(3, true));
    let topic = sim.topic(publisher, "t");
    sim.subscribe(stayer, &["t"]);
    sim.subscribe(node, &["other"]);
    let first = sim.subscribe(node, &["t"]);
    sim.run_for(millis(100));
    // The publisher does not hear that the node has left the lane.
    sim.faults().intercept(|hop| !matches!(hop.datagram.packet(), Some(Packet::Status(_))));
    sim.subscription(first).unsubscribe();
    sim.run_for(millis(5));
    sim.subscribe(node, &["t"]);
    sim.run_for(millis(5));
    sim.record();
    sim.publish(topic, [10]);
    sim.run_for(millis(1) / 10);
    assert_eq!(sim.recorded().iter().filter_map(data).count(), 2, "one to the group, one to it");
}
