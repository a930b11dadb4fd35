//! Applications that publish only when a packet can leave. A checker sees that they are woken.

use fanwire_proto::{Config, Pace};
use fanwire_sim::{Reader, Weather, micros, millis};

use crate::stage::{FULL, MEGABIT, Stage, tally};

#[test]
fn a_feed_fills_the_data_limit_with_messages_that_never_queue() {
    let config = Config { data_limit: Some(10 * MEGABIT), ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::PROMPT]);
    stage.sim.feed(stage.topic, 10_000, 250);
    stage.sim.run_for(millis(200));
    let stream = stage.stream(0);
    println!("{} messages, at most {:?} old", stream.delivered, stream.longest_delay);
    assert!(stream.delivered > 800 && stream.longest_delay < micros(100));
}

#[test]
fn a_feed_waits_for_credit_and_goes_on_when_it_comes() {
    let mut stage = Stage::with_subscribers(1);
    stage.sim.partition(stage.publisher, stage.nodes[0], millis(100));
    stage.sim.feed(stage.topic, 1000, FULL);
    stage.sim.run_for(millis(99));
    assert!(stage.sim.published(stage.topic) < 100);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).delivered, 1000);
}

#[test]
fn a_feed_is_not_called_until_somebody_wants_it() {
    let mut stage = Stage::with_subscribers(0);
    stage.sim.feed(stage.topic, 10, 10);
    stage.sim.run_for(millis(100));
    assert_eq!(stage.sim.published(stage.topic), 0);
    let node = stage.sim.start(Config::default());
    let subscription = stage.sim.subscribe(node, &["t"]);
    stage.sim.run_until_caught_up();
    assert_eq!(tally(&stage.sim, subscription, stage.topic), (10, 0));
}

#[test]
fn a_feed_behind_a_backlog_is_called_as_soon_as_that_has_left() {
    let mut stage =
        Stage::new(Config { pace: Pace::Source, ..Config::default() }, &[Reader::PROMPT]);
    stage.sim.set_weather(Weather { full_socket: 1.0, full_for: micros(1), ..Weather::default() });
    stage.publish(1, FULL);
    stage.sim.run_for(micros(100));
    // Two batches: one leaves before the feed's turn, and the other just after it.
    stage.publish(60, FULL);
    stage.sim.feed(stage.topic, 1, 10);
    stage.sim.heal();
    stage.sim.run_for(micros(50));
    assert_eq!(stage.sim.published(stage.topic), 62);
}
