//! A publisher's topics and data lanes together: it plans the lanes, and sends on them.

use std::time::Duration;

use super::data_lanes::DataLanes;
use super::planner::LanePlan;
use super::rate_limits::{RateLimits, SharedLimit};
use super::topics::Topics;
use crate::base::config::{Config, Pace, Repair};
use crate::base::ids::TopicId;
use crate::base::pool::Pool;
use crate::base::time::Time;
use crate::lane::tx::{Backlog, DataLane, LaneFactory, LaneKind};
use crate::transport::TxContext;
use crate::wire::Header;

/// The most bytes of a lane's packets that are kept for repair even when new messages need room.
const MAX_SPARED: usize = 2048;

#[derive(Debug)]
pub(crate) struct Router {
    pub topics: Topics,
    pub lanes: DataLanes,
    pub factory: LaneFactory,
    /// Holds the packets of the data lanes and of the control lanes.
    pub pool: Pool,
    pub limits: RateLimits,
    pace: Pace,
    repair: Repair,
    max_lanes: usize,
}

impl Router {
    pub fn new(config: &Config, header: Header) -> Self {
        Self {
            topics: Topics::default(),
            lanes: DataLanes::default(),
            factory: LaneFactory::new(config, header),
            pool: Pool::new(config.memory / 2),
            limits: RateLimits::new(config),
            pace: config.pace,
            repair: config.repair,
            max_lanes: config.max_lanes,
        }
    }

    /// Gives every subscriber set its lanes, and opens the new ones. The caller must then move the
    /// receivers to where the plan has them.
    pub fn plan(&mut self) -> LanePlan {
        let current_regions = (self.repair == Repair::Peers).then(|| {
            let network = self.lanes.with_slots().filter(|(_, l)| l.kind() == LaneKind::Network);
            let staying = network.flat_map(|(slot, lane)| {
                DataLane::receivers(lane).staying().map(move |receiver| (receiver.node, slot))
            });
            staying.collect()
        });
        let open_lane = |kind| self.lanes.insert(self.factory.data_lane(kind));
        LanePlan::make(self.topics.sets_mut(), current_regions.as_ref(), self.max_lanes, open_lane)
    }

    /// The plan of a closing publisher, in which no topic has a lane and no lane a receiver.
    pub fn plan_end(&mut self) -> LanePlan {
        for set in self.topics.sets_mut() {
            set.clear_network_lanes();
            set.lanes = [None; 2];
        }
        LanePlan::default()
    }

    pub fn lanes_of(&self, topic: TopicId) -> impl Iterator<Item = &DataLane> {
        self.topics.set_of(topic).slots().filter_map(|slot| self.lanes.get(slot))
    }

    /// The backlog of the topic's fullest lane.
    pub fn backlog(&self, topic: TopicId) -> Backlog {
        self.lanes_of(topic).map(DataLane::backlog).max().unwrap_or(Backlog::Light)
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
        let RateLimits { network, rings, repair } = &mut self.limits;
        let mut more = false;
        self.lanes.round_robin(&mut repair.last_lane, |lane| {
            let Some(lane) = lane.as_network_mut() else { return false };
            let outcome = lane.socket.send_repairs(now, &mut repair.limiter, tx);
            more |= outcome.more;
            outcome.any
        });
        for (kind, limit) in [(LaneKind::Network, network), (LaneKind::Ring, rings)] {
            let SharedLimit { limiter, last_lane } = limit;
            self.lanes.round_robin(last_lane, |lane| {
                if lane.kind() != kind {
                    return false;
                }
                let outcome = lane.send(now, limiter, &mut self.pool, tx);
                more |= outcome.more;
                outcome.any
            });
        }
        more
    }

    /// Under `fastest`, a topic's best receiver may be on any of its lanes, and the other lanes
    /// must not hold it back. Returns whether that lets any packet go.
    #[inline]
    pub fn skip_slow_lanes(&mut self) -> bool {
        if self.pace != Pace::Fastest {
            return false;
        }
        let mut any = false;
        for set in self.topics.sets().iter().filter(|set| set.slots().nth(1).is_some()) {
            let keeps_up = |&slot: &_| self.lanes.get_mut(slot).is_some_and(DataLane::keeps_up);
            let Some(fastest) = set.slots().find(keeps_up) else { continue };
            for slot in set.slots().filter(|&slot| slot != fastest) {
                any |= self.lanes.get_mut(slot).is_some_and(DataLane::skip_slow);
            }
        }
        any
    }

    /// To be called once after each duty cycle.
    #[inline]
    pub fn take_deadline(&mut self, now: Time) -> Time {
        self.lanes.iter().map(DataLane::deadline).fold(self.limits.take_deadline(now), Time::min)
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
        self.pace == Pace::Slowest && lanes.any(|lane| lane.socket.owes_retransmissions())
    }
}
