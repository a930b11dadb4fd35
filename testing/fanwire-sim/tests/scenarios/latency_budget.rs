//! A delay over the latency budget is attributed to the stage that caused it, and to no other.

use fanwire_proto::{Config, Notice};
use fanwire_sim::{Consumer, NetworkConditions, NodeKey, micros, millis};

use crate::fixture::{FULL, Fixture, MEGABIT, SHORT_QUEUE, carries_message};

fn budgeted() -> Config {
    Config { max_delay: Some(millis(2)), ..Config::default() }
}

/// The stages that a node has reported, which must be those whose breaches it has counted.
fn blamed(fixture: &mut Fixture, node: NodeKey) -> Vec<String> {
    fixture.sim.run_until_caught_up();
    let name = |notice: &Notice| match notice {
        Notice::BudgetBreached { stage, .. } => Some(stage.to_string()),
        _ => None,
    };
    let mut reported: Vec<_> = fixture.sim.notices(node).iter().filter_map(name).collect();
    let counters = fixture.sim.counters(node).iter().filter(|(_, count)| *count > 0);
    let counted = counters.filter_map(|(name, _)| name.strip_prefix("breaches_"));
    let mut counted: Vec<_> = counted.map(|name| name.replace('_', "-")).collect();
    reported.sort();
    counted.sort();
    assert_eq!(reported, counted);
    reported
}

#[track_caller]
fn assert_blamed(mut fixture: Fixture, by_publisher: &[&str], by_subscriber: &[&str]) {
    let (publisher, subscriber) = (fixture.publisher, fixture.nodes[0]);
    assert_eq!(blamed(&mut fixture, publisher), by_publisher);
    assert_eq!(blamed(&mut fixture, subscriber), by_subscriber);
}

#[test]
fn a_healthy_stream_breaches_nothing() {
    let mut fixture = Fixture::new(budgeted(), &[Consumer::PROMPT]);
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 5));
    fixture.publish_steadily(1000, micros(100));
    assert_blamed(fixture, &[], &[]);
}

#[test]
fn a_long_batch_is_named() {
    let config = Config { min_batch: 1000, max_batch_delay: millis(5), ..budgeted() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture.publish(1, 10);
    assert_blamed(fixture, &["batching"], &[]);
}

#[test]
fn the_data_limit_is_named() {
    let config = Config { data_limit: Some(10 * MEGABIT), ..budgeted() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture.publish(20, FULL);
    assert_blamed(fixture, &["rate-limit"], &[]);
}

#[test]
fn a_wait_for_credit_is_named() {
    let mut fixture = Fixture::new(budgeted(), &[Consumer::PROMPT]);
    fixture.sim.faults().partition_one_way(fixture.nodes[0], fixture.publisher, millis(10));
    fixture.publish(200, FULL);
    assert_blamed(fixture, &["pace"], &[]);
}

#[test]
fn a_full_socket_is_named() {
    let mut fixture = Fixture::new(budgeted(), &[Consumer::PROMPT]);
    fixture
        .sim
        .faults()
        .set_conditions(NetworkConditions { full_socket: 1.0, ..NetworkConditions::default() });
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(5));
    fixture.sim.faults().heal();
    assert_blamed(fixture, &["socket-queue"], &[]);
}

#[test]
fn a_slow_repair_is_named_and_so_is_the_wait_behind_it() {
    let mut fixture = Fixture::new(budgeted(), &[Consumer::PROMPT]);
    fixture.sim.faults().drop_next(6, |hop| carries_message(hop, 1));
    fixture.publish_steadily(2, micros(100));
    assert_blamed(fixture, &[], &["reordering", "repair"]);
}

#[test]
fn a_late_timer_is_named() {
    let mut fixture = Fixture::new(budgeted(), &[Consumer::PROMPT]);
    fixture.publish_steadily(1, micros(100));
    fixture.sim.faults().pause(fixture.publisher, millis(10));
    fixture.sim.run_for(millis(20));
    assert_blamed(fixture, &["late-timer"], &[]);
}

#[test]
fn a_full_queue_is_named() {
    let mut fixture = Fixture::new(budgeted(), &[SHORT_QUEUE]);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], millis(10));
    fixture.publish_steadily(20, micros(100));
    assert_blamed(fixture, &[], &["application-queue"]);
}
