//! The reactor, and its queues to and from the application.

pub(crate) mod back_pressure;
pub(crate) mod conflation;
pub(crate) mod driver;
pub(crate) mod etcd;
pub(crate) mod event;
pub(crate) mod event_queue;
pub(crate) mod fast_poll;
pub(crate) mod feeds;
pub(crate) mod heap_trimmer;
pub(crate) mod publish_queue;
pub(crate) mod reactor;
pub(crate) mod record_queue;
pub(crate) mod setup;
pub(crate) mod sink;
pub(crate) mod thread;
pub(crate) mod view_queue;
