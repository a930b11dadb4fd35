//! What holds on every transport. Under `auto`, the first subscriber is on the publisher's host.

use std::time::Duration;

use fanwire_proto::{Config, EndReason, LeftBehindCause, Notice, Pace, Transport};
use fanwire_sim::{
    Bottleneck, Consumer, NetworkConditions, NodeSpec, Sim, micros, millis, seconds,
};

use crate::fixture::{FULL, Fixture, MEGABIT, SHORT_QUEUE, delivered_and_lost, placed, reported};

macro_rules! on_every_transport {
    ($($scenario:ident,)+) => {
        $(mod $scenario {
            on_every_transport!($scenario: multicast, Some(super::Transport::Multicast));
            on_every_transport!($scenario: unicast, Some(super::Transport::Unicast));
            on_every_transport!($scenario: tcp, Some(super::Transport::Tcp));
            on_every_transport!($scenario: shm, Some(super::Transport::Shm));
            on_every_transport!($scenario: auto, None);
        })+
    };
    ($scenario:ident: $name:ident, $transport:expr) => {
        #[test]
        fn $name() {
            super::$scenario(super::Config { transport: $transport, ..super::small() });
        }
    };
}

on_every_transport! {
    messages_of_all_sizes_arrive_exactly_and_the_expected_way,
    a_late_subscriber_starts_where_it_joined,
    slowest_waits_for_a_stopped_subscriber,
    other_paces_go_on_at_their_rate_and_tell_it_what_it_lost,
    a_stalled_subscriber_is_left_behind_and_rejoins,
    under_every_overload_delivered_and_lost_add_up_to_published,
    a_publisher_that_was_given_up_for_dead_waits_for_its_subscribers,
    closing_delivers_all_and_ends_the_stream,
    closing_counts_a_subscriber_that_was_overrun_just_before,
    a_crashed_publishers_stream_ends_in_time,
    a_crashed_subscriber_is_dropped_in_time,
}

/// A lane or a ring keeps 2 MiB.
fn small() -> Config {
    Config { memory: 16 << 20, ..Config::default() }
}

/// More messages than a lane or a ring keeps.
const MANY: usize = 3000;

fn pair(config: &Config) -> Fixture {
    Fixture::over(config.clone(), &[Consumer::PROMPT; 2])
}

fn is_local(fixture: &Fixture, subscriber: usize) -> bool {
    fixture.sim.spec(fixture.nodes[subscriber]).place().host
        == fixture.sim.spec(fixture.publisher).place().host
}

fn messages_of_all_sizes_arrive_exactly_and_the_expected_way(config: Config) {
    let mut fixture = pair(&config);
    fixture.sim.faults().set_conditions(NetworkConditions {
        reordering: 0.02,
        ..NetworkConditions::with_loss(0.02)
    });
    let lengths = [0, 1, 127, 128, 1400, 1500, 8192, 32_767, 32_768, 65_536, 6_000_000, 0, 10];
    fixture.sim.publish(fixture.topic, lengths);
    fixture.sim.run_until_caught_up();
    for (subscriber, usual) in [Transport::Shm, Transport::Multicast].into_iter().enumerate() {
        let mut by_transport = [0; 4];
        by_transport[config.transport.unwrap_or(usual) as usize - 1] = lengths.len() as u64;
        assert_eq!(fixture.by_transport(subscriber), by_transport);
    }
    fixture.sim.finish();
}

fn a_late_subscriber_starts_where_it_joined(config: Config) {
    let mut fixture = Fixture::over(config.clone(), &[]);
    for index in 0..2 {
        fixture.publish_steadily(100, micros(100));
        let node = fixture.sim.start(placed(&config, index + 1));
        fixture.subscriptions.push(fixture.sim.subscribe(node, &["t"]));
        fixture.sim.wait_for_subscribers(fixture.topic, usize::from(index) + 1);
    }
    fixture.publish(50, FULL);
    fixture.sim.run_until_caught_up();
    let stays = [0, 1].map(|index| (fixture.stream(index).start, fixture.stream(index).delivered));
    assert_eq!(stays, [(101, 150), (201, 50)]);
    fixture.sim.finish();
}

fn slowest_waits_for_a_stopped_subscriber(config: Config) {
    for stopped in 0..2 {
        let mut fixture = pair(&config);
        fixture.sim.faults().pause(fixture.nodes[stopped], seconds(1));
        fixture.publish(2 * MANY, FULL);
        fixture.sim.run_for(millis(990));
        assert!(fixture.stream(1 - stopped).delivered < MANY as u64);
        fixture.sim.run_until_caught_up();
        assert_eq!([0, 1].map(|index| fixture.stream(index).delivered), [2 * MANY as u64; 2]);
        assert_eq!(fixture.sent().subscribers_left_behind, 0);
    }
}

fn other_paces_go_on_at_their_rate_and_tell_it_what_it_lost(config: Config) {
    for (pace, stopped) in
        [(Pace::Source, 0), (Pace::Source, 1), (Pace::Fastest, 0), (Pace::Fastest, 1)]
    {
        let mut fixture = pair(&Config { pace, ..config.clone() });
        fixture.sim.faults().pause(fixture.nodes[stopped], seconds(1));
        fixture.publish_steadily(MANY, micros(100));
        let other = fixture.stream(1 - stopped);
        assert_eq!(other.delivered, MANY as u64, "{pace:?}, with {stopped} stopped");
        assert!(other.longest_delay < micros(100));
        fixture.sim.run_until_caught_up();
        assert!(fixture.stream(stopped).lost() > 0);
        fixture.sim.finish();
        assert_eq!(fixture.sent().subscribers_left_behind, 1);
    }
}

fn a_stalled_subscriber_is_left_behind_and_rejoins(config: Config) {
    for stopped in 0..2 {
        let mut fixture = pair(&Config { max_stall: Some(millis(200)), ..config.clone() });
        fixture.sim.faults().pause(fixture.nodes[stopped], seconds(1));
        fixture.publish(MANY, FULL);
        fixture.sim.run_for(millis(190));
        assert!(fixture.stream(1 - stopped).delivered < MANY as u64);
        fixture.sim.run_for(millis(110));
        assert_eq!(fixture.stream(1 - stopped).delivered, MANY as u64);
        let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
        assert_eq!(
            reported!(sim, publisher, Notice::LeftBehind { cause: LeftBehindCause::Stalled, .. }),
            1
        );
        sim.run_until_caught_up();
        assert_eq!(reported!(sim, fixture.nodes[stopped], Notice::Rejoining { .. }), 1);
        assert!(fixture.stream(stopped).lost() > 0);
        fixture.sim.finish();
    }
}

#[derive(Clone, Copy, Debug)]
enum Overload {
    StoppedProcess,
    UnreadQueue,
    SlowConsumer,
    NarrowLink,
    RepairBudget,
}

/// Two publishers, each with a busy topic and one that falls quiet in the middle of the overload.
fn under_every_overload_delivered_and_lost_add_up_to_published(config: Config) {
    use Overload::*;
    let has_datagrams = matches!(config.transport, Some(Transport::Multicast | Transport::Unicast));
    let overloads = [StoppedProcess, UnreadQueue, SlowConsumer, NarrowLink, RepairBudget];
    let config = Config { pace: Pace::Source, memory: 4 << 20, repair_limit: MEGABIT, ..config };
    for &overload in &overloads[..if has_datagrams { 5 } else { 3 }] {
        let mut sim = Sim::new(1);
        let [first, node, second] = [0, 1, 2].map(|index| sim.start(placed(&config, index)));
        let topics =
            [first, second].map(|from| ["busy", "quiet"].map(|name| sim.topic(from, name)));
        let time_per_delivery =
            if let SlowConsumer = overload { millis(2) } else { Duration::ZERO };
        let key = sim.subscribe_as(
            node,
            &["*"],
            Consumer { time_per_delivery, passive: true, ..SHORT_QUEUE },
        );
        sim.run_for(millis(100));
        let bottleneck = Some(Bottleneck { bits_per_second: 10 * MEGABIT, queue: 8 });
        match overload {
            StoppedProcess => sim.faults().pause(node, seconds(1)),
            UnreadQueue => sim.faults().stop_polling(key, seconds(1)),
            SlowConsumer => {}
            NarrowLink => sim.faults().set_conditions_to(
                node,
                NetworkConditions { bottleneck, ..NetworkConditions::default() },
            ),
            RepairBudget => sim.faults().set_conditions_to(node, NetworkConditions::with_loss(0.3)),
        }
        for step in 0..MANY {
            for [busy, quiet] in topics {
                sim.publish(busy, [FULL]);
                sim.publish(quiet, (step == MANY / 10).then_some(10));
            }
            sim.run_for(micros(100));
        }
        sim.run_until_caught_up();
        for [busy, quiet] in topics {
            let [busy, quiet] = [busy, quiet].map(|topic| delivered_and_lost(&sim, key, topic));
            assert_eq!((busy.0 + busy.1, quiet.0 + quiet.1), (MANY as u64, 1), "{overload:?}");
            assert!(busy.1 > 0, "{overload:?} was no overload");
        }
    }
}

fn a_publisher_that_was_given_up_for_dead_waits_for_its_subscribers(config: Config) {
    let mut fixture = pair(&config);
    fixture.sim.faults().pause(fixture.publisher, seconds(7));
    fixture.publish(MANY, FULL);
    fixture.sim.run_for(seconds(7));
    fixture.sim.run_until_caught_up();
    for stream in [0, 1].map(|index| fixture.stream(index)) {
        assert_eq!((stream.timeouts, stream.delivered), (1, MANY as u64));
    }
    fixture.sim.finish();
}

fn closing_delivers_all_and_ends_the_stream(config: Config) {
    let mut fixture = pair(&config);
    fixture.sim.faults().set_conditions(NetworkConditions::with_loss(0.02));
    fixture.publish(200, FULL);
    fixture.sim.close(fixture.publisher);
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
    fixture.sim.run_until_caught_up();
    for stream in [0, 1].map(|index| fixture.stream(index)) {
        assert_eq!((stream.delivered, stream.ended), (200, Some(EndReason::Closed)));
    }
    fixture.sim.finish();
}

/// The subscriber finds the loss, the rest and the end all waiting, and so never reports on the
/// lane itself.
fn closing_counts_a_subscriber_that_was_overrun_just_before(config: Config) {
    let config = Config { pace: Pace::Source, ..config };
    let spec = |index| NodeSpec { ring_memory: 0, link_buffer: 8 << 10, ..placed(&config, index) };
    for count in [150, MANY] {
        let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT]);
        fixture.sim.faults().pause(fixture.nodes[0], seconds(2));
        fixture.publish_steadily(count, micros(100));
        fixture.sim.run_for(millis(1200));
        fixture.sim.close(fixture.publisher);
        assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
        fixture.sim.finish();
        let has_lost = fixture.stream(0).lost() > 0;
        assert!(has_lost || count < MANY);
        assert_eq!(fixture.sent().subscribers_left_behind, u64::from(has_lost));
    }
}

/// The end of a local link is noticed at once, and otherwise silence is, after `node-timeout`.
fn time_to_notice(fixture: &Fixture, subscriber: usize) -> Duration {
    if is_local(fixture, subscriber) {
        millis(1)
    } else {
        Config::default().node_timeout + millis(1)
    }
}

fn a_crashed_publishers_stream_ends_in_time(config: Config) {
    let mut fixture = pair(&config);
    fixture.publish_steadily(100, micros(100));
    fixture.sim.faults().crash(fixture.publisher);
    for subscriber in 0..2 {
        fixture.sim.run_for(time_to_notice(&fixture, subscriber));
        let stream = fixture.stream(subscriber);
        assert_eq!((stream.delivered, stream.ended), (100, Some(EndReason::Timeout)));
    }
    fixture.sim.finish();
}

fn a_crashed_subscriber_is_dropped_in_time(config: Config) {
    for crashed in 0..2 {
        let mut fixture = pair(&config);
        fixture.publish(MANY, FULL);
        fixture.sim.run_for(micros(30));
        fixture.sim.faults().crash(fixture.nodes[crashed]);
        fixture.sim.run_for(time_to_notice(&fixture, crashed) + micros(100));
        assert_eq!(fixture.sim.subscribers(fixture.topic), 1);
        let hung_up = reported!(
            fixture.sim,
            fixture.publisher,
            Notice::LeftBehind { cause: LeftBehindCause::HungUp, .. }
        );
        assert_eq!(hung_up, usize::from(is_local(&fixture, crashed)));
        fixture.sim.finish();
        assert_eq!(fixture.stream(1 - crashed).lost(), 0);
    }
}
