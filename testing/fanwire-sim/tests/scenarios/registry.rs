//! Discovery from the list of a membership service, in place of multicast beacons.

use fanwire_proto::wire::{ListedNode, Packet};
use fanwire_proto::{Config, DiscoveryError, Notice, Route};
use fanwire_sim::{NetworkConditions, NodeKey, Sim, millis, seconds};

use crate::fixture::delivered_and_lost;

fn tell(sim: &mut Sim, node: NodeKey, of: &[NodeKey]) {
    let listed =
        |&key| ListedNode { id: sim.node(key).id(), address: sim.node(key).discovery().address() };
    let nodes: Vec<_> = of.iter().map(listed).collect();
    sim.call(node, |node| node.discovery_mut().set_registered(&nodes));
}

/// Starts a node on a host of its own. It is told of the others, but they are not told of it.
fn join(sim: &mut Sim) -> NodeKey {
    let node = sim.start(Config::default());
    let all: Vec<_> = sim.running().collect();
    tell(sim, node, &all);
    node
}

#[test]
fn a_first_message_reaches_a_subscriber_that_has_not_yet_been_told_of_its_publisher() {
    for round_trip in [1, 70].map(millis) {
        let mut sim = Sim::new(1);
        sim.faults().set_conditions(NetworkConditions {
            delay: round_trip / 2,
            ..NetworkConditions::default()
        });
        let node = join(&mut sim);
        let key = sim.subscribe(node, &["t"]);
        sim.run_for(seconds(3));
        let publisher = join(&mut sim);
        let topic = sim.topic(publisher, "t");
        sim.publish(topic, [10]);
        sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&sim, key, topic), (1, 0), "{round_trip:?}");
    }
}

#[test]
fn subscribers_know_each_other_and_meet_again_after_a_partition_with_no_multicast_beacon() {
    let mut sim = Sim::new(1);
    let nodes = [(); 3].map(|()| join(&mut sim));
    sim.record();
    for node in nodes {
        sim.subscribe(node, &["t"]);
    }
    let known = |sim: &Sim| nodes.map(|node| sim.node(node).peers().iter().count());
    sim.run_for(seconds(1));
    assert_eq!(known(&sim), [2; 3]);
    sim.faults().partition(nodes[2], nodes[0], seconds(10));
    sim.faults().partition(nodes[2], nodes[1], seconds(10));
    sim.run_for(seconds(9));
    assert_eq!(known(&sim), [1, 1, 0]);
    sim.run_for(seconds(3));
    assert_eq!(known(&sim), [2; 3]);

    // Dropping out of the list is not death.
    nodes.into_iter().for_each(|node| tell(&mut sim, node, &[]));
    sim.run_for(seconds(20));
    assert_eq!(known(&sim), [2; 3]);
    let mut beacons =
        sim.recorded().iter().filter(|d| matches!(d.packet(), Some(Packet::Beacon(_))));
    assert!(beacons.all(|beacon| matches!(beacon.route, Route::Unicast(_))));
}

#[test]
fn a_listed_node_that_never_answers_is_named_once() {
    let mut sim = Sim::new(1);
    let first = join(&mut sim);
    let second = join(&mut sim);
    sim.faults().partition(first, second, seconds(100));
    sim.run_for(seconds(60));
    let (node, address) = (sim.node(first).id(), sim.node(first).discovery().address());
    assert!(
        matches!(sim.notices(second), [Notice::NoAnswer { node: n, address: a, .. }] if (*n, *a) == (node, address))
    );
}

#[test]
fn a_node_knows_that_neither_the_service_nor_a_listed_node_has_answered() {
    let mut sim = Sim::new(1);
    let first = join(&mut sim);
    assert_eq!(sim.node(first).discovery().error(), None);
    let second = sim.start(Config::default());
    sim.call(second, |node| node.discovery_mut().await_registry());
    sim.faults().partition(first, second, seconds(4));
    sim.run_for(seconds(1));
    assert_eq!(sim.node(second).discovery().error(), Some(DiscoveryError::EtcdSilent));
    tell(&mut sim, second, &[first, second]);
    sim.run_for(seconds(1));
    let silent = DiscoveryError::RegisteredSilent(vec![sim.node(first).discovery().address()]);
    assert_eq!(sim.node(second).discovery().error(), Some(silent));
    assert!(sim.run_until(seconds(5), |sim| sim.node(second).discovery().error().is_none()));
}
