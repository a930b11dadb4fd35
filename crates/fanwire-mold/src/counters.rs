//! What a publisher or a receiver has done so far.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::worker::lock;

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// Totals since opening. Those of the other side stay 0, and bytes are UDP payload.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        impl Counters {
            /// Each counter with its name.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name)),*].into_iter()
            }
        }
    };
}

counters! {
    /// Messages that have left the publisher's batch.
    messages_published,
    /// Packets of messages, on all feeds.
    data_packets_sent,
    /// The bytes of those packets.
    data_bytes_sent,
    /// Heartbeats and ends of session, on all feeds.
    heartbeats_sent,
    /// Well-formed requests for the publisher's session.
    requests_received,
    /// Requests for messages that the store did not hold, or for which the queue had no room.
    requests_refused,
    /// Replies to requests.
    repair_packets_sent,
    /// The bytes of those replies.
    repair_bytes_sent,
    /// Packets that the kernel refused to send. They are as good as lost on the wire.
    send_errors,
    /// Messages handed to the application.
    messages_delivered,
    /// Messages that first came in a reply to a request.
    messages_recovered,
    /// Messages given up on.
    messages_lost,
    /// Heartbeats and ends of session heard.
    heartbeats_received,
    /// Requests, counting each retry.
    requests_sent,
    /// Packets whose messages had all come before, such as the later copy from a second feed.
    duplicate_packets_received,
    /// Packets dropped for lack of memory, and so asked for later.
    overflow_packets,
    /// Datagrams that were malformed, of another session, or at odds with the end of session.
    datagrams_rejected,
}

/// A view of the [`Counters`] for another thread. It stays readable after its source is dropped.
#[derive(Clone, Debug)]
pub struct Monitor(Arc<Mutex<Counters>>);

impl Monitor {
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// The totals, which may be one batch of messages behind or ahead while work goes on.
    pub fn counters(&self) -> Counters {
        *self.edit()
    }

    pub(crate) fn edit(&self) -> MutexGuard<'_, Counters> {
        lock(&self.0)
    }
}
