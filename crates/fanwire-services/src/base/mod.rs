//! Small parts that requests and live objects share. They use nothing else of this crate.

pub(crate) mod error;
pub(crate) mod hash;
pub(crate) mod names;
pub(crate) mod search;
pub(crate) mod status;

use fanwire_proto::Delivery;

/// The capacity that a buffer for outgoing messages keeps after a larger message.
pub(crate) const RETAINED_BUFFER: usize = 64 << 10;

/// The messages in a delivery. A start, a loss and an end have none.
pub(crate) fn messages<'a>(delivery: Delivery<'a>) -> impl Iterator<Item = &'a [u8]> {
    let (run, single) = match delivery {
        Delivery::Run(run) => (Some(run.messages()), None),
        Delivery::Message { data, .. } => (None, Some(data)),
        _ => (None, None),
    };
    run.into_iter().flatten().chain(single)
}
