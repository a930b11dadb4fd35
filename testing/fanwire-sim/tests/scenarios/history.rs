//! Late subscriptions, and what they must not do to everyone else.

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Config, EndReason, Pace, TrafficClass, Transport};
use fanwire_sim::{Consumer, NetworkConditions, NodeKey, StreamRecord, micros, millis, seconds};

use crate::fixture::{
    FULL, Fixture, MEGABIT, SHORT_QUEUE, carries, delivered_and_lost, is, placed, using,
};

const ALL: Consumer = Consumer { history: u64::MAX, ..Consumer::PROMPT };

fn retaining(retain: u64) -> Config {
    Config { retain, ..using(Transport::Multicast) }
}

fn everywhere(config: &Config) -> impl Iterator<Item = Config> {
    let fixed = [Transport::Multicast, Transport::Unicast, Transport::Tcp, Transport::Shm];
    let all = fixed.map(Some).into_iter().chain([None]);
    all.map(|transport| Config { transport, ..config.clone() }).inspect(|config| {
        println!("{:?}, {:?}", config.transport, config.pace);
    })
}

/// Adds a subscriber on a node of its own, and returns its index.
fn join(fixture: &mut Fixture, consumer: Consumer) -> usize {
    let spec = placed(fixture.sim.config(fixture.publisher), fixture.nodes.len() as u16 + 1);
    let node = fixture.sim.start(spec);
    join_on(fixture, node, consumer)
}

fn join_on(fixture: &mut Fixture, node: NodeKey, consumer: Consumer) -> usize {
    fixture.nodes.push(node);
    fixture.subscriptions.push(fixture.sim.subscribe_as(node, &["t"], consumer));
    fixture.nodes.len() - 1
}

/// The stream's start, and the messages delivered and lost.
fn outcome(stream: &StreamRecord) -> (u64, u64, u64) {
    (stream.start, stream.delivered, stream.lost())
}

#[test]
fn history_is_whole_when_its_topics_are_in_several_order_groups() {
    for config in everywhere(&retaining(5)) {
        let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT]);
        let mut bulk = config.topic_policy();
        bulk.flow.class = TrafficClass::Bulk;
        let policies = [("a", &bulk), ("b", &config.topic_policy()), ("c", &bulk)];
        let topics = policies.map(|(name, it)| fixture.sim.topic_with(fixture.publisher, name, it));
        // Only a pin keeps a message that later ones have pushed out of the history.
        topics.iter().for_each(|&topic| fixture.sim.publish(topic, [100; 5]));
        fixture.sim.run_for(millis(10));
        fixture.sim.faults().drop_next(3, |hop| is!(hop, Packet::Fetch(_)));
        let late = fixture.sim.subscribe_as(fixture.nodes[0], &["*"], ALL);
        fixture.sim.wait_for_subscribers(topics[0], 1);
        topics.iter().for_each(|&topic| fixture.sim.publish(topic, [100; 5]));
        fixture.sim.run_until_caught_up();
        for topic in topics {
            assert_eq!(delivered_and_lost(&fixture.sim, late, topic), (10, 0));
        }
    }
}

#[test]
fn one_that_joins_halfway_through_40_000_under_loss_gets_them_all() {
    for pace in [Pace::Slowest, Pace::Fastest, Pace::Source] {
        for config in everywhere(&Config { pace, ..retaining(40_000) }) {
            let mut fixture = Fixture::over(config, &[]);
            fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.03));
            for burst in 0..400 {
                if burst == 200 {
                    join(&mut fixture, ALL);
                }
                fixture.publish(100, 100);
                fixture.sim.run_for(micros(500));
            }
            fixture.sim.run_until_caught_up();
            assert_eq!(outcome(fixture.stream(0)), (1, 40_000, 0));
            assert!(fixture.sent().history_bytes_sent > 2_000_000);
        }
    }
}

#[test]
fn each_subscription_starts_as_far_back_as_it_asks_and_the_publisher_retains() {
    let mut fixture = Fixture::over(retaining(10), &[]);
    fixture.publish(100, 10);
    let first = join(&mut fixture, ALL);
    let node = fixture.nodes[first];
    for history in [3, 0] {
        join_on(&mut fixture, node, Consumer { history, ..Consumer::PROMPT });
    }
    fixture.sim.run_until_caught_up();
    let outcomes = [0, 1, 2].map(|index| outcome(fixture.stream(index)));
    assert_eq!(outcomes, [(91, 10, 0), (98, 3, 0), (101, 0, 0)]);
    fixture.sim.finish();
}

#[test]
fn history_comes_first_for_every_kind_of_subscription_and_size_of_message() {
    let lengths = [0, 1, 1400, 1500, 32_767, 32_768, 32_769, 65_536, 3_000_000, 0, 10];
    let consumers = [
        Consumer { arrival: true, ..ALL },
        Consumer { passive: true, capacity: 2, time_per_delivery: micros(100), ..ALL },
        Consumer { max_delay: Some(millis(30)), ..ALL },
    ];
    for config in everywhere(&retaining(1000)) {
        let mut fixture = Fixture::over(config, &[]);
        fixture.sim.publish(fixture.topic, lengths);
        consumers.into_iter().for_each(|consumer| _ = join(&mut fixture, consumer));
        fixture.publish_steadily(200, millis(1));
        assert!(fixture.stream(0).delivered < lengths.len() as u64, "the history was too quick");
        fixture.sim.run_until_caught_up();
        for stream in [0, 1, 2].map(|index| fixture.stream(index)) {
            assert_eq!((outcome(stream), stream.early), ((1, 211, 0), 0));
        }
        fixture.sim.finish();
    }
}

#[test]
fn a_long_history_delays_no_other_subscription_even_on_its_own_node() {
    for config in everywhere(&Config { history_limit: 20 * MEGABIT, ..retaining(100_000) }) {
        let mut fixture = Fixture::over(config, &[]);
        fixture.publish(2000, FULL);
        let [beside, apart] = [(); 2].map(|()| join(&mut fixture, Consumer::PROMPT));
        fixture.sim.wait_for_subscribers(fixture.topic, 2);
        let node = fixture.nodes[beside];
        let late = join_on(&mut fixture, node, Consumer { history: 2000, ..SHORT_QUEUE });
        let unpolled = join_on(&mut fixture, node, Consumer { history: 2000, ..SHORT_QUEUE });
        fixture.sim.faults().stop_polling(fixture.subscriptions[unpolled], seconds(3));
        fixture.sim.wait_for_subscribers(fixture.topic, 4);

        // Five times the history's budget, and more than a lane gives credit for.
        fixture.publish_steadily(8000, micros(100));
        assert!(fixture.stream(late).delivered < 2000);
        for stream in [beside, apart].map(|index| fixture.stream(index)) {
            assert_eq!(stream.delivered, 8000);
            assert!(stream.longest_delay < micros(200), "{:?}", stream.longest_delay);
        }
        fixture.sim.run_for(seconds(1));
        assert_eq!(outcome(fixture.stream(late)), (1, 10_000, 0));
        fixture.sim.run_until_caught_up();
        assert_eq!(outcome(fixture.stream(unpolled)), (1, 10_000, 0));
    }
}

#[test]
fn a_queue_full_of_one_topics_history_does_not_hold_up_the_lane_of_another() {
    let mut fixture = Fixture::over(retaining(5000), &[]);
    fixture.publish(5000, FULL);
    let (other, node) =
        (fixture.sim.topic(fixture.publisher, "u"), fixture.sim.start(Config::default()));
    let prompt = fixture.sim.subscribe(node, &["u"]);
    let late = fixture.sim.subscribe_as(node, &["*"], Consumer { history: 5000, ..SHORT_QUEUE });
    fixture.sim.faults().stop_polling(late, seconds(1));
    fixture.sim.wait_for_subscribers(other, 2);
    fixture.sim.publish(other, [FULL; 6000]);
    fixture.sim.run_for(millis(500));
    assert_eq!(delivered_and_lost(&fixture.sim, prompt, other), (6000, 0));
    fixture.sim.run_until_caught_up();
    assert_eq!(
        [fixture.topic, other].map(|t| delivered_and_lost(&fixture.sim, late, t)),
        [(5000, 0), (6000, 0)]
    );
}

#[test]
fn history_gives_way_when_the_live_messages_behind_it_outgrow_memory() {
    let config = Config { memory: 4 << 20, history_limit: MEGABIT, ..retaining(10_000) };
    let mut fixture = Fixture::over(config, &[Consumer::PROMPT]);
    fixture.publish(1000, FULL);
    fixture.sim.run_until_caught_up();
    let late = join(&mut fixture, ALL);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    fixture.publish_steadily(2000, micros(100));
    let stream = fixture.stream(late);
    assert_eq!((stream.next, stream.losses.len()), (3001, 1));
    assert!(*stream.losses[0].start() > 1 && *stream.losses[0].end() == 1000);
    assert_eq!(fixture.stream(0).delivered, 3000);
    fixture.sim.finish();
}

#[test]
fn a_last_value_that_is_replaced_on_its_way_still_comes() {
    let mut fixture = Fixture::over(retaining(1), &[]);
    fixture.publish(5, 10);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Fetch(_)));
    join(&mut fixture, ALL);
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    fixture.publish(100, 10);
    fixture.sim.run_for(millis(10));
    assert_eq!(fixture.stream(0).delivered, 0);
    fixture.sim.faults().stop_intercepting();
    fixture.sim.run_until_caught_up();
    assert_eq!(outcome(fixture.stream(0)), (5, 101, 0));
}

#[test]
fn what_is_evicted_before_it_can_be_sent_is_lost_exactly() {
    let config = Config { retain_bytes: 1 << 20, history_limit: MEGABIT, ..retaining(10_000) };
    let mut fixture = Fixture::over(config, &[]);
    fixture.publish(700, FULL);
    join(&mut fixture, ALL);
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    // Each bound holds 744 of these: those that are retained, and as many that are still owed.
    fixture.publish(2 * 744 - 100, FULL);
    fixture.sim.run_until_caught_up();
    let stream = fixture.stream(0);
    assert_eq!((stream.start, stream.next, stream.losses.len()), (1, 2089, 1));
    assert_eq!(*stream.losses[0].end(), 600);
    fixture.sim.finish();
}

#[test]
fn the_last_values_of_thousands_of_topics_come_to_a_pattern() {
    for config in everywhere(&retaining(1)) {
        let mut fixture = Fixture::over(config.clone(), &[]);
        fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.03));
        let name = |index| format!("prices.{index}");
        let topics: Vec<_> =
            (0..3000).map(|i| fixture.sim.topic(fixture.publisher, &name(i))).collect();
        topics.iter().for_each(|&topic| fixture.sim.publish(topic, [40; 3]));
        let node = fixture.sim.start(placed(&config, 1));
        let consumer = Consumer { capacity: 64, time_per_delivery: micros(10), ..ALL };
        let late = fixture.sim.subscribe_as(node, &["prices.*", "prices.7"], consumer);
        fixture.sim.wait_for_subscribers(topics[0], 1);
        topics.iter().for_each(|&topic| fixture.sim.publish(topic, [40]));
        fixture.sim.run_until_caught_up();
        assert!(
            topics.iter().all(|&topic| delivered_and_lost(&fixture.sim, late, topic) == (2, 0))
        );
    }
}

#[test]
fn hundreds_of_subscriptions_of_one_node_each_get_their_history() {
    let mut fixture = Fixture::over(retaining(50), &[]);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.03));
    fixture.publish(50, 500);
    let node = fixture.sim.start(Config::default());
    (0..300).for_each(|_| _ = join_on(&mut fixture, node, ALL));
    fixture.sim.run_until_caught_up();
    assert!((0..300).all(|index| outcome(fixture.stream(index)) == (1, 50, 0)));
    fixture.sim.finish();
}

#[test]
fn a_rejoin_goes_on_with_the_history_and_replays_what_was_missed() {
    let config = Config { max_stall: Some(millis(100)), ..retaining(10_000) };
    for config in everywhere(&Config { history_limit: 50 * MEGABIT, ..config }) {
        let mut fixture = Fixture::over(config, &[]);
        fixture.publish(2000, FULL);
        join(&mut fixture, ALL);
        fixture.sim.wait_for_subscribers(fixture.topic, 1);
        fixture.publish_steadily(100, millis(2));
        assert!((500..2000).contains(&fixture.stream(0).delivered));
        fixture.sim.faults().pause(fixture.nodes[0], seconds(1));
        fixture.publish_steadily(900, millis(1));
        assert_eq!(fixture.sent().subscribers_left_behind, 1);
        fixture.sim.run_until_caught_up();
        assert_eq!(outcome(fixture.stream(0)), (1, 3000, 0));
        let sent = fixture.sent().history_bytes_sent;
        assert!(sent < 3300 * FULL as u64, "{sent} bytes is more than it lacked");
        fixture.sim.finish();
    }
}

#[test]
fn a_rejoin_replays_no_more_than_was_asked_for() {
    let config = Config { max_stall: Some(millis(100)), ..retaining(1000) };
    let mut fixture = Fixture::over(config, &[Consumer { history: 10, ..Consumer::PROMPT }]);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(1));
    fixture.publish_steadily(500, millis(1));
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, &fixture.stream(0).losses[..]), (10, &[1..=490][..]));
}

#[test]
fn a_closing_publisher_stays_for_latecomers_and_finishes_what_it_has_begun() {
    let config = Config { linger: seconds(1), history_limit: 5 * MEGABIT, ..retaining(1000) };
    for config in everywhere(&config) {
        let mut fixture = Fixture::over(config, &[]);
        fixture.publish(1000, FULL);
        fixture.sim.close(fixture.publisher);
        fixture.sim.run_for(millis(900));
        let (late, live_only) = (join(&mut fixture, ALL), join(&mut fixture, Consumer::PROMPT));
        fixture.sim.run_for(millis(200));
        let too_late = join(&mut fixture, ALL);
        fixture.sim.run_for(seconds(2));
        assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
        let stream = fixture.stream(late);
        assert_eq!((outcome(stream), stream.ended), ((1, 1000, 0), Some(EndReason::Closed)));
        for index in [live_only, too_late] {
            assert_eq!(fixture.sim.stream(fixture.subscriptions[index], fixture.topic), None);
        }
    }
}

#[test]
fn a_close_takes_the_whole_linger_only_if_something_is_retained() {
    for (count, stay) in [(0, millis(0)), (1, seconds(5))] {
        let mut fixture = Fixture::over(retaining(1), &[Consumer::PROMPT]);
        fixture.publish(count, 10);
        fixture.sim.close(fixture.publisher);
        fixture.sim.run_for(stay);
        assert_eq!(fixture.sim.node(fixture.publisher).closed(), None);
        fixture.sim.run_for(millis(10));
        assert_eq!(fixture.sim.node(fixture.publisher).closed(), Some(&[][..]));
    }
}

#[test]
fn a_history_that_nobody_reads_does_not_keep_its_publisher_and_is_accounted_for() {
    let mut fixture = Fixture::over(Config { linger: seconds(1), ..retaining(2000) }, &[]);
    fixture.publish(2000, FULL);
    join(&mut fixture, Consumer { history: 2000, ..SHORT_QUEUE });
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(5));
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    fixture.publish(10, FULL);
    fixture.sim.close(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), fixture.nodes);
    assert!(fixture.sim.elapsed() < seconds(2));
    fixture.sim.run_until_caught_up();
    let stream = fixture.stream(0);
    assert_eq!((stream.next, stream.ended), (2011, Some(EndReason::Closed)));
    assert!(matches!(&stream.losses[..], [lost] if *lost.start() > 50 && *lost.end() == 2000));
}

#[test]
fn a_crash_in_mid_history_loses_the_rest_and_delivers_what_was_live() {
    let mut fixture = Fixture::over(Config { history_limit: MEGABIT, ..retaining(2000) }, &[]);
    fixture.publish(1000, FULL);
    join(&mut fixture, ALL);
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    fixture.publish_steadily(100, millis(1));
    fixture.sim.faults().crash(fixture.publisher);
    fixture.sim.run_until_caught_up();
    let stream = fixture.stream(0);
    assert_eq!((stream.next, stream.ended), (1101, Some(EndReason::Timeout)));
    assert!(matches!(&stream.losses[..], [lost] if *lost.end() == 1000));
}

#[test]
fn a_history_that_was_offered_is_reported_lost_though_nothing_more_arrives() {
    let mut fixture = Fixture::over(retaining(10), &[]);
    let sim = &mut fixture.sim;
    // So many that the offers and the list of topics take several packets.
    let names = (0..40).map(|index| format!("long.{index:0200}"));
    let topics: Vec<_> = names.map(|name| sim.topic(fixture.publisher, &name)).collect();
    topics.iter().for_each(|&topic| sim.publish(topic, [10; 3]));
    sim.run_for(seconds(1));
    sim.faults()
        .drop_next(usize::MAX, |hop| carries(hop, |frame| matches!(frame, Frame::Topic { .. })));
    let node = sim.start(retaining(0));
    let key = sim.subscribe_as(node, &["long.*"], ALL);
    sim.run_for(seconds(1));
    sim.faults().crash(fixture.publisher);
    sim.run_for(seconds(20));
    let stream = sim.stream(key, topics[0]).unwrap();
    assert_eq!((outcome(stream), stream.ended), ((1, 0, 3), Some(EndReason::Timeout)));
}

#[test]
fn unsubscribing_stops_a_history() {
    let mut fixture = Fixture::over(Config { history_limit: MEGABIT, ..retaining(2000) }, &[]);
    fixture.publish(1000, FULL);
    let stays = join(&mut fixture, Consumer::PROMPT);
    let node = fixture.nodes[stays];
    let leaves = join_on(&mut fixture, node, ALL);
    fixture.sim.run_for(millis(200));
    fixture.sim.subscription(fixture.subscriptions[leaves]).unsubscribe();
    fixture.sim.finish();
    assert!((10..30).contains(&fixture.sent().history_packets_sent));
}

#[test]
fn latecomers_share_the_budget_evenly() {
    let mut fixture = Fixture::over(Config { history_limit: 40 * MEGABIT, ..retaining(5000) }, &[]);
    fixture.publish(5000, FULL);
    (0..4).for_each(|_| _ = join(&mut fixture, ALL));
    fixture.sim.run_for(seconds(1));
    let shares = [0, 1, 2, 3].map(|index| fixture.stream(index).delivered);
    assert!(shares.iter().all(|share| (800..900).contains(share)), "{shares:?}");
    assert_eq!((fixture.sent().data_bytes_sent, fixture.sent().repair_bytes_sent), (0, 0));
}
