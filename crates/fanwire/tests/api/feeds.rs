use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};

use fanwire::{EndReason, Error, Event, Fed, Node, Notice, Subscriber};

use crate::support::*;

/// Takes events while keeping the publishing node running.
fn next_while_driving(node: &Node, subscriber: &mut Subscriber) -> (String, Seen) {
    let mut seen = None;
    while seen.is_none() {
        node.drive().unwrap();
        let keep = |event: Event<'_>| seen = Some((event.topic().to_owned(), event.into()));
        subscriber.poll(1, keep).unwrap();
        std::thread::yield_now();
    }
    seen.unwrap()
}

#[test]
fn a_feed_is_called_only_when_its_message_can_leave_and_so_sends_fresh_state() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let state = Arc::new(AtomicU64::new(0));
        let current = state.clone();
        let fill = move |message: &mut Vec<u8>| {
            message.extend(current.load(Relaxed).to_string().bytes());
            Fed::Last
        };
        let feed = node.feed("t", fill).unwrap();
        for value in 1..=1000 {
            state.store(value, Relaxed);
            feed.ready().unwrap();
        }
        let mut subscriber = far.subscribe("t").unwrap();
        let seen = [(); 2].map(|()| next_while_driving(&node, &mut subscriber).1);
        assert_eq!(seen, whole_stream(["1000"])[..2]);

        state.store(7, Relaxed);
        feed.ready().unwrap();
        assert!(node.close().is_complete());
        assert_eq!(until_end(&mut subscriber), whole_stream(["1000", "7"])[2..]);
        assert!(matches!(feed.ready(), Err(Error::Closed)));
    });
}

#[test]
fn eager_feeds_take_turns_under_a_data_limit_and_do_not_keep_the_node_open() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings.data_limit(8_000_000)));
        let mut subscriber = far.subscribe("t.*").unwrap();
        let feeds = ["t.a", "t.b", "t.c"].map(|topic| {
            publisher_with(1, &node, topic);
            let fill = |message: &mut Vec<u8>| {
                message.resize(500, 0);
                Fed::More
            };
            node.feed(topic, fill).unwrap()
        });
        feeds.iter().for_each(|feed| feed.ready().unwrap());
        let events = std::iter::repeat_with(|| next_while_driving(&node, &mut subscriber));
        let topics = events.filter(|(_, seen)| matches!(seen, Seen::Message(..))).map(|(t, _)| t);
        let topics: Vec<_> = topics.skip_while(|topic| topic != "t.c").take(300).collect();
        assert!(topics.windows(3).all(|w| w[0] != w[1] && w[0] != w[2]), "{topics:?}");
        assert!(node.close().is_complete());
    });
}

#[test]
fn a_feed_that_misbehaves_gets_errors_and_other_topics_are_still_delivered() {
    everywhere(|settings| {
        let node = Arc::new(open(&settings));
        let mut subscriber = node.subscribe("*").unwrap();
        let mut publisher = publisher_with(1, &node, "healthy");
        let (inner, (report, reported)) = (Arc::downgrade(&node), mpsc::channel());
        let fill = move |_: &mut Vec<u8>| -> Fed {
            report.send(inner.upgrade().unwrap().subscribe("x").unwrap_err()).unwrap();
            panic!("a test of a feed that panics");
        };
        let feed = node.feed("broken", fill).unwrap();
        feed.ready().unwrap();
        publisher.publish(b"fine").unwrap();
        assert!(node.close().is_complete());

        assert!(matches!(reported.recv_timeout(TIMEOUT), Ok(Error::InCallback)));
        let notices: Vec<_> = std::iter::from_fn(|| node.next_notice()).collect();
        assert!(
            notices
                .iter()
                .any(|n| matches!(n, Notice::FeedStopped { topic, .. } if topic == "broken"))
        );
        assert!(until_end(&mut subscriber).contains(&Seen::Message(1, b"fine".into())));
    });
}

#[test]
fn a_feed_that_panics_or_overflows_ends_its_nodes_streams_as_aborted() {
    everywhere(|settings| {
        for panics in [true, false] {
            let (far, node) = (open_threaded(&settings), open(&settings.clone().memory(4 << 20)));
            let [mut healthy, mut broken] =
                ["healthy", "broken"].map(|topic| far.subscribe(topic).unwrap());
            publisher_with(1, &node, "healthy").publish(b"fine").unwrap();
            let too_long = publisher_with(1, &node, "broken").max_message() + 1;
            let fill = move |message: &mut Vec<u8>| {
                assert!(!panics, "a test of a feed that panics");
                message.resize(too_long, 0);
                Fed::Last
            };
            let feed = node.feed("broken", fill).unwrap();
            feed.ready().unwrap();
            node.close();

            let aborted = || Seen::End(EndReason::Aborted);
            let message = Seen::Message(1, b"fine".into());
            assert_eq!(until_end(&mut healthy), [Seen::Start(1), message, aborted()]);
            assert_eq!(until_end(&mut broken), [Seen::Start(1), aborted()]);
        }
    });
}

#[test]
fn a_node_that_is_closed_or_dropped_in_a_feed_delivers_everything_and_closes() {
    everywhere(|settings| {
        for is_dropped in [false, true] {
            let (far, host) = (open_threaded(&lossy(&settings, 0.2)), open_threaded(&settings));
            let mut subscriber = far.subscribe("healthy").unwrap();
            let _trigger = far.subscribe("closer").unwrap();
            let node = Arc::new(open(&settings));
            publisher_with(1, &node, "healthy").publish(b"fine").unwrap();
            // A node closes in its own feed. It is dropped in another's, which holds the last
            // handle.
            let (mut inner, (report, reported)) = (Some(node.clone()), mpsc::channel());
            let fill = move |_: &mut Vec<u8>| {
                let closed = inner.take().filter(|_| !is_dropped).map(|node| node.close());
                report.send(closed).unwrap();
                Fed::Nothing
            };
            let feed = if is_dropped { &host } else { &node }.feed("closer", fill).unwrap();
            let kept = Some(node).filter(|_| !is_dropped);
            drop(feed.ready());
            while reported.try_recv().is_err() {
                kept.iter().for_each(|node| drop(node.drive()));
            }
            assert_eq!(until_end(&mut subscriber), whole_stream(["fine"]));
            assert!(kept.is_none_or(|node| node.close().is_complete()));
        }
    });
}
