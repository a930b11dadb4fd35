//! Who has been a member of the run's two live objects, and when.

use std::time::Duration;

use fanwire_proto::Time;
use fanwire_services::Status;

use crate::base::keys::NodeKey;
use crate::seconds;

/// Longer than any run, so that no tombstone or missing member is forgotten.
pub(crate) const LONG_RETENTION: Duration = seconds(100_000);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Map,
    AppendLog,
}

impl ObjectKind {
    pub const BOTH: [Self; 2] = [Self::Map, Self::AppendLog];
}

/// An index into [`Memberships`].
pub(crate) type MembershipKey = usize;

/// One binding of one object by one node.
#[derive(Debug)]
pub(crate) struct Membership {
    pub key: MembershipKey,
    pub node: NodeKey,
    pub kind: ObjectKind,
    pub retention: Duration,
    pub joined: Time,
    /// When the application last had the object. It stops growing at an unbind, a close or a crash.
    pub last_active: Time,
    /// How many updates the member has made.
    pub updates: u64,
    /// The member could look for others, or may have been in touch with a member that could.
    pub may_be_current: bool,
}

pub(crate) type Memberships = Vec<Membership>;

impl Membership {
    pub fn check_status(&self, status: Status) {
        assert!(
            self.may_be_current || status != Status::Current,
            "{:?} is current, though no member could look for others",
            self.node
        );
    }
}
