//! What an application can reach during one call or duty cycle.

use std::time::Duration;

use fanwire_proto::{Node, Time};
use fanwire_services::Services;

use super::membership::{Membership, MembershipKey, Memberships, ObjectKind};
use crate::base::keys::NodeKey;
use crate::base::totals::Totals;

pub(crate) struct AppContext<'a> {
    pub now: Time,
    /// What the host's wall clock showed when the run began, as a time since 1970.
    pub wall_origin: Duration,
    pub key: NodeKey,
    pub node: &'a mut Node,
    pub services: &'a mut Services,
    pub memberships: &'a mut Memberships,
    pub totals: &'a mut Totals,
}

impl AppContext<'_> {
    pub fn elapsed(&self) -> Duration {
        self.now - Time::ZERO
    }

    /// Records that the node has bound an object.
    pub fn add_membership(&mut self, kind: ObjectKind, retention: Duration) -> MembershipKey {
        let key = self.memberships.len();
        self.memberships.push(Membership {
            key,
            node: self.key,
            kind,
            retention,
            joined: self.now,
            last_active: self.now,
            updates: 0,
            may_be_current: false,
        });
        key
    }

    /// The monotonic clock and the wall clock.
    pub fn clocks(&self) -> (Time, Duration) {
        (self.now, self.wall_origin + self.elapsed())
    }
}
