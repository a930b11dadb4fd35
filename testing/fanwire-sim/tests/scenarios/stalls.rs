//! Subscribers that fall behind, stand still or are partitioned.

use fanwire_proto::{Config, EndReason, LeftBehindCause, Notice, Pace, Route};
use fanwire_sim::{Consumer, millis, seconds};

use crate::fixture::{Fixture, SHORT_QUEUE, delivered_and_lost};

fn short_max_stall() -> Config {
    Config { max_stall: Some(millis(200)), ..Config::default() }
}

fn causes(fixture: &Fixture) -> Vec<LeftBehindCause> {
    let cause = |notice: &Notice| match notice {
        Notice::LeftBehind { cause, .. } => Some(*cause),
        _ => None,
    };
    fixture.sim.notices(fixture.publisher).iter().filter_map(cause).collect()
}

#[test]
fn a_subscriber_that_was_left_behind_learns_its_exact_loss_on_a_quiet_topic() {
    let mut fixture = Fixture::new(short_max_stall(), &[Consumer::default(); 2]);
    fixture.publish(2, 10);
    fixture.sim.run_until_caught_up();
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(1));
    fixture.publish(5, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).losses, [3..=7]);
    assert_eq!(fixture.stream(1).delivered, 7);
    assert_eq!(causes(&fixture), [LeftBehindCause::Stalled]);
    fixture.sim.finish();
}

#[test]
fn a_subscriber_that_rejoined_an_idle_lane_is_waited_for_again() {
    let config = Config { memory: 4 << 20, ..short_max_stall() };
    let mut fixture = Fixture::new(config, &[Consumer::default()]);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(1));
    fixture.publish(5, 10);
    fixture.sim.run_until_caught_up();
    fixture.sim.run_for(seconds(5));
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], millis(50));
    fixture.publish(5000, 1400);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).lost(), fixture.stream(0).delivered), (5, 5000));
    assert_eq!(causes(&fixture), [LeftBehindCause::Stalled]);
}

#[test]
fn a_short_partition_loses_nothing() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(2));
    fixture.publish(1000, 1000);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, causes(&fixture)), (1000, vec![]));
}

#[test]
fn a_publisher_that_returns_continues_the_stream_that_timed_out() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(8));
    fixture.publish(4, 10);
    fixture.sim.run_for(seconds(7));
    assert_eq!(fixture.stream(0).ended, Some(EndReason::Timeout));
    fixture.sim.run_until_caught_up();
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).lost(), fixture.stream(0).delivered), (4, 1));
}

#[test]
fn a_slow_consumer_sets_the_pace_and_loses_nothing() {
    let mut fixture = Fixture::new(
        short_max_stall(),
        &[Consumer { time_per_delivery: millis(1), ..SHORT_QUEUE }],
    );
    fixture.publish(10_000, 1400);
    fixture.sim.run_for(seconds(1));
    assert!(fixture.sim.published(fixture.topic) < 10_000);
    fixture.sim.run_for(seconds(20));
    assert_eq!((fixture.stream(0).delivered, causes(&fixture)), (10_000, vec![]));
}

#[test]
fn an_unpolled_subscription_with_no_backlog_holds_its_topic_only_for_max_stall() {
    let mut fixture = Fixture::new(Config { backlog: 0, ..short_max_stall() }, &[SHORT_QUEUE]);
    let polled = fixture.sim.subscribe(fixture.nodes[0], &["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(3600));
    fixture.publish(100, 1400);
    fixture.sim.run_for(millis(150));
    assert!(delivered_and_lost(&fixture.sim, polled, fixture.topic).0 < 100);
    fixture.sim.run_for(millis(100));
    assert_eq!(delivered_and_lost(&fixture.sim, polled, fixture.topic), (100, 0));
    assert_eq!(causes(&fixture), [LeftBehindCause::NotPolling]);
    fixture.sim.finish();
    assert_eq!(fixture.stream(0).losses, [5..=100]);
}

#[test]
fn a_passive_subscriber_never_holds_the_publisher_back() {
    let passive = Consumer { passive: true, ..SHORT_QUEUE };
    let config = Config { memory: 4 << 20, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default(), passive, passive]);
    fixture.sim.faults().stop_polling(fixture.subscriptions[1], seconds(1));
    fixture.sim.faults().pause(fixture.nodes[2], seconds(1));
    fixture.publish(5000, 1400);
    fixture.sim.run_for(millis(50));
    assert_eq!(fixture.stream(0).delivered, 5000);
    fixture.sim.run_until_caught_up();
    assert!(fixture.stream(1).lost() > 0 && fixture.stream(2).lost() > 0);
    assert_eq!(causes(&fixture), []);
}

#[test]
fn a_stopped_subscriber_does_not_slow_a_source_paced_publisher() {
    let config = Config { pace: Pace::Source, memory: 4 << 20, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default(); 2]);
    fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
    for round in 1..=100 {
        fixture.publish(50, 1400);
        fixture.sim.run_for(millis(1));
        assert_eq!(fixture.stream(0).delivered, round * 50);
    }
    fixture.sim.run_until_caught_up();
    assert_eq!(causes(&fixture), [LeftBehindCause::Overrun]);
}

#[test]
fn a_node_that_wakes_from_a_pause_declares_nobody_dead() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish(3, 10);
    // As when their machine is suspended, nothing waits in a socket to show that the other lives.
    fixture.sim.faults().pause(fixture.publisher, seconds(60));
    fixture.sim.faults().pause(fixture.nodes[0], seconds(61));
    fixture.sim.run_for(seconds(70));
    assert_eq!((fixture.stream(0).delivered, fixture.stream(0).timeouts), (3, 0));
    assert_eq!((fixture.sim.subscribers(fixture.topic), causes(&fixture)), (1, vec![]));
}

#[test]
fn a_flood_for_a_passive_subscription_costs_another_on_its_node_nothing() {
    let config = Config { memory: 4 << 20, ..Config::default() };
    let mut fixture =
        Fixture::new(config, &[Consumer { time_per_delivery: millis(1), ..SHORT_QUEUE }]);
    let (sim, node) = (&mut fixture.sim, fixture.nodes[0]);
    let flood = sim.topic(fixture.publisher, "flood");
    sim.subscribe_as(node, &["flood"], Consumer { passive: true, ..Consumer::default() });
    sim.wait_for_subscribers(flood, 1);
    sim.faults().partition(fixture.publisher, node, millis(50));
    sim.publish(flood, vec![1400; 500]);
    sim.publish(fixture.topic, vec![1400; 300]);
    sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).delivered, causes(&fixture)), (300, vec![]));
}

#[test]
fn a_subscriber_that_missed_a_new_topic_in_its_absence_is_counted_when_it_returns() {
    let mut fixture = Fixture::with_subscribers(0);
    let [node, bystander] = [(); 2].map(|()| fixture.sim.start(Config::default()));
    let subscription = fixture.sim.subscribe(node, &["new"]);
    fixture.sim.subscribe(bystander, &["other"]);
    fixture.sim.run_for(millis(10));
    for absent in [node, bystander] {
        fixture.sim.faults().partition(fixture.publisher, absent, seconds(8));
    }
    fixture.sim.run_for(seconds(7));
    let topic = fixture.sim.topic(fixture.publisher, "new");
    fixture.sim.publish(topic, [10, 10]);
    fixture.sim.run_for(seconds(5));
    assert_eq!(delivered_and_lost(&fixture.sim, subscription, topic), (0, 2));
    assert_eq!(causes(&fixture), [LeftBehindCause::Silent]);
}

#[test]
fn a_subscriber_with_no_memory_left_asks_for_nothing_that_it_cannot_keep() {
    let mut fixture = Fixture::new(Config { pace: Pace::Source, ..Config::default() }, &[]);
    let node = fixture.sim.start(Config { memory: 4 << 20, ..Config::default() });
    fixture.subscriptions.push(fixture.sim.subscribe_as(node, &["t"], SHORT_QUEUE));
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(2));
    fixture.publish(3000, 1400);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).delivered, 3000);
    let repairs = fixture.sim.counters(fixture.publisher).repair_packets_sent;
    assert!(repairs < 3000, "{repairs}");
}

#[test]
fn a_subscriber_that_multicast_does_not_reach_holds_the_others_back_only_once() {
    let config = Config { max_stall: Some(seconds(1)), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::default(); 2]);
    let unreached = fixture.nodes[0];
    fixture.sim.faults().excuse(fixture.publisher, unreached);
    fixture.sim.faults().intercept(move |hop| {
        hop.to != unreached || !matches!(hop.datagram.route, Route::Group(_))
    });
    fixture.publish(3000, 1400);
    fixture.sim.run_for(millis(1500));
    assert_eq!(fixture.stream(1).delivered, 3000);
    fixture.sim.faults().stop_intercepting();
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).delivered + fixture.stream(0).lost(), 3000);
}
