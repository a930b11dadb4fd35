//! Paths with a smaller MTU than their nodes have. None of these excuses a loss.

use std::time::Duration;

use fanwire_proto::wire::{Frame, Nak, Packet};
use fanwire_proto::{Config, EndReason, Keys, Notice, Repair, Transport};
use fanwire_sim::{
    Bottleneck, Consumer, Datagram, Lan, MtuScope, NetworkConditions, NodeSpec, Sim,
};
use fanwire_sim::{micros, millis, seconds};

use crate::fixture::{FULL, Fixture, MEGABIT, carries, carries_message, data, reported, using};

fn keyed(config: Config) -> Config {
    Config { keys: Some(Keys::new(&[1; 32], None)), ..config }
}

fn with_and_without_a_key(config: Config) -> [Config; 2] {
    [keyed(config.clone()), config]
}

fn by_peers() -> Config {
    Config { repair: Repair::Peers, ..Config::default() }
}

fn every_udp_config() -> impl Iterator<Item = Config> {
    let configs = [using(Transport::Multicast), using(Transport::Unicast), by_peers()];
    configs.into_iter().flat_map(with_and_without_a_key)
}

/// The MTUs that the publisher has said its packets were shrunk to.
fn shrunk_to(fixture: &Fixture) -> Vec<usize> {
    let mtu = |notice: &Notice| match notice {
        Notice::PacketsShrunk { mtu, .. } => Some(*mtu),
        _ => None,
    };
    fixture.sim.notices(fixture.publisher).iter().filter_map(mtu).collect()
}

/// Publishes a burst, which must need no repair and no segment. Returns its largest IP packet.
fn size_of_new_packets(fixture: &mut Fixture) -> usize {
    let (before, repairs) = (fixture.sim.recorded().len(), fixture.sent().repair_packets_sent);
    fixture.publish(50, FULL);
    fixture.sim.run_until_caught_up();
    let sent = &fixture.sim.recorded()[before..];
    assert!(sent.iter().all(|datagram| datagram.reassembled.is_none()));
    assert_eq!(fixture.sent().repair_packets_sent, repairs);
    sent.iter().filter(|d| data(d).is_some()).map(|d| d.bytes.len() + 28).max().unwrap()
}

#[track_caller]
fn assert_whole(fixture: &mut Fixture) {
    fixture.sim.run_until_caught_up();
    for subscriber in 0..fixture.nodes.len() {
        let stream = fixture.stream(subscriber);
        assert_eq!((stream.delivered, stream.lost()), (fixture.sim.published(fixture.topic), 0));
    }
}

fn is_about_mtu(datagram: &Datagram) -> bool {
    datagram.reassembled.is_some() || matches!(datagram.packet(), Some(Packet::MtuProbe(_)))
}

#[test]
fn a_stream_shrinks_to_the_path_of_one_subscriber_in_mid_flow_and_loses_nothing() {
    for config in every_udp_config() {
        for mtu in [576, 1000, 1400] {
            let mut fixture = Fixture::new(config.clone(), &[Consumer::PROMPT; 3]);
            fixture.publish(1000, FULL);
            fixture.sim.run_for(millis(1));
            fixture.sim.faults().set_mtu(MtuScope::To(fixture.nodes[1]), Some(mtu));
            fixture.publish(1000, FULL);
            assert_whole(&mut fixture);
            assert!(fixture.stream(1).longest_delay < millis(500), "{:?}", fixture.stream(1));
            fixture.sim.run_for(millis(100));
            assert_eq!(shrunk_to(&fixture), [mtu]);
            assert_eq!(size_of_new_packets(&mut fixture), mtu);
            fixture.sim.finish();
        }
    }
}

#[test]
fn one_large_message_before_a_close_gets_through_a_narrow_route() {
    for config in every_udp_config() {
        let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 3]);
        fixture.sim.faults().set_mtu(MtuScope::From(fixture.publisher), Some(576));
        fixture.publish(1, FULL);
        fixture.sim.close(fixture.publisher);
        assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
        assert_whole(&mut fixture);
        assert_eq!(fixture.stream(0).ended, Some(EndReason::Closed));
    }
}

#[test]
fn a_narrow_route_for_multicast_alone_is_found_though_repairs_pass() {
    for subscribers in [1, 5] {
        let mut fixture = Fixture::with_subscribers(subscribers);
        fixture.sim.faults().set_mtu(MtuScope::MulticastFrom(fixture.publisher), Some(1300));
        fixture.publish_steadily(100, millis(1));
        assert_whole(&mut fixture);
        assert_eq!(size_of_new_packets(&mut fixture), 1300);
    }
}

#[test]
fn jumbo_packets_cross_the_narrowest_path_under_loss() {
    for config in with_and_without_a_key(Config { datagram: 8972, ..Config::default() }) {
        let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 2]);
        fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.2));
        fixture
            .nodes
            .iter()
            .for_each(|&node| fixture.sim.faults().set_mtu(MtuScope::To(node), Some(576)));
        fixture.publish(20, 20_000);
        assert_whole(&mut fixture);
        fixture.sim.finish();
    }
}

#[test]
fn small_messages_between_large_ones_do_not_hide_a_distant_black_hole() {
    let mut sim = Sim::new(1);
    sim.faults()
        .set_conditions(NetworkConditions { delay: millis(30), ..NetworkConditions::default() });
    let mut fixture = Fixture::on(sim, using(Transport::Unicast), &[Consumer::PROMPT]);
    fixture.sim.faults().set_mtu(MtuScope::To(fixture.nodes[0]), Some(1280));
    for len in [FULL, 10].repeat(200) {
        fixture.publish(1, len);
        fixture.sim.run_for(millis(10));
    }
    assert_whole(&mut fixture);
    assert!(fixture.stream(0).longest_delay < seconds(2), "{:?}", fixture.stream(0));
}

#[test]
fn a_subscriber_that_gives_gaps_up_at_once_still_has_its_path_measured() {
    let with_max_delay = Consumer { max_delay: Some(micros(100)), ..Consumer::PROMPT };
    let mut fixture = Fixture::new(using(Transport::Unicast), &[with_max_delay]);
    fixture.sim.faults().set_mtu(MtuScope::To(fixture.nodes[0]), Some(1280));
    for len in [FULL, 10].repeat(50) {
        fixture.publish(1, len);
        fixture.sim.run_for(millis(20));
    }
    assert_eq!(shrunk_to(&fixture), [1280]);
    assert!(fixture.stream(0).lost() <= 5, "{:?}", fixture.stream(0));
}

#[test]
fn packets_grow_again_when_the_path_does_or_its_subscriber_leaves() {
    for config in [using(Transport::Multicast), using(Transport::Unicast)] {
        let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 2]);
        let port = MtuScope::To(fixture.nodes[1]);
        for (mtu, size) in [(Some(700), 700), (Some(1200), 1200), (None, 1500), (Some(900), 900)] {
            fixture.sim.faults().set_mtu(port, mtu);
            fixture.publish_steadily(50, millis(100));
            assert_eq!(size_of_new_packets(&mut fixture), size);
        }
        assert_whole(&mut fixture);
        assert_eq!(shrunk_to(&fixture), [700, 900]);
        fixture.sim.close(fixture.nodes[1]);
        fixture.publish_steadily(100, millis(100));
        assert_eq!(size_of_new_packets(&mut fixture), 1500);
    }
}

#[test]
fn two_narrow_networks_lose_nothing_nor_does_the_wide_one_failing() {
    let spec = |_| NodeSpec { redundant_lan: Some(Lan::Second), ..Config::default().into() };
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT; 2]);
    fixture
        .sim
        .faults()
        .intercept(|hop| hop.lan() == Lan::First || hop.datagram.bytes.len() + 28 <= 1000);
    fixture.publish_steadily(100, millis(1));
    for &node in &fixture.nodes {
        fixture.sim.faults().fail_lan(Lan::First, fixture.publisher, node, seconds(1));
    }
    fixture.publish_steadily(100, millis(1));
    assert_whole(&mut fixture);
    fixture.sim.faults().set_mtu(MtuScope::From(fixture.publisher), Some(600));
    fixture.publish_steadily(200, millis(10));
    assert_whole(&mut fixture);
    assert_eq!(shrunk_to(&fixture), [1000, 600]);
}

#[test]
fn patterns_history_replies_and_listings_cross_a_path_that_is_narrow_from_the_start() {
    for config in with_and_without_a_key(Config { retain: 100, ..Config::default() }) {
        for (there, back) in [(Some(576), None), (None, Some(576)), (Some(576), Some(576))] {
            let mut sim = Sim::new(1);
            let [server, client] = [(); 2].map(|()| sim.start(config.clone()));
            sim.faults().set_mtu(MtuScope::Between(client, server), there);
            sim.faults().set_mtu(MtuScope::Between(server, client), back);
            let names: Vec<_> = (0..30).map(|index| format!("{index:0>255}")).collect();
            let topics: Vec<_> = names.iter().map(|name| sim.topic(server, name)).collect();
            sim.publish(topics[0], [FULL; 100]);
            sim.app(server).respond("echo");
            sim.run_for(millis(100));

            let patterns: Vec<_> = names.iter().map(String::as_str).collect();
            let consumer = Consumer { history: u64::MAX, ..Consumer::PROMPT };
            let subscription = sim.subscribe_as(client, &patterns, consumer);
            let request = sim.app(client).ask("echo", 20_000, seconds(2));
            assert_eq!(sim.await_results(request).from, [sim.node(server).id()]);
            sim.run_until_caught_up();
            assert_eq!(sim.stream(subscription, topics[0]).unwrap().delivered, 100);

            let id = sim.node(server).id();
            sim.call(client, |node| node.discovery_mut().start_survey());
            sim.run_for(millis(200));
            let lists = &sim
                .call(client, |node| node.discovery_mut().finish_survey())
                .expect("it has not ended")[&id];
            assert!(
                lists.complete && names.iter().all(|n| lists.topics.iter().any(|t| t.name == *n))
            );
            sim.finish();
        }
    }
}

#[test]
fn the_tokens_of_many_publishers_go_round_a_region_of_narrow_paths() {
    let mut sim = Sim::new(1);
    let publishers = [(); 12].map(|()| sim.start(by_peers()));
    let topics = publishers.map(|node| sim.topic(node, "t"));
    let members = [(); 4].map(|()| sim.start(by_peers()));
    for node in members {
        sim.faults().set_mtu(MtuScope::To(node), Some(576));
        sim.subscribe(node, &["t"]);
    }
    topics.into_iter().for_each(|topic| sim.wait_for_subscribers(topic, 4));
    let mut publish_and_count_skips = || {
        for _ in 0..200 {
            topics.into_iter().for_each(|topic| sim.publish(topic, [100]));
            sim.run_for(millis(2));
        }
        members.map(|node| sim.counters(node).ring_members_skipped)
    };
    assert_eq!(publish_and_count_skips(), publish_and_count_skips());
    assert!(members.iter().any(|&n| reported!(sim, n, Notice::PacketsShrunk { .. }) > 0));
    sim.finish();
}

#[test]
fn a_path_below_576_bytes_is_named_and_nothing_hangs() {
    let mut fixture = Fixture::new(Config::default(), &[Consumer::PROMPT]);
    fixture.sim.faults().excuse(fixture.publisher, fixture.nodes[0]);
    fixture.sim.faults().set_mtu(MtuScope::To(fixture.nodes[0]), Some(500));
    fixture.publish(100, FULL);
    fixture.sim.run_for(seconds(1));
    let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
    assert_eq!(reported!(sim, publisher, Notice::LargePacketsLost { size: 576, .. }), 1);
    sim.run_for(seconds(11));
    sim.close(publisher);
    sim.run_until_stopped(publisher);
    sim.run_until_caught_up();
    let stream = fixture.stream(0);
    assert_eq!((stream.delivered + stream.lost(), stream.ended), (100, Some(EndReason::Closed)));
}

#[test]
fn a_healthy_path_is_never_probed() {
    for config in every_udp_config() {
        let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 3]);
        fixture.publish(2000, FULL);
        assert_whole(&mut fixture);
        assert!(!fixture.sim.recorded().iter().any(is_about_mtu));
    }
}

#[test]
fn neither_heavy_loss_nor_congestion_nor_a_one_way_partition_is_taken_for_a_small_mtu() {
    let mut fixture = Fixture::with_subscribers(4);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.5));
    fixture.publish_steadily(2000, millis(1));
    fixture.sim.faults().partition_one_way(fixture.publisher, fixture.nodes[0], seconds(4));
    fixture.publish_steadily(2000, millis(2));
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.0));
    fixture.sim.run_until_caught_up();
    let bottleneck = Some(Bottleneck { bits_per_second: 20 * MEGABIT, queue: 10_000 });
    fixture.sim.faults().set_conditions_to(
        fixture.nodes[1],
        NetworkConditions { bottleneck, ..NetworkConditions::default() },
    );
    fixture.publish(2000, FULL);
    fixture.sim.run_until_caught_up();
    assert!(fixture.sim.recorded().iter().any(is_about_mtu));
    assert_eq!(shrunk_to(&fixture), []);
    fixture.sim.faults().set_conditions_to(fixture.nodes[1], NetworkConditions::default());
    assert_eq!(size_of_new_packets(&mut fixture), 1500);
}

#[test]
fn with_a_key_forged_segments_cost_only_repairs() {
    let mut fixture = Fixture::new(keyed(using(Transport::Unicast)), &[Consumer::PROMPT]);
    fixture.sim.faults().set_mtu(MtuScope::To(fixture.nodes[0]), Some(576));
    let mut forgeries = 20;
    fixture.sim.faults().intercept(move |hop| {
        let is_first = matches!(hop.datagram.packet(), Some(Packet::Segment(s)) if s.index == 0);
        if is_first && forgeries > 0 {
            forgeries -= 1;
            let mut bytes = hop.datagram.bytes.to_vec();
            *bytes.last_mut().unwrap() ^= 1;
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    fixture.publish(200, FULL);
    assert_whole(&mut fixture);
    assert_eq!(fixture.sim.counters(fixture.nodes[0]).datagrams_unauthentic, 20);
    fixture.sim.finish();
}

#[test]
fn the_time_that_measuring_a_path_takes_does_not_count_as_a_stall() {
    const DELAY: Duration = millis(10);
    let time_to_first_segment = |max_stall| {
        let mut sim = Sim::new(1);
        sim.faults().set_conditions(NetworkConditions { delay: DELAY, ..Default::default() });
        let config = Config { max_stall, ..using(Transport::Unicast) };
        let mut fixture = Fixture::on(sim, config, &[Consumer::PROMPT]);
        fixture.sim.faults().set_mtu(MtuScope::To(fixture.nodes[0]), Some(1000));
        let began = fixture.sim.now();
        fixture.publish(5, FULL);
        assert_whole(&mut fixture);
        assert_eq!(fixture.sent().subscribers_left_behind, 0);
        let first = fixture.sim.recorded().iter().find(|sent| sent.reassembled.is_some());
        first.expect("nothing went in segments").sent_at - began
    };
    // This `max-stall` would run out while the first segments are in flight.
    time_to_first_segment(Some(time_to_first_segment(None) + DELAY / 2));
}

#[test]
fn a_path_is_measured_though_naks_keep_naming_a_gap_that_the_publisher_ignores() {
    let mut fixture = Fixture::new(using(Transport::Multicast), &[Consumer::PROMPT; 2]);
    let leaver = fixture.nodes[0];
    fixture.sim.subscribe(leaver, &["other"]);
    fixture.sim.run_for(millis(100));
    // The node leaves the lane after message 1, is not told so, and goes on hearing the group.
    fixture.sim.faults().intercept(move |hop| {
        let is_barrier = carries(hop, |frame| matches!(frame, Frame::Begin { .. }));
        let is_whole = hop.datagram.reassembled.is_none();
        hop.to != leaver || !(is_barrier || (is_whole && carries_message(hop, 1)))
    });
    fixture.publish_steadily(1, micros(10));
    fixture.sim.subscription(fixture.subscriptions[0]).unsubscribe();
    fixture.sim.run_for(micros(150));
    fixture.publish_steadily(1, micros(20));
    // So its second gap, which it is not owed, follows a large packet that arrived.
    fixture.sim.faults().set_mtu(MtuScope::To(leaver), Some(1000));
    fixture.publish_steadily(1, micros(20));
    fixture.publish(1, 10);
    fixture.sim.run_for(seconds(1));
    let packets = fixture.sim.recorded().iter().filter_map(Datagram::packet);
    let is_for_second_gap = |nak: Nak<'_>| nak.ranges.iter().any(|gap| gap.start > 2);
    let naks = packets.filter(|it| matches!(*it, Packet::Nak(nak) if is_for_second_gap(nak)));
    assert!(naks.count() > 1);
    assert!(shrunk_to(&fixture).contains(&1000), "{:?}", shrunk_to(&fixture));
    fixture.sim.faults().stop_intercepting();
    fixture.sim.finish();
}

#[test]
fn a_datagram_gets_through_a_queue_that_is_shorter_than_its_segments() {
    let config = Config { datagram: 65_000, ..using(Transport::Unicast) };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    let bottleneck = Some(Bottleneck { bits_per_second: 1000 * MEGABIT, queue: 20 });
    let short_queue = NetworkConditions { bottleneck, ..NetworkConditions::default() };
    fixture.sim.faults().set_conditions_to(fixture.nodes[0], short_queue);
    fixture.sim.faults().set_mtu(MtuScope::From(fixture.publisher), Some(1400));
    fixture.publish(1, 60_000);
    assert_whole(&mut fixture);
}
