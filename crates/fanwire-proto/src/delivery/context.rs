//! What delivery borrows from its node for the length of one call.

use super::full_queue::FullQueues;
use super::sink::Sink;
use super::subscriptions::Subscriptions;
use crate::base::budget::Budget;
use crate::lane::rx::LaneContext;

/// What it takes to read a lane into the application's queues.
pub(crate) struct DeliveryContext<'a> {
    pub lane: LaneContext<'a>,
    pub sink: &'a mut dyn Sink,
    pub subscriptions: &'a mut Subscriptions,
    pub full_queues: &'a mut FullQueues,
    pub budgets: &'a DeliveryBudgets,
}

impl<'a> AsMut<LaneContext<'a>> for DeliveryContext<'a> {
    #[inline]
    fn as_mut(&mut self) -> &mut LaneContext<'a> {
        &mut self.lane
    }
}

/// The node's memory budget, and delivery's shares of it.
#[derive(Debug)]
pub(crate) struct DeliveryBudgets {
    pub all: Budget,
    /// For the stream tables of all publishers.
    pub tables: Budget,
    /// For the last messages of a publisher that is closing or gone, when they wait behind a replay.
    pub last_messages: Budget,
}

impl DeliveryBudgets {
    pub fn new(all: &Budget) -> Self {
        let (tables, last_messages) = (all.share(all.limit() / 8 * 7), all.share(all.limit() / 2));
        Self { all: all.clone(), tables, last_messages }
    }
}
