//! Reliable multicast publish/subscribe with no broker.

mod settings;
pub mod units;

pub use settings::{
    Batching, Pace, Reactor, Scope, SettingError, SettingInfo, Settings, Transport,
};
