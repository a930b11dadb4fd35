//! What a closing publisher waits for, and what it reports.

use fanwire_proto::wire::{Frame, RunHeader};
use fanwire_proto::{Config, EndReason};
use fanwire_sim::{Consumer, NetworkConditions, millis, seconds};

use crate::fixture::{
    Fixture, SHORT_QUEUE, carries_message, delivered_and_lost, multicast_data, rewrite_frames,
};

#[test]
fn publishing_and_closing_at_once_delivers_everything_under_loss() {
    let mut fixture = Fixture::with_subscribers(3);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.25));
    fixture.publish(200, 1000);
    fixture.sim.close(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
    for stream in (0..3).map(|subscriber| fixture.stream(subscriber)) {
        assert_eq!((stream.delivered, stream.ended), (200, Some(EndReason::Closed)));
    }
}

#[test]
fn the_linger_ends_as_soon_as_all_have_confirmed() {
    let mut fixture = Fixture::with_subscribers(2);
    fixture.publish(1, 10);
    fixture.sim.close(fixture.publisher);
    fixture.sim.run_for(millis(1));
    assert_eq!(fixture.sim.node(fixture.publisher).closed(), Some(&[][..]));
    assert_eq!(fixture.sim.groups_joined(fixture.nodes[0]), 0);
}

#[test]
fn when_the_linger_runs_out_the_loss_is_exact_and_the_subscriber_is_named() {
    let config = Config { linger: seconds(1), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default(); 2]);
    let unlucky = fixture.nodes[0];
    fixture.sim.faults().intercept(move |hop| {
        hop.to != unlucky || !(carries_message(hop, 2) || carries_message(hop, 5))
    });
    for _ in 0..5 {
        fixture.publish(1, 10);
        fixture.sim.run_for(millis(1));
    }
    fixture.sim.close(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), [unlucky]);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).losses, [2..=2, 5..=5]);
    assert_eq!(fixture.stream(0).ended, Some(EndReason::Closed));
    assert_eq!(fixture.stream(1).delivered, 5);
}

#[test]
fn a_subscriber_that_closes_is_not_waited_for_or_counted() {
    let mut fixture = Fixture::with_subscribers(2);
    fixture.sim.close(fixture.nodes[0]);
    fixture.publish(1000, 1400);
    fixture.sim.run_for(millis(20));
    assert_eq!((fixture.stream(1).delivered, fixture.sim.subscribers(fixture.topic)), (1000, 1));
    assert_eq!(fixture.sim.counters(fixture.publisher).subscribers_left_behind, 0);
}

#[test]
fn what_was_confirmed_is_delivered_however_late_it_is_polled() {
    let mut fixture = Fixture::new(Config::default(), &[SHORT_QUEUE]);
    let polled = fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(3600));
    fixture.sim.publish(fixture.topic, [10, 3000].repeat(50));
    fixture.sim.close(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
    fixture.sim.run_for(seconds(11));
    assert_eq!(delivered_and_lost(&fixture.sim, polled, fixture.topic), (100, 0));
    fixture.sim.faults().heal();
    fixture.sim.run_until_caught_up();
    assert_eq!(
        (fixture.stream(0).delivered, fixture.stream(0).ended),
        (100, Some(EndReason::Closed))
    );
}

#[test]
fn the_linger_waits_for_repairs_that_the_budget_delays() {
    let config = Config { linger: seconds(1), repair_limit: 200_000, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default()]);
    fixture.sim.faults().drop_next(50, |hop| multicast_data(&hop.datagram).is_some());
    fixture.publish(50, 1400);
    fixture.sim.close(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
    assert!(fixture.sim.elapsed() > seconds(2), "the repairs outlast the linger");
    assert_eq!((fixture.stream(0).delivered, fixture.stream(0).lost()), (50, 0));
}

#[test]
fn a_subscriber_that_gave_up_and_closed_counts_as_left_behind() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().partition_one_way(fixture.publisher, fixture.nodes[0], seconds(60));
    fixture.publish(10, 10);
    fixture.sim.run_for(seconds(6));
    assert_eq!(fixture.stream(0).ended, Some(EndReason::Timeout));
    fixture.sim.close(fixture.nodes[0]);
    fixture.sim.run_for(seconds(1));
    assert_eq!(fixture.sim.counters(fixture.publisher).subscribers_left_behind, 1);
}

#[test]
fn an_abort_delivers_what_was_published_and_its_leave_beacon_does_not_change_the_reason() {
    let mut fixture = Fixture::with_subscribers(2);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.25));
    fixture.publish(200, 1000);
    fixture.sim.abort(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
    fixture.sim.run_for(seconds(20));
    for stream in (0..2).map(|subscriber| fixture.stream(subscriber)) {
        assert_eq!((stream.delivered, stream.ended), (200, Some(EndReason::Aborted)));
    }
}

#[test]
fn a_subscriber_that_closes_knows_whether_it_left_confirmed_messages_undelivered() {
    for is_polled in [true, false] {
        let mut fixture = Fixture::new(Config { backlog: 0, ..Config::default() }, &[SHORT_QUEUE]);
        if !is_polled {
            fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(3600));
        }
        fixture.sim.publish(fixture.topic, [10, 3000].repeat(50));
        fixture.sim.close(fixture.publisher);
        assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
        fixture.sim.run_for(seconds(2));
        assert_eq!(fixture.sim.node(fixture.nodes[0]).has_undelivered(), !is_polled);
        fixture.sim.close(fixture.nodes[0]);
        fixture.sim.run_until_stopped(fixture.nodes[0]);
        assert_eq!(fixture.sim.node(fixture.nodes[0]).has_undelivered(), !is_polled);
    }
}

#[test]
fn messages_in_a_frame_of_a_later_release_are_lost_at_once_on_a_quiet_topic() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().excuse(fixture.publisher, fixture.nodes[0]);
    fixture.sim.faults().intercept(|hop| {
        rewrite_frames(hop, |frame| match frame {
            Frame::Run(run) if run.seq == 2 => Some(Frame::UnknownMessages(RunHeader {
                topic: run.topic,
                seq: 2,
                count: run.count,
            })),
            other => Some(other),
        });
        true
    });
    for _ in 0..2 {
        fixture.publish(1, 10);
        fixture.sim.run_for(millis(1));
    }
    assert_eq!(delivered_and_lost(&fixture.sim, fixture.subscriptions[0], fixture.topic), (1, 1));
}
