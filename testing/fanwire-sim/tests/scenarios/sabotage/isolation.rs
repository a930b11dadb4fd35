//! Subscribers that hold others back.

use fanwire_proto::{Pace, Transport};
use fanwire_sim::{CommonDefect, Consumer, Sim, millis, seconds};

use super::first_violation;
use crate::fixture::{Fixture, SHORT_QUEUE, placed, using};

/// Nodes that keep no backlog, though the checkers expect the usual one.
fn without_backlog(transport: Transport, consumers: &[Consumer]) -> Fixture {
    let mut sim = Sim::new(1);
    sim.common_defect = Some(CommonDefect::KeepsNoBacklog);
    Fixture::with_specs(sim, |index| placed(&using(transport), index), consumers)
}

fn flood(mut fixture: Fixture) {
    fixture.publish(120, 65_536);
    fixture.sim.run_for(millis(300));
}

#[test]
#[should_panic(expected = "has been kept waiting")]
fn waiting_for_a_killed_subscriber_is_caught() {
    let mut fixture = without_backlog(Transport::Multicast, &[Consumer::PROMPT; 2]);
    fixture.sim.faults().crash(fixture.nodes[1]);
    flood(fixture);
}

#[test]
#[should_panic(expected = "has been kept waiting")]
fn waiting_for_a_paused_subscriber_is_caught() {
    let mut fixture = without_backlog(Transport::Unicast, &[Consumer::PROMPT; 2]);
    fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
    flood(fixture);
}

#[test]
#[should_panic(expected = "has been kept waiting")]
fn waiting_for_a_paused_reader_of_a_ring_is_caught() {
    let mut fixture = without_backlog(Transport::Shm, &[Consumer::PROMPT; 2]);
    fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
    flood(fixture);
}

#[test]
#[should_panic(expected = "has been kept waiting")]
fn waiting_for_an_unread_subscription_on_another_node_is_caught() {
    let mut fixture = without_backlog(Transport::Tcp, &[Consumer::PROMPT, SHORT_QUEUE]);
    fixture.sim.faults().stop_polling(fixture.subscriptions[1], seconds(1));
    flood(fixture);
}

#[test]
#[should_panic(expected = "has been kept waiting")]
fn waiting_for_an_unread_subscription_on_the_same_node_is_caught() {
    let mut fixture = without_backlog(Transport::Multicast, &[SHORT_QUEUE]);
    fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(1));
    flood(fixture);
}

#[test]
#[should_panic(expected = "has been kept waiting")]
fn waiting_for_a_slow_subscriber_that_may_not_set_the_pace_is_caught() {
    let slow = Consumer { time_per_delivery: millis(400), ..SHORT_QUEUE };
    let mut fixture = without_backlog(Transport::Multicast, &[Consumer::PROMPT, slow]);
    fixture.sim.faults().sabotage(fixture.publisher).expect_config(|it| it.pace = Pace::Source);
    flood(fixture);
}

#[test]
fn the_clean_random_scenarios_catch_nodes_that_keep_no_backlog() {
    let violation = first_violation(CommonDefect::KeepsNoBacklog, (3..).step_by(7).take(40));
    assert!(violation.contains("has been kept waiting"), "{violation}");
}
