//! TCP links that break, are refused or are congested.

use fanwire_proto::{Config, Incident, Pace, Transport};
use fanwire_sim::{Bottleneck, Machine, Reader, Sim, Weather, micros, millis, seconds};

use crate::stage::{FULL, MEGABIT, Stage, placed, reported, using};

fn over_tcp(pace: Pace) -> Stage {
    Stage::over(Config { pace, ..using(Transport::Tcp) }, &[Reader::PROMPT; 2])
}

#[test]
fn a_broken_link_is_made_again_and_what_it_lost_is_sent_unasked() {
    for pace in [Pace::Slowest, Pace::Source] {
        for (publisher_knows, subscriber_knows) in [(0, 0), (0, 100), (3000, 1)] {
            let mut stage = over_tcp(pace);
            stage.sim.set_weather(Weather { delay: millis(2), ..Weather::default() });
            stage.publish_steadily(100, micros(100));
            let ends = [(stage.publisher, publisher_knows), (stage.nodes[0], subscriber_knows)];
            let [one, other] = ends.map(|(node, after)| (node, millis(after)));
            stage.sim.break_links(one, other);
            stage.publish_steadily(100, micros(100));
            stage.sim.run_for(millis(subscriber_knows + 20));
            assert_eq!(stage.ways(0), [0, 0, 200, 0]);
            assert_eq!((stage.sim.counters(other.0).reconnections, stage.naks_sent(0)), (1, 0));
            assert_eq!(reported!(stage.sim, other.0, Incident::NoConnection { .. }), 1);
            stage.sim.finish();
            assert_eq!(stage.sent().subscribers_left_behind, 0);
        }
    }
}

#[test]
fn a_link_that_is_refused_for_a_while_is_reported_once_and_made_within_250_ms() {
    let mut stage = over_tcp(Pace::Slowest);
    let (publisher, node) = (stage.publisher, stage.nodes[0]);
    stage.sim.refuse_dials(publisher, seconds(2));
    stage.sim.break_links((publisher, millis(0)), (node, millis(0)));
    stage.publish_steadily(100, millis(20));
    assert_eq!(stage.stream(0).delivered, 0);
    stage.sim.run_for(millis(251));
    assert_eq!(stage.stream(0).delivered, 100);
    assert_eq!(reported!(stage.sim, node, Incident::NoConnection { .. }), 1);
    stage.sim.finish();
}

#[test]
fn a_link_that_breaks_as_the_publisher_closes_costs_nothing() {
    for after in (0..400).step_by(20) {
        let mut stage = over_tcp(Pace::Slowest);
        stage.publish(100, FULL);
        stage.sim.close(stage.publisher);
        stage.sim.run_for(micros(after));
        stage.sim.break_links((stage.publisher, millis(0)), (stage.nodes[0], millis(0)));
        assert_eq!(stage.sim.run_until_stopped(stage.publisher), [], "after {after} µs");
        stage.sim.finish();
        assert_eq!(stage.stream(0).delivered, 100);
    }
}

#[test]
fn a_congested_link_loses_whole_messages_under_source_and_holds_nobody_back() {
    let mut stage = over_tcp(Pace::Source);
    let bottleneck = Some(Bottleneck { bits_per_second: 8 * MEGABIT, queue: 100 });
    stage.sim.set_link(stage.nodes[0], Weather { bottleneck, ..Weather::default() });
    // Three times what it carries, in messages that run across packets.
    for _ in 0..5000 {
        stage.publish(1, 3000);
        stage.sim.run_for(millis(1));
    }
    assert_eq!(stage.stream(1).delivered, 5000);
    assert!(stage.stream(1).longest_delay < micros(100));
    stage.sim.run_until_caught_up();
    let stream = stage.stream(0);
    println!(
        "{} delivered, {} lost, at most {:?} late",
        stream.delivered,
        stream.lost(),
        stream.longest_delay
    );
    assert_eq!(stream.delivered + stream.lost(), 5000);
    assert!((1500..2500).contains(&stream.delivered) && stream.longest_delay < seconds(3));
    stage.sim.finish();
}

#[test]
fn a_publisher_behind_a_forwarded_port_is_dialled_where_it_advertises() {
    let machine = |index| {
        let mut machine: Machine = placed(&using(Transport::Tcp), index);
        machine.config.advertise = machine.place.map(|place| place.forwarded_address());
        machine
    };
    let mut stage = Stage::cast(Sim::new(1), machine, &[Reader::PROMPT]);
    stage.publish_steadily(10, millis(1));
    assert_eq!((stage.ways(0), stage.sim.totals().get("links: refused")), ([0, 0, 10, 0], 0));
    stage.sim.finish();
}
