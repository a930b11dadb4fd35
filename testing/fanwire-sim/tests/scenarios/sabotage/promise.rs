//! Deliveries that break the promise, and publishers that misreport what their subscribers got.

use fanwire_proto::wire::{Frame, Run, Status};
use fanwire_proto::{BarrierId, Config, Delivery, EndReason, Route};
use fanwire_sim::{Consumer, millis, seconds};

use super::{replace_deliveries, with_one_drop};
use crate::fixture::{
    FULL, Fixture, SHORT_QUEUE, carries, carries_message, rewrite_frames, rewrite_status,
};

const ARRIVAL_ORDER: Consumer = Consumer { arrival: true, ..Consumer::PROMPT };

/// Replaces the deliveries of a whole run, in which one subscription is new.
fn run_with(replace: fn(Delivery<'_>) -> Vec<Delivery<'_>>) {
    let mut fixture = Fixture::with_subscribers(1);
    replace_deliveries(&mut fixture, replace);
    fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    fixture.publish(1, 10);
    fixture.sim.finish();
}

/// A subscriber that asks for all history joins a publisher that retains 5 of its 10 messages.
fn join_late(prepare: impl FnOnce(&mut Fixture)) {
    let mut fixture = Fixture::new(Config { retain: 5, ..Config::default() }, &[]);
    fixture.publish(10, 10);
    prepare(&mut fixture);
    let node = fixture.sim.start(Config::default());
    fixture.sim.subscribe_as(node, &["t"], Consumer { history: u64::MAX, ..Consumer::PROMPT });
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "got an event before its start")]
fn a_missing_start_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Start { .. } => vec![],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "got a second start")]
fn a_doubled_start_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Start { .. } => vec![delivery; 2],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "started at 9, and not within")]
fn a_late_start_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Start { .. } => vec![Delivery::Start { seq: 9 }],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "got 1 when 2 was due")]
fn a_doubled_delivery_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Run(_) => vec![delivery; 2],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "got 9, which was never published")]
fn an_invented_message_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Run(run) => vec![Delivery::Run(Run { seq: 9, ..run })],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "got the wrong bytes in message 1")]
fn a_truncated_message_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Run(run) => vec![Delivery::Message { seq: run.seq, data: &[], buffer: None }],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "was closed by an open publisher")]
fn an_early_end_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::Run(_) => vec![Delivery::End(EndReason::Closed)],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "got an event after it was closed")]
fn an_event_after_the_end_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::End(_) => vec![delivery; 2],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "has not ended")]
fn a_missing_end_is_caught() {
    run_with(|delivery| match delivery {
        Delivery::End(_) => vec![],
        other => vec![other],
    });
}

#[test]
#[should_panic(expected = "got 2 when 1 was due")]
fn a_dropped_delivery_is_caught() {
    let mut fixture = with_one_drop(Config::default(), Consumer::PROMPT);
    replace_deliveries(&mut fixture, |delivery| match delivery {
        Delivery::Run(run) if run.seq == 1 => vec![],
        other => vec![other],
    });
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "got 2 twice")]
fn a_doubled_delivery_in_arrival_order_is_caught() {
    let mut fixture = with_one_drop(Config::default(), ARRIVAL_ORDER);
    replace_deliveries(&mut fixture, |delivery| vec![delivery; 2]);
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "ended with a hole at 1")]
fn an_end_over_a_gap_in_arrival_order_is_caught() {
    let mut fixture = with_one_drop(Config::default(), ARRIVAL_ORDER);
    replace_deliveries(&mut fixture, |delivery| vec![delivery, Delivery::End(EndReason::Timeout)]);
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "was closed with 0 of 1 delivered or lost")]
fn an_end_before_the_last_message_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    replace_deliveries(&mut fixture, |delivery| match delivery {
        Delivery::Run(_) => vec![],
        other => vec![other],
    });
    fixture.publish(1, 10);
    fixture.sim.close(fixture.publisher);
    fixture.sim.run_until_stopped(fixture.publisher);
}

#[test]
#[should_panic(expected = "ended as closed, though its publisher aborted")]
fn an_abort_that_passes_for_a_close_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    replace_deliveries(&mut fixture, |_| vec![Delivery::End(EndReason::Closed)]);
    fixture.sim.abort(fixture.publisher);
    fixture.sim.run_until_stopped(fixture.publisher);
}

#[test]
#[should_panic(expected = "got the wrong bytes in message 1")]
fn an_altered_repair_is_caught() {
    let mut fixture = with_one_drop(Config::default(), Consumer::PROMPT);
    fixture.sim.faults().intercept(|hop| {
        if carries_message(hop, 1) && matches!(hop.datagram.route, Route::Unicast(_)) {
            let mut bytes = hop.datagram.bytes.to_vec();
            *bytes.last_mut().unwrap() ^= 1;
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "started at 11, and not within 6 to 6")]
fn a_start_without_the_history_is_caught() {
    join_late(|fixture| {
        fixture.sim.faults().intercept(|hop| {
            rewrite_frames(hop, |frame| (!matches!(frame, Frame::Retained(_))).then_some(frame));
            true
        });
    });
}

#[test]
#[should_panic(expected = "retains too many of t")]
fn retaining_more_than_the_setting_allows_is_caught() {
    join_late(|fixture| {
        fixture.sim.faults().sabotage(fixture.publisher).expect_config(|it| it.retain = 4)
    });
}

#[test]
#[should_panic(expected = "counts 2 subscribers to t, of which 1 are sure")]
fn counting_a_subscription_that_may_miss_the_next_message_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    // The barrier never arrives, and the publisher takes the old one's acknowledgement for its own.
    fixture.sim.faults().intercept(|hop| {
        rewrite_status(hop, |status| Status { barrier: BarrierId(status.barrier.0 + 1), ..status });
        !carries(hop, |frame| matches!(frame, Frame::Begin { .. }))
    });
    fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.run_for(millis(100));
    fixture.publish(1, 10);
}

#[test]
#[should_panic(expected = "closed without counting it")]
fn a_loss_that_is_hidden_from_the_publisher_is_caught() {
    let config = Config { max_stall: Some(millis(100)), backlog: 0, ..Config::default() };
    let mut fixture = Fixture::new(config, &[SHORT_QUEUE]);
    fixture.sim.faults().intercept(|hop| {
        rewrite_status(hop, |status| Status { dropped_as_slow: false, ..status });
        true
    });
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(1));
    fixture.publish(20, FULL);
    fixture.sim.run_for(seconds(1));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "gave up before its linger ran out")]
fn a_linger_that_ends_early_is_caught() {
    let config = Config { linger: seconds(1), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture.sim.faults().sabotage(fixture.publisher).expect_config(|it| it.linger = seconds(2));
    fixture.sim.faults().pause(fixture.nodes[0], seconds(3));
    fixture.sim.close(fixture.publisher);
    fixture.sim.run_until_stopped(fixture.publisher);
}
