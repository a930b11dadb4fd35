//! Encrypted traffic, and what someone without the key can do with it.

use std::cell::RefCell;
use std::rc::Rc;

use fanwire_proto::wire::{Envelope, KeyHandshake, Packet};
use fanwire_proto::{Config, EndReason, Keys, Notice, Repair, Route, Transport};
use fanwire_sim::{
    Consumer, Datagram, Lan, Multicast, NetworkConditions, NodeKey, NodeSpec, Sim, millis, seconds,
};

use crate::fixture::{FULL, Fixture, MEGABIT, data, delivered_and_lost, placed, reported};

const TRANSPORTS: [Option<Transport>; 5] = [
    Some(Transport::Multicast),
    Some(Transport::Unicast),
    Some(Transport::Tcp),
    Some(Transport::Shm),
    None,
];

fn with_keys(current: u8, also: Option<u8>) -> Config {
    let keys = Keys::new(&[current; 32], also.map(|byte| [byte; 32]).as_ref());
    Config { keys: Some(keys), ..Config::default() }
}

fn keyed() -> Config {
    with_keys(1, None)
}

fn is_udp(datagram: &&Datagram) -> bool {
    !matches!(datagram.route, Route::Link(_))
}

/// A publisher and a subscriber from their first packets to their leave beacons.
fn whole_run(seed: u64) -> (Sim, Vec<Datagram>) {
    let mut sim = Sim::new(seed);
    sim.record();
    let nodes = [0, 2].map(|index| sim.start(placed(&keyed(), index)));
    let topic = sim.topic(nodes[0], "very.secret.topic");
    let subscription = sim.subscribe(nodes[1], &["very.secret.*"]);
    sim.wait_for_subscribers(topic, 1);
    sim.publish(topic, [100; 50]);
    sim.call(nodes[1], |node| node.discovery_mut().start_survey());
    sim.run_for(seconds(2));
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (50, 0));
    for node in nodes {
        sim.close(node);
        sim.run_until_stopped(node);
    }
    let recording = sim.recorded().to_vec();
    (sim, recording)
}

#[test]
fn every_transport_keeps_the_promise_under_loss_and_an_attacker() {
    for transport in TRANSPORTS {
        let mut fixture = Fixture::over(Config { transport, ..keyed() }, &[Consumer::PROMPT; 3]);
        fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.05));
        fixture.sim.faults().start_attacker(0.5);
        fixture.sim.publish(fixture.topic, [0, 1, 1000, FULL, 100_000].repeat(20));
        fixture.sim.run_for(seconds(6));
        fixture.sim.finish();
        let totals = fixture.sim.totals();
        assert!(totals.get("attacker: altered") > 0 && totals.get("attacker: replayed") > 0);
        assert!((0..3).all(|index| fixture.stream(index).delivered == 101), "{transport:?}");
    }
}

#[test]
fn the_wire_shows_neither_topics_nor_payloads() {
    let (_, recording) = whole_run(1);
    let shows = |bytes: &[u8], part: &[u8]| bytes.windows(part.len()).any(|window| window == part);
    assert!(recording.iter().filter(|d| shows(d.plain(), b"very.secret")).count() >= 3);
    for datagram in &recording {
        assert!(!shows(&datagram.bytes, b"secret"));
        let frames = data(datagram).map_or(&[][..], |data| data.frames.0);
        assert!(frames.chunks_exact(8).all(|part| !shows(&datagram.bytes[Envelope::LEN..], part)));
    }
}

#[test]
fn full_packets_are_all_one_size_and_a_repair_is_the_same_bytes() {
    let mut fixture = Fixture::new(keyed(), &[Consumer::PROMPT; 2]);
    fixture.set_loss(0, 0.1);
    fixture.publish(300, 1000);
    fixture.sim.run_until_caught_up();
    let sizes = fixture.sim.recorded().iter().filter(|d| data(d).is_some()).map(|d| d.bytes.len());
    let full = 1472 - Keys::OVERHEAD + Keys::DATA_OVERHEAD;
    assert!(sizes.filter(|&size| size == full).count() > 200);
    let repairs = fixture.sent().repair_packets_sent;
    assert!(repairs > 0 && fixture.sim.totals().get("nonces: met again, same bytes") >= repairs);
}

#[test]
fn counters_and_limits_count_the_encryption_overhead_too() {
    let mut fixture =
        Fixture::new(Config { data_limit: Some(MEGABIT), ..keyed() }, &[Consumer::PROMPT]);
    let before = fixture.sent().data_bytes_sent;
    for _ in 0..500 {
        fixture.publish(1, 10);
        fixture.sim.run_for(millis(1) / 5);
    }
    fixture.sim.run_until_caught_up();
    let sent = fixture.sim.recorded().iter().filter(|d| data(d).is_some()).map(|d| d.bytes.len());
    assert_eq!(fixture.sent().data_bytes_sent - before, sent.sum::<usize>() as u64);
}

#[test]
fn an_altered_packet_is_as_good_as_lost() {
    let mut fixture = Fixture::new(keyed(), &[Consumer::PROMPT]);
    let mut left = 40;
    fixture.sim.faults().intercept(move |hop| {
        if left > 0 && data(&hop.datagram).is_some() {
            left -= 1;
            let mut bytes = hop.datagram.bytes.to_vec();
            bytes[left * 3] ^= 0x10;
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    fixture.publish(100, FULL);
    fixture.sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&fixture.sim, fixture.subscriptions[0], fixture.topic), (100, 0));
    assert_eq!(fixture.sim.counters(fixture.nodes[0]).datagrams_unauthentic, 40);
}

#[test]
fn nodes_with_another_key_or_none_get_nothing_and_both_sides_say_why() {
    for (transport, other) in TRANSPORTS.into_iter().zip([Some(2), None].into_iter().cycle()) {
        let ours = Config { transport, ..keyed() };
        let theirs =
            Config { transport, ..other.map_or_else(Config::default, |k| with_keys(k, None)) };
        let mut sim = Sim::new(1);
        let nodes = [sim.start(placed(&ours, 0)), sim.start(placed(&theirs, 1))];
        let topics = [sim.topic(nodes[0], "ours"), sim.topic(nodes[1], "theirs")];
        let wants = [sim.subscribe(nodes[0], &["theirs"]), sim.subscribe(nodes[1], &["ours"])];
        sim.run_for(seconds(1));
        topics.into_iter().for_each(|topic| sim.publish(topic, [100; 10]));
        sim.run_for(seconds(20));
        assert!(
            sim.stream(wants[0], topics[1]).is_none() && sim.stream(wants[1], topics[0]).is_none()
        );
        for (node, other) in [(nodes[0], &theirs), (nodes[1], &ours)] {
            let [Notice::OtherKey { key_id, .. }] = sim.notices(node) else {
                panic!("{:?}", sim.notices(node));
            };
            assert_eq!(*key_id, other.key_id());
            assert_eq!(sim.node(node).peers().iter().count(), 0);
            assert_eq!(sim.node(node).peers().outsiders(sim.now()).count(), 1);
        }
    }
}

#[test]
fn a_seed_with_another_key_tells_its_caller_at_once() {
    for (seed, caller) in [(keyed(), Config::default()), (Config::default(), keyed())] {
        let mut sim = Sim::new(1);
        let seed = sim.start(NodeSpec { multicast: Multicast::NoWay, ..seed.into() });
        let seeds = vec![sim.spec(seed).place().address()];
        let caller = sim.start(NodeSpec { seeds, ..caller.into() });
        sim.run_for(millis(1));
        assert_eq!(reported!(sim, caller, Notice::OtherKey { .. }), 1);
    }
}

#[test]
fn each_step_of_a_rotation_works_with_the_next() {
    let steps =
        [with_keys(1, None), with_keys(1, Some(2)), with_keys(2, Some(1)), with_keys(2, None)];
    for pair in steps.windows(2) {
        for order in [[0, 1], [1, 0]] {
            let spec = |index: u16| pair[order[usize::from(index)]].clone().into();
            let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT]);
            fixture.publish(10, 100);
            fixture.sim.finish();
            assert_eq!(fixture.stream(0).delivered, 11);
            assert_eq!(fixture.sim.totals().get("datagrams_rejected"), 0);
        }
    }
}

#[test]
fn a_whole_earlier_run_is_rejected_by_new_nodes_at_the_same_addresses() {
    let (old, recording) = whole_run(1);
    let mut sim = Sim::new(2);
    let nodes = [0, 2].map(|index| sim.start(placed(&keyed(), index)));
    let topic = sim.topic(nodes[0], "very.secret.topic");
    let subscription = sim.subscribe(nodes[1], &["very.secret.*"]);
    sim.wait_for_subscribers(topic, 1);
    for datagram in &recording {
        for node in nodes {
            let changed =
                sim.faults().inject(node, old.spec(datagram.from).place().address(), datagram);
            let is_key_handshake = KeyHandshake::decode(datagram.plain()).is_some();
            assert!(changed.iter().all(|name| name.starts_with("datagrams_")), "{changed:?}");
            assert!(!is_key_handshake || changed.contains(&"datagrams_stale"));
            assert_eq!(sim.node(node).peers().iter().count(), 1);
        }
        sim.run_for(millis(1));
    }
    sim.run_for(seconds(11));
    for node in nodes {
        assert!(sim.counters(node).datagrams_stale >= recording.len() as u64);
        assert_eq!(sim.notices(node), []);
    }
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (0, 0));
    assert_eq!(sim.totals().get("messages_delivered"), 0);
    sim.finish();
}

#[test]
fn a_beacon_replayed_from_elsewhere_does_not_keep_a_new_node_from_its_publisher() {
    let mut fixture = Fixture::new(keyed(), &[Consumer::default()]);
    fixture.sim.run_for(seconds(2));
    let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
    let is_beacon = |d: &&Datagram| d.from == publisher && d.route == Route::Beacon;
    let beacon = sim.recorded().iter().rfind(is_beacon).unwrap().clone();
    let newcomer = sim.start(keyed());
    sim.faults().inject(newcomer, "192.0.2.66:666".parse().unwrap(), &beacon);
    sim.subscribe(newcomer, &["t"]);
    sim.wait_for_subscribers(fixture.topic, 2);
}

#[test]
fn what_a_node_has_read_once_does_nothing_when_it_is_replayed() {
    let mut fixture = Fixture::new(keyed(), &[Consumer::default()]);
    fixture.publish(200, FULL);
    fixture.sim.run_for(seconds(1));
    let recording = fixture.sim.recorded().to_vec();
    fixture.sim.run_for(millis(10));
    for datagram in recording.iter().filter(|datagram| datagram.route != Route::Beacon) {
        let to =
            if datagram.from == fixture.publisher { fixture.nodes[0] } else { fixture.publisher };
        let source = fixture.sim.spec(datagram.from).address();
        let changed = fixture.sim.faults().inject(to, source, datagram);
        let expected: &[_] = match data(datagram) {
            Some(_) => &["data_packets_received", "duplicate_packets_received"],
            None => &["datagrams_repeated"],
        };
        assert_eq!(changed, expected, "{:?}", datagram.packet());
    }
    assert!(recording.len() > 200);
}

fn replay_to(sim: &mut Sim, to: NodeKey, recording: &[Datagram]) {
    for datagram in recording.iter().filter(is_udp) {
        let source = sim.spec(datagram.from).address();
        sim.faults().inject(to, source, datagram);
    }
}

#[test]
fn no_recording_keeps_a_dead_publisher_alive_or_brings_it_back() {
    let mut fixture = Fixture::new(keyed(), &[Consumer::PROMPT; 2]);
    fixture.publish_steadily(30, millis(100));
    fixture.sim.faults().crash(fixture.publisher);
    let from_it =
        fixture.sim.recorded().iter().filter(|datagram| datagram.from == fixture.publisher);
    let (recording, node): (Vec<_>, _) = (from_it.cloned().collect(), fixture.nodes[0]);
    for second in 1..=100 {
        fixture.sim.run_for(seconds(1));
        replay_to(&mut fixture.sim, node, &recording);
        // The publisher's last packets stay fresh for 5 s, and the time-out takes as long again.
        if second > 10 {
            assert_eq!(fixture.stream(0).ended, Some(EndReason::Timeout));
            assert_eq!(fixture.sim.node(node).peers().iter().count(), 1);
        }
    }
    assert_eq!(fixture.stream(0).delivered, 30);
}

#[test]
fn a_control_packet_that_was_withheld_for_long_is_rejected() {
    let mut fixture = Fixture::new(keyed(), &[Consumer::PROMPT]);
    let withheld = Rc::new(RefCell::new(Vec::new()));
    let keep = withheld.clone();
    fixture.sim.faults().intercept(move |hop| {
        let is_query = matches!(hop.datagram.packet(), Some(Packet::Query(_)));
        keep.borrow_mut().extend(is_query.then(|| hop.datagram.clone()));
        !is_query
    });
    fixture.sim.call(fixture.nodes[0], |node| node.discovery_mut().start_survey());
    let is_answer = |datagram: &Datagram| matches!(datagram.packet(), Some(Packet::Listing(_)));
    for (index, wait) in [(0, seconds(2)), (1, seconds(5))] {
        fixture.sim.run_for(wait);
        let query = withheld.borrow()[index].clone();
        replay_to(&mut fixture.sim, fixture.publisher, &[query]);
        fixture.sim.run_for(millis(10));
        assert_eq!(fixture.sim.recorded().iter().filter(|d| is_answer(d)).count(), 1);
        assert_eq!(fixture.sent().datagrams_stale, index as u64);
    }
}

#[test]
fn copies_that_the_network_makes_are_not_taken_for_an_attack() {
    let mut sim = Sim::new(1);
    sim.faults().set_conditions(NetworkConditions {
        duplication: 1.0,
        duplicate_delay: millis(50),
        ..NetworkConditions::default()
    });
    let mut fixture = Fixture::on(sim, keyed(), &[Consumer::PROMPT; 2]);
    fixture.publish_steadily(100, millis(10));
    fixture.sim.run_until_caught_up();
    let totals = fixture.sim.totals();
    assert!(totals.get("datagrams_repeated") > 100);
    assert_eq!(totals.get("datagrams_rejected"), 0);
    assert!(fixture.sim.running().all(|node| fixture.sim.notices(node).is_empty()));
}

#[test]
fn two_networks_carry_an_encrypted_stream_through_a_failure_of_either_and_alarm_nobody() {
    let mut sim = Sim::new(1);
    sim.faults().set_lan_conditions(
        Lan::Second,
        NetworkConditions { delay: millis(2), ..NetworkConditions::default() },
    );
    let on_both = |_| NodeSpec { redundant_lan: Some(Lan::Second), ..keyed().into() };
    let mut fixture = Fixture::with_specs(sim, on_both, &[Consumer::PROMPT]);
    for lan in Lan::BOTH {
        fixture.sim.faults().fail_lan(lan, fixture.publisher, fixture.nodes[0], seconds(1));
        fixture.publish_steadily(1500, millis(1));
    }
    fixture.sim.run_until_caught_up();
    assert_eq!(
        delivered_and_lost(&fixture.sim, fixture.subscriptions[0], fixture.topic),
        (3000, 0)
    );
    assert_eq!((fixture.naks_sent(0), fixture.sim.totals().get("datagrams_rejected")), (0, 0));
}

#[test]
fn a_peer_forwards_the_publishers_own_ciphertext_whichever_key_it_encrypts_with() {
    let spec = |index| {
        let keys = if index == 0 { with_keys(1, Some(2)) } else { with_keys(2, Some(1)) };
        Config { repair: Repair::Peers, data_limit: Some(1000 * MEGABIT), ..keys }.into()
    };
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT; 12]);
    (0..12).for_each(|subscriber| fixture.set_loss(subscriber, 0.02));
    fixture.publish(500, 1000);
    fixture.sim.run_until_caught_up();
    let all = fixture.sim.recorded().iter().filter(|datagram| data(datagram).is_some());
    let (own, forwarded): (Vec<_>, Vec<_>) = all.partition(|d| d.from == fixture.publisher);
    assert!(forwarded.len() > 50, "{}", forwarded.len());
    assert!(forwarded.iter().all(|copy| own.iter().any(|sent| sent.bytes == copy.bytes)));
    assert_eq!(fixture.sim.totals().get("datagrams_rejected"), 0);
}

#[test]
fn a_lone_message_reaches_subscribers_that_were_running() {
    let mut sim = Sim::new(1);
    sim.faults()
        .set_conditions(NetworkConditions { delay: millis(3), ..NetworkConditions::default() });
    let subscriber = sim.start(keyed());
    let subscription = sim.subscribe(subscriber, &["t"]);
    sim.run_for(seconds(3));
    let publisher = sim.start(keyed());
    let topic = sim.topic(publisher, "t");
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (1, 0));
}

#[test]
fn a_long_pause_on_either_side_costs_no_second_start() {
    let config = Config { node_timeout: seconds(300), max_stall: None, ..keyed() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    for node in [fixture.publisher, fixture.nodes[0]] {
        fixture.sim.faults().pause(node, seconds(100));
        fixture.sim.run_for(seconds(101));
        fixture.publish(5, 10);
        fixture.sim.run_for(millis(10));
    }
    assert_eq!(delivered_and_lost(&fixture.sim, fixture.subscriptions[0], fixture.topic), (10, 0));
}
