//! Addresses and ports that change, and publishers that are heard but cannot be reached.

use std::net::SocketAddr;

use fanwire_proto::wire::{Packet, Retry, Subscribe, VERSION};
use fanwire_proto::{Config, EndReason, Keys, Notice, Route, Transport};
use fanwire_sim::{Consumer, Datagram, Lan, Multicast, NodeSpec, Placement, Sim, millis, seconds};

use crate::fixture::{Fixture, delivered_and_lost, reported, using};

const NETWORKED: [Option<Transport>; 4] =
    [None, Some(Transport::Multicast), Some(Transport::Unicast), Some(Transport::Tcp)];

fn each_config() -> impl Iterator<Item = Config> {
    let keyed = |transport| {
        [None, Some(Keys::new(&[7; 32], None))].map(|keys| Config {
            transport,
            keys,
            ..Config::default()
        })
    };
    NETWORKED.into_iter().flat_map(keyed)
}

fn place(host: u16) -> Placement {
    Placement { host, port: 7700, host_only: false }
}

/// A node on a network with no multicast, whose seed is on host 9.
fn seeded(config: &Config, host: u16) -> NodeSpec {
    let (place, seeds) = (Some(place(host)), vec![place(9).address()]);
    NodeSpec { place, seeds, multicast: Multicast::NoWay, ..config.clone().into() }
}

fn with_a_seed(config: &Config, translated: bool) -> Fixture {
    let mut sim = Sim::new(1);
    sim.start(seeded(config, 9));
    let spec = |index: u16| NodeSpec {
        nat_port: translated.then_some(50_000),
        ..seeded(config, 1 + index)
    };
    Fixture::with_specs(sim, spec, &[Consumer::default()])
}

fn assert_exact_through(mut fixture: Fixture, change: impl FnOnce(&mut Fixture)) {
    fixture.publish_steadily(100, millis(10));
    change(&mut fixture);
    fixture.publish_steadily(300, millis(10));
    fixture.sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&fixture.sim, fixture.subscriptions[0], fixture.topic), (400, 0));
    assert_eq!(fixture.stream(0).timeouts, 0);
    assert_eq!(fixture.sent().subscribers_left_behind, 0);
    fixture.sim.finish();
}

#[test]
fn a_stream_follows_either_end_or_both_to_a_new_address() {
    for config in each_config() {
        for ends in [[true, false], [false, true], [true, true]] {
            let change = |fixture: &mut Fixture| {
                for (node, moves) in [fixture.publisher, fixture.nodes[0]].into_iter().zip(ends) {
                    moves.then(|| fixture.sim.faults().renumber(node, Lan::First));
                }
            };
            assert_exact_through(Fixture::new(config.clone(), &[Consumer::default()]), change);
            assert_exact_through(with_a_seed(&config, false), change);
        }
    }
}

#[test]
fn a_stream_follows_either_end_to_a_new_nat_port() {
    for config in each_config() {
        for is_publisher in [true, false] {
            assert_exact_through(with_a_seed(&config, true), |fixture| {
                let node = if is_publisher { fixture.publisher } else { fixture.nodes[0] };
                fixture.sim.faults().rebind_nat(node, 50_001);
            });
        }
    }
}

#[test]
fn an_idle_session_follows_a_new_address_before_it_is_used_again() {
    let mut fixture = with_a_seed(&using(Transport::Unicast), false);
    fixture.sim.faults().renumber(fixture.nodes[0], Lan::First);
    fixture.sim.run_for(seconds(1));
    assert_eq!(fixture.stats(0).address, fixture.sim.spec(fixture.nodes[0]).address());
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.sent().repair_packets_sent, 0);
}

#[test]
fn a_node_on_two_networks_keeps_both_through_a_new_address_on_either() {
    for lan in Lan::BOTH {
        let spec =
            |_| NodeSpec { redundant_lan: Some(Lan::Second), ..using(Transport::Unicast).into() };
        assert_exact_through(
            Fixture::with_specs(Sim::new(1), spec, &[Consumer::default()]),
            |fixture| {
                fixture.sim.faults().renumber(fixture.nodes[0], lan);
                fixture.sim.run_for(seconds(1));
                fixture.sim.faults().fail_lan(
                    lan.other(),
                    fixture.publisher,
                    fixture.nodes[0],
                    seconds(60),
                );
            },
        );
    }
}

fn last_from_subscriber(fixture: &Fixture, is_wanted: impl Fn(&Packet<'_>) -> bool) -> Datagram {
    let mut sent = fixture.sim.recorded().iter().rev().filter(|sent| sent.from == fixture.nodes[0]);
    sent.find(|sent| sent.packet().is_some_and(|packet| is_wanted(&packet))).unwrap().clone()
}

#[test]
fn a_forged_source_moves_no_session_even_if_the_forger_answers_there() {
    let forger: SocketAddr = "192.0.2.66:666".parse().unwrap();
    let mut fixture = Fixture::new(using(Transport::Unicast), &[Consumer::default()]);
    fixture.publish_steadily(10, millis(10));
    let status = last_from_subscriber(&fixture, |packet| matches!(packet, Packet::Status(_)));
    let (header, _) = Packet::decode(&status.bytes).unwrap();
    fixture.sim.faults().inject(fixture.publisher, forger, &status);
    fixture.sim.run_for(millis(1));

    let to_forger = fixture.sim.recorded().iter().find(|sent| sent.route == Route::Unicast(forger));
    let Some(Packet::PathChallenge(probe)) = to_forger.unwrap().packet() else { panic!() };
    let mut bytes = Vec::new();
    Packet::PathResponse(probe).encode(header, &mut bytes);
    fixture.sim.faults().inject(
        fixture.publisher,
        forger,
        &Datagram { bytes: bytes.into(), ..status },
    );
    fixture.publish_steadily(100, millis(10));

    last_from_subscriber(&fixture, |packet| matches!(packet, Packet::PathResponse(_)));
    assert_eq!(fixture.sent().peers_moved, 0);
    assert_eq!(fixture.stats(0).address, fixture.sim.spec(fixture.nodes[0]).address());
    assert_eq!(fixture.stream(0).delivered, 110);
}

#[test]
fn a_forged_source_that_does_not_answer_moves_no_session_of_a_paused_node() {
    let mut fixture = Fixture::new(using(Transport::Unicast), &[Consumer::default()]);
    fixture.publish_steadily(10, millis(10));
    let status = last_from_subscriber(&fixture, |packet| matches!(packet, Packet::Status(_)));
    fixture.sim.faults().pause(fixture.nodes[0], seconds(2));
    fixture.sim.faults().inject(fixture.publisher, "192.0.2.66:666".parse().unwrap(), &status);
    fixture.publish_steadily(300, millis(10));
    assert_eq!(fixture.sent().peers_moved, 0);
    assert_eq!(fixture.stream(0).delivered, 310);
}

/// A Welcome at the other address would tell the node that its session is well, when it may not be.
#[test]
fn a_subscribe_from_another_address_is_welcomed_by_the_sessions_route() {
    let other: SocketAddr = "127.0.0.1:666".parse().unwrap();
    let mut fixture = Fixture::new(using(Transport::Unicast), &[Consumer::default()]);
    fixture.sim.subscription(fixture.subscriptions[0]).add_patterns(&["u"]);
    fixture.sim.run_for(millis(10));
    let sent = last_from_subscriber(&fixture, |packet| matches!(packet, Packet::Subscribe(_)));
    let Ok((header, Packet::Subscribe(request))) = Packet::decode(&sent.bytes) else { panic!() };
    let mut ask = |cookie| {
        let (mut bytes, before) = (Vec::new(), fixture.sim.recorded().len());
        Packet::Subscribe(Subscribe { cookie, ..request }).encode(header, &mut bytes);
        let datagram = Datagram { bytes: bytes.into(), ..sent.clone() };
        fixture.sim.faults().inject(fixture.publisher, other, &datagram);
        fixture.sim.run_for(millis(1));
        let is_answer =
            |it: &&Datagram| matches!(it.packet(), Some(Packet::Retry(_) | Packet::Welcome(_)));
        fixture.sim.recorded()[before..].iter().find(is_answer).unwrap().clone()
    };
    let retry = ask(0);
    let Some(Packet::Retry(Retry { cookie, .. })) = retry.packet() else { panic!() };
    let welcome = ask(cookie);
    assert!(matches!(welcome.packet(), Some(Packet::Welcome(_))));
    assert_eq!(welcome.route, Route::Unicast(fixture.sim.spec(fixture.nodes[0]).address()));
}

/// Beacons pass both ways, and unicast and TCP do not pass from one of the two nodes.
#[test]
fn a_publisher_that_is_heard_but_cannot_be_reached_ends_its_streams_until_it_can() {
    for transport in [Transport::Multicast, Transport::Unicast] {
        for from_publisher in [true, false] {
            let mut fixture = Fixture::new(using(transport), &[Consumer::default()]);
            let (publisher, subscriber) = (fixture.publisher, fixture.nodes[0]);
            let mute = if from_publisher { publisher } else { subscriber };
            fixture.sim.faults().excuse(publisher, subscriber);
            fixture.sim.faults().intercept(move |hop| {
                hop.datagram.from != mute || hop.datagram.route == Route::Beacon
            });
            fixture.publish(5000, 1400);
            let has_ended = |sim: &Sim| {
                sim.stream(fixture.subscriptions[0], fixture.topic).unwrap().ended.is_some()
            };
            assert!(fixture.sim.run_until(seconds(10), has_ended));
            assert_eq!(fixture.stream(0).ended, Some(EndReason::Timeout));
            fixture.sim.run_for(seconds(30));
            assert_eq!(reported!(fixture.sim, subscriber, Notice::Unreachable { .. }), 1);
            fixture.sim.faults().stop_intercepting();
            fixture.sim.finish();
            assert_eq!(fixture.stream(0).ended, Some(EndReason::Closed));
        }
    }
}

#[test]
fn a_subscriber_that_an_idle_publisher_has_given_up_learns_of_that() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().partition_one_way(fixture.nodes[0], fixture.publisher, seconds(60));
    fixture.sim.run_for(seconds(12));
    assert_eq!(fixture.stream(0).ended, Some(EndReason::Timeout));
    fixture.sim.finish();
}

#[test]
fn a_node_of_another_wire_version_is_reported_once_and_told_this_one() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish_steadily(1, millis(20));
    let status = last_from_subscriber(&fixture, |packet| matches!(packet, Packet::Status(_)));
    let mut bytes = status.bytes.to_vec();
    bytes[2] = VERSION + 1;
    let (caller, newer) =
        ("10.9.9.9:7700".parse().unwrap(), Datagram { bytes: bytes.into(), ..status });
    for _ in 0..5 {
        fixture.sim.faults().inject(fixture.publisher, caller, &newer);
        fixture.sim.run_for(millis(10));
    }
    assert_eq!(
        reported!(fixture.sim, fixture.publisher, Notice::OtherVersion { version: 3, .. }),
        1
    );
    let answers = fixture.sim.recorded().iter().filter(|sent| sent.route == Route::Unicast(caller));
    assert_eq!(answers.map(|answer| answer.bytes[2]).collect::<Vec<_>>(), [VERSION]);
}

#[test]
fn a_seed_that_moves_keeps_its_nodes_and_is_found_by_new_ones_once_its_name_follows() {
    for config in each_config() {
        let mut fixture = with_a_seed(&config, false);
        let seed = fixture.sim.running().next().unwrap();
        fixture.sim.faults().renumber(seed, Lan::First);
        let newcomer = fixture.sim.start(seeded(&config, 5));
        let subscription = fixture.sim.subscribe(newcomer, &["t"]);
        fixture.sim.run_for(seconds(10));
        assert_eq!(fixture.sim.node(seed).peers().iter().count(), 2);
        assert_eq!(fixture.sim.stream(subscription, fixture.topic), None);
        let address = fixture.sim.spec(seed).address();
        fixture.sim.faults().resolve_seed(address);
        fixture.sim.wait_for_subscribers(fixture.topic, 2);
        fixture.sim.finish();
    }
}
