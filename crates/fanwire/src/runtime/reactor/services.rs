//! The reactor's side of requests and live objects.

use fanwire_proto::{Node, Time};
use fanwire_services::{ObjectState, Services};

use super::Reactor;
use crate::api::feed::run_callback;
use crate::services::ServiceResource;

impl Reactor {
    pub fn services(&mut self) -> (&mut Services, &mut Node) {
        (&mut self.sink.services, &mut self.node)
    }

    #[inline]
    pub(crate) fn services_deadline(&self) -> Time {
        if self.is_stopped() { Time::NEVER } else { self.sink.services.deadline() }
    }

    /// Wakes those who wait for the services, and returns whether there was a reason to.
    #[inline]
    pub(crate) fn wake_service_waiters(&mut self) -> bool {
        let any = self.sink.services.take_wakeup();
        if any {
            self.service_hub.announce();
        }
        any
    }

    /// Whether there has been news, a request's end or a change of status for one, since an
    /// application's event loop last prepared to wait.
    pub fn take_service_wakeup(&mut self, caller_driven: bool) -> bool {
        (caller_driven && self.sink.services.take_wakeup()) | self.service_hub.take_unseen()
    }

    /// Returns an object's state, which is best dropped once the reactor has been unlocked.
    pub fn release(&mut self, resource: ServiceResource) -> Option<ObjectState> {
        let (services, node) = self.services();
        match resource {
            ServiceResource::Ask(ask) => services.forget(ask),
            ServiceResource::Responder(id) => services.stop_responding(node, id),
            ServiceResource::Request(token) => services.decline(token),
            ServiceResource::Watch(object, watch) => services.unwatch(object, watch),
            ServiceResource::Object(object) => return services.unbind(node, object),
        }
        None
    }

    pub(crate) fn release_deferred(&mut self) {
        for resource in self.service_hub.take_deferred() {
            let content = self.release(resource);
            run_callback(|| drop(content));
        }
    }
}
