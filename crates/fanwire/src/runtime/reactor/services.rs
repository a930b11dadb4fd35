//! The reactor's side of requests and live objects.

use fanwire_proto::{Node, Time};
use fanwire_services::{Content, Services};

use super::Reactor;
use crate::api::feed::run_callback;
use crate::services::Holding;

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
    pub(crate) fn post_news(&mut self) -> bool {
        let any = self.sink.services.take_news();
        if any {
            self.switchboard.announce();
        }
        any
    }

    /// Whether there has been news, a request's end or a change of status for one, since an
    /// application's event loop last prepared to wait.
    pub fn take_unseen_news(&mut self, caller_driven: bool) -> bool {
        (caller_driven && self.sink.services.take_news()) | self.switchboard.take_unseen()
    }

    /// Returns an object's state, which is best dropped once the reactor has been unlocked.
    pub fn release(&mut self, holding: Holding) -> Option<Content> {
        let (services, node) = self.services();
        match holding {
            Holding::Ask(ask) => services.forget(ask),
            Holding::Responder(id) => services.stop_responding(node, id),
            Holding::Request(ticket) => services.decline(ticket),
            Holding::Watch(object, watch) => services.unwatch(object, watch),
            Holding::Object(object) => return services.unbind(node, object),
        }
        None
    }

    pub(crate) fn release_orphans(&mut self) {
        for holding in self.switchboard.take_orphans() {
            let content = self.release(holding);
            run_callback(|| drop(content));
        }
    }
}
