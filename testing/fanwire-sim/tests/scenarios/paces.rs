//! Whom a publisher waits for, and whom it names.

use fanwire_proto::{Config, Incident, LeftBehindCause, Pace};
use fanwire_sim::{Reader, Sim, Weather, micros, millis, seconds};

use crate::stage::{FULL, SHORT_QUEUE, Stage, placed};

fn reading_in(microseconds: u64) -> Reader {
    Reader { effort: micros(microseconds), ..SHORT_QUEUE }
}

/// Each naming, with the subscriber's place on the stage.
fn named(stage: &Stage) -> Vec<(&'static str, usize)> {
    let place = |id| stage.nodes.iter().position(|&node| stage.sim.node(node).id() == id).unwrap();
    let naming = |incident: &Incident| match *incident {
        Incident::Crybaby { subscriber, .. } => Some(("crybaby", place(subscriber))),
        Incident::Laggard { subscriber, .. } => Some(("laggard", place(subscriber))),
        _ => None,
    };
    stage.sim.incidents(stage.publisher).iter().filter_map(naming).collect()
}

/// What the faster and the slower of two readers have had after a second.
fn race(pace: Pace) -> (Stage, [u64; 2]) {
    let config = Config { pace, memory: 4 << 20, ..Config::default() };
    let mut stage = Stage::new(config, &[reading_in(100), reading_in(1000)]);
    stage.publish(20_000, FULL);
    stage.sim.run_for(seconds(1));
    let delivered = [0, 1].map(|subscriber| stage.stream(subscriber).delivered);
    println!("{pace:?}: {delivered:?} of {}", stage.sim.published(stage.topic));
    (stage, delivered)
}

#[test]
fn fastest_follows_the_fastest_and_the_other_is_told_what_it_lost() {
    let (mut stage, [fast, slow]) = race(Pace::Fastest);
    let (held, _) = race(Pace::Slowest);
    let published = [&stage, &held].map(|stage| stage.sim.published(stage.topic));
    assert!(published[0] < 20_000 && published[0] > 2 * published[1] && fast > 5 * slow);
    stage.sim.run_until_caught_up();
    assert_eq!(stage.stream(0).delivered, 20_000);
    assert!(stage.stream(1).lost() > 0);
    assert!(!named(&stage).contains(&("laggard", 0)));
}

#[test]
fn fastest_follows_the_faster_of_a_local_and_a_remote_subscriber_and_no_more() {
    for fast in 0..2 {
        let readers = [0, 1].map(|index| reading_in(if index == fast { 100 } else { 1000 }));
        let config = Config { pace: Pace::Fastest, memory: 16 << 20, ..Config::default() };
        // The one with the deeper buffer is the faster until that is full, so neither's is deep.
        let memory = |index| if index == 0 { config.memory } else { 1 << 20 };
        let machine = |index| placed(&Config { memory: memory(index), ..config.clone() }, index);
        let mut stage = Stage::cast(Sim::new(1), machine, &readers);
        stage.publish(20_000, FULL);
        stage.sim.run_for(millis(300));
        assert!(stage.sim.published(stage.topic) < 20_000);
        assert!(stage.stream(fast).delivered > 2900);
        stage.sim.run_until_caught_up();
        assert!(stage.stream(fast).lost() == 0 && stage.stream(1 - fast).lost() > 0);
    }
}

#[test]
fn a_stalled_subscriber_is_left_behind_is_told_and_rejoins() {
    let config = Config { max_stall: Some(millis(200)), ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::PROMPT; 2]);
    stage.sim.pause(stage.nodes[1], seconds(1));
    stage.publish(2000, FULL);
    stage.sim.run_for(millis(190));
    assert!(stage.stream(0).delivered < 200);
    stage.sim.run_for(millis(100));
    assert_eq!((stage.stream(0).delivered, stage.stats(1).left_behind), (2000, 1));
    let cause = LeftBehindCause::Stalled;
    let (subscriber, address) = (stage.stats(1).id, stage.stats(1).address);
    assert_eq!(
        stage.sim.incidents(stage.publisher)[0],
        Incident::LeftBehind { subscriber, address, cause }
    );

    stage.sim.run_until_caught_up();
    let publisher = stage.sim.node(stage.publisher).id();
    assert_eq!(stage.sim.incidents(stage.nodes[1]), [Incident::Rejoining { publisher }]);
    let before = stage.stream(1).delivered;
    stage.publish(10, FULL);
    stage.sim.run_until_caught_up();
    assert_eq!((stage.stream(1).delivered, stage.stream(1).lost()), (before + 10, 2000 - before));
}

#[test]
fn a_crybaby_is_named_once() {
    for pace in [Pace::Slowest, Pace::Fastest, Pace::Source] {
        let mut stage = Stage::new(Config { pace, ..Config::default() }, &[Reader::PROMPT; 3]);
        stage.set_loss(0, 0.01);
        stage.set_loss(1, 0.3);
        stage.publish_steadily(2000, millis(1));
        assert_eq!(named(&stage), [("crybaby", 1)]);
        assert!(stage.stats(1).naks > 10 * stage.stats(0).naks && stage.stats(2).naks == 0);
    }
}

#[test]
fn a_few_losses_in_one_long_burst_make_no_crybaby() {
    let config = Config { pace: Pace::Source, socket_buffer: 8 << 20, ..Config::default() };
    let mut stage = Stage::new(config, &[Reader::PROMPT; 2]);
    // The whole burst has left before the first request arrives.
    stage.sim.set_link(stage.nodes[0], Weather { delay: millis(2), ..Weather::losing(0.03) });
    stage.publish(2000, FULL);
    stage.sim.run_for(seconds(1));
    assert!(stage.stats(0).repair_packets > 40);
    assert_eq!(named(&stage), []);
}

#[test]
fn a_laggard_is_named_once() {
    let mut stage =
        Stage::new(Config::default(), &[Reader::PROMPT, reading_in(1000), reading_in(10)]);
    stage.publish(20_000, FULL);
    stage.sim.run_for(seconds(2));
    assert_eq!(named(&stage), [("laggard", 1)]);
    let [healthy, laggard] = [0, 1].map(|subscriber| stage.stats(subscriber));
    println!("{healthy:?}\n{laggard:?}");
    assert!(laggard.held_back > millis(1800) && healthy.held_back < millis(100));
}

#[test]
fn nobody_is_named_in_a_group_that_fares_alike() {
    let shared = Weather { shared_loss: 0.2, ..Weather::default() };
    for weather in [Weather::default(), Weather::losing(0.01), Weather::losing(0.2), shared] {
        let mut stage = Stage::with_subscribers(3);
        stage.sim.set_weather(weather);
        stage.publish_steadily(1000, millis(1));
        // Flat out, the publisher always waits for somebody.
        stage.sim.set_weather(Weather { delay: millis(5), ..weather });
        stage.publish(20_000, FULL);
        stage.sim.run_for(seconds(2));
        assert_eq!(named(&stage), [], "{weather:?}");
    }
}
