//! Changing what a live subscription matches.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use fanwire_proto::SubscriptionId;

use crate::diagnostics::silence::wildcard_hint;
use crate::error::{Result, check_pattern};
use crate::io::clock::now;
use crate::runtime::driver::Driver;

/// The hints are limited, so that a program which means such names does not lose its other notices.
const MAX_WILDCARD_HINTS: usize = 16;

/// Adds patterns to a live subscription, and removes them. From
/// [`Subscriber::patterns`](crate::Subscriber::patterns).
///
/// It does not borrow the subscriber, so it works inside a handler, and from another thread while
/// the subscriber waits. A change takes no longer when the subscription has many patterns.
///
/// ```
/// let node = fanwire::Node::new()?;
/// let prices = node.subscribe("prices.AAPL")?;
/// let watchlist = prices.patterns();
/// watchlist.add(["prices.MSFT", "prices.NVDA"])?;
/// assert_eq!(watchlist.remove(["prices.AAPL", "prices.IBM"])?, 1);
/// # Ok::<(), fanwire::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Patterns {
    driver: Arc<Driver>,
    subscription: SubscriptionId,
}

impl Patterns {
    pub(crate) fn new(driver: Arc<Driver>, subscription: SubscriptionId) -> Self {
        Self { driver, subscription }
    }

    /// Adds the patterns that the subscription lacks. Each topic that it did not match before
    /// begins with a [`Start`](crate::Start), and its other streams go on undisturbed.
    ///
    /// # Errors
    ///
    /// [`Error::Pattern`](crate::Error::Pattern) or [`Error::Limit`](crate::Error::Limit), after
    /// which none has been added; [`Error::Conflict`](crate::Error::Conflict) if the subscriber has
    /// been dropped; or [`Error::Closed`](crate::Error::Closed).
    pub fn add(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let patterns = Vec::from_iter(patterns);
        let patterns = checked(&patterns)?;
        self.driver.change(|reactor| reactor.add_patterns(self.subscription, &patterns))?;
        hint_at_wildcards(&self.driver, &patterns);
        self.driver.self_subscription.after_new_patterns(&self.driver, &patterns);
        Ok(())
    }

    /// Removes the patterns, each spelt as it was added, and returns how many of them the
    /// subscription had.
    ///
    /// The streams that no other pattern matches stop at once, with no [`End`](crate::End). Their
    /// events that are already queued are still delivered.
    ///
    /// # Errors
    ///
    /// [`Error::Pattern`](crate::Error::Pattern), after which none has been removed;
    /// [`Error::Conflict`](crate::Error::Conflict) if the subscriber has been dropped; or
    /// [`Error::Closed`](crate::Error::Closed).
    pub fn remove(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<usize> {
        let patterns = Vec::from_iter(patterns);
        let patterns = checked(&patterns)?;
        self.driver.change(|reactor| reactor.remove_patterns(self.subscription, &patterns))
    }
}

fn checked(patterns: &[impl AsRef<str>]) -> Result<Vec<&str>> {
    patterns.iter().map(AsRef::as_ref).map(|it| check_pattern(it).map(|()| it)).collect()
}

/// Raises a notice for each of these patterns that has another system's wildcard.
pub(crate) fn hint_at_wildcards(driver: &Driver, patterns: &[&str]) {
    for notice in patterns.iter().filter_map(|pattern| wildcard_hint(pattern)) {
        if driver.wildcard_hints.fetch_add(1, Ordering::Relaxed) < MAX_WILDCARD_HINTS
            && let Ok(mut reactor) = driver.lock()
        {
            reactor.node.telemetry_writer().notice(now(), notice);
        }
    }
}
