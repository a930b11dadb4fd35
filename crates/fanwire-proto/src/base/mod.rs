//! Values and small tools that every other layer uses: ids, time, settings, names, keys and
//! memory. This layer uses no other.

pub(crate) mod allowance;
pub(crate) mod budget;
pub(crate) mod config;
pub(crate) mod groups;
pub(crate) mod ids;
pub(crate) mod interests;
pub(crate) mod keys;
pub mod limits;
pub(crate) mod mac;
pub(crate) mod network;
pub(crate) mod policy;
pub(crate) mod pool;
pub(crate) mod ranges;
pub(crate) mod rate_limiter;
pub(crate) mod reception;
pub(crate) mod rng;
pub(crate) mod rtt;
pub(crate) mod time;
pub(crate) mod topic_name;
pub(crate) mod transport_setting;
