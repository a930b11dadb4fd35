//! The receiver against a publisher, in scripted scenarios and on random networks.

use std::time::Duration;

use fanwire_mold::machine::{Packer, Path, SequencerConfig, ServerConfig};
use fanwire_mold::{EndReason, StartAt};
use proptest::prelude::*;

use crate::sim::{NetworkConditions, SESSION, Sim, host, ms, with_servers};

fn requested(sim: &Sim) -> Vec<(u64, u16)> {
    sim.requests.iter().map(|(_, request)| (request.seq, request.count)).collect()
}

/// Messages 1 to 30, of which 11 to 20 do not arrive.
fn with_one_gap(mut sim: Sim) -> Sim {
    sim.publish(10);
    sim.publish_and_drop(10);
    sim.publish(10);
    sim
}

fn two_feeds(servers: u8) -> Sim {
    let mut config = with_servers(servers);
    config.redundant = true;
    Sim::new(config)
}

#[test]
fn it_keeps_what_comes_past_a_gap_and_asks_only_for_the_gap() {
    let mut sim = with_one_gap(Sim::new(with_servers(1)));
    sim.finish();
    assert_eq!((requested(&sim), sim.log.delivered), (vec![(11, 10)], 30));
    assert_eq!(sim.sequencer.counters().messages_recovered, 10);
}

#[test]
fn a_heartbeat_soon_reveals_a_lost_tail() {
    let mut sim = Sim::new(with_servers(1));
    sim.publish_and_drop(5);
    sim.run_for(ms(21));
    assert_eq!(sim.log.delivered, 5);
}

#[test]
fn a_request_is_repeated_on_a_timer_with_no_packet_to_prompt_it() {
    let mut sim = with_one_gap(Sim::new(with_servers(1)));
    (sim.dead_feeds, sim.dead_servers) = (vec![Path::A], vec![host(1)]);
    sim.run_for(ms(3000));
    assert!((5..25).contains(&sim.requests.len()), "{:?}", requested(&sim));
    sim.dead_servers.clear();
    sim.run_for(ms(251));
    assert_eq!(sim.log.delivered, 30);
}

#[test]
fn it_fails_over_and_then_stays_with_the_server_that_answered() {
    let mut sim = Sim::new(with_servers(3));
    sim.dead_servers = vec![host(1), host(2)];
    for _ in 0..2 {
        sim = with_one_gap(sim);
        sim.run_for(ms(1000));
    }
    let servers: Vec<_> = sim.requests.iter().map(|&(server, _)| server).collect();
    assert_eq!((servers, sim.log.delivered), ([1, 1, 2, 3, 3].map(host).to_vec(), 60));
}

#[test]
fn an_unanswered_gap_is_reported_exactly_and_the_end_waits_for_that() {
    let mut sim = with_one_gap(Sim::new(with_servers(1)));
    sim.dead_servers = vec![host(1)];
    assert!((ms(5000)..ms(5500)).contains(&sim.finish()));
    assert_eq!(sim.log.losses, [11..=20]);
}

#[test]
fn a_dead_server_costs_one_timeout_however_many_gaps_there_are() {
    let mut sim = Sim::new(with_servers(1));
    sim.dead_servers = vec![host(1)];
    for _ in 0..500 {
        sim = with_one_gap(sim);
    }
    assert!(sim.finish() < ms(7000));
    assert_eq!((sim.log.losses.len(), sim.log.delivered), (500, 10_000));
}

#[test]
fn a_pause_of_the_receiver_does_not_count_against_a_request() {
    let mut sim = with_one_gap(Sim::new(with_servers(1)));
    sim.dead_servers = vec![host(1)];
    sim.run_for(ms(1));
    sim.now += ms(60_000);
    sim.run_for(ms(1));
    sim.dead_servers.clear();
    sim.finish();
    assert_eq!(sim.log.delivered, 30);
}

#[test]
fn with_no_server_a_gap_waits_briefly_and_is_reported() {
    let mut sim = with_one_gap(Sim::new(SequencerConfig::default()));
    sim.run_for(ms(99));
    assert_eq!(sim.log.delivered, 10);
    sim.run_for(ms(2));
    assert_eq!((sim.log.delivered, &sim.log.losses[..]), (20, &[11..=20][..]));
    assert!(sim.requests.is_empty());
}

#[test]
fn max_delay_cuts_the_asking_short() {
    let mut config = with_servers(1);
    config.max_delay = Some(ms(30));
    let mut sim = with_one_gap(Sim::new(config));
    sim.dead_servers = vec![host(1)];
    sim.run_for(ms(31));
    assert_eq!(sim.log.losses, [11..=20]);
}

#[test]
fn it_starts_from_any_number_or_live() {
    for (start_at, first) in [(StartAt::Seq(7), 7), (StartAt::Seq(125), 125), (StartAt::Live, 101)]
    {
        let mut config = with_servers(1);
        config.start_at = Some(start_at);
        let mut sim = Sim::new(config);
        sim.publish_and_drop(100);
        sim.publish(100);
        sim.finish();
        assert_eq!((sim.log.start, sim.log.delivered), (Some(first), 201 - first));
    }
}

#[test]
fn a_start_beyond_the_end_delivers_nothing_and_ends() {
    let mut config = with_servers(1);
    config.start_at = Some(StartAt::Seq(500));
    let mut sim = with_one_gap(Sim::new(config));
    sim.finish();
    assert_eq!((sim.log.delivered, sim.requests.len()), (0, 0));
}

#[test]
fn a_long_gap_is_fetched_in_parallel_and_each_message_once() {
    let mut sim = Sim::new(with_servers(1));
    sim.conditions.delay = ms(5);
    sim.publish_and_drop(100_000);
    // One request at a time would take 23 s.
    assert!(sim.finish() < ms(1500));
    let counters = sim.sequencer.counters();
    assert_eq!((counters.messages_recovered, counters.duplicate_packets_received), (100_000, 0));
}

#[test]
fn a_late_joiner_saves_what_the_store_still_has() {
    let mut server = ServerConfig::default();
    server.memory = 1 << 20;
    let mut sim = Sim::with(with_servers(1), server, 0);
    sim.publish_and_drop(200_000);
    assert!(sim.finish() < ms(8000));
    // A mebibyte holds about 31,000 of these messages.
    assert!((29_000..32_000).contains(&sim.log.delivered), "{:?}", sim.log);
    assert_eq!(sim.log.losses.len(), 1);
    assert!(!sim.is_stored(*sim.log.losses[0].end()));
}

#[test]
fn only_what_lies_before_the_store_is_lost() {
    for published in [1, 3, 174, 175, 1000, 50_000] {
        let mut config = with_servers(1);
        config.start_at = Some(StartAt::Seq(0));
        let mut sim = Sim::new(config);
        sim.publish_and_drop(published);
        assert!(sim.finish() < ms(5500));
        assert_eq!((sim.log.delivered, &sim.log.losses[..]), (published, &[0..=0][..]));
    }
}

#[test]
fn a_server_that_is_slow_but_answers_loses_nothing() {
    // At the lower rate a reply takes three seconds, which must not be taken for a refusal.
    for (repair_limit, published) in [(20_000, 8000), (4000, 4000)] {
        let mut server = ServerConfig::default();
        server.repair_limit = repair_limit;
        let mut sim = Sim::with(with_servers(1), server, 0);
        sim.publish_and_drop(published);
        assert!(sim.finish() > ms(100_000));
        assert_eq!(sim.log.losses, []);
    }
}

#[test]
fn the_timeout_adapts_to_a_long_round_trip() {
    let mut sim = Sim::new(with_servers(1));
    sim.conditions.delay = ms(40);
    for _ in 0..50 {
        sim = with_one_gap(sim);
        sim.run_for(ms(500));
    }
    assert!(sim.requests.len() < 60, "{} requests for 50 gaps", sim.requests.len());
}

#[test]
fn two_feeds_cover_for_each_other_with_no_request() {
    let mut sim = two_feeds(1);
    sim.lag_of_b = ms(2);
    for round in 0..100 {
        sim.dead_feeds = [vec![Path::A], vec![], vec![Path::B]][round % 3].clone();
        sim.publish(70);
        sim.run_for(ms(1));
    }
    sim.finish();
    assert_eq!((sim.log.delivered, requested(&sim)), (7000, vec![]));
}

#[test]
fn what_both_feeds_lack_is_asked_for_even_if_one_is_dead() {
    for (dead_feeds, wait) in [(vec![], ms(1)), (vec![Path::B], ms(6))] {
        let mut sim = two_feeds(1);
        sim.dead_feeds = dead_feeds;
        let mut sim = with_one_gap(sim);
        sim.run_for(wait);
        assert_eq!((sim.log.delivered, requested(&sim)), (30, vec![(11, 10)]));
    }
}

#[test]
fn another_session_is_told_once_and_never_delivered() {
    let mut config = with_servers(1);
    config.session = Some(SESSION);
    let (mut sim, other) = (Sim::new(config), "OTHER".parse().unwrap());
    let mut packer = Packer::new(other, 1, 22);
    (0..3).for_each(|_| drop(packer.push(b"")));
    packer.packets().for_each(|packet| sim.multicast(Path::A, packet));
    sim.publish(5);
    sim.finish();
    assert_eq!((sim.log.delivered, &sim.log.other_sessions[..]), (5, &[other][..]));
    assert_eq!(sim.sequencer.counters().datagrams_rejected, 3);
}

#[test]
fn a_silent_feed_times_out_and_may_come_back() {
    let mut sim = Sim::new(with_servers(1));
    sim.publish(3);
    sim.run_for(ms(20_000));
    assert_eq!(sim.log.ends, []);
    sim.dead_feeds = vec![Path::A];
    sim.publish(3);
    sim.run_for(ms(20_000));
    sim.dead_feeds.clear();
    sim.finish();
    assert_eq!(sim.log.ends, [EndReason::Timeout, EndReason::Closed]);
    assert_eq!(sim.log.delivered, 6);
}

#[test]
fn a_reader_that_stalls_holds_bounded_memory_and_loses_nothing() {
    let mut config = with_servers(1);
    config.memory = 256 << 10;
    let mut sim = Sim::new(config);
    sim.is_reading = false;
    for _ in 0..100 {
        sim.publish(1000);
        sim.run_for(ms(200));
    }
    sim.log.read(&mut sim.sequencer);
    // The bound holds about 7,800 of these messages.
    assert!((5000..9000).contains(&sim.log.delivered), "{}", sim.log.delivered);
    sim.finish();
    assert_eq!(sim.log.losses, []);
}

fn conditions(most_loss: f64) -> impl Strategy<Value = NetworkConditions> {
    let time = || (0..5000_u64).prop_map(Duration::from_micros);
    (0.0..most_loss, 0.0..0.3, time(), time()).prop_map(|(loss, duplication, delay, jitter)| {
        NetworkConditions { loss, duplication, delay: delay + Duration::from_micros(10), jitter }
    })
}

/// Batches of messages, each with the pause after it and whether the application reads meanwhile.
fn workload() -> impl Strategy<Value = Vec<(u64, u64, bool)>> {
    prop::collection::vec((1..400_u64, 0..30_u64, any::<bool>()), 0..40)
}

fn run(sim: &mut Sim, conditions: NetworkConditions, workload: Vec<(u64, u64, bool)>) {
    sim.conditions = conditions;
    for (count, pause, is_reading) in workload {
        sim.is_reading = is_reading;
        sim.publish(count);
        sim.run_for(ms(pause));
    }
    sim.finish();
}

proptest! {
    #[test]
    fn with_a_server_everything_arrives_on_any_network(
        seed: u64, redundant: bool, memory in prop::sample::select(vec![0, 40_000, usize::MAX]),
        conditions in conditions(0.2), workload in workload(),
    ) {
        let mut config = with_servers(2);
        (config.redundant, config.memory, config.timeout) = (redundant, memory, ms(20_000));
        let mut sim = Sim::with(config, ServerConfig::default(), seed);
        sim.dead_servers = vec![host(1); (seed % 2) as usize];
        run(&mut sim, conditions, workload);
        prop_assert_eq!(sim.log.delivered, sim.next_seq() - 1);
    }

    /// `Sim` checks that each number is delivered or reported, once and in order.
    #[test]
    fn when_recovery_fails_every_number_is_still_accounted_for(
        seed: u64, redundant: bool, servers in 0..3_u8, memory in 0..200_000_usize,
        max_delay in prop::option::of((1..50_u64).prop_map(ms)),
        conditions in conditions(0.8), workload in workload(),
    ) {
        let mut config = with_servers(servers);
        (config.redundant, config.memory, config.max_delay) = (redundant, memory, max_delay);
        let mut server = ServerConfig::default();
        server.memory = memory / 2;
        run(&mut Sim::with(config, server, seed), conditions, workload);
    }
}
