//! Subscribers on bad links, and the repair budget that they share.

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Pace, Time};
use fanwire_sim::{Reader, micros, millis};

use crate::stage::{FULL, MEGABIT, Stage, multicast_data};

fn limited(pace: Pace, megabits: u64) -> Config {
    Config { pace, repair_limit: megabits * MEGABIT, ..Config::default() }
}

fn crowd_losing_half(config: Config) -> Stage {
    let mut stage = Stage::new(config, &[Reader::PROMPT; 200]);
    (0..200).for_each(|subscriber| stage.set_loss(subscriber, 0.5));
    stage
}

#[test]
fn two_hundred_that_lose_half_cannot_exceed_the_cap_raise_a_storm_or_stop_new_data() {
    let mut stage = crowd_losing_half(limited(Pace::Source, 2));
    stage.publish_steadily(250, millis(4));
    let before = stage.sent().clone();
    stage.publish_steadily(250, millis(4));
    let sent = stage.sent();
    let repair_rate = (sent.repair_bytes_sent - before.repair_bytes_sent) * 8;
    let nak_rate = sent.naks_received - before.naks_received;
    println!(
        "repairs {repair_rate} bit/s; NAKs {} at first, then {nak_rate}/s",
        before.naks_received
    );
    assert_eq!(sent.data_packets_sent, 500);
    assert!(sent.longest_pace_ns + sent.longest_rate_limit_ns == 0);
    assert!((19 * MEGABIT / 10..=21 * MEGABIT / 10).contains(&repair_rate));
    assert!(nak_rate < 3000 && before.naks_received < 6000);
}

#[test]
fn two_hundred_that_lose_half_still_get_everything_under_slowest() {
    let mut stage = crowd_losing_half(limited(Pace::Slowest, 20));
    let began = stage.sim.now();
    stage.publish(500, FULL);
    stage.sim.run_until_caught_up();
    let sent = stage.sent();
    let (repairs, naks) = (sent.repair_packets_sent, sent.naks_received);
    println!("500 packets took {:?}, {repairs} repairs and {naks} NAKs", stage.sim.now() - began);
    println!(
        "{} heartbeats and {} reports",
        sent.heartbeats_sent,
        sent.control_packets_received - naks
    );
    assert!(sent.heartbeats_sent < 50_000, "a storm of probes");
    assert!((0..200).all(|subscriber| stage.stream(subscriber).delivered == 500));
    assert_eq!(stage.sent().subscribers_left_behind, 0);
}

#[test]
fn a_crybaby_does_not_take_its_neighbours_share_of_the_budget() {
    // The budget is 860 packets a second. The neighbour needs 100, and the crybaby 3,300.
    let mut stage = Stage::new(limited(Pace::Source, 10), &[Reader::PROMPT; 2]);
    stage.set_loss(0, 0.4);
    stage.set_loss(1, 0.02);
    stage.publish_steadily(10_000, micros(200));
    stage.sim.run_for(millis(20));
    let (crybaby, neighbour) = (stage.stats(0), stage.stats(1));
    let delay = stage.stream(1).longest_delay;
    println!("{crybaby:?}\n{neighbour:?}\nthe neighbour waited at most {delay:?}");
    assert_eq!(stage.stream(1).delivered, 10_000);
    assert!(delay < millis(15));
    assert!(crybaby.repair_packets > 1300, "the rest of the budget is not wasted");
}

#[test]
fn a_refused_requester_asks_for_nothing_until_its_pause_is_over() {
    let mut stage = Stage::new(limited(Pace::Source, 2), &[Reader::PROMPT]);
    stage.sim.intercept(|hop| multicast_data(&hop.datagram).is_none_or(|d| d.number % 2 == 0));
    stage.publish_steadily(5000, micros(200));
    let (mut quiet, mut refusals) = (Time::ZERO..Time::ZERO, 0);
    for datagram in stage.sim.recorded() {
        match datagram.packet() {
            Some(Packet::Refused(refused)) => {
                quiet = datagram.sent_at + micros(100)..datagram.sent_at + refused.pause;
                refusals += 1;
            }
            Some(Packet::Nak(_)) => assert!(!quiet.contains(&datagram.sent_at)),
            _ => {}
        }
    }
    println!("{} NAKs for 2500 gaps in a second, {refusals} refused", stage.naks_sent(0));
    assert!(refusals > 0 && stage.naks_sent(0) < 100);
    assert_eq!(stage.stats(0).naks_refused, refusals);
}

#[test]
fn a_crybaby_gets_all_that_reached_it_and_is_told_of_the_rest() {
    let config = Config { memory: 16 << 20, ..limited(Pace::Source, 2) };
    let mut stage = Stage::new(config, &[Reader::PROMPT; 2]);
    stage.set_loss(0, 0.4);
    stage.publish_steadily(10_000, micros(200));
    stage.sim.run_until_caught_up();
    let (stream, counters) = (stage.stream(0), stage.sim.counters(stage.nodes[0]));
    let arrived = counters.data_packets_received - counters.duplicate_packets_received;
    println!("{} delivered and {} lost; {arrived} arrived", stream.delivered, stream.lost());
    assert_eq!(stream.delivered + stream.lost(), 10_000);
    assert!(stream.lost() > 0 && stream.delivered == arrived);
    assert_eq!(stage.sim.counters(stage.nodes[1]).data_packets_received, 10_000);
    assert!(stage.stream(1).longest_delay < micros(100));
    stage.sim.finish();
}
