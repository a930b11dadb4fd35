//! Losses and time-outs that a fault in the same run must not excuse.

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Delivery, EndReason, Transport};
use fanwire_sim::{Consumer, LossReport, NetworkConditions, Sim, millis, seconds};

use super::{replace_deliveries, with_one_drop};
use crate::fixture::{FULL, Fixture, SHORT_QUEUE, is, placed, using};

fn as_loss(delivery: Delivery<'_>) -> Vec<Delivery<'_>> {
    match delivery {
        Delivery::Run(run) => vec![Delivery::Loss { first: run.seq, last: run.end() - 1 }],
        other => vec![other],
    }
}

/// Publishes a message, which the first subscriber reports lost though it arrives.
fn lose_next_message(fixture: &mut Fixture) {
    replace_deliveries(fixture, as_loss);
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
}

/// A fixture whose first subscriber has just come back from a partition that made it time out.
fn after_a_partition() -> Fixture {
    let mut fixture = Fixture::with_subscribers(2);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(6));
    fixture.sim.run_for(seconds(6));
    fixture
}

#[test]
fn a_loss_inside_a_window_is_excused_and_reported_with_its_excuse() {
    let mut fixture = after_a_partition();
    fixture.publish(3, 10);
    fixture.sim.run_until_caught_up();
    let report = LossReport(&fixture.sim.totals()).to_string();
    assert!(report.starts_with("Of 6 messages owed, 3 (50.00%) were lost."), "{report}");
    assert!(report.contains("100.0% of the losses were excused by a fault"), "{report}");
    assert!(report.contains("3  a pause or partition"), "{report}");
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn dropping_every_nak_is_caught_as_a_loss() {
    let config = Config { max_stall: Some(seconds(1)), ..Config::default() };
    let mut fixture = with_one_drop(config, Consumer::PROMPT);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Nak(_)));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn a_partition_excuses_no_message_after_its_window() {
    let mut fixture = after_a_partition();
    fixture.sim.run_for(seconds(3));
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn a_partition_excuses_no_other_subscriber() {
    let mut fixture = after_a_partition();
    fixture.nodes.swap(0, 1);
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn short_pauses_that_are_far_apart_do_not_add_up() {
    let mut fixture = Fixture::with_subscribers(1);
    for _ in 0..10 {
        fixture.sim.faults().pause(fixture.nodes[0], seconds(1));
        fixture.sim.run_for(seconds(3));
    }
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn a_fault_excuses_nothing_before_it_has_lasted() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().partition_one_way(fixture.nodes[0], fixture.publisher, seconds(60));
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn leaving_a_subscriber_behind_before_max_stall_is_caught() {
    let config = Config { max_stall: Some(millis(200)), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture
        .sim
        .faults()
        .sabotage(fixture.publisher)
        .expect_config(|it| it.max_stall = Some(seconds(3)));
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(1));
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "lost 1001 to 1001 for no reason")]
fn light_random_loss_excuses_nothing_even_under_a_short_time_out() {
    let config = Config { node_timeout: millis(400), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.02));
    fixture.publish_steadily(1000, millis(1));
    fixture.sim.run_until_caught_up();
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 21 to 21 for no reason")]
fn an_unpolled_queue_excuses_no_message_after_its_window() {
    let config = Config { max_stall: Some(millis(100)), backlog: 0, ..Config::default() };
    let mut fixture = Fixture::new(config, &[SHORT_QUEUE]);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(1));
    fixture.publish(20, FULL);
    fixture.sim.run_for(seconds(4));
    assert!(fixture.stream(0).lost() > 0);
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn a_ring_that_could_not_be_had_excuses_no_message_after_its_window() {
    let mut fixture = Fixture::over(using(Transport::Shm), &[]);
    fixture.nodes.push(fixture.sim.start(placed(&using(Transport::Shm), 1)));
    fixture.sim.faults().deny_memory(fixture.nodes[0], seconds(1));
    fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.run_for(seconds(4));
    assert!(fixture.sim.totals().get("rings: not mapped") > 0);
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn a_passive_subscription_that_has_kept_up_may_lose_nothing() {
    let passive = Consumer { passive: true, ..Consumer::PROMPT };
    let mut fixture = Fixture::new(Config::default(), &[passive]);
    fixture.sim.run_for(seconds(3));
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn a_max_delay_excuses_no_message_that_is_younger() {
    let consumer = Consumer { max_delay: Some(millis(10)), ..Consumer::PROMPT };
    let mut fixture = Fixture::new(Config::default(), &[consumer]);
    fixture.sim.run_for(seconds(3));
    lose_next_message(&mut fixture);
}

#[test]
#[should_panic(expected = "for no reason")]
fn a_full_store_excuses_no_history_that_it_had_no_cause_to_evict() {
    let config = Config { retain: 100, retain_bytes: 10 * FULL, ..Config::default() };
    let mut fixture = Fixture::on(Sim::new(1), config, &[]);
    fixture.publish_steadily(20, millis(1));
    fixture.nodes.push(fixture.sim.start(Config::default()));
    replace_deliveries(&mut fixture, |delivery| match delivery {
        Delivery::Message { seq, .. } => vec![Delivery::Loss { first: seq, last: seq }],
        other => as_loss(other),
    });
    let consumer = Consumer { history: 5, ..Consumer::PROMPT };
    fixture.sim.subscribe_as(fixture.nodes[0], &["t"], consumer);
    fixture.sim.run_until_caught_up();
}

#[test]
#[should_panic(expected = "timed out for no reason")]
fn a_partition_excuses_no_time_out_after_its_window() {
    let mut fixture = after_a_partition();
    fixture.sim.run_for(seconds(3));
    replace_deliveries(&mut fixture, |delivery| vec![delivery, Delivery::End(EndReason::Timeout)]);
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
}
