//! Which data lane carries which topic, and how those lanes share a publisher's bandwidth.
//!
//! Topics that have the same policy and the same subscriptions form a *subscriber set*. The planner
//! puts each subscription on one lane for each order group, which keeps its messages in order, and
//! the [`Router`] sends on those lanes. This folder uses `lane::tx` and the layers below it. It knows
//! subscribers only by their ids, and leaves telling them of a plan to `session`.

mod data_lanes;
mod listings;
mod load;
mod planner;
mod policies;
mod rate_limits;
mod router;
mod scheduler;
mod subscriber_sets;
mod topics;

pub(crate) use data_lanes::{DataLanes, LaneSlot};
pub(crate) use planner::{LanePlan, PlannedLane, PlannedReceiver};
pub(crate) use policies::{Policies, PolicyId};
pub(crate) use router::Router;
pub(crate) use subscriber_sets::TopicSubscriber;
pub(crate) use topics::Topics;
