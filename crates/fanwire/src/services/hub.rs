//! How a handle calls the services, waits for them, and gives back what it holds.

use std::sync::atomic::Ordering;
use std::time::Duration;

use fanwire_proto::{Node, Time};
use fanwire_services::Services;

use crate::error::{Error, Result};
use crate::io::clock::now;
use crate::runtime::driver::Driver;
use crate::runtime::reactor::Reactor;
use crate::runtime::services::{ServiceHost, ServiceResource};

/// The services and their node, for the length of one call.
pub(super) struct ServiceCall<'a> {
    pub services: &'a mut Services,
    pub node: &'a mut Node,
    pub now: Time,
}

impl Driver {
    /// Makes a call, and has the node act on it.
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
            // A turn here could bring what the caller waits for, just before it sleeps.
            Err(Error::WouldBlock) if self.threaded.is_none() => Err(Error::WouldBlock),
            result => {
                self.follow_up(&mut reactor, now);
                result
            }
        }
    }

    fn follow_up(&self, reactor: &mut Reactor, now: Time) {
        match &self.threaded {
            Some(_) if reactor.services().0.is_idle(now) => {}
            Some(threaded) => self.wake_reactor(threaded),
            None => Self::send_published(reactor, true),
        }
    }

    /// For a call that never waits: a caller-driven node gets a turn before it is given up.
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

    /// Repeats a call that is held back by the node itself.
    pub(super) fn call_with_room<T>(
        &self,
        timeout: Duration,
        mut operation: impl FnMut(ServiceCall<'_>) -> Result<T>,
    ) -> Result<T> {
        self.wait_for(&self.progress, timeout, || self.call(&mut operation))
    }

    /// Repeats a call whenever the services have news.
    pub(super) fn call_on_wakeup<T>(
        &self,
        timeout: Duration,
        mut operation: impl FnMut(ServiceCall<'_>) -> Result<T>,
    ) -> Result<T> {
        self.check_process()?;
        let mut seen = None;
        self.wait_for(&self.service_hub.wakeup, timeout, || {
            let edition = Some(self.service_hub.generation());
            let is_old = std::mem::replace(&mut seen, edition) == edition;
            if is_old && self.threaded.is_some() && !self.is_stopped() {
                return Err(Error::WouldBlock);
            }
            self.call(&mut operation)
        })
    }

    /// Notes that a call was refused, so that an application's event loop soon comes back.
    pub(super) fn noting_refusal<T>(&self, result: Result<T>) -> Result<T> {
        if matches!(result, Err(Error::WouldBlock)) {
            self.refused.store(true, Ordering::Relaxed);
        }
        result
    }

    pub(super) fn release(&self, resource: ServiceResource) {
        match self.lock() {
            Ok(mut reactor) => {
                let (host, node) = reactor.services();
                let content = host.release(resource, node);
                self.follow_up(&mut reactor, now());
                drop(reactor);
                drop(content);
            }
            Err(Error::Forked) => {}
            Err(_) => self.service_hub.defer(resource),
        }
    }
}

pub(super) fn once(is_so: bool) -> Result<()> {
    if is_so { Ok(()) } else { Err(Error::WouldBlock) }
}
