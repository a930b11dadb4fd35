//! An expired request reaches no responder. The checker of requests fails a scenario in which one
//! does, or in which a responder is told that it has more time than it does.

use std::time::Duration;

use fanwire_proto::Config;
use fanwire_proto::Transport::{Multicast, Shm, Tcp, Unicast};
use fanwire_sim::{NetworkConditions, NodeKey, RequestKey, Sim, millis, seconds};

use crate::fixture::placed;
use crate::requests::acquainted;

fn on_every_transport(scenario: impl Fn(&mut Sim, &Config)) {
    for transport in [None, Some(Multicast), Some(Unicast), Some(Tcp), Some(Shm)] {
        println!("{transport:?}");
        scenario(&mut Sim::new(1), &Config { transport, ..Config::default() });
    }
}

/// One request every 100 ms, each with that time-out.
fn ask_steadily(sim: &mut Sim, asker: NodeKey, count: usize) -> Vec<RequestKey> {
    let ask = |_| {
        let request = sim.app(asker).ask("t", 10, millis(100));
        sim.run_for(millis(100));
        request
    };
    (0..count).map(ask).collect()
}

fn deliveries(sim: &Sim, requests: &[RequestKey]) -> usize {
    requests.iter().map(|&request| sim.services().results(request).deliveries).sum()
}

#[test]
fn requests_that_expire_in_a_partition_are_not_delivered_after_it() {
    on_every_transport(|sim, config| {
        if config.transport.is_none_or(|transport| transport == Shm) {
            return;
        }
        let [asker, responder] = acquainted(sim, config);
        sim.faults().partition(asker, responder, millis(2010));
        let lasting = sim.app(asker).ask("t", 10, seconds(30));
        let expired = ask_steadily(sim, asker, 20);
        sim.run_for(seconds(1));
        let later = ask_steadily(sim, asker, 5);
        assert_eq!([&expired[..], &[lasting], &later].map(|them| deliveries(sim, them)), [0, 1, 5]);
    });
}

#[test]
fn requests_that_expire_while_the_responder_is_paused_are_not_delivered() {
    on_every_transport(|sim, config| {
        let [asker, responder] = acquainted(sim, config);
        sim.faults().pause(responder, millis(2010));
        let expired = ask_steadily(sim, asker, 20);
        sim.run_for(millis(100));
        let later = ask_steadily(sim, asker, 5);
        assert_eq!([&expired, &later].map(|them| deliveries(sim, them)), [0, 5]);
    });
}

#[test]
fn a_first_request_that_expires_before_the_responder_has_the_clock_is_not_delivered() {
    on_every_transport(|sim, config| {
        let [asker, responder] = [0, 1].map(|index| sim.start(placed(config, index)));
        sim.app(responder).respond("t");
        sim.topic(asker, "other");
        sim.run_for(seconds(1));
        sim.faults().pause(responder, seconds(1));
        let requests =
            [millis(500), seconds(5)].map(|timeout| sim.app(asker).ask("t", 10, timeout));
        sim.run_for(seconds(2));
        assert_eq!(requests.map(|request| sim.services().results(request).deliveries), [0, 1]);
    });
}

#[test]
fn the_time_left_is_close_to_the_truth_and_costs_a_round_trip_only_after_a_long_silence() {
    let mut sim = Sim::new(1);
    let delay = millis(10);
    sim.faults().set_conditions(NetworkConditions { delay, ..NetworkConditions::default() });
    let config = Config { transport: Some(Unicast), ..Config::default() };
    let [asker, _] = acquainted(&mut sim, &config);
    for (silence, round_trips) in [(0, 1), (10, 1), (10, 1), (600, 2), (1, 1)] {
        sim.run_for(seconds(silence));
        let request = sim.app(asker).ask("t", 10, millis(100));
        let results = sim.await_results(request);
        let is_prompt = results.outcome.unwrap().1 < delay * (2 * round_trips + 1);
        assert!(results.from.len() == 1 && is_prompt, "{results:?}");
        assert!(results.understated < delay + millis(12), "{results:?}");
    }
    sim.finish();
}

#[test]
fn a_burst_of_first_requests_that_outgrows_the_queue_loses_none() {
    on_every_transport(|sim, config| {
        let config = &Config { memory: 4 << 20, ..config.clone() };
        let responder = sim.start(placed(config, 1));
        sim.app(responder).respond("t");
        sim.faults()
            .set_conditions(NetworkConditions { delay: millis(5), ..NetworkConditions::default() });
        let asker = sim.start(placed(&Config { memory: 64 << 20, ..config.clone() }, 0));
        let requests: Vec<_> =
            (0..1000).map(|_| sim.app(asker).ask("t", 2000, seconds(30))).collect();
        requests.iter().for_each(|&request| assert_eq!(sim.await_results(request).from.len(), 1));
    });
}

#[test]
fn an_asker_that_closes_at_once_stays_until_its_request_can_be_admitted() {
    on_every_transport(|sim, config| {
        let responder = sim.start(placed(config, 1));
        sim.app(responder).respond("t");
        sim.run_for(seconds(1));
        let asker = sim.start(placed(config, 0));
        let request = sim.app(asker).ask("t", 10, Duration::MAX);
        sim.close(asker);
        assert_eq!(sim.run_until_stopped(asker), []);
        assert_eq!(sim.services().results(request).deliveries, 1);
    });
}

#[test]
fn a_responder_does_not_linger_for_a_crashed_asker_to_confirm_a_query() {
    let mut sim = Sim::new(1);
    let config = Config { transport: Some(Unicast), ..Config::default() };
    let [asker, responder] = acquainted(&mut sim, &config);
    // The request renews the clock, and expires before it can be answered.
    sim.run_for(seconds(10));
    sim.app(asker).ask("t", 10, millis(1));
    sim.run_for(NetworkConditions::default().delay);
    sim.faults().crash(asker);
    sim.run_for(seconds(1));
    let began = sim.now();
    sim.close(responder);
    assert_eq!(sim.run_until_stopped(responder), []);
    assert!(sim.now() - began < seconds(1), "{:?}", sim.now() - began);
}
