//! What one subscriber, topic or publisher must not do to another.

use std::time::Duration;

use fanwire_proto::{Config, Notice, Transport};
use fanwire_sim::{
    Bottleneck, Consumer, NetworkConditions, Sim, SubscriptionKey, TopicKey, micros, millis,
    seconds,
};

use crate::fixture::{
    FULL, Fixture, MEGABIT, SHORT_QUEUE, delivered_and_lost, on_every_path, placed, reported,
    using, with_flow,
};

/// The longest that another subscriber or topic may delay a message.
const BRIEFLY: Duration = millis(100);

/// More than a subscriber's credit, a ring's window and a lane's unsent packets together.
const BULK: [usize; 120] = [65_536; 120];

/// Publishes on `topic` every 10 ms for a second. Returns the longest time for which the stream
/// stood still while a message was due, whether or not the publisher had taken it.
fn longest_wait(sim: &mut Sim, (key, topic): (SubscriptionKey, TopicKey), len: usize) -> Duration {
    let next = |sim: &Sim| sim.stream(key, topic).expect("the stream has not started").next;
    let (first, began, mut longest) = (next(sim), sim.elapsed(), Duration::ZERO);
    for tick in 0..1000 {
        if tick % 10 == 0 {
            sim.publish(topic, [len]);
        }
        sim.run_for(millis(1));
        let oldest_due = began + millis(10 * (next(sim) - first));
        longest = longest.max(sim.elapsed().saturating_sub(oldest_due));
    }
    assert_eq!(delivered_and_lost(sim, key, topic).1, 0);
    println!("  the longest wait was {longest:?}");
    longest
}

fn first_stream(fixture: &Fixture) -> (SubscriptionKey, TopicKey) {
    (fixture.subscriptions[0], fixture.topic)
}

fn left_behind(fixture: &Fixture) -> usize {
    reported!(fixture.sim, fixture.publisher, Notice::LeftBehind { .. })
}

#[test]
fn a_killed_subscriber_delays_the_others_only_briefly() {
    on_every_path(|config| {
        // Each subscriber in turn, since one of them leads the token ring.
        for victim in 0..3 {
            let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT; 3]);
            fixture.sim.faults().crash(fixture.nodes[victim]);
            let healthy = (fixture.subscriptions[(victim + 1) % 3], fixture.topic);
            assert!(longest_wait(&mut fixture.sim, healthy, 80_000) <= BRIEFLY);
            fixture.sim.finish();
        }
    });
}

#[test]
fn a_stopped_subscriber_delays_the_others_only_briefly_and_loses_nothing() {
    on_every_path(|config| {
        for (stopped, pauses) in [(0, true), (1, true), (2, true), (0, false), (1, false)] {
            let mut fixture = Fixture::over(config.clone(), &[SHORT_QUEUE; 3]);
            match pauses {
                true => fixture.sim.faults().pause(fixture.nodes[stopped], millis(700)),
                false => {
                    fixture.sim.faults().stop_polling(fixture.subscriptions[stopped], millis(700))
                }
            }
            let healthy = (fixture.subscriptions[(stopped + 1) % 3], fixture.topic);
            assert!(longest_wait(&mut fixture.sim, healthy, 80_000) <= BRIEFLY);
            fixture.sim.run_until_caught_up();
            assert_eq!((fixture.stream(stopped).delivered, left_behind(&fixture)), (100, 0));
            fixture.sim.finish();
        }
    });
}

#[test]
fn only_a_full_backlog_holds_the_publisher_back_and_it_bounds_the_memory() {
    const BACKLOG: usize = 8 << 20;
    on_every_path(|config| {
        let config = Config { backlog: BACKLOG, ..config };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
        fixture.publish(400, 50_000);
        fixture.sim.run_for(millis(900));
        let passed = fixture.stream(0).delivered as usize * 50_000;
        let peak = fixture.sim.call(fixture.publisher, |node| node.take_memory_peak());
        println!("  {passed} bytes passed, and the publisher used {peak}");
        assert!((BACKLOG / 2..=BACKLOG).contains(&passed) && peak <= BACKLOG + (1 << 20));
        fixture.sim.run_until_caught_up();
        assert_eq!([0, 1].map(|index| fixture.stream(index).delivered), [400; 2]);
        assert_eq!(left_behind(&fixture), 0);
    });
}

#[test]
fn a_subscriber_that_is_slow_but_moving_sets_the_pace() {
    on_every_path(|config| {
        let slow = Consumer { time_per_delivery: millis(10), ..SHORT_QUEUE };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT, slow]);
        fixture.publish(400, 65_536);
        fixture.sim.run_for(seconds(1));
        let [prompt, slow] = [0, 1].map(|index| fixture.stream(index).delivered);
        assert!(slow >= 100 && prompt < slow + BULK.len() as u64, "{prompt} and {slow}");
    });
}

#[test]
fn a_killed_responder_fails_no_request() {
    on_every_path(|config| {
        for victim in 0..2 {
            let mut sim = Sim::new(1);
            let [asker, responders @ ..] = [0, 1, 2].map(|index| sim.start(placed(&config, index)));
            responders.iter().for_each(|&node| sim.app(node).respond("q"));
            let first = sim.app(asker).ask("q", 10, seconds(5));
            sim.await_results(first);
            sim.run_for(millis(500));
            sim.faults().crash(responders[victim]);
            let healthy = sim.node(responders[1 - victim]).id();
            let ask = |_| {
                sim.run_for(millis(5));
                sim.app(asker).ask("q", 20_000, millis(250))
            };
            for request in (0..300).map(ask).collect::<Vec<_>>() {
                let results = sim.await_results(request);
                assert_eq!(results.from, [healthy], "{results:?}");
            }
        }
    });
}

#[test]
fn a_large_message_delays_another_subscription_only_briefly() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT; 2]);
        let bulk = fixture.add_stream("bulk", &config.topic_policy(), (1, Consumer::PROMPT));
        let bottleneck = Some(Bottleneck { bits_per_second: 100 * MEGABIT, queue: 400 });
        let conditions = NetworkConditions { bottleneck, ..NetworkConditions::default() };
        fixture.sim.faults().set_conditions_to(fixture.nodes[1], conditions);
        fixture.sim.publish(bulk.1, [20 << 20]);
        let ticks = (fixture.subscriptions[1], fixture.topic);
        assert!(longest_wait(&mut fixture.sim, ticks, 200) <= BRIEFLY);
        fixture.sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&fixture.sim, bulk.0, bulk.1), (1, 0));
    });
}

#[test]
fn an_unread_subscription_delays_another_on_its_node_only_briefly() {
    on_every_path(|config| {
        for (max_lanes, name) in [(32, "bulk"), (1, "bulk"), (32, "t")] {
            let config = Config { max_lanes, ..config.clone() };
            let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT]);
            let (unread, topic) =
                fixture.add_stream(name, &config.topic_policy(), (0, SHORT_QUEUE));
            fixture.sim.faults().stop_polling(unread, seconds(2));
            if topic != fixture.topic {
                fixture.sim.publish(topic, BULK);
            }
            let ticks = first_stream(&fixture);
            assert!(longest_wait(&mut fixture.sim, ticks, 20_000) <= BRIEFLY);
            fixture.sim.run_until_caught_up();
            assert_eq!(delivered_and_lost(&fixture.sim, unread, topic).1, 0);
        }
    });
}

#[test]
fn an_unread_subscription_with_a_full_backlog_holds_back_only_its_own_topics() {
    on_every_path(|config| {
        for max_lanes in [32, 1] {
            let config = Config { max_lanes, backlog: 1 << 20, ..config.clone() };
            let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT; 2]);
            let (unread, bulk) =
                fixture.add_stream("bulk", &config.topic_policy(), (1, SHORT_QUEUE));
            fixture.sim.faults().stop_polling(unread, seconds(2));
            // Unlike the messages of `publish`, a feed that waits keeps no other topic waiting.
            fixture.sim.feed(bulk, 400, 65_536);
            let ticks = (fixture.subscriptions[1], fixture.topic);
            assert!(longest_wait(&mut fixture.sim, ticks, 200) <= BRIEFLY);
            assert!(fixture.sim.published(bulk) < 400);
            fixture.sim.run_until_caught_up();
            assert_eq!(delivered_and_lost(&fixture.sim, unread, bulk), (400, 0));
        }
    });
}

#[test]
fn a_slow_subscription_does_not_delay_the_other_topics_of_a_shared_lane() {
    on_every_path(|config| {
        let config = Config { max_lanes: 1, ..config };
        let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT; 2]);
        let slow = Consumer { time_per_delivery: millis(10), ..SHORT_QUEUE };
        let (slow, bulk) = fixture.add_stream("bulk", &config.topic_policy(), (1, slow));
        fixture.sim.feed(bulk, 300, 65_536);
        let ticks = (fixture.subscriptions[1], fixture.topic);
        assert!(longest_wait(&mut fixture.sim, ticks, 200) <= BRIEFLY);
        fixture.sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&fixture.sim, slow, bulk), (300, 0));
    });
}

#[test]
fn busy_publishers_get_equal_shares_of_a_slow_subscriber() {
    on_every_path(|config| {
        let mut sim = Sim::new(1);
        let node = sim.start(placed(&config, 0));
        let slow = Consumer { time_per_delivery: millis(10), ..SHORT_QUEUE };
        let subscription = sim.subscribe_as(node, &["t"], slow);
        let publishers = [1, 2, 3, 4].map(|index| sim.start(placed(&config, index)));
        let topics = publishers.map(|node| sim.topic(node, "t"));
        topics.iter().for_each(|&topic| sim.wait_for_subscribers(topic, 1));
        topics.iter().for_each(|&topic| sim.publish(topic, [20_000; 300]));
        sim.run_for(seconds(2));
        let shares = topics.map(|topic| delivered_and_lost(&sim, subscription, topic).0);
        println!("  the shares were {shares:?}");
        assert!(shares.iter().all(|share| (45..=57).contains(share)), "{shares:?}");
    });
}

#[test]
fn a_new_topic_for_each_message_meets_the_same_back_pressure_as_one_topic() {
    on_every_path(|config| {
        let [one, many] = [false, true].map(|is_each_new| {
            let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT; 2]);
            let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
            let slow = Consumer { time_per_delivery: millis(20), ..SHORT_QUEUE };
            sim.subscribe_as(fixture.nodes[1], &["o.*"], slow);
            let mut topic = sim.topic(publisher, "o.0");
            sim.wait_for_subscribers(topic, 1);
            let is_taken = |number| {
                if is_each_new {
                    topic = sim.topic(publisher, &format!("o.{number}"));
                }
                let before = sim.published(topic);
                sim.publish(topic, [16_000]);
                sim.run_until(millis(1), |sim| sim.published(topic) > before)
            };
            (1..2000).map(is_taken).take_while(|&is_taken| is_taken).count()
        });
        println!("  one topic took {one} messages, and new topics took {many}");
        assert!(one < 1000 && many <= one + one / 10, "{one} and {many}");
    });
}

#[test]
fn a_publisher_that_can_wait_leaves_a_live_subscriber_behind_only_to_free_another() {
    on_every_path(|config| {
        let config = Config { waits_for_sole_subscriber: true, backlog: 1 << 20, ..config };
        for subscribers in [1, 2] {
            let mut fixture = Fixture::over(config.clone(), &vec![SHORT_QUEUE; subscribers]);
            fixture.sim.faults().stop_polling(fixture.subscriptions[0], seconds(13));
            fixture.sim.publish(fixture.topic, BULK);
            fixture.sim.run_for(seconds(12));
            assert!(subscribers == 1 || fixture.stream(1).delivered == BULK.len() as u64);
            fixture.sim.run_until_caught_up();
            assert_eq!(fixture.stream(0).lost() > 0, subscribers == 2);
        }
    });
}

#[test]
fn two_nodes_that_each_publish_twenty_megabytes_before_reading_lose_nothing() {
    on_every_path(|config| {
        let mut sim = Sim::new(1);
        let nodes = [0, 2].map(|index| sim.start(placed(&config, index)));
        let streams = [(0, "there"), (1, "back")].map(|(from, name)| {
            (sim.subscribe_as(nodes[1 - from], &[name], SHORT_QUEUE), sim.topic(nodes[from], name))
        });
        for (key, topic) in streams {
            sim.wait_for_subscribers(topic, 1);
            sim.faults().stop_polling(key, seconds(60));
        }
        streams.iter().for_each(|&(_, topic)| sim.publish(topic, [100_000; 200]));
        let are_published = |sim: &Sim| streams.iter().all(|it| sim.published(it.1) == 200);
        assert!(sim.run_until(seconds(1), are_published));
        sim.faults().heal();
        sim.run_until_caught_up();
        assert_eq!(streams.map(|(key, topic)| delivered_and_lost(&sim, key, topic)), [(200, 0); 2]);
    });
}

#[test]
fn a_subscriber_that_catches_up_does_not_set_the_pace() {
    let config = Config { transport: Some(Transport::Multicast), ..Config::default() };
    let steady = Consumer { time_per_delivery: micros(500), ..SHORT_QUEUE };
    let mut fixture = Fixture::over(config, &[Consumer::PROMPT, steady]);
    fixture.sim.faults().pause(fixture.nodes[1], millis(500));
    fixture.publish(3000, FULL);
    fixture.sim.run_for(millis(400));
    let ticks = first_stream(&fixture);
    assert!(longest_wait(&mut fixture.sim, ticks, FULL) <= millis(2));
    assert!((1000..3000).contains(&fixture.stream(1).delivered), "it is not catching up");
    fixture.sim.finish();
    assert_eq!(fixture.stream(1).lost(), 0);
}

#[test]
fn a_slow_subscription_keeps_no_other_of_its_node_at_a_barrier() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT]);
        let slow = Consumer { time_per_delivery: millis(20), ..SHORT_QUEUE };
        let (slow, bulk) = fixture.add_stream("bulk", &config.topic_policy(), (0, slow));
        fixture.sim.feed(bulk, 200, 65_536);
        fixture.sim.run_for(millis(100));
        let ticks = first_stream(&fixture);
        for subscription in [slow, ticks.0] {
            fixture.sim.subscription(subscription).add_patterns(&["other"]);
            fixture.sim.run_for(millis(5));
        }
        assert!(longest_wait(&mut fixture.sim, ticks, 200) <= BRIEFLY);
        assert!(fixture.sim.published(bulk) < 200);
        fixture.sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&fixture.sim, slow, bulk), (200, 0));
    });
}

#[test]
fn a_barrier_that_waits_for_a_limited_order_group_delays_no_other() {
    on_every_path(|config| {
        let config = Config { topics_per_barrier: 1, ..config };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT]);
        let limited = with_flow(|flow| flow.data_limit = Some(MEGABIT));
        let (viewer, frames) = fixture.add_stream("frames", &limited, (0, Consumer::PROMPT));
        fixture.sim.publish(frames, [200_000]);
        fixture.sim.run_for(millis(10));
        // The first change stops both groups, and the second one lies behind it.
        let commands = first_stream(&fixture);
        fixture.sim.subscription(viewer).add_patterns(&["*"]);
        fixture.sim.run_for(millis(5));
        fixture.sim.subscription(commands.0).add_patterns(&["other"]);
        fixture.sim.run_for(millis(5));
        assert_eq!(fixture.sim.subscribers(commands.1), 2);
        assert!(longest_wait(&mut fixture.sim, commands, 200) <= BRIEFLY);
        assert!(longest_wait(&mut fixture.sim, (viewer, commands.1), 200) <= BRIEFLY);
        fixture.sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(&fixture.sim, viewer, frames), (1, 0));
    });
}

#[test]
fn a_lane_that_was_left_goes_on_while_another_order_group_delays_the_barrier() {
    on_every_path(|config| {
        let config = Config { backlog: 0, ..config };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let limited = with_flow(|flow| flow.data_limit = Some(MEGABIT));
        let (viewer, frames) = fixture.add_stream("frames", &limited, (0, Consumer::PROMPT));
        fixture.sim.publish(frames, [200_000]);
        fixture.sim.run_for(millis(10));
        fixture.sim.subscription(viewer).add_patterns(&["other"]);
        fixture.publish(10, FULL);
        fixture.sim.run_for(millis(1));
        fixture.sim.subscription(fixture.subscriptions[0]).remove_patterns(&["t"]);
        let staying = (fixture.subscriptions[1], fixture.topic);
        assert!(longest_wait(&mut fixture.sim, staying, 200_000) <= BRIEFLY);
        assert_eq!(left_behind(&fixture), 0);
        fixture.sim.finish();
    });
}

#[test]
fn a_node_that_answers_is_not_set_aside_though_its_lane_is_full() {
    on_every_path(|config| {
        for busy_for in 100..110 {
            let config = Config { backlog: 1 << 20, ..config.clone() };
            let mut fixture = Fixture::over(config, &[SHORT_QUEUE]);
            fixture.publish_steadily(busy_for * 5, millis(1));
            fixture.sim.faults().stop_polling(fixture.subscriptions[0], millis(300));
            fixture.sim.publish(fixture.topic, BULK);
            fixture.sim.run_until_caught_up();
            assert_eq!(fixture.sent().subscribers_set_aside, 0);
        }
    });
}

#[test]
fn a_closing_publisher_waits_for_a_subscriber_that_is_set_aside() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT]);
        fixture.sim.faults().pause(fixture.nodes[0], seconds(1));
        fixture.publish(400, 65_536);
        fixture.sim.run_for(millis(500));
        assert_eq!(fixture.sim.published(fixture.topic), 400);
        fixture.sim.close(fixture.publisher);
        fixture.sim.run_for(millis(400));
        assert_eq!(fixture.sim.call(fixture.publisher, |node| node.closed().map(<[_]>::len)), None);
        fixture.sim.finish();
        assert_eq!(fixture.stream(0).delivered, 400);
    });
}

#[test]
fn max_stall_counts_from_when_an_unread_subscriptions_backlog_is_full() {
    on_every_path(|config| {
        for max_lanes in [32, 1] {
            let config = Config {
                max_lanes,
                max_stall: Some(millis(500)),
                backlog: 1 << 20,
                ..config.clone()
            };
            let mut fixture = Fixture::over(config.clone(), &[SHORT_QUEUE, Consumer::PROMPT]);
            fixture.add_stream("other", &config.topic_policy(), (1, Consumer::PROMPT));
            // The backlog fills after about 550 ms.
            fixture.sim.faults().stop_polling(fixture.subscriptions[0], millis(900));
            fixture.publish_steadily(1000, millis(1));
            fixture.sim.run_until_caught_up();
            assert_eq!((fixture.stream(0).delivered, left_behind(&fixture)), (1000, 0));
        }
    });
}

/// A ring is read a part at a time, so the size of the burst decides which read finds the barrier.
#[test]
fn an_order_group_goes_on_when_another_has_read_its_ring_up_to_the_barrier() {
    let bursts = (32..400).step_by(16);
    for (burst, head_start) in bursts.flat_map(|it| [1, 10, 20, 30, 50].map(|us| (it, us))) {
        let mut fixture = Fixture::over(using(Transport::Shm), &[Consumer::PROMPT]);
        let limited = with_flow(|flow| flow.data_limit = Some(MEGABIT));
        let (viewer, _) = fixture.add_stream("frames", &limited, (0, Consumer::PROMPT));
        // The subscriber wakes to the burst and to the barrier behind it at once.
        fixture.sim.subscription(viewer).add_patterns(&["t"]);
        fixture.sim.run_for(micros(head_start));
        fixture.sim.faults().pause(fixture.nodes[0], millis(5));
        fixture.publish(burst, 1000);
        fixture.sim.run_for(millis(20));
        assert_eq!(fixture.sim.subscribers(fixture.topic), 2, "after {burst} messages");
        fixture.sim.finish();
    }
}
