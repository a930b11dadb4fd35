use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fanwire::{Event, Fed, Node, Order, Settings, Subscriber, Subscription};

use crate::support::*;

fn late(node: &Node, pattern: &str, history: u64) -> Subscriber {
    node.subscribe_with(Subscription::new([pattern]).history(history)).unwrap()
}

fn until(node: &Node, is_reached: impl Fn() -> bool) {
    let began = std::time::Instant::now();
    while !is_reached() {
        assert!(began.elapsed() < TIMEOUT, "gave up waiting");
        node.drive().unwrap();
        thread::yield_now();
    }
}

fn until_published(node: &Node, count: u64) {
    until(node, || node.counters().messages_published >= count);
}

/// Reads on a thread of its own, while the publishing node is kept running.
fn read<T: Send>(node: &Node, reader: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let reader = scope.spawn(reader);
        until(node, || reader.is_finished());
        reader.join().unwrap()
    })
}

fn take(node: &Node, subscriber: &mut Subscriber, count: usize) -> Vec<Seen> {
    read(node, || (0..count).map(|_| next(subscriber)).collect())
}

/// A node that retains would stay for its whole linger.
fn hurry(node: &Node) {
    drop(node.close_within(Duration::ZERO));
}

#[test]
fn every_way_of_publishing_is_retained_with_and_without_a_subscriber() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&lossy(&settings, 0.03)), open(&settings.retain(1000)));
        let sizes = [0, 1, 20, 20, 1000, 5000, 40_000, 2_000_000, 20];
        let messages: Vec<_> =
            (1..=81).map(|seq| payload(seq, sizes[seq as usize / 3 % 9])).collect();
        let mut publisher = node.publisher("t").unwrap();
        let mut publish = |part: &[Vec<u8>]| {
            for (index, message) in part.iter().enumerate() {
                match index % 3 {
                    0 => publisher.publish(message).unwrap(),
                    1 => publisher.publish_more(message).unwrap(),
                    _ => {
                        drop(publisher.claim(10).unwrap());
                        let mut claim = publisher.claim(message.len()).unwrap();
                        claim.copy_from_slice(message);
                        claim.commit();
                    }
                }
            }
            publisher.flush().unwrap();
        };
        publish(&messages[..27]);
        let _early = far.subscribe_with(Subscription::new(["t"]).passive(true)).unwrap();
        publisher_with(1, &node, "t");
        publish(&messages[27..54]);
        until_published(&node, 54);

        let mut subscriber = late(&far, "t", 1000);
        publisher_with(2, &node, "t");
        let seen = thread::scope(|scope| {
            let reader = scope.spawn(|| (0..82).map(|_| next(&mut subscriber)).collect::<Vec<_>>());
            publish(&messages[54..]);
            until(&node, || reader.is_finished());
            reader.join().unwrap()
        });
        assert!(seen == whole_stream(&messages)[..82]);
        hurry(&node);
    });
}

#[test]
fn a_subscription_overrides_its_nodes_history_and_latest_takes_one() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings.clone().history(2)), open(&settings.retain(3)));
        let mut publisher = node.publisher("t").unwrap();
        (1..=9).for_each(|seq| publisher.publish(&payload(seq, 8)).unwrap());
        until_published(&node, 9);
        let plain = || Subscription::new(["t"]);
        for (subscription, start) in [
            (plain(), 8),
            (plain().history(0), 10),
            (plain().history(100).order(Order::Arrival), 7),
            (plain().history(100).passive(true), 7),
            (plain().history(100).latest(true), 9),
        ] {
            let messages = (start..10).map(|seq| Seen::Message(seq, payload(seq, 8)));
            let expected: Vec<_> = [Seen::Start(start)].into_iter().chain(messages).collect();
            let mut subscriber = far.subscribe_with(subscription).unwrap();
            assert_eq!(take(&node, &mut subscriber, expected.len()), expected);
        }
        hurry(&node);
    });
}

#[test]
fn a_pattern_gets_the_last_value_of_each_of_thousands_of_topics_even_from_its_own_node() {
    everywhere(|settings| {
        let settings = settings.queue(64 << 10);
        let (far, node) = (open_threaded(&lossy(&settings, 0.03)), open(&settings.retain(1)));
        let mut expected = BTreeMap::new();
        for index in 0..3000 {
            let topic = format!("prices.{index}");
            let mut publisher = node.publisher(&topic).unwrap();
            [b"old".to_vec(), payload(index, 30)]
                .iter()
                .for_each(|m| publisher.publish(m).unwrap());
            expected.insert(topic, payload(index, 30));
        }
        until_published(&node, 6000);
        for mut subscriber in [&far, &node].map(|node| late(node, "prices.*", 5)) {
            let mut values = BTreeMap::new();
            read(&node, || {
                while values.len() < expected.len() {
                    match subscriber.recv_timeout(TIMEOUT).unwrap() {
                        Event::Message(m) => values.insert(m.topic.to_owned(), m.data.to_vec()),
                        Event::Start(_) => None,
                        other => panic!("{other:?}"),
                    };
                }
            });
            assert!(values == expected);
        }
        hurry(&node);
    });
}

#[test]
fn a_feed_with_no_subscriber_fills_the_history_and_an_eager_one_then_waits() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings.retain(3)));
        let counting = |limit: u64, calls: Arc<AtomicU64>| {
            move |message: &mut Vec<u8>| {
                let seq = calls.fetch_add(1, Relaxed) + 1;
                message.extend(payload(seq, 8));
                if seq < limit { Fed::More } else { Fed::Last }
            }
        };
        let calls = Arc::<AtomicU64>::default();
        let eager = node.feed("eager", counting(10, calls.clone())).unwrap();
        let state = node.feed("state", counting(0, Arc::default())).unwrap();
        eager.ready().unwrap();
        until_published(&node, 3);
        for round in 1..=5 {
            state.ready().unwrap();
            until_published(&node, 3 + round);
        }
        assert_eq!(calls.load(Relaxed), 3);
        let newest = [Seen::Start(5), Seen::Message(5, payload(5, 8))];
        assert_eq!(take(&node, &mut late(&far, "state", 1), 2), newest);
        let all = whole_stream((1..=10).map(|seq| payload(seq, 8)));
        assert_eq!(take(&node, &mut late(&far, "eager", 3), 11), all[..11]);
        hurry(&node);
    });
}

#[test]
fn a_subscriber_that_comes_while_the_publisher_lingers_gets_a_whole_stream() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings.clone().retain(10)));
        let mut early = far.subscribe("t").unwrap();
        publisher_with(1, &node, "t").publish(b"kept").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| node.close());
            assert_eq!(until_end(&mut early), whole_stream([b"kept"]));
            for latecomer in [&far, &open_threaded(&settings)] {
                assert_eq!(until_end(&mut late(latecomer, "t", 10)), whole_stream([b"kept"]));
            }
            hurry(&node);
        });
    });
}

#[test]
fn retain_and_history_take_counts() {
    assert_eq!(
        Settings::new().set("retain", "40k").unwrap().get("retain").unwrap().unwrap(),
        "40000"
    );
    assert!(Settings::new().set("history", "-1").is_err());
}
