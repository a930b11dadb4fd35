//! Which transport two nodes settle on, and what they say if there is none.

use fanwire_proto::Transport::{Multicast, Shm, Tcp, Unicast};
use fanwire_proto::{Config, Notice, Transport};
use fanwire_sim::{NodeKey, NodeSpec, Placement, Sim, millis, seconds};

use crate::fixture::reported;

const SETTINGS: [Option<Transport>; 5] =
    [None, Some(Multicast), Some(Unicast), Some(Tcp), Some(Shm)];

fn on_host(host: u16, port: u16, transport: Option<Transport>) -> NodeSpec {
    let place = Some(Placement { host, port, host_only: false });
    NodeSpec { place, ..Config { transport, ..Config::default() }.into() }
}

fn complaints(sim: &Sim, nodes: [NodeKey; 2]) -> [usize; 2] {
    nodes.map(|node| reported!(sim, node, Notice::NoTransport { .. }))
}

#[test]
fn each_pair_of_settings_has_its_transport_or_both_sides_say_that_there_is_none() {
    for (own, other) in SETTINGS.into_iter().flat_map(|own| SETTINGS.map(|other| (own, other))) {
        for (host, best) in [(1, Shm), (2, Multicast)] {
            let mut sim = Sim::new(1);
            let nodes = [on_host(1, 1, own), on_host(host, 2, other)].map(|m| sim.start(m));
            let topic = sim.topic(nodes[0], "t");
            sim.subscribe(nodes[1], &["t"]);
            sim.publish(topic, [10]);
            sim.run_for(seconds(3));

            let chosen = own.or(other).unwrap_or(best);
            let works = other.is_none_or(|other| other == chosen) && (chosen != Shm || host == 1);
            let got = sim.counters(nodes[1]);
            let by_transport = [
                got.delivered_multicast,
                got.delivered_unicast,
                got.delivered_tcp,
                got.delivered_shm,
            ];
            let outcome = (by_transport[chosen as usize - 1], complaints(&sim, nodes));
            let expected = if works { (1, [0, 0]) } else { (0, [1, 1]) };
            assert_eq!(outcome, expected, "{own:?} to {other:?} on host {host}");
            sim.finish();
        }
    }
}

#[test]
fn settings_that_differ_matter_only_once_a_topic_is_wanted() {
    let mut sim = Sim::new(1);
    let nodes = [on_host(1, 1, Some(Tcp)), on_host(2, 2, Some(Unicast))].map(|m| sim.start(m));
    sim.topic(nodes[0], "other");
    sim.subscribe(nodes[1], &["t"]);
    sim.run_for(seconds(3));
    assert_eq!(complaints(&sim, nodes), [0, 0]);
    sim.topic(nodes[0], "t");
    sim.run_for(millis(1));
    assert_eq!(complaints(&sim, nodes), [1, 1]);
}

#[test]
fn a_publisher_that_has_forgotten_a_declined_node_does_not_nag_it() {
    let mut sim = Sim::new(1);
    let nodes = [on_host(1, 1, Some(Tcp)), on_host(2, 2, Some(Unicast))].map(|m| sim.start(m));
    sim.topic(nodes[0], "t");
    sim.subscribe(nodes[1], &["t"]);
    sim.run_for(seconds(1));
    sim.faults().partition_one_way(nodes[1], nodes[0], seconds(6));
    sim.run_for(seconds(7));
    sim.finish();
}

#[test]
fn another_users_subscriber_on_the_same_host_gets_multicast() {
    let mut sim = Sim::new(1);
    let publisher = sim.start(on_host(1, 1, None));
    let node = sim.start(NodeSpec { user: 1, ..on_host(1, 2, None) });
    let topic = sim.topic(publisher, "t");
    sim.subscribe(node, &["t"]);
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!(sim.counters(node).delivered_multicast, 1);
    assert_eq!(reported!(sim, node, Notice::NoSharedMemory { .. }), 1);
}
