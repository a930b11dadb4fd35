//! Joins the protocol to sockets, a clock and the application's queues. Each turn drains the
//! sockets, fires the timers and then sends; whoever holds the reactor turns it.

mod calls;
pub(crate) mod services;

use std::sync::Arc;
use std::time::Duration;

use fanwire_proto::notice;
use fanwire_proto::{Node, SubscriptionId, Time};
use fanwire_services::Services;
use fanwire_sys::{Epoll, PollSet, Waker, clock_tick, monotonic_ns};

use super::etcd::Etcd;
use super::fast_poll::FastPoll;
use super::feeds::Feeds;
use super::heap_trimmer::HeapTrimmer;
use super::publish_queue::PublishReader;
use super::setup;
pub(crate) use super::sink::EventStore;
use super::sink::SubscriptionSink;
use crate::api::views::ViewQueue;
use crate::diagnostics::info::CurrentInterface;
use crate::error::{Error, Result};
use crate::io::interfaces::SelectedInterface;
use crate::io::poll_registry::PollRegistry;
use crate::io::poller::{SocketPoller, Target};
use crate::io::seeds::Seeds;
use crate::io::sockets::Sockets;
use crate::services::{CrashProber, ServiceHub};
use crate::{Notice, Outcome, Settings};

/// How often buffers for large messages are freed, if they have not been needed.
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

#[inline]
pub(crate) fn now() -> Time {
    Time::from_nanos(monotonic_ns())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Open,
    /// The streams end once the outbox is empty, the feeds have had their turn and the discovery hold is over.
    Draining,
    Closing,
}

/// What exists only while the node is open.
#[derive(Debug)]
struct Network {
    sockets: Sockets,
    poller: SocketPoller,
    watch: PollRegistry,
    seeds: Seeds,
}

#[derive(Debug)]
pub(crate) struct Reactor {
    pub node: Node,
    /// Only a node on its own thread has one.
    pub publish_queue: Option<PublishReader>,
    pub feeds: Feeds,
    pub views: Arc<ViewQueue>,
    pub service_hub: Arc<ServiceHub>,
    pub etcd: Option<Etcd>,
    /// One for each network, as the application sees them.
    pub interfaces: Arc<[CurrentInterface]>,
    /// Views have been posted since the application's event loop was last woken.
    has_posted: bool,
    /// What is in the outbox is to leave without waiting for a minimum batch.
    pub flush_wanted: bool,
    network: Option<Network>,
    sink: SubscriptionSink,
    probes: CrashProber,
    /// Told when the node first subscribes, as only then does it matter.
    capped_buffer: Option<Notice>,
    phase: Phase,
    /// The application's input was cut short, so the streams end as aborted.
    aborted: bool,
    discarded: u64,
    tidy_due: Time,
    heap_trimmer: HeapTrimmer,
    fast_poll: FastPoll,
    /// When the sockets were last read.
    pub last_read: Time,
}

impl Reactor {
    pub fn open(
        settings: &Settings,
        attachments: &[SelectedInterface],
        mut seeds: Seeds,
        waker: &Waker,
    ) -> Result<Self> {
        let (interface, second) = (&attachments[0].interface, attachments.get(1));
        let second = second.map(|second| &second.interface);
        if !interface.loopback && settings.ways_in().is_empty() {
            seeds.rely_on_beacons();
        }
        let identity = setup::identity()?;
        let mut sockets = Sockets::open(settings, attachments, identity.id)?;
        let config = setup::config(settings, interface, second, &sockets)?;
        // The kernel reports twice what it granted, to cover its own bookkeeping.
        let (asked, granted) = (settings.receive_buffer, sockets.receive_buffer() / 2);
        let poller = SocketPoller::new(interface.loopback, settings.inject_loss, setup::random()?);
        let watch = PollRegistry::new(waker, &mut sockets);
        let node = Node::new(&config, identity, now());
        sockets.links.budget = node.budget().share(config.memory / 4);
        let services = Services::new(&config, node.budget(), settings.queue, now());
        Ok(Self {
            node,
            publish_queue: None,
            feeds: Feeds::default(),
            views: Arc::default(),
            service_hub: Arc::default(),
            etcd: None,
            interfaces: sockets.interfaces().map(CurrentInterface::new).collect(),
            has_posted: false,
            flush_wanted: false,
            network: Some(Network { sockets, poller, watch, seeds }),
            sink: SubscriptionSink::new(services),
            probes: CrashProber::default(),
            capped_buffer: (granted < asked)
                .then_some(notice::receive_buffer_capped(asked, granted)),
            phase: Phase::Open,
            aborted: false,
            discarded: 0,
            tidy_due: Time::ZERO,
            heap_trimmer: HeapTrimmer::default(),
            fast_poll: FastPoll::default(),
            last_read: Time::ZERO,
        })
    }

    /// One whole turn. `ready` is the result of a wait, if there was one. Returns whether
    /// another turn is needed at once.
    #[inline]
    pub fn do_work(&mut self, ready: Option<&PollSet>, flush: bool) -> bool {
        let Some(Network { sockets, poller, watch, .. }) = &mut self.network else { return false };
        self.last_read = now();
        self.sink.now = self.last_read;
        let (node, sink) = (&mut self.node, &mut self.sink);
        let mut unread = node.read_rings(self.last_read, sink);
        let to = &mut Target { now: self.last_read, sockets, node, sink };
        unread |= match ready {
            Some(ready) => poller.read_ready(ready, to),
            None => poller.read_any(&mut watch.polled, to),
        };
        let rings_only = ready.is_none() && !unread && poller.heeds_only_rings(to);
        if self.publish_queue.is_some() {
            self.drain_publish_queue();
        } else if self.last_read < self.tidy_due && self.is_idle(self.last_read) {
            // Most turns of a spinning node end here, the one that brings a message included.
            if rings_only && !self.node.stats().has_latency_budget() {
                self.fast_poll.allow(self.last_read, clock_tick());
            }
            return unread;
        }
        if flush {
            self.node.publish_path().flush();
        }
        let mut unsent = self.send(self.last_read);
        if !self.feeds.is_idle() {
            unsent |= self.serve_feeds();
        }
        if let Some(publish_queue) = &mut self.publish_queue {
            // What was just sent or timed out may be what the oldest message waited for.
            if publish_queue.is_stuck() {
                publish_queue.drain_into(&mut self.node);
                unsent |= !publish_queue.is_stuck();
            }
            publish_queue.open_gates(&self.node);
        }
        if self.phase == Phase::Draining
            && self.has_published_all()
            && !self.node.publications().is_holding()
        {
            self.phase = Phase::Closing;
            self.node.end(self.last_read, self.aborted);
            unsent = true;
        }
        if self.last_read >= self.tidy_due {
            self.tidy();
        }
        unread || unsent
    }

    /// Reads the rings in place of a turn, if that will do, and returns whether it did.
    #[inline]
    pub fn poll_rings(&mut self) -> bool {
        if !self.fast_poll.take(clock_tick) || !self.is_idle(self.last_read) {
            return false;
        }
        let before = self.node.counters().messages_delivered;
        self.node.read_rings(self.last_read, &mut self.sink);
        // There is no telling how long the application will take over them.
        if self.node.counters().messages_delivered > before {
            self.fast_poll.end();
        }
        true
    }

    /// Whether the second half of a turn would do nothing.
    #[inline]
    pub fn is_idle(&mut self, now: Time) -> bool {
        self.network
            .as_ref()
            .is_some_and(|Network { sockets, .. }| sockets.is_calm() && now < sockets.deadline())
            && self.phase == Phase::Open
            && self.feeds.is_idle()
            && self.sink.services.is_idle(now)
            && !self.etcd.as_ref().is_some_and(Etcd::has_news)
            && self.node.is_idle(now)
    }

    fn drain_publish_queue(&mut self) {
        let Some(publish_queue) = &mut self.publish_queue else { return };
        publish_queue.drain_into(&mut self.node);
        if self.flush_wanted && publish_queue.queue.is_empty() {
            self.flush_wanted = false;
            self.node.publish_path().flush_now();
        }
    }

    /// Returns whether another turn is needed at once.
    fn serve_feeds(&mut self) -> bool {
        let Some(Network { sockets, .. }) = &mut self.network else { return false };
        let (now, closing) = (now(), self.phase != Phase::Open);
        let served =
            self.feeds.serve(now, closing, &mut self.node, &mut |notice| sockets.notice(notice));
        self.node.publish_path().flush();
        // Even with nothing new, this sets the timers that a waiting feed needs.
        self.send(now) || (served && !self.feeds.is_idle())
    }

    /// An application thread has left something for the next turn.
    pub fn has_work(&self) -> bool {
        self.feeds.any_marked() || self.publish_queue.as_ref().is_some_and(PublishReader::has_work)
    }

    /// The second half of a turn. Returns whether more could be sent at once.
    #[inline]
    pub fn send(&mut self, now: Time) -> bool {
        let Some(Network { sockets, watch, seeds, .. }) = &mut self.network else { return false };
        self.fast_poll.end();
        if seeds.has_news(now) {
            seeds.apply(now, &mut self.node).into_iter().for_each(|notice| sockets.notice(notice));
            sockets.route_towards(seeds.targets());
        }
        (sockets.full, sockets.links.freed) = ([false; 4], false);
        if let Some((address, redundant)) = sockets.mind_interfaces(now) {
            self.node.set_interface(now, address, redundant);
            self.interfaces
                .iter()
                .zip(sockets.interfaces())
                .for_each(|(shown, new)| shown.set(new));
            self.etcd.iter().for_each(|etcd| etcd.follow(&self.node));
        }
        sockets.privacy.iter_mut().for_each(|privacy| privacy.run(now));
        if let Some(etcd) = self.etcd.as_ref().filter(|etcd| etcd.has_news()) {
            etcd.apply(&mut self.node).into_iter().for_each(|notice| sockets.notice(notice));
            self.has_posted |= self.views.has_views();
        }
        sockets.links.end_rest(now);
        self.sink.now = now;
        self.sink.report_shortages(&mut self.node);
        self.sink.services.run(now, &mut self.node);
        self.probes.serve(now, &mut self.sink.services, |to| sockets.egress_towards(to));
        let more = self.node.run(now, sockets, &mut self.sink);
        self.node.counters_mut().send_errors = sockets.send_errors;
        watch.follow(sockets);
        while let Some(notice) = sockets.notices.pop_front() {
            self.node.reporter().notice(now, notice);
        }
        while let Some(view) = self.node.next_view() {
            self.views.post(&view, false);
            self.has_posted = true;
        }
        if self.node.closed().is_some() {
            self.stop();
        }
        more
    }

    #[cold]
    fn tidy(&mut self) {
        self.tidy_due = self.last_read + TIDY_INTERVAL;
        self.publish_queue.iter().for_each(|publish_queue| publish_queue.queue.tidy());
        if let Some(Network { sockets, .. }) = &mut self.network {
            sockets.links.tidy();
            sockets.privacy.iter_mut().for_each(|privacy| privacy.tidy());
        }
        self.sink.iter().for_each(|(_, inbox)| inbox.tidy());
        self.release_deferred();
        self.heap_trimmer.trim_after_release(&mut self.node);
        self.probes.tidy(self.last_read);
        while let Some(subscription) = self.abandoned_subscription() {
            self.unsubscribe(subscription);
        }
    }

    fn abandoned_subscription(&self) -> Option<SubscriptionId> {
        self.sink.iter().find(|(_, inbox)| inbox.state().is_abandoned()).map(|(id, _)| id)
    }

    /// How long the node may be left alone if nothing arrives. Rings will then wake it too.
    pub fn timeout(&mut self) -> Duration {
        // What ends the sleep may be a socket or a timer, which a glance would not see.
        self.fast_poll.end();
        self.network.iter_mut().for_each(|network| network.poller.expect_sleep());
        let sockets = self.network.as_ref().map_or(Time::NEVER, |all| all.sockets.wake_time());
        let deadline = self.node.deadline().min(self.services_deadline()).min(sockets);
        if self.node.prepare_sleep() { deadline - now() } else { Duration::ZERO }
    }

    /// Copies the descriptors to wait on, the waker first.
    pub fn watched(&self, into: &mut PollSet) {
        if let Some(network) = &self.network {
            into.clone_from(&network.watch.polled);
        }
    }

    pub fn epoll(&mut self) -> Result<Arc<Epoll>> {
        let Network { sockets, watch, .. } = self.network.as_mut().ok_or(Error::Closed)?;
        watch.epoll(sockets).map_err(Error::io("make a descriptor to wait on"))
    }

    /// Everything that was accepted has been sent once.
    pub fn is_drained(&self) -> bool {
        self.has_emptied_publish_queue()
            && self.sink.services.is_drained()
            && self.node.publications().is_drained()
    }

    fn has_published_all(&self) -> bool {
        self.has_emptied_publish_queue() && self.feeds.is_idle() && self.sink.services.is_drained()
    }

    fn has_emptied_publish_queue(&self) -> bool {
        self.publish_queue.as_ref().is_none_or(|publish_queue| publish_queue.queue.is_empty())
    }

    /// The first call decides how the streams end.
    pub fn begin_closing(&mut self, aborted: bool) {
        self.aborted |= aborted && self.phase == Phase::Open;
        self.phase = self.phase.max(Phase::Draining);
        self.sink.services.close();
    }

    /// Ends the streams where they are, says farewell and closes the sockets.
    pub fn stop(&mut self) {
        let Some(mut network) = self.network.take() else { return };
        self.phase = Phase::Closing;
        let unfed = self.feeds.unsent(&self.node);
        let dropped_with_feeds = self.feeds.clear();
        if let Some(etcd) = &self.etcd {
            etcd.membership.leave();
            etcd.apply(&mut self.node).into_iter().for_each(|told| network.sockets.notice(told));
        }
        let unsent = unfed + self.publish_queue.as_mut().map_or(0, PublishReader::discard);
        let unallocated =
            self.publish_queue.as_ref().map_or(0, |publish_queue| publish_queue.skipped);
        self.discarded = unsent + dropped_with_feeds + unallocated;
        // A message with no number is in no loss event, so only the end can tell of it.
        self.node.end(now(), self.aborted || unsent > 0);
        self.node.run(now(), &mut network.sockets, &mut self.sink);
        self.node.stop(&mut network.sockets);
        network.sockets.notices.into_iter().for_each(|notice| self.notice(notice));
    }

    pub fn is_stopped(&self) -> bool {
        self.network.is_none()
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            left_behind: self.node.counters().subscribers_left_behind,
            unconfirmed: self.node.closed().unwrap_or_default().to_vec(),
            discarded: self.discarded,
        }
    }
}
