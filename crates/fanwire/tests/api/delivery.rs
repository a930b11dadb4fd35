use std::collections::BTreeMap;
use std::thread;

use fanwire::{Batching, Event, Publisher, Reactor, Settings, Subscription};

use crate::support::*;

/// Runs `publish` on one node and returns all that a subscriber on another sees.
fn exchange(settings: &Settings, publish: impl FnOnce(&mut Publisher)) -> Vec<Seen> {
    thread::scope(|scope| {
        let seen = scope.spawn(|| until_end(&mut open(settings).subscribe("t").unwrap()));
        let node = open(settings);
        publish(&mut publisher_with(1, &node, "t"));
        assert!(node.close().is_complete());
        seen.join().unwrap()
    })
}

fn assert_exact(settings: &Settings, sizes: impl IntoIterator<Item = usize>) {
    let messages: Vec<_> = (1..).zip(sizes).map(|(seq, len)| payload(seq, len)).collect();
    let seen = exchange(settings, |publisher| {
        messages.iter().for_each(|message| publisher.publish_more(message).unwrap());
    });
    assert!(seen == whole_stream(&messages), "the copy differs");
}

#[test]
fn every_size_around_a_packet_arrives_whole_under_loss() {
    everywhere(|settings| assert_exact(&lossy(&settings, 0.1), 0..3100));
}

#[test]
fn the_largest_message_arrives_between_empty_ones() {
    let sizes = [0, fanwire::MAX_MESSAGE, 0, 300_000, 300_001, 1];
    everywhere(|settings| assert_exact(&lossy(&settings, 0.01), sizes));
}

#[test]
fn each_level_of_batching_gives_the_same_stream() {
    for batching in [Batching::Offload, Batching::Mmsg, Batching::None] {
        let settings = private_domain(Reactor::Caller).batching(batching).inject_loss(0.02);
        assert_exact(&settings, (0..20_000).map(|n| n % 200));
    }
}

#[test]
fn the_smallest_and_the_largest_mtu_give_the_same_stream() {
    for mtu in [576, 65_535] {
        let settings = private_domain(Reactor::Caller).mtu(mtu).inject_loss(0.02);
        assert_exact(&settings, (0..400).map(|n| n * 331));
    }
}

#[test]
fn a_committed_claim_is_published_and_a_dropped_one_is_not() {
    let sizes = [0, 5, 1400, 1400, 2000, 200_000, 7];
    everywhere(|settings| {
        let seen = exchange(&settings, |publisher| {
            for (seq, len) in (1..).zip(sizes) {
                publisher.claim(len).unwrap().fill(0xEE);
                let mut claim = publisher.claim(len).unwrap();
                assert!(claim.len() == len && claim.iter().all(|&byte| byte == 0));
                claim.copy_from_slice(&payload(seq, len));
                claim.commit_more();
            }
        });
        assert!(seen == whole_stream((1..).zip(sizes).map(|(seq, len)| payload(seq, len))));
    });
}

#[test]
fn a_flush_sends_what_was_waiting_for_more() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        (0..100).for_each(|_| publisher.publish_more(b"tick").unwrap());
        publisher.flush().unwrap();
        let seen: Vec<_> = (0..101).map(|_| next(&mut subscriber)).collect();
        assert_eq!(seen, whole_stream([b"tick"; 100])[..101]);
        if settings.get("reactor").unwrap().as_deref() == Some("caller") {
            assert_eq!(node.counters().data_packets_sent, 1, "the messages share a datagram");
        }
    });
}

#[test]
fn patterns_pick_topics_and_a_message_that_matches_two_comes_once() {
    everywhere(|settings| {
        let node = open(&settings);
        let mut subscriber = node.subscribe_with(Subscription::new(["a.*", "*.x"])).unwrap();
        publisher_with(1, &node, "a.first");
        for topic in ["a.x", "b.x", "a.b.c", "b.y"] {
            node.publisher(topic).unwrap().publish(topic.as_bytes()).unwrap();
        }
        node.close();
        let mut messages = Vec::new();
        while let Ok(event) = subscriber.recv() {
            if let Event::Message(message) = event {
                assert_eq!((message.source, message.data), (node.id(), message.topic.as_bytes()));
                messages.push(message.topic.to_owned());
            }
        }
        assert_eq!(messages, ["a.x", "b.x"]);
    });
}

#[test]
fn poll_stops_at_its_limit_and_its_handler_may_publish() {
    everywhere(|settings| {
        let node = open(&settings);
        let (mut questions, mut answers) =
            (node.subscribe("q").unwrap(), node.subscribe("a").unwrap());
        let (mut ask, mut answer) = (publisher_with(1, &node, "q"), publisher_with(1, &node, "a"));
        (0..10u8).for_each(|n| ask.publish_more(&[n]).unwrap());
        ask.flush().unwrap();
        let mut handled = 0;
        while handled < 11 {
            questions.wait(TIMEOUT).unwrap();
            let count = questions.poll(3, |event| {
                if let Event::Message(message) = event {
                    answer.publish(message.data).unwrap();
                }
            });
            assert!((1..=3).contains(count.as_ref().unwrap()));
            handled += count.unwrap();
        }
        node.close();
        assert_eq!(until_end(&mut answers), whole_stream((0..10u8).map(|n| [n])));
    });
}

#[test]
fn threads_that_share_a_node_each_keep_their_order() {
    const EACH: u64 = 20_000;
    let settings = private_domain(Reactor::Thread);
    let (far, node) = (open(&settings), open(&settings));
    let mut subscriber = far.subscribe("t.*").unwrap();
    thread::scope(|scope| {
        for topic in ["t.a", "t.b", "t.c"] {
            let mut publisher = publisher_with(1, &node, topic);
            scope.spawn(move || {
                (1..=EACH).for_each(|n| publisher.publish(&payload(n, 40)).unwrap())
            });
        }
        let mut latest = BTreeMap::<String, u64>::new();
        while latest.values().sum::<u64>() < 3 * EACH {
            if let Event::Message(message) = subscriber.recv_timeout(TIMEOUT).unwrap() {
                let seq = latest.entry(message.topic.into()).or_default();
                *seq += 1;
                assert_eq!((message.seq, message.data), (*seq, &payload(*seq, 40)[..]));
            }
        }
    });
}
