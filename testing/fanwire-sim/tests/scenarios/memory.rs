//! What peers can make a node hold stays within `memory`, and what is given up is told.

use std::cell::RefCell;
use std::rc::Rc;

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Config, Delivery, EndReason, Notice, Pace, Repair, Shortage, Transport};
use fanwire_sim::{Consumer, NetworkConditions, NodeKey, Sim, TopicKey, millis, seconds};

use crate::fixture::{
    FULL, Fixture, SHORT_QUEUE, carries, carries_message, delivered_and_lost, is, placed, reported,
    using,
};

const MEMORY: usize = 1 << 20;

fn small() -> Config {
    Config { memory: MEMORY, ..Config::default() }
}

/// Starts a publisher that has sent one message on each of its topics.
fn publisher_of(sim: &mut Sim, config: Config, count: usize) -> (NodeKey, Vec<TopicKey>) {
    let node = sim.start(config);
    let topics: Vec<_> = (0..count).map(|index| sim.topic(node, &format!("t.{index}"))).collect();
    sim.run_for(millis(100));
    topics.iter().for_each(|&topic| sim.publish(topic, [10]));
    sim.run_for(millis(100));
    (node, topics)
}

#[track_caller]
fn assert_within_memory(sim: &Sim, node: NodeKey) {
    let used = sim.node(node).stats().memory_used();
    assert!(used <= sim.config(node).memory, "it holds {used} bytes");
}

#[test]
fn crashed_publishers_stay_within_memory_and_every_stream_of_theirs_ends() {
    let mut sim = Sim::new(1);
    let node = sim.start(small());
    let subscription = sim.subscribe(node, &["t.*"]);
    for _ in 0..12 {
        let (publisher, topics) = publisher_of(&mut sim, Config::default(), 1500);
        assert_within_memory(&sim, node);
        sim.faults().crash(publisher);
        sim.run_for(seconds(7));
        assert!(sim.node(node).stats().memory_used() < MEMORY / 4);
        for topic in topics {
            let stream = sim.stream(subscription, topic).unwrap();
            assert_eq!((stream.delivered, stream.ended), (1, Some(EndReason::Timeout)));
        }
    }
}

#[test]
fn a_publisher_that_returns_after_its_streams_were_compacted_has_its_gap_reported_exactly() {
    let mut sim = Sim::new(1);
    let node = sim.start(small());
    let subscription = sim.subscribe(node, &["t.*"]);
    let (publisher, topics) = publisher_of(&mut sim, Config::default(), 1000);
    for round in 1..=2 {
        sim.faults().partition(publisher, node, seconds(8));
        sim.run_for(seconds(7));
        assert!(sim.node(node).budget().used() < 10_000, "the streams are still there");
        sim.publish(topics[700], [10, 10]);
        sim.run_for(seconds(3));
        sim.publish(topics[700], [10]);
        sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&sim, subscription, topics[700]), (1 + round, 2 * round));
        assert_eq!(delivered_and_lost(&sim, subscription, topics[701]), (1, 0));
    }
}

#[test]
fn a_publisher_that_returns_after_it_was_forgotten_starts_again_and_repeats_no_history() {
    let mut sim = Sim::new(1);
    let node = sim.start(small());
    sim.subscribe_as(node, &["t.*"], Consumer { history: 10, ..Consumer::PROMPT });
    let (publisher, topics) = publisher_of(&mut sim, Config { retain: 10, ..Config::default() }, 1);
    sim.faults().partition(publisher, node, seconds(60));
    for _ in 0..7 {
        let (other, _) = publisher_of(&mut sim, Config::default(), 1500);
        sim.faults().crash(other);
        sim.run_for(seconds(7));
    }
    sim.publish(topics[0], [10, 10]);
    // The checker knows no second start, so the events are compared here.
    sim.faults().stop_checking();
    let events = Rc::new(RefCell::new(Vec::new()));
    let seen = events.clone();
    sim.faults().sabotage(node).tamper_with_deliveries(move |delivery, _| {
        seen.borrow_mut().push(match delivery {
            Delivery::Start { seq } => format!("start {seq}"),
            Delivery::Run(run) => format!("messages {:?}", run.seq..run.end()),
            other => format!("{other:?}"),
        });
    });
    sim.run_for(seconds(15));
    sim.publish(topics[0], [10]);
    sim.run_for(millis(100));
    assert_eq!(*events.borrow(), ["start 4", "messages 4..5"]);
    assert_eq!(
        reported!(sim, node, Notice::OutOfMemory { effect, .. } if *effect == Shortage::Positions.to_string()),
        1
    );
}

#[test]
fn the_publisher_with_most_streams_is_suspended_and_joined_again_when_there_is_room() {
    let mut sim = Sim::new(1);
    let node = sim.start(small());
    let subscription = sim.subscribe(node, &["t.*"]);
    let (_, few) = publisher_of(&mut sim, Config::default(), 3);
    let (large, many) = publisher_of(&mut sim, Config::default(), 1550);
    let (crashing, _) = publisher_of(&mut sim, Config::default(), 1000);
    sim.faults().excuse(large, node);
    let (newcomer, new) = publisher_of(&mut sim, Config::default(), 1100);
    assert_within_memory(&sim, node);
    sim.run_for(seconds(2));
    assert_eq!(
        reported!(sim, node, Notice::OutOfMemory { effect, .. } if *effect == Shortage::Streams.to_string()),
        1
    );
    assert_eq!(sim.stream(subscription, many[0]).unwrap().ended, Some(EndReason::Timeout));
    assert!(
        new.iter()
            .chain(&few)
            .all(|&topic| delivered_and_lost(&sim, subscription, topic) == (1, 0))
    );

    sim.publish(many[0], [10, 10]);
    [crashing, newcomer].into_iter().for_each(|publisher| sim.faults().crash(publisher));
    sim.run_for(seconds(8));
    sim.publish(many[0], [10]);
    sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&sim, subscription, many[0]), (2, 2));
}

#[test]
fn closed_publishers_last_messages_for_an_unpolled_subscription_stay_within_memory() {
    let mut sim = Sim::new(1);
    let node = sim.start(Config { memory: 4 * MEMORY, ..Config::default() });
    let subscription = sim.subscribe_as(node, &["t.*"], SHORT_QUEUE);
    sim.faults().stop_polling(subscription, seconds(100));
    let config = Config { max_stall: Some(seconds(1)), ..Config::default() };
    let topics = [(); 10].map(|()| {
        let (publisher, topics) = publisher_of(&mut sim, config.clone(), 1);
        sim.faults().excuse(publisher, node);
        sim.publish(topics[0], [FULL; 260]);
        sim.close(publisher);
        sim.run_for(seconds(8));
        assert_within_memory(&sim, node);
        topics[0]
    });
    sim.run_for(seconds(30));
    let counts = topics.map(|topic| delivered_and_lost(&sim, subscription, topic));
    assert!(counts.iter().all(|(delivered, lost)| delivered + lost == 261), "{counts:?}");
    assert!(counts[0] == (261, 0) && counts[9] == (0, 261), "{counts:?}");
    assert!(sim.node(node).budget().used() < 10_000);
}

#[test]
fn a_dead_publishers_ring_is_copied_out_for_an_unpolled_subscription_and_nothing_is_lost() {
    let mut sim = Sim::new(1);
    let config = Config { max_stall: None, ..using(Transport::Shm) };
    let [node, publisher] = [0, 1].map(|index| sim.start(placed(&config, index)));
    let (subscription, topic) =
        (sim.subscribe_as(node, &["t"], SHORT_QUEUE), sim.topic(publisher, "t"));
    sim.wait_for_subscribers(topic, 1);
    sim.run_for(millis(100));
    sim.faults().stop_polling(subscription, seconds(20));
    sim.publish(topic, [FULL; 200]);
    sim.run_for(millis(100));
    sim.faults().crash(publisher);
    sim.run_for(seconds(10));
    assert!(sim.node(node).budget().used() > 150 * FULL, "they are still in the ring");
    sim.run_for(seconds(15));
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (200, 0));
}

#[test]
fn patterns_that_do_not_fit_a_publishers_memory_are_refused_until_others_have_gone() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(small());
    let topic = sim.topic(publisher, "t.0");
    let patterns: Vec<_> = (0..2000).map(|index| format!("t.{index}")).collect();
    let patterns: Vec<_> = patterns.iter().map(String::as_str).collect();
    let nodes = [(); 2].map(|()| {
        let node = sim.start(Config::default());
        sim.subscribe(node, &patterns);
        sim.run_for(millis(500));
        node
    });
    assert_eq!(sim.subscribers(topic), 1);
    assert!(
        reported!(sim, publisher, Notice::OutOfMemory { effect, .. } if *effect == Shortage::Patterns.to_string())
            > 0
    );
    assert!(sim.node(publisher).budget().used() <= MEMORY / 2);
    sim.faults().crash(nodes[0]);
    sim.run_for(seconds(7));
    assert_eq!((sim.subscribers(topic), sim.counters(publisher).subscribers_joined), (1, 2));
}

#[test]
fn a_subscription_whose_patterns_are_refused_leaves_the_nodes_other_streams_alone() {
    let mut sim = Sim::new(1);
    let node = sim.start(Config::default());
    let subscription = sim.subscribe(node, &["t.0"]);
    let (publisher, topics) = publisher_of(&mut sim, small(), 1);
    let patterns: Vec<_> = (0..4000).map(|index| format!("other.{index}")).collect();
    sim.subscribe(node, &patterns.iter().map(String::as_str).collect::<Vec<_>>());
    sim.run_for(seconds(8));
    sim.publish(topics[0], [10]);
    sim.run_for(millis(100));
    assert!(reported!(sim, publisher, Notice::OutOfMemory { .. }) > 0);
    let stream = sim.stream(subscription, topics[0]).unwrap();
    assert_eq!((stream.delivered, stream.timeouts), (2, 0));
}

#[test]
fn a_crowd_that_joins_a_publisher_of_many_topics_is_sent_its_snapshots_one_by_one() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(small());
    let name = |index| format!("t.{index:0200}");
    let topics: Vec<_> = (0..1500).map(|index| sim.topic(publisher, &name(index))).collect();
    for _ in 0..10 {
        let node = sim.start(Config::default());
        sim.subscribe(node, &["t.*"]);
    }
    sim.wait_for_subscribers(topics[0], 10);
    // One sequence snapshot, of a third of `memory`, may go beyond it.
    let peak = sim.call(publisher, |node| node.take_memory_peak());
    assert!((MEMORY..3 * MEMORY / 2).contains(&peak), "{peak}");
}

#[test]
fn patterns_are_taken_while_buffers_that_are_mostly_empty_fill_a_publishers_memory() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(Config { datagram: 65_507, ..small() });
    let topic = sim.topic(publisher, "t");
    // Each control lane then keeps one short packet, in a buffer of 64 KiB.
    sim.faults().intercept(|hop| !is!(hop, Packet::Status(_)));
    let subscriptions = [(); 24].map(|()| {
        let node = sim.start(Config::default());
        let subscription = sim.subscribe(node, &["t"]);
        sim.run_for(millis(10));
        subscription
    });
    assert!(sim.node(publisher).stats().memory_used() > MEMORY);
    assert!(subscriptions.iter().all(|&key| sim.stream(key, topic).is_some()));
    sim.faults().stop_intercepting();
    sim.finish();
}

/// Fills a node's room for packets from a publisher of its own, for 3 s. Returns that publisher.
fn starve(sim: &mut Sim, node: NodeKey) -> NodeKey {
    let publisher = sim.start(Config { pace: Pace::Source, ..Config::default() });
    let topic = sim.topic(publisher, "flood");
    let subscription = sim.subscribe_as(node, &["flood"], SHORT_QUEUE);
    sim.wait_for_subscribers(topic, 1);
    sim.faults().stop_polling(subscription, seconds(3));
    for _ in 0..100 {
        sim.publish(topic, [FULL; 10]);
        sim.run_for(millis(1));
    }
    publisher
}

#[test]
fn a_control_lane_with_no_memory_for_repairs_does_not_keep_asking_for_them() {
    let mut sim = Sim::new(1);
    let node = sim.start(small());
    let publisher = starve(&mut sim, node);
    // The topics' names take many packets, behind a barrier that waits for the full queue.
    (0..100).for_each(|index| _ = sim.topic(publisher, &format!("long.{index:0200}")));
    sim.subscribe(node, &["long.*"]);
    let before = sim.counters(node).naks_sent;
    sim.run_for(seconds(1));
    let naks = sim.counters(node).naks_sent - before;
    assert!(naks < 200, "{naks} NAKs in a second");
    sim.finish();
}

#[test]
fn a_lane_with_no_memory_fetches_a_packet_each_round_trip() {
    for repair in [Repair::Sender, Repair::Peers] {
        let spec = |index| {
            Config { repair, ..if index == 1 { small() } else { Config::default() } }.into()
        };
        let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT; 8]);
        let node = fixture.nodes[0];
        starve(&mut fixture.sim, node);
        // The node cannot keep what comes after this gap either.
        fixture.sim.faults().drop_next(1, move |hop| {
            hop.to == node && carries(hop, |frame| matches!(frame, Frame::Run(run) if run.seq == 1))
        });
        let repairs = fixture.sent().repair_packets_sent;
        fixture.publish(300, FULL);
        fixture.sim.run_for(millis(60));
        assert!(fixture.sent().repair_packets_sent - repairs > 10, "{repair:?}: it had memory");
        assert_eq!(fixture.stream(0).delivered, 300, "{repair:?}");
        fixture.sim.finish();
    }
}

#[test]
fn a_lane_with_no_memory_regains_its_speed_after_a_loss() {
    let mut fixture = Fixture::new(small(), &[Consumer::default()]);
    starve(&mut fixture.sim, fixture.nodes[0]);
    let delay = millis(2);
    fixture.sim.faults().set_conditions(NetworkConditions { delay, ..Default::default() });
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    fixture.publish(1000, FULL);
    fixture.sim.run_for(delay * 2 * 300);
    let repairs = fixture.sent().repair_packets_sent;
    assert!(repairs > 10, "the node had memory for the packets beyond the gap");
    assert_eq!(fixture.stream(0).delivered, 1000, "after {repairs} repairs");
}
