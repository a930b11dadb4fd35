//! Subscriptions that do not wait at a gap, or not for long.

use std::time::Duration;

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Route};
use fanwire_sim::{Consumer, micros, millis, seconds};

use crate::fixture::{FULL, Fixture, SHORT_QUEUE, carries, carries_message, delivered_and_lost};

const LIMIT: Duration = millis(2);
const WITH_MAX_DELAY: Consumer = Consumer { max_delay: Some(LIMIT), ..Consumer::PROMPT };
const ARRIVAL_ORDER: Consumer = Consumer { arrival: true, ..Consumer::PROMPT };

/// Noticing the gap, by the next packet or a heartbeat, and fetching a sequence snapshot.
const SLACK: Duration = millis(1);

/// A fixture in which no copy of one message ever arrives.
fn never_delivering(seq: u64, consumer: Consumer) -> Fixture {
    let mut fixture = Fixture::new(Config::default(), &[consumer]);
    fixture.sim.faults().intercept(move |hop| !carries_message(hop, seq));
    fixture
}

fn assert_bounded(delay: Duration, limit: Duration) {
    println!("a limit of {limit:?} gave a delay of at most {delay:?}");
    assert!((limit..limit + SLACK).contains(&delay));
}

#[test]
fn a_gap_becomes_a_loss_after_max_delay() {
    let mut fixture = never_delivering(2, WITH_MAX_DELAY);
    fixture.publish_steadily(100, micros(100));
    assert_eq!((fixture.stream(0).delivered, &fixture.stream(0).losses[..]), (99, &[2..=2][..]));
    assert_bounded(fixture.stream(0).longest_delay, LIMIT);
    fixture.sim.finish();
}

#[test]
fn a_gap_that_is_repaired_in_time_is_no_loss() {
    let mut fixture = Fixture::new(Config::default(), &[WITH_MAX_DELAY]);
    fixture.sim.faults().drop_next(2, |hop| carries_message(hop, 2));
    fixture.publish_steadily(100, micros(100));
    assert_eq!(fixture.stream(0).delivered, 100);
}

#[test]
fn each_limit_on_a_node_holds_while_a_lossless_subscription_waits_on() {
    let mut fixture = never_delivering(2, Consumer::PROMPT);
    let limits = [millis(1), millis(5), millis(20)];
    let with_max_delay = limits.map(|limit| {
        fixture.sim.subscribe_as(
            fixture.nodes[0],
            &["t"],
            Consumer { max_delay: Some(limit), ..WITH_MAX_DELAY },
        )
    });
    fixture.sim.wait_for_subscribers(fixture.topic, 4);
    fixture.publish_steadily(40, millis(1) / 2);
    fixture.sim.run_for(millis(10));
    assert_eq!(fixture.stream(0).delivered, 1);
    fixture.sim.faults().stop_intercepting();
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).delivered, 40);
    for (key, limit) in with_max_delay.into_iter().zip(limits) {
        assert_eq!(delivered_and_lost(&fixture.sim, key, fixture.topic), (39, 1));
        assert_bounded(fixture.sim.stream(key, fixture.topic).unwrap().longest_delay, limit);
    }
}

#[test]
fn a_lost_last_message_is_reported_within_the_limit() {
    let mut fixture = never_delivering(3, WITH_MAX_DELAY);
    fixture.publish_steadily(3, micros(100));
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).losses, [3..=3]);
    assert_bounded(fixture.stream(0).longest_delay, LIMIT);
}

#[test]
fn a_quiet_topics_loss_is_reported_within_the_limit_while_another_topic_goes_on() {
    let mut fixture = Fixture::with_subscribers(0);
    let (node, quiet) =
        (fixture.sim.start(Config::default()), fixture.sim.topic(fixture.publisher, "q"));
    let key = fixture.sim.subscribe_as(node, &["*"], WITH_MAX_DELAY);
    fixture.sim.run_for(millis(100));
    fixture
        .sim
        .faults()
        .intercept(|hop| !carries(hop, |f| matches!(f, Frame::Run(run) if run.topic.0 == 1)));
    fixture.sim.publish(quiet, [10]);
    fixture.sim.run_for(micros(100));
    fixture.publish_steadily(200, micros(100));
    assert_eq!(delivered_and_lost(&fixture.sim, key, quiet), (0, 1));
    assert_bounded(fixture.sim.stream(key, quiet).unwrap().longest_delay, LIMIT);
}

#[test]
fn a_topic_whose_bind_is_lost_starts_within_the_limit() {
    let mut fixture = Fixture::new(Config::default(), &[WITH_MAX_DELAY]);
    let key = fixture.sim.subscribe_as(fixture.nodes[0], &["*"], WITH_MAX_DELAY);
    fixture.sim.run_for(millis(100));
    fixture
        .sim
        .faults()
        .intercept(|hop| !carries(hop, |frame| matches!(frame, Frame::Bind { .. })));
    fixture.topic = fixture.sim.topic(fixture.publisher, "new");
    fixture.subscriptions[0] = key;
    fixture.publish_steadily(400, micros(100));
    let stream = fixture.stream(0);
    assert_eq!((stream.start, stream.next), (1, 401));
    assert!(stream.lost() < 30, "{stream:?}");
    assert_bounded(stream.longest_delay, LIMIT);
}

#[test]
fn a_lost_barrier_holds_a_lane_no_longer_than_the_limit() {
    let mut fixture = Fixture::new(Config::default(), &[WITH_MAX_DELAY]);
    fixture
        .sim
        .faults()
        .intercept(|hop| !carries(hop, |frame| matches!(frame, Frame::Barrier { .. })));
    let second = fixture.sim.subscribe_as(fixture.nodes[0], &["t"], WITH_MAX_DELAY);
    fixture.publish_steadily(100, micros(100));
    assert_eq!((fixture.stream(0).next, fixture.sim.subscribers(fixture.topic)), (101, 2));
    assert_eq!(fixture.sim.stream(second, fixture.topic).unwrap().next, 101);
    assert_bounded(fixture.stream(0).longest_delay, LIMIT);
    fixture.sim.finish();
}

#[test]
fn a_subscription_with_a_limit_never_holds_the_publisher_back() {
    let consumers = [Consumer::PROMPT, Consumer { max_delay: Some(LIMIT), ..SHORT_QUEUE }];
    let mut fixture = Fixture::new(Config::default(), &consumers);
    fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
    fixture.publish(5000, FULL);
    fixture.sim.run_for(millis(50));
    assert_eq!((fixture.stream(0).delivered, fixture.stats(1).held_back), (5000, Duration::ZERO));
    fixture.sim.finish();
}

#[test]
fn arrival_order_does_not_wait_behind_a_gap_and_still_loses_nothing() {
    let mut fixture = never_delivering(2, ARRIVAL_ORDER);
    let ordered = fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    fixture.publish_steadily(50, micros(100));
    assert_eq!((fixture.stream(0).delivered, fixture.stream(0).early), (49, 48));
    assert!(fixture.stream(0).longest_delay < micros(100));
    assert_eq!(delivered_and_lost(&fixture.sim, ordered, fixture.topic), (1, 0));
    fixture.sim.faults().stop_intercepting();
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, fixture.stream(0).lost()), (50, 0));
}

#[test]
fn arrival_order_with_a_limit_reports_only_the_holes_as_lost() {
    let mut fixture =
        Fixture::new(Config::default(), &[Consumer { arrival: true, ..WITH_MAX_DELAY }]);
    fixture.sim.faults().intercept(|hop| {
        let is_repair = matches!(hop.datagram.route, Route::Unicast(_));
        !(carries_message(hop, 2)
            || carries_message(hop, 7)
            || carries_message(hop, 4) && !is_repair)
    });
    fixture.publish_steadily(50, micros(100));
    assert_eq!(fixture.stream(0).losses, [2..=2, 7..=7]);
    assert_bounded(fixture.stream(0).longest_delay, LIMIT);
}
