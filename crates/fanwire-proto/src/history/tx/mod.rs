//! Retains messages, and sends them to late subscriptions (wire format, "History").
//!
//! It shares nothing with the live lanes: it has its own buffers, budget and lanes, and no wait
//! here holds back a publish or counts as a stall.

mod eviction_order;
pub(crate) mod replay;
mod store;
mod topic_history;

use std::collections::BTreeMap;
use std::time::Duration;

use self::replay::Replay;
use self::store::Store;
use crate::base::config::{Config, Pace};
use crate::base::ids::{LaneId, NodeId, TopicId};
use crate::base::pool::Pool;
use crate::base::rate_limiter::Limiter;
use crate::base::time::Time;
use crate::base::topic_name::is_reserved;
use crate::lane::tx::Lane;
use crate::transport::TxContext;

#[derive(Debug)]
pub(crate) struct History {
    pub store: Store,
    pub replays: BTreeMap<LaneId, Replay>,
    /// The one that drew on the budget last.
    pub turn: LaneId,
    pub limiter: Limiter,
    pub pool: Pool,
    pub scratch: Vec<u8>,
    /// No replay has anything to send before this.
    pub due: Time,
    /// A lane waits for room in a socket.
    pub lags: bool,
    /// The pace is `slowest`, so a close waits for as long as a replay gets further.
    pub patient: bool,
    /// One has begun or got further since the last call of `take_progress`.
    pub progress: bool,
    /// One that a close waits for is held up by the budget alone.
    pub over_budget: bool,
    pub linger: Duration,
    /// When a closing node stops taking latecomers, and whether it still does.
    pub stay: Option<Time>,
    pub open: bool,
}

impl History {
    /// `None` for a node that retains nothing.
    pub fn new(config: &Config) -> Option<Box<Self>> {
        (config.retain > 0).then(|| {
            Box::new(Self {
                store: Store::new(config.retain, config.retain_bytes),
                replays: BTreeMap::new(),
                turn: LaneId::NONE,
                limiter: Limiter::new(Some(config.history_limit)),
                pool: Pool::new(config.memory / 16),
                scratch: Vec::new(),
                due: Time::NEVER,
                lags: false,
                patient: config.pace == Pace::Slowest,
                progress: false,
                over_budget: false,
                linger: config.linger,
                stay: None,
                open: true,
            })
        })
    }

    /// Requests and the updates of live objects are of no use to a latecomer.
    pub fn on_topic(&mut self, topic: TopicId, name: &str) {
        if is_reserved(name) {
            self.store.exempt(topic);
        }
    }

    #[inline]
    pub fn retain(&mut self, topic: TopicId, data: &[u8]) {
        self.store.push(topic, data);
    }

    pub fn skip(&mut self, topic: TopicId) {
        self.store.skip(topic);
    }

    pub fn packet_bytes(&self) -> usize {
        self.pool.held() + self.pool.spare()
    }

    /// A lane that its member has just spoken of.
    pub fn lane(&mut self, node: NodeId, id: LaneId) -> Option<&mut Lane> {
        let replay = self.replays.get_mut(&id).filter(|replay| replay.node == node)?;
        self.due = Time::ZERO;
        Some(&mut replay.lane)
    }

    /// The lanes of a member that is about to be reached another way.
    pub fn lanes_of(&mut self, node: NodeId) -> impl Iterator<Item = &mut Lane> {
        self.due = Time::ZERO;
        let own = self.replays.values_mut().filter(move |replay| replay.node == node);
        own.map(|replay| &mut replay.lane)
    }

    pub fn lanes_mut(&mut self) -> impl Iterator<Item = &mut Lane> {
        self.replays.values_mut().map(|replay| &mut replay.lane)
    }

    /// The member's session is over.
    pub fn dismiss(&mut self, node: NodeId) {
        self.discard(|replay| replay.node == node);
    }

    pub fn discard(&mut self, is_over: impl Fn(&Replay) -> bool) {
        for (_, replay) in self.replays.extract_if(.., |_, replay| is_over(replay)) {
            replay.discard(&mut self.store, &mut self.pool);
            self.due = Time::ZERO;
        }
    }

    /// A batch for each replay in turn, as far as the budget goes. Returns whether more could go.
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) -> bool {
        if now < self.due && !self.lags {
            return false;
        }
        let (control, spent) = (tx.telemetry.counters.control_packets_sent, self.limiter.spent());
        let (mut more, mut waits, turn) = (false, false, self.turn);
        for after_turn in [true, false] {
            let replays = self.replays.iter_mut().filter(|(id, _)| (**id > turn) == after_turn);
            for (&id, replay) in replays {
                let repairs = replay.lane.send_repairs(now, &mut self.limiter, tx);
                replay.fill(&mut self.store, &mut self.pool, &mut self.scratch);
                replay.lane.flush_now();
                let new = replay.lane.send_data(now, &mut self.limiter, &mut self.pool, tx);
                // What was confirmed has been freed only now, and may be what `fill` lacked.
                replay.fill(&mut self.store, &mut self.pool, &mut self.scratch);
                more |= repairs.more || new.more || replay.lane.could_send(now, &mut self.limiter);
                if repairs.any || new.any {
                    self.turn = id;
                }
                if self.patient && replay.binding {
                    self.progress |= new.any;
                    waits |= replay.has_unsent() && !replay.lane.is_held();
                }
            }
        }
        // The lanes have counted their packets as a control lane's.
        let counters = &mut tx.telemetry.counters;
        counters.history_packets_sent +=
            std::mem::replace(&mut counters.control_packets_sent, control) - control;
        counters.history_bytes_sent += self.limiter.spent() - spent;

        (self.due, self.lags) = (self.limiter.take_deadline(now), false);
        self.over_budget = waits && self.due != Time::NEVER;
        for Replay { lane, .. } in self.replays.values_mut() {
            lane.send_heartbeat(now, tx);
            self.lags |= lane.is_lagging();
            self.due = self.due.min(if more { now } else { lane.deadline() });
        }
        more
    }

    pub fn deadline(&self) -> Time {
        self.due
    }

    pub fn reclaim(&mut self) {
        self.pool.reclaim();
    }

    /// The members that are still to get some history, and whether for a binding subscription.
    pub fn unconfirmed(&self) -> impl Iterator<Item = (NodeId, bool)> {
        let replays = self.replays.values().filter(|replay| !replay.has_arrived());
        replays.map(|replay| (replay.node, replay.binding))
    }
}
