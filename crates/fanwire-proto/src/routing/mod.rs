//! Which data lane carries which topic, and how those lanes share a publisher's bandwidth.
//!
//! Topics that the same subscribers want form a *subscriber set*. The planner gives each set its
//! lanes, and the [`Router`] sends on them. This folder uses `lane::tx` and the layers below it. It
//! knows subscribers only by their ids, and leaves telling them of a plan to `session`.

mod data_lanes;
mod listings;
mod planner;
mod rate_limits;
mod region_planner;
mod router;
mod topics;

pub(crate) use data_lanes::{DataLanes, LaneSlot};
pub(crate) use planner::{LanePlan, PlannedReceivers};
pub(crate) use router::Router;
pub(crate) use topics::{SubscriberSet, TopicSubscriber, Topics};
