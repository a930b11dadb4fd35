//! Views by beacons, and the list of lanes.

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Members, NodeId, TopicView};
use fanwire_sim::{NetworkConditions, NodeKey, Sim, millis, seconds};

use crate::fixture::{Fixture, using};

fn watch(sim: &mut Sim, node: NodeKey, topic: &str) {
    let now = sim.now();
    sim.call(node, |node| node.watch(now, topic));
}

fn views(sim: &mut Sim, node: NodeKey) -> Vec<TopicView> {
    sim.call(node, |node| std::iter::from_fn(|| node.next_view()).collect())
}

fn ids(sim: &Sim, nodes: &[NodeKey]) -> Vec<NodeId> {
    let mut ids: Vec<_> = nodes.iter().map(|&node| sim.node(node).id()).collect();
    ids.sort();
    ids
}

fn members(sim: &Sim, publishers: &[NodeKey], subscribers: &[NodeKey]) -> Members {
    Members { publishers: ids(sim, publishers), subscribers: ids(sim, subscribers) }
}

#[test]
fn the_first_view_is_whole_and_a_change_does_not_wait_for_the_next_regular_beacon() {
    let mut fixture = Fixture::with_subscribers(3);
    let sim = &mut fixture.sim;
    sim.run_for(seconds(5));
    let watcher = sim.start(Config::default());
    let keys = [0, 1].map(|index| sim.subscribe(fixture.nodes[index], &["news.*"]));
    sim.topic(fixture.publisher, "news.a");
    watch(sim, watcher, "news.a");
    sim.run_for(millis(100));
    let [first] = &views(sim, watcher)[..] else { panic!("not one view") };
    assert_eq!(first.members, members(sim, &[fixture.publisher], &fixture.nodes[..2]));

    sim.subscription(keys[0]).unsubscribe();
    sim.run_for(millis(30));
    let [second] = &views(sim, watcher)[..] else { panic!("not one view") };
    assert_eq!(second.members, members(sim, &[fixture.publisher], &fixture.nodes[1..2]));
    assert_eq!((first.number, second.number), (1, 2));
}

#[test]
fn watching_adds_nothing_to_idle_traffic() {
    let idle_packets = |watches: bool| {
        let mut fixture = Fixture::with_subscribers(4);
        for node in fixture.nodes.iter().filter(|_| watches) {
            (0..200).for_each(|topic| watch(&mut fixture.sim, *node, &format!("t.{topic}")));
        }
        fixture.sim.run_for(seconds(10));
        let before = fixture.sim.totals().get("discovery_packets_sent");
        fixture.sim.run_for(seconds(20));
        fixture.sim.totals().get("discovery_packets_sent") - before
    };
    assert_eq!(idle_packets(true), idle_packets(false));
}

#[test]
fn a_node_that_watches_nothing_asks_nothing() {
    let mut fixture = Fixture::with_subscribers(2);
    watch(&mut fixture.sim, fixture.nodes[0], "t");
    fixture.sim.run_for(seconds(1));
    fixture.sim.call(fixture.nodes[0], |node| node.unwatch("t"));
    fixture.sim.record();
    fixture.sim.topic(fixture.publisher, "another");
    fixture.sim.run_for(seconds(3));
    let mut packets = fixture.sim.recorded().iter().filter_map(|datagram| datagram.packet());
    assert!(!packets.any(|packet| matches!(packet, Packet::Inquiry(_))));
}

#[test]
fn views_come_to_agree_after_loss_a_crash_and_a_partition() {
    for seed in 0..20 {
        let mut sim = Sim::new(seed);
        sim.faults().set_conditions(NetworkConditions::with_loss(0.2));
        let nodes = [(); 5].map(|()| sim.start(Config::default()));
        let topics: Vec<_> = (0..150).map(|topic| format!("t.{}.{topic}", topic % 3)).collect();
        for watcher in &nodes[..2] {
            topics.iter().for_each(|topic| watch(&mut sim, *watcher, topic));
        }
        let passing = sim.subscribe(nodes[1], &["**"]);
        sim.subscribe(nodes[2], &["t.0.*"]);
        sim.subscribe(nodes[4], &["**"]);
        sim.faults().partition(nodes[0], nodes[3], seconds(8));
        for topic in topics.iter().step_by(2) {
            sim.topic(nodes[3], topic);
            sim.run_for(millis(3));
        }
        sim.subscription(passing).unsubscribe();
        sim.faults().crash(nodes[4]);
        sim.run_for(seconds(20));
        for watcher in &nodes[..2] {
            let latest = views(&mut sim, *watcher);
            assert_eq!(latest.len(), topics.len());
            for (index, view) in latest.iter().enumerate() {
                let publishers = &nodes[3..3 + usize::from(index % 2 == 0)];
                let subscribers = &nodes[2..2 + usize::from(index % 3 == 0)];
                assert_eq!(view.members, members(&sim, publishers, subscribers), "seed {seed}");
            }
        }
    }
}

#[test]
fn a_survey_lists_each_lane_with_all_its_subscribers() {
    let mut sim = Sim::new(1);
    let config = Config { datagram: 548, ..using(fanwire_proto::Transport::Multicast) };
    let [publisher, observer] = [(); 2].map(|()| sim.start(config.clone()));
    let nodes = [(); 70].map(|()| sim.start(config.clone()));
    for (index, &node) in nodes.iter().enumerate() {
        sim.subscribe(node, &[if index < 2 { "*" } else { "wide" }]);
    }
    let topics = ["wide", "narrow"].map(|name| sim.topic(publisher, name));
    sim.wait_for_subscribers(topics[0], nodes.len());
    sim.run_for(seconds(2));
    sim.call(observer, |node| node.discovery_mut().start_survey());
    sim.run_for(seconds(1));
    let lists = sim.call(observer, |node| node.discovery_mut().finish_survey()).unwrap();
    let mut lanes = lists[&sim.node(publisher).id()].lanes.clone();
    lanes.sort_by_key(|lane| lane.members.len());
    let listed: Vec<_> = lanes.iter().map(|lane| lane.members.clone()).collect();
    assert_eq!(listed, [ids(&sim, &nodes[..2]), ids(&sim, &nodes[2..])]);
    assert!(lanes.iter().all(|lane| lane.group.is_some() && !lane.ring));
}
