//! How a handle calls the services, waits for them, and releases its resource.

use std::sync::atomic::Ordering;
use std::time::Duration;

use fanwire_proto::{Node, Time};
use fanwire_services::Services;

use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::runtime::driver::reactor_lock::ReactorGuard;
use crate::runtime::driver::{Driver, handover};
use crate::runtime::services::{ServiceHost, ServiceResource};

/// The services and their node, for the length of one call.
pub(super) struct ServiceCall<'a> {
    pub services: &'a mut Services,
    pub node: &'a mut Node,
    pub now: Time,
}

impl Driver {
    /// Makes one call under the reactor's lock, and has the reactor do the work that results.
    pub(super) fn call<T>(
        &self,
        operation: impl FnOnce(ServiceCall<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut reactor = self.lock()?;
        let (is_stopped, now) = (reactor.is_stopped(), now());
        let (ServiceHost { services, .. }, node) = reactor.services();
        if is_stopped {
            services.close();
        }
        match operation(ServiceCall { services, node, now }) {
            Err(Error::WouldBlock) if is_stopped => Err(Error::Closed),
            // A duty cycle here could bring what the caller waits for, which it would then sleep
            // through.
            Err(Error::WouldBlock) if self.threaded.is_none() => Err(Error::WouldBlock),
            result => {
                self.schedule_work(reactor, now);
                result
            }
        }
    }

    fn schedule_work(&self, mut reactor: ReactorGuard<'_>, now: Time) {
        match &self.threaded {
            Some(_) if reactor.services().0.is_idle(now) => {}
            Some(threaded) => handover::send(self, threaded, reactor),
            None => Self::send_published(&mut reactor, true),
        }
    }

    /// For a call that never waits: a caller-driven node gets one duty cycle before the call fails.
    pub(super) fn try_call<T>(
        &self,
        mut operation: impl FnMut(ServiceCall<'_>) -> Result<T>,
    ) -> Result<T> {
        match self.call(&mut operation) {
            Err(Error::WouldBlock) if self.threaded.is_none() => {
                self.do_work(None)?;
                self.call(operation)
            }
            result => result,
        }
    }

    /// Repeats a call that waits for the node's back-pressure to ease.
    pub(super) fn call_with_room<T>(
        &self,
        timeout: Duration,
        mut operation: impl FnMut(ServiceCall<'_>) -> Result<T>,
    ) -> Result<T> {
        self.wait_for(&self.progress, timeout, || self.call(&mut operation))
    }

    /// Repeats a call whenever something happens in the services.
    pub(super) fn call_on_wakeup<T>(
        &self,
        timeout: Duration,
        mut operation: impl FnMut(ServiceCall<'_>) -> Result<T>,
    ) -> Result<T> {
        self.check_process()?;
        let mut seen = None;
        self.wait_for(&self.service_hub.wakeup, timeout, || {
            let generation = Some(self.service_hub.generation());
            let is_unchanged = std::mem::replace(&mut seen, generation) == generation;
            if is_unchanged && self.threaded.is_some() && !self.is_stopped() {
                return Err(Error::WouldBlock);
            }
            self.call(&mut operation)
        })
    }

    /// Notes that a call was refused, so that an application's event loop soon comes back.
    pub(super) fn record_would_block<T>(&self, result: Result<T>) -> Result<T> {
        if matches!(result, Err(Error::WouldBlock)) {
            self.refused.store(true, Ordering::Relaxed);
        }
        result
    }

    /// An object's state may own handles, so it is dropped only after the reactor is unlocked.
    pub(super) fn release(&self, resource: ServiceResource) {
        match self.lock() {
            Ok(mut reactor) => {
                let (host, node) = reactor.services();
                let state = host.release(resource, node);
                self.schedule_work(reactor, now());
                drop(state);
            }
            Err(Error::Forked) => {}
            Err(_) => self.service_hub.defer(resource),
        }
    }
}

pub(super) fn block_unless(condition: bool) -> Result<()> {
    if condition { Ok(()) } else { Err(Error::WouldBlock) }
}
