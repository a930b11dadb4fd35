//! A publisher's topics and data lanes together: it plans the lanes, and sends on them.

use std::time::Duration;

use super::data_lanes::DataLanes;
use super::load::LoadReview;
use super::planner::{self, LanePlan};
use super::policies::PolicyId;
use super::rate_limits::RateLimits;
use super::scheduler::Scheduler;
use super::topics::Topics;
use crate::base::config::Config;
use crate::base::ids::TopicId;
use crate::base::policy::{Pace, TopicPolicy};
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::lane::tx::{Backlog, DataLane, LaneFactory, SendOutcome};
use crate::transport::TxContext;
use crate::wire::Header;

/// The most bytes of a lane's packets that are kept for repair even when new messages need room.
const MAX_SPARED: usize = 2048;

/// A plan that was extended is made afresh once no subscriber set has been added for this long.
const REPLAN_DELAY: Duration = Duration::from_millis(100);

#[derive(Debug)]
pub(crate) struct Router {
    pub topics: Topics,
    pub lanes: DataLanes,
    pub factory: LaneFactory,
    /// Holds the packets of the data lanes and of the control lanes.
    pub pool: Pool,
    pub limits: RateLimits,
    repair_turns: Scheduler,
    /// Indexed by the kind of lane, as each kind has its own rate limits.
    data_turns: [Scheduler; 2],
    load_review: LoadReview,
    /// How many receivers were set aside when the lanes were last planned.
    set_aside_in_plan: usize,
    /// As of the last send.
    backlog_state: u64,
    /// Until there are this many subscriber sets, a new one only extends the present plan.
    extend_below: usize,
    replan_due: Time,
    /// A plan for fewer sets than this is quick, and so is never extended.
    few_sets: usize,
    max_lanes: usize,
    total_backlog: usize,
}

impl Router {
    pub fn new(config: &Config, header: Header) -> Self {
        Self {
            topics: Topics::new(config.topic_policy()),
            lanes: DataLanes::default(),
            factory: LaneFactory::new(config, header),
            pool: Pool::new(config.memory / 2),
            limits: RateLimits::new(config),
            repair_turns: Scheduler::default(),
            data_turns: Default::default(),
            load_review: LoadReview::default(),
            set_aside_in_plan: 0,
            backlog_state: 0,
            extend_below: 0,
            replan_due: Time::NEVER,
            few_sets: config.topics_per_barrier / 32,
            max_lanes: config.max_lanes,
            total_backlog: config.total_backlog(),
        }
    }

    /// `None` if the policy is new, and the node has too many.
    pub fn add_policy(&mut self, policy: &TopicPolicy) -> Option<PolicyId> {
        let id = self.topics.policies.intern(policy)?;
        if let Some(limit) = policy.flow.data_limit {
            self.limits.limit_group(self.topics.policies.order_group(id), limit);
        }
        Some(id)
    }

    /// Gives every subscriber set its lanes, and opens the new ones. The caller must then move the
    /// receivers to where the plan has them.
    pub fn plan(&mut self) -> LanePlan {
        self.set_aside_in_plan = self.count_set_aside();
        let sets = self.topics.sets.len();
        self.extend_below = if sets < self.few_sets { 0 } else { 2 * sets };
        self.replan_due = Time::NEVER;
        planner::plan(&mut self.topics, &mut self.lanes, &mut self.factory, self.max_lanes)
    }

    /// As `plan`, when the only change is that a new topic is the first of its subscriber set.
    pub fn plan_for(&mut self, now: Time, topic: TopicId) -> LanePlan {
        if self.topics.sets.len() < self.extend_below
            && let Some(plan) =
                planner::extend(self.topics.get(topic).set, &mut self.topics, &mut self.lanes)
        {
            self.replan_due = now + REPLAN_DELAY;
            return plan;
        }
        self.plan()
    }

    /// The plan of a closing publisher, in which no topic has a lane and no lane a receiver.
    pub fn plan_end(&mut self) -> LanePlan {
        self.replan_due = Time::NEVER;
        self.topics.forget_routes();
        self.topics.sets.iter_mut().for_each(|set| set.lanes.clear());
        LanePlan::new()
    }

    fn count_set_aside(&self) -> usize {
        let lanes = self.lanes.iter().filter(|lane| lane.core().set_aside.is_active());
        lanes.flat_map(|lane| lane.receivers().staying()).filter(|r| r.is_set_aside).count()
    }

    /// Whether the lanes should be planned again, though no subscription has changed.
    #[inline]
    pub fn is_plan_stale(&mut self, now: Time) -> bool {
        let has_backlog = self.lanes.iter().any(|lane| lane.core().set_aside.is_active());
        now >= self.replan_due
            || ((has_backlog || self.set_aside_in_plan > 0) && self.review_backlogs())
            || (self.load_review.poll(now, &mut self.topics.sets) && self.lanes.may_be_merged())
    }

    /// Returns whether a subscriber that has stopped needs a lane of its own, or needs it no more.
    #[cold]
    fn review_backlogs(&mut self) -> bool {
        self.lanes.share_backlog(self.total_backlog);
        let must_split = |lane: &DataLane| {
            let core = lane.core();
            core.terms.is_shared
                && core.set_aside.is_half_full()
                && core.receivers.staying().any(|receiver| receiver.is_set_aside)
                && !core.receivers.is_parked()
        };
        self.count_set_aside() < self.set_aside_in_plan || self.lanes.iter().any(must_split)
    }

    /// Notes that a topic has large messages, and returns whether that calls for a new plan.
    pub fn on_large_message(&mut self, topic: TopicId) -> bool {
        if self.topics.set_of(topic).has_large_messages || !self.topics.mark_large(topic) {
            return false;
        }
        for &slot in &self.topics.set_of(topic).lanes {
            let lane = self.lanes.get_mut(slot);
            lane.into_iter().for_each(|lane| lane.core_mut().terms.has_large_messages = true);
        }
        self.lanes_of(topic).any(|lane| lane.core().terms.is_shared)
    }

    pub fn lanes_of(&self, topic: TopicId) -> impl Iterator<Item = &DataLane> {
        self.topics.set_of(topic).lanes.iter().filter_map(|&slot| self.lanes.get(slot))
    }

    /// The backlog of the topic's fullest lane. It counts as full while a subscription holds it.
    pub fn backlog(&self, topic: TopicId) -> Backlog {
        let least = if self.topics.set_of(topic).is_held { Backlog::Full } else { Backlog::Light };
        self.lanes_of(topic).map(DataLane::backlog).fold(least, Backlog::max)
    }

    /// Evicts packets that the pace does not promise until the pool has room for `bytes`. Returns
    /// whether it then has.
    pub fn make_room(&mut self, bytes: usize) -> bool {
        while !self.pool.has_room(bytes) {
            // What all lanes spare together leaves room even for the largest message.
            let spared = (self.pool.budget() / 16 / self.max_lanes).min(MAX_SPARED);
            let mut freed = false;
            for lane in self.lanes.network_lanes() {
                freed |= lane.socket.evict_oldest(spared, &mut self.pool);
            }
            if !freed {
                return false;
            }
        }
        true
    }

    /// Sends a batch of repairs on each lane, and then a batch of new packets on each. Returns
    /// whether more could go at once.
    #[inline]
    pub fn send(&mut self, now: Time, tx: &mut TxContext<'_>) -> bool {
        let Self { lanes, limits, pool, topics: Topics { policies, .. }, .. } = self;
        let mut more = lanes.has_repairs()
            && self.repair_turns.round(lanes, policies, |lane| match lane.as_network_mut() {
                Some(lane) => lane.socket.send_repairs(now, &mut limits.repair, tx),
                None => SendOutcome::default(),
            });
        for (kind, turns) in self.data_turns.iter_mut().enumerate() {
            more |= turns.round(lanes, policies, |lane| match lane.kind() as usize == kind {
                true => limits.with_data(lane, |lane, limiter| lane.send(now, limiter, pool, tx)),
                false => SendOutcome::default(),
            });
        }
        let backlog_state = lanes.backlog_state();
        more | (std::mem::replace(&mut self.backlog_state, backlog_state) != backlog_state)
    }

    /// Under `fastest`, a topic's best receiver may be on any of its lanes, and the other lanes
    /// must not hold it back. Returns whether that lets any packet go.
    #[inline]
    pub fn skip_slow_lanes(&mut self) -> bool {
        let is_fastest = |lane: &DataLane| lane.receivers().pace() == Pace::Fastest;
        if !self.lanes.iter().any(|lane| is_fastest(lane) && lane.core().is_back_pressured()) {
            return false;
        }
        let mut any = false;
        for (_, set) in self.topics.sets.iter().filter(|(_, set)| set.lanes.len() > 1) {
            let keeps_up = |&&slot: &&_| {
                self.lanes.get_mut(slot).is_some_and(|lane| is_fastest(lane) && lane.keeps_up())
            };
            let Some(fastest) = set.lanes.iter().find(keeps_up) else { continue };
            for &slot in set.lanes.iter().filter(|&slot| slot != fastest) {
                any |= self.lanes.get_mut(slot).is_some_and(DataLane::skip_slow);
            }
        }
        any
    }

    /// To be called once after each duty cycle.
    #[inline]
    pub fn take_deadline(&mut self, now: Time) -> Time {
        let own = self.limits.take_deadline(now).min(self.replan_due);
        self.lanes.iter().map(DataLane::deadline).fold(own, Time::min)
    }

    /// How long a receiver that has this many bytes of repairs queued is to send no further NAK.
    pub fn nak_pause(&self, now: Time, queued_bytes: u64) -> Duration {
        self.limits.nak_pause(now, queued_bytes, || {
            let receivers = self.lanes.iter().flat_map(|lane| lane.receivers().iter());
            receivers.filter(|receiver| receiver.awaits_repairs()).count() as u64
        })
    }

    /// Whether a receiver to whom the pace promises everything is waiting for this node's repair
    /// limit, or for room in its link.
    pub fn owes_retransmissions(&self) -> bool {
        let mut lanes = self.lanes.iter().filter_map(DataLane::as_network);
        lanes.any(|lane| lane.socket.owes_retransmissions())
    }
}
