//! Addresses and ports that change, and publishers that are heard but cannot be reached.

use std::net::SocketAddr;

use fanwire_proto::wire::{Packet, VERSION};
use fanwire_proto::{Config, EndReason, Incident, Keys, Route, Transport};
use fanwire_sim::{Datagram, Machine, Multicast, Net, Place, Reader, Sim, millis, seconds};

use crate::stage::{Stage, reported, tally, using};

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

fn place(host: u16) -> Place {
    Place { host, port: 7700, host_only: false }
}

/// A node on a network with no multicast, whose seed is on host 9.
fn seeded(config: &Config, host: u16) -> Machine {
    let (place, seeds) = (Some(place(host)), vec![place(9).address()]);
    Machine { place, seeds, multicast: Multicast::NoWay, ..config.clone().into() }
}

fn with_a_seed(config: &Config, translated: bool) -> Stage {
    let mut sim = Sim::new(1);
    sim.start(seeded(config, 9));
    let machine = |index: u16| Machine {
        rewritten_port: translated.then_some(50_000),
        ..seeded(config, 1 + index)
    };
    Stage::cast(sim, machine, &[Reader::default()])
}

fn assert_exact_through(mut stage: Stage, change: impl FnOnce(&mut Stage)) {
    stage.publish_steadily(100, millis(10));
    change(&mut stage);
    stage.publish_steadily(300, millis(10));
    stage.sim.run_until_caught_up();
    assert_eq!(tally(&stage.sim, stage.subscriptions[0], stage.topic), (400, 0));
    assert_eq!(stage.stream(0).timeouts, 0);
    assert_eq!(stage.sent().subscribers_left_behind, 0);
    stage.sim.finish();
}

#[test]
fn a_stream_follows_either_end_or_both_to_a_new_address() {
    for config in each_config() {
        for ends in [[true, false], [false, true], [true, true]] {
            let change = |stage: &mut Stage| {
                for (node, moves) in [stage.publisher, stage.nodes[0]].into_iter().zip(ends) {
                    moves.then(|| stage.sim.renumber(node, Net::First));
                }
            };
            assert_exact_through(Stage::new(config.clone(), &[Reader::default()]), change);
            assert_exact_through(with_a_seed(&config, false), change);
        }
    }
}

#[test]
fn a_stream_follows_either_end_to_a_translators_new_port() {
    for config in each_config() {
        for is_publisher in [true, false] {
            assert_exact_through(with_a_seed(&config, true), |stage| {
                let node = if is_publisher { stage.publisher } else { stage.nodes[0] };
                stage.sim.rewrite_port(node, 50_001);
            });
        }
    }
}

#[test]
fn an_idle_session_follows_a_new_address_before_it_is_used_again() {
    let mut stage = with_a_seed(&using(Transport::Unicast), false);
    stage.sim.renumber(stage.nodes[0], Net::First);
    stage.sim.run_for(seconds(1));
    assert_eq!(stage.stats(0).address, stage.sim.address(stage.nodes[0]));
    stage.publish(1, 10);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.sent().repair_packets_sent, 0);
}

#[test]
fn a_node_on_two_networks_keeps_both_through_a_new_address_on_either() {
    for net in Net::BOTH {
        let machine =
            |_| Machine { redundant_net: Some(Net::Second), ..using(Transport::Unicast).into() };
        assert_exact_through(Stage::cast(Sim::new(1), machine, &[Reader::default()]), |stage| {
            stage.sim.renumber(stage.nodes[0], net);
            stage.sim.run_for(seconds(1));
            stage.sim.cut_path(net.other(), stage.publisher, stage.nodes[0], seconds(60));
        });
    }
}

fn last_from_subscriber(stage: &Stage, is_wanted: impl Fn(&Packet<'_>) -> bool) -> Datagram {
    let mut sent = stage.sim.recorded().iter().rev().filter(|sent| sent.from == stage.nodes[0]);
    sent.find(|sent| sent.packet().is_some_and(|packet| is_wanted(&packet))).unwrap().clone()
}

#[test]
fn a_forged_source_moves_no_session_even_if_the_forger_answers_there() {
    let forger: SocketAddr = "192.0.2.66:666".parse().unwrap();
    let mut stage = Stage::new(using(Transport::Unicast), &[Reader::default()]);
    stage.publish_steadily(10, millis(10));
    let status = last_from_subscriber(&stage, |packet| matches!(packet, Packet::Status(_)));
    let (header, _) = Packet::decode(&status.bytes).unwrap();
    stage.sim.inject(stage.publisher, forger, &status);
    stage.sim.run_for(millis(1));

    let to_forger = stage.sim.recorded().iter().find(|sent| sent.route == Route::Unicast(forger));
    let Some(Packet::PathChallenge(probe)) = to_forger.unwrap().packet() else { panic!() };
    let mut bytes = Vec::new();
    Packet::PathResponse(probe).encode(header, &mut bytes);
    stage.sim.inject(stage.publisher, forger, &Datagram { bytes: bytes.into(), ..status });
    stage.publish_steadily(100, millis(10));

    last_from_subscriber(&stage, |packet| matches!(packet, Packet::PathResponse(_)));
    assert_eq!(stage.sent().peers_moved, 0);
    assert_eq!(stage.stats(0).address, stage.sim.address(stage.nodes[0]));
    assert_eq!(stage.stream(0).delivered, 110);
}

#[test]
fn a_forged_source_that_does_not_answer_moves_no_session_of_a_paused_node() {
    let mut stage = Stage::new(using(Transport::Unicast), &[Reader::default()]);
    stage.publish_steadily(10, millis(10));
    let status = last_from_subscriber(&stage, |packet| matches!(packet, Packet::Status(_)));
    stage.sim.pause(stage.nodes[0], seconds(2));
    stage.sim.inject(stage.publisher, "192.0.2.66:666".parse().unwrap(), &status);
    stage.publish_steadily(300, millis(10));
    assert_eq!(stage.sent().peers_moved, 0);
    assert_eq!(stage.stream(0).delivered, 310);
}

/// Beacons pass both ways, and unicast and TCP do not pass from one of the two nodes.
#[test]
fn a_publisher_that_is_heard_but_cannot_be_reached_ends_its_streams_until_it_can() {
    for transport in [Transport::Multicast, Transport::Unicast] {
        for from_publisher in [true, false] {
            let mut stage = Stage::new(using(transport), &[Reader::default()]);
            let (publisher, subscriber) = (stage.publisher, stage.nodes[0]);
            let mute = if from_publisher { publisher } else { subscriber };
            stage.sim.excuse(publisher, subscriber);
            stage.sim.intercept(move |hop| {
                hop.datagram.from != mute || hop.datagram.route == Route::Beacon
            });
            stage.publish(5000, 1400);
            let has_ended = |sim: &Sim| {
                sim.stream(stage.subscriptions[0], stage.topic).unwrap().ended.is_some()
            };
            assert!(stage.sim.run_until(seconds(10), has_ended));
            assert_eq!(stage.stream(0).ended, Some(EndReason::Timeout));
            stage.sim.run_for(seconds(30));
            assert_eq!(reported!(stage.sim, subscriber, Incident::Unreachable { .. }), 1);
            stage.sim.stop_intercepting();
            stage.sim.finish();
            assert_eq!(stage.stream(0).ended, Some(EndReason::Closed));
        }
    }
}

#[test]
fn a_subscriber_that_an_idle_publisher_has_given_up_learns_of_that() {
    let mut stage = Stage::with_subscribers(1);
    stage.sim.partition_one_way(stage.nodes[0], stage.publisher, seconds(60));
    stage.sim.run_for(seconds(12));
    assert_eq!(stage.stream(0).ended, Some(EndReason::Timeout));
    stage.sim.finish();
}

#[test]
#[should_panic(expected = "has been told nothing")]
fn the_checker_notices_a_stream_that_stops_while_beacons_go_on() {
    let config = Config { max_stall: None, ..using(Transport::Unicast) };
    let mut stage = Stage::new(config, &[Reader::default()]);
    stage.sim.intercept(|hop| !matches!(hop.datagram.packet(), Some(Packet::Data(_))));
    stage.publish(1, 10);
    stage.sim.run_for(seconds(12));
}

#[test]
fn a_node_of_another_wire_version_is_reported_once_and_told_this_one() {
    let mut stage = Stage::with_subscribers(1);
    stage.publish_steadily(1, millis(20));
    let status = last_from_subscriber(&stage, |packet| matches!(packet, Packet::Status(_)));
    let mut bytes = status.bytes.to_vec();
    bytes[2] = VERSION + 1;
    let (caller, newer) =
        ("10.9.9.9:7700".parse().unwrap(), Datagram { bytes: bytes.into(), ..status });
    for _ in 0..5 {
        stage.sim.inject(stage.publisher, caller, &newer);
        stage.sim.run_for(millis(10));
    }
    assert_eq!(reported!(stage.sim, stage.publisher, Incident::OtherVersion { version: 3, .. }), 1);
    let answers = stage.sim.recorded().iter().filter(|sent| sent.route == Route::Unicast(caller));
    assert_eq!(answers.map(|answer| answer.bytes[2]).collect::<Vec<_>>(), [VERSION]);
}
