//! Applications that write and read shared memory by themselves, past their nodes' queues.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::task::{Wake, Waker};
use std::thread;
use std::time::Duration;

use fanwire::{EndReason, Event, Node, Pace, Publisher, Reactor, Settings, Subscriber, Transport};
use fanwire_sys::PollSet;

use crate::support::*;

fn in_both_modes(test: impl Fn(Settings)) {
    over(&[Transport::Shm], test);
}

fn is_in_a_ring(data: &[u8]) -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.contains("memfd:fanwire")).any(|line| {
        let (start, end) = line.split(' ').next().unwrap().split_once('-').unwrap();
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).unwrap());
        (start..end).contains(&data.as_ptr().addr())
    })
}

struct Pair {
    publisher: Publisher,
    subscriber: Subscriber,
    published: u64,
    near: Node,
    far: Node,
}

impl Pair {
    /// The subscriber is on a node with these settings, and its publisher on a node with a thread.
    fn new(settings: &Settings) -> Self {
        let (near, far) = (open(settings), open_threaded(settings));
        let mut subscriber = near.subscribe("t").unwrap();
        let publisher = far.publisher("t").unwrap();
        assert_eq!(next(&mut subscriber), Seen::Start(1));
        publisher.wait_for_subscribers(1, TIMEOUT).unwrap();
        Self { publisher, subscriber, published: 0, near, far }
    }

    fn publish(&mut self, count: u64) {
        for _ in 0..count {
            self.published += 1;
            self.publisher.publish_more(&payload(self.published, 100)).unwrap();
        }
        self.publisher.flush().unwrap();
    }

    /// Publishes bursts until the first message of one is read in place, and leaves its rest unread.
    fn begin_reading_in_place(&mut self, burst: u64) {
        for _ in 0..10_000 {
            assert_eq!(self.subscriber.poll(1, |_| {}).unwrap(), 0);
            self.publish(burst);
            let mut is_in_place = None;
            while is_in_place.is_none() {
                let check = |event: Event<'_>| {
                    let Event::Message(message) = event else { panic!("{event:?}") };
                    is_in_place = Some(is_in_a_ring(message.data));
                };
                self.subscriber.poll(1, check).unwrap();
            }
            if is_in_place == Some(true) {
                return;
            }
            self.expect_last(burst - 1);
        }
        panic!("no message was read in place");
    }

    fn expect_last(&mut self, count: u64) {
        for seq in self.published + 1 - count..=self.published {
            assert_eq!(next(&mut self.subscriber), Seen::Message(seq, payload(seq, 100)));
        }
    }
}

#[test]
fn a_message_that_is_being_read_outlasts_its_ring_being_lapped_and_both_nodes() {
    let settings = private_domain(Reactor::Thread).transport(Transport::Shm).pace(Pace::Source);
    let mut pair = Pair::new(&settings);
    let mut is_checked = false;
    while !is_checked {
        pair.begin_reading_in_place(2);
        let Ok(Event::Message(message)) = pair.subscriber.recv() else { panic!("no message") };
        if is_in_a_ring(message.data) {
            // Other subscribers keep the ring in use, whatever becomes of this one.
            let other = open(&settings);
            let _others = other.subscribe("t").unwrap();
            pair.publisher.wait_for_subscribers(2, TIMEOUT).unwrap();
            let mut lap = || (0..2000).for_each(|_| pair.publisher.publish(&[0; 20_000]).unwrap());
            lap();
            std::mem::replace(&mut pair.near, open(&settings)).close();
            lap();
            assert_eq!(message.data, payload(message.seq, 100));
            is_checked = true;
        }
    }
}

#[test]
fn a_node_takes_a_ring_back_from_a_subscriber_that_stops_reading() {
    let mut pair = Pair::new(&private_domain(Reactor::Thread).transport(Transport::Shm));
    pair.begin_reading_in_place(3);
    // This is more than the ring's window and the queue hold together.
    pair.publish(100_000);
    let published = pair.published;
    assert!(pair.far.close().unconfirmed.is_empty());
    for seq in published - 100_001..=published {
        assert_eq!(next(&mut pair.subscriber), Seen::Message(seq, payload(seq, 100)));
    }
    assert_eq!(next(&mut pair.subscriber), Seen::End(EndReason::Closed));
    let counters = pair.near.counters();
    assert_eq!([counters.messages_delivered, counters.delivered_shm], [published; 2]);
}

#[test]
fn an_event_loop_sees_what_is_left_of_a_run_and_what_comes_after_it() {
    in_both_modes(|settings| {
        let mut pair = Pair::new(&settings);
        let mut descriptors = PollSet::new();
        descriptors.push(pair.near.descriptor().unwrap());
        pair.begin_reading_in_place(5);
        pair.far.drain(TIMEOUT).unwrap();
        for left in [4, 1] {
            let mut taken = 0;
            while taken < left {
                let timeout = pair.near.prepare_wait().unwrap();
                if left == 1 && taken == 0 && timeout != Some(Duration::ZERO) {
                    pair.publish(1);
                }
                let ready = descriptors.wait(timeout.or(Some(TIMEOUT))).unwrap();
                assert!(ready > 0 || timeout.is_some(), "the descriptor never became readable");
                pair.near.drive().unwrap();
                taken += pair.subscriber.poll(1, |_| {}).unwrap();
            }
        }
    });
}

struct Task(Sender<()>);

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

#[test]
fn a_task_that_has_read_in_place_is_woken_for_each_later_message() {
    let mut pair = Pair::new(&private_domain(Reactor::Thread).transport(Transport::Shm));
    let (sender, woken) = mpsc::channel();
    let task = Waker::from(Arc::new(Task(sender)));
    pair.begin_reading_in_place(1);
    for _ in 0..200 {
        pair.subscriber.wake_on_event(&task).unwrap();
        assert_eq!(pair.subscriber.poll(1, |_| {}).unwrap(), 0);
        pair.publish(1);
        while {
            woken.recv_timeout(TIMEOUT).unwrap();
            pair.subscriber.wake_on_event(&task).unwrap();
            pair.subscriber.poll(1, |_| {}).unwrap() == 0
        } {}
    }
}

/// Every call, size and change of topic, so that messages keep changing between the ring, the
/// publish queue and the subscription's queue.
fn publish_mixed(node: &Node, thread: u64, count: u64) {
    let mut publishers =
        [0, 1].map(|topic| publisher_with(1, node, &format!("t.{thread}.{topic}")));
    for number in 0..count {
        let publisher = &mut publishers[usize::from(number % 700 > 600 && number % 2 == 0)];
        let len = if number % 1999 == 0 { 40_000 } else { 8 + number as usize % 90 };
        let mut data = payload(number, len);
        data[..8].copy_from_slice(&number.to_le_bytes());
        match number % 331 {
            0 => publisher.publish_parts(&[&data[..5], &data[5..]]).unwrap(),
            1 => publisher.publish_more(&data).and_then(|()| publisher.flush()).unwrap(),
            2..40 => publisher.publish(&data).unwrap(),
            _ => publisher.publish_more(&data).unwrap(),
        }
    }
}

#[test]
fn each_threads_order_holds_across_topics_and_paths() {
    const COUNT: u64 = 60_000;
    in_both_modes(|settings| {
        let threads =
            if settings.get("reactor").unwrap().as_deref() == Some("caller") { 1 } else { 4 };
        let near = open(&settings);
        let mut subscriber = near.subscribe("t.**").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| {
                let far = &open(&settings);
                thread::scope(|scope| {
                    (0..threads)
                        .for_each(|it| drop(scope.spawn(move || publish_mixed(far, it, COUNT))));
                });
                far.drain(TIMEOUT).unwrap();
                assert_eq!(far.counters().messages_published, threads * COUNT);
            });
            let (mut expected, mut ends) = ([0; 4], 0);
            while ends < 2 * threads {
                subscriber.wait(TIMEOUT).unwrap();
                let check = |event: Event<'_>| match event {
                    Event::Message(message) => {
                        let next = &mut expected[usize::from(message.topic.as_bytes()[2] - b'0')];
                        assert_eq!(message.data[..8], u64::to_le_bytes(*next));
                        assert_eq!(message.data[8..], payload(*next, message.data.len())[8..]);
                        *next += 1;
                    }
                    Event::End(_) => ends += 1,
                    other => assert!(matches!(other, Event::Start(_)), "{other:?}"),
                };
                subscriber.poll(77, check).unwrap();
            }
            assert!(expected[..threads as usize].iter().all(|&next| next == COUNT));
            assert_eq!(near.counters().messages_delivered, threads * COUNT);
            near.close();
        });
    });
}

#[test]
fn a_removed_pattern_stops_a_stream_that_was_being_read_in_place() {
    in_both_modes(|settings| {
        let mut pair = Pair::new(&settings);
        pair.begin_reading_in_place(1);
        let patterns = pair.subscriber.patterns();
        patterns.add(["u"]).unwrap();
        let mut other = pair.far.publisher("u").unwrap();
        assert_eq!(next(&mut pair.subscriber), Seen::Start(1));
        pair.begin_reading_in_place(1);
        patterns.remove(["t"]).unwrap();
        pair.publish(10);
        other.publish(b"last").unwrap();
        assert_eq!(next(&mut pair.subscriber), Seen::Message(1, b"last".into()));
    });
}

#[test]
fn a_closing_node_takes_what_another_nodes_ring_holds_for_it() {
    in_both_modes(|settings| {
        let mut pair = Pair::new(&settings);
        pair.begin_reading_in_place(1);
        pair.publish(5000);
        pair.far.drain(TIMEOUT).unwrap();
        std::mem::replace(&mut pair.near, open(&settings)).close();
        pair.expect_last(5000);
    });
}

#[test]
fn a_poll_of_a_caller_driven_node_returns_though_its_ring_never_runs_empty() {
    let mut pair = Pair::new(&private_domain(Reactor::Caller).transport(Transport::Shm));
    pair.begin_reading_in_place(1);
    pair.publish(1);
    pair.subscriber.wait(TIMEOUT).unwrap();
    let mut published = 0;
    let refill = |_: Event<'_>| {
        published += 1;
        assert!(published < 100_000, "the poll never ends");
        pair.publisher.publish(b"more").unwrap();
    };
    assert!(pair.subscriber.poll(usize::MAX, refill).unwrap() > 0);
}
