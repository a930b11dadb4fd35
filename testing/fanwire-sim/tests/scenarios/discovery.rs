//! How nodes find each other, and where a stream starts.

use fanwire_proto::wire::{Frame, Packet};
use fanwire_proto::{Config, EndReason, Route};
use fanwire_sim::{
    Consumer, Datagram, NetworkConditions, NodeSpec, Placement, Sim, millis, seconds,
};

use crate::fixture::{Fixture, carries_message, data, delivered_and_lost, is};

#[test]
fn the_first_announcement_and_the_first_data_are_both_recovered() {
    let mut sim = Sim::new(1);
    let (publisher, node) = (sim.start(Config::default()), sim.start(Config::default()));
    let subscription = sim.subscribe(node, &["t"]);
    sim.run_for(seconds(3));
    sim.faults().drop_next(1, move |hop| hop.to == node && is!(hop, Packet::Beacon(_)));
    sim.faults().drop_next(1, |hop| is!(hop, Packet::Welcome(_)));
    sim.faults().drop_next(1, |hop| {
        data(&hop.datagram).is_some_and(|mut data| data.frames.any(|f| f == Frame::Resume))
    });
    sim.faults().drop_next(1, |hop| carries_message(hop, 1));
    let topic = sim.topic(publisher, "t");
    sim.publish(topic, [10]);
    sim.run_until_caught_up();
    assert_eq!(sim.stream(subscription, topic).unwrap().start, 1);
    assert_eq!(delivered_and_lost(&sim, subscription, topic), (1, 0));
    assert_eq!(sim.counters(publisher).repair_packets_sent, 1);
}

#[test]
fn after_waiting_for_subscribers_all_get_message_one_in_a_thousand_cold_starts() {
    for seed in 0..1000 {
        let mut sim = Sim::new(seed);
        sim.faults().set_conditions(NetworkConditions {
            join_delay: millis(1),
            ..NetworkConditions::with_loss(0.2)
        });
        let config = Config { discovery_hold: millis(0), ..Config::default() };
        let [publisher, one, other] = [(); 3].map(|()| sim.start(config.clone()));
        let subscriptions = [one, other].map(|node| sim.subscribe(node, &["t"]));
        let topic = sim.topic(publisher, "t");
        sim.wait_for_subscribers(topic, 2);
        sim.publish(topic, [10]);
        sim.run_until_caught_up();
        assert_eq!(
            subscriptions.map(|key| delivered_and_lost(&sim, key, topic)),
            [(1, 0); 2],
            "seed {seed}"
        );
    }
}

#[test]
fn a_new_topics_first_message_is_never_missed() {
    let mut fixture = Fixture::with_subscribers(2);
    let sim = &mut fixture.sim;
    let everything = sim.subscribe(fixture.nodes[0], &["**"]);
    sim.subscribe(fixture.nodes[1], &["odd.*"]);
    sim.run_for(millis(10));
    sim.faults().set_conditions(NetworkConditions::with_loss(0.2));
    let mut topics = Vec::new();
    for index in 0..100 {
        let name = format!("{}.{index}", ["even", "odd"][index % 2]);
        topics.push(sim.topic(fixture.publisher, &name));
        sim.publish(topics[index], [10]);
        sim.run_for(millis(index as u64 % 3));
    }
    sim.run_until_caught_up();
    assert!(topics.iter().all(|&topic| delivered_and_lost(sim, everything, topic) == (1, 0)));
}

#[test]
fn a_late_subscriber_is_told_where_it_joined() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish(7, 10);
    let node = fixture.sim.start(Config::default());
    fixture.subscriptions.push(fixture.sim.subscribe(node, &["*"]));
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(1).start, fixture.stream(1).lost()), (8, 0));
}

#[test]
fn a_restarted_publisher_is_a_new_stream_and_the_old_one_times_out() {
    let mut fixture = Fixture::with_subscribers(1);
    fixture.publish(3, 10);
    fixture.sim.run_until_caught_up();
    fixture.sim.faults().crash(fixture.publisher);
    let successor = fixture.sim.faults().restart(fixture.publisher);
    let topic = fixture.sim.topic(successor, "t");
    fixture.sim.publish(topic, [10]);
    fixture.sim.run_until_caught_up();
    assert_eq!(
        (fixture.stream(0).delivered, fixture.stream(0).ended),
        (3, Some(EndReason::Timeout))
    );
    assert_eq!(delivered_and_lost(&fixture.sim, fixture.subscriptions[0], topic), (1, 0));
}

#[test]
fn another_domain_is_listed_and_gets_nothing() {
    let mut fixture = Fixture::with_subscribers(1);
    let foreigner = fixture.sim.start(Config { domain: 7, ..Config::default() });
    let subscription = fixture.sim.subscribe(foreigner, &["**"]);
    fixture.sim.run_for(seconds(2));
    fixture.publish(3, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.sim.stream(subscription, fixture.topic), None);
    assert_eq!(fixture.sim.subscribers(fixture.topic), 1);
    let mut domains: Vec<_> =
        fixture.sim.node(fixture.publisher).peers().iter().map(|p| p.domain).collect();
    domains.sort_unstable();
    assert_eq!(domains, [0, 7]);
}

#[test]
fn a_subscriber_on_loopback_gets_a_networked_publishers_lanes_by_unicast() {
    let mut sim = Sim::new(1);
    let mut start = |port, host_only| {
        let place = Some(Placement { host: 1, port, host_only });
        sim.start(NodeSpec { place, ..Config { shares_memory: false, ..Config::default() }.into() })
    };
    let (publisher, networked, local) = (start(1, false), start(2, false), start(3, true));
    let topic = sim.topic(publisher, "t");
    for node in [publisher, networked, local] {
        sim.subscribe(node, &["t"]);
    }
    sim.faults().set_conditions(NetworkConditions::with_loss(0.1));
    sim.wait_for_subscribers(topic, 3);
    sim.publish(topic, vec![1000; 100]);
    sim.run_until_caught_up();
    let by_transport =
        |node| (sim.counters(node).delivered_multicast, sim.counters(node).delivered_unicast);
    assert_eq!([publisher, networked, local].map(by_transport), [(100, 0), (100, 0), (0, 100)]);
    assert_eq!(sim.groups_joined(local), 0);
}

#[test]
fn a_survey_is_whole_under_loss() {
    let mut fixture = Fixture::with_subscribers(1);
    let sim = &mut fixture.sim;
    let names: Vec<_> = (0..500).map(|index| format!("prices.{index:03}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    for name in &names {
        sim.topic(fixture.publisher, name);
    }
    sim.subscribe(fixture.nodes[0], &names);
    let observer = sim.start(Config::default());
    sim.faults().set_conditions(NetworkConditions {
        duplication: 0.1,
        ..NetworkConditions::with_loss(0.2)
    });
    sim.call(observer, |node| node.discovery_mut().solicit());
    assert!(sim.run_until(seconds(5), |sim| sim.node(observer).peers().iter().count() == 2));
    sim.call(observer, |node| node.discovery_mut().start_survey());
    sim.run_for(seconds(2));
    let lists = sim
        .call(observer, |node| node.discovery_mut().finish_survey())
        .expect("the survey has not ended");
    assert!(lists.values().all(|lists| lists.complete));
    let topics = &lists[&sim.node(fixture.publisher).id()].topics;
    assert!(topics[1..].iter().map(|topic| &topic.name).eq(&names));
    assert_eq!(lists[&sim.node(fixture.nodes[0]).id()].patterns[..500], names);
}

#[test]
fn a_stale_request_cannot_revive_a_subscription_that_was_forgotten() {
    let config = Config { max_stall: None, ..Config::default() };
    let mut fixture = Fixture::new(config.clone(), &[Consumer::default()]);
    let node = fixture.sim.start(config);
    let fleeting = fixture.sim.subscribe(node, &["t"]);
    fixture.sim.wait_for_subscribers(fixture.topic, 2);
    let is_request = |sent: &&Datagram| matches!(sent.packet(), Some(Packet::Subscribe(_)));
    let request = fixture.sim.recorded().iter().rfind(is_request).unwrap().clone();
    fixture.sim.subscription(fleeting).unsubscribe();
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    fixture.sim.faults().partition_one_way(node, fixture.publisher, seconds(6));
    fixture.sim.run_for(seconds(7));
    fixture.sim.faults().replay(&request);
    fixture.sim.run_for(millis(10));
    fixture.publish(100, 1400);
    fixture.sim.finish();
    assert_eq!(fixture.stream(0).delivered, 101);
}

#[test]
fn a_subscriber_learns_of_a_session_that_a_stale_request_opened() {
    let config = Config { max_stall: Some(millis(200)), ..Config::default() };
    let mut fixture = Fixture::new(config, &[]);
    let node = fixture.sim.start(Config::default());
    fixture.subscriptions.push(fixture.sim.subscribe(node, &["t"]));
    fixture.sim.wait_for_subscribers(fixture.topic, 1);
    let is_request = |sent: &&Datagram| matches!(sent.packet(), Some(Packet::Subscribe(_)));
    let request = fixture.sim.recorded().iter().rfind(is_request).unwrap().clone();
    // The subscriber hears neither that it was left behind, nor the welcome to the next session.
    fixture.sim.faults().partition_one_way(fixture.publisher, node, millis(310));
    fixture.publish(1, 10);
    fixture.sim.run_for(millis(300));
    fixture.sim.faults().replay(&request);
    fixture.sim.run_for(millis(1));
    fixture.publish(1, 10);
    fixture.sim.run_until_caught_up();
    assert_eq!((fixture.stream(0).lost(), fixture.stream(0).delivered), (1, 1));
}

#[test]
fn a_node_remembers_having_had_company_of_its_own_domain() {
    let mut sim = Sim::new(1);
    let node = sim.start(Config::default());
    sim.start(Config { domain: 7, ..Config::default() });
    sim.run_for(seconds(2));
    assert!(!sim.node(node).peers().has_ever_heard_any());
    let visitor = sim.start(Config::default());
    sim.run_for(seconds(2));
    sim.close(visitor);
    sim.run_for(seconds(30));
    assert_eq!(sim.node(node).peers().iter().count(), 1);
    assert!(sim.node(node).peers().has_ever_heard_any());
}

#[test]
fn a_dead_node_is_solicited_only_until_a_validation_query_uses_up_its_limit() {
    let mut validations = 0;
    // The length of the name decides how much of the limit the last whole beacon leaves.
    for name in (1..20).map(|len| "n".repeat(len)) {
        let mut sim = Sim::new(1);
        sim.start(Config::default());
        let dead = sim.start(Config { name, ..Config::default() });
        sim.run_for(millis(500));
        sim.faults().crash(dead);
        sim.record();
        sim.finish();
        let to_dead = Route::Unicast(sim.spec(dead).address());
        let sent = sim.recorded().iter().filter(|datagram| datagram.route == to_dead);
        let mut after_beacons = (sent.filter_map(Datagram::packet))
            .skip_while(|packet| matches!(packet, Packet::Beacon(_)))
            .peekable();
        validations += usize::from(after_beacons.peek().is_some());
        assert!(after_beacons.all(|packet| matches!(packet, Packet::Query(_))));
    }
    assert!(validations > 0);
}
