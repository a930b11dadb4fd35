//! The kind and the level of each notice, for programs that sort or log notices.

use super::Notice;

/// How serious a notice is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The node has recovered or adapted.
    Info,
    /// Something is wrong, and the node works round it or keeps trying.
    Warning,
    /// Something stays wrong until a person acts.
    Error,
}

macro_rules! kinds {
    ($($variant:ident $kind:literal $level:ident,)*) => {
        impl Notice {
            /// The variant's name in snake case, such as `left_behind`.
            #[doc(hidden)]
            pub fn kind(&self) -> &'static str {
                match self {
                    $(Self::$variant { .. } => $kind,)*
                }
            }

            #[doc(hidden)]
            pub fn level(&self) -> Level {
                match self {
                    $(Self::$variant { .. } => Level::$level,)*
                }
            }
        }

        #[cfg(test)]
        const KINDS: &[(&str, &str)] = &[$((stringify!($variant), $kind)),*];
    };
}

kinds! {
    ReceiveBufferCapped "receive_buffer_capped" Warning,
    LeftBehind "left_behind" Warning,
    Rejoining "rejoining" Warning,
    HistoryCutShort "history_cut_short" Warning,
    MoreHistoriesCutShort "more_histories_cut_short" Warning,
    Crybaby "crybaby" Warning,
    Laggard "laggard" Warning,
    PacketsShrunk "packets_shrunk" Info,
    LargePacketsLost "large_packets_lost" Error,
    LanesUsedUp "lanes_used_up" Error,
    TooManyNodes "too_many_nodes" Error,
    OutOfMemory "out_of_memory" Warning,
    MessageDiscarded "message_discarded" Warning,
    BudgetBreached "budget_breached" Warning,
    MulticastLost "multicast_lost" Warning,
    MulticastBack "multicast_back" Info,
    MulticastUnheard "multicast_unheard" Warning,
    PathDown "path_down" Warning,
    PathBack "path_back" Info,
    InterfaceDown "interface_down" Warning,
    InterfaceBack "interface_back" Info,
    AddressChanged "address_changed" Info,
    NoTransport "no_transport" Error,
    NoSharedMemory "no_shared_memory" Warning,
    NoConnection "no_connection" Warning,
    AcceptFailed "accept_failed" Warning,
    LookupFailed "lookup_failed" Warning,
    NoPeerAnswers "no_peer_answers" Warning,
    EtcdUnavailable "etcd_unavailable" Warning,
    EtcdBack "etcd_back" Info,
    EtcdLeaseExpired "etcd_lease_expired" Warning,
    EtcdRewound "etcd_rewound" Warning,
    EtcdRecordRefused "etcd_record_refused" Warning,
    NoAnswer "no_answer" Warning,
    OtherKey "other_key" Warning,
    OtherVersion "other_version" Warning,
    Unreachable "unreachable" Warning,
    KeyFileExposed "key_file_exposed" Error,
    ForeignWildcard "foreign_wildcard" Warning,
    FeedStopped "feed_stopped" Error,
    JoinFailed "join_failed" Warning,
    SendFailed "send_failed" Warning,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Python programs compare kinds. The variants' names are pinned with the public API.
    #[test]
    fn each_kind_is_its_variants_name_in_snake_case() {
        let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
        for (variant, kind) in KINDS {
            assert_eq!(kind.split('_').map(capitalise).collect::<String>(), *variant);
            assert_eq!(kind.to_lowercase(), *kind);
        }
    }
}
