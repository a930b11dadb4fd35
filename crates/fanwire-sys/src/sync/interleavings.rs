//! Runs the bias and the hand-over of a node's work under loom, which tries every order of the
//! threads' steps.

use loom::sync::atomic::Ordering::{self, Acquire, Relaxed, Release, SeqCst};
use loom::sync::atomic::{AtomicUsize, fence};
use loom::sync::{Arc, Mutex};
use loom::thread;

use super::bias::BiasWords;
use super::wake_request::WakeRequest;
use super::word::Word;

/// With `FENCED` off, the fences do nothing, to show that these checks can fail.
#[derive(Default)]
struct Model<const FENCED: bool>(AtomicUsize);

impl<const FENCED: bool> Word for Model<FENCED> {
    fn get(&self, order: Ordering) -> usize {
        self.0.load(order)
    }

    fn set(&self, value: usize, order: Ordering) {
        self.0.store(value, order);
    }

    fn take(&self, order: Ordering) -> usize {
        self.0.swap(0, order)
    }

    fn fence() {
        if FENCED {
            fence(SeqCst);
        }
    }

    // `membarrier` has the effect of a fence in each of the two threads.
    fn light_fence() {
        Self::fence();
    }

    fn heavy_fence() {
        Self::fence();
    }
}

fn add_one(total: &AtomicUsize) {
    total.store(total.load(Relaxed) + 1, Relaxed);
}

/// One thread has the bias, while another revokes it and then earns it.
fn move_a_bias<const FENCED: bool>() {
    const THREADS: [usize; 2] = [1 << 12, 2 << 12];
    loom::model(|| {
        let shared = Arc::new((BiasWords::<Model<FENCED>>::default(), AtomicUsize::new(0)));
        let (words, total) = &*shared;
        words.grant(THREADS[0]);
        assert!(words.leave(THREADS[0]));
        let favourite = thread::spawn({
            let shared = shared.clone();
            move || {
                let mark = shared.0.try_mark(THREADS[0]);
                mark.inspect(|_| add_one(&shared.1)).map(|mark| mark.clear()).is_some()
            }
        });
        assert!(words.revoke());
        let has_entered = words.is_outside(THREADS[0]);
        if has_entered {
            words.grant(THREADS[1]);
            add_one(total);
            assert!(words.leave(THREADS[1]));
        }
        let entries = usize::from(has_entered) + usize::from(favourite.join().unwrap());
        assert_eq!(total.load(Relaxed), entries, "both were inside");
    });
}

#[derive(Default)]
struct Node<const FENCED: bool> {
    queued: AtomicUsize,
    /// The reactor's lock, and how many messages it has sent.
    reactor: Mutex<usize>,
    asleep: WakeRequest<Model<FENCED>>,
    wakes: AtomicUsize,
}

impl<const FENCED: bool> Node<FENCED> {
    /// Queues a message, and sends it if the node's thread sleeps and the reactor is free.
    fn publish(&self) {
        self.queued.fetch_add(1, Release);
        if self.asleep.is_raised() {
            match self.reactor.try_lock() {
                Ok(mut sent) => *sent = self.queued.load(Acquire),
                Err(_) => _ = self.wakes.fetch_add(self.asleep.take().into(), Relaxed),
            }
        }
    }

    /// Runs a duty cycle, and returns whether the node's thread then goes to sleep.
    fn work_and_sleep(&self) -> bool {
        let mut sent = self.reactor.lock().unwrap();
        *sent = self.queued.load(Acquire);
        self.asleep.raise();
        self.queued.load(Acquire) == *sent
    }
}

/// Two threads publish, while the node's thread goes to sleep.
fn hand_over_the_sending<const FENCED: bool>() {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(|| {
        let node = Arc::new(Node::<FENCED>::default());
        let publishers = [node.clone(), node.clone()].map(|it| thread::spawn(move || it.publish()));
        let sleeps = node.work_and_sleep();
        publishers.into_iter().for_each(|publisher| publisher.join().unwrap());
        let is_sent = *node.reactor.lock().unwrap() == 2;
        assert!(is_sent || !sleeps || node.wakes.load(Relaxed) > 0, "slept through a message");
    });
}

#[test]
fn a_thread_that_has_lost_the_bias_stays_outside() {
    move_a_bias::<true>();
}

#[test]
#[should_panic(expected = "both were inside")]
fn without_the_fences_two_threads_hold_a_biased_lock() {
    move_a_bias::<false>();
}

#[test]
fn a_queued_message_is_sent_by_some_thread() {
    hand_over_the_sending::<true>();
}

#[test]
#[should_panic(expected = "slept through")]
fn without_the_fences_a_queued_message_is_left_unsent() {
    hand_over_the_sending::<false>();
}
