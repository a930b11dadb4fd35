//! Requests: cold starts, silence, and who is sent a reply.

use std::time::Duration;

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Config, Pace, Route, Transport};
use fanwire_services::{RequestOutcome, Status};
use fanwire_sim::{
    Datagram, MtuScope, NetworkConditions, NodeKey, RequestResults, Sim, millis, seconds,
};

use crate::fixture::{MEGABIT, carries, placed};

const LONG: Duration = seconds(30);

fn responders(sim: &mut Sim, count: usize, config: &Config) -> Vec<NodeKey> {
    let nodes: Vec<_> = (0..count).map(|_| sim.start(config.clone())).collect();
    nodes.iter().for_each(|&node| sim.app(node).respond("t"));
    sim.run_for(seconds(2));
    nodes
}

fn carries_reply(datagram: &&Datagram) -> bool {
    let Some(Packet::Data(data)) = datagram.packet() else { return false };
    data.frames.into_iter().any(|frame| matches!(frame, Frame::Direct(p) if p.bytes[0] == 1))
}

#[test]
fn a_cold_start_loses_no_request_and_no_reply_on_any_transport() {
    use Transport::{Multicast, Shm, Tcp, Unicast};
    for transport in [None, Some(Multicast), Some(Unicast), Some(Tcp), Some(Shm)] {
        for seed in 0..20 {
            let (mut sim, config) = (Sim::new(seed), Config { transport, ..Config::default() });
            sim.faults()
                .set_conditions(NetworkConditions { loss: 0.15, ..NetworkConditions::default() });
            let responder = sim.start(placed(&config, 0));
            sim.app(responder).respond("t");
            sim.run_for(millis(seed % 2 * 3000));
            let asker = sim.start(placed(&config, 1));
            let request = sim.app(asker).ask("t", 20_000, LONG);
            let results = sim.await_results(request);
            assert_eq!(results.from, [sim.node(responder).id()], "{transport:?}, seed {seed}");
        }
    }
}

#[test]
fn nobody_listening_is_told_in_a_quarter_of_a_second() {
    let mut sim = Sim::new(1);
    let [asker, other] = [(); 2].map(|()| sim.start(Config::default()));
    sim.subscribe(other, &["**"]);
    sim.app(other).respond("elsewhere");
    let request = sim.app(asker).ask("t", 10, LONG);
    let (outcome, taken) = sim.await_results(request).outcome.unwrap();
    assert!(
        outcome == RequestOutcome::NoResponders && taken < millis(260),
        "{outcome:?} after {taken:?}"
    );
    sim.finish();
}

#[test]
fn a_pause_of_the_asker_is_not_taken_for_silence() {
    let mut sim = Sim::new(1);
    responders(&mut sim, 1, &Config::default());
    let asker = sim.start(Config { discovery_hold: Duration::ZERO, ..Config::default() });
    let request = sim.app(asker).ask("t", 10, LONG);
    sim.faults().pause(asker, seconds(2));
    assert_eq!(sim.await_results(request).from.len(), 1);
}

#[test]
fn replies_go_to_the_asker_alone_and_a_warm_request_takes_one_round_trip() {
    let mut sim = Sim::new(1);
    responders(&mut sim, 3, &Config::default());
    let [asker, other] = [(); 2].map(|()| sim.start(Config::default()));
    for node in [asker, other] {
        let request = sim.app(node).ask("t", 10, LONG);
        assert_eq!(sim.await_results(request).from.len(), 3);
    }
    sim.run_for(seconds(1));
    sim.record();
    let request = sim.app(asker).ask("t", 10, LONG);
    let (outcome, taken) = sim.await_results(request).outcome.unwrap();
    assert!(
        outcome == RequestOutcome::Complete && taken < NetworkConditions::default().delay * 3,
        "{taken:?}"
    );
    let routes: Vec<_> = sim.recorded().iter().filter(carries_reply).map(|d| d.route).collect();
    assert_eq!(routes, [Route::Unicast(sim.spec(asker).place().address()); 3]);
    sim.finish();
}

#[test]
fn a_responder_that_dies_ends_the_request_before_its_time_out() {
    let mut sim = Sim::new(1);
    let nodes = responders(&mut sim, 2, &Config::default());
    let asker = sim.start(Config::default());
    let request = sim.app(asker).ask("t", 10, LONG);
    sim.await_results(request);
    sim.faults().crash(nodes[0]);
    let request = sim.app(asker).ask("t", 10, LONG);
    let results = sim.await_results(request);
    assert_eq!(results.from, [sim.node(nodes[1]).id()]);
    assert!(
        matches!(results.outcome, Some((RequestOutcome::Complete, taken)) if taken < seconds(6))
    );
}

#[test]
fn askers_that_come_and_go_leave_nothing_with_the_responder() {
    let mut sim = Sim::new(1);
    let responder = responders(&mut sim, 1, &Config::default())[0];
    for round in 0..40 {
        let asker = sim.start(Config::default());
        let request = sim.app(asker).ask("t", 10, LONG);
        assert_eq!(sim.await_results(request).from.len(), 1);
        if round % 2 == 0 {
            sim.close(asker);
            assert_eq!(sim.run_until_stopped(asker), []);
        } else {
            sim.app(asker).ask("t", 500_000, LONG);
            sim.run_for(millis(5));
            sim.faults().crash(asker);
        }
    }
    sim.run_for(seconds(12));
    let node = sim.node(responder);
    assert_eq!(
        (
            node.publications().topic_count(),
            node.peers().iter().count(),
            sim.groups_joined(responder)
        ),
        (1, 0, 0)
    );
    sim.finish();
}

#[test]
fn a_reply_keeps_to_the_data_limit() {
    let mut sim = Sim::new(1);
    responders(&mut sim, 1, &Config { data_limit: Some(8 * MEGABIT), ..Config::default() });
    let asker = sim.start(Config::default());
    let request = sim.app(asker).ask("t", 1_000_000, LONG);
    let (outcome, taken) = sim.await_results(request).outcome.unwrap();
    assert!(
        outcome == RequestOutcome::Complete && (1000..1200).contains(&taken.as_millis()),
        "{taken:?}"
    );
}

/// An asker, and a node with one responder that has answered it before.
pub fn acquainted(sim: &mut Sim, config: &Config) -> [NodeKey; 2] {
    let [asker, responder] = [0, 1].map(|index| sim.start(placed(config, index)));
    sim.app(responder).respond("t");
    let request = sim.app(asker).ask("t", 10, LONG);
    sim.await_results(request);
    sim.run_for(seconds(1));
    [asker, responder]
}

fn assert_ends_soon(results: &RequestResults, replies: usize) {
    let is_soon =
        matches!(results.outcome, Some((RequestOutcome::Complete, taken)) if taken < seconds(2));
    assert!(is_soon && results.from.len() == replies, "{results:?}");
}

#[test]
fn a_request_on_its_way_to_a_responder_that_is_dropped_ends_with_no_reply() {
    for transport in [None, Some(Transport::Multicast), Some(Transport::Tcp)] {
        for is_replaced in [false, true] {
            let mut sim = Sim::new(1);
            let [asker, responder] =
                acquainted(&mut sim, &Config { transport, ..Config::default() });
            sim.app(responder).stop_responding();
            if is_replaced {
                sim.app(responder).respond("t");
            }
            let request = sim.app(asker).ask("t", 10, LONG);
            assert_ends_soon(&sim.await_results(request), 0);
            sim.finish();
        }
    }
}

#[test]
fn a_request_that_was_taken_is_answered_after_its_responder_is_dropped() {
    let mut sim = Sim::new(1);
    let [asker, responder] = acquainted(&mut sim, &Config::default());
    sim.app(responder).hold_replies(true);
    let request = sim.app(asker).ask("t", 10, LONG);
    sim.run_for(millis(10));
    sim.app(responder).stop_responding();
    sim.run_for(seconds(1));
    sim.app(responder).hold_replies(false);
    assert_ends_soon(&sim.await_results(request), 1);
}

#[test]
fn a_request_that_is_being_repaired_outlasts_a_change_of_responders() {
    for seed in 0..20 {
        let mut sim = Sim::new(seed);
        let config = Config { transport: Some(Transport::Multicast), ..Config::default() };
        let [asker, responder] = acquainted(&mut sim, &config);
        sim.faults().set_conditions(NetworkConditions::with_loss(0.3));
        // The asker hears of the change before it asks, or after.
        sim.app(responder).respond("elsewhere");
        sim.run_for(NetworkConditions::default().delay * (seed as u32 % 4));
        let request = sim.app(asker).ask("t", 2_000_000, LONG);
        assert_eq!(sim.await_results(request).from.len(), 1, "seed {seed}");
    }
}

#[test]
fn unsent_replies_and_logs_count_against_memory_until_they_are_gone() {
    let mut sim = Sim::new(1);
    let config = Config { memory: 4 << 20, data_limit: Some(8 * MEGABIT), ..Config::default() };
    let [asker, responder] = acquainted(&mut sim, &config);
    let used = |sim: &Sim| sim.node(responder).budget().used();
    let before = used(&sim);
    let request = sim.app(asker).ask("t", 500_000, LONG);
    assert!(sim.run_until(LONG, |sim| sim.services().results(request).deliveries == 1));
    assert!(used(&sim) >= before + 500_000);
    sim.await_results(request);
    assert!(used(&sim) < before + 10_000);

    sim.app(responder).join_map();
    sim.app(asker).write_map((0..50).map(|key| (key, Some(1000))));
    sim.run_until_converged();
    assert!(used(&sim) >= before + 50_000);
    sim.app(responder).unbind();
    sim.run_for(seconds(1));
    assert!(used(&sim) < before + 10_000);
}

#[test]
fn a_large_snapshot_holds_up_no_reply() {
    let mut sim = Sim::new(1);
    let config = Config { memory: 8 << 20, data_limit: Some(8 * MEGABIT), ..Config::default() };
    let [asker, member] = acquainted(&mut sim, &config);
    sim.app(member).write_map((0..600).map(|key| (key, Some(10_000))));
    sim.run_until_converged();
    let importer = sim.start(placed(&Config { memory: 16 << 20, ..config }, 2));
    sim.app(importer).join_map();
    sim.run_for(seconds(1));
    for (node, len) in [(asker, 10), (importer, 10), (importer, 100_000)] {
        let request = sim.app(node).ask("t", len, LONG);
        assert_ends_soon(&sim.await_results(request), 1);
    }
    assert_eq!(sim.services().map_replica(importer).status(), Status::Importing);
    sim.run_until_converged();
    assert_eq!(sim.services().map(importer).len(), 600);
}

#[test]
fn a_first_request_is_not_lost_when_its_barrier_fills_the_memory_of_an_unpaced_asker() {
    // Each responder's control packet takes a whole buffer, and the asker has room for eight.
    for count in 1..=12 {
        let mut sim = Sim::new(1);
        let join_delay = millis(5);
        sim.faults()
            .set_conditions(NetworkConditions { join_delay, ..NetworkConditions::default() });
        responders(&mut sim, count, &Config::default());
        let config =
            Config { pace: Pace::Source, memory: 1 << 20, datagram: 65_507, ..Config::default() };
        let asker = sim.start(config);
        sim.app(asker).respond("elsewhere");
        sim.run_for(seconds(1));
        let request = sim.app(asker).ask("t", 100, seconds(1));
        assert_eq!(sim.await_results(request).from.len(), count);
    }
}

#[test]
fn an_unpaced_asker_keeps_as_many_bytes_for_repair_when_a_narrow_path_shrinks_its_packets() {
    let mut sim = Sim::new(1);
    // An eighth of its memory is two packets of the size that it is set to use.
    let config =
        Config { pace: Pace::Source, memory: 1 << 20, datagram: 65_507, ..Config::default() };
    responders(&mut sim, 1, &Config::default());
    let asker = sim.start(config);
    sim.faults().set_mtu(MtuScope::From(asker), Some(1500));
    for _ in 0..3 {
        sim.app(asker).ask("t", 5000, seconds(1));
        sim.run_for(seconds(1));
    }
    sim.record();
    let is_fragment = |frame: Frame<'_>| matches!(frame, Frame::Fragment(_));
    sim.faults().drop_next(1, move |hop| hop.to != asker && carries(hop, is_fragment));
    let request = sim.app(asker).ask("t", 5000, seconds(1));
    assert_eq!(sim.await_results(request).from.len(), 1);
    assert!(sim.recorded().iter().all(|sent| sent.from != asker || sent.bytes.len() <= 1500));
}
