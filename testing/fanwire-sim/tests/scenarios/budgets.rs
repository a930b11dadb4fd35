//! A delay over the latency budget is laid to the stage that caused it, and to no other.

use fanwire_proto::{Config, Incident};
use fanwire_sim::{NodeKey, Reader, Weather, micros, millis};

use crate::stage::{FULL, MEGABIT, SHORT_QUEUE, Stage, carries_message};

fn budgeted() -> Config {
    Config { max_delay: Some(millis(2)), ..Config::default() }
}

/// The stages that a node has reported, which must be those whose breaches it has counted.
fn blamed(stage: &mut Stage, node: NodeKey) -> Vec<String> {
    stage.sim.run_until_caught_up();
    let name = |incident: &Incident| match incident {
        Incident::Breach { stage, .. } => Some(stage.to_string()),
        _ => None,
    };
    let mut reported: Vec<_> = stage.sim.incidents(node).iter().filter_map(name).collect();
    let counters = stage.sim.counters(node).iter().filter(|(_, count)| *count > 0);
    let counted = counters.filter_map(|(name, _)| name.strip_prefix("breaches_"));
    let mut counted: Vec<_> = counted.map(|name| name.replace('_', "-")).collect();
    reported.sort();
    counted.sort();
    assert_eq!(reported, counted);
    reported
}

#[track_caller]
fn assert_blamed(mut stage: Stage, by_publisher: &[&str], by_subscriber: &[&str]) {
    let (publisher, subscriber) = (stage.publisher, stage.nodes[0]);
    assert_eq!(blamed(&mut stage, publisher), by_publisher);
    assert_eq!(blamed(&mut stage, subscriber), by_subscriber);
}

#[test]
fn a_healthy_stream_breaches_nothing() {
    let mut stage = Stage::new(budgeted(), &[Reader::PROMPT]);
    stage.sim.drop_next(1, |hop| carries_message(hop, 5));
    stage.publish_steadily(1000, micros(100));
    assert_blamed(stage, &[], &[]);
}

#[test]
fn a_long_batch_is_named() {
    let config = Config { min_batch: 1000, max_batch_delay: millis(5), ..budgeted() };
    let mut stage = Stage::new(config, &[Reader::PROMPT]);
    stage.publish(1, 10);
    assert_blamed(stage, &["batching"], &[]);
}

#[test]
fn the_data_limit_is_named() {
    let config = Config { data_limit: Some(10 * MEGABIT), ..budgeted() };
    let mut stage = Stage::new(config, &[Reader::PROMPT]);
    stage.publish(20, FULL);
    assert_blamed(stage, &["rate-limit"], &[]);
}

#[test]
fn a_wait_for_credit_is_named() {
    let mut stage = Stage::new(budgeted(), &[Reader::PROMPT]);
    stage.sim.partition_one_way(stage.nodes[0], stage.publisher, millis(10));
    stage.publish(200, FULL);
    assert_blamed(stage, &["pace"], &[]);
}

#[test]
fn a_full_socket_is_named() {
    let mut stage = Stage::new(budgeted(), &[Reader::PROMPT]);
    stage.sim.set_weather(Weather { full_socket: 1.0, ..Weather::default() });
    stage.publish(1, 10);
    stage.sim.run_for(millis(5));
    stage.sim.heal();
    assert_blamed(stage, &["socket-queue"], &[]);
}

#[test]
fn a_slow_repair_is_named_and_so_is_the_wait_behind_it() {
    let mut stage = Stage::new(budgeted(), &[Reader::PROMPT]);
    stage.sim.drop_next(6, |hop| carries_message(hop, 1));
    stage.publish_steadily(2, micros(100));
    assert_blamed(stage, &[], &["reordering", "repair"]);
}

#[test]
fn a_late_timer_is_named() {
    let mut stage = Stage::new(budgeted(), &[Reader::PROMPT]);
    stage.publish_steadily(1, micros(100));
    stage.sim.pause(stage.publisher, millis(10));
    stage.sim.run_for(millis(20));
    assert_blamed(stage, &["late-timer"], &[]);
}

#[test]
fn a_full_queue_is_named() {
    let mut stage = Stage::new(budgeted(), &[SHORT_QUEUE]);
    stage.sim.stop_polling(stage.subscriptions[0], millis(10));
    stage.publish_steadily(20, micros(100));
    assert_blamed(stage, &[], &["application-queue"]);
}
