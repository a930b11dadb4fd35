//! Hosts requests and live objects in the reactor, with the feature `services`.
//!
//! `fanwire-services` has their logic, and the crate's `services` folder has their handles.

mod crash_prober;
mod hub;

use std::sync::Arc;

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{Config, Delivery, Node, NodeId, StreamName, SubscriptionId, Time};
use fanwire_services::{ObjectState, Services};
use fanwire_sys::suspended_ns;

use self::crash_prober::CrashProber;
pub(crate) use self::hub::{ServiceHub, ServiceResource};
use super::callback::run_callback;
use crate::io::NodeIo;
use crate::io::clock::now;

#[derive(Debug)]
pub(crate) struct ServiceHost {
    pub services: Box<Services>,
    pub hub: Arc<ServiceHub>,
    prober: CrashProber,
}

impl ServiceHost {
    /// `queue` is the capacity of each responder's queue, in bytes.
    pub fn new(config: &Config, node: &Node, queue: usize) -> Self {
        let services = Box::new(Services::new(config, node.budget(), queue, now()));
        Self { services, hub: Arc::default(), prober: CrashProber::default() }
    }

    pub fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        self.services.check_suspend(suspended_ns);
        // The duty cycle's time may be from before a pause, and the services compare clocks.
        self.services.offer(now(), stream, delivery)
    }

    pub fn take_direct(&mut self, source: NodeId, fragment: DirectFragment<'_>) {
        self.services.check_suspend(suspended_ns);
        self.services.take_direct(now(), source, fragment);
    }

    pub fn consumed(&self, subscription: SubscriptionId) -> u64 {
        self.services.consumed(subscription)
    }

    #[inline]
    pub fn run(&mut self, now: Time, node: &mut Node, io: &NodeIo) {
        self.services.run(now, node);
        self.prober.serve(now, &mut self.services, |to| io.egress_towards(to));
    }

    #[inline]
    pub fn is_idle(&self, now: Time) -> bool {
        self.services.is_idle(now)
    }

    #[inline]
    pub fn deadline(&self) -> Time {
        self.services.deadline()
    }

    pub fn is_drained(&self) -> bool {
        self.services.is_drained()
    }

    pub fn has_events(&self) -> bool {
        self.services.has_events()
    }

    pub fn close(&mut self) {
        self.services.close();
    }

    /// Wakes the threads that wait for the services if anything has changed, and returns whether
    /// it had.
    #[inline]
    pub fn notify_waiters(&mut self) -> bool {
        let has_changed = self.services.take_wakeup();
        if has_changed {
            self.hub.notify();
        }
        has_changed
    }

    /// Wakes the threads that wait for the services, as the node has stopped.
    pub fn wake_all(&self) {
        self.hub.wakeup.notify();
    }

    /// Whether anything has changed, such as a request's end or a map's status, since the
    /// application's event loop last prepared to wait.
    pub fn take_unseen(&mut self, caller_driven: bool) -> bool {
        (caller_driven && self.services.take_wakeup()) | self.hub.take_unseen()
    }

    /// Returns an object's state, which is best dropped once the reactor has been unlocked.
    pub fn release(&mut self, resource: ServiceResource, node: &mut Node) -> Option<ObjectState> {
        let services = &mut self.services;
        match resource {
            ServiceResource::Ask(ask) => services.forget(ask),
            ServiceResource::Responder(id) => services.stop_responding(node, id),
            ServiceResource::Request(token) => services.decline(token),
            ServiceResource::Watch(object, watch) => services.unwatch(object, watch),
            ServiceResource::Object(object) => return services.unbind(node, object),
        }
        None
    }

    /// Releases what dropped handles have left behind, and closes the probes that are over.
    pub fn reclaim(&mut self, now: Time, node: &mut Node) {
        for resource in self.hub.take_deferred() {
            let state = self.release(resource, node);
            run_callback(|| drop(state));
        }
        self.prober.reclaim(now);
    }
}
