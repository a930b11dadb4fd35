//! Rings that overrun their readers, or cannot be had.

use fanwire_proto::{Config, EndReason, LeftBehindCause, Notice, Pace, Transport};
use fanwire_sim::{Consumer, Sim, micros, millis, seconds};

use crate::fixture::{FULL, Fixture, SHORT_QUEUE, delivered_and_lost, placed, reported, using};

fn small(pace: Pace) -> Config {
    Config { pace, memory: 16 << 20, ..using(Transport::Shm) }
}

#[test]
fn an_overrun_reader_is_told_exactly_what_it_lost_on_a_quiet_topic_too() {
    let mut fixture = Fixture::over(small(Pace::Source), &[]);
    let node = fixture.sim.start(placed(&small(Pace::Source), 1));
    let key = fixture.sim.subscribe_as(node, &["*"], SHORT_QUEUE);
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    // The reader is overrun with a record pinned, and in the middle of a message.
    fixture.sim.faults().stop_polling(key, seconds(1));
    fixture.publish_steadily(100, micros(10));
    let quiet = fixture.sim.topic(fixture.publisher, "quiet");
    fixture.sim.publish(quiet, [10]);
    fixture.publish(40, 100_000);
    fixture.sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&fixture.sim, key, quiet), (0, 1));
    let (delivered, lost) = delivered_and_lost(&fixture.sim, key, fixture.topic);
    assert!(delivered > 10 && lost > 100 && delivered + lost == 140);
    fixture.sim.finish();
    let (sim, publisher) = (&fixture.sim, fixture.publisher);
    assert_eq!(
        reported!(sim, publisher, Notice::LeftBehind { cause: LeftBehindCause::Overrun, .. }),
        1
    );
}

#[test]
fn a_reader_that_waits_for_another_lane_is_not_taken_for_stalled() {
    let config = Config { max_stall: Some(millis(100)), ..small(Pace::Slowest) };
    let slow = Consumer { time_per_delivery: millis(20), ..SHORT_QUEUE };
    let mut fixture = Fixture::over(config.clone(), &[slow]);
    let (node, other) = (fixture.nodes[0], fixture.sim.start(placed(&config, 2)));
    let steady = fixture.sim.topic(fixture.publisher, "steady");
    let key = fixture.sim.subscribe(node, &["steady"]);
    fixture.sim.subscribe(other, &["steady"]);
    fixture.sim.wait_for_subscribers(steady, 2);
    // The barrier stops both of the node's rings until the node has worked through the first.
    fixture.publish_steadily(30, micros(10));
    fixture.sim.subscribe(node, &["more"]);
    for _ in 0..1000 {
        fixture.sim.publish(steady, [10]);
        fixture.sim.run_for(millis(1));
    }
    assert_eq!(
        (delivered_and_lost(&fixture.sim, key, steady), fixture.sent().subscribers_left_behind),
        ((1000, 0), 0)
    );
}

#[test]
fn a_reader_finishes_from_the_ring_after_its_publisher_has_gone() {
    let mut fixture = Fixture::over(small(Pace::Slowest), &[SHORT_QUEUE]);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(1));
    fixture.publish_steadily(100, micros(10));
    fixture.sim.close(fixture.publisher);
    fixture.sim.run_for(millis(10));
    assert_eq!(fixture.sim.node(fixture.publisher).closed(), Some(&[][..]));
    fixture.sim.run_until_caught_up();
    assert_eq!(
        (fixture.stream(0).delivered, fixture.stream(0).ended),
        (100, Some(EndReason::Closed))
    );
    fixture.sim.finish();
}

#[test]
fn without_memory_on_either_side_the_first_message_comes_over_the_link() {
    for short in 0..2 {
        let mut sim = Sim::new(1);
        let nodes = [0, 1].map(|index| sim.start(placed(&Config::default(), index)));
        sim.faults().deny_memory(nodes[short], seconds(10));
        let (key, topic) = (sim.subscribe(nodes[1], &["t"]), sim.topic(nodes[0], "t"));
        sim.publish(topic, [FULL; 100]);
        sim.run_until_caught_up();
        assert_eq!(
            (delivered_and_lost(&sim, key, topic), sim.counters(nodes[1]).delivered_shm),
            ((100, 0), 0)
        );
        assert_eq!(reported!(sim, nodes[1], Notice::NoSharedMemory { .. }), 1);
        sim.finish();
        assert_eq!(sim.counters(nodes[0]).subscribers_left_behind, 0);
    }
}

#[test]
fn a_ring_that_is_offered_as_its_subscription_goes_is_let_go() {
    for after in (0..200).step_by(5) {
        let mut fixture = Fixture::over(small(Pace::Slowest), &[]);
        let node = fixture.sim.start(placed(&small(Pace::Slowest), 1));
        let key = fixture.sim.subscribe(node, &["t"]);
        fixture.sim.run_for(micros(after));
        fixture.sim.subscription(key).unsubscribe();
        fixture.sim.finish();
    }
}

#[test]
fn two_rings_that_are_announced_in_one_duty_cycle_are_both_joined() {
    for delay in (0..100).step_by(2) {
        let mut fixture = Fixture::over(small(Pace::Slowest), &[Consumer::default()]);
        let node = fixture.sim.start(placed(&small(Pace::Slowest), 2));
        fixture.sim.subscribe(node, &["later"]);
        fixture.sim.run_for(millis(100));
        fixture.sim.subscribe(node, &["t"]);
        fixture.sim.run_for(micros(delay));
        let later = fixture.sim.topic(fixture.publisher, "later");
        fixture.sim.publish(later, [10]);
        fixture.sim.run_until_caught_up();
        assert_eq!(fixture.sim.notices(node), []);
    }
}

#[test]
fn a_ring_that_is_offered_for_a_subscription_that_has_just_ended_is_let_go() {
    let config = small(Pace::Slowest);
    let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT]);
    let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
    let node = sim.start(placed(&config, 1));
    let first = sim.subscribe(node, &["other"]);
    sim.run_for(seconds(1));
    sim.subscription(first).unsubscribe();
    sim.run_for(seconds(1));
    // The publisher then finds both requests at once.
    sim.faults().pause(publisher, millis(10));
    let brief = sim.subscribe(node, &["*"]);
    sim.run_for(micros(500));
    sim.subscription(brief).unsubscribe();
    sim.run_for(seconds(1));
    sim.finish();
}
