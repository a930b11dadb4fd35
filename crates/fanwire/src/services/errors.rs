//! Checks names, and turns the services' errors into the library's.

use fanwire_proto::limits::{MAX_PATTERNS, MAX_TOPICS};
use fanwire_services::{ReplicaError, ServiceError, check_service_name, check_service_pattern};

use crate::error::{Error, Result, shorten};

/// Checks a request's topic, or the name of a map or a live object. It is written as a topic is,
/// in at most 240 bytes.
///
/// # Errors
///
/// [`Error::Topic`].
pub fn check_name(name: &str) -> Result<()> {
    check_service_name(name).map_err(|cause| Error::Topic { name: shorten(name), cause })
}

pub(super) fn check_responder(pattern: &str) -> Result<()> {
    check_service_pattern(pattern)
        .map_err(|cause| Error::Pattern { pattern: shorten(pattern), cause })
}

/// `name` is that of the topic or object that was called.
pub(super) fn to_error(name: &str) -> impl Fn(ServiceError) -> Error {
    let left = move |cause| Error::Left { name: name.into(), cause };
    move |error| match error {
        ServiceError::Busy => Error::WouldBlock,
        ServiceError::Closed => Error::Closed,
        ServiceError::TooLarge { size, limit } => Error::MessageTooLarge { size, limit },
        ServiceError::NoMemory { size } => Error::no_memory(size),
        ServiceError::TooManyTopics => Error::Limit {
            what: "topics",
            limit: MAX_TOPICS,
            remedy: "put part of the name in the request, or open another node",
        },
        ServiceError::TooManyPatterns => Error::Limit {
            what: "patterns, responders and live objects",
            limit: MAX_PATTERNS,
            remedy: "cover many topics with one wildcard, or open another node",
        },
        ServiceError::MapFull { limit } => Error::Limit {
            what: "bytes in one map",
            limit,
            remedy: "remove some keys, divide them among several maps, or raise `memory` if it is \
                     below 512 MiB",
        },
        ServiceError::AlreadyBound => Error::Conflict(
            "this node has bound that name already, as an object or as a map with another time \
             for tombstones; clone that handle, or drop it first",
        ),
        ServiceError::Failed(ReplicaError::NoMembers) => Error::NoMembers { name: name.into() },
        ServiceError::Failed(ReplicaError::Discovery(cause)) => Error::Discovery { cause },
        ServiceError::Failed(ReplicaError::TooLarge) => {
            left("its snapshot is over the limit of 1 GiB".into())
        }
        ServiceError::Failed(ReplicaError::Broken(cause)) => left(cause),
    }
}
