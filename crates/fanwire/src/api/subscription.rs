//! What to subscribe to, and how.

use std::time::Duration;

use fanwire_proto::SubscriptionOptions;

use crate::error::{Error, Result, check_pattern};

/// The order in which a stream's messages are delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// By sequence number. A message waits behind a gap until the gap is repaired or given up.
    #[default]
    Sequence,
    /// As they arrive, each once, while repair goes on. Loss events still come in order.
    Arrival,
}

/// What to subscribe to, and how. For [`Node::subscribe_with`](crate::Node::subscribe_with).
#[derive(Clone, Debug)]
pub struct Subscription {
    pub(crate) patterns: Vec<String>,
    pub(crate) latest: bool,
    passive: bool,
    order: Order,
    max_delay: Option<Option<Duration>>,
    history: Option<u64>,
}

impl Subscription {
    /// The topics that match any of these patterns. A message that matches several comes once.
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let patterns = patterns.into_iter().map(Into::into).collect();
        Self {
            patterns,
            latest: false,
            passive: false,
            order: Order::Sequence,
            max_delay: None,
            history: None,
        }
    }

    /// No topics yet. [`Subscriber::patterns`](crate::Subscriber::patterns) adds them.
    pub fn empty() -> Self {
        Self::new(Vec::<String>::new())
    }

    /// A passive subscription never holds a publisher back: when it falls behind, it gets loss
    /// events instead.
    #[must_use]
    pub fn passive(mut self, passive: bool) -> Self {
        self.passive = passive;
        self
    }

    /// The order of delivery.
    #[must_use]
    pub fn order(mut self, order: Order) -> Self {
        self.order = order;
        self
    }

    /// The longest to wait for a gap, after which it is a loss event; `None` for no limit. It
    /// replaces the node's setting `max-delay`. A limit makes the subscription passive.
    #[must_use]
    pub fn max_delay(mut self, max_delay: impl Into<Option<Duration>>) -> Self {
        self.max_delay = Some(max_delay.into());
        self
    }

    /// Conflation: of the messages that are waiting on a stream, only the newest is delivered,
    /// after a loss event for the others. It makes the subscription passive.
    #[must_use]
    pub fn latest(mut self, latest: bool) -> Self {
        self.latest = latest;
        self
    }

    /// Begins each topic with up to this many of the messages that its publisher retains, and goes
    /// on with the live ones, with no gap and no duplicate. After an absence it is sent as many of
    /// those that it missed. It replaces the node's setting `history`.
    #[must_use]
    pub fn history(mut self, history: u64) -> Self {
        self.history = Some(history);
        self
    }

    /// Checks the subscription, and fills in the node's defaults.
    pub(crate) fn options(
        &self,
        max_delay: Option<Duration>,
        history: u64,
    ) -> Result<SubscriptionOptions> {
        self.patterns.iter().try_for_each(|pattern| check_pattern(pattern))?;
        let (arrival, max_delay) =
            (self.order == Order::Arrival, self.max_delay.unwrap_or(max_delay));
        if arrival && self.latest {
            return Err(Error::Conflict(
                "`latest` needs messages in sequence, and the order `arrival` gives that up; \
                 leave one out, or bound the wait with `max-delay`",
            ));
        }
        // A conflating subscription would replace all but the newest message of the history, and
        // report the others lost.
        let history = self.history.unwrap_or(history).min(if self.latest { 1 } else { u64::MAX });
        Ok(SubscriptionOptions {
            passive: self.passive || self.latest,
            arrival,
            max_delay,
            history,
        })
    }
}
