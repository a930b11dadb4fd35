//! Topics of one node under different policies.

use std::time::Duration;

use fanwire_proto::{Config, Pace, TopicPolicy, TrafficClass, Transport};
use fanwire_sim::{Consumer, NetworkConditions, NodeSpec, Sim, millis, seconds};

use crate::fixture::{
    FULL, Fixture, MEGABIT, SHORT_QUEUE, delivered_and_lost, on_every_path, placed, using,
    with_flow,
};

/// A lane or a ring keeps 2 MiB, and nothing is kept for a subscriber that has stopped.
fn without_backlog(config: Config) -> Config {
    Config { memory: 16 << 20, backlog: 0, ..config }
}

/// More than a lane or a ring of that size keeps.
const BULK: [usize; 120] = [50_000; 120];

#[test]
fn one_node_serves_lossless_orders_and_source_paced_quotes() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(without_backlog(config), &[Consumer::PROMPT; 2]);
        let policy = with_flow(|flow| flow.pace = Pace::Source);
        let [(prompt, quotes), (stopped, _)] =
            [0, 1].map(|index| fixture.add_stream("quotes", &policy, (index, Consumer::PROMPT)));
        fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
        fixture.sim.feed(fixture.topic, 100, 50_000);
        for len in BULK {
            fixture.sim.publish(quotes, [len]);
            fixture.sim.run_for(millis(1));
        }
        assert_eq!(delivered_and_lost(&fixture.sim, prompt, quotes), (120, 0));
        assert!(fixture.sim.published(fixture.topic) < 100);
        fixture.sim.run_until_caught_up();
        assert!(delivered_and_lost(&fixture.sim, stopped, quotes).1 > 0);
        assert_eq!((fixture.stream(1).delivered, fixture.stream(1).lost()), (100, 0));
        fixture.sim.finish();
    });
}

#[test]
fn only_the_nodes_that_paced_by_names_hold_a_topic_back() {
    on_every_path(|config| {
        for (stopped, is_waited_for) in [(0, false), (1, true), (2, false)] {
            let spec = |index: u16| -> NodeSpec {
                let name = ["feed", "desk", "risk-1", ""][usize::from(index)].into();
                placed(&Config { name, ..without_backlog(config.clone()) }, index)
            };
            let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT; 3]);
            let policy = with_flow(|flow| flow.paced_by = vec!["risk-*".into()]);
            let streams =
                [0, 1, 2].map(|it| fixture.add_stream("p", &policy, (it, Consumer::PROMPT)));
            let (subscription, topic) = streams[stopped];
            fixture.sim.faults().pause(fixture.nodes[stopped], seconds(1));
            fixture.sim.publish(topic, BULK);
            fixture.sim.run_for(millis(500));
            assert_eq!(fixture.sim.published(topic) < 120, is_waited_for);
            fixture.sim.run_until_caught_up();
            assert_eq!(delivered_and_lost(&fixture.sim, subscription, topic).1 == 0, is_waited_for);
            fixture.sim.finish();
        }
    });
}

#[test]
fn each_topic_waits_for_an_unread_subscription_for_its_own_max_stall() {
    on_every_path(|config| {
        let config = Config { max_stall: Some(seconds(1)), ..without_backlog(config) };
        let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT]);
        let cases = [
            ("brief", Some(millis(200)), millis(400), true),
            ("usual", Some(seconds(1)), millis(400), false),
            ("long", Some(seconds(3)), seconds(2), false),
            ("endless", None, seconds(4), false),
        ];
        for (name, max_stall, unread_for, loses) in cases {
            let policy = TopicPolicy { max_stall, ..config.topic_policy() };
            let (subscription, topic) = fixture.add_stream(name, &policy, (0, SHORT_QUEUE));
            fixture.sim.faults().stop_polling(subscription, unread_for);
            fixture.sim.publish(topic, [FULL; 100]);
            fixture.sim.run_until_caught_up();
            assert_eq!(
                delivered_and_lost(&fixture.sim, subscription, topic).1 > 0,
                loses,
                "{name}"
            );
        }
        fixture.sim.finish();
    });
}

#[test]
fn a_stall_on_an_impatient_topic_costs_a_patient_one_nothing() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(without_backlog(config), &[Consumer::PROMPT; 2]);
        let flow = with_flow(|flow| flow.class = TrafficClass::Bulk).flow;
        let policy = TopicPolicy { flow, max_stall: Some(millis(100)), retain: 0 };
        let (_, impatient) = fixture.add_stream("brief", &policy, (1, Consumer::PROMPT));
        fixture.sim.faults().pause(fixture.nodes[1], seconds(1));
        fixture.sim.feed(impatient, 120, 50_000);
        fixture.publish_steadily(100, millis(5));
        fixture.sim.run_until_caught_up();
        assert_eq!((fixture.stream(1).delivered, fixture.stream(1).lost()), (100, 0));
    });
}

#[test]
fn each_topic_retains_its_own_number_of_messages() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config.clone(), &[]);
        let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
        let topics = [0, 1, 7].map(|retain| {
            let policy = TopicPolicy { retain, ..config.topic_policy() };
            sim.topic_with(publisher, &format!("kept.{retain}"), &policy)
        });
        topics.iter().for_each(|&topic| sim.publish(topic, [100; 10]));
        let node = sim.start(placed(&config, 1));
        let late =
            sim.subscribe_as(node, &["kept.*"], Consumer { history: 99, ..Consumer::PROMPT });
        sim.run_until_caught_up();
        assert_eq!(topics.map(|topic| delivered_and_lost(sim, late, topic).0), [0, 1, 7]);
        sim.finish();
    });
}

/// The bits a second that a stream's messages, each `FULL`, took in `time`.
fn rate(messages: u64, time: Duration) -> f64 {
    (messages * FULL as u64 * 8) as f64 / time.as_secs_f64()
}

#[test]
fn an_order_group_shares_its_limit_and_slows_no_other() {
    on_every_path(|config| {
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let policy = with_flow(|flow| flow.data_limit = Some(10 * MEGABIT));
        let streams =
            ["a", "b"].map(|name| fixture.add_stream(name, &policy, (1, Consumer::PROMPT)));
        streams.iter().for_each(|&(_, topic)| fixture.sim.feed(topic, 1000, FULL));
        fixture.publish(2000, FULL);
        fixture.sim.run_for(millis(500));
        assert_eq!(fixture.stream(1).delivered, 2000);
        let counts = streams.map(|(key, topic)| delivered_and_lost(&fixture.sim, key, topic).0);
        let megabits = rate(counts[0] + counts[1], millis(500)) / MEGABIT as f64;
        assert!((9.0..=10.0).contains(&megabits), "{megabits} Mbit/s, in {counts:?}");
        assert!(counts[0].abs_diff(counts[1]) < 50, "{counts:?}");
    });
}

/// The messages that a topic of each class gets through, while both always wait at one limit.
fn shares(config: &Config, classes: [TrafficClass; 2]) -> [u64; 2] {
    let config = Config { data_limit: Some(50 * MEGABIT), ..config.clone() };
    let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
    let streams = classes.map(|class| {
        let policy = with_flow(|flow| flow.class = class);
        fixture.add_stream(&format!("{class:?}"), &policy, (1, Consumer::PROMPT))
    });
    let mut delivered = [0; 2];
    for _ in 0..100 {
        for (&(key, topic), delivered) in streams.iter().zip(&mut delivered) {
            *delivered = delivered_and_lost(&fixture.sim, key, topic).0;
            let unsent = (fixture.sim.published(topic) - *delivered) as usize;
            fixture.sim.publish(topic, vec![FULL; 25 - unsent]);
        }
        fixture.sim.run_for(millis(2));
    }
    delivered
}

#[test]
fn a_higher_class_goes_first_and_leaves_a_lower_one_a_floor() {
    use TrafficClass::{Bulk, Normal, Urgent};
    on_every_path(|config| {
        for classes in [[Bulk, Urgent], [Normal, Urgent], [Bulk, Normal]] {
            let [lower, higher] = shares(&config, classes);
            println!("  {classes:?} sent {lower} and {higher}");
            assert!((higher / 20..higher / 4).contains(&lower), "{lower} and {higher}");
        }
    });
}

#[test]
fn an_urgent_message_overtakes_the_bulk_that_waits_at_a_limit() {
    on_every_path(|config| {
        let config = Config { data_limit: Some(10 * MEGABIT), ..config };
        let mut fixture = Fixture::over(config, &[Consumer::PROMPT; 2]);
        let [(_, bulk), (subscription, urgent)] =
            [TrafficClass::Bulk, TrafficClass::Urgent].map(|class| {
                let policy = with_flow(|flow| flow.class = class);
                fixture.add_stream(&format!("{class:?}"), &policy, (1, Consumer::PROMPT))
            });
        fixture.sim.publish(bulk, [1 << 20]);
        for _ in 0..50 {
            fixture.sim.run_for(millis(7));
            fixture.sim.publish(urgent, [100]);
        }
        fixture.sim.run_until_caught_up();
        let longest = fixture.sim.stream(subscription, urgent).unwrap().longest_delay;
        assert!(longest <= millis(3), "{longest:?}");
    });
}

#[test]
fn an_unread_subscription_holds_a_topic_for_its_max_stall_beside_one_that_waits_for_ever() {
    on_every_path(|config| {
        let config = Config { max_stall: Some(millis(300)), ..without_backlog(config) };
        let mut fixture = Fixture::over(config.clone(), &[Consumer::PROMPT; 2]);
        let (sim, publisher) = (&mut fixture.sim, fixture.publisher);
        let endless = TopicPolicy { max_stall: None, ..config.topic_policy() };
        let orders = sim.topic_with(publisher, "u.orders", &endless);
        let quotes = sim.topic(publisher, "u.quotes");
        let unread = sim.subscribe_as(fixture.nodes[0], &["u.*"], SHORT_QUEUE);
        let healthy = sim.subscribe(fixture.nodes[1], &["u.quotes"]);
        sim.wait_for_subscribers(quotes, 2);
        sim.faults().stop_polling(unread, seconds(3));
        sim.feed(orders, 20, FULL);
        sim.run_for(millis(10));
        sim.feed(quotes, 200, 65_536);
        sim.run_for(seconds(2));
        assert_eq!(delivered_and_lost(sim, healthy, quotes), (200, 0));
        sim.run_until_caught_up();
        assert_eq!(delivered_and_lost(sim, unread, orders), (20, 0));
    });
}

#[test]
fn a_lower_class_has_a_floor_on_a_full_link() {
    let config = using(Transport::Tcp);
    let spec = |index| NodeSpec { link_buffer: 8192, ..placed(&config, index) };
    let mut fixture = Fixture::with_specs(Sim::new(1), spec, &[Consumer::PROMPT]);
    let policy = with_flow(|flow| flow.class = TrafficClass::Urgent);
    let (subscription, urgent) = fixture.add_stream("urgent", &policy, (0, Consumer::PROMPT));
    let conditions = NetworkConditions { delay: millis(2), ..NetworkConditions::default() };
    fixture.sim.faults().set_conditions(conditions);
    fixture.sim.publish(urgent, [4 << 20]);
    fixture.sim.run_for(millis(20));
    fixture.publish(1, FULL);
    fixture.sim.run_for(millis(150));
    assert_eq!(delivered_and_lost(&fixture.sim, subscription, urgent), (0, 0), "the link is full");
    assert_eq!(fixture.stream(0).delivered, 1);
}

#[test]
fn a_closing_publisher_waits_for_a_node_that_paced_by_leaves_out() {
    let mut fixture = Fixture::with_subscribers(0);
    let node = fixture.sim.start(NodeSpec::from(Config::default()));
    fixture.nodes.push(node);
    let policy = with_flow(|flow| flow.paced_by = vec!["risk-*".into()]);
    let (subscription, topic) = fixture.add_stream("p", &policy, (0, Consumer::PROMPT));
    fixture.sim.faults().pause(node, millis(600));
    fixture.sim.publish(topic, [100]);
    fixture.sim.close(fixture.publisher);
    fixture.sim.run_for(millis(500));
    assert!(fixture.sim.node(fixture.publisher).closed().is_none());
    assert_eq!(fixture.sim.run_until_stopped(fixture.publisher), []);
    fixture.sim.run_until_caught_up();
    assert_eq!(delivered_and_lost(&fixture.sim, subscription, topic), (1, 0));
}
