//! Multicast that stops, returns, or passes only one way.

use fanwire_proto::{Config, EndReason, Notice, Pace, Transport};
use fanwire_sim::{Consumer, Multicast, NetworkConditions, NodeSpec, Sim, millis, seconds};

use crate::fixture::{FULL, Fixture, reported, using};

#[test]
fn auto_moves_to_unicast_within_300_ms_loses_nothing_and_moves_back() {
    for pace in [Pace::Slowest, Pace::Source] {
        let mut fixture =
            Fixture::new(Config { pace, ..Config::default() }, &[Consumer::PROMPT; 2]);
        let (publisher, node) = (fixture.publisher, fixture.nodes[0]);
        fixture.publish_steadily(100, millis(1));
        fixture.sim.faults().stop_multicast(publisher, node, seconds(1));
        let began = fixture.sim.now();
        while fixture.sim.counters(node).multicast_failures == 0 {
            fixture.publish_steadily(1, millis(1));
            assert!(fixture.sim.now() - began <= millis(300));
        }
        let (took, delay) = (fixture.sim.now() - began, fixture.stream(0).longest_delay);
        println!("{pace:?}: by unicast after {took:?}; no message took longer than {delay:?}");
        fixture.publish_steadily(10, millis(1));
        let (before, repairs) = (fixture.by_transport(0), fixture.sent().repair_packets_sent);
        fixture.publish_steadily(500, millis(1));
        assert_eq!(
            (fixture.by_transport(0)[1], fixture.sent().repair_packets_sent),
            (before[1] + 500, repairs)
        );
        assert_eq!(reported!(fixture.sim, node, Notice::MulticastLost { falls_back: true, .. }), 1);
        assert_eq!(reported!(fixture.sim, publisher, Notice::MulticastUnheard { .. }), 1);

        fixture.publish_steadily(2400, millis(1));
        assert_eq!(reported!(fixture.sim, node, Notice::MulticastBack { .. }), 1);
        let sent = fixture.sent().data_packets_sent;
        fixture.publish_steadily(100, millis(1));
        assert_eq!(fixture.sent().data_packets_sent, sent + 100);
        assert_eq!(fixture.by_transport(1)[1], 0);
        assert_eq!(reported!(fixture.sim, publisher, Notice::Crybaby { .. }), 0);
        fixture.sim.finish();
        assert_eq!(fixture.stream(0).lost(), 0);
    }
}

#[test]
fn a_node_that_insists_on_multicast_says_that_it_has_stopped_and_finishes() {
    let mut fixture = Fixture::new(using(Transport::Multicast), &[Consumer::PROMPT]);
    let (publisher, node, began) = (fixture.publisher, fixture.nodes[0], fixture.sim.now());
    fixture.sim.faults().stop_multicast(publisher, node, seconds(1000));
    fixture.publish(2000, FULL);
    fixture.sim.run_until_caught_up();
    // The budget for repairs allows 17,000 a second.
    println!("2000 packets took {:?}", fixture.sim.now() - began);
    assert!(fixture.sim.now() - began < millis(500));
    assert_eq!(reported!(fixture.sim, node, Notice::MulticastLost { falls_back: false, .. }), 1);
    fixture.sim.close(publisher);
    assert_eq!(fixture.sim.run_until_stopped(publisher), []);
    assert_eq!(
        (fixture.stream(0).delivered, fixture.stream(0).ended),
        (2000, Some(EndReason::Closed))
    );
}

#[test]
fn half_of_all_packets_lost_at_random_is_no_failure_of_multicast() {
    let mut fixture = Fixture::with_subscribers(4);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.5));
    for interval in [millis(1), millis(30), millis(300)] {
        fixture.publish_steadily(500, interval);
    }
    fixture.sim.run_until_caught_up();
    assert!((0..4).all(|subscriber| fixture.by_transport(subscriber) == [1500, 0, 0, 0]));
}

#[test]
fn multicast_in_one_direction_is_enough_to_meet() {
    for way in [Multicast::Inward, Multicast::Outward] {
        for seed in 0..20 {
            let mut sim = Sim::new(seed);
            sim.faults().set_conditions(NetworkConditions::with_loss(0.5));
            let publisher = sim.start(NodeSpec { multicast: way, ..Config::default().into() });
            let (topic, node) = (sim.topic(publisher, "t"), sim.start(Config::default()));
            sim.subscribe(node, &["t"]);
            sim.run_for(millis(20));
            sim.faults().heal();
            sim.wait_for_subscribers(topic, 1);
            sim.publish(topic, [FULL; 10]);
            sim.finish();
        }
    }
}
