//! The checkers can fail: each of these breaks the system from outside, and expects to be caught.

use fanwire_proto::wire::{Frame, Packet, Status};
use fanwire_proto::{Config, Delivery, EndReason, Route};
use fanwire_sim::{Consumer, RandomScenario, millis, seconds};

use crate::fixture::{FULL, Fixture, MEGABIT, SHORT_QUEUE, carries_message, data, is};

/// A stage on which the first of two messages is lost once.
fn with_one_loss(config: Config) -> Fixture {
    let mut fixture = Fixture::new(config, &[Consumer::default()]);
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(1) / 10);
    fixture.publish(1, 10);
    fixture
}

fn repeat_deliveries(fixture: &mut Fixture, copies: fn(&Delivery<'_>) -> usize) {
    fixture.sim.sabotage(fixture.nodes[0]).tamper_with_deliveries(move |delivery, deliver| {
        (0..copies(&delivery)).for_each(|_| deliver(delivery));
    });
}

fn tampered(copies: fn(&Delivery<'_>) -> usize) {
    let mut fixture = Fixture::with_subscribers(1);
    repeat_deliveries(&mut fixture, copies);
    fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.publish(1, 10);
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "lost 1 to 1 for no reason")]
fn dropping_every_nak_is_caught_as_a_loss() {
    let mut fixture = with_one_loss(Config { max_stall: Some(seconds(1)), ..Config::default() });
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Nak(_)));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "not caught up within")]
fn dropping_every_nak_is_caught_as_a_hang_when_nobody_is_left_behind() {
    let mut fixture = with_one_loss(Config { max_stall: None, ..Config::default() });
    fixture.sim.faults().excuse(fixture.publisher, fixture.nodes[0]);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Nak(_)));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "got the wrong bytes in message 1")]
fn an_altered_repair_is_caught() {
    let mut fixture = with_one_loss(Config::default());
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
#[should_panic(expected = "too many repairs")]
fn repairs_that_nothing_called_for_are_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish_steadily(1, millis(1));
    let packet = fixture.sim.recorded().iter().find(|sent| data(sent).is_some()).unwrap().clone();
    for _ in 0..300 {
        fixture.sim.faults().replay(&packet);
        fixture.sim.run_for(millis(1));
    }
}

#[test]
#[should_panic(expected = "not quiet")]
fn a_network_that_never_goes_quiet_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Answer(_)));
    let now = fixture.sim.now();
    fixture.sim.call(fixture.publisher, |node| node.watch(now, "news"));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "not confirmed")]
fn packets_that_are_never_confirmed_are_caught() {
    let mut fixture =
        Fixture::new(Config { max_stall: None, ..Config::default() }, &[Consumer::default()]);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Status(_)));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "got 2 when 1 was due")]
fn a_dropped_delivery_is_caught() {
    let mut fixture = with_one_loss(Config::default());
    repeat_deliveries(&mut fixture, |delivery| {
        usize::from(!matches!(delivery, Delivery::Run(run) if run.seq == 1))
    });
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "got 1 when 2 was due")]
fn a_doubled_delivery_is_caught() {
    tampered(|delivery| 1 + usize::from(matches!(delivery, Delivery::Run(_))));
}

#[test]
#[should_panic(expected = "got a second start")]
fn a_doubled_start_is_caught() {
    tampered(|delivery| 1 + usize::from(matches!(delivery, Delivery::Start { .. })));
}

#[test]
#[should_panic(expected = "has not ended")]
fn a_missing_end_is_caught() {
    tampered(|delivery| usize::from(!matches!(delivery, Delivery::End(EndReason::Closed))));
}

#[test]
#[should_panic(expected = "closed without counting it")]
fn a_loss_that_is_hidden_from_the_publisher_is_caught() {
    let config = Config { max_stall: Some(millis(100)), ..Config::default() };
    let mut fixture = Fixture::new(config, &[SHORT_QUEUE]);
    fixture.sim.faults().intercept(|hop| {
        if let Ok((header, Packet::Status(status))) = Packet::decode(&hop.datagram.bytes) {
            let mut bytes = Vec::new();
            Packet::Status(Status { dropped_as_slow: false, ..status }).encode(header, &mut bytes);
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(1));
    fixture.publish(20, 1400);
    fixture.sim.run_for(seconds(1));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "got 2 twice")]
fn a_doubled_delivery_in_arrival_order_is_caught() {
    let mut fixture =
        Fixture::new(Config::default(), &[Consumer { arrival: true, ..Consumer::PROMPT }]);
    repeat_deliveries(&mut fixture, |delivery| {
        1 + usize::from(matches!(delivery, Delivery::Run(_)))
    });
    fixture.sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    fixture.publish_steadily(2, millis(1) / 10);
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "ahead of its data limit")]
fn data_a_little_over_its_limit_is_caught() {
    let config = Config { data_limit: Some(101 * MEGABIT), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture
        .sim
        .sabotage(fixture.publisher)
        .expect_config(|config| config.data_limit = Some(100 * MEGABIT));
    fixture.publish(1000, FULL);
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "ahead of its repair limit")]
fn repairs_over_their_limit_are_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture
        .sim
        .sabotage(fixture.publisher)
        .expect_config(|config| config.repair_limit = 10 * MEGABIT);
    fixture.set_loss(0, 0.3);
    fixture.publish(1000, FULL);
    fixture.sim.run_until_caught_up();
}

#[test]
fn a_sabotaged_scenario_fails_with_the_command_that_replays_it() {
    let sabotaged = |seed| {
        let mut scenario = RandomScenario::new(seed);
        scenario.sim.faults().intercept(|hop| {
            !data(&hop.datagram).is_some_and(|mut data| data.frames.any(|f| f == Frame::Resume))
        });
        scenario.run()
    };
    let failure = (0..10).find_map(|seed| sabotaged(seed).err()).expect("no seed noticed");
    assert!(failure.to_string().contains(&format!("scripts/simulate 1 {}`", failure.seed)));
    assert_eq!(sabotaged(failure.seed), Err(failure));
}

#[test]
#[should_panic(expected = "ended as closed, though its publisher aborted")]
fn an_abort_that_passes_for_a_close_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    let now = fixture.sim.now();
    fixture.sim.call(fixture.publisher, |node| node.close(now));
    fixture.sim.abort(fixture.publisher);
    fixture.sim.run_until_stopped(fixture.publisher);
}
