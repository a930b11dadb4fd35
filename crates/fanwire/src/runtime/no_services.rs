//! Stands in for `services` in a build without that feature. Such a node has no responder and no
//! live object, so it discards whatever comes for one, and never has work to do.

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{Config, Delivery, Node, NodeId, StreamName, SubscriptionId, Time};

use crate::io::NodeIo;

#[derive(Debug)]
pub(crate) struct ServiceHost;

impl ServiceHost {
    pub fn new(_: &Config, _: &Node, _: usize) -> Self {
        Self
    }

    pub fn offer(&mut self, _: StreamName<'_>, _: Delivery<'_>) -> bool {
        true
    }

    pub fn take_direct(&mut self, _: NodeId, _: DirectFragment<'_>) {}

    pub fn consumed(&self, _: SubscriptionId) -> u64 {
        0
    }

    pub fn run(&mut self, _: Time, _: &mut Node, _: &NodeIo) {}

    pub fn is_idle(&self, _: Time) -> bool {
        true
    }

    pub fn deadline(&self) -> Time {
        Time::NEVER
    }

    pub fn is_drained(&self) -> bool {
        true
    }

    pub fn has_events(&self) -> bool {
        false
    }

    pub fn close(&mut self) {}

    pub fn notify_waiters(&mut self) -> bool {
        false
    }

    pub fn wake_all(&self) {}

    pub fn take_unseen(&mut self, _: bool) -> bool {
        false
    }

    pub fn reclaim(&mut self, _: Time, _: &mut Node) {}
}
