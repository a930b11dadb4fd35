//! Subscriptions that do not wait at a gap, or not for long.

use std::time::Duration;

use fanwire_proto::wire::Frame;
use fanwire_proto::{Config, Route};
use fanwire_sim::{Reader, micros, millis, seconds};

use crate::stage::{FULL, SHORT_QUEUE, Stage, carries, carries_message, tally};

const LIMIT: Duration = millis(2);
const HASTY: Reader = Reader { max_delay: Some(LIMIT), ..Reader::PROMPT };
const EAGER: Reader = Reader { arrival: true, ..Reader::PROMPT };

/// Noticing the gap, by the next packet or a heartbeat, and fetching a table.
const SLACK: Duration = millis(1);

/// A stage on which no copy of one message ever arrives.
fn never_delivering(seq: u64, reader: Reader) -> Stage {
    let mut stage = Stage::new(Config::default(), &[reader]);
    stage.sim.intercept(move |hop| !carries_message(hop, seq));
    stage
}

fn assert_bounded(delay: Duration, limit: Duration) {
    println!("a limit of {limit:?} gave a delay of at most {delay:?}");
    assert!((limit..limit + SLACK).contains(&delay));
}

#[test]
fn a_gap_becomes_a_loss_after_max_delay() {
    let mut stage = never_delivering(2, HASTY);
    stage.publish_steadily(100, micros(100));
    assert_eq!((stage.stream(0).delivered, &stage.stream(0).losses[..]), (99, &[2..=2][..]));
    assert_bounded(stage.stream(0).longest_delay, LIMIT);
    stage.sim.finish();
}

#[test]
fn a_gap_that_is_repaired_in_time_is_no_loss() {
    let mut stage = Stage::new(Config::default(), &[HASTY]);
    stage.sim.drop_next(2, |hop| carries_message(hop, 2));
    stage.publish_steadily(100, micros(100));
    assert_eq!(stage.stream(0).delivered, 100);
}

#[test]
fn each_limit_on_a_node_holds_while_a_lossless_subscription_waits_on() {
    let mut stage = never_delivering(2, Reader::PROMPT);
    let limits = [millis(1), millis(5), millis(20)];
    let hasty = limits.map(|limit| {
        stage.sim.subscribe_as(stage.nodes[0], &["t"], Reader { max_delay: Some(limit), ..HASTY })
    });
    stage.sim.wait_for_subscribers(stage.topic, 4);
    stage.publish_steadily(40, millis(1) / 2);
    stage.sim.run_for(millis(10));
    assert_eq!(stage.stream(0).delivered, 1);
    stage.sim.stop_intercepting();
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).delivered, 40);
    for (key, limit) in hasty.into_iter().zip(limits) {
        assert_eq!(tally(&stage.sim, key, stage.topic), (39, 1));
        assert_bounded(stage.sim.stream(key, stage.topic).unwrap().longest_delay, limit);
    }
}

#[test]
fn a_lost_last_message_is_reported_within_the_limit() {
    let mut stage = never_delivering(3, HASTY);
    stage.publish_steadily(3, micros(100));
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).losses, [3..=3]);
    assert_bounded(stage.stream(0).longest_delay, LIMIT);
}

#[test]
fn a_quiet_topics_loss_is_reported_within_the_limit_while_another_topic_goes_on() {
    let mut stage = Stage::with_subscribers(0);
    let (node, quiet) = (stage.sim.start(Config::default()), stage.sim.topic(stage.publisher, "q"));
    let key = stage.sim.subscribe_as(node, &["*"], HASTY);
    stage.sim.run_for(millis(100));
    stage.sim.intercept(|hop| !carries(hop, |f| matches!(f, Frame::Run(run) if run.topic.0 == 1)));
    stage.sim.publish(quiet, [10]);
    stage.sim.run_for(micros(100));
    stage.publish_steadily(200, micros(100));
    assert_eq!(tally(&stage.sim, key, quiet), (0, 1));
    assert_bounded(stage.sim.stream(key, quiet).unwrap().longest_delay, LIMIT);
}

#[test]
fn a_topic_whose_bind_is_lost_starts_within_the_limit() {
    let mut stage = Stage::new(Config::default(), &[HASTY]);
    let key = stage.sim.subscribe_as(stage.nodes[0], &["*"], HASTY);
    stage.sim.run_for(millis(100));
    stage.sim.intercept(|hop| !carries(hop, |frame| matches!(frame, Frame::Bind { .. })));
    stage.topic = stage.sim.topic(stage.publisher, "new");
    stage.subscriptions[0] = key;
    stage.publish_steadily(400, micros(100));
    let stream = stage.stream(0);
    assert_eq!((stream.start, stream.next), (1, 401));
    assert!(stream.lost() < 30, "{stream:?}");
    assert_bounded(stream.longest_delay, LIMIT);
}

#[test]
fn a_lost_cut_holds_a_lane_no_longer_than_the_limit() {
    let mut stage = Stage::new(Config::default(), &[HASTY]);
    stage.sim.intercept(|hop| !carries(hop, |frame| matches!(frame, Frame::Cut { .. })));
    let second = stage.sim.subscribe_as(stage.nodes[0], &["t"], HASTY);
    stage.publish_steadily(100, micros(100));
    assert_eq!((stage.stream(0).next, stage.sim.subscribers(stage.topic)), (101, 2));
    assert_eq!(stage.sim.stream(second, stage.topic).unwrap().next, 101);
    assert_bounded(stage.stream(0).longest_delay, LIMIT);
    stage.sim.finish();
}

#[test]
fn a_subscription_with_a_limit_never_holds_the_publisher_back() {
    let readers = [Reader::PROMPT, Reader { max_delay: Some(LIMIT), ..SHORT_QUEUE }];
    let mut stage = Stage::new(Config::default(), &readers);
    stage.sim.pause(stage.nodes[1], seconds(1));
    stage.publish(5000, FULL);
    stage.sim.run_for(millis(50));
    assert_eq!((stage.stream(0).delivered, stage.stats(1).held_back), (5000, Duration::ZERO));
    stage.sim.finish();
}

#[test]
fn arrival_order_does_not_wait_behind_a_gap_and_still_loses_nothing() {
    let mut stage = never_delivering(2, EAGER);
    let ordered = stage.sim.subscribe(stage.nodes[0], &["t"]);
    stage.sim.wait_for_subscribers(stage.topic, 2);
    stage.publish_steadily(50, micros(100));
    assert_eq!((stage.stream(0).delivered, stage.stream(0).early), (49, 48));
    assert!(stage.stream(0).longest_delay < micros(100));
    assert_eq!(tally(&stage.sim, ordered, stage.topic), (1, 0));
    stage.sim.stop_intercepting();
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(0).delivered, stage.stream(0).lost()), (50, 0));
}

#[test]
fn arrival_order_with_a_limit_reports_only_the_holes_as_lost() {
    let mut stage = Stage::new(Config::default(), &[Reader { arrival: true, ..HASTY }]);
    stage.sim.intercept(|hop| {
        let is_repair = matches!(hop.datagram.route, Route::Unicast(_));
        !(carries_message(hop, 2)
            || carries_message(hop, 7)
            || carries_message(hop, 4) && !is_repair)
    });
    stage.publish_steadily(50, micros(100));
    assert_eq!(stage.stream(0).losses, [2..=2, 7..=7]);
    assert_bounded(stage.stream(0).longest_delay, LIMIT);
}
