//! Patterns that are added to a live subscription, and removed from it.

use fanwire_proto::Config;
use fanwire_proto::wire::{Frame, Packet};
use fanwire_sim::{Consumer, NetworkConditions, Sim, SubscriptionKey, micros, millis, seconds};

use crate::fixture::{FULL, Fixture, SHORT_QUEUE, data, delivered_and_lost, on_every_path};

#[test]
fn an_added_pattern_starts_its_topics_and_leaves_the_others_as_they_are() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let added = fixture.sim.topic(fixture.publisher, "u");
        fixture.sim.publish(added, [10; 3]);
        fixture.publish(5, 10);
        for &key in &fixture.subscriptions {
            fixture.sim.subscription(key).add_patterns(&["*"]);
        }
        fixture.sim.wait_for_subscribers(added, 2);
        fixture.sim.publish(added, [10; 2]);
        fixture.publish(5, 10);
        fixture.sim.run_until_caught_up();
        for (index, &key) in fixture.subscriptions.iter().enumerate() {
            let stream = fixture.sim.stream(key, added).unwrap();
            assert_eq!(
                (stream.start, stream.delivered, fixture.stream(index).delivered),
                (4, 2, 10)
            );
        }
        fixture.sim.finish();
    });
}

#[test]
fn a_removed_pattern_stops_its_streams_at_once_and_adding_it_again_starts_them_anew() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let (key, topic) = (fixture.subscriptions[1], fixture.topic);
        // These are in flight, and the checkers would refuse them after the removal.
        fixture.publish(5, FULL);
        fixture.sim.subscription(key).remove_patterns(&["t", "never added"]);
        fixture.sim.wait_for_subscribers(topic, 1);
        fixture.publish(5, FULL);
        fixture.sim.subscription(key).add_patterns(&["t"]);
        fixture.sim.wait_for_subscribers(topic, 2);
        fixture.publish(2, FULL);
        fixture.sim.run_until_caught_up();
        assert_eq!((fixture.stream(1).start, fixture.stream(1).delivered), (11, 2));
        fixture.sim.finish();
    });
}

#[test]
fn a_stream_goes_on_whole_while_one_pattern_takes_over_from_another() {
    on_every_path(|config| {
        let config = Config { topics_per_barrier: 1, ..config };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let last = (0..5).map(|it| fixture.sim.topic(fixture.publisher, &format!("u.{it}"))).last();
        let (key, last) = (fixture.subscriptions[1], last.unwrap());
        fixture.sim.subscription(key).add_patterns(&["u.4"]);
        fixture.sim.wait_for_subscribers(last, 1);
        fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.1));
        let patterns = ["u.4", "u.*", "**"];
        for round in 0..60 {
            fixture.sim.subscription(key).add_patterns(&[patterns[(round + 1) % 3]]);
            fixture.sim.subscription(key).remove_patterns(&[patterns[round % 3]]);
            for _ in 0..5 {
                fixture.sim.publish(last, [100]);
                fixture.sim.run_for(micros(30 * (round as u64 % 7)));
            }
        }
        fixture.sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&fixture.sim, key, last), (300, 0));
        fixture.sim.finish();
    });
}

#[test]
fn a_pattern_that_is_removed_and_added_behind_a_backlog_gets_a_new_start() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config, &[SHORT_QUEUE]);
        let key = fixture.subscriptions[0];
        fixture.sim.faults().stop_polling(key, seconds(1));
        for _ in 0..3 {
            fixture.publish(20, FULL);
            fixture.sim.run_for(millis(100));
            fixture.sim.subscription(key).remove_patterns(&["t"]);
            fixture.publish(1, FULL);
            fixture.sim.subscription(key).add_patterns(&["t"]);
            fixture.sim.run_for(millis(100));
        }
        fixture.publish(2, FULL);
        fixture.sim.run_until_caught_up();
        assert_eq!((fixture.stream(0).start, fixture.stream(0).delivered), (64, 2));
        fixture.sim.finish();
    });
}

#[test]
fn a_subscription_may_begin_with_no_pattern() {
    let mut fixture = Fixture::with_subscribers(0);
    let node = fixture.sim.start(Config::default());
    fixture.subscriptions.push(fixture.sim.subscribe(node, &[]));
    fixture.sim.run_for(millis(100));
    fixture.publish(1, 10);
    fixture.sim.subscription(fixture.subscriptions[0]).add_patterns(&["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).start, fixture.stream(0).delivered), (2, 1));
}

/// The bytes that the nodes send, beacons apart, to add one pattern to so many and remove it again.
fn cost_of_a_change(patterns: usize) -> usize {
    let mut sim = Sim::new(1);
    let [publisher, node] = [(); 2].map(|()| sim.start(Config::default()));
    let names: Vec<_> = (0..patterns).map(|index| format!("prices.XNAS.{index}")).collect();
    names.iter().step_by(20).for_each(|name| _ = sim.topic(publisher, name));
    let topic = sim.topic(publisher, "news");
    let key = sim.subscribe(node, &names.iter().map(String::as_str).collect::<Vec<_>>());
    sim.run_until_caught_up();
    sim.run_for(seconds(1));
    sim.record();
    sim.subscription(key).add_patterns(&["news"]);
    sim.wait_for_subscribers(topic, 1);
    sim.subscription(key).remove_patterns(&["news"]);
    sim.wait_for_subscribers(topic, 0);
    sim.run_for(millis(10));
    let sent = sim.recorded().iter().filter(|it| !matches!(it.packet(), Some(Packet::Beacon(_))));
    sent.map(|datagram| datagram.bytes.len()).sum()
}

#[test]
fn one_change_costs_as_few_bytes_among_ten_thousand_patterns_as_among_ten() {
    let [few, many] = [10, 10_000].map(cost_of_a_change);
    println!("adding and removing a pattern: {few} bytes among 10, and {many} among 10,000");
    assert!(many <= few + few / 4 && many < 3000, "{few} and {many}");
}

#[test]
fn a_join_to_many_topics_goes_in_slices_between_the_messages_of_the_others() {
    const SLICE: usize = 50;
    on_every_path(|config| {
        let config = Config { topics_per_barrier: SLICE, ..config };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
        let topics: Vec<_> = (0..1000).map(|it| sim.topic(publisher, &format!("u.{it}"))).collect();
        sim.record();
        let key = fixture.subscriptions[1];
        sim.subscription(key).add_patterns(&["u.*"]);
        while topics.iter().any(|&topic| fixture.sim.stream(key, topic).is_none()) {
            fixture.publish_steadily(1, micros(100));
            assert!(fixture.sim.elapsed() < seconds(1), "the join hangs");
        }
        let (mut listed, recorded) = (Vec::new(), fixture.sim.recorded().iter());
        for frame in recorded.filter_map(data).flat_map(|data| data.frames) {
            match (frame, listed.last_mut()) {
                (Frame::Begin { .. }, _) => listed.push(0),
                (Frame::Topic { .. }, Some(count)) => *count += 1,
                _ => {}
            }
        }
        assert!(listed.iter().sum::<usize>() >= 1000 && listed.iter().all(|&it| it <= SLICE));
        let delays = [0, 1].map(|index| fixture.stream(index).longest_delay);
        assert!(delays.iter().all(|&delay| delay < millis(2)), "{delays:?}");
        fixture.sim.finish();
    });
}

/// Changes the patterns while the publisher is timed out. Returns the stream's start and its losses.
fn change_during_a_time_out(change: impl FnOnce(&mut Sim, SubscriptionKey)) -> (u64, u64) {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish(2, 10);
    fixture.sim.run_until_caught_up();
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(10));
    fixture.sim.run_for(seconds(8));
    assert_eq!(fixture.stream(0).timeouts, 1);
    fixture.publish(3, 10);
    change(&mut fixture.sim, fixture.subscriptions[0]);
    fixture.sim.run_for(seconds(5));
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    (fixture.stream(0).start, fixture.stream(0).lost())
}

#[test]
fn a_timed_out_stream_goes_on_only_if_some_pattern_has_matched_it_throughout() {
    let taken_over = change_during_a_time_out(|sim, key| {
        for [new, old] in [["*", "t"], ["**", "*"]] {
            sim.subscription(key).add_patterns(&[new]);
            sim.subscription(key).remove_patterns(&[old]);
        }
    });
    let added_again = change_during_a_time_out(|sim, key| {
        sim.subscription(key).remove_patterns(&["t"]);
        sim.subscription(key).add_patterns(&["t"]);
    });
    assert_eq!([taken_over, added_again], [(1, 3), (6, 0)]);
}

#[test]
fn a_second_matching_pattern_does_not_disturb_a_history_that_is_under_way() {
    let config = Config { retain: 20, ..Config::default() };
    let mut fixture = Fixture::new(config.clone(), &[]);
    fixture.publish(20, FULL);
    let node = fixture.sim.start(config);
    let key = fixture.sim.subscribe_as(node, &["t"], Consumer { history: 20, ..SHORT_QUEUE });
    fixture.sim.faults().stop_polling(key, seconds(1));
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    // The second offer no longer has the messages that the stream awaits.
    fixture.publish(20, FULL);
    fixture.sim.subscription(key).add_patterns(&["*"]);
    fixture.sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&fixture.sim, key, fixture.topic), (40, 0));
}

#[test]
fn a_topic_that_is_created_while_one_pattern_takes_over_from_another_loses_nothing() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT]);
        let (sim, key) = (&mut fixture.sim, fixture.subscriptions[0]);
        sim.subscription(key).add_patterns(&["u.*"]);
        sim.run_for(millis(100));
        for [new, old] in [["u.**", "u.*"], ["*.*", "u.**"]] {
            sim.subscription(key).add_patterns(&[new]);
            sim.subscription(key).remove_patterns(&[old]);
        }
        let topic = sim.topic(fixture.publisher, "u.new");
        sim.publish(topic, [10; 3]);
        sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(sim, key, topic), (3, 0));
    });
}

#[test]
fn a_join_to_many_topics_ends_while_thousands_of_other_patterns_keep_changing() {
    let config = Config { topics_per_barrier: 8, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    let (sim, key) = (&mut fixture.sim, fixture.subscriptions[0]);
    let last = (0..400).map(|it| sim.topic(fixture.publisher, &format!("u.{it}"))).last().unwrap();
    let others: Vec<_> = (0..1100).map(|it| format!("other.{it}")).collect();
    let others: Vec<_> = others.iter().map(String::as_str).collect();
    sim.subscription(key).add_patterns(&["u.*"]);
    for round in 0..120 {
        match round % 2 {
            0 => sim.subscription(key).add_patterns(&others),
            _ => sim.subscription(key).remove_patterns(&others),
        }
        sim.run_for(micros(400));
    }
    assert!(sim.stream(key, last).is_some());
}

#[test]
fn many_overlapping_patterns_cost_only_a_few_passes_over_the_topics() {
    const TOPICS: usize = 20;
    let config = Config { topics_per_barrier: 1, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    let (sim, key) = (&mut fixture.sim, fixture.subscriptions[0]);
    (0..TOPICS).for_each(|it| _ = sim.topic(fixture.publisher, &format!("u.{it}")));
    let patterns: Vec<_> = (0..50).map(|it| format!("*.{it}")).collect();
    let before = sim.counters(fixture.publisher).cuts;
    sim.subscription(key).add_patterns(&patterns.iter().map(String::as_str).collect::<Vec<_>>());
    sim.run_for(seconds(1));
    let barriers = sim.counters(fixture.publisher).cuts - before;
    assert!(barriers < 6 * TOPICS as u64, "{barriers} barriers");
    sim.finish();
}
