//! Repair among peers: regions, caches and token rings.

use fanwire_proto::wire::{Frame, Packet, PeerNak, Regional};
use fanwire_proto::{Config, Counters, EndReason, LaneId, Pace, Repair, Route};
use fanwire_sim::{
    Consumer, Datagram, Hop, MtuScope, NetworkConditions, NodeKey, SendReason, Sim, micros, millis,
    seconds,
};

use crate::fixture::{
    FULL, Fixture, MEGABIT, SHORT_QUEUE, carries, carries_message, data, delivered_and_lost, is,
    multicast_data,
};

fn by_peers() -> Config {
    Config { repair: Repair::Peers, data_limit: Some(1000 * MEGABIT), ..Config::default() }
}

fn region_of(count: usize) -> Fixture {
    Fixture::new(by_peers(), &vec![Consumer::default(); count])
}

fn sum(fixture: &Fixture, counter: fn(&Counters) -> u64) -> u64 {
    fixture.nodes.iter().map(|&node| counter(fixture.sim.counters(node))).sum()
}

/// The subscribers' indexes, in the order of their ranks in the view.
fn by_rank(fixture: &Fixture) -> Vec<usize> {
    let mut order: Vec<_> = (0..fixture.nodes.len()).collect();
    order.sort_by_key(|&index| fixture.sim.node(fixture.nodes[index]).id());
    order
}

/// Sends full packets until all have them, and returns the control packets that the publisher got.
fn stream(fixture: &mut Fixture, count: usize) -> u64 {
    let before = fixture.sent().control_packets_received;
    fixture.publish(count, FULL);
    fixture.sim.run_until_caught_up();
    fixture.sent().control_packets_received - before
}

fn is_multicast(hop: &Hop) -> bool {
    multicast_data(&hop.datagram).is_some()
}

#[test]
fn one_members_loss_is_repaired_by_a_peer() {
    for victim in 0..12 {
        let mut fixture = region_of(12);
        let node = fixture.nodes[victim];
        fixture.sim.faults().drop_next(1, move |hop| hop.to == node && carries_message(hop, 3));
        stream(&mut fixture, 10);
        assert_eq!(sum(&fixture, |c| c.peer_repair_packets_sent), 1);
        assert_eq!((fixture.sent().naks_received, fixture.sent().repair_packets_sent), (0, 0));
    }
}

#[test]
fn what_the_whole_region_missed_is_asked_for_once_and_multicast() {
    let mut fixture = region_of(50);
    fixture.sim.faults().drop_next(50, |hop| is_multicast(hop) && carries_message(hop, 3));
    stream(&mut fixture, 10);
    let Counters { naks_received, repair_packets_sent, multicast_repair_packets_sent, .. } =
        *fixture.sent();
    assert_eq!((naks_received, repair_packets_sent, multicast_repair_packets_sent), (1, 1, 1));
}

#[test]
fn independent_loss_costs_the_publisher_a_hundredth_of_the_repairs() {
    let [sender, peers] = [Repair::Sender, Repair::Peers].map(|repair| {
        let mut fixture = Fixture::new(Config { repair, ..by_peers() }, &[Consumer::default(); 12]);
        (0..12).for_each(|subscriber| fixture.set_loss(subscriber, 0.02));
        stream(&mut fixture, 3000);
        fixture.sent().repair_packets_sent
    });
    assert!(sender > 500 && peers * 100 <= sender, "{peers} against {sender}");
}

#[test]
fn the_publishers_load_stays_and_each_cache_shrinks_as_the_region_grows() {
    let [small, large] = [10, 100].map(|count| {
        let config = Config { data_limit: Some(100 * MEGABIT), ..by_peers() };
        let mut fixture = Fixture::new(config, &vec![Consumer::default(); count]);
        let (began, control) = (fixture.sim.now(), stream(&mut fixture, 3000));
        let (took, cached) = (fixture.sim.now() - began, sum(&fixture, |c| c.packets_cached));
        fixture.sim.run_for(millis(100));
        assert!(
            fixture.nodes.iter().all(|&node| fixture.sim.node(node).stats().cached_bytes() == 0)
        );
        (control, took, cached / count as u64)
    });
    println!("control packets, time, packets cached by each: {small:?} for 10, {large:?} for 100");
    assert!(large.0 <= small.0 * 2 && large.1 <= small.1.mul_f64(1.05));
    assert!((1400..1600).contains(&small.2) && (140..160).contains(&large.2));
}

/// A socket buffer that gives credit for six packets, as a stock buffer does among twenty lanes.
const SMALL_SOCKET: usize = 20_000;

/// A region in which the first `small` of `members` subscribers have a [`SMALL_SOCKET`].
fn with_small_sockets(config: Config, small: u16, members: usize) -> Fixture {
    let small_socket = Config { socket_buffer: SMALL_SOCKET, ..config.clone() };
    let spec = |index| if (1..=small).contains(&index) { &small_socket } else { &config }.clone();
    Fixture::with_specs(
        Sim::new(1),
        |index| spec(index).into(),
        &vec![Consumer::default(); members],
    )
}

fn statuses_from(fixture: &Fixture, subscriber: usize) -> usize {
    let sent = fixture.sim.recorded().iter().filter(|sent| sent.from == fixture.nodes[subscriber]);
    sent.filter(|sent| matches!(sent.packet(), Some(Packet::Status(_)))).count()
}

/// Streams full packets over a long path, and returns how many move in each round trip.
fn packets_per_round_trip(fixture: &mut Fixture, loss: f64) -> f64 {
    let conditions = NetworkConditions { delay: millis(2), ..NetworkConditions::with_loss(loss) };
    fixture.sim.faults().set_conditions(conditions);
    let began = fixture.sim.now();
    stream(fixture, 600);
    600.0 / (fixture.sim.now() - began).div_duration_f64(conditions.delay * 2)
}

#[test]
fn small_windows_are_renewed_each_round_trip_and_not_each_token_round() {
    for (small, loss) in [(1, 0.0), (24, 0.0), (24, 0.05)] {
        let moved = packets_per_round_trip(&mut with_small_sockets(by_peers(), small, 24), loss);
        println!("{small} small windows, loss {loss}: {moved:.1} packets a round trip");
        assert!(moved > 3.0);
    }
}

#[test]
fn a_window_of_two_huge_packets_is_small_once_a_narrow_path_has_shrunk_them() {
    let config = Config { datagram: 65_507, socket_buffer: 425_984, ..by_peers() };
    let mut fixture = Fixture::new(config, &[Consumer::default(); 12]);
    fixture.sim.faults().set_mtu(MtuScope::From(fixture.publisher), Some(1472));
    stream(&mut fixture, 100);
    let moved = packets_per_round_trip(&mut fixture, 0.0);
    println!("{moved:.1} packets a round trip");
    assert!(moved > 1.5);
}

#[test]
fn only_a_member_with_a_small_window_sends_statuses_and_only_while_the_publisher_waits() {
    let mut fixture = with_small_sockets(by_peers(), 1, 12);
    // Until the first token has been round, every member reports for itself.
    fixture.publish_steadily(10, millis(5));
    fixture.sim.record();
    fixture.publish_steadily(100, millis(5));
    assert_eq!(statuses_from(&fixture, 0), 0);
    stream(&mut fixture, 600);
    assert!(statuses_from(&fixture, 0) >= 100);
    assert!((1..12).all(|other| statuses_from(&fixture, other) == 0));
}

#[test]
fn a_large_region_with_small_windows_does_not_flood_the_publisher_with_statuses() {
    let mut fixture = with_small_sockets(by_peers(), 101, 101);
    let control = stream(&mut fixture, 300);
    assert!(control < 600, "{control} control packets");
}

#[test]
fn a_dead_member_is_skipped_wherever_it_stands() {
    for rank in [0, 3, 5, 29] {
        let config = Config { pace: Pace::Source, ..by_peers() };
        let mut fixture = Fixture::new(config, &[Consumer::default(); 30]);
        let order = by_rank(&fixture);
        fixture.sim.faults().crash(fixture.nodes[order[rank]]);
        fixture.publish_steadily(100, millis(1));
        let (answers, control) =
            (fixture.sent().aggregates_received, fixture.sent().control_packets_received);
        fixture.set_loss(order[1], 0.1);
        fixture.publish_steadily(200, millis(1));
        let answers = fixture.sent().aggregates_received - answers;
        let control = fixture.sent().control_packets_received - control;
        assert!(answers >= 15 && control <= answers + 10, "{rank}: {answers} of {control}");
        assert!(sum(&fixture, |c| c.ring_members_skipped) > 0);
        fixture.sim.run_until_caught_up();
        assert_eq!(fixture.stream(order[1]).delivered, 300);
    }
}

#[test]
fn a_stopped_passive_member_does_not_slow_the_region() {
    let [with, without] = [true, false].map(|stops| {
        let mut consumers = [Consumer::default(); 12];
        consumers[4].passive = true;
        let mut fixture = Fixture::new(by_peers(), &consumers);
        if stops {
            fixture.sim.faults().pause(fixture.nodes[4], seconds(1));
        }
        fixture.publish(20_000, FULL);
        fixture.sim.run_for(millis(200));
        fixture.stream(0).delivered
    });
    assert!(with * 100 >= without * 85, "{with} against {without}");
}

#[test]
fn the_member_that_holds_the_region_back_is_the_one_that_is_named() {
    let mut consumers = [Consumer::default(); 12];
    consumers[7] = SHORT_QUEUE;
    let mut fixture = Fixture::new(Config { backlog: 0, ..by_peers() }, &consumers);
    fixture.sim.faults().stop_polling(fixture.subscriptions[7], millis(500));
    stream(&mut fixture, 6000);
    assert!(fixture.stats(7).held_back > millis(300), "{:?}", fixture.stats(7));
    assert!((0..12).all(|other| other == 7 || fixture.stats(other).held_back < millis(30)));
    assert!((0..12).all(|subscriber| fixture.stream(subscriber).delivered == 6000));
}

#[test]
fn with_no_way_between_members_the_publisher_serves_them_all() {
    let mut fixture = region_of(12);
    let publisher = fixture.publisher;
    fixture.sim.faults().intercept(move |hop| {
        hop.to == publisher || hop.datagram.from == publisher || is!(hop, Packet::Beacon(_))
    });
    fixture.set_loss(2, 0.02);
    stream(&mut fixture, 2000);
    assert!((0..12).all(|subscriber| fixture.stream(subscriber).delivered == 2000));
    assert!(fixture.sent().repair_packets_sent > 0);
}

#[test]
fn a_token_brings_a_repair_when_no_request_gets_through() {
    let mut fixture = region_of(5);
    let node = fixture.nodes[2];
    fixture.sim.faults().drop_next(1, move |hop| hop.to == node && carries_message(hop, 3));
    fixture
        .sim
        .faults()
        .intercept(|hop| !is!(hop, Packet::Nak(_) | Packet::Regional(Regional::PeerNak(_))));
    fixture.publish_steadily(15, millis(1));
    assert_eq!(fixture.stream(2).delivered, 15);
    assert_eq!(sum(&fixture, |c| c.peer_repair_packets_sent), 1);
}

#[test]
fn tokens_leave_ahead_of_repairs_for_peers() {
    let mut fixture = region_of(5);
    (0..5).for_each(|subscriber| fixture.set_loss(subscriber, 0.1));
    stream(&mut fixture, 3000);
    let is_token = |d: &Datagram| matches!(d.packet(), Some(Packet::Regional(Regional::Token(_))));
    let cycles = fixture.sim.recorded().chunk_by(|a, b| (a.from, a.sent_at) == (b.from, b.sent_at));
    let both = cycles.filter_map(|cycle| {
        let repair = cycle.iter().position(|datagram| datagram.reason == SendReason::PeerRepair)?;
        Some(cycle.iter().rposition(is_token)? < repair)
    });
    let tokens_first: Vec<_> = both.collect();
    assert!(!tokens_first.is_empty() && !tokens_first.contains(&false), "{tokens_first:?}");
}

#[test]
fn a_slow_consumer_does_not_multiply_the_ack_requests_of_a_publisher_that_ignores_it() {
    let mut consumers = [Consumer::default(); 6];
    consumers[0] = Consumer { time_per_delivery: micros(100), ..SHORT_QUEUE };
    let mut fixture = Fixture::new(Config { pace: Pace::Source, ..by_peers() }, &consumers);
    fixture.publish(10_000, FULL);
    fixture.sim.run_for(millis(110));
    assert!(fixture.sent().aggregates_received < 40, "{}", fixture.sent().aggregates_received);
}

#[test]
fn members_with_a_smaller_mtu_go_straight_to_the_publisher() {
    let datagram = |index| if index == 0 { 8972 } else { 1472 };
    let spec = |index| Config { datagram: datagram(index), ..by_peers() }.into();
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::default(); 5]);
    fixture.set_loss(0, 0.05);
    stream(&mut fixture, 1000);
    let mut packets = fixture.sim.recorded().iter().filter_map(Datagram::packet);
    assert!(!packets.any(|packet| matches!(packet, Packet::Regional(Regional::PeerNak(_)))));
    assert!(fixture.sent().repair_packets_sent > 0);
}

#[test]
fn survivors_finish_a_dead_publishers_stream_among_themselves() {
    let mut fixture = region_of(30);
    let (publisher, deprived) = (fixture.publisher, fixture.nodes[by_rank(&fixture)[17]]);
    fixture.sim.faults().intercept(move |hop| hop.to != deprived || hop.datagram.from != publisher);
    fixture.publish(10, FULL);
    fixture.sim.run_for(micros(300));
    fixture.sim.faults().crash(publisher);
    fixture.sim.run_until_caught_up();
    for subscriber in 0..30 {
        let stream = fixture.stream(subscriber);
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
    let to_publisher = Route::Unicast(sim.spec(publisher).place().address());
    let sent = sim.recorded().iter().filter(|datagram| datagram.route == to_publisher);
    let regions: Vec<_> = (sent.filter_map(|datagram| datagram.packet()))
        .filter(|packet| !packet.is_discovery())
        .map(|packet| match packet {
            Packet::Regional(Regional::Aggregate(aggregate)) => aggregate.acks.iter().count(),
            _ => 0,
        })
        .collect();
    assert!(regions.len() >= 15 && regions.iter().all(|&count| count == 8), "{regions:?}");
}

#[test]
fn arrival_order_loses_nothing_when_the_new_region_packs_messages_differently() {
    let mut fixture =
        Fixture::new(by_peers(), &[Consumer { arrival: true, ..Consumer::default() }; 3]);
    let (mover, other) = (fixture.nodes[0], fixture.sim.topic(fixture.publisher, "u"));
    // The barrier reaches the mover late, so the mover hears its old lane beyond the barrier.
    let (begin, until) = (fixture.sim.now(), fixture.sim.now() + millis(5));
    fixture.sim.faults().intercept(move |hop| {
        let is_late =
            carries(hop, |frame| matches!(frame, Frame::Barrier { .. } | Frame::Begin { .. }));
        hop.to != mover || !is_late || !(begin..until).contains(&hop.datagram.sent_at)
    });
    // The old lane's first packet of messages never arrives. The new lane begins with the other
    // topic.
    fixture.sim.faults().intercept(move |hop| {
        let first = data(&hop.datagram).and_then(|mut data| data.frames.next());
        hop.to != mover || !matches!(first, Some(Frame::Run(run)) if run.seq == 1 && run.count > 1)
    });
    fixture.sim.subscription(fixture.subscriptions[0]).add_patterns(&["u"]);
    fixture.sim.run_for(millis(1));
    fixture.sim.publish(other, [700]);
    fixture.publish(200, 100);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, fixture.stream(0).lost()), (200, 0));
}

#[test]
fn members_change_regions_in_mid_stream_and_lose_nothing() {
    let mut fixture = region_of(12);
    let other = fixture.sim.topic(fixture.publisher, "u");
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.03));
    let mut added = Vec::new();
    for round in 0..12 {
        added.push(fixture.sim.subscribe(fixture.nodes[round], &["u"]));
        if round % 3 == 2 {
            fixture.sim.subscription(added.remove(0)).unsubscribe();
        }
        fixture.sim.publish(other, [FULL; 20]);
        fixture.publish_steadily(100, micros(100));
    }
    fixture.sim.run_until_caught_up();
    assert!((0..12).all(|subscriber| fixture.stream(subscriber).delivered == 1200));
    assert!(added.iter().all(|&key| delivered_and_lost(&fixture.sim, key, other).1 == 0));
    fixture.sim.finish();
}

#[test]
fn a_token_that_reaches_a_dead_members_successor_acknowledges_for_nobody_whom_it_missed() {
    for (dead, unreached) in (0..4).flat_map(|dead| (0..4).map(move |unreached| (dead, unreached)))
    {
        let mut fixture = region_of(4);
        let (node, until) = (fixture.nodes[unreached], fixture.sim.now() + millis(200));
        fixture.sim.faults().intercept(move |hop| hop.to != node || hop.datagram.sent_at >= until);
        fixture.sim.faults().crash(fixture.nodes[dead]);
        let successor = fixture.sim.faults().restart(fixture.nodes[dead]);
        fixture.sim.subscribe(successor, &["t"]);
        fixture.publish_steadily(300, millis(1));
        fixture.sim.run_until_caught_up();
    }
}

#[test]
fn a_subscriber_whose_peers_keep_failing_it_sends_most_naks_to_the_publisher() {
    let mut fixture = region_of(5);
    let victim = fixture.nodes[2];
    fixture.sim.faults().intercept(move |hop| hop.to != victim || !carries_message(hop, 3));
    fixture.publish(10, FULL);
    fixture.sim.run_for(seconds(1));
    fixture.sim.record();
    fixture.sim.run_for(seconds(4));
    let count = |is_counted: fn(Packet<'_>) -> bool| {
        let sent = fixture.sim.recorded().iter().filter(|datagram| datagram.from == victim);
        sent.filter(|datagram| datagram.packet().is_some_and(is_counted)).count()
    };
    let to_publisher = count(|packet| matches!(packet, Packet::Nak(_)));
    let to_peers = count(|packet| matches!(packet, Packet::Regional(Regional::PeerNak(_))));
    assert!(to_peers > 0 && to_publisher >= 5 * to_peers, "{to_publisher} against {to_peers}");
    fixture.sim.faults().stop_intercepting();
    fixture.sim.finish();
}

#[test]
fn a_full_queue_of_peer_naks_that_need_no_answer_is_no_busy_loop() {
    let mut fixture = region_of(5);
    stream(&mut fixture, 10);
    fixture.sim.run_for(seconds(1));
    let (requester, server) = (fixture.nodes[0], fixture.nodes[1]);
    let is_status = |it: &&Datagram| it.from == requester && it.route != Route::Beacon;
    let model = fixture.sim.recorded().iter().find(is_status).unwrap().clone();
    let (header, _) = Packet::decode(&model.bytes).unwrap();
    let (publisher, source) =
        (fixture.sim.node(fixture.publisher).id(), fixture.sim.spec(requester).address());
    for stripe in 0..300 {
        // The NAKs name a lane that the server has left.
        let (lane, requester) = (LaneId(1000), header.source);
        let nak = PeerNak {
            publisher,
            lane,
            requester,
            stripe,
            wanted: 1,
            tries: 0,
            ttl: 0,
            exhausted: false,
        };
        let mut bytes = Vec::new();
        Packet::Regional(Regional::PeerNak(nak)).encode(header, &mut bytes);
        let datagram = Datagram { bytes: bytes.into(), ..model.clone() };
        let changed = fixture.sim.faults().inject(server, source, &datagram);
        assert!(changed.contains(&"control_packets_received"), "{changed:?}");
    }
    fixture.sim.finish();
    assert_eq!(sum(&fixture, |c| c.peer_repair_packets_sent), 0);
}
