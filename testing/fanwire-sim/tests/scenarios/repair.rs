//! Finding lost packets, asking for them, and sending them again.

use std::collections::BTreeMap;

use fanwire_proto::Config;
use fanwire_proto::wire::Packet;
use fanwire_sim::{Consumer, NetworkConditions, NodeSpec, Sim, micros, millis, seconds};

use crate::fixture::{Fixture, carries_message, delivered_and_lost, is, multicast_data};

#[test]
fn a_heartbeat_reveals_a_lost_final_message() {
    let mut fixture = Fixture::with_subscribers(2);
    let unlucky = fixture.nodes[0];
    fixture.sim.faults().drop_next(1, move |hop| hop.to == unlucky && carries_message(hop, 3));
    for _ in 0..3 {
        fixture.publish(1, 10);
        fixture.sim.run_for(micros(100));
    }
    assert_eq!(fixture.stream(0).delivered, 2);
    fixture.sim.run_for(millis(1));
    assert_eq!(fixture.stream(0).delivered, 3);
    assert_eq!((fixture.naks_sent(0), fixture.naks_sent(1)), (1, 0));
}

#[test]
fn the_next_heartbeat_serves_when_the_first_is_lost_too() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    fixture.sim.faults().drop_next(1, |hop| is!(hop, Packet::Heartbeat(_)));
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(2));
    assert_eq!(fixture.stream(0).delivered, 0);
    fixture.sim.run_for(millis(1));
    assert_eq!(fixture.stream(0).delivered, 1);
}

#[test]
fn one_nak_names_every_gap() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().intercept(|hop| {
        !multicast_data(&hop.datagram).is_some_and(|data| [1, 2, 5, 8].contains(&data.number))
    });
    fixture.publish(12, 1400);
    fixture.sim.run_until_caught_up();
    let naks = fixture.sim.recorded().iter().filter_map(|datagram| match datagram.packet() {
        Some(Packet::Nak(nak)) => Some(nak.ranges.iter().collect::<Vec<_>>()),
        _ => None,
    });
    assert_eq!(naks.collect::<Vec<_>>(), [[1..3, 5..6, 8..9]]);
    assert_eq!(fixture.sim.counters(fixture.publisher).repair_packets_sent, 4);
}

/// The repairs, and those of them that were multicast, when so many of four lose one packet.
fn repairs_for(losers: usize) -> (u64, u64) {
    let mut fixture = Fixture::with_subscribers(4);
    fixture.sim.faults().drop_next(losers, |hop| carries_message(hop, 1));
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    let counters = fixture.sim.counters(fixture.publisher);
    (counters.repair_packets_sent, counters.multicast_repair_packets_sent)
}

#[test]
fn a_lone_requester_is_repaired_by_unicast() {
    assert_eq!(repairs_for(1), (1, 0));
}

#[test]
fn several_requesters_share_a_multicast_repair() {
    let (repairs, multicast) = repairs_for(4);
    assert_eq!(multicast, 1);
    assert!(repairs <= 2, "{repairs}");
}

fn naks_of_two_hundred_for_one_packet(seed: u64) -> u64 {
    let mut fixture = Fixture::on(Sim::new(seed), Config::default(), &[Consumer::PROMPT; 200]);
    fixture.sim.faults().drop_next(200, |hop| carries_message(hop, 1));
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    (0..200).map(|subscriber| fixture.naks_sent(subscriber)).sum()
}

#[test]
fn two_hundred_that_lose_the_same_packet_send_fewer_than_ten_naks() {
    let naks = naks_of_two_hundred_for_one_packet(1);
    println!("{naks} NAKs");
    assert!((1..10).contains(&naks), "{naks}");
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_send_fewer_than_ten_naks_whatever_the_seed() {
    let mut seeds_by_naks = BTreeMap::<u64, u32>::new();
    for seed in 0..100 {
        *seeds_by_naks.entry(naks_of_two_hundred_for_one_packet(seed)).or_default() += 1;
    }
    println!("seeds for each count of NAKs: {seeds_by_naks:?}");
    assert!(seeds_by_naks.keys().all(|naks| (1..10).contains(naks)));
}

#[test]
fn a_stream_is_exact_when_a_third_of_all_packets_are_lost() {
    let mut fixture = Fixture::with_subscribers(3);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.33));
    fixture.publish(5000, 500);
    fixture.sim.run_until_caught_up();
    assert!((0..3).all(|subscriber| fixture.stream(subscriber).delivered == 5000));
    fixture.sim.finish();
}

#[test]
fn credit_keeps_a_burst_within_the_socket_of_a_subscriber_that_wakes_late() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(Config::default());
    let node = sim.start(NodeSpec { wake_latency: millis(5), ..Config::default().into() });
    let (topic, subscription) = (sim.topic(publisher, "t"), sim.subscribe(node, &["t"]));
    sim.wait_for_subscribers(topic, 1);
    sim.publish(topic, vec![1400; 5000]);
    sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (5000, 0));
    assert_eq!(sim.totals().get("sockets: overflowed"), 0);
}

#[test]
fn large_datagrams_sent_before_the_first_report_fit_the_socket() {
    let mut sim = Sim::new(1);
    let config = Config { datagram: 32_000, ..Config::default() };
    let (publisher, node) = (sim.start(config.clone()), sim.start(config));
    let (topic, subscription) = (sim.topic(publisher, "t"), sim.subscribe(node, &["t"]));
    sim.faults().intercept(|hop| !is!(hop, Packet::Status(_)));
    sim.run_for(millis(100));
    sim.faults().pause(node, millis(1));
    sim.publish(topic, [1 << 20]);
    sim.run_for(millis(1));
    sim.faults().stop_intercepting();
    sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (1, 0));
    assert_eq!(sim.totals().get("sockets: overflowed"), 0);
}

#[test]
fn credit_is_taken_back_when_a_second_lane_must_share_the_socket() {
    let mut fixture = Fixture::with_subscribers(2);
    let (sim, node) = (&mut fixture.sim, fixture.nodes[0]);
    let second = sim.topic(fixture.publisher, "second");
    sim.subscribe(node, &["second"]);
    sim.wait_for_subscribers(second, 1);
    sim.run_for(millis(10));
    sim.faults().pause(node, millis(5));
    sim.publish(fixture.topic, vec![1400; 200]);
    sim.publish(second, vec![1400; 200]);
    sim.run_until_caught_up();
    assert_eq!(sim.totals().get("sockets: overflowed"), 0);
}

#[test]
fn duplicated_packets_do_not_slow_the_next_repair() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().drop_next(100, |hop| multicast_data(&hop.datagram).is_some());
    fixture.sim.faults().set_conditions(NetworkConditions {
        duplication: 1.0,
        duplicate_delay: millis(5),
        ..NetworkConditions::default()
    });
    fixture.publish(100, 1400);
    fixture.sim.run_for(millis(100));
    fixture.sim.faults().heal();
    fixture.sim.faults().drop_next(3, |hop| carries_message(hop, 101));
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(5));
    assert_eq!(fixture.stream(0).delivered, 101);
}

#[test]
fn a_handshake_with_a_paused_publisher_does_not_put_repairs_off_for_seconds() {
    let mut fixture = Fixture::with_subscribers(7);
    let node = fixture.sim.start(Config::default());
    fixture.sim.run_for(seconds(2));
    fixture.sim.faults().pause(fixture.publisher, millis(600));
    fixture.subscriptions.push(fixture.sim.subscribe(node, &["t"]));
    // Only the new node's first Subscribe gets through, so that gives its round trip.
    fixture.sim.run_for(micros(100));
    fixture.sim.faults().partition_one_way(node, fixture.publisher, millis(599));
    fixture.sim.wait_for_subscribers(fixture.topic, 8);
    fixture.sim.faults().drop_next(1, move |hop| hop.to == node && carries_message(hop, 1));
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(210));
    assert_eq!(fixture.stream(7).delivered, 1);
}

#[test]
fn the_nak_backoff_of_a_large_group_ends_well_within_a_short_max_stall() {
    let mut sim = Sim::new(1);
    // Sixteen round trips are longer than `max-stall`.
    sim.faults().set_conditions(NetworkConditions { delay: millis(5), ..Default::default() });
    let config = Config { max_stall: Some(millis(100)), ..Config::default() };
    let mut fixture = Fixture::on(sim, config, &[Consumer::PROMPT; 10]);
    let unlucky = fixture.nodes[0];
    fixture.sim.faults().drop_next(1, move |hop| hop.to == unlucky && carries_message(hop, 1));
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, fixture.sent().subscribers_left_behind), (1, 0));
}
