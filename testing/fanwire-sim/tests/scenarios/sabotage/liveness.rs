//! Nodes that hang, spin, oversleep, or never let go.

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Config, Transport};
use fanwire_sim::{Consumer, Defect, millis, seconds};

use super::{replace_deliveries, with_one_drop};
use crate::fixture::{FULL, Fixture, MEGABIT, SHORT_QUEUE, carries, is, using};

fn never_evicting() -> Config {
    Config { max_stall: None, ..Config::default() }
}

/// No data reaches the first subscriber from the publisher, though beacons do.
fn stop_stream(fixture: &mut Fixture) {
    let (publisher, subscriber) = (fixture.publisher, fixture.nodes[0]);
    fixture.sim.faults().intercept(move |hop| {
        (hop.datagram.from, hop.to) != (publisher, subscriber) || !is!(hop, Packet::Data(_))
    });
    fixture.publish(1, 10);
}

/// The publisher has two lanes, and the checkers expect at most one.
fn keep_a_lane_too_many(transport: Transport) {
    let mut fixture = Fixture::over(using(transport), &[Consumer::PROMPT]);
    fixture.sim.topic(fixture.publisher, "u");
    fixture.sim.subscribe(fixture.nodes[0], &["u"]);
    fixture.sim.faults().sabotage(fixture.publisher).expect_config(|it| it.max_lanes = 1);
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "has been told nothing")]
fn a_stream_that_stops_while_beacons_go_on_is_caught() {
    let mut fixture = Fixture::new(never_evicting(), &[Consumer::PROMPT]);
    stop_stream(&mut fixture);
    fixture.sim.run_for(seconds(12));
}

#[test]
#[should_panic(expected = "has been told nothing")]
fn a_full_queue_for_another_publisher_does_not_hide_a_stream_that_stops() {
    let mut fixture = Fixture::new(never_evicting(), &[Consumer::PROMPT]);
    let other = fixture.sim.start(never_evicting());
    let topic = fixture.sim.topic(other, "u");
    let unpolled = fixture.sim.subscribe_as(fixture.nodes[0], &["u"], SHORT_QUEUE);
    fixture.sim.wait_for_subscribers(topic, 1);
    fixture.sim.faults().stop_polling(unpolled, seconds(60));
    fixture.sim.publish(topic, [FULL; 20]);
    stop_stream(&mut fixture);
    fixture.sim.run_for(seconds(12));
}

#[test]
#[should_panic(expected = "has been told nothing")]
fn a_stream_that_does_not_resume_after_a_partition_is_caught() {
    let mut fixture = Fixture::new(never_evicting(), &[Consumer::PROMPT]);
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(6));
    stop_stream(&mut fixture);
    fixture.sim.run_for(seconds(20));
}

#[test]
#[should_panic(expected = "has not ended, though its publisher was silent")]
fn a_stream_that_outlives_its_silent_publisher_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    replace_deliveries(&mut fixture, |_| vec![]);
    fixture.sim.faults().pause(fixture.publisher, seconds(60));
    fixture.sim.run_for(seconds(12));
}

#[test]
#[should_panic(expected = "not caught up within")]
fn dropping_every_nak_is_caught_as_a_hang_when_nobody_is_left_behind() {
    let mut fixture = with_one_drop(never_evicting(), Consumer::PROMPT);
    fixture.sim.faults().excuse(fixture.publisher, fixture.nodes[0]);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Nak(_)));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "not confirmed")]
fn packets_that_are_never_confirmed_are_caught() {
    let mut fixture = Fixture::new(never_evicting(), &[Consumer::PROMPT]);
    fixture.sim.faults().intercept(|hop| !is!(hop, Packet::Status(_)));
    fixture.sim.finish();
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
#[should_panic(expected = "beacons in 2s")]
fn beacons_that_come_too_often_are_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().sabotage(fixture.publisher).tamper_with_sends(|sent| {
        let beacons = sent.iter().filter(|it| matches!(it.packet(), Some(Packet::Beacon(_))));
        let beacons: Vec<_> = beacons.cloned().collect();
        (0..20).for_each(|_| sent.extend(beacons.clone()));
    });
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "unconfirmed")]
fn a_close_that_is_never_confirmed_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().intercept(|hop| !carries(hop, |frame| matches!(frame, Frame::End { .. })));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "is still in 2 groups")]
fn a_group_that_is_not_needed_is_caught() {
    keep_a_lane_too_many(Transport::Multicast);
}

#[test]
#[should_panic(expected = "still has 2 rings")]
fn a_ring_that_is_not_needed_is_caught() {
    keep_a_lane_too_many(Transport::Shm);
}

#[test]
#[should_panic(expected = "has two links")]
fn a_second_link_to_one_node_is_caught() {
    let mut fixture = Fixture::over(using(Transport::Tcp), &[Consumer::PROMPT]);
    for node in [fixture.publisher, fixture.nodes[0]] {
        fixture.sim.faults().sabotage(node).act_out(Defect::KeepsLinks);
    }
    fixture.sim.faults().partition(fixture.publisher, fixture.nodes[0], seconds(8));
    fixture.sim.run_for(seconds(10));
    fixture.sim.finish();
}

#[test]
#[should_panic(expected = "a busy loop")]
fn a_node_that_spins_is_caught() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.sim.faults().sabotage(fixture.publisher).act_out(Defect::Spins);
    fixture.sim.run_for(seconds(2));
}

#[test]
#[should_panic(expected = "could send")]
fn a_node_that_sleeps_while_its_feed_could_send_is_caught() {
    let config = Config { data_limit: Some(10 * MEGABIT), ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT]);
    fixture.sim.faults().sabotage(fixture.publisher).act_out(Defect::Oversleeps);
    fixture.sim.feed(fixture.topic, 100, FULL);
    fixture.sim.run_for(millis(100));
}

#[test]
#[should_panic(expected = "to wake it")]
fn a_reader_that_sleeps_without_its_doorbell_is_caught() {
    let mut fixture = Fixture::over(using(Transport::Shm), &[Consumer::PROMPT]);
    fixture.sim.faults().sabotage(fixture.nodes[0]).act_out(Defect::SkipsDoorbell);
    fixture.publish_steadily(1, millis(1));
}
