//! Repair among peers: regions, caches and token rings.

use fanwire_proto::wire::{Frame, Packet, Regional};
use fanwire_proto::{Config, Counters, EndReason, Pace, Repair, Route};
use fanwire_sim::{
    Datagram, Hop, NodeKey, Occasion, Reader, Sim, Weather, micros, millis, seconds,
};

use crate::stage::{
    FULL, MEGABIT, SHORT_QUEUE, Stage, carries, carries_message, data, is, multicast_data, tally,
};

fn by_peers() -> Config {
    Config { repair: Repair::Peers, data_limit: Some(1000 * MEGABIT), ..Config::default() }
}

fn region_of(count: usize) -> Stage {
    Stage::new(by_peers(), &vec![Reader::default(); count])
}

fn sum(stage: &Stage, counter: fn(&Counters) -> u64) -> u64 {
    stage.nodes.iter().map(|&node| counter(stage.sim.counters(node))).sum()
}

/// The subscribers' indexes, in the order of their places in the view.
fn by_place(stage: &Stage) -> Vec<usize> {
    let mut order: Vec<_> = (0..stage.nodes.len()).collect();
    order.sort_by_key(|&index| stage.sim.node(stage.nodes[index]).id());
    order
}

/// Sends full packets until all have them, and returns the control packets that the publisher got.
fn stream(stage: &mut Stage, count: usize) -> u64 {
    let before = stage.sent().control_packets_received;
    stage.publish(count, FULL);
    stage.sim.run_until_caught_up();
    stage.sent().control_packets_received - before
}

fn is_multicast(hop: &Hop) -> bool {
    multicast_data(&hop.datagram).is_some()
}

#[test]
fn one_members_loss_is_repaired_by_a_peer() {
    for victim in 0..12 {
        let mut stage = region_of(12);
        let node = stage.nodes[victim];
        stage.sim.drop_next(1, move |hop| hop.to == node && carries_message(hop, 3));
        stream(&mut stage, 10);
        assert_eq!(sum(&stage, |c| c.peer_repair_packets_sent), 1);
        assert_eq!((stage.sent().naks_received, stage.sent().repair_packets_sent), (0, 0));
    }
}

#[test]
fn what_the_whole_region_missed_is_asked_for_once_and_multicast() {
    let mut stage = region_of(50);
    stage.sim.drop_next(50, |hop| is_multicast(hop) && carries_message(hop, 3));
    stream(&mut stage, 10);
    let Counters { naks_received, repair_packets_sent, multicast_repair_packets_sent, .. } =
        *stage.sent();
    assert_eq!((naks_received, repair_packets_sent, multicast_repair_packets_sent), (1, 1, 1));
}

#[test]
fn independent_loss_costs_the_publisher_a_hundredth_of_the_repairs() {
    let [sender, peers] = [Repair::Sender, Repair::Peers].map(|repair| {
        let mut stage = Stage::new(Config { repair, ..by_peers() }, &[Reader::default(); 12]);
        (0..12).for_each(|subscriber| stage.set_loss(subscriber, 0.02));
        stream(&mut stage, 3000);
        stage.sent().repair_packets_sent
    });
    assert!(sender > 500 && peers * 100 <= sender, "{peers} against {sender}");
}

#[test]
fn the_publishers_load_stays_and_each_cache_shrinks_as_the_region_grows() {
    let [small, large] = [10, 100].map(|count| {
        let config = Config { data_limit: Some(100 * MEGABIT), ..by_peers() };
        let mut stage = Stage::new(config, &vec![Reader::default(); count]);
        let (began, control) = (stage.sim.now(), stream(&mut stage, 3000));
        let (took, cached) = (stage.sim.now() - began, sum(&stage, |c| c.packets_cached));
        stage.sim.run_for(millis(100));
        assert!(stage.nodes.iter().all(|&node| stage.sim.node(node).cached_bytes() == 0));
        (control, took, cached / count as u64)
    });
    println!("control packets, time, packets cached by each: {small:?} for 10, {large:?} for 100");
    assert!(large.0 <= small.0 * 2 && large.1 <= small.1.mul_f64(1.05));
    assert!((1400..1600).contains(&small.2) && (140..160).contains(&large.2));
}

#[test]
fn a_dead_member_is_skipped_wherever_it_stands() {
    for place in [0, 3, 5, 29] {
        let config = Config { pace: Pace::Source, ..by_peers() };
        let mut stage = Stage::new(config, &[Reader::default(); 30]);
        let order = by_place(&stage);
        stage.sim.crash(stage.nodes[order[place]]);
        stage.publish_steadily(100, millis(1));
        let (answers, control) =
            (stage.sent().aggregates_received, stage.sent().control_packets_received);
        stage.set_loss(order[1], 0.1);
        stage.publish_steadily(200, millis(1));
        let answers = stage.sent().aggregates_received - answers;
        let control = stage.sent().control_packets_received - control;
        assert!(answers >= 15 && control <= answers + 10, "{place}: {answers} of {control}");
        assert!(sum(&stage, |c| c.ring_members_skipped) > 0);
        stage.sim.run_until_caught_up();
        assert_eq!(stage.stream(order[1]).delivered, 300);
    }
}

#[test]
fn a_stopped_passive_member_does_not_slow_the_region() {
    let [with, without] = [true, false].map(|stops| {
        let mut readers = [Reader::default(); 12];
        readers[4].passive = true;
        let mut stage = Stage::new(by_peers(), &readers);
        if stops {
            stage.sim.pause(stage.nodes[4], seconds(1));
        }
        stage.publish(20_000, FULL);
        stage.sim.run_for(millis(200));
        stage.stream(0).delivered
    });
    assert!(with * 100 >= without * 85, "{with} against {without}");
}

#[test]
fn the_member_that_holds_the_region_back_is_the_one_that_is_named() {
    let mut readers = [Reader::default(); 12];
    readers[7] = SHORT_QUEUE;
    let mut stage = Stage::new(by_peers(), &readers);
    stage.sim.stop_polling(stage.subscriptions[7], millis(500));
    stream(&mut stage, 6000);
    assert!(stage.stats(7).held_back > millis(300), "{:?}", stage.stats(7));
    assert!((0..12).all(|other| other == 7 || stage.stats(other).held_back < millis(30)));
    assert!((0..12).all(|subscriber| stage.stream(subscriber).delivered == 6000));
}

#[test]
fn with_no_way_between_members_the_publisher_serves_them_all() {
    let mut stage = region_of(12);
    let publisher = stage.publisher;
    stage.sim.intercept(move |hop| {
        hop.to == publisher || hop.datagram.from == publisher || is!(hop, Packet::Beacon(_))
    });
    stage.set_loss(2, 0.02);
    stream(&mut stage, 2000);
    assert!((0..12).all(|subscriber| stage.stream(subscriber).delivered == 2000));
    assert!(stage.sent().repair_packets_sent > 0);
}

#[test]
fn a_token_brings_a_repair_when_no_request_gets_through() {
    let mut stage = region_of(5);
    let node = stage.nodes[2];
    stage.sim.drop_next(1, move |hop| hop.to == node && carries_message(hop, 3));
    stage.sim.intercept(|hop| !is!(hop, Packet::Nak(_) | Packet::Regional(Regional::Pull(_))));
    stage.publish_steadily(15, millis(1));
    assert_eq!(stage.stream(2).delivered, 15);
    assert_eq!(sum(&stage, |c| c.peer_repair_packets_sent), 1);
}

#[test]
fn tokens_leave_ahead_of_repairs_for_peers() {
    let mut stage = region_of(5);
    (0..5).for_each(|subscriber| stage.set_loss(subscriber, 0.1));
    stream(&mut stage, 3000);
    let is_token = |d: &Datagram| matches!(d.packet(), Some(Packet::Regional(Regional::Token(_))));
    let turns = stage.sim.recorded().chunk_by(|a, b| (a.from, a.sent_at) == (b.from, b.sent_at));
    let both = turns.filter_map(|turn| {
        let repair = turn.iter().position(|datagram| datagram.occasion == Occasion::Forward)?;
        Some(turn.iter().rposition(is_token)? < repair)
    });
    let tokens_first: Vec<_> = both.collect();
    assert!(!tokens_first.is_empty() && !tokens_first.contains(&false), "{tokens_first:?}");
}

#[test]
fn a_slow_reader_does_not_multiply_the_calls_of_a_publisher_that_ignores_it() {
    let mut readers = [Reader::default(); 6];
    readers[0] = Reader { effort: micros(100), ..SHORT_QUEUE };
    let mut stage = Stage::new(Config { pace: Pace::Source, ..by_peers() }, &readers);
    stage.publish(10_000, FULL);
    stage.sim.run_for(millis(110));
    assert!(stage.sent().aggregates_received < 40, "{}", stage.sent().aggregates_received);
}

#[test]
fn members_with_a_smaller_mtu_go_straight_to_the_publisher() {
    let datagram = |index| if index == 0 { 8972 } else { 1472 };
    let machine = |index| Config { datagram: datagram(index), ..by_peers() }.into();
    let mut stage = Stage::cast(Sim::new(1), machine, &[Reader::default(); 5]);
    stage.set_loss(0, 0.05);
    stream(&mut stage, 1000);
    let mut packets = stage.sim.recorded().iter().filter_map(Datagram::packet);
    assert!(!packets.any(|packet| matches!(packet, Packet::Regional(Regional::Pull(_)))));
    assert!(stage.sent().repair_packets_sent > 0);
}

#[test]
fn survivors_finish_a_dead_publishers_stream_among_themselves() {
    let mut stage = region_of(30);
    let (publisher, deprived) = (stage.publisher, stage.nodes[by_place(&stage)[17]]);
    stage.sim.intercept(move |hop| hop.to != deprived || hop.datagram.from != publisher);
    stage.publish(10, FULL);
    stage.sim.run_for(micros(300));
    stage.sim.crash(publisher);
    stage.sim.run_until_caught_up();
    for subscriber in 0..30 {
        let stream = stage.stream(subscriber);
        assert_eq!((stream.delivered, stream.ended), (10, Some(EndReason::Timeout)));
    }
}

#[test]
fn publishers_with_the_same_members_share_their_tokens() {
    let tokens = |publishers: usize| {
        let mut sim = Sim::new(1);
        let nodes: Vec<_> = (0..publishers).map(|_| sim.start(by_peers())).collect();
        let topics: Vec<_> = nodes.iter().map(|&node| sim.topic(node, "t")).collect();
        let members: Vec<_> = (0..20).map(|_| sim.start(Config::default())).collect();
        members.iter().for_each(|&member| _ = sim.subscribe(member, &["t"]));
        sim.run_for(millis(200));
        for &topic in topics.iter().cycle().take(500 * publishers) {
            sim.publish(topic, [100]);
            sim.run_for(millis(1) / publishers as u32);
        }
        assert!(nodes.iter().all(|&node| sim.counters(node).aggregates_received >= 40));
        members.iter().map(|&member| sim.counters(member).tokens_sent).sum::<u64>()
    };
    let (one, three) = (tokens(1), tokens(3));
    assert!(three <= one * 2, "{three} tokens for three publishers, and {one} for one");
}

/// Three subscribers for each pattern.
fn regions_of(sim: &mut Sim, patterns: &[&[&str]]) -> Vec<NodeKey> {
    let thrice = patterns.iter().flat_map(|patterns| [patterns; 3]);
    let start = |patterns: &&[&str]| {
        let node = sim.start(Config::default());
        sim.subscribe(node, patterns);
        node
    };
    let nodes = thrice.map(start).collect();
    sim.run_for(millis(200));
    nodes
}

#[test]
fn a_message_goes_once_to_each_region_and_topics_share_packets() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(by_peers());
    let topics = ["a", "b", "c"].map(|name| sim.topic(publisher, name));
    let nodes = regions_of(&mut sim, &[&["a"], &["a", "b"], &["**"]]);
    assert!(nodes.iter().all(|&node| sim.groups_joined(node) == 1));
    let before = sim.counters(publisher).data_packets_sent;
    topics.iter().for_each(|&topic| sim.publish(topic, [10]));
    sim.run_until_caught_up();
    assert_eq!(sim.counters(publisher).data_packets_sent - before, 3);
    let delivered = nodes.iter().map(|&node| sim.counters(node).messages_delivered);
    assert!(delivered.eq([1, 1, 1, 2, 2, 2, 3, 3, 3]));
}

#[test]
fn irregular_interests_are_merged_under_the_cap() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(Config { max_lanes: 2, ..by_peers() });
    let topics = ["a", "b", "c", "d"].map(|name| sim.topic(publisher, name));
    let nodes = regions_of(&mut sim, &[&["a"], &["b"], &["c", "d"], &["a", "d"], &["b", "c"]]);
    sim.record();
    topics.iter().for_each(|&topic| sim.publish(topic, [10]));
    sim.run_until_caught_up();
    assert_eq!(sim.recorded().iter().filter_map(multicast_data).count(), 2);
    assert_eq!(nodes.iter().map(|&node| sim.counters(node).messages_delivered).sum::<u64>(), 24);
}

#[test]
fn the_leaders_of_many_regions_answer_together() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(by_peers());
    let all = sim.topic(publisher, "all");
    let names: Vec<_> = (0..8).map(|index| format!("own.{index}")).collect();
    names.iter().for_each(|name| _ = sim.topic(publisher, name));
    let patterns: Vec<_> = names.iter().map(|name| ["all", name]).collect();
    regions_of(&mut sim, &patterns.iter().map(|pair| &pair[..]).collect::<Vec<_>>());
    sim.record();
    for _ in 0..200 {
        sim.publish(all, [100]);
        sim.run_for(millis(1));
    }
    let to_publisher = Route::Unicast(sim.place(publisher).address());
    let sent = sim.recorded().iter().filter(|datagram| datagram.route == to_publisher);
    let regions: Vec<_> = (sent.filter_map(|datagram| datagram.packet()))
        .filter(|packet| !packet.is_discovery())
        .map(|packet| match packet {
            Packet::Regional(Regional::Aggregate(aggregate)) => aggregate.tallies.iter().count(),
            _ => 0,
        })
        .collect();
    assert!(regions.len() >= 15 && regions.iter().all(|&count| count == 8), "{regions:?}");
}

#[test]
fn arrival_order_loses_nothing_when_the_new_region_packs_messages_differently() {
    let mut stage = Stage::new(by_peers(), &[Reader { arrival: true, ..Reader::default() }; 3]);
    let (mover, other) = (stage.nodes[0], stage.sim.topic(stage.publisher, "u"));
    // The cut reaches the mover late, so it hears its old lane beyond it.
    let (begin, until) = (stage.sim.now(), stage.sim.now() + millis(5));
    stage.sim.intercept(move |hop| {
        let is_late =
            carries(hop, |frame| matches!(frame, Frame::Cut { .. } | Frame::Begin { .. }));
        hop.to != mover || !is_late || !(begin..until).contains(&hop.datagram.sent_at)
    });
    // The old lane's first packet of messages never does. The new lane begins with the other topic.
    stage.sim.intercept(move |hop| {
        let first = data(&hop.datagram).and_then(|mut data| data.frames.next());
        hop.to != mover || !matches!(first, Some(Frame::Run(run)) if run.seq == 1 && run.count > 1)
    });
    stage.sim.subscribe(mover, &["u"]);
    stage.sim.run_for(millis(1));
    stage.sim.publish(other, [700]);
    stage.publish(200, 100);
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(0).delivered, stage.stream(0).lost()), (200, 0));
}

#[test]
fn members_change_regions_in_mid_stream_and_lose_nothing() {
    let mut stage = region_of(12);
    let other = stage.sim.topic(stage.publisher, "u");
    stage.sim.set_weather(Weather::losing(0.03));
    let mut added = Vec::new();
    for round in 0..12 {
        added.push(stage.sim.subscribe(stage.nodes[round], &["u"]));
        if round % 3 == 2 {
            stage.sim.unsubscribe(added.remove(0));
        }
        stage.sim.publish(other, [FULL; 20]);
        stage.publish_steadily(100, micros(100));
    }
    stage.sim.run_until_caught_up();
    assert!((0..12).all(|subscriber| stage.stream(subscriber).delivered == 1200));
    assert!(added.iter().all(|&key| tally(&stage.sim, key, other).1 == 0));
    stage.sim.finish();
}

#[test]
fn a_token_that_reaches_a_dead_members_successor_vouches_for_nobody_whom_it_missed() {
    for (dead, deaf) in (0..4).flat_map(|dead| (0..4).map(move |deaf| (dead, deaf))) {
        let mut stage = region_of(4);
        let (node, until) = (stage.nodes[deaf], stage.sim.now() + millis(200));
        stage.sim.intercept(move |hop| hop.to != node || hop.datagram.sent_at >= until);
        stage.sim.crash(stage.nodes[dead]);
        let successor = stage.sim.restart(stage.nodes[dead]);
        stage.sim.subscribe(successor, &["t"]);
        stage.publish_steadily(300, millis(1));
        stage.sim.run_until_caught_up();
    }
}
