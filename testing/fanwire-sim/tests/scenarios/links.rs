//! TCP links that break, are refused or are congested.

use fanwire_proto::{Config, Notice, Pace, Transport};
use fanwire_sim::{
    Bottleneck, Consumer, NetworkConditions, NodeSpec, Sim, micros, millis, seconds,
};

use crate::fixture::{FULL, Fixture, MEGABIT, delivered_and_lost, placed, reported, using};

fn over_tcp(pace: Pace) -> Fixture {
    Fixture::over(Config { pace, ..using(Transport::Tcp) }, &[Consumer::PROMPT; 2])
}

#[test]
fn a_broken_link_is_made_again_and_what_it_lost_is_sent_unasked() {
    for pace in [Pace::Slowest, Pace::Source] {
        for (publisher_knows, subscriber_knows) in [(0, 0), (0, 100), (3000, 1)] {
            let mut fixture = over_tcp(pace);
            fixture.sim.faults().set_conditions(NetworkConditions {
                delay: millis(2),
                ..NetworkConditions::default()
            });
            fixture.publish_steadily(100, micros(100));
            let ends = [(fixture.publisher, publisher_knows), (fixture.nodes[0], subscriber_knows)];
            let [one, other] = ends.map(|(node, after)| (node, millis(after)));
            fixture.sim.faults().break_links(one, other);
            fixture.publish_steadily(100, micros(100));
            fixture.sim.run_for(millis(subscriber_knows + 20));
            assert_eq!(fixture.by_transport(0), [0, 0, 200, 0]);
            assert_eq!((fixture.sim.counters(other.0).reconnections, fixture.naks_sent(0)), (1, 0));
            assert_eq!(reported!(fixture.sim, other.0, Notice::NoConnection { .. }), 1);
            fixture.sim.finish();
            assert_eq!(fixture.sent().subscribers_left_behind, 0);
        }
    }
}

#[test]
fn a_link_that_is_refused_for_a_while_is_reported_once_and_made_within_250_ms() {
    let mut fixture = over_tcp(Pace::Slowest);
    let (publisher, node) = (fixture.publisher, fixture.nodes[0]);
    fixture.sim.faults().refuse_dials(publisher, seconds(2));
    fixture.sim.faults().break_links((publisher, millis(0)), (node, millis(0)));
    fixture.publish_steadily(100, millis(20));
    assert_eq!(fixture.stream(0).delivered, 0);
    fixture.sim.run_for(millis(251));
    assert_eq!(fixture.stream(0).delivered, 100);
    assert_eq!(reported!(fixture.sim, node, Notice::NoConnection { .. }), 1);
    fixture.sim.finish();
}

#[test]
fn a_link_that_breaks_as_the_publisher_closes_costs_nothing() {
    for after in (0..400).step_by(20) {
        let mut fixture = over_tcp(Pace::Slowest);
        fixture.publish(100, FULL);
        fixture.sim.close(fixture.publisher);
        fixture.sim.run_for(micros(after));
        fixture
            .sim
            .faults()
            .break_links((fixture.publisher, millis(0)), (fixture.nodes[0], millis(0)));
        assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), [], "after {after} µs");
        fixture.sim.finish();
        assert_eq!(fixture.stream(0).delivered, 100);
    }
}

#[test]
fn a_congested_link_loses_whole_messages_under_source_and_holds_nobody_back() {
    let mut fixture = over_tcp(Pace::Source);
    let bottleneck = Some(Bottleneck { bits_per_second: 8 * MEGABIT, queue: 100 });
    fixture.sim.faults().set_conditions_to(
        fixture.nodes[0],
        NetworkConditions { bottleneck, ..NetworkConditions::default() },
    );
    // Three times what the link carries, in messages that run across packets.
    for _ in 0..5000 {
        fixture.publish(1, 3000);
        fixture.sim.run_for(millis(1));
    }
    assert_eq!(fixture.stream(1).delivered, 5000);
    assert!(fixture.stream(1).longest_delay < micros(100));
    fixture.sim.run_until_caught_up();
    let stream = fixture.stream(0);
    println!(
        "{} delivered, {} lost, at most {:?} late",
        stream.delivered,
        stream.lost(),
        stream.longest_delay
    );
    assert_eq!(stream.delivered + stream.lost(), 5000);
    assert!((1500..2500).contains(&stream.delivered) && stream.longest_delay < seconds(3));
    fixture.sim.finish();
}

#[test]
fn a_publisher_behind_a_forwarded_port_is_dialled_where_it_advertises() {
    let spec = |index| {
        let mut spec: NodeSpec = placed(&using(Transport::Tcp), index);
        spec.config.advertise = spec.place.map(|place| place.forwarded_address());
        spec
    };
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT]);
    fixture.publish_steadily(10, millis(1));
    assert_eq!(
        (fixture.by_transport(0), fixture.sim.totals().get("links: refused")),
        ([0, 0, 10, 0], 0)
    );
    fixture.sim.finish();
}

#[test]
fn one_link_may_run_hundreds_of_packets_ahead_of_another() {
    let spec = |index| NodeSpec { link_buffer: 8 << 10, ..placed(&using(Transport::Tcp), index) };
    let consumers = [Consumer { passive: true, ..Consumer::PROMPT }, Consumer::PROMPT];
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &consumers);
    fixture.sim.faults().pause(fixture.nodes[0], millis(1500));
    fixture.sim.faults().pause(fixture.nodes[1], seconds(2));
    fixture.publish(1500, FULL);
    fixture.sim.run_for(millis(1600));
    // The passive subscriber has been moved on to the newest packet, and the other has had none.
    fixture.publish_steadily(1, millis(10));
    assert_eq!((fixture.stream(0).next, fixture.stream(1).next), (1502, 1));
    assert!(fixture.stream(0).lost() > 1000);
    fixture.sim.finish();
    assert_eq!(fixture.stream(1).lost(), 0);
}

#[test]
fn a_link_that_was_overrun_while_passive_loses_nothing_of_a_later_lossless_topic() {
    let config = Config { memory: 1 << 20, max_lanes: 1, ..using(Transport::Tcp) };
    let mut fixture = Fixture::over(config, &[Consumer { passive: true, ..Consumer::PROMPT }]);
    let (publisher, node) = (fixture.publisher, fixture.nodes[0]);
    let lossless = fixture.sim.subscribe(node, &["later"]);
    fixture.sim.run_for(millis(100));
    fixture.sim.faults().break_links((publisher, millis(0)), (node, millis(500)));
    fixture.publish_steadily(1000, micros(100));
    let later = fixture.sim.topic(publisher, "later");
    fixture.sim.publish(later, [FULL; 10]);
    fixture.sim.run_until_caught_up();
    assert!(fixture.stream(0).lost() > 0);
    assert_eq!(delivered_and_lost(&fixture.sim, lossless, later), (10, 0));
    fixture.sim.finish();
}
