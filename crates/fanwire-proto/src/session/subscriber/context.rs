//! The state that the sessions with all publishers share, and how a call borrows it.

use std::time::Duration;

use super::socket_ops::PendingSocketOps;
use crate::base::budget::Budget;
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::pool::Pool;
use crate::base::rng::Rng;
use crate::base::time::Time;
use crate::delivery::{
    Backlogs, DeliveryBudgets, DeliveryContext, FullQueues, Sink, Subscriptions,
};
use crate::lane::rx::LaneContext;
use crate::telemetry::Telemetry;

/// What the node lends its subscribing half for the length of one call.
pub(crate) struct RxContext<'a> {
    pub now: Time,
    pub sink: &'a mut dyn Sink,
    pub telemetry: &'a mut Telemetry,
}

/// This node's id, and the size of the largest packet that it may send.
#[derive(Clone, Copy, Debug)]
pub(super) struct LocalNode {
    pub id: NodeId,
    pub datagram: usize,
    pub node_timeout: Duration,
}

/// What the subscribing half owns on behalf of all publishers.
#[derive(Debug)]
pub(super) struct RxResources {
    pub subscriptions: Subscriptions,
    pub full_queues: FullQueues,
    pub pool: Pool,
    pub budgets: DeliveryBudgets,
    pub socket_ops: PendingSocketOps,
    pub rng: Rng,
    pub local: LocalNode,
}

impl RxResources {
    pub fn new(config: &Config, budget: &Budget, own_id: NodeId, seed: u64) -> Self {
        Self {
            subscriptions: Subscriptions::default(),
            full_queues: FullQueues::new(Backlogs::new(config, budget)),
            pool: Pool::new(config.memory / 2),
            budgets: DeliveryBudgets::new(budget),
            socket_ops: PendingSocketOps::default(),
            rng: Rng::new(seed),
            local: LocalNode {
                id: own_id,
                datagram: config.datagram,
                node_timeout: config.node_timeout,
            },
        }
    }

    #[inline]
    pub fn context<'a, 'rx: 'a>(&'a mut self, rx: RxContext<'rx>) -> SessionContext<'a> {
        let RxContext { now, sink, telemetry } = rx;
        let Self { subscriptions, full_queues, pool, budgets, socket_ops, rng, local } = self;
        let lane = LaneContext { now, telemetry, pool, rng };
        let delivery = DeliveryContext { lane, sink, subscriptions, full_queues, budgets };
        SessionContext { delivery, socket_ops, local: *local }
    }
}

/// All that a publisher's packets can touch, apart from that publisher's own state. Each lower
/// layer's context lies inside this one, so passing it down copies nothing.
pub(super) struct SessionContext<'a> {
    pub delivery: DeliveryContext<'a>,
    pub socket_ops: &'a mut PendingSocketOps,
    pub local: LocalNode,
}

impl<'a> SessionContext<'a> {
    #[inline]
    pub fn now(&self) -> Time {
        self.delivery.lane.now
    }

    #[inline]
    pub fn telemetry(&mut self) -> &mut Telemetry {
        self.delivery.lane.telemetry
    }

    #[inline]
    pub fn lane(&mut self) -> &mut LaneContext<'a> {
        &mut self.delivery.lane
    }
}

impl<'a> AsMut<LaneContext<'a>> for SessionContext<'a> {
    #[inline]
    fn as_mut(&mut self) -> &mut LaneContext<'a> {
        self.lane()
    }
}
