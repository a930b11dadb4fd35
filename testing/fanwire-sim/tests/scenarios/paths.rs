//! Two networks: every packet on both, and either may fail.

use std::time::Duration;

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Counters, Incident, Network, Repair, Transport};
use fanwire_sim::{Machine, Multicast, Net, Occasion, Place, Reader, Sim, Weather};
use fanwire_sim::{micros, millis, seconds};

use crate::stage::{FULL, Stage, carries_message, reported, tally, using};

const UDP: [Option<Transport>; 3] = [None, Some(Transport::Multicast), Some(Transport::Unicast)];

fn on_both(transport: Option<Transport>) -> Machine {
    Machine { redundant_net: Some(Net::Second), ..Config { transport, ..Config::default() }.into() }
}

fn delayed(delay: Duration) -> Weather {
    Weather { delay, ..Weather::default() }
}

/// A publisher and two subscribers. The second of those names the networks the other way round.
fn stage(transport: Option<Transport>, second_delay: Duration) -> Stage {
    let mut sim = Sim::new(1);
    sim.set_second_weather(delayed(second_delay));
    let machine = |index| Machine {
        redundant_net: Some(if index == 2 { Net::First } else { Net::Second }),
        caller_driven: index == 1,
        ..on_both(transport)
    };
    Stage::cast(sim, machine, &[Reader::PROMPT; 2])
}

fn cut(stage: &mut Stage, net: Net, length: Duration) {
    for &node in &stage.nodes {
        stage.sim.cut_path(net, stage.publisher, node, length);
    }
}

fn got(stage: &Stage, subscriber: usize) -> &Counters {
    stage.sim.counters(stage.nodes[subscriber])
}

#[track_caller]
fn assert_whole_without_repair(stage: &mut Stage) {
    stage.sim.run_until_caught_up();
    let published = stage.sim.published(stage.topic);
    for (index, &subscription) in stage.subscriptions.iter().enumerate() {
        assert_eq!(tally(&stage.sim, subscription, stage.topic), (published, 0));
        let got = got(stage, index);
        assert_eq!(
            (got.naks_sent, got.duplicate_packets_received, got.multicast_failures),
            (0, 0, 0)
        );
    }
    assert_eq!(stage.sent().repair_packets_sent, 0);
}

#[test]
fn either_network_may_be_cut_and_come_back_whichever_is_slower() {
    for transport in UDP {
        for delay in [micros(5), micros(50), millis(30)] {
            let mut stage = stage(transport, delay);
            for net in Net::BOTH {
                stage.publish_steadily(300, millis(1));
                cut(&mut stage, net, seconds(1));
                stage.publish_steadily(1500, millis(1));
            }
            assert_whole_without_repair(&mut stage);
            for (index, &node) in stage.nodes.iter().enumerate() {
                let told = stage.sim.incidents(node).iter().map(|incident| match incident {
                    Incident::PathDown { network, .. } => (*network, "down"),
                    Incident::PathBack { network, .. } => (*network, "back"),
                    other => panic!("{other:?}"),
                });
                let order = [[Network::A, Network::B], [Network::B, Network::A]][index];
                let expected = order.map(|network| [(network, "down"), (network, "back")]);
                assert_eq!(told.collect::<Vec<_>>(), expected.concat(), "{transport:?} {delay:?}");
            }
            assert_eq!(reported!(stage.sim, stage.publisher, Incident::PathBack { .. }), 4);
            stage.sim.finish();
        }
    }
}

#[test]
fn a_cut_at_full_speed_needs_no_repair_and_overflows_no_socket() {
    for transport in UDP {
        for net in Net::BOTH {
            let mut stage = stage(transport, millis(2));
            stage.publish(6000, FULL);
            let topic = (stage.subscriptions[0], stage.topic);
            assert!(stage.sim.run_until(seconds(1), |sim| tally(sim, topic.0, topic.1).0 > 1000));
            cut(&mut stage, net, millis(1));
            stage.sim.run_for(millis(3));
            assert!(stage.stream(0).delivered < 6000);
            assert_whole_without_repair(&mut stage);
            assert!(stage.sim.totals().get("network: lost on a cut path") > 0);
            assert_eq!(stage.sim.totals().get("sockets: overflowed"), 0);
        }
    }
}

#[test]
fn a_paused_subscriber_has_room_for_both_copies_of_all_that_it_gave_credit_for() {
    for transport in UDP {
        let mut stage = stage(transport, micros(50));
        stage.publish(6000, FULL);
        let topic = (stage.subscriptions[0], stage.topic);
        assert!(stage.sim.run_until(seconds(1), |sim| tally(sim, topic.0, topic.1).0 > 2000));
        stage.sim.pause(stage.nodes[0], millis(10));
        assert_whole_without_repair(&mut stage);
        assert_eq!(stage.sim.totals().get("sockets: overflowed"), 0);
    }
}

#[test]
fn loss_that_the_slower_network_makes_good_is_not_congestion() {
    let credit_after = |loss| {
        let mut stage = stage(Some(Transport::Multicast), millis(1));
        stage.sim.set_weather(Weather::losing(loss));
        stage.publish_steadily(3000, micros(100));
        assert_whole_without_repair(&mut stage);
        stage.sim.run_for(millis(20));
        let mut sent = stage.sim.recorded().iter().rev().filter(|d| d.from == stage.nodes[0]);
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
    let mut stage = stage(None, micros(300));
    let (before, subscriber) = (got(&stage, 0).clone(), stage.nodes[0]);
    let on = move |net, seqs: std::ops::Range<u64>| {
        move |hop: &fanwire_sim::Hop| {
            hop.to == subscriber
                && hop.net() == net
                && seqs.clone().any(|s| carries_message(hop, s))
        }
    };
    stage.sim.drop_next(7, on(Net::First, 10..17));
    stage.sim.drop_next(3, on(Net::Second, 50..53));
    stage.publish_steadily(100, millis(1));
    stage.sim.run_for(millis(300));
    assert_whole_without_repair(&mut stage);
    let after = got(&stage, 0);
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
    let mut stage = stage(None, millis(1));
    let subscriber = stage.nodes[0];
    stage.sim.drop_next(2, move |hop| hop.to == subscriber && carries_message(hop, 5));
    stage.publish_steadily(30, micros(100));
    assert_eq!(stage.stream(0).delivered, 30);
    assert_eq!((stage.sent().naks_received, stage.sent().repair_packets_sent), (1, 1));
}

#[test]
fn a_network_that_has_fallen_silent_does_not_delay_repairs() {
    let mut stage = stage(None, micros(50));
    // Its unicast still works, so the path as a whole is not down.
    stage.sim.intercept(|hop| {
        hop.net() == Net::First || matches!(hop.datagram.route, fanwire_proto::Route::Unicast(_))
    });
    stage.publish_steadily(150, millis(1));
    stage.sim.drop_next(1, |hop| carries_message(hop, 151));
    stage.publish_steadily(2, millis(1));
    assert_eq!((stage.stream(0).delivered, stage.naks_sent(0)), (152, 1));
}

#[test]
fn idle_nodes_notice_a_dead_network_and_a_dead_node_blames_neither() {
    let mut stage = stage(None, micros(50));
    cut(&mut stage, Net::Second, seconds(6));
    stage.sim.run_for(seconds(5));
    assert_eq!(
        (stage.sent().primary_path_nodes_down, stage.sent().redundant_path_nodes_down),
        (0, 2)
    );
    stage.sim.crash(stage.nodes[0]);
    stage.sim.run_for(seconds(8));
    assert_eq!(
        (stage.sent().primary_path_failures, stage.sent().redundant_path_nodes_down),
        (0, 0)
    );
    assert_eq!(reported!(stage.sim, stage.publisher, Incident::PathBack { .. }), 1);
    stage.sim.finish();
}

#[test]
fn a_full_socket_is_waited_for_and_one_that_stays_full_is_not() {
    for side in Network::BOTH {
        let mut stage = stage(Some(Transport::Multicast), micros(50));
        // The other network takes everything and delivers nothing.
        cut(&mut stage, Net::BOTH[side.other() as usize], millis(30));
        stage.sim.fill_sockets(stage.publisher, side, millis(10));
        stage.publish_steadily(100, millis(1));
        assert_eq!(stage.sent().path_copies_unsent, 0);

        stage.sim.fill_sockets(stage.publisher, side, seconds(1));
        stage.publish_steadily(100, millis(1));
        assert_eq!(stage.stream(0).delivered, 200);
        assert!(stage.sent().path_copies_unsent >= 100);
        assert_whole_without_repair(&mut stage);
    }
}

#[test]
fn a_node_on_one_network_is_served_there_and_sent_nothing_twice() {
    for transport in [Transport::Multicast, Transport::Unicast, Transport::Tcp] {
        for lone in [0, 1] {
            let machine =
                |index| if index == lone { using(transport).into() } else { on_both(None) };
            let mut stage = Stage::cast(Sim::new(1), machine, &[Reader::PROMPT; 2]);
            stage.publish_steadily(1000, millis(1));
            assert_whole_without_repair(&mut stage);
            assert!(stage.sim.running().all(|node| stage.sim.incidents(node).is_empty()));

            // Nor is there a second copy to wait for.
            let subscriber = stage.nodes[0];
            stage.sim.drop_next(1, move |hop| hop.to == subscriber && carries_message(hop, 1001));
            stage.publish_steadily(2, millis(1));
            assert_eq!(stage.stream(0).delivered, 1002);
            stage.sim.finish();
        }
    }
}

#[test]
fn without_multicast_nodes_meet_on_whichever_network_works() {
    let seed = Place { host: 1, port: 1, host_only: false };
    let addresses = [seed.address(), seed.second_address()];
    for (dead, seeds) in [
        (Net::First, &addresses[..]),
        (Net::First, &addresses[1..]),
        (Net::Second, &addresses[..1]),
    ] {
        let mut sim = Sim::new(1);
        let machine = Machine { multicast: Multicast::NoWay, ..on_both(None) };
        sim.start(Machine { place: Some(seed), ..machine.clone() });
        // The seed meets the publisher on both networks, and the subscriber on one.
        let publisher = sim.start(Machine { seeds: addresses.into(), ..machine.clone() });
        let topic = sim.topic(publisher, "t");
        sim.run_for(millis(100));
        sim.intercept(move |hop| hop.net() != dead);
        let subscriber = sim.start(Machine { seeds: seeds.into(), ..machine });
        let subscription = sim.subscribe(subscriber, &["t"]);
        sim.wait_for_subscribers(topic, 1);

        sim.stop_intercepting();
        sim.intercept(move |hop| hop.net() == dead);
        sim.publish(topic, [FULL; 200]);
        sim.run_for(seconds(8));
        assert_eq!(tally(&sim, subscription, topic), (200, 0));
        assert_eq!(sim.counters(subscriber).naks_sent, 0);
        sim.stop_intercepting();
        sim.finish();
    }
}

#[test]
fn a_seed_that_is_known_by_its_other_address_is_not_called_again() {
    let (mut sim, seed) = (Sim::new(1), Place { host: 1, port: 1, host_only: false });
    let machine = Machine { multicast: Multicast::NoWay, ..on_both(None) };
    sim.start(Machine { place: Some(seed), ..machine.clone() });
    let node = sim.start(Machine { seeds: vec![seed.second_address()], ..machine });
    sim.run_for(seconds(1));
    sim.record();
    sim.run_for(seconds(3));
    let calls = sim.recorded().iter().filter(|d| d.from == node && d.occasion != Occasion::Copy);
    assert!(calls.count() <= 6, "more than a beacon and its copy to the seed each second");
}

#[test]
fn a_node_behind_address_translation_is_served_on_one_network() {
    let machine = |index| Machine { rewritten_port: (index == 1).then_some(9), ..on_both(None) };
    let mut stage = Stage::cast(Sim::new(1), machine, &[Reader::PROMPT]);
    stage.publish(100, FULL);
    assert_whole_without_repair(&mut stage);
    assert_eq!(stage.sent().redundant_path_packets_received, 0);
}

#[test]
fn a_region_asks_nobody_through_a_cut_and_its_peers_repair_on_either_network() {
    let mut sim = Sim::new(1);
    sim.set_second_weather(delayed(millis(3)));
    let mut machine = on_both(None);
    machine.config.repair = Repair::Peers;
    let mut stage = Stage::cast(sim, |_| machine.clone(), &[Reader::PROMPT; 6]);
    let by_peers =
        |stage: &Stage| (0..6).map(|n| got(stage, n).peer_repair_packets_sent).sum::<u64>();
    for net in Net::BOTH {
        stage.publish_steadily(300, millis(1));
        stage.sim.intercept(move |hop| hop.net() != net);
        stage.publish_steadily(300, millis(1));
        stage.sim.stop_intercepting();
    }
    assert_whole_without_repair(&mut stage);
    assert_eq!(by_peers(&stage), 0);

    for net in Net::BOTH {
        stage.sim.intercept(move |hop| hop.net() != net);
        stage.publish_steadily(300, millis(1));
        let (victim, next) = (stage.nodes[0], stage.sim.published(stage.topic) + 1);
        stage.sim.drop_next(1, move |hop| hop.to == victim && carries_message(hop, next));
        stage.publish_steadily(300, millis(1));
        stage.sim.stop_intercepting();
        stage.publish_steadily(10, millis(1));
    }
    stage.sim.run_until_caught_up();
    assert!(by_peers(&stage) >= 2);
    assert_eq!(stage.sent().repair_packets_sent, 0);
    stage.sim.finish();
}

#[test]
fn a_probe_that_overtakes_a_paused_subscribers_backlog_is_not_taken_for_loss() {
    let mut stage = stage(Some(Transport::Multicast), micros(50));
    for _ in 0..5 {
        stage.publish_steadily(2000, micros(50));
        stage.sim.pause(stage.nodes[0], millis(200));
        stage.publish_steadily(250, millis(1));
    }
    assert_whole_without_repair(&mut stage);
}
