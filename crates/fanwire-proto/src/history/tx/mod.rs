//! Retains a publisher's messages, and replays them to late subscriptions (wire format, "History").
//!
//! History shares nothing with the live lanes. It has its own pool, rate limit and lanes, and no
//! wait here holds back a publish or counts as a stall.

mod eviction_order;
mod linger;
mod offer;
mod replay;
mod replay_lane;
mod store;
mod topic_history;

use std::collections::BTreeMap;
use std::time::Duration;

use self::linger::HistoryLinger;
pub(crate) use self::offer::HistoryRequest;
use self::replay::TxReplay;
use self::store::Store;
use crate::base::config::Config;
use crate::base::ids::{LaneId, NodeId, SubscriptionId, TopicId};
use crate::base::policy::{Pace, TopicPolicy};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::lane::tx::{LaneFactory, SocketLane};
use crate::routing::Topics;
use crate::transport::TxContext;
use crate::wire::{Fetch, Refused, Retained, Subscribe};

#[derive(Debug)]
pub(crate) struct History {
    store: Store,
    replays: BTreeMap<LaneId, TxReplay>,
    /// The replay that drew on the rate limit last.
    last_served: LaneId,
    limiter: Limiter,
    pool: Pool,
    scratch: Vec<u8>,
    /// No replay has anything to send before this.
    due: Time,
    /// A replay's lane waits for room in a socket.
    is_lagging: bool,
    linger: HistoryLinger,
}

impl History {
    pub fn new(config: &Config) -> Self {
        Self {
            store: Store::new(config.retain_bytes),
            replays: BTreeMap::new(),
            last_served: LaneId::NONE,
            limiter: Limiter::new(Some(config.history_limit)),
            pool: Pool::new(config.memory / 16),
            scratch: Vec::new(),
            due: Time::NEVER,
            is_lagging: false,
            linger: HistoryLinger::new(config),
        }
    }

    /// A new topic is to retain messages.
    pub fn add_topic(&mut self, topic: TopicId, policy: &TopicPolicy) {
        self.store.add_topic(topic, policy.retain);
        self.linger.waits_for_replays |= policy.flow.pace == Pace::Slowest;
    }

    #[inline]
    pub fn retain(&mut self, topic: TopicId, data: &[u8]) {
        self.store.push(topic, data);
    }

    /// In place of `retain`, for a sequence number that has no message.
    pub fn skip(&mut self, topic: TopicId) {
        self.store.skip(topic);
    }

    /// Whether the topic's history has yet to fill; `None` if it retains nothing.
    pub fn has_room(&self, topic: TopicId) -> Option<bool> {
        self.store.has_room(topic)
    }

    pub fn packet_bytes(&self) -> usize {
        self.pool.held() + self.pool.spare()
    }

    /// Gives `write` the frames that offer history to a subscriber's new patterns. Returns whether
    /// anything was offered.
    pub fn offer(
        &mut self,
        request: &HistoryRequest<'_>,
        topics: &Topics,
        factory: &mut LaneFactory,
        write: impl FnMut(Retained<'_>),
    ) -> bool {
        if !self.linger.takes_late_joiners {
            return false;
        }
        let replays = request.open_replays(topics, &mut self.store, factory, write);
        let any = !replays.is_empty();
        self.linger.has_progress |= any;
        self.replays.extend(replays.into_values().map(|replay| (replay.lane.id(), replay)));
        any
    }

    /// Returns the answer that says that the replay's lane is closed, if it is.
    pub fn on_fetch(&mut self, node: NodeId, fetch: &Fetch<'_>) -> Option<Refused> {
        self.due = Time::ZERO;
        match self.replays.get_mut(&fetch.lane).filter(|replay| replay.node == node) {
            Some(replay) if !fetch.done => {
                replay.on_fetch(fetch);
                return None;
            }
            Some(_) => self.discard(|replay| replay.lane.id() == fetch.lane),
            None => {}
        }
        Some(Refused { session: fetch.session, lane: fetch.lane, gone: 0, pause: Duration::ZERO })
    }

    /// The lane that a subscriber's Status or NAK is about, which may then have more to send.
    pub fn lane(&mut self, node: NodeId, id: LaneId) -> Option<&mut SocketLane> {
        let replay = self.replays.get_mut(&id).filter(|replay| replay.node == node)?;
        self.due = Time::ZERO;
        Some(&mut replay.lane.socket)
    }

    /// The lanes of a subscriber whose route is about to change.
    pub fn lanes_of(&mut self, node: NodeId) -> impl Iterator<Item = &mut SocketLane> {
        self.due = Time::ZERO;
        let own = self.replays.values_mut().filter(move |replay| replay.node == node);
        own.map(|replay| &mut replay.lane.socket)
    }

    pub fn lanes_mut(&mut self) -> impl Iterator<Item = &mut SocketLane> {
        self.replays.values_mut().map(|replay| &mut replay.lane.socket)
    }

    /// Ends a node's replays for the subscriptions that are gone.
    pub fn end_replays(&mut self, node: NodeId, is_gone: impl Fn(SubscriptionId) -> bool) {
        self.discard(|replay| replay.node == node && is_gone(replay.subscription));
    }

    fn discard(&mut self, is_over: impl Fn(&TxReplay) -> bool) {
        for (_, replay) in self.replays.extract_if(.., |_, replay| is_over(replay)) {
            replay.discard(&mut self.store, &mut self.pool);
            self.due = Time::ZERO;
        }
    }

    /// Sends a batch of each replay, as far as the rate limit allows, and the heartbeats that are
    /// due. Returns whether more could go at once.
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) -> bool {
        if now < self.due && !self.is_lagging {
            return false;
        }
        let spent = self.limiter.spent();
        let (more, is_awaited) = self.send_batches(now, tx);
        tx.telemetry.counters.history_bytes_sent += self.limiter.spent() - spent;

        (self.due, self.is_lagging) = (self.limiter.take_deadline(now), false);
        self.linger.is_rate_limited = is_awaited && self.due != Time::NEVER;
        for lane in self.replays.values_mut().map(|replay| &mut replay.lane.socket) {
            lane.send_heartbeat(now, tx);
            self.is_lagging |= lane.is_lagging();
            self.due = self.due.min(if more { now } else { lane.core.deadline() });
        }
        more
    }

    /// Serves the replays round-robin. Returns whether more could go at once, and whether a replay
    /// that a close waits for has credit for unsent messages.
    fn send_batches(&mut self, now: Time, tx: &mut TxContext<'_>) -> (bool, bool) {
        let Self { store, pool, limiter, scratch, linger, .. } = self;
        let (mut more, mut is_awaited, last) = (false, false, self.last_served);
        for is_after in [true, false] {
            for (&id, replay) in self.replays.iter_mut().filter(|(id, _)| (**id > last) == is_after)
            {
                let repairs = replay.lane.socket.send_repairs(now, limiter, tx);
                replay.fill(store, pool, scratch);
                replay.lane.socket.core.flush_now();
                let data = replay.lane.socket.send_data(now, limiter, pool, tx);
                // Acknowledged packets have been freed only now, and may be what `fill` lacked.
                replay.fill(store, pool, scratch);
                more |= repairs.more || data.more || replay.lane.could_send(now, limiter);
                if repairs.any || data.any {
                    self.last_served = id;
                }
                if linger.waits_for_replays && replay.binding {
                    linger.has_progress |= data.any;
                    is_awaited |=
                        replay.has_unsent() && !replay.lane.socket.core.is_out_of_credit();
                }
            }
        }
        (more, is_awaited)
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn reclaim(&mut self) {
        self.pool.reclaim();
    }

    /// The subscribers that are still to get some history, and whether for a binding subscription.
    pub fn unconfirmed(&self) -> impl Iterator<Item = (NodeId, bool)> {
        let replays = self.replays.values().filter(|replay| !replay.has_arrived());
        replays.map(|replay| (replay.node, replay.binding))
    }

    /// Whether a closing node may have something for a subscriber that it does not know.
    pub fn takes_late_joiner(&self, request: &Subscribe<'_>) -> bool {
        self.linger.takes_late_joiners
            && !self.store.is_empty()
            && request.patterns.iter().any(|pattern| pattern.interest.history)
    }

    /// For a closing node: until when it stays for late joiners, if it still does.
    pub fn stay_for_late_joiners(&mut self, now: Time, is_drained: bool) -> Option<Time> {
        if self.store.is_empty() { None } else { self.linger.stay(now, is_drained) }
    }

    /// Whether a replay is under way that a closing node should not yet give up on.
    pub fn take_progress(&mut self) -> bool {
        self.linger.take_progress()
    }
}
