//! The reserved topics.

use fanwire_proto::{NameError, check_length, check_pattern, check_topic};

/// The longest name of a request's topic or of a live object, which travels behind a prefix.
const MAX_SERVICE_NAME: usize = 240;

pub(crate) const REQUEST: &str = "$fw.request.";
pub(crate) const MAP: &str = "$fw.map.";
pub(crate) const OBJECT: &str = "$fw.object.";

/// Members' reports have a topic of their own, so that a loss on the other is a loss of updates.
pub(crate) const MAP_REPORTS: &str = "$fw.map-state.";
pub(crate) const OBJECT_REPORTS: &str = "$fw.obj-state.";

/// Direct messages need a session, which any subscriber has with any publisher. So a node that is
/// to get them subscribes to the first of these, and one that is to send them has the second.
pub(crate) const INBOX: &str = "$fw.inbox";
pub(crate) const OUTBOX: &str = "$fw.outbox";

/// For a request's topic, or an object's name.
pub fn check_service_name(name: &str) -> Result<(), NameError> {
    check_length(name, MAX_SERVICE_NAME).and_then(|()| check_topic(name))
}

/// For what a responder answers.
pub fn check_service_pattern(pattern: &str) -> Result<(), NameError> {
    check_length(pattern, MAX_SERVICE_NAME).and_then(|()| check_pattern(pattern))
}
