//! Topics, subscriptions and publishers that do not harm each other. No time-out of a node is ever
//! reached here, so whatever waits for the wrong thing waits until the test fails.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use fanwire::{
    Error, Event, Node, Publisher, Reactor, Settings, Subscriber, Subscription, Transport,
};

use crate::support::*;

const MIB: usize = 1 << 20;

/// A publish that takes this long is taken to be held back. A test in which it was only slow checks
/// less, and still passes.
const BRIEF: Duration = Duration::from_millis(300);

/// The bytes of the next message. Only a start may come before it.
fn next_message(subscriber: &mut Subscriber) -> Vec<u8> {
    loop {
        match next(subscriber) {
            Seen::Start(_) => {}
            Seen::Message(_, data) => return data,
            other => panic!("{other:?} came in place of a message"),
        }
    }
}

/// Publishes numbered messages until the topic is held back, and returns how many went.
fn publish_until_held(publisher: &mut Publisher, size: usize) -> u64 {
    let offer = |&seq: &u64| publisher.publish_timeout(&payload(seq, size), BRIEF).is_ok();
    (1..(200 * MIB / size) as u64).take_while(offer).count() as u64
}

/// Sends small messages one at a time, each after the last has arrived.
fn assert_ticks_pass(node: &Node, publisher: &mut Publisher, subscriber: &mut Subscriber) {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                node.drive().unwrap();
                thread::sleep(Duration::from_millis(1));
            }
        });
        let ticks = scope.spawn(|| {
            for seq in 1..=20 {
                publisher.publish_timeout(&payload(seq, 100), TIMEOUT).unwrap();
                assert_eq!(next_message(subscriber), payload(seq, 100));
            }
        });
        let passed = ticks.join();
        is_done.store(true, Ordering::Relaxed);
        passed.unwrap();
    });
}

/// For a test that leaves messages under way.
fn without_linger(settings: Settings) -> Settings {
    settings.linger(Duration::ZERO)
}

#[test]
fn a_spectator_of_one_topic_does_not_reorder_a_subscription_to_many() {
    const COUNT: u64 = 5000;
    everywhere(|settings| {
        let settings = lossy(&settings, 0.02);
        let [book, spectator] = [(); 2].map(|()| open_threaded(&settings));
        let mut all = book.subscribe("itch.*").unwrap();
        let watching = spectator.subscribe_with(Subscription::new(["itch.E"]).passive(true));
        let node = open(&settings);
        let mut topics = [(1, "itch.A"), (2, "itch.E"), (1, "itch.X")]
            .map(|(subscribers, topic)| publisher_with(subscribers, &node, topic));
        thread::scope(|scope| {
            scope.spawn(|| {
                (1..=COUNT).for_each(|n| assert_eq!(next_message(&mut all), n.to_le_bytes()));
            });
            for number in 1..=COUNT {
                let topic = &mut topics[(number * number % 7 % 3) as usize];
                topic.publish_more(&number.to_le_bytes()).unwrap();
            }
            node.close();
        });
        drop(watching.unwrap());
    });
}

#[test]
fn an_unread_subscription_holds_back_no_other_on_its_node_and_loses_nothing() {
    everywhere(|settings| {
        let settings = settings.backlog(4 * MIB);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let [mut unread, mut read] = ["bulk", "tick"].map(|topic| far.subscribe(topic).unwrap());
        let [mut bulk, mut tick] = ["bulk", "tick"].map(|topic| publisher_with(1, &node, topic));
        let published = publish_until_held(&mut bulk, 20_000);
        assert_ticks_pass(&node, &mut tick, &mut read);
        thread::scope(|scope| {
            let seen = scope.spawn(|| until_end(&mut unread));
            assert!(node.close().is_complete());
            assert_eq!(account_for(published, &seen.join().unwrap()), 0);
        });
    });
}

#[test]
fn small_messages_pass_a_large_one_for_another_subscription() {
    everywhere(|settings| {
        // At this rate the large message takes far longer than the test may.
        let settings = without_linger(settings).data_limit(200_000);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let [mut large, mut small] = ["bulk", "tick"].map(|topic| far.subscribe(topic).unwrap());
        let [mut bulk, mut tick] = ["bulk", "tick"].map(|topic| publisher_with(1, &node, topic));
        bulk.publish_timeout(&vec![0; 20 * MIB], TIMEOUT).unwrap();
        assert_ticks_pass(&node, &mut tick, &mut small);
        large.poll(usize::MAX, |event| assert!(matches!(event, Event::Start(_)))).unwrap();
    });
}

#[test]
fn a_large_message_that_waits_for_memory_holds_back_no_other_topic() {
    over(&[Transport::Multicast], |settings| {
        let settings = without_linger(settings).memory(32 * MIB).data_limit(200_000);
        let settings = settings.discovery_hold(Duration::ZERO);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let topics = ["first", "second", "tick"];
        let [_first, _second, mut small] = topics.map(|topic| far.subscribe(topic).unwrap());
        let [mut first, mut second, mut tick] = topics.map(|topic| publisher_with(1, &node, topic));
        let large = vec![0; first.max_message()];
        first.publish_timeout(&large, TIMEOUT).unwrap();
        assert!(matches!(second.try_publish(&large), Err(Error::WouldBlock)));
        assert_ticks_pass(&node, &mut tick, &mut small);
    });
}

#[test]
fn a_large_message_keeps_its_place_among_small_ones() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        thread::scope(|scope| {
            let seen = scope.spawn(|| until_end(&mut subscriber));
            for seq in 1..=2000 {
                let size = if seq % 400 == 0 { 2 * MIB } else { 500 };
                publisher.publish_more(&payload(seq, size)).unwrap();
            }
            assert!(node.close().is_complete());
            assert_eq!(account_for(2000, &seen.join().unwrap()), 0);
        });
    });
}

#[test]
fn a_topic_for_each_message_is_held_back_whether_the_topics_are_new_or_not() {
    /// These make 80 MB. The queues, the window and the backlog together hold under half of that.
    const TOPICS: usize = 10_000;
    for are_new in [true, false] {
        over(&[Transport::Multicast, Transport::Shm], |settings| {
            let settings = without_linger(settings).backlog(4 * MIB);
            let (far, node) = (open_threaded(&settings), open(&settings));
            let topic = |number: usize| node.publisher(&format!("order.{number}")).unwrap();
            let made = Vec::from_iter((0..if are_new { 0 } else { TOPICS }).map(topic));
            let _unread = far.subscribe("order.*").unwrap();
            for last in [&topic(0)].into_iter().chain(made.last()) {
                last.wait_for_subscribers(1, TIMEOUT).unwrap();
            }
            let mut topics = made.into_iter().chain((0..).map(topic)).take(TOPICS);
            let is_held = |mut to: Publisher| to.publish_timeout(&[0; 8000], BRIEF).is_err();
            let published = topics.position(is_held).unwrap_or(TOPICS);
            assert!(published < TOPICS / 2, "{published} messages were taken");
        });
    }
}

#[test]
fn busy_publishers_have_equal_shares_of_a_slow_subscription() {
    for transport in [Transport::Multicast, Transport::Tcp, Transport::Shm] {
        let settings = without_linger(private_domain(Reactor::Thread)).transport(transport);
        let far = open(&settings.clone().backlog(0).queue(MIB));
        let mut subscriber = far.subscribe("t").unwrap();
        let nodes = [(); 4].map(|()| open(&settings));
        // Each has more waiting than the subscription will read.
        for node in &nodes {
            let mut publisher = publisher_with(1, node, "t");
            publisher.publish(&[0; 10_000]).unwrap();
            publish_until_held(&mut publisher, 10_000);
        }
        let mut shares = BTreeMap::from(nodes.each_ref().map(|node| (node.id(), 0)));
        // The first messages had entered the queue before the publishers competed.
        for taken in 0..600 {
            if let Event::Message(message) = subscriber.recv_timeout(TIMEOUT).unwrap() {
                *shares.get_mut(&message.source).unwrap() += u32::from(taken >= 200);
            }
            thread::sleep(Duration::from_millis(1));
        }
        assert!(shares.values().all(|&share| share >= 50), "over {transport}: {shares:?}");
    }
}

#[test]
fn two_nodes_that_each_publish_20_mb_before_reading_lose_nothing() {
    const COUNT: u64 = 2000;
    everywhere(|settings| {
        let exchange = |own: &str, other: &str| {
            let node = open(&settings);
            let mut subscriber = node.subscribe(other).unwrap();
            let mut publisher = publisher_with(1, &node, own);
            for seq in 1..=COUNT {
                publisher.publish_timeout(&payload(seq, 10_000), TIMEOUT).unwrap();
            }
            for seq in 1..=COUNT {
                assert!(next_message(&mut subscriber) == payload(seq, 10_000), "message {seq}");
            }
            node.close();
        };
        thread::scope(|scope| {
            scope.spawn(|| exchange("east", "west"));
            exchange("west", "east");
        });
    });
}
