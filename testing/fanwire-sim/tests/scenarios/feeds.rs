//! Applications that publish only when a packet can leave. A checker sees that they are woken.

use fanwire_proto::{Config, Pace};
use fanwire_sim::{Consumer, NetworkConditions, micros, millis};

use crate::fixture::{FULL, Fixture, MEGABIT, delivered_and_lost};

#[test]
fn a_feed_fills_the_data_limit_with_messages_that_never_queue() {
    let config = Config { data_limit: Some(10 * MEGABIT), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture.sim.feed(fixture.topic, 10_000, 250);
    fixture.sim.run_for(millis(200));
    let stream = fixture.stream(0);
    println!("{} messages, at most {:?} old", stream.delivered, stream.longest_delay);
    assert!(stream.delivered > 800 && stream.longest_delay < micros(100));
}

#[test]
fn a_feed_waits_for_credit_and_goes_on_when_it_comes() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], millis(100));
    fixture.sim.feed(fixture.topic, 1000, FULL);
    fixture.sim.run_for(millis(99));
    assert!(fixture.sim.published(fixture.topic) < 100);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).delivered, 1000);
}

#[test]
fn a_feed_is_not_called_until_somebody_wants_it() {
    let mut fixture = Fixture::with_subscribers(0);
    fixture.sim.feed(fixture.topic, 10, 10);
    fixture.sim.run_for(millis(100));
    assert_eq!(fixture.sim.published(fixture.topic), 0);
    let node = fixture.sim.start(Config::default());
    let subscription = fixture.sim.subscribe(node, &["t"]);
    fixture.sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&fixture.sim, subscription, fixture.topic), (10, 0));
}

#[test]
fn a_feed_behind_a_backlog_is_called_as_soon_as_that_has_left() {
    let mut fixture =
        Fixture::new(Config { pace: Pace::Source, ..Config::default() }, &[Consumer::PROMPT]);
    fixture.sim.faults().set_conditions(NetworkConditions {
        full_socket: 1.0,
        full_for: micros(1),
        ..NetworkConditions::default()
    });
    fixture.publish(1, FULL);
    fixture.sim.run_for(micros(100));
    // Two batches: one leaves before the feed is served, and the other just after it.
    fixture.publish(60, FULL);
    fixture.sim.feed(fixture.topic, 1, 10);
    fixture.sim.faults().heal();
    fixture.sim.run_for(micros(50));
    assert_eq!(fixture.sim.published(fixture.topic), 62);
}
