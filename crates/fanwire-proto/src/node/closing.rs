//! How long a closing node stays.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::base::ids::NodeId;
use crate::base::time::Time;

/// The wait for what is only a courtesy: taking leave of publishers, and passive subscribers.
const COURTESY: Duration = Duration::from_millis(250);

/// How often the waits are looked at, if no packet comes.
pub(crate) const CLOSING_TICK: Duration = Duration::from_millis(2);

#[derive(Debug)]
pub(crate) struct Closing {
    began: Time,
    /// Since when nothing has been waiting to be sent. The linger counts from here.
    drained: Option<Time>,
    linger: Duration,
}

impl Closing {
    pub fn new(now: Time, linger: Duration) -> Self {
        Self { began: now, drained: None, linger }
    }

    /// `unconfirmed` has the members that lack something, and whether each is binding.
    pub fn is_over(
        &mut self,
        now: Time,
        drained: bool,
        has_left: bool,
        unconfirmed: &BTreeMap<NodeId, bool>,
    ) -> bool {
        self.drained = drained.then(|| self.drained.unwrap_or(now));
        let Some(drained) = self.drained else { return false };
        let wait = match unconfirmed.values().max() {
            None => Duration::ZERO,
            Some(false) => self.linger.min(COURTESY),
            Some(true) => self.linger,
        };
        now - drained >= wait && (has_left || now - self.began >= COURTESY)
    }
}
