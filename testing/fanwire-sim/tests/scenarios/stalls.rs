//! Subscribers that fall behind, stand still or are cut off.

use fanwire_proto::{Config, EndReason, Incident, LeftBehindCause, Pace, Route};
use fanwire_sim::{Reader, millis, seconds};

use crate::stage::{SHORT_QUEUE, Stage, tally};

fn impatient() -> Config {
    Config { max_stall: Some(millis(200)), ..Config::default() }
}

fn causes(stage: &Stage) -> Vec<LeftBehindCause> {
    let cause = |incident: &Incident| match incident {
        Incident::LeftBehind { cause, .. } => Some(*cause),
        _ => None,
    };
    stage.sim.incidents(stage.publisher).iter().filter_map(cause).collect()
}

#[test]
fn a_subscriber_that_was_left_behind_learns_its_exact_loss_on_a_quiet_topic() {
    let mut stage = Stage::new(impatient(), &[Reader::default(); 2]);
    stage.publish(2, 10);
    stage.sim.run_until_caught_up();
    stage.sim.partition(stage.publisher, stage.nodes[0], seconds(1));
    stage.publish(5, 10);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).losses, [3..=7]);
    assert_eq!(stage.stream(1).delivered, 7);
    assert_eq!(causes(&stage), [LeftBehindCause::Stalled]);
    stage.sim.finish();
}

#[test]
fn a_short_partition_loses_nothing() {
    let mut stage = Stage::with_subscribers(1);
    stage.sim.partition(stage.publisher, stage.nodes[0], seconds(2));
    stage.publish(1000, 1000);
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(0).delivered, causes(&stage)), (1000, vec![]));
}

#[test]
fn a_publisher_that_returns_continues_the_stream_that_timed_out() {
    let mut stage = Stage::with_subscribers(1);
    stage.sim.partition(stage.publisher, stage.nodes[0], seconds(8));
    stage.publish(4, 10);
    stage.sim.run_for(seconds(7));
    assert_eq!(stage.stream(0).ended, Some(EndReason::Timeout));
    stage.sim.run_until_caught_up();
    stage.publish(1, 10);
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(0).lost(), stage.stream(0).delivered), (4, 1));
}

#[test]
fn a_slow_reader_sets_the_pace_and_loses_nothing() {
    let mut stage = Stage::new(impatient(), &[Reader { effort: millis(1), ..SHORT_QUEUE }]);
    stage.publish(10_000, 1400);
    stage.sim.run_for(seconds(1));
    assert!(stage.sim.published(stage.topic) < 10_000);
    stage.sim.run_for(seconds(20));
    assert_eq!((stage.stream(0).delivered, causes(&stage)), (10_000, vec![]));
}

#[test]
fn an_unpolled_subscription_blocks_another_only_for_max_stall() {
    let mut stage = Stage::new(impatient(), &[SHORT_QUEUE]);
    let polled = stage.sim.subscribe(stage.nodes[0], &["t"]);
    stage.sim.wait_for_subscribers(stage.topic, 2);
    stage.sim.stop_polling(stage.subscriptions[0], seconds(3600));
    stage.publish(100, 1400);
    stage.sim.run_for(millis(150));
    assert!(tally(&stage.sim, polled, stage.topic).0 < 100);
    stage.sim.run_for(millis(100));
    assert_eq!(tally(&stage.sim, polled, stage.topic), (100, 0));
    assert_eq!(causes(&stage), [LeftBehindCause::NotPolling]);
    stage.sim.finish();
    assert_eq!(stage.stream(0).losses, [5..=100]);
}

#[test]
fn a_passive_subscriber_never_holds_the_publisher_back() {
    let passive = Reader { passive: true, ..SHORT_QUEUE };
    let config = Config { memory: 4 << 20, ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::default(), passive, passive]);
    stage.sim.stop_polling(stage.subscriptions[1], seconds(1));
    stage.sim.pause(stage.nodes[2], seconds(1));
    stage.publish(5000, 1400);
    stage.sim.run_for(millis(50));
    assert_eq!(stage.stream(0).delivered, 5000);
    stage.sim.run_until_caught_up();
    assert!(stage.stream(1).lost() > 0 && stage.stream(2).lost() > 0);
    assert_eq!(causes(&stage), []);
}

#[test]
fn a_stopped_subscriber_does_not_slow_a_source_paced_publisher() {
    let config = Config { pace: Pace::Source, memory: 4 << 20, ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::default(); 2]);
    stage.sim.pause(stage.nodes[1], seconds(1));
    for round in 1..=100 {
        stage.publish(50, 1400);
        stage.sim.run_for(millis(1));
        assert_eq!(stage.stream(0).delivered, round * 50);
    }
    stage.sim.run_until_caught_up();
    assert_eq!(causes(&stage), [LeftBehindCause::Overrun]);
}

#[test]
fn a_node_that_wakes_from_a_pause_declares_nobody_dead() {
    let mut stage = Stage::with_subscribers(1);
    stage.publish(3, 10);
    // As when their machine is suspended, nothing waits in a socket to show that the other lives.
    stage.sim.pause(stage.publisher, seconds(60));
    stage.sim.pause(stage.nodes[0], seconds(61));
    stage.sim.run_for(seconds(70));
    assert_eq!((stage.stream(0).delivered, stage.stream(0).timeouts), (3, 0));
    assert_eq!((stage.sim.subscribers(stage.topic), causes(&stage)), (1, vec![]));
}

#[test]
fn a_flood_for_a_passive_subscription_costs_another_on_its_node_nothing() {
    let config = Config { memory: 4 << 20, ..Config::default() };
    let mut stage = Stage::new(config, &[Reader { effort: millis(1), ..SHORT_QUEUE }]);
    let (sim, node) = (&mut stage.sim, stage.nodes[0]);
    let flood = sim.topic(stage.publisher, "flood");
    sim.subscribe_as(node, &["flood"], Reader { passive: true, ..Reader::default() });
    sim.wait_for_subscribers(flood, 1);
    sim.partition(stage.publisher, node, millis(50));
    sim.publish(flood, vec![1400; 500]);
    sim.publish(stage.topic, vec![1400; 300]);
    sim.run_until_caught_up();
    assert_eq!((stage.stream(0).delivered, causes(&stage)), (300, vec![]));
}

#[test]
fn a_subscriber_that_missed_a_new_topic_in_its_absence_is_counted_when_it_returns() {
    let mut stage = Stage::with_subscribers(0);
    let [node, bystander] = [(); 2].map(|()| stage.sim.start(Config::default()));
    let subscription = stage.sim.subscribe(node, &["new"]);
    stage.sim.subscribe(bystander, &["other"]);
    stage.sim.run_for(millis(10));
    for absent in [node, bystander] {
        stage.sim.partition(stage.publisher, absent, seconds(8));
    }
    stage.sim.run_for(seconds(7));
    let topic = stage.sim.topic(stage.publisher, "new");
    stage.sim.publish(topic, [10, 10]);
    stage.sim.run_for(seconds(5));
    assert_eq!(tally(&stage.sim, subscription, topic), (0, 2));
    assert_eq!(causes(&stage), [LeftBehindCause::Silent]);
}

#[test]
fn a_subscriber_with_no_memory_left_asks_for_nothing_that_it_cannot_keep() {
    let mut stage = Stage::new(Config { pace: Pace::Source, ..Config::default() }, &[]);
    let node = stage.sim.start(Config { memory: 4 << 20, ..Config::default() });
    stage.subscriptions.push(stage.sim.subscribe_as(node, &["t"], SHORT_QUEUE));
    stage.sim.wait_for_subscribers(stage.topic, 1);
    stage.sim.stop_polling(stage.subscriptions[0], seconds(2));
    stage.publish(3000, 1400);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).delivered, 3000);
    let repairs = stage.sim.counters(stage.publisher).repair_packets_sent;
    assert!(repairs < 3000, "{repairs}");
}

#[test]
fn a_subscriber_that_multicast_does_not_reach_holds_the_others_back_only_once() {
    let config = Config { max_stall: Some(seconds(1)), ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::default(); 2]);
    let deaf = stage.nodes[0];
    stage.sim.excuse(stage.publisher, deaf);
    stage
        .sim
        .intercept(move |hop| hop.to != deaf || !matches!(hop.datagram.route, Route::Group(_)));
    stage.publish(3000, 1400);
    stage.sim.run_for(millis(1500));
    assert_eq!(stage.stream(1).delivered, 3000);
    stage.sim.stop_intercepting();
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).delivered + stage.stream(0).lost(), 3000);
}
