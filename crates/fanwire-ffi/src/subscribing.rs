//! What C and Java share of subscribing.

use fanwire::{Order, Patterns, Subscriber, Subscription};

use crate::error::{CallError, Result};
use crate::handle::{HandleKind, Liveness, kind};
use crate::waiting::{duration, wait_in_slices};

kind!(Patterns, 15, "set of patterns");

/// Never hold a publisher back; take loss events instead.
pub const FANWIRE_PASSIVE: u32 = 1;
/// Of the messages that are waiting on a stream, deliver only the newest, after a loss event.
pub const FANWIRE_LATEST: u32 = 2;
/// Deliver messages as they arrive, each once, while repair goes on.
pub const FANWIRE_ARRIVAL_ORDER: u32 = 4;
/// Begin with live messages, whatever the setting `history`.
pub const FANWIRE_NO_HISTORY: u32 = 8;

const FLAGS: u32 = FANWIRE_PASSIVE | FANWIRE_LATEST | FANWIRE_ARRIVAL_ORDER | FANWIRE_NO_HISTORY;

/// A `max_delay_ns` or a `history` of 0 stands for the node's setting.
pub fn subscription(
    patterns: Vec<&str>,
    flags: u32,
    max_delay_ns: u64,
    history: u64,
) -> Result<Subscription> {
    if flags & !FLAGS != 0 {
        return Err(CallError::argument(format!(
            "{flags:#x} has an unknown flag; use FANWIRE_PASSIVE, FANWIRE_LATEST, \
             FANWIRE_ARRIVAL_ORDER or FANWIRE_NO_HISTORY"
        )));
    }
    let subscription = Subscription::new(patterns)
        .passive(flags & FANWIRE_PASSIVE != 0)
        .latest(flags & FANWIRE_LATEST != 0)
        .order(if flags & FANWIRE_ARRIVAL_ORDER != 0 { Order::Arrival } else { Order::Sequence });
    let subscription = match (history, flags & FANWIRE_NO_HISTORY != 0) {
        (0, false) => subscription,
        (1.., true) => {
            return Err(CallError::argument(
                "`history` contradicts FANWIRE_NO_HISTORY; leave one out",
            ));
        }
        _ => subscription.history(history),
    };
    Ok(match max_delay_ns {
        0 => subscription,
        u64::MAX => subscription.max_delay(None),
        _ => subscription.max_delay(duration(max_delay_ns)),
    })
}

/// Waits for an event, and returns whether the caller should poll. With no time to wait that is
/// always so, as the poll checks for itself.
#[inline]
pub fn wait<K: HandleKind>(
    subscriber: &mut Subscriber,
    liveness: &Liveness<K>,
    timeout_ns: u64,
) -> Result<bool> {
    if timeout_ns == 0 {
        return Ok(true);
    }
    match wait_in_slices(liveness, duration(timeout_ns), |slice| subscriber.wait(slice)) {
        Err(CallError::TimedOut) => Ok(false),
        result => result.map(|()| true),
    }
}
