//! A command's node: its flags, its life from opening to closing, and what is said about it.

mod args;
mod hints;
mod lifecycle;
mod records;
mod stats;

pub use args::{
    BenchArgs, ObserverArgs, PublisherArgs, SETTINGS_HEADING, ServiceArgs, SubscriberArgs,
    set_from_flag,
};
pub use hints::{Hints, SEED_TIMEOUT};
pub use lifecycle::{
    QUICK_CLOSE_TIMEOUT, close_node, end_node, print_notices, report_incomplete_close,
};
pub use records::{NodeIdentity, subscriber_counters};
pub use stats::StatsFile;
