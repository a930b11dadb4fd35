//! Two networks: every packet on both, and either may fail.

use std::time::Duration;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Counters, Network, Notice, Repair, Transport};
use fanwire_sim::{
    Consumer, Lan, Multicast, NetworkConditions, NodeSpec, Placement, SendReason, Sim,
};
use fanwire_sim::{micros, millis, seconds};

use crate::fixture::{FULL, Fixture, carries_message, delivered_and_lost, reported, using};

const UDP: [Option<Transport>; 3] = [None, Some(Transport::Multicast), Some(Transport::Unicast)];

fn on_both(transport: Option<Transport>) -> NodeSpec {
    NodeSpec {
        redundant_lan: Some(Lan::Second),
        ..Config { transport, ..Config::default() }.into()
    }
}

fn delayed(delay: Duration) -> NetworkConditions {
    NetworkConditions { delay, ..NetworkConditions::default() }
}

/// A publisher and two subscribers. The second subscriber has the first LAN as its network B.
fn fixture(transport: Option<Transport>, second_delay: Duration) -> Fixture {
    fixture_with(Config { transport, ..Config::default() }, second_delay)
}

fn fixture_with(config: Config, second_delay: Duration) -> Fixture {
    let mut sim = Sim::new(1);
    sim.faults().set_lan_conditions(Lan::Second, delayed(second_delay));
    let spec = |index| NodeSpec {
        redundant_lan: Some(if index == 2 { Lan::First } else { Lan::Second }),
        caller_driven: index == 1,
        ..config.clone().into()
    };
    Fixture::with_specs(sim, spec, &[Consumer::PROMPT; 2])
}

fn fail_lan(fixture: &mut Fixture, lan: Lan, length: Duration) {
    for &node in &fixture.nodes {
        fixture.sim.faults().fail_lan(lan, fixture.publisher, node, length);
    }
}

fn got(fixture: &Fixture, subscriber: usize) -> &Counters {
    fixture.sim.counters(fixture.nodes[subscriber])
}

#[track_caller]
fn assert_whole_without_repair(fixture: &mut Fixture) {
    fixture.sim.run_until_caught_up();
    let published = fixture.sim.published(fixture.topic);
    for (index, &subscription) in fixture.subscriptions.iter().enumerate() {
        assert_eq!(delivered_and_lost(&fixture.sim, subscription, fixture.topic), (published, 0));
        let got = got(fixture, index);
        assert_eq!(
            (got.naks_sent, got.duplicate_packets_received, got.multicast_failures),
            (0, 0, 0)
        );
    }
    assert_eq!(fixture.sent().repair_packets_sent, 0);
}

#[test]
fn either_network_may_fail_and_come_back_whichever_is_slower() {
    for transport in UDP {
        for delay in [micros(5), micros(50), millis(30)] {
            let mut fixture = fixture(transport, delay);
            for lan in Lan::BOTH {
                fixture.publish_steadily(300, millis(1));
                fail_lan(&mut fixture, lan, seconds(1));
                fixture.publish_steadily(1500, millis(1));
            }
            assert_whole_without_repair(&mut fixture);
            for (index, &node) in fixture.nodes.iter().enumerate() {
                let told = fixture.sim.notices(node).iter().map(|notice| match notice {
                    Notice::PathDown { network, .. } => (*network, "down"),
                    Notice::PathBack { network, .. } => (*network, "back"),
                    other => panic!("{other:?}"),
                });
                let order = [[Network::A, Network::B], [Network::B, Network::A]][index];
                let expected = order.map(|network| [(network, "down"), (network, "back")]);
                assert_eq!(told.collect::<Vec<_>>(), expected.concat(), "{transport:?} {delay:?}");
            }
            assert_eq!(reported!(fixture.sim, fixture.publisher, Notice::PathBack { .. }), 4);
            fixture.sim.finish();
        }
    }
}

#[test]
fn a_network_failure_at_full_speed_needs_no_repair_and_overflows_no_socket() {
    for transport in UDP {
        for lan in Lan::BOTH {
            let mut fixture = fixture(transport, millis(2));
            fixture.publish(6000, FULL);
            let topic = (fixture.subscriptions[0], fixture.topic);
            assert!(
                fixture
                    .sim
                    .run_until(seconds(1), |sim| delivered_and_lost(sim, topic.0, topic.1).0
                        > 1000)
            );
            fail_lan(&mut fixture, lan, millis(1));
            fixture.sim.run_for(millis(3));
            assert!(fixture.stream(0).delivered < 6000);
            assert_whole_without_repair(&mut fixture);
            assert!(fixture.sim.totals().get("network: lost on a failed LAN") > 0);
            assert_eq!(fixture.sim.totals().get("sockets: overflowed"), 0);
        }
    }
}

#[test]
fn a_paused_subscriber_has_room_for_both_copies_of_all_that_it_gave_credit_for() {
    for transport in UDP {
        let mut fixture = fixture(transport, micros(50));
        fixture.publish(6000, FULL);
        let topic = (fixture.subscriptions[0], fixture.topic);
        assert!(
            fixture
                .sim
                .run_until(seconds(1), |sim| delivered_and_lost(sim, topic.0, topic.1).0 > 2000)
        );
        fixture.sim.faults().pause(fixture.nodes[0], millis(10));
        assert_whole_without_repair(&mut fixture);
        assert_eq!(fixture.sim.totals().get("sockets: overflowed"), 0);
    }
}

#[test]
fn loss_that_the_slower_network_covers_is_not_congestion() {
    let credit_after = |loss| {
        let mut fixture = fixture(Some(Transport::Multicast), millis(1));
        fixture.sim.faults().set_conditions(NetworkConditions::with_loss(loss));
        fixture.publish_steadily(3000, micros(100));
        assert_whole_without_repair(&mut fixture);
        fixture.sim.run_for(millis(20));
        let mut sent = fixture.sim.recorded().iter().rev().filter(|d| d.from == fixture.nodes[0]);
        let window = sent.find_map(|datagram| match datagram.packet() {
            Some(Packet::Status(status)) => Some(status.credit - status.received),
            _ => None,
        });
        window.unwrap()
    };
    let (clear, lossy) = (credit_after(0.0), credit_after(0.1));
    assert!(lossy >= clear, "a window of {lossy} packets, against {clear} with no loss");
}

#[test]
fn the_counters_tell_what_each_network_brought_and_missed() {
    let mut fixture = fixture(None, micros(300));
    let (before, subscriber) = (got(&fixture, 0).clone(), fixture.nodes[0]);
    let on = move |lan, seqs: std::ops::Range<u64>| {
        move |hop: &fanwire_sim::Hop| {
            hop.to == subscriber
                && hop.lan() == lan
                && seqs.clone().any(|s| carries_message(hop, s))
        }
    };
    fixture.sim.faults().drop_next(7, on(Lan::First, 10..17));
    fixture.sim.faults().drop_next(3, on(Lan::Second, 50..53));
    fixture.publish_steadily(100, millis(1));
    fixture.sim.run_for(millis(300));
    assert_whole_without_repair(&mut fixture);
    let after = got(&fixture, 0);
    let grown = |counter: fn(&Counters) -> u64| counter(after) - counter(&before);
    assert_eq!(
        [grown(|c| c.primary_path_packets_missed), grown(|c| c.redundant_path_packets_missed)],
        [7, 3]
    );
    assert_eq!(grown(|c| c.redundant_path_packets_first), 7);
    assert_eq!(
        grown(|c| c.primary_path_packets_received) + 7,
        grown(|c| c.redundant_path_packets_received) + 3
    );
    assert_eq!(after.primary_path_failures + after.redundant_path_failures, 0);
}

#[test]
fn a_packet_lost_on_both_is_asked_for_once_as_soon_as_both_have_passed_it() {
    let mut fixture = fixture(None, millis(1));
    let subscriber = fixture.nodes[0];
    fixture.sim.faults().drop_next(2, move |hop| hop.to == subscriber && carries_message(hop, 5));
    fixture.publish_steadily(30, micros(100));
    assert_eq!(fixture.stream(0).delivered, 30);
    assert_eq!((fixture.sent().naks_received, fixture.sent().repair_packets_sent), (1, 1));
}

#[test]
fn a_network_that_has_fallen_silent_does_not_delay_repairs() {
    let mut fixture = fixture(None, micros(50));
    // The second LAN's unicast still works, so the path as a whole is not down.
    fixture.sim.faults().intercept(|hop| {
        hop.lan() == Lan::First || matches!(hop.datagram.route, fanwire_proto::Route::Unicast(_))
    });
    fixture.publish_steadily(150, millis(1));
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 151));
    fixture.publish_steadily(2, millis(1));
    assert_eq!((fixture.stream(0).delivered, fixture.naks_sent(0)), (152, 1));
}

#[test]
fn idle_nodes_notice_a_dead_network_and_a_dead_node_blames_neither() {
    let mut fixture = fixture(None, micros(50));
    fail_lan(&mut fixture, Lan::Second, seconds(6));
    fixture.sim.run_for(seconds(5));
    assert_eq!(
        (fixture.sent().primary_path_nodes_down, fixture.sent().redundant_path_nodes_down),
        (0, 2)
    );
    fixture.sim.faults().crash(fixture.nodes[0]);
    fixture.sim.run_for(seconds(8));
    assert_eq!(
        (fixture.sent().primary_path_failures, fixture.sent().redundant_path_nodes_down),
        (0, 0)
    );
    assert_eq!(reported!(fixture.sim, fixture.publisher, Notice::PathBack { .. }), 1);
    fixture.sim.finish();
}

#[test]
fn a_full_socket_is_waited_for_and_one_that_stays_full_is_not() {
    for network in Network::BOTH {
        let mut fixture = fixture(Some(Transport::Multicast), micros(50));
        // The other network takes everything and delivers nothing.
        fail_lan(&mut fixture, Lan::BOTH[network.other() as usize], millis(30));
        fixture.sim.faults().fill_sockets(fixture.publisher, network, millis(10));
        fixture.publish_steadily(100, millis(1));
        assert_eq!(fixture.sent().path_copies_unsent, 0);

        fixture.sim.faults().fill_sockets(fixture.publisher, network, seconds(1));
        fixture.publish_steadily(100, millis(1));
        assert_eq!(fixture.stream(0).delivered, 200);
        assert!(fixture.sent().path_copies_unsent >= 100);
        assert_whole_without_repair(&mut fixture);
    }
}

#[test]
fn a_node_on_one_network_is_served_there_and_sent_nothing_twice() {
    for transport in [Transport::Multicast, Transport::Unicast, Transport::Tcp] {
        for lone in [0, 1] {
            let spec = |index| if index == lone { using(transport).into() } else { on_both(None) };
            let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT; 2]);
            fixture.publish_steadily(1000, millis(1));
            assert_whole_without_repair(&mut fixture);
            assert!(fixture.sim.running().all(|node| fixture.sim.notices(node).is_empty()));

            // Nor is there a second copy to wait for.
            let subscriber = fixture.nodes[0];
            fixture
                .sim
                .faults()
                .drop_next(1, move |hop| hop.to == subscriber && carries_message(hop, 1001));
            fixture.publish_steadily(2, millis(1));
            assert_eq!(fixture.stream(0).delivered, 1002);
            fixture.sim.finish();
        }
    }
}

#[test]
fn without_multicast_nodes_meet_on_whichever_network_works() {
    let seed = Placement { host: 1, port: 1, host_only: false };
    let addresses = [seed.address(), seed.second_address()];
    for (dead, seeds) in [
        (Lan::First, &addresses[..]),
        (Lan::First, &addresses[1..]),
        (Lan::Second, &addresses[..1]),
    ] {
        let mut sim = Sim::new(1);
        let spec = NodeSpec { multicast: Multicast::NoWay, ..on_both(None) };
        sim.start(NodeSpec { place: Some(seed), ..spec.clone() });
        // The seed meets the publisher on both networks, and the subscriber on one.
        let publisher = sim.start(NodeSpec { seeds: addresses.into(), ..spec.clone() });
        let topic = sim.topic(publisher, "t");
        sim.run_for(millis(100));
        sim.faults().intercept(move |hop| hop.lan() != dead);
        let subscriber = sim.start(NodeSpec { seeds: seeds.into(), ..spec });
        let subscription = sim.subscribe(subscriber, &["t"]);
        sim.wait_for_subscribers(topic, 1);

        sim.faults().stop_intercepting();
        sim.faults().intercept(move |hop| hop.lan() == dead);
        sim.publish(topic, [FULL; 200]);
        sim.run_for(seconds(8));
        assert_eq!(delivered_and_lost(&sim, subscription, topic), (200, 0));
        assert_eq!(sim.counters(subscriber).naks_sent, 0);
        sim.faults().stop_intercepting();
        sim.finish();
    }
}

#[test]
fn a_seed_that_is_known_by_its_other_address_is_not_solicited_again() {
    let (mut sim, seed) = (Sim::new(1), Placement { host: 1, port: 1, host_only: false });
    let spec = NodeSpec { multicast: Multicast::NoWay, ..on_both(None) };
    sim.start(NodeSpec { place: Some(seed), ..spec.clone() });
    let node = sim.start(NodeSpec { seeds: vec![seed.second_address()], ..spec });
    sim.run_for(seconds(1));
    sim.record();
    sim.run_for(seconds(3));
    let calls =
        sim.recorded().iter().filter(|d| d.from == node && d.reason != SendReason::RedundantCopy);
    assert!(calls.count() <= 6, "more than a beacon and its copy to the seed each second");
}

#[test]
fn a_node_behind_address_translation_is_served_on_one_network() {
    let spec = |index| NodeSpec { nat_port: (index == 1).then_some(9), ..on_both(None) };
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT]);
    fixture.publish(100, FULL);
    assert_whole_without_repair(&mut fixture);
    assert_eq!(fixture.sent().redundant_path_packets_received, 0);
}

#[test]
fn a_region_sends_no_nak_when_one_network_fails_and_its_peers_repair_on_either() {
    let mut sim = Sim::new(1);
    sim.faults().set_lan_conditions(Lan::Second, delayed(millis(3)));
    let mut spec = on_both(None);
    spec.config.repair = Repair::Peers;
    let mut fixture = Fixture::with_specs(sim, |_| spec.clone(), &[Consumer::PROMPT; 6]);
    let by_peers =
        |fixture: &Fixture| (0..6).map(|n| got(fixture, n).peer_repair_packets_sent).sum::<u64>();
    for lan in Lan::BOTH {
        fixture.publish_steadily(300, millis(1));
        fixture.sim.faults().intercept(move |hop| hop.lan() != lan);
        fixture.publish_steadily(300, millis(1));
        fixture.sim.faults().stop_intercepting();
    }
    assert_whole_without_repair(&mut fixture);
    assert_eq!(by_peers(&fixture), 0);

    for lan in Lan::BOTH {
        fixture.sim.faults().intercept(move |hop| hop.lan() != lan);
        fixture.publish_steadily(300, millis(1));
        let (victim, next) = (fixture.nodes[0], fixture.sim.published(fixture.topic) + 1);
        fixture
            .sim
            .faults()
            .drop_next(1, move |hop| hop.to == victim && carries_message(hop, next));
        fixture.publish_steadily(300, millis(1));
        fixture.sim.faults().stop_intercepting();
        fixture.publish_steadily(10, millis(1));
    }
    fixture.sim.run_until_caught_up();
    assert!(by_peers(&fixture) >= 2);
    assert_eq!(fixture.sent().repair_packets_sent, 0);
    fixture.sim.finish();
}

#[test]
fn a_probe_that_overtakes_a_paused_subscribers_backlog_is_not_taken_for_loss() {
    // With a backlog the lane would go on, and overflow the paused node's socket.
    let config = Config { transport: Some(Transport::Multicast), backlog: 0, ..Config::default() };
    let mut fixture = fixture_with(config, micros(50));
    for _ in 0..5 {
        fixture.publish_steadily(2000, micros(50));
        fixture.sim.faults().pause(fixture.nodes[0], millis(200));
        fixture.publish_steadily(250, millis(1));
    }
    assert_whole_without_repair(&mut fixture);
}

#[test]
fn late_copies_that_overflow_a_socket_cost_no_repair() {
    let mut sim = Sim::new(1);
    sim.faults().forbid_overflow();
    sim.faults().set_lan_conditions(Lan::Second, delayed(millis(30)));
    let mut fixture = Fixture::with_specs(sim, |_| on_both(None), &[Consumer::PROMPT]);
    fixture.publish_steadily(1000, micros(20));
    fixture.sim.run_until_caught_up();
    // All have come by the first LAN, and their copies arrive while the subscriber stands still.
    fixture.sim.faults().pause(fixture.nodes[0], millis(40));
    fixture.sim.run_for(millis(50));
    assert!(fixture.sim.totals().get("sockets: overflowed") > 0);
    assert_whole_without_repair(&mut fixture);
}
