use std::thread;
use std::time::Duration;

use fanwire::{Error, LeftBehindCause, Notice, Pace, Publisher, Subscription};

use crate::support::*;

const SIZE: usize = 1000;

/// Far more than every queue and window together.
const FLOOD: u64 = 40_000;

/// A tenth of the flood, which the default would hold whole.
const BACKLOG: usize = 4 << 20;

fn flood(publisher: &mut Publisher) {
    (1..=FLOOD).for_each(|seq| publisher.publish_more(&payload(seq, SIZE)).unwrap());
}

#[test]
fn an_unread_subscription_holds_the_publisher_back_and_loses_nothing() {
    everywhere(|settings| {
        let settings = settings.backlog(BACKLOG);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        publisher.publish(&payload(1, SIZE)).unwrap();
        let mut published = 1;
        let brief = Duration::from_millis(100);
        while publisher.publish_timeout(&payload(published + 1, SIZE), brief).is_ok() {
            published += 1;
            assert!(published < FLOOD, "nothing holds the publisher back");
        }
        while publisher.try_publish(&payload(published + 1, SIZE)).is_ok() {
            published += 1;
            assert!(published < FLOOD, "nothing holds the publisher back");
        }
        thread::scope(|scope| {
            let seen = scope.spawn(|| until_end(&mut subscriber));
            assert!(node.close().is_complete());
            assert_eq!(account_for(published, &seen.join().unwrap()), 0);
        });
    });
}

#[test]
fn a_lane_that_is_held_back_does_not_block_another() {
    everywhere(|settings| {
        let (slow, quick) = (open_threaded(&settings), open_threaded(&settings));
        let (unread, mut read) =
            (slow.subscribe("slow").unwrap(), quick.subscribe("quick").unwrap());
        let node = open(&settings);
        let mut held = publisher_with(1, &node, "slow");
        while held.publish_timeout(&[0; SIZE], Duration::from_millis(100)).is_ok() {}
        publisher_with(1, &node, "quick").publish_timeout(b"through", TIMEOUT).unwrap();
        let mut seen = Vec::new();
        while seen.len() < 2 {
            node.drive().unwrap();
            read.poll(1, |event| seen.push(Seen::from(event))).unwrap();
        }
        assert_eq!(seen, whole_stream([b"through"])[..2]);
        drop(unread);
        assert!(node.close().is_complete());
    });
}

#[test]
fn a_topic_that_leaves_a_held_lane_goes_on_and_the_one_that_stays_still_waits() {
    everywhere(|settings| {
        let settings = settings.max_stall(None);
        let (slow, node) = (open_threaded(&settings), open(&settings));
        let [unread, withdrawn] = ["stays", "leaves"].map(|topic| slow.subscribe(topic).unwrap());
        let mut topics = ["stays", "leaves"].map(|topic| publisher_with(1, &node, topic));
        let offer = |to: &mut Publisher| to.publish_timeout(&[0; SIZE], Duration::from_millis(100));
        let fill = |to: &mut Publisher| (0..).take_while(|_| offer(to).is_ok()).count();
        while topics.iter_mut().map(fill).sum::<usize>() > 0 {}
        let [stays, leaves] = &mut topics;
        drop(withdrawn);
        (0..FLOOD).for_each(|_| leaves.publish_timeout(&[0; SIZE], TIMEOUT).unwrap());
        assert!((0..FLOOD).any(|_| offer(stays).is_err()));
        drop(unread);
        assert!(node.close().is_complete());
    });
}

#[test]
fn a_subscription_that_nobody_polls_is_left_behind_and_told_exactly_what_it_lost() {
    everywhere(|settings| {
        let settings = settings.max_stall(Duration::from_millis(200)).backlog(BACKLOG);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        flood(&mut publisher_with(1, &node, "t"));
        assert!(node.close().left_behind > 0);
        assert!(notices(&node).iter().any(|notice| matches!(notice,
            Notice::LeftBehind { subscriber, cause: LeftBehindCause::NotPolling, .. }
                if *subscriber == far.id())));
        assert!(account_for(FLOOD, &until_end(&mut subscriber)) > 0);
    });
}

#[test]
fn a_passive_subscription_takes_loss_where_another_would_hold_the_publisher_back() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut passive = far.subscribe_with(Subscription::new(["t"]).passive(true)).unwrap();
        // An ordinary subscription beside it makes the publisher wait for this node at the end.
        let mut ordinary = far.subscribe("t").unwrap();
        thread::scope(|scope| {
            let seen = scope.spawn(|| until_end(&mut ordinary));
            flood(&mut publisher_with(2, &node, "t"));
            assert!(node.close().is_complete());
            assert_eq!(account_for(FLOOD, &seen.join().unwrap()), 0);
        });
        assert!(account_for(FLOOD, &until_end(&mut passive)) > 0);
    });
}

#[test]
fn a_source_paced_publisher_is_never_held_back() {
    everywhere(|settings| {
        let settings = settings.pace(Pace::Source).memory(16 << 20);
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        flood(&mut publisher_with(1, &node, "t"));
        thread::scope(|scope| {
            let seen = scope.spawn(|| until_end(&mut subscriber));
            node.close();
            assert!(account_for(FLOOD, &seen.join().unwrap()) > 0);
        });
    });
}

#[test]
fn too_little_memory_for_a_message_is_an_error_that_names_the_setting() {
    everywhere(|settings| {
        let node = open(&settings.memory(4 << 20));
        let error = node.publisher("t").unwrap().publish(&vec![0; 2 << 20]).unwrap_err();
        assert!(matches!(error, Error::MessageTooLarge { size: 2_097_152, .. }));
        assert!(error.to_string().contains("`memory`"), "{error}");
    });
}
