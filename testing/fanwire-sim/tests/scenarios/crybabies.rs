//! Subscribers on bad links, and the repair budget that they share.

use fanwire_proto::wire::Packet;
use fanwire_proto::{Config, Pace, Time};
use fanwire_sim::{Consumer, micros, millis};

use crate::fixture::{FULL, Fixture, MEGABIT, multicast_data};

fn limited(pace: Pace, megabits: u64) -> Config {
    Config { pace, repair_limit: megabits * MEGABIT, ..Config::default() }
}

fn group_losing_half(config: Config) -> Fixture {
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 200]);
    (0..200).for_each(|subscriber| fixture.set_loss(subscriber, 0.5));
    fixture
}

#[test]
fn two_hundred_that_lose_half_cannot_exceed_the_cap_raise_a_storm_or_stop_new_data() {
    let mut fixture = group_losing_half(limited(Pace::Source, 2));
    fixture.publish_steadily(250, millis(4));
    let before = fixture.sent().clone();
    fixture.publish_steadily(250, millis(4));
    let sent = fixture.sent();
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
    let mut fixture = group_losing_half(limited(Pace::Slowest, 20));
    let began = fixture.sim.now();
    fixture.publish(500, FULL);
    fixture.sim.run_until_caught_up();
    let sent = fixture.sent();
    let (repairs, naks) = (sent.repair_packets_sent, sent.naks_received);
    println!("500 packets took {:?}, {repairs} repairs and {naks} NAKs", fixture.sim.now() - began);
    println!(
        "{} heartbeats and {} reports",
        sent.heartbeats_sent,
        sent.control_packets_received - naks
    );
    assert!(sent.heartbeats_sent < 50_000, "a storm of probes");
    assert!((0..200).all(|subscriber| fixture.stream(subscriber).delivered == 500));
    assert_eq!(fixture.sent().subscribers_left_behind, 0);
}

#[test]
fn a_crybaby_does_not_take_its_neighbours_share_of_the_budget() {
    // The budget is 860 packets a second. The neighbour needs 100, and the crybaby 3,300.
    let mut fixture = Fixture::new(limited(Pace::Source, 10), &[Consumer::PROMPT; 2]);
    fixture.set_loss(0, 0.4);
    fixture.set_loss(1, 0.02);
    fixture.publish_steadily(10_000, micros(200));
    fixture.sim.run_for(millis(20));
    let (crybaby, neighbour) = (fixture.stats(0), fixture.stats(1));
    let delay = fixture.stream(1).longest_delay;
    println!("{crybaby:?}\n{neighbour:?}\nthe neighbour waited at most {delay:?}");
    assert_eq!(fixture.stream(1).delivered, 10_000);
    assert!(delay < millis(15));
    assert!(crybaby.repair_packets > 1300, "the rest of the budget is not wasted");
}

#[test]
fn a_refused_requester_asks_for_nothing_until_its_pause_is_over() {
    let mut fixture = Fixture::new(limited(Pace::Source, 2), &[Consumer::PROMPT]);
    fixture
        .sim
        .faults()
        .intercept(|hop| multicast_data(&hop.datagram).is_none_or(|d| d.number % 2 == 0));
    fixture.publish_steadily(5000, micros(200));
    let (mut quiet, mut refusals) = (Time::ZERO..Time::ZERO, 0);
    for datagram in fixture.sim.recorded() {
        match datagram.packet() {
            Some(Packet::Refused(refused)) => {
                quiet = datagram.sent_at + micros(100)..datagram.sent_at + refused.pause;
                refusals += 1;
            }
            Some(Packet::Nak(_)) => assert!(!quiet.contains(&datagram.sent_at)),
            _ => {}
        }
    }
    println!("{} NAKs for 2500 gaps in a second, {refusals} refused", fixture.naks_sent(0));
    assert!(refusals > 0 && fixture.naks_sent(0) < 100);
    assert_eq!(fixture.stats(0).naks_refused, refusals);
}

#[test]
fn a_crybaby_gets_all_that_reached_it_and_is_told_of_the_rest() {
    let config = Config { memory: 16 << 20, ..limited(Pace::Source, 2) };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 2]);
    fixture.set_loss(0, 0.4);
    fixture.publish_steadily(10_000, micros(200));
    fixture.sim.run_until_caught_up();
    let (stream, counters) = (fixture.stream(0), fixture.sim.counters(fixture.nodes[0]));
    let arrived = counters.data_packets_received - counters.duplicate_packets_received;
    println!("{} delivered and {} lost; {arrived} arrived", stream.delivered, stream.lost());
    assert_eq!(stream.delivered + stream.lost(), 10_000);
    assert!(stream.lost() > 0 && stream.delivered == arrived);
    assert_eq!(fixture.sim.counters(fixture.nodes[1]).data_packets_received, 10_000);
    assert!(fixture.stream(1).longest_delay < micros(100));
    fixture.sim.finish();
}
