use std::thread;
use std::time::Duration;

use fanwire::{EndReason, Error, Reactor};

use crate::support::*;

#[test]
fn dropping_the_node_delivers_everything_under_loss() {
    everywhere(|settings| {
        let far = open_threaded(&lossy(&settings, 0.3));
        let mut subscriber = far.subscribe("t").unwrap();
        let node = open(&settings);
        let mut publisher = publisher_with(1, &node, "t");
        (1..=300).for_each(|seq| publisher.publish_more(&payload(seq, 900)).unwrap());
        drop(node);
        assert_eq!(account_for(300, &until_end(&mut subscriber)), 0);
    });
}

#[test]
fn handles_of_a_closed_node_fail_once_their_queues_are_empty() {
    everywhere(|settings| {
        let node = open(&settings);
        let mut subscriber = node.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        publisher.publish(b"last").unwrap();
        assert_eq!(node.close(), node.close());
        assert!(matches!(publisher.publish(b"late"), Err(Error::Closed)));
        assert!(matches!(publisher.claim(1), Err(Error::Closed)));
        assert!(matches!(node.publisher("u"), Err(Error::Closed)));
        assert!(matches!(node.subscribe("u"), Err(Error::Closed)));
        assert!(matches!(node.drive(), Err(Error::Closed)));
        assert_eq!(until_end(&mut subscriber), whole_stream(["last"]));
        assert!(matches!(subscriber.recv(), Err(Error::Closed)));
        assert!(matches!(subscriber.poll(1, |_| ()), Err(Error::Closed)));
        assert_eq!(node.counters().messages_delivered, 1);
    });
}

#[test]
fn closing_wakes_the_threads_that_wait_on_the_node() {
    everywhere(|settings| {
        let node = open(&settings);
        let (mut subscriber, publisher) =
            (node.subscribe("a").unwrap(), node.publisher("b").unwrap());
        thread::scope(|scope| {
            let receiving = scope.spawn(|| subscriber.wait(TIMEOUT));
            let waiting = scope.spawn(|| publisher.wait_for_subscribers(1, TIMEOUT));
            node.close();
            assert!(matches!(receiving.join().unwrap(), Err(Error::Closed)));
            assert!(matches!(waiting.join().unwrap(), Err(Error::Closed)));
        });
    });
}

#[test]
fn a_close_that_runs_out_of_time_names_who_had_not_confirmed() {
    everywhere(|settings| {
        let (asleep, node) =
            (open(&settings.clone().reactor(Reactor::Caller)), open_threaded(&settings));
        let _subscriber = asleep.subscribe("t").unwrap();
        let mut publisher = node.publisher("t").unwrap();
        while publisher.wait_for_subscribers(1, Duration::from_millis(1)).is_err() {
            asleep.drive().unwrap();
        }
        publisher.publish(b"unheard").unwrap();
        assert_eq!(node.close_within(Duration::from_millis(50)).unconfirmed, [asleep.id()]);
    });
}

#[test]
fn a_publisher_that_falls_silent_ends_its_stream_and_later_goes_on_with_it() {
    let settings = private_domain(Reactor::Caller);
    let far = open_threaded(&settings.clone().node_timeout(Duration::from_millis(300)));
    let (mut subscriber, node) = (far.subscribe("t").unwrap(), open(&settings));
    let mut publisher = publisher_with(1, &node, "t");
    let mut seen = until_end(&mut subscriber);
    assert_eq!(seen, [Seen::Start(1), Seen::End(EndReason::Timeout)]);
    publisher.publish(&payload(1, 8)).unwrap();
    while seen.iter().all(|event| !matches!(event, Seen::Message(..) | Seen::Loss(..))) {
        node.drive().unwrap();
        subscriber.poll(1, |event| seen.push(event.into())).unwrap();
    }
    assert!(matches!(seen.last(), Some(Seen::Message(1, _) | Seen::Loss(1, 1))), "{seen:?}");
    assert_eq!(seen.iter().filter(|event| matches!(event, Seen::Start(_))).count(), 1);
}

#[test]
fn a_subscriber_that_leaves_is_not_left_behind() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        thread::scope(|scope| {
            scope.spawn(|| drop((subscriber, far)));
            (0..30_000).for_each(|_| publisher.publish_more(&[0; 1000]).unwrap());
            assert!(node.close().is_complete());
        });
    });
}

#[test]
fn an_abort_or_a_panic_delivers_what_was_published_and_ends_the_stream_as_aborted() {
    everywhere(|settings| {
        for panics in [false, true] {
            let (far, node) = (open_threaded(&settings), open(&settings));
            let mut subscriber = far.subscribe("t").unwrap();
            publisher_with(1, &node, "t").publish(b"half").unwrap();
            assert_eq!(next(&mut subscriber), Seen::Start(1));
            if panics {
                let fail = move || {
                    let _node = node;
                    std::panic::resume_unwind(Box::new("the input broke"))
                };
                assert!(thread::spawn(fail).join().is_err());
            } else {
                assert!(node.abort().is_complete());
                node.close();
            }
            let rest = [Seen::Message(1, b"half".into()), Seen::End(EndReason::Aborted)];
            assert_eq!(until_end(&mut subscriber), rest);
        }
    });
}

#[test]
fn a_close_that_runs_out_of_time_with_messages_unsent_is_no_clean_end() {
    let settings = private_domain(Reactor::Thread).transport(fanwire::Transport::Unicast);
    let (far, node) = (open(&settings), open(&settings.clone().data_limit(100_000)));
    let mut subscriber = far.subscribe("t").unwrap();
    let mut publisher = publisher_with(1, &node, "t");
    // The feed is not called until the large message has left, which takes half a minute.
    let feed = node.feed("t", |_| fanwire::Fed::Last).unwrap();
    publisher.publish(&[0; 400_000]).unwrap();
    while node.counters().messages_published == 0 {
        thread::yield_now();
    }
    feed.ready().unwrap();
    assert_eq!(node.close_within(Duration::from_millis(20)).discarded, 1);
    assert_eq!(until_end(&mut subscriber).last(), Some(&Seen::End(EndReason::Aborted)));
}

#[test]
fn a_node_that_is_dropped_under_a_claim_closes_after_the_claim() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        let mut claim = publisher.claim(1).unwrap();
        drop(node);
        claim[0] = b'x';
        claim.commit();
        assert_eq!(until_end(&mut subscriber), whole_stream(["x"]));
    });
}

#[test]
fn a_closing_node_keeps_more_than_a_queue_of_its_own_messages_for_its_subscriber() {
    everywhere(|settings| {
        let node = open(&settings);
        let mut subscriber = node.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        let messages: Vec<_> = (1..=150).map(|seq| payload(seq, 20_000)).collect();
        publisher.publish(&messages[0]).unwrap();
        let mut seen = vec![next(&mut subscriber), next(&mut subscriber)];
        assert_eq!(subscriber.poll(1, |_| {}).unwrap(), 0);
        messages[1..].iter().for_each(|message| publisher.publish(message).unwrap());
        assert!(node.close().is_complete());
        seen.extend(until_end(&mut subscriber));
        let (count, last) = (seen.len(), seen.last().filter(|it| !matches!(it, Seen::Message(..))));
        assert!(seen == whole_stream(messages), "{count} events, ending in {last:?}");
    });
}
