//! Why a call fails, and why a member leaves its object.

use fanwire_proto::{DiscoveryError, PublishError, TopicError, try_copy};

/// Why a call did nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServiceError {
    /// Back-pressure. Try again after the services have run.
    Busy,
    TooLarge {
        size: usize,
        limit: usize,
    },
    /// The allocator refused this many bytes.
    NoMemory {
        size: usize,
    },
    Closed,
    TooManyTopics,
    TooManyPatterns,
    /// The node has already bound that name, in a way that cannot be shared.
    AlreadyBound,
    MapFull {
        limit: usize,
    },
    Failed(ReplicaError),
}

impl ServiceError {
    /// `size` is that of the message which the node refused.
    pub(crate) fn from_publish(error: PublishError, size: usize) -> Self {
        match error {
            PublishError::Busy => Self::Busy,
            PublishError::TooLarge { limit } => Self::TooLarge { size, limit },
            PublishError::NoMemory => Self::NoMemory { size },
            PublishError::Closed => Self::Closed,
        }
    }
}

impl From<TopicError> for ServiceError {
    fn from(error: TopicError) -> Self {
        match error {
            TopicError::TooMany | TopicError::TooManyPolicies | TopicError::OtherPolicy(_) => {
                Self::TooManyTopics
            }
            TopicError::Closed => Self::Closed,
        }
    }
}

/// Why a member has left its object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaError {
    /// The object has no member, and this binding may not create it.
    NoMembers,
    /// The same, but the node has not been able to look for members.
    Discovery(DiscoveryError),
    /// The snapshot that the member needs is larger than a direct message can be.
    TooLarge,
    /// The state could not take an update or a snapshot, for the reason given.
    Broken(String),
}

/// The cause of a member's failure when the allocator refuses.
pub(crate) fn no_memory(size: usize) -> String {
    format!("it could not allocate {size} bytes; give the process more memory")
}

/// Copies bytes that a member cannot do without.
pub(crate) fn try_box(bytes: &[u8]) -> Result<Box<[u8]>, ReplicaError> {
    try_copy(bytes).map(Box::from).ok_or_else(|| ReplicaError::Broken(no_memory(bytes.len())))
}
