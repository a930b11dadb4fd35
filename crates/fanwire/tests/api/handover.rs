//! Which thread of a default node sends and receives.

use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use fanwire::{Error, Fed, Reactor, Settings};

use crate::support::*;

/// Tells on which thread a duty cycle ended, as that thread wakes the tasks.
struct Witness(mpsc::Sender<ThreadId>);

impl Wake for Witness {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(thread::current().id());
    }
}

fn witness() -> (Waker, mpsc::Receiver<ThreadId>) {
    let (tell, told) = mpsc::channel();
    (Arc::new(Witness(tell)).into(), told)
}

fn on_every_transport(test: impl Fn(Settings)) {
    for transport in TRANSPORTS {
        test(private_domain(Reactor::Thread).transport(transport));
    }
}

/// The node's thread may happen to be awake for a timer, and then does the work itself.
fn repeat_until(mut attempt: impl FnMut() -> bool) {
    let began = Instant::now();
    while !attempt() {
        assert!(began.elapsed() < TIMEOUT);
    }
}

#[test]
fn a_lone_message_is_sent_by_the_thread_that_publishes_it() {
    on_every_transport(|settings| {
        let (node, far) = (open(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        assert_eq!(next(&mut subscriber), Seen::Start(1));
        repeat_until(|| {
            let (task, woken_on) = witness();
            node.wake_on_progress(&task).unwrap();
            publisher.publish(b"x").unwrap();
            assert!(matches!(next(&mut subscriber), Seen::Message(..)));
            woken_on.recv_timeout(TIMEOUT).unwrap() == thread::current().id()
        });
    });
}

#[test]
fn a_waiting_thread_reads_for_every_subscription_and_the_nodes_thread_goes_on_after_it() {
    on_every_transport(|settings| {
        let (node, far) = (open(&settings), open(&settings));
        let (mut waiting, mut other) = (far.subscribe("a").unwrap(), far.subscribe("b").unwrap());
        let (mut a, mut b) = (publisher_with(1, &node, "a"), publisher_with(1, &node, "b"));
        assert_eq!([next(&mut waiting), next(&mut other)], [Seen::Start(1), Seen::Start(1)]);
        let mut delivering_thread = || {
            let (task, woken_on) = witness();
            other.wake_on_event(&task).unwrap();
            b.publish(b"x").unwrap();
            let thread = woken_on.recv_timeout(TIMEOUT).unwrap();
            assert!(matches!(next(&mut other), Seen::Message(..)));
            thread
        };
        thread::scope(|scope| {
            // A thread that meets a busy reactor leaves the sockets alone until its call ends.
            let reader = scope.spawn(|| {
                repeat_until(|| waiting.wait(Duration::from_millis(20)).is_ok());
                next(&mut waiting)
            });
            repeat_until(|| delivering_thread() == reader.thread().id());
            a.publish(b"end").unwrap();
            assert_eq!(reader.join().unwrap(), Seen::Message(1, b"end".into()));
        });
        assert_ne!(delivering_thread(), thread::current().id());
    });
}

#[test]
fn several_threads_that_wait_on_one_node_each_get_their_own_messages() {
    const ROUNDS: u64 = 2000;
    on_every_transport(|settings| {
        let nodes = [open(&settings), open(&settings)];
        let exchange = |side: usize, pair: usize| {
            let mut subscriber = nodes[side].subscribe(&format!("{pair}.{side}")).unwrap();
            let mut publisher = publisher_with(1, &nodes[side], &format!("{pair}.{}", 1 - side));
            assert_eq!(next(&mut subscriber), Seen::Start(1));
            for seq in 1..=ROUNDS {
                if side == 0 {
                    publisher.publish(&payload(seq, 20)).unwrap();
                }
                // Short waits make the threads change roles often.
                let patience = Duration::from_micros(seq % 7 * 20);
                assert!(matches!(subscriber.wait(patience), Ok(()) | Err(Error::TimedOut)));
                assert_eq!(next(&mut subscriber), Seen::Message(seq, payload(seq, 20)));
                if side == 1 {
                    publisher.publish(&payload(seq, 20)).unwrap();
                }
            }
        };
        thread::scope(|scope| {
            (0..6).for_each(|index| drop(scope.spawn(move || exchange(index % 2, index / 2))));
        });
    });
}

#[test]
fn a_feed_is_never_called_on_a_thread_of_the_application() {
    let node = open(&private_domain(Reactor::Thread));
    let mut subscriber = node.subscribe("*").unwrap();
    let mut publisher = publisher_with(1, &node, "t");
    let (tell, called_on) = mpsc::channel();
    let fill = move |_: &mut Vec<u8>| {
        let _ = tell.send(thread::current().id());
        Fed::Last
    };
    let feed = node.feed("fed", fill).unwrap();
    for _ in 0..1000 {
        feed.ready().unwrap();
        publisher.publish(b"x").unwrap();
        next(&mut subscriber);
        assert_ne!(called_on.recv_timeout(TIMEOUT).unwrap(), thread::current().id());
    }
}
