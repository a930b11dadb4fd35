//! Requests and live objects: machines that stand between a [`Node`] and its application.
//!
//! They publish and subscribe under reserved names, and answer by direct messages. Whoever drives
//! the node gives them, as a [`Sink`](fanwire_proto::Sink) would be given, the deliveries of subscriptions
//! that are not its own, and calls [`Services::run`] before each run of the node.

#![forbid(unsafe_code)]

mod calls;
mod direct;
mod map;
mod names;
mod objects;
mod requests;
mod search;
pub mod wire;

use std::time::Duration;

pub use self::names::{check_service_name, check_service_pattern};
use self::objects::Objects;
pub use self::objects::{
    BindOptions, Change, CrashProbe, LocalReplica, LwwMap, ObjectId, ObjectState, ReplicaError,
    StateMachine, Status, WatchId,
};
use crate::direct::reassembly::Arrived;
use crate::direct::send_queue::Post;
use crate::requests::pending::Asks;
pub use crate::requests::pending::{Reply, ReplyPoll, RequestId, RequestOutcome};
use crate::requests::responders::Desks;
pub use crate::requests::responders::{IncomingRequest, ReplyToken};
use crate::wire::DirectMessage;
use fanwire_proto::Budget;
use fanwire_proto::Config;
use fanwire_proto::Node;
use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{Delivery, StreamName};
use fanwire_proto::{NodeId, SubscriptionId};
use fanwire_proto::{PublishError, TopicError};
use fanwire_proto::{RunningClock, Time};

/// What waits for room or for a subscriber is tried on every turn, and at least this often.
const RETRY: Duration = Duration::from_millis(2);

/// Why a call did nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServiceError {
    /// Try again when the services have run.
    Busy,
    TooLarge {
        size: usize,
        limit: usize,
    },
    /// The allocator refused this many bytes.
    NoMemory {
        size: usize,
    },
    Closed,
    TooManyTopics,
    TooManyPatterns,
    /// The node has bound that name, in a way that cannot be shared.
    AlreadyBound,
    MapFull {
        limit: usize,
    },
    Failed(ReplicaError),
}

impl From<TopicError> for ServiceError {
    fn from(refusal: TopicError) -> Self {
        match refusal {
            TopicError::TooMany => Self::TooManyTopics,
            TopicError::Closed => Self::Closed,
        }
    }
}

impl ServiceError {
    fn of(refusal: PublishError, size: usize) -> Self {
        match refusal {
            PublishError::Busy => Self::Busy,
            PublishError::TooLarge { limit } => Self::TooLarge { size, limit },
            PublishError::NoMemory => Self::NoMemory { size },
            PublishError::Closed => Self::Closed,
        }
    }
}

/// What a machine may touch while it runs.
struct Turn<'a> {
    /// The caller's clock, for the node and for the application's time-outs.
    real: Time,
    /// A clock that leaves out pauses, for judging other nodes.
    now: Time,
    node: &'a mut Node,
    post: &'a mut Post,
    probes: &'a mut Vec<CrashProbe>,
    /// When to run again, on the second of those.
    due: Time,
    /// The next packet may end a wait.
    waits: bool,
    /// The application has something new to look at.
    news: bool,
}

impl Turn<'_> {
    fn again_at(&mut self, due: Time) {
        self.due = self.due.min(due);
    }

    fn wait(&mut self) {
        self.waits = true;
        self.again_at(self.now + RETRY);
    }
}

/// One node's requests, responders and live objects.
#[derive(Debug)]
pub struct Services {
    clock: RunningClock,
    probes: Vec<CrashProbe>,
    post: Post,
    asks: Asks,
    desks: Desks,
    objects: Objects,
    /// Something has happened since the last run.
    stirred: bool,
    waits: bool,
    news: bool,
    closed: bool,
}

impl Services {
    /// `budget` is the node's. A responder keeps `queue` bytes of requests.
    pub fn new(config: &Config, budget: &Budget, queue: usize, now: Time) -> Self {
        Self {
            clock: RunningClock::new(now),
            probes: Vec::new(),
            post: Post::new(config, budget),
            asks: Asks::new(config, budget, now),
            desks: Desks::new(queue, budget),
            objects: Objects::new(config, budget),
            stirred: true,
            waits: false,
            news: false,
            closed: false,
        }
    }

    /// The time without pauses. A turn's time can be earlier than that of a delivery within it.
    fn read_clock(&mut self, real: Time) -> Time {
        let paused = |clock: &RunningClock| clock.last_real() - clock.last();
        let before = paused(&self.clock);
        let now = self.clock.read(real.max(self.clock.last_real()));
        if paused(&self.clock) > before {
            self.objects.on_pause(paused(&self.clock) - before);
        }
        now
    }

    /// As [`Sink::offer`](fanwire_proto::Sink::offer). What is for none of their subscriptions is dropped.
    pub fn offer(&mut self, real: Time, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        self.stirred = true;
        if stream.topic.starts_with(names::REQUEST) {
            self.news = true;
            return self.desks.offer(real, stream, delivery, &mut self.post);
        }
        let now = self.read_clock(real);
        self.objects.on_delivery(now, stream, delivery);
        true
    }

    /// As [`Sink::consumed`](fanwire_proto::Sink::consumed).
    pub fn consumed(&self, subscription: SubscriptionId) -> u64 {
        self.desks.consumed(subscription)
    }

    /// As [`Sink::take_direct`](fanwire_proto::Sink::take_direct). `real` must have been read after the
    /// piece arrived, as another node may be told it as a bound on this node's clock.
    pub fn take_direct(&mut self, real: Time, source: NodeId, piece: DirectFragment<'_>) {
        let now = self.read_clock(real);
        self.stirred = true;
        let letter = match self.post.arrivals.assemble(now, source, piece) {
            Some(Arrived::Whole(letter)) => letter,
            Some(Arrived::Dropped { head, size, was_crowded }) => {
                match DirectMessage::decode(&head) {
                    Ok(DirectMessage::Reply { id, .. }) => {
                        self.asks.on_dropped_reply(RequestId(id), size)
                    }
                    Ok(DirectMessage::Answer(answer)) if !was_crowded => {
                        self.objects.on_dropped_answer(&answer, size);
                    }
                    _ => {}
                }
                return self.news = true;
            }
            None => return,
        };
        match DirectMessage::decode(&letter) {
            Ok(DirectMessage::Reply { id, data }) => {
                self.asks.on_answer(RequestId(id), source, Some(data))
            }
            Ok(DirectMessage::Decline { id }) => self.asks.on_answer(RequestId(id), source, None),
            Ok(DirectMessage::Pull(pull)) => {
                self.objects.on_pull(now, source, pull, &mut self.post)
            }
            Ok(DirectMessage::Answer(answer)) => self.objects.on_answer(now, source, answer),
            Ok(DirectMessage::Reminder { id }) => {
                self.desks.on_reminder(source, id, &mut self.post)
            }
            Ok(DirectMessage::Owing { id, count }) => {
                self.asks.on_owing(RequestId(id), source, count)
            }
            Ok(DirectMessage::Parting { topic, serial, standing }) => {
                self.objects.on_parting(now, source, topic, (serial, standing), &mut self.post);
            }
            Ok(DirectMessage::Receipt { serial }) => self.objects.on_receipt(now, source, serial),
            Ok(DirectMessage::ClockQuery { echo }) => {
                return self.asks.clock.on_query(real, source, echo, &mut self.post);
            }
            Ok(DirectMessage::ClockReply { echo, reading }) => {
                self.desks.on_clock_reply(real, source, (echo, reading), &mut self.post);
            }
            Err(_) => return,
        }
        self.news = true;
    }

    /// Fires the timers, and hands the node what it can take.
    #[inline]
    pub fn run(&mut self, real: Time, node: &mut Node) {
        if self.waits || !self.is_idle(real) {
            self.run_machines(real, node);
        }
    }

    fn run_machines(&mut self, real: Time, node: &mut Node) {
        let (now, post, probes) = (self.read_clock(real), &mut self.post, &mut self.probes);
        probes.clear();
        let mut turn =
            Turn { real, now, node, post, probes, due: Time::NEVER, waits: false, news: false };
        self.asks.run(&mut turn);
        self.desks.run(&mut turn);
        self.objects.run(&mut turn);
        direct::send_queue::run(&mut turn);
        direct::reassembly::run(&mut turn);
        (self.stirred, self.waits, self.news) = (false, turn.waits, self.news | turn.news);
        self.clock.expect(now, turn.due);
    }

    /// Whether they need no run, unless the node has one.
    #[inline]
    pub fn is_idle(&self, real: Time) -> bool {
        real < self.deadline()
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        if self.stirred { Time::ZERO } else { self.clock.expected() }
    }

    /// Whether anything that the application may wait for has happened since the last call.
    pub fn take_wakeup(&mut self) -> bool {
        std::mem::take(&mut self.news)
    }

    /// Whether a request, a reply or a change is waiting to be taken.
    pub fn has_events(&self) -> bool {
        self.asks.has_replies() || self.desks.has_requests() || self.objects.has_changes()
    }

    /// Takes no more work. The node is to stay open until they are [drained](Self::is_drained).
    pub fn close(&mut self) {
        self.desks.decline_all(&mut self.post);
        self.objects.close();
        (self.closed, self.stirred) = (true, true);
    }

    /// The node has been handed every request and reply that can be sent, and if it is closing,
    /// its members have handed over.
    pub fn is_drained(&self) -> bool {
        self.post.is_empty() && self.asks.is_drained() && self.objects.is_drained()
    }
}

/// The messages of a delivery.
fn messages<'a>(delivery: Delivery<'a>) -> impl Iterator<Item = &'a [u8]> {
    let (run, one) = match delivery {
        Delivery::Run(run) => (Some(run.messages()), None),
        Delivery::Message { data, .. } => (None, Some(data)),
        _ => (None, None),
    };
    run.into_iter().flatten().chain(one)
}
