//! Keeps program order within one node: what it publishes after a subscribe reaches that
//! subscription. The call that makes a subscription and a topic meet waits until they have.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fanwire_proto::SelfSubscription;

use super::Driver;
use crate::error::Error;
use crate::runtime::callback::is_node_thread;

/// The wait is one round trip within the host, unless the node has very many topics or no memory.
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct SelfSubscriptionWait {
    /// After a wait in vain, the next calls do not wait until the node has caught up.
    has_timed_out: AtomicBool,
}

impl SelfSubscriptionWait {
    pub fn after_new_patterns(&self, driver: &Driver, patterns: &[&str]) {
        self.wait_if(driver, |own| patterns.iter().any(|pattern| own.may_match_a_topic(pattern)));
    }

    pub fn after_new_topic(&self, driver: &Driver, topic: &str) {
        self.wait_if(driver, |own| own.wants_topic(topic));
    }

    fn wait_if(&self, driver: &Driver, is_needed: impl FnOnce(SelfSubscription<'_>) -> bool) {
        let Ok(reactor) = driver.lock() else { return };
        let own = reactor.node.self_subscription();
        let version = own.version();
        if own.has_applied(version) {
            return self.has_timed_out.store(false, Ordering::Relaxed);
        }
        if self.has_timed_out.load(Ordering::Relaxed) || is_node_thread() || !is_needed(own) {
            return;
        }
        drop(reactor);
        let waited = driver.wait_for(&driver.progress, MAX_WAIT, || {
            let has_applied = driver.lock()?.node.self_subscription().has_applied(version);
            if has_applied { Ok(()) } else { Err(Error::WouldBlock) }
        });
        self.has_timed_out.store(matches!(waited, Err(Error::TimedOut)), Ordering::Relaxed);
    }
}
