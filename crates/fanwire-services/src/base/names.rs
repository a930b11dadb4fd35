//! The reserved topics, and the names that may follow their prefixes.

use fanwire_proto::{NameError, check_length, check_pattern, check_topic};

/// The longest request topic or object name. The rest of a topic's length is left for the prefix.
const MAX_NAME: usize = 240;

pub(crate) const REQUEST: &str = "$fw.request.";
pub(crate) const MAP: &str = "$fw.map.";
pub(crate) const OBJECT: &str = "$fw.object.";

// Reports have a topic of their own, so that a loss on an object's main topic is always a loss of
// updates.
pub(crate) const MAP_REPORTS: &str = "$fw.map-state.";
pub(crate) const OBJECT_REPORTS: &str = "$fw.obj-state.";

// Direct messages need a session, which every subscriber has with every publisher. So a node that
// receives them subscribes to `INBOX`, and a node that sends them creates the topic `OUTBOX`.
pub(crate) const INBOX: &str = "$fw.inbox";
pub(crate) const OUTBOX: &str = "$fw.outbox";

/// Checks a request's topic or an object's name.
pub fn check_service_name(name: &str) -> Result<(), NameError> {
    check_length(name, MAX_NAME).and_then(|()| check_topic(name))
}

/// Checks a responder's pattern.
pub fn check_service_pattern(pattern: &str) -> Result<(), NameError> {
    check_length(pattern, MAX_NAME).and_then(|()| check_pattern(pattern))
}
