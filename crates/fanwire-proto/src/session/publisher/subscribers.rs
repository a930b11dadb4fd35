//! The table of a publisher's remote subscribers, and the timers that cover all of them.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use super::remote_subscriber::RemoteSubscriber;
use super::tx_session::TxSession;
use crate::base::ids::{BarrierId, NodeId, Version};
use crate::base::interests::Interest;
use crate::base::limits::MAX_PEERS;
use crate::base::reception::Reception;
use crate::base::time::Time;
use crate::lane::tx::DeliveryMode;
use crate::routing::{DataLanes, Policies, Router, Topics};
use crate::telemetry::{LeftBehindCause, Telemetry};
use crate::transport::{PacketSource, Route, TxContext};

#[derive(Debug)]
pub(crate) struct RemoteSubscribers {
    table: BTreeMap<NodeId, RemoteSubscriber>,
    /// Subscribers that lost their sessions while they wanted no topic: the version of their
    /// patterns then, and the cause. They have been left behind only if a topic appears meanwhile.
    evicted_idle: BTreeMap<NodeId, (Version, LeftBehindCause)>,
    /// No subscriber has anything to send before this.
    send_due: Time,
    /// A control lane waits for room in a socket.
    is_lagging: bool,
    /// No slice of a scan or of a sequence snapshot is due before this.
    slices_due: Time,
}

impl RemoteSubscribers {
    pub(super) fn new() -> Self {
        Self {
            table: BTreeMap::new(),
            evicted_idle: BTreeMap::new(),
            send_due: Time::NEVER,
            is_lagging: false,
            slices_due: Time::NEVER,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn get(&self, node: NodeId) -> Option<&RemoteSubscriber> {
        self.table.get(&node)
    }

    pub(super) fn get_mut(&mut self, node: NodeId) -> Option<&mut RemoteSubscriber> {
        self.table.get_mut(&node)
    }

    pub(super) fn get_or_insert(
        &mut self,
        node: NodeId,
        from: PacketSource,
        challenge: u64,
    ) -> &mut RemoteSubscriber {
        self.table.entry(node).or_insert_with(|| RemoteSubscriber::new(node, from, challenge))
    }

    pub(super) fn remove(&mut self, node: NodeId) -> Option<RemoteSubscriber> {
        self.table.remove(&node)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &RemoteSubscriber> {
        self.table.values()
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut RemoteSubscriber> {
        self.table.values_mut()
    }

    pub(super) fn session(&self, node: NodeId) -> Option<&TxSession> {
        self.get(node)?.session.as_ref()
    }

    pub(super) fn session_mut(&mut self, node: NodeId) -> Option<&mut TxSession> {
        self.get_mut(node)?.session.as_mut()
    }

    pub(super) fn sessions_mut(&mut self) -> impl Iterator<Item = &mut TxSession> {
        self.iter_mut().filter_map(|subscriber| subscriber.session.as_mut())
    }

    /// Whether the node has a session, or wants none, or can have none.
    pub fn is_settled(&self, node: NodeId) -> bool {
        self.get(node).is_some_and(RemoteSubscriber::is_settled)
    }

    /// Whether the node has started all of its subscriptions in the order group of requests, or is
    /// settled without a session.
    pub fn is_up_to_date(&self, node: NodeId) -> bool {
        self.get(node).is_some_and(|subscriber| match &subscriber.session {
            Some(session) => {
                session.confirmed_in(Policies::NODE).started == subscriber.patterns.version
            }
            None => subscriber.is_settled(),
        })
    }

    /// The version of the node's patterns that is in force; `None` until its session is
    /// established. Each change is a barrier, so a direct message that is sent after a change
    /// arrives behind all that was published before it on reserved topics.
    pub fn applied_version(&self, node: NodeId) -> Option<Version> {
        self.session(node).filter(|s| s.is_established()).map(|session| session.applied_version)
    }

    /// Where a subscriber is sent its datagrams; `None` if it has a link, or is no subscriber.
    pub fn address_of(&self, node: NodeId) -> Option<SocketAddr> {
        let Route::Unicast(address) = self.get(node)?.route.unicast else { return None };
        Some(address)
    }

    /// How data reaches a subscriber, for its statistics.
    pub fn reception(&self, node: NodeId, lanes: &DataLanes) -> Reception {
        let Some(RemoteSubscriber { route, session: Some(_), .. }) = self.get(node) else {
            return Reception::Absent;
        };
        let mut receivers = lanes.receivers_of(node);
        let is_down = receivers.any(|(_, r)| r.departure.is_none() && r.multicast.is_down);
        match (route.mode, route.unicast) {
            (DeliveryMode::Multicast { falls_back: true }, _) if is_down => Reception::Fallback,
            (DeliveryMode::Multicast { .. }, _) if is_down => Reception::RepairsOnly,
            (DeliveryMode::Multicast { .. }, _) => Reception::Multicast,
            (DeliveryMode::Unicast, Route::Unicast(_)) => Reception::Unicast,
            // A local link has no port.
            (DeliveryMode::Unicast, _) if route.address.port() != 0 => Reception::Tcp,
            (DeliveryMode::Unicast | DeliveryMode::Ring, _) => Reception::Shm,
        }
    }

    /// Some control lane or eviction may have something to send.
    pub(super) fn wake(&mut self) {
        self.send_due = Time::ZERO;
    }

    /// Sends what is due on the control lanes, and repeats evictions.
    #[inline]
    pub(super) fn send(&mut self, now: Time, router: &mut Router, tx: &mut TxContext<'_>) {
        if self.is_lagging || now >= self.send_due {
            self.send_to_all(now, router, tx);
        }
    }

    fn send_to_all(&mut self, now: Time, router: &mut Router, tx: &mut TxContext<'_>) {
        (self.send_due, self.is_lagging) = (Time::NEVER, false);
        // A ring's reader must arrive before the Join frame that says to use it.
        router.lanes.share_rings(tx);
        for subscriber in self.table.values_mut() {
            if subscriber.send(now, router, tx) {
                self.send_due = now;
            }
            self.send_due = self.send_due.min(subscriber.deadline());
            self.is_lagging |= subscriber.session.iter().any(|s| s.lane.socket.is_lagging());
        }
    }

    #[inline]
    pub(super) fn deadline(&self) -> Time {
        self.send_due.min(self.slices_due)
    }

    pub(super) fn schedule_slice(&mut self, due: Time) {
        self.slices_due = self.slices_due.min(due);
    }

    #[inline]
    pub(super) fn is_slice_due(&self, now: Time) -> bool {
        now >= self.slices_due
    }

    /// The subscriber that has waited longest for a slice of a scan or of a sequence snapshot.
    /// Only one is served in a duty cycle, so that data leaves in between.
    pub(super) fn take_due_slice(&mut self, now: Time) -> Option<NodeId> {
        let sessions = self.iter().filter_map(|it| Some((it.node, it.session.as_ref()?)));
        let due = sessions.map(|(node, it)| (it.slice_due().max(now), it.confirmed.barrier, node));
        let (due, _, node) = due.min().unwrap_or((Time::NEVER, BarrierId::default(), 0.into()));
        self.slices_due = due;
        (due <= now).then_some(node)
    }

    /// Counts a subscriber that loses messages but keeps its session as left behind, once for each
    /// session.
    pub(super) fn report_loss(
        &mut self,
        node: NodeId,
        cause: LeftBehindCause,
        telemetry: &mut Telemetry,
    ) {
        if let Some(subscriber) = self.get_mut(node)
            && let Some(session) = &mut subscriber.session
            && !std::mem::replace(&mut session.loss_reported, true)
        {
            subscriber.report_left_behind(cause, telemetry);
        }
    }

    /// The node is about to lose a session in which it is owed nothing. It will be owed the topics
    /// that are created in its absence, unless it is passive.
    pub(super) fn note_evicted_idle(&mut self, node: NodeId, cause: LeftBehindCause) {
        let Some(subscriber) = self.table.get(&node) else { return };
        if subscriber.session.is_some() && subscriber.patterns.any_binding() {
            if self.evicted_idle.len() >= MAX_PEERS {
                self.evicted_idle.pop_first();
            }
            self.evicted_idle.insert(node, (subscriber.patterns.version, cause));
        }
    }

    /// Counts a returning subscriber that was evicted idle as left behind, if it has missed a
    /// message after all.
    pub(super) fn on_return(&mut self, node: NodeId, topics: &Topics, telemetry: &mut Telemetry) {
        let Some((version, cause)) = self.evicted_idle.remove(&node) else { return };
        let Some(subscriber) = self.get(node) else { return };
        let was_owed = |interest: Interest| !interest.passive && interest.added <= version;
        let mut used = topics.iter().filter(|(_, topic)| topic.published() > 0);
        if used.any(|(_, topic)| subscriber.patterns.interests.matching(&topic.name).any(was_owed))
        {
            subscriber.report_left_behind(cause, telemetry);
        }
    }
}
