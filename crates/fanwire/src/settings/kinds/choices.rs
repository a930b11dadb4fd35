//! Settings whose value is one of a few words.

use std::fmt;

pub use fanwire_proto::TransportSetting as Transport;

/// The words of one setting.
pub(crate) type Choices<T> = &'static [(&'static str, T)];

pub(crate) const TRANSPORTS: Choices<Transport> = &[
    ("auto", Transport::Auto),
    ("multicast", Transport::Multicast),
    ("unicast", Transport::Unicast),
    ("tcp", Transport::Tcp),
    ("shm", Transport::Shm),
];

macro_rules! choices {
    (
        $(#[$doc:meta])* $type:ident {
            $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)*
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $type {
            pub(crate) const CHOICES: Choices<$type> = &[$(($word, $type::$variant)),*];
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $($type::$variant => $word,)*
                })
            }
        }
    };
}

choices! {
    /// What runs a node.
    Reactor {
        /// A thread of the node's own, which sleeps when idle.
        Thread = "thread",
        /// The application's calls. A publish reaches the socket with no hand-off, and nothing
        /// happens between calls.
        Caller = "caller",
    }
}

choices! {
    /// The most that the socket path may use to move many datagrams in one system call.
    Batching {
        /// `UDP_SEGMENT` and `UDP_GRO`, on top of `sendmmsg` and `recvmmsg`.
        Offload = "offload",
        /// `sendmmsg` and `recvmmsg`.
        Mmsg = "mmsg",
        /// One system call for each datagram.
        None = "none",
    }
}

choices! {
    /// Who repairs a publisher's lost packets.
    Repair {
        /// The publisher.
        Sender = "sender",
        /// The subscribers that want the same topics, among themselves. The publisher hears one
        /// answer for all of them, and repairs only what all of them missed.
        Peers = "peers",
    }
}

choices! {
    /// Who may hold a publisher back.
    Pace {
        /// The slowest subscriber, so that none loses a message.
        Slowest = "slowest",
        /// The fastest subscriber. The others are told what they lose.
        Fastest = "fastest",
        /// Nobody. A subscriber that falls behind is told what it loses.
        Source = "source",
    }
}

choices! {
    /// Which of a node's topics are sent first when they compete. No class is starved.
    TrafficClass {
        /// Before the others, as for commands.
        Urgent = "urgent",
        /// The default.
        Normal = "normal",
        /// After the others, as for camera frames or files.
        Bulk = "bulk",
    }
}
