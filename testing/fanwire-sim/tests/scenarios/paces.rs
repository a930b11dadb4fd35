//! Whom a publisher waits for, and whom it names.

use fanwire_proto::{Config, LeftBehindCause, Notice, Pace};
use fanwire_sim::{Consumer, NetworkConditions, Sim, micros, millis, seconds};

use crate::fixture::{FULL, Fixture, SHORT_QUEUE, placed};

fn reading_in(microseconds: u64) -> Consumer {
    Consumer { time_per_delivery: micros(microseconds), ..SHORT_QUEUE }
}

/// Each notice that names a subscriber, with that subscriber's index in the fixture.
fn named(fixture: &Fixture) -> Vec<(&'static str, usize)> {
    let place =
        |id| fixture.nodes.iter().position(|&node| fixture.sim.node(node).id() == id).unwrap();
    let naming = |notice: &Notice| match *notice {
        Notice::Crybaby { subscriber, .. } => Some(("crybaby", place(subscriber))),
        Notice::Laggard { subscriber, .. } => Some(("laggard", place(subscriber))),
        _ => None,
    };
    fixture.sim.notices(fixture.publisher).iter().filter_map(naming).collect()
}

/// What the faster and the slower of two consumers have had after a second.
fn race(pace: Pace) -> (Fixture, [u64; 2]) {
    let config = Config { pace, memory: 4 << 20, ..Config::default() };
    let mut fixture = Fixture::new(config, &[reading_in(100), reading_in(1000)]);
    fixture.publish(20_000, FULL);
    fixture.sim.run_for(seconds(1));
    let delivered = [0, 1].map(|subscriber| fixture.stream(subscriber).delivered);
    println!("{pace:?}: {delivered:?} of {}", fixture.sim.published(fixture.topic));
    (fixture, delivered)
}

#[test]
fn fastest_follows_the_fastest_and_the_other_is_told_what_it_lost() {
    let (mut fixture, [fast, slow]) = race(Pace::Fastest);
    let (held, _) = race(Pace::Slowest);
    let published = [&fixture, &held].map(|fixture| fixture.sim.published(fixture.topic));
    assert!(published[0] < 20_000 && published[0] > 2 * published[1] && fast > 5 * slow);
    fixture.sim.run_until_caught_up();
    assert_eq!(fixture.stream(0).delivered, 20_000);
    assert!(fixture.stream(1).lost() > 0);
    assert!(!named(&fixture).contains(&("laggard", 0)));
}

#[test]
fn fastest_follows_the_faster_of_a_local_and_a_remote_subscriber_and_no_more() {
    for fast in 0..2 {
        let consumers = [0, 1].map(|index| reading_in(if index == fast { 100 } else { 1000 }));
        let config = Config { pace: Pace::Fastest, memory: 16 << 20, ..Config::default() };
        // A subscriber with a deep buffer is the faster until that is full, so both are shallow.
        let memory = |index| if index == 0 { config.memory } else { 1 << 20 };
        let spec = |index| placed(&Config { memory: memory(index), ..config.clone() }, index);
        let mut fixture = Fixture::with_specs(Sim::new(1), spec, &consumers);
        fixture.publish(20_000, FULL);
        fixture.sim.run_for(millis(300));
        assert!(fixture.sim.published(fixture.topic) < 20_000);
        assert!(fixture.stream(fast).delivered > 2900);
        fixture.sim.run_until_caught_up();
        assert!(fixture.stream(fast).lost() == 0 && fixture.stream(1 - fast).lost() > 0);
    }
}

#[test]
fn a_stalled_subscriber_is_left_behind_is_told_and_rejoins() {
    let config = Config { max_stall: Some(millis(200)), backlog: 0, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 2]);
    fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
    fixture.publish(2000, FULL);
    fixture.sim.run_for(millis(190));
    assert!(fixture.stream(0).delivered < 200);
    fixture.sim.run_for(millis(100));
    assert_eq!((fixture.stream(0).delivered, fixture.stats(1).left_behind), (2000, 1));
    let cause = LeftBehindCause::Stalled;
    let (subscriber, address) = (fixture.stats(1).id, fixture.stats(1).address);
    assert!(
        matches!(fixture.sim.notices(fixture.publisher)[0], Notice::LeftBehind { subscriber: s, address: a, cause: c, .. } if (s, a, c) == (subscriber, address, cause))
    );

    fixture.sim.run_until_caught_up();
    let publisher = fixture.sim.node(fixture.publisher).id();
    let notices = fixture.sim.notices(fixture.nodes[1]);
    assert!(matches!(notices, [Notice::Rejoining { publisher: p, .. }] if *p == publisher));
    let before = fixture.stream(1).delivered;
    fixture.publish(10, FULL);
    fixture.sim.run_until_caught_up();
    assert_eq!(
        (fixture.stream(1).delivered, fixture.stream(1).lost()),
        (before + 10, 2000 - before)
    );
}

#[test]
fn a_crybaby_is_named_once() {
    for pace in [Pace::Slowest, Pace::Fastest, Pace::Source] {
        let mut fixture =
            Fixture::new(Config { pace, ..Config::default() }, &[Consumer::PROMPT; 3]);
        fixture.set_loss(0, 0.01);
        fixture.set_loss(1, 0.3);
        fixture.publish_steadily(2000, millis(1));
        assert_eq!(named(&fixture), [("crybaby", 1)]);
        assert!(fixture.stats(1).naks > 10 * fixture.stats(0).naks && fixture.stats(2).naks == 0);
    }
}

#[test]
fn a_few_losses_in_one_long_burst_make_no_crybaby() {
    let config = Config { pace: Pace::Source, socket_buffer: 8 << 20, ..Config::default() };
    let mut fixture = Fixture::new(config, &[Consumer::PROMPT; 2]);
    // The whole burst has left before the first request arrives.
    fixture.sim.faults().set_conditions_to(
        fixture.nodes[0],
        NetworkConditions { delay: millis(2), ..NetworkConditions::with_loss(0.03) },
    );
    fixture.publish(2000, FULL);
    fixture.sim.run_for(seconds(1));
    assert!(fixture.stats(0).repair_packets > 40);
    assert_eq!(named(&fixture), []);
}

#[test]
fn a_laggard_is_named_once() {
    let mut fixture =
        Fixture::new(Config::default(), &[Consumer::PROMPT, reading_in(1000), reading_in(10)]);
    fixture.publish(20_000, FULL);
    fixture.sim.run_for(seconds(2));
    assert_eq!(named(&fixture), [("laggard", 1)]);
    let [healthy, laggard] = [0, 1].map(|subscriber| fixture.stats(subscriber));
    println!("{healthy:?}\n{laggard:?}");
    assert!(laggard.held_back > millis(1800) && healthy.held_back < millis(100));
}

#[test]
fn nobody_is_named_in_a_group_that_fares_alike() {
    let shared = NetworkConditions { shared_loss: 0.2, ..NetworkConditions::default() };
    for conditions in [
        NetworkConditions::default(),
        NetworkConditions::with_loss(0.01),
        NetworkConditions::with_loss(0.2),
        shared,
    ] {
        let mut fixture = Fixture::with_subscribers(3);
        fixture.sim.faults().set_conditions(conditions);
        fixture.publish_steadily(1000, millis(1));
        // Flat out, the publisher always waits for somebody.
        fixture.sim.faults().set_conditions(NetworkConditions { delay: millis(5), ..conditions });
        fixture.publish(20_000, FULL);
        fixture.sim.run_for(seconds(2));
        assert_eq!(named(&fixture), [], "{conditions:?}");
    }
}
