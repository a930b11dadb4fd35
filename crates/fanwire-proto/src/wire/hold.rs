//! The packet with which a subscription holds back its own topics (wire format, "Holds").

use std::time::Duration;

use super::field::{Field, Flags, Malformed, put, read};
use super::list::{Item, List};
use crate::base::ids::{NodeId, SessionId, SubscriptionId};

/// A hold lapses when it has not been repeated for this long.
pub(crate) const HOLD_LIFETIME: Duration = Duration::from_millis(60);

/// One subscription's part of a [`Hold`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HeldSubscription {
    pub subscription: SubscriptionId,
    /// The subscription has room again.
    pub released: bool,
    /// How long its full queue has not been polled.
    pub stalled_for: Duration,
}

impl Item<'_> for HeldSubscription {}

impl Field<'_> for HeldSubscription {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (subscription, Flags([released])) = (read(input)?, read(input)?);
        Ok(Self { subscription, released, stalled_for: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.subscription, Flags([self.released]), self.stalled_for);
    }
}

/// Asks a publisher to accept no new message on the topics of some subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hold<'a> {
    pub publisher: NodeId,
    pub session: SessionId,
    /// The sender's clock, by which a Hold that was overtaken is recognised.
    pub stamp: u64,
    pub subscriptions: List<'a, HeldSubscription>,
}

impl<'a> Field<'a> for Hold<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (publisher, session, stamp) = (read(input)?, read(input)?, read(input)?);
        Ok(Self { publisher, session, stamp, subscriptions: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.publisher, self.session, self.stamp, self.subscriptions);
    }
}
