//! The stages in which a message can be delayed.

use std::fmt;

use super::counters::Counters;

macro_rules! stages {
    ($($(#[$doc:meta])+ $stage:ident $name:literal $longest:ident $breaches:ident,)+) => {
        /// A stage in which a message can be delayed. It displays as its name: `rate-limit`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Stage {
            $($(#[$doc])+ $stage,)+
        }

        impl Stage {
            pub(crate) const COUNT: usize = [$($name),+].len();

            /// The stage's longest delay, and its breaches.
            #[inline]
            pub(crate) fn counters(self, counters: &mut Counters) -> (&mut u64, &mut u64) {
                match self {
                    $(Self::$stage => (&mut counters.$longest, &mut counters.$breaches),)+
                }
            }
        }

        impl fmt::Display for Stage {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$stage => $name,)+
                })
            }
        }
    };
}

stages! {
    /// At the publisher, waiting for more messages or for a flush.
    Batching "batching" longest_batching_ns breaches_batching,
    /// At the publisher, waiting for `data-limit`.
    RateLimit "rate-limit" longest_rate_limit_ns breaches_rate_limit,
    /// At the publisher, waiting for credit from a subscriber or a congested link.
    Pace "pace" longest_pace_ns breaches_pace,
    /// Waiting for room in a sending socket, or to be read from a receiving one.
    SocketQueue "socket-queue" longest_socket_queue_ns breaches_socket_queue,
    /// From noticing a lost packet until it came or was given up.
    Repair "repair" longest_repair_ns breaches_repair,
    /// A packet that had arrived, waiting behind a gap.
    Reordering "reordering" longest_reordering_ns breaches_reordering,
    /// The node was run later than it asked to be.
    LateTimer "late-timer" longest_late_timer_ns breaches_late_timer,
    /// Waiting for room in a subscription's queue, or for the application to take it from there.
    ApplicationQueue "application-queue" longest_application_queue_ns breaches_application_queue,
}
