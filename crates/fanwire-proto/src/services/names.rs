//! The reserved topics.

use crate::base::limits::{MAX_SERVICE_NAME};
use crate::base::topic_name::{NameError, check_pattern, check_topic};

pub(super) const REQUEST: &str = "$fw.request.";
pub(super) const MAP: &str = "$fw.map.";
pub(super) const OBJECT: &str = "$fw.object.";

/// Members' reports have a topic of their own, so that a loss on the other is a loss of updates.
pub(super) const MAP_REPORTS: &str = "$fw.map-state.";
pub(super) const OBJECT_REPORTS: &str = "$fw.obj-state.";

/// Direct messages need a session, which any subscriber has with any publisher. So a node that is
/// to get them subscribes to the first of these, and one that is to send them has the second.
pub(super) const INBOX: &str = "$fw.inbox";
pub(super) const OUTBOX: &str = "$fw.outbox";

fn check_length(name: &str) -> Result<(), NameError> {
    match name.len() {
        ..=MAX_SERVICE_NAME => Ok(()),
        size => Err(NameError::TooLong { size, limit: MAX_SERVICE_NAME }),
    }
}

/// For a request's topic, or an object's name.
pub fn check_service_name(name: &str) -> Result<(), NameError> {
    check_length(name).and_then(|()| check_topic(name))
}

/// For what a responder answers.
pub fn check_service_pattern(pattern: &str) -> Result<(), NameError> {
    check_length(pattern).and_then(|()| check_pattern(pattern))
}
