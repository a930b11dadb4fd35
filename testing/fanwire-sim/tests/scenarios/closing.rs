//! What a closing publisher waits for, and what it reports.

use fanwire_proto::wire::{Frame, Frames, Packet, RunHeader};
use fanwire_proto::{Config, EndReason};
use fanwire_sim::{Reader, Weather, millis, seconds};

use crate::stage::{SHORT_QUEUE, Stage, carries_message, multicast_data, tally};

#[test]
fn publishing_and_closing_at_once_delivers_everything_under_loss() {
    let mut stage = Stage::with_subscribers(3);
    stage.sim.set_weather(Weather::losing(0.25));
    stage.publish(200, 1000);
    stage.sim.close(stage.publisher);
    assert_eq!(stage.sim.run_until_stopped(stage.publisher), []);
    for stream in (0..3).map(|subscriber| stage.stream(subscriber)) {
        assert_eq!((stream.delivered, stream.ended), (200, Some(EndReason::Closed)));
    }
}

#[test]
fn the_linger_ends_as_soon_as_all_have_confirmed() {
    let mut stage = Stage::with_subscribers(2);
    stage.publish(1, 10);
    stage.sim.close(stage.publisher);
    stage.sim.run_for(millis(1));
    assert_eq!(stage.sim.node(stage.publisher).closed(), Some(&[][..]));
    assert_eq!(stage.sim.groups_joined(stage.nodes[0]), 0);
}

#[test]
fn when_the_linger_runs_out_the_loss_is_exact_and_the_subscriber_is_named() {
    let config = Config { linger: seconds(1), ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::default(); 2]);
    let unlucky = stage.nodes[0];
    stage.sim.intercept(move |hop| {
        hop.to != unlucky || !(carries_message(hop, 2) || carries_message(hop, 5))
    });
    for _ in 0..5 {
        stage.publish(1, 10);
        stage.sim.run_for(millis(1));
    }
    stage.sim.close(stage.publisher);
    assert_eq!(stage.sim.run_until_stopped(stage.publisher), [unlucky]);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).losses, [2..=2, 5..=5]);
    assert_eq!(stage.stream(0).ended, Some(EndReason::Closed));
    assert_eq!(stage.stream(1).delivered, 5);
}

#[test]
fn a_subscriber_that_closes_is_not_waited_for_or_counted() {
    let mut stage = Stage::with_subscribers(2);
    stage.sim.close(stage.nodes[0]);
    stage.publish(1000, 1400);
    stage.sim.run_for(millis(20));
    assert_eq!((stage.stream(1).delivered, stage.sim.subscribers(stage.topic)), (1000, 1));
    assert_eq!(stage.sim.counters(stage.publisher).subscribers_left_behind, 0);
}

#[test]
fn what_was_confirmed_is_delivered_however_late_it_is_polled() {
    let mut stage = Stage::new(Config::default(), &[SHORT_QUEUE]);
    let polled = stage.sim.subscribe(stage.nodes[0], &["t"]);
    stage.sim.wait_for_subscribers(stage.topic, 2);
    stage.sim.stop_polling(stage.subscriptions[0], seconds(3600));
    stage.sim.publish(stage.topic, [10, 3000].repeat(50));
    stage.sim.close(stage.publisher);
    assert_eq!(stage.sim.run_until_stopped(stage.publisher), []);
    stage.sim.run_for(seconds(11));
    assert_eq!(tally(&stage.sim, polled, stage.topic), (100, 0));
    stage.sim.heal();
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(0).delivered, stage.stream(0).ended), (100, Some(EndReason::Closed)));
}

#[test]
fn the_linger_waits_for_repairs_that_the_budget_delays() {
    let config = Config { linger: seconds(1), repair_limit: 200_000, ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::default()]);
    stage.sim.drop_next(50, |hop| multicast_data(&hop.datagram).is_some());
    stage.publish(50, 1400);
    stage.sim.close(stage.publisher);
    assert_eq!(stage.sim.run_until_stopped(stage.publisher), []);
    assert!(stage.sim.elapsed() > seconds(2), "the repairs outlast the linger");
    assert_eq!((stage.stream(0).delivered, stage.stream(0).lost()), (50, 0));
}

#[test]
fn a_subscriber_that_gave_up_and_closed_counts_as_left_behind() {
    let mut stage = Stage::with_subscribers(1);
    stage.sim.partition_one_way(stage.publisher, stage.nodes[0], seconds(60));
    stage.publish(10, 10);
    stage.sim.run_for(seconds(6));
    assert_eq!(stage.stream(0).ended, Some(EndReason::Timeout));
    stage.sim.close(stage.nodes[0]);
    stage.sim.run_for(seconds(1));
    assert_eq!(stage.sim.counters(stage.publisher).subscribers_left_behind, 1);
}

#[test]
fn an_abort_delivers_what_was_published_and_its_farewell_does_not_change_the_reason() {
    let mut stage = Stage::with_subscribers(2);
    stage.sim.set_weather(Weather::losing(0.25));
    stage.publish(200, 1000);
    stage.sim.abort(stage.publisher);
    assert_eq!(stage.sim.run_until_stopped(stage.publisher), []);
    stage.sim.run_for(seconds(20));
    for stream in (0..2).map(|subscriber| stage.stream(subscriber)) {
        assert_eq!((stream.delivered, stream.ended), (200, Some(EndReason::Aborted)));
    }
}

#[test]
fn a_subscriber_that_closes_knows_whether_it_left_confirmed_messages_undelivered() {
    for is_polled in [true, false] {
        let mut stage = Stage::new(Config::default(), &[SHORT_QUEUE]);
        if !is_polled {
            stage.sim.stop_polling(stage.subscriptions[0], seconds(3600));
        }
        stage.sim.publish(stage.topic, [10, 3000].repeat(50));
        stage.sim.close(stage.publisher);
        assert_eq!(stage.sim.run_until_stopped(stage.publisher), []);
        stage.sim.run_for(seconds(2));
        assert_eq!(stage.sim.node(stage.nodes[0]).has_undelivered(), !is_polled);
        stage.sim.close(stage.nodes[0]);
        stage.sim.run_until_stopped(stage.nodes[0]);
        assert_eq!(stage.sim.node(stage.nodes[0]).has_undelivered(), !is_polled);
    }
}

#[test]
fn messages_in_a_frame_of_a_later_release_are_lost_at_once_on_a_quiet_topic() {
    // A passive subscription may lose, so the checker allows it.
    let mut stage = Stage::new(Config::default(), &[Reader { passive: true, ..Reader::PROMPT }]);
    stage.sim.intercept(|hop| {
        if let Ok((header, Packet::Data(mut data))) = Packet::decode(&hop.datagram.bytes) {
            let (mut frames, mut bytes) = (Vec::new(), Vec::new());
            for frame in data.frames {
                match frame {
                    Frame::Run(run) if run.seq == 2 => {
                        let header = RunHeader { topic: run.topic, seq: 2, count: run.count };
                        Frame::UnknownMessages(header).encode(&mut frames);
                    }
                    other => other.encode(&mut frames),
                }
            }
            data.frames = Frames(&frames);
            Packet::Data(data).encode(header, &mut bytes);
            hop.datagram.bytes = bytes.into();
        }
        true
    });
    for _ in 0..2 {
        stage.publish(1, 10);
        stage.sim.run_for(millis(1));
    }
    assert_eq!(tally(&stage.sim, stage.subscriptions[0], stage.topic), (1, 1));
}
