//! Multicast that stops, returns, or passes only one way.

use fanwire_proto::{Config, EndReason, Incident, Pace, Transport};
use fanwire_sim::{Machine, Multicast, Reader, Sim, Weather, millis, seconds};

use crate::stage::{FULL, Stage, reported, using};

#[test]
fn auto_moves_to_unicast_within_300_ms_loses_nothing_and_moves_back() {
    for pace in [Pace::Slowest, Pace::Source] {
        let mut stage = Stage::new(Config { pace, ..Config::default() }, &[Reader::PROMPT; 2]);
        let (publisher, node) = (stage.publisher, stage.nodes[0]);
        stage.publish_steadily(100, millis(1));
        stage.sim.stop_multicast(publisher, node, seconds(1));
        let began = stage.sim.now();
        while stage.sim.counters(node).multicast_failures == 0 {
            stage.publish_steadily(1, millis(1));
            assert!(stage.sim.now() - began <= millis(300));
        }
        let (took, delay) = (stage.sim.now() - began, stage.stream(0).longest_delay);
        println!("{pace:?}: by unicast after {took:?}; no message took longer than {delay:?}");
        stage.publish_steadily(10, millis(1));
        let (before, repairs) = (stage.ways(0), stage.sent().repair_packets_sent);
        stage.publish_steadily(500, millis(1));
        assert_eq!(
            (stage.ways(0)[1], stage.sent().repair_packets_sent),
            (before[1] + 500, repairs)
        );
        assert_eq!(reported!(stage.sim, node, Incident::MulticastLost { falls_back: true, .. }), 1);
        assert_eq!(reported!(stage.sim, publisher, Incident::MulticastUnheard { .. }), 1);

        stage.publish_steadily(2400, millis(1));
        assert_eq!(reported!(stage.sim, node, Incident::MulticastBack { .. }), 1);
        let sent = stage.sent().data_packets_sent;
        stage.publish_steadily(100, millis(1));
        assert_eq!(stage.sent().data_packets_sent, sent + 100);
        assert_eq!(stage.ways(1)[1], 0);
        assert_eq!(reported!(stage.sim, publisher, Incident::Crybaby { .. }), 0);
        stage.sim.finish();
        assert_eq!(stage.stream(0).lost(), 0);
    }
}

#[test]
fn a_node_that_insists_on_multicast_says_that_it_has_stopped_and_finishes() {
    let mut stage = Stage::new(using(Transport::Multicast), &[Reader::PROMPT]);
    let (publisher, node, began) = (stage.publisher, stage.nodes[0], stage.sim.now());
    stage.sim.stop_multicast(publisher, node, seconds(1000));
    stage.publish(2000, FULL);
    stage.sim.run_until_caught_up();
    // The budget for repairs allows 17,000 a second.
    println!("2000 packets took {:?}", stage.sim.now() - began);
    assert!(stage.sim.now() - began < millis(500));
    assert_eq!(reported!(stage.sim, node, Incident::MulticastLost { falls_back: false, .. }), 1);
    stage.sim.close(publisher);
    assert_eq!(stage.sim.run_until_stopped(publisher), []);
    assert_eq!((stage.stream(0).delivered, stage.stream(0).ended), (2000, Some(EndReason::Closed)));
}

#[test]
fn half_of_all_packets_lost_at_random_is_no_failure_of_multicast() {
    let mut stage = Stage::with_subscribers(4);
    stage.sim.set_weather(Weather::losing(0.5));
    for interval in [millis(1), millis(30), millis(300)] {
        stage.publish_steadily(500, interval);
    }
    stage.sim.run_until_caught_up();
    assert!((0..4).all(|subscriber| stage.ways(subscriber) == [1500, 0, 0, 0]));
}

#[test]
fn multicast_in_one_direction_is_enough_to_meet() {
    for way in [Multicast::Inward, Multicast::Outward] {
        for seed in 0..20 {
            let mut sim = Sim::new(seed);
            sim.set_weather(Weather::losing(0.5));
            let publisher = sim.start(Machine { multicast: way, ..Config::default().into() });
            let (topic, node) = (sim.topic(publisher, "t"), sim.start(Config::default()));
            sim.subscribe(node, &["t"]);
            sim.run_for(millis(20));
            sim.heal();
            sim.wait_for_subscribers(topic, 1);
            sim.publish(topic, [FULL; 10]);
            sim.finish();
        }
    }
}
