//! TODO

pub(crate) mod data_lanes;
pub(crate) mod planner;
pub(crate) mod rate_limits;
pub(crate) mod region_planner;
pub(crate) mod topics;
