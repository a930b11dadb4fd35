//! Messages that are written in place, and large ones that are read where they were written.

use std::thread;
use std::time::Duration;

use fanwire::{
    Error, Event, MessageView, Pace, Publisher, Reactor, Settings, Subscriber, Subscription,
    Transport,
};

use crate::support::*;

const FRAME: usize = 1 << 20;

fn in_shared_memory(test: impl Fn(Settings)) {
    over(&[Transport::Shm], test);
}

/// Publishes in each of the four ways by turns.
fn publish_somehow(publisher: &mut Publisher, seq: u64, len: usize) {
    let data = payload(seq, len);
    match seq % 4 {
        0 => publisher.publish(&data).unwrap(),
        1 => publisher.publish_parts(&[&data[..len / 3], &[], &data[len / 3..]]).unwrap(),
        way => {
            let claim = if way == 2 { publisher.claim(len) } else { publisher.loan(len) };
            let mut claim = claim.unwrap();
            assert!(way != 2 || claim.iter().all(|&byte| byte == 0));
            claim.copy_from_slice(&data);
            claim.commit();
        }
    }
}

/// The next message, and whether it lay in shared memory.
fn next_view(subscriber: &mut Subscriber) -> (MessageView, bool) {
    loop {
        match subscriber.recv_timeout(TIMEOUT).unwrap() {
            Event::Message(message) => return (message.view().unwrap(), message.is_shared()),
            event => assert!(matches!(event, Event::Start(_)), "{event:?}"),
        }
    }
}

#[test]
fn every_way_of_publishing_keeps_the_bytes_and_the_order_at_every_size() {
    let sizes = [0, 1, 1400, 32_767, 32_768, 32_769, 65_536, 3, FRAME + 1, 200_001, 5];
    let sizes = || (1..).zip(sizes.into_iter().cycle().take(4 * sizes.len()));
    everywhere(|settings| {
        let (node, far) = (open(&settings), open_threaded(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let reader = thread::spawn(move || until_end(&mut subscriber));
        let mut publisher = publisher_with(1, &node, "t");
        for (seq, len) in sizes() {
            publisher.loan(len).unwrap().fill(0xee);
            publish_somehow(&mut publisher, seq, len);
        }
        node.close();
        assert!(
            reader.join().unwrap() == whole_stream(sizes().map(|(seq, len)| payload(seq, len)))
        );
    });
}

#[test]
fn a_loan_reaches_a_subscriber_of_its_host_with_no_copy() {
    in_shared_memory(|settings| {
        let (node, far) = (open(&settings), open_threaded(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        // A buffer that is lent again still has what was written into it, which a copy would not.
        let is_lent_again = (1..1000).any(|seq| {
            let mut loan = publisher.loan(FRAME).unwrap();
            let is_stale = loan[FRAME - 1] == 7;
            (loan[0], loan[FRAME - 1]) = (seq as u8, 7);
            loan.commit();
            let (view, is_shared) = next_view(&mut subscriber);
            assert_eq!((view.len(), view[0], view[FRAME - 1]), (FRAME, seq as u8, 7));
            is_stale && is_shared
        });
        assert!(is_lent_again);
    });
}

#[test]
fn views_stay_whole_while_held_and_beyond_a_share_they_are_copies() {
    in_shared_memory(|settings| {
        let (node, far) = (open(&settings), open_threaded(&settings));
        let (mut holder, mut other) = (far.subscribe("t").unwrap(), node.subscribe("t").unwrap());
        let mut publisher = publisher_with(2, &node, "t");
        let mut exchange = |seq| {
            publisher.publish(&payload(seq, 40_000)).unwrap();
            assert_eq!(*next_view(&mut other).0, payload(seq, 40_000));
            next_view(&mut holder)
        };
        let held: Vec<_> = (1..=100).map(&mut exchange).collect();
        assert!(held[0].1 && !held[99].1);
        // The holder's node hangs up, and the publisher goes on writing to the same ring.
        far.close();
        for seq in 101..=300 {
            publisher.publish(&payload(seq, 40_000)).unwrap();
            assert!(next_view(&mut other).1);
        }
        node.close();
        drop((node, far, holder, other, publisher));
        assert!((1..).zip(&held).all(|(seq, (view, _))| **view == payload(seq, 40_000)));
    });
}

#[test]
fn large_messages_hold_their_publisher_back_and_none_is_lost() {
    in_shared_memory(|settings| {
        let settings = settings.backlog(8 << 20);
        let (node, far) = (open(&settings), open_threaded(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        let is_taken = |seq: &u64| match publisher
            .publish_timeout(&payload(*seq, FRAME), Duration::from_millis(300))
        {
            Err(Error::TimedOut) => false,
            published => published.map(|()| true).unwrap(),
        };
        let published = (1..100).take_while(is_taken).count() as u64;
        assert!((2..40).contains(&published), "{published}");
        let reader = thread::spawn(move || until_end(&mut subscriber));
        (published + 1..=100).for_each(|seq| publish_somehow(&mut publisher, seq, FRAME));
        node.close();
        assert_eq!(account_for(100, &reader.join().unwrap()), 0);
    });
}

#[test]
fn a_reader_that_is_not_waited_for_is_told_which_buffers_it_lost() {
    for (pace, passive) in [(Pace::Source, false), (Pace::Fastest, false), (Pace::Slowest, true)] {
        let settings = private_domain(Reactor::Thread).transport(Transport::Shm).pace(pace);
        let (node, prompt) = (open(&settings), open(&settings));
        let stopped = open(&settings.clone().reactor(Reactor::Caller));
        let mut first = prompt.subscribe("t").unwrap();
        let mut second = stopped.subscribe_with(Subscription::new(["t"]).passive(passive)).unwrap();
        let mut publisher = node.publisher("t").unwrap();
        while publisher.subscribers() < 2 {
            stopped.drive().unwrap();
        }
        for seq in 1..=60 {
            publish_somehow(&mut publisher, seq, FRAME);
            assert_eq!(*next_view(&mut first).0, payload(seq, FRAME));
        }
        let reader = thread::spawn(move || until_end(&mut second));
        node.close();
        let lost = account_for(60, &reader.join().unwrap());
        assert!((1..60).contains(&lost), "{lost} under {pace:?}");
    }
}

#[test]
fn a_message_too_large_for_a_buffer_goes_in_fragments() {
    in_shared_memory(|settings| {
        let (node, far) = (open(&settings.clone().memory(32 << 20)), open_threaded(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let reader = thread::spawn(move || [(); 4].map(|()| next_view(&mut subscriber)));
        let mut publisher = publisher_with(1, &node, "t");
        (1..=4).for_each(|seq| publish_somehow(&mut publisher, seq, 5 * FRAME));
        node.close();
        for (seq, (view, is_shared)) in (1..).zip(reader.join().unwrap()) {
            assert!(!is_shared && *view == payload(seq, 5 * FRAME));
        }
    });
}

/// The subscriber would have to copy them all once the publisher had gone.
#[test]
fn a_close_is_not_complete_while_large_messages_are_unread() {
    let settings = private_domain(Reactor::Caller).transport(Transport::Shm);
    let (node, far) = (open_threaded(&settings), open(&settings));
    let mut subscriber = far.subscribe("t").unwrap();
    let mut publisher = node.publisher("t").unwrap();
    while publisher.wait_for_subscribers(1, Duration::ZERO).is_err() {
        subscriber.poll(1, |_| ()).unwrap();
    }
    publisher.publish(&payload(1, 8 * FRAME)).unwrap();
    assert!(!node.close_within(Duration::from_millis(200)).is_complete());
}
