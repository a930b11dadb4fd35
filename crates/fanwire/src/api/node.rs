//! The handle to a node.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use fanwire_proto::{Counters, NodeId, Notice, SubscriberStats};
use fanwire_sys::Epoll;

use super::closer::Closer;
use super::feed::Feed;
use super::patterns::hint_at_wildcards;
use super::publisher::Publisher;
use super::subscriber::{Subscriber, SubscriptionReader};
use super::subscription::Subscription;
use crate::diagnostics::metrics;
use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::io::interface_info::{CurrentInterface, InterfaceInfo};
use crate::runtime::direct::RingSubscriber;
use crate::runtime::driver::Driver;
use crate::runtime::feeds::Fed;
use crate::runtime::queues::conflation::ConflationBuffer;
use crate::runtime::queues::event_queue::event_queue;
use crate::runtime::sink::EventStore;
use crate::runtime::thread;
use crate::settings::{Policy, Settings};

/// After a refused publish, an application's event loop comes back this soon to try again.
const RETRY_REFUSED: Duration = Duration::from_millis(1);

/// One participant: a reactor with its sockets and memory. A program needs only one.
///
/// By default the node runs on a thread of its own. With
/// [`Reactor::Caller`](crate::Reactor::Caller) it runs only inside the application's calls, which
/// should then come from one thread at a time. The methods are the same in both modes.
///
/// Dropping the node [closes](Self::close) it, or during a panic [aborts](Self::abort) it.
#[derive(Debug)]
pub struct Node {
    pub(crate) driver: Arc<Driver>,
    id: NodeId,
    pub(super) opened: Instant,
    pub(super) settings: Settings,
    interfaces: Arc<[CurrentInterface]>,
    pub(super) closer: Arc<Closer>,
    epoll: OnceLock<Arc<Epoll>>,
    /// Held during a survey, as the protocol runs only one at a time.
    pub(super) surveying: Mutex<()>,
}

impl Node {
    /// Opens a node with [`Settings::from_env`]. Unless those name an interface, a peer or etcd,
    /// only this user's programs on this host can reach it.
    ///
    /// # Errors
    ///
    /// As for [`open`](Self::open).
    pub fn new() -> Result<Self> {
        Self::open(Settings::from_env()?)
    }

    /// Opens a node. With the setting `etcd`, it first waits up to five seconds to be
    /// registered; if etcd does not answer, it opens all the same, with a [`Notice`].
    ///
    /// # Errors
    ///
    /// [`Error::Setting`], [`Error::Interface`], or [`Error::Io`] if a port is taken. A `cpu` or a
    /// `priority` that the system refuses is an [`Error::Setting`].
    pub fn open(mut settings: Settings) -> Result<Self> {
        settings.validate()?;
        let (keys, key_notices) = settings.read_keys()?;
        settings.keys = keys;
        // Bound first, so that a port that is taken fails the open before the node joins anything.
        let metrics = metrics::bind(&settings)?;
        let driver = Arc::new(Driver::open(&settings)?);
        let mut reactor = driver.reactor.lock();
        key_notices
            .into_iter()
            .for_each(|notice| reactor.node.telemetry_writer().notice(now(), notice));
        let (id, interfaces) = (reactor.node.id(), reactor.interfaces.clone());
        drop(reactor);
        let serve = |port| metrics::serve(port, driver.clone(), settings.domain);
        let metrics = metrics.map(serve).transpose()?;
        let spawn = |_| thread::spawn(driver.clone(), &settings);
        let thread = driver.threaded.as_ref().map(spawn).transpose()?;
        let closer = Arc::new(Closer::new(driver.clone(), thread, metrics));
        Ok(Self {
            driver,
            id,
            opened: Instant::now(),
            settings,
            interfaces,
            closer,
            epoll: OnceLock::new(),
            surveying: Mutex::default(),
        })
    }

    /// This node's id, which its subscribers see as the source of its messages.
    pub fn id(&self) -> NodeId {
        self.id
    }

    /// Whether this process got the node through `fork`. If so, its calls and those of its
    /// handles fail with [`Error::Forked`], or report nothing if they cannot fail. Closing and
    /// dropping them leave the parent's node as it is.
    pub fn is_inherited(&self) -> bool {
        self.driver.origin.is_inherited()
    }

    /// Whether membership is kept in etcd, so that the numbers of [views](crate::View) are those
    /// of every other node.
    pub fn uses_etcd(&self) -> bool {
        !self.settings.etcd.is_empty()
    }

    /// The interface in use, with the address that it has now or had last.
    pub fn interface(&self) -> &InterfaceInfo {
        self.interfaces[0].get()
    }

    /// The interface of the second network, if the node is on two.
    pub fn redundant_interface(&self) -> Option<&InterfaceInfo> {
        self.interfaces.get(1).map(CurrentInterface::get)
    }

    /// Where the setting `metrics` is served, with the port that was taken if it gave 0.
    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.closer.metrics.as_ref().map(metrics::MetricsServer::address)
    }

    /// A handle for publishing to a topic. The topic's stream lasts until the node closes, and
    /// handles to the same topic share its numbering.
    ///
    /// After a node's first call, messages are held for the setting `discovery-hold`, so that
    /// running subscribers can answer. That is best effort;
    /// [`wait_for_subscribers`](Publisher::wait_for_subscribers) is the guarantee.
    ///
    /// # Errors
    ///
    /// [`Error::Topic`], [`Error::Limit`] or [`Error::Closed`]; [`Error::Setting`] if the topic's
    /// sections in the settings file contradict the node's settings.
    pub fn publisher(&self, topic: &str) -> Result<Publisher> {
        self.publisher_with(topic, &Policy::new())
    }

    /// As [`publisher`](Self::publisher), with a policy that wins over the settings file and the
    /// node's settings. A topic keeps the policy that it got from its first publisher or feed.
    ///
    /// # Errors
    ///
    /// As for [`publisher`](Self::publisher). [`Error::Setting`] names both settings if the policy
    /// contradicts the one that the topic has, has a `data-limit` above the node's, or has
    /// `paced-by` under the pace `source`.
    pub fn publisher_with(&self, topic: &str, policy: &Policy) -> Result<Publisher> {
        let publisher = self.driver.change(|reactor| {
            let id = reactor.topic(topic, policy, &self.settings)?;
            Ok(Publisher::new(self.driver.clone(), reactor, id, topic))
        })?;
        self.driver.self_subscription.after_new_topic(&self.driver, topic);
        Ok(publisher)
    }

    /// Publishes to a topic by pull. After each [`Feed::ready`], `fill` is called with an empty
    /// buffer as soon as the topic has a subscriber and a message could leave at once.
    ///
    /// Feeds take turns, and come after what has been published on their lane. `fill` runs inside
    /// the reactor, so it must be quick and must not wait for a node. If it panics, or writes more
    /// than a message can hold, the feed stops with a [`Notice`], and the node's streams will end
    /// as [`Aborted`](crate::EndReason::Aborted). If it takes a lock, never hold that lock while
    /// calling the node or its handles, [`Feed::ready`] included.
    ///
    /// # Errors
    ///
    /// As for [`publisher`](Self::publisher).
    pub fn feed(
        &self,
        topic: &str,
        fill: impl FnMut(&mut Vec<u8>) -> Fed + Send + 'static,
    ) -> Result<Feed> {
        self.feed_with(topic, &Policy::new(), fill)
    }

    /// As [`feed`](Self::feed), with a policy for the topic.
    ///
    /// # Errors
    ///
    /// As for [`publisher_with`](Self::publisher_with).
    pub fn feed_with(
        &self,
        topic: &str,
        policy: &Policy,
        fill: impl FnMut(&mut Vec<u8>) -> Fed + Send + 'static,
    ) -> Result<Feed> {
        // `fill` may own handles, so it must not be dropped under the lock.
        let id = self.driver.change(|reactor| reactor.topic(topic, policy, &self.settings))?;
        let mut reactor = self.driver.lock()?;
        reactor.has_callbacks = true;
        let link = reactor.feeds.insert(id, topic, Box::new(fill));
        drop(reactor);
        self.driver.self_subscription.after_new_topic(&self.driver, topic);
        Ok(Feed::new(self.driver.clone(), link))
    }

    /// Subscribes to a topic, or to a pattern in which `*` stands for one part of a name and a
    /// final `**` for one or more.
    ///
    /// # Errors
    ///
    /// [`Error::Pattern`], [`Error::Limit`] or [`Error::Closed`].
    pub fn subscribe(&self, pattern: &str) -> Result<Subscriber> {
        self.subscribe_with(Subscription::new([pattern]))
    }

    /// As [`subscribe`](Self::subscribe), with several patterns or with options.
    ///
    /// # Errors
    ///
    /// As for [`subscribe`](Self::subscribe), and [`Error::Conflict`] for
    /// [`latest`](Subscription::latest) with the order [`Arrival`](crate::Order::Arrival).
    pub fn subscribe_with(&self, subscription: Subscription) -> Result<Subscriber> {
        let options = subscription.options(self.settings.max_delay, self.settings.history)?;
        let (writer, queue) = event_queue(self.settings.queue, options.max_delay)
            .map_err(Error::io("make a subscription's queue"))?;
        let (store, conflation) = if subscription.latest {
            let buffer = ConflationBuffer::new(self.driver.lock()?.node.budget());
            let buffer = Arc::new(Mutex::new(buffer));
            (EventStore::Conflated(buffer.clone(), writer.state.clone()), Some((buffer, writer)))
        } else {
            (EventStore::Queue(writer), None)
        };
        let patterns: Vec<&str> = subscription.patterns.iter().map(String::as_str).collect();
        let id = self.driver.change(|reactor| reactor.subscribe(&patterns, options, store))?;
        hint_at_wildcards(&self.driver, &patterns);
        self.driver.self_subscription.after_new_patterns(&self.driver, &patterns);
        let reads_in_place = conflation.is_none() && options.max_delay.is_none();
        let rings = RingSubscriber::new(id);
        let events =
            SubscriptionReader { id, queue, conflation, rings, reads_in_place, last_turn: 0 };
        Ok(Subscriber::new(self.driver.clone(), events))
    }

    /// Runs one duty cycle of a caller-driven node, without blocking: the node reads its sockets,
    /// fires its timers and sends. Polling and publishing do so too. A node on its own thread
    /// ignores the call.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn drive(&self) -> Result<()> {
        self.driver.check_process()?;
        if self.driver.threaded.is_none() {
            self.driver.do_work(None)?;
        }
        self.driver.check_running()
    }

    /// A descriptor for the application's own event loop, which becomes readable when there is
    /// something to do. Call [`prepare_wait`](Self::prepare_wait) before each wait on it, and
    /// afterwards [`drive`](Self::drive) the node and poll its subscribers.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`], if a caller-driven node had closed before the first call.
    pub fn descriptor(&self) -> Result<BorrowedFd<'_>> {
        self.driver.check_process()?;
        if let Some(threaded) = &self.driver.threaded {
            return Ok(threaded.event_loop.as_fd());
        }
        if let Some(epoll) = self.epoll.get() {
            return Ok(epoll.as_fd());
        }
        let epoll = self.driver.lock()?.epoll()?;
        Ok(self.epoll.get_or_init(|| epoll).as_fd())
    }

    /// Arms the [`descriptor`](Self::descriptor), and returns the longest that the application
    /// may wait on it: zero if events are waiting, and `None` for no limit.
    ///
    /// # Errors
    ///
    /// [`Error::Closed`].
    pub fn prepare_wait(&self) -> Result<Option<Duration>> {
        let driver = &self.driver;
        driver.check_process()?;
        if let Some(threaded) = &driver.threaded {
            threaded.event_loop.clear();
            threaded.event_loop_asleep.raise();
        }
        let is_caller_driven = driver.threaded.is_none();
        let has_more = is_caller_driven && driver.do_work(None)?;
        let mut reactor = driver.lock()?;
        // Only the node can make its descriptor readable, so it must watch the rings again.
        if !is_caller_driven && reactor.node.direct_reads().end() && !reactor.node.prepare_sleep() {
            driver.waker.wake();
        }
        if has_more || reactor.sink.services.take_unseen(is_caller_driven) || reactor.has_events() {
            return Ok(Some(Duration::ZERO));
        }
        if driver.is_stopped() {
            return Err(Error::Closed);
        }
        let timers = is_caller_driven.then(|| reactor.prepare_sleep() - now());
        let retry = driver.refused.swap(false, Ordering::Relaxed).then_some(RETRY_REFUSED);
        Ok(timers.into_iter().chain(retry).min())
    }

    /// What the node has done so far. It still works after the node has closed.
    pub fn counters(&self) -> Counters {
        self.driver.lock().map(|mut reactor| reactor.counters()).unwrap_or_default()
    }

    /// How each node that subscribes to this one's topics is faring. A node stays listed until
    /// `node-timeout` after it has gone.
    pub fn subscriber_stats(&self) -> Vec<SubscriberStats> {
        self.driver.lock().map(|reactor| reactor.node.stats().subscribers()).unwrap_or_default()
    }

    /// The oldest notice that has not been read.
    pub fn next_notice(&self) -> Option<Notice> {
        self.driver.lock().ok()?.next_notice()
    }

    /// Whether messages have reached this node, and may have been confirmed to their publishers,
    /// that are not yet in their subscriptions' queues. Closing discards those, and afterwards
    /// this says whether there were any.
    pub fn has_undelivered(&self) -> bool {
        self.driver.lock().is_ok_and(|reactor| reactor.node.has_undelivered())
    }

    /// Waits until everything published so far has been sent once, which the pace may delay.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], after which the node goes on sending, or [`Error::Closed`].
    pub fn drain(&self, timeout: Duration) -> Result<()> {
        let driver = &self.driver;
        driver.flush()?;
        driver.wait_for(&driver.progress, timeout, || match driver.lock()?.is_drained() {
            true => Ok(()),
            false => Err(Error::WouldBlock),
        })
    }
}
