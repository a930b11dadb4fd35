//! One node with topics of different policies.

use std::io::Write;
use std::thread;
use std::time::Duration;

use fanwire::{
    Error, Event, Fed, Node, Pace, Policy, Publisher, Reactor, Settings, Subscription, TrafficClass,
};

use crate::support::*;

const SIZE: usize = 1000;

/// Far more than a node with `small_buffers` keeps.
const FLOOD: u64 = 20_000;

fn small_buffers(settings: Settings) -> Settings {
    settings.memory(8 << 20).backlog(0)
}

fn joined(subscribers: usize, node: &Node, topic: &str, policy: Policy) -> Publisher {
    let publisher = node.publisher_with(topic, &policy).unwrap();
    publisher.wait_for_subscribers(subscribers, TIMEOUT).unwrap();
    publisher
}

fn flood(publisher: &mut Publisher) {
    (1..=FLOOD).for_each(|seq| publisher.publish_timeout(&payload(seq, SIZE), TIMEOUT).unwrap());
}

/// Returns how many messages were published.
fn publish_until_held_back(publisher: &mut Publisher) -> u64 {
    let brief = Duration::from_millis(100);
    publisher.publish(&payload(1, SIZE)).unwrap();
    let refused =
        (2..FLOOD).find(|&seq| publisher.publish_timeout(&payload(seq, SIZE), brief).is_err());
    refused.expect("nothing holds the publisher back") - 1
}

fn first_retained(node: &Node, topic: &str) -> Seen {
    next(&mut node.subscribe_with(Subscription::new([topic]).history(10)).unwrap())
}

#[test]
fn one_node_serves_lossless_orders_beside_source_paced_quotes() {
    everywhere(|settings| {
        let settings = small_buffers(settings);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let [mut orders, mut quotes] = ["orders", "quotes"].map(|it| far.subscribe(it).unwrap());
        let published = publish_until_held_back(&mut joined(1, &node, "orders", Policy::new()));
        flood(&mut joined(1, &node, "quotes", Policy::new().pace(Pace::Source)));
        thread::scope(|scope| {
            let orders = scope.spawn(|| until_end(&mut orders));
            let quotes = scope.spawn(|| until_end(&mut quotes));
            node.close();
            assert_eq!(account_for(published, &orders.join().unwrap()), 0);
            assert!(account_for(FLOOD, &quotes.join().unwrap()) > 0);
        });
    });
}

#[test]
fn only_the_nodes_that_paced_by_names_hold_a_topic_back() {
    everywhere(|settings| {
        let settings = small_buffers(settings);
        let [risk, screen] =
            ["risk-1", "screen"].map(|it| open_threaded(&settings.clone().name(it)));
        let (mut waited_for, mut passed) =
            (risk.subscribe("a").unwrap(), screen.subscribe("b").unwrap());
        let (node, policy) = (open(&settings), Policy::new().paced_by(["audit", "risk-*"]));
        let published = publish_until_held_back(&mut joined(1, &node, "a", policy.clone()));
        flood(&mut joined(1, &node, "b", policy));
        thread::scope(|scope| {
            let waited_for = scope.spawn(|| until_end(&mut waited_for));
            let passed = scope.spawn(|| until_end(&mut passed));
            node.close();
            assert_eq!(account_for(published, &waited_for.join().unwrap()), 0);
            assert!(account_for(FLOOD, &passed.join().unwrap()) > 0);
        });
    });
}

#[test]
fn a_topics_own_max_stall_leaves_its_subscriber_behind_while_another_topic_waits() {
    everywhere(|settings| {
        let settings = small_buffers(settings);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let [mut patient, mut hasty] = ["patient", "hasty"].map(|it| far.subscribe(it).unwrap());
        let published = publish_until_held_back(&mut joined(1, &node, "patient", Policy::new()));
        flood(&mut joined(1, &node, "hasty", Policy::new().max_stall(Duration::from_millis(200))));
        thread::scope(|scope| {
            let patient = scope.spawn(|| until_end(&mut patient));
            let hasty = scope.spawn(|| until_end(&mut hasty));
            node.close();
            assert_eq!(account_for(published, &patient.join().unwrap()), 0);
            assert!(account_for(FLOOD, &hasty.join().unwrap()) > 0);
        });
    });
}

#[test]
fn a_command_overtakes_frames_that_wait_for_their_own_limit() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open_threaded(&settings));
        let mut robot = far.subscribe("robot.*").unwrap();
        let bulk = Policy::new().traffic_class(TrafficClass::Bulk).data_limit(10_000);
        let mut camera = joined(1, &node, "robot.camera", bulk);
        let urgent = Policy::new().traffic_class(TrafficClass::Urgent);
        let mut commands = joined(1, &node, "robot.command", urgent);
        // At that limit, the frame takes longer than the test may.
        camera.publish(&vec![0; 200_000]).unwrap();
        commands.publish(b"stop").unwrap();
        let first = std::iter::repeat_with(|| next(&mut robot)).find(|it| *it != Seen::Start(1));
        assert_eq!(first, Some(Seen::Message(1, b"stop".into())));
        node.close_within(Duration::ZERO);
    });
}

#[test]
fn topics_of_one_policy_keep_the_order_of_publishing_beside_another_subscriber() {
    everywhere(|settings| {
        let settings = lossy(&settings, 0.02);
        let [both, one, node] = [(); 3].map(|()| open_threaded(&settings));
        let mut book = both.subscribe("itch.*").unwrap();
        let _passive = one.subscribe_with(Subscription::new(["itch.E"]).passive(true)).unwrap();
        // Neither retention nor max-stall takes a topic out of the order.
        let policy = Policy::new().retain(1).max_stall(TIMEOUT);
        let mut topics =
            [joined(1, &node, "itch.A", Policy::new()), joined(2, &node, "itch.E", policy)];
        (0..2000_u32)
            .for_each(|n| topics[usize::from(n % 3 == 0)].publish(&n.to_le_bytes()).unwrap());
        let mut numbers = Vec::new();
        while numbers.len() < 2000 {
            if let Event::Message(message) = book.recv_timeout(TIMEOUT).unwrap() {
                numbers.push(u32::from_le_bytes(message.data.try_into().unwrap()));
            }
        }
        assert_eq!(numbers, Vec::from_iter(0..2000));
        node.close_within(Duration::ZERO);
    });
}

#[test]
fn a_topic_retains_by_its_section_or_its_call_within_the_nodes_retain_bytes() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "retain-bytes = \"4KiB\"\n[[topic]]\npattern = \"kept.*\"\nretain = 2").unwrap();
    let private = private_domain(Reactor::Thread);
    let domain = private.get("domain").unwrap().unwrap();
    let settings = Settings::load(Some(file.path())).unwrap().set("domain", domain).unwrap();
    let (node, late) = (open(&settings.linger(Duration::ZERO)), open(&private));
    let cases = [
        ("plain", Policy::new(), 1, 6),
        ("kept.section", Policy::new(), 1, 4),
        ("kept.call", Policy::new().retain(3), 1, 3),
        ("kept.large", Policy::new().retain(5), 1500, 4),
    ];
    for (topic, policy, size, first) in cases {
        let mut publisher = node.publisher_with(topic, &policy).unwrap();
        (0..5).for_each(|_| publisher.publish(&vec![0; size]).unwrap());
        node.drain(TIMEOUT).unwrap();
        assert_eq!(first_retained(&late, topic), Seen::Start(first), "{topic}");
    }
}

#[test]
fn a_feed_that_retains_is_called_without_a_subscriber_and_another_is_not() {
    let node = open(&private_domain(Reactor::Thread).linger(Duration::ZERO));
    let (called, calls) = std::sync::mpsc::channel();
    let feeds = [("plain", 0), ("kept", 1)].map(|(topic, retain)| {
        let called = called.clone();
        let fill = move |message: &mut Vec<u8>| {
            message.push(1);
            called.send(topic).map_or(Fed::Nothing, |()| Fed::Last)
        };
        node.feed_with(topic, &Policy::new().retain(retain), fill).unwrap()
    });
    feeds.iter().for_each(|feed| feed.ready().unwrap());
    assert_eq!(calls.recv_timeout(TIMEOUT), Ok("kept"));
    assert_eq!(first_retained(&node, "kept"), Seen::Start(1));
    assert!(calls.try_recv().is_err());
}

#[test]
fn requests_keep_the_nodes_policy_under_a_section_for_every_topic() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    write!(file, "[[topic]]\npattern = \"**\"\ndata-limit = \"10kbit\"").unwrap();
    let domain = private_domain(Reactor::Thread).get("domain").unwrap().unwrap();
    let node = open(&Settings::load(Some(file.path())).unwrap().set("domain", domain).unwrap());
    let mut responder = node.responder("size").unwrap();
    thread::scope(|scope| {
        scope.spawn(|| responder.recv_timeout(TIMEOUT).unwrap().reply(b"done").unwrap());
        // At the section's limit, this would take longer than the test may.
        assert_eq!(node.request("size", &vec![0; 200_000], TIMEOUT).unwrap().data, b"done");
    });
}

#[test]
fn a_topic_keeps_its_first_policy_and_a_call_that_contradicts_it_is_refused() {
    let node = open(&private_domain(Reactor::Caller));
    let source = Policy::new().pace(Pace::Source);
    node.publisher_with("t", &source).unwrap();
    node.publisher_with("t", &source.clone().retain(0)).unwrap();
    node.publisher("t").unwrap();

    let slowest = Policy::new().pace(Pace::Slowest);
    let by_publisher = node.publisher_with("t", &slowest).unwrap_err();
    let by_feed = node.feed_with("t", &slowest, |_| Fed::Nothing).unwrap_err();
    for refusal in [by_publisher, by_feed] {
        let text = refusal.to_string();
        assert!(matches!(refusal, Error::Setting(_)), "{text}");
        assert!(text.contains("\"slowest\"") && text.contains("has the pace source"), "{text}");
    }
}

#[test]
fn a_refused_policy_makes_no_topic() {
    let node = open(&private_domain(Reactor::Caller).data_limit(1_000_000));
    for policy in [
        Policy::new().data_limit(2_000_000),
        Policy::new().data_limit(1),
        Policy::new().pace(Pace::Source).paced_by(["risk"]),
    ] {
        assert!(matches!(node.publisher_with("t", &policy), Err(Error::Setting(_))), "{policy:?}");
    }
    node.publisher_with("t", &Policy::new().pace(Pace::Fastest)).unwrap();
}

#[test]
fn too_many_different_policies_are_refused_and_known_ones_still_work() {
    let node = open(&private_domain(Reactor::Caller));
    let publisher = |topic: u64, millis| {
        let policy = Policy::new().max_stall(Duration::from_millis(millis));
        node.publisher_with(&topic.to_string(), &policy).map(drop)
    };
    (1..64).for_each(|n| publisher(n, n).unwrap());
    let refusal = publisher(64, 64);
    assert!(matches!(refusal, Err(Error::Limit { what: "different policies", limit: 64, .. })));
    publisher(64, 63).unwrap();
}
