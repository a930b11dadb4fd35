//! The status of a live object's member.

/// How far a member's copy of a live object can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// The member has no state yet, and takes no updates from its application.
    Importing,
    /// As far as it knows, it lacks only the updates that are on their way.
    Current,
    /// It knows that it lacks updates and is fetching them or has nobody to fetch them from. Or it
    /// has lost touch with at least half of the members. Or its state began on a node whose seeds
    /// or etcd have never answered.
    Stale,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Importing => "importing",
            Self::Current => "current",
            Self::Stale => "stale",
        })
    }
}
