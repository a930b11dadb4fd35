//! The notices that wait to be read.

use std::collections::VecDeque;

use super::Notice;
use super::kind::Level;
use crate::base::time::Time;

/// The most notices that wait.
const CAPACITY: usize = 256;

/// A notice, and when it was raised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Incident {
    pub at: Time,
    pub notice: Notice,
}

impl From<Incident> for Notice {
    fn from(incident: Incident) -> Self {
        incident.notice
    }
}

#[derive(Debug, Default)]
pub(crate) struct NoticeQueue {
    unread: VecDeque<Incident>,
    /// The time that the node was last given, with which new notices are stamped.
    pub now: Time,
}

impl NoticeQueue {
    /// A full queue drops its oldest notice, so that the newest state is always told. Errors are
    /// dropped last, as they still hold and most are told only once.
    pub fn push(&mut self, notice: Notice) {
        if self.unread.len() == CAPACITY {
            let lesser = self.unread.iter().position(|old| old.notice.level() < Level::Error);
            self.unread.remove(lesser.unwrap_or(0));
        }
        self.unread.push_back(Incident { at: self.now, notice });
    }

    pub fn pop(&mut self) -> Option<Incident> {
        self.unread.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_queue_keeps_its_errors_and_its_newest_notices_with_their_times() {
        let mut queue = NoticeQueue::default();
        let warning = |size: u64| Notice::MessageDiscarded { size: size as usize };
        queue.push(Notice::TooManyNodes);
        for nanos in 1..=1000 {
            queue.now = Time::from_nanos(nanos);
            queue.push(warning(nanos));
        }
        assert_eq!(queue.pop(), Some(Incident { at: Time::ZERO, notice: Notice::TooManyNodes }));
        let newest = (1002 - CAPACITY as u64..=1000)
            .map(|nanos| Incident { at: Time::from_nanos(nanos), notice: warning(nanos) });
        assert!(std::iter::from_fn(|| queue.pop()).eq(newest));
    }
}
