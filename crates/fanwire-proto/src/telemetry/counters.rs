//! What a node has done since it started.

macro_rules! counters {
    ($(#[doc = $doc:literal] $name:ident,)+) => {
        /// What a node has done since it started. Bytes are UDP payload.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $(#[doc = $doc] pub $name: u64,)+
        }

        impl Counters {
            /// Every counter with its name.
            pub fn iter(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($name), self.$name)),+].into_iter()
            }

            /// What each counter of [`iter`](Self::iter) counts, as one line.
            #[doc(hidden)]
            pub fn meanings() -> impl Iterator<Item = &'static str> {
                [$($doc),+].into_iter().map(str::trim)
            }

            pub(crate) fn from_fn(mut next: impl FnMut() -> u64) -> Self {
                Self { $($name: next(),)+ }
            }
        }
    };
}

// Statistics packets identify a counter by its position, so a new one goes last. The metrics make
// labelled families of the names that begin with `delivered_`, `longest_` and `breaches_`.
counters! {
    /// Messages that were given a sequence number.
    messages_published,
    /// Messages handed to a subscription's queue.
    messages_delivered,
    /// Messages named in loss events.
    messages_lost,
    /// Lost messages that a newer one replaced. They also count as delivered by their transport.
    messages_conflated,
    /// Delivered messages whose lane reaches this node by multicast.
    delivered_multicast,
    /// Delivered messages whose lane reaches this node by unicast.
    delivered_unicast,
    /// Delivered messages that came by TCP.
    delivered_tcp,
    /// Delivered messages that came through shared memory.
    delivered_shm,
    /// Data packets sent for the first time, on any transport. Each copy counts.
    data_packets_sent,
    /// The bytes of the data packets sent for the first time.
    data_bytes_sent,
    /// Data packets that were records in shared memory.
    ring_records_written,
    /// The bytes of the records in shared memory.
    ring_bytes_written,
    /// Data packets of this node's lanes that were sent again.
    repair_packets_sent,
    /// The bytes of the data packets that were sent again.
    repair_bytes_sent,
    /// Repairs that went to the whole group.
    multicast_repair_packets_sent,
    /// Repairs sent for another node's lanes.
    peer_repair_packets_sent,
    /// Data packets that arrived on a lane that this node follows, repairs included.
    data_packets_received,
    /// Data packets received that had arrived before.
    duplicate_packets_received,
    /// Packets sent that were neither data nor discovery.
    control_packets_sent,
    /// Packets received that were neither data nor discovery.
    control_packets_received,
    /// Beacons, queries and listings sent.
    discovery_packets_sent,
    /// Beacons, queries and listings received.
    discovery_packets_received,
    /// Repair requests sent. One names many packets.
    naks_sent,
    /// Repair requests received.
    naks_received,
    /// Repair requests that were refused, as over the budget or for packets no longer held.
    naks_refused,
    /// Missing packets that were given up, as no longer held or as over `max-delay`.
    packets_given_up,
    /// Heartbeats sent.
    heartbeats_sent,
    /// Datagrams dropped as malformed, of an unknown version or kind, or of another domain.
    datagrams_rejected,
    /// Datagrams dropped on purpose by the setting `inject-loss`.
    datagrams_dropped_by_injection,
    /// Datagrams that the kernel refused to send.
    send_errors,
    /// Times that a node began to want one of this node's topics.
    subscribers_joined,
    /// Times that a subscriber that was not passive was left behind.
    subscribers_left_behind,
    /// Times that multicast stopped reaching this node on a lane.
    multicast_failures,
    /// Times that a broken TCP connection to a publisher was made again.
    reconnections,
    /// Barriers: changes to who is on this node's lanes, or to which topics they carry.
    cuts,
    /// The longest wait for a batch or a flush, in nanoseconds.
    longest_batching_ns,
    /// Waits for a batch or a flush that broke the latency budget.
    breaches_batching,
    /// The longest wait for `data-limit`, in nanoseconds.
    longest_rate_limit_ns,
    /// Waits for `data-limit` that broke the latency budget.
    breaches_rate_limit,
    /// The longest wait for credit, in nanoseconds.
    longest_pace_ns,
    /// Waits for credit that broke the latency budget.
    breaches_pace,
    /// The longest wait in or for a socket, in nanoseconds.
    longest_socket_queue_ns,
    /// Waits in or for a socket that broke the latency budget.
    breaches_socket_queue,
    /// The longest wait for a repair, in nanoseconds.
    longest_repair_ns,
    /// Waits for a repair that broke the latency budget.
    breaches_repair,
    /// The longest wait behind a gap, in nanoseconds.
    longest_reordering_ns,
    /// Waits behind a gap that broke the latency budget.
    breaches_reordering,
    /// The longest wait for a timer to fire, in nanoseconds.
    longest_late_timer_ns,
    /// Waits for a timer to fire that broke the latency budget.
    breaches_late_timer,
    /// The longest wait in or for a subscription's queue, in nanoseconds.
    longest_application_queue_ns,
    /// Waits in or for a subscription's queue that broke the latency budget.
    breaches_application_queue,
    /// Packets of retained messages sent to late subscribers, repairs included.
    history_packets_sent,
    /// The bytes of the packets of retained messages.
    history_bytes_sent,
    /// Packets that network A brought from nodes that are on both networks.
    primary_path_packets_received,
    /// Packets that came on network A before they did on the other, or only there.
    primary_path_packets_first,
    /// Packets that came on the other network and not on network A.
    primary_path_packets_missed,
    /// Times that network A stopped bringing a node's packets.
    primary_path_failures,
    /// The nodes that are now heard on the other network and not on network A.
    primary_path_nodes_down,
    /// Packets that network B brought from nodes that are on both networks.
    redundant_path_packets_received,
    /// Packets that came on network B before they did on the other, or only there.
    redundant_path_packets_first,
    /// Packets that came on the other network and not on network B.
    redundant_path_packets_missed,
    /// Times that network B stopped bringing a node's packets.
    redundant_path_failures,
    /// The nodes that are now heard on the other network and not on network B.
    redundant_path_nodes_down,
    /// Packets sent on one network only, as the other's socket stayed full.
    path_copies_unsent,
    /// Packets kept for the other members of a region.
    packets_cached,
    /// Tokens passed on in a region's token rings, repeats included.
    tokens_sent,
    /// Times that the next member of a token ring did not answer, and was skipped.
    ring_members_skipped,
    /// Packets received in which leaders answered for their regions.
    aggregates_received,
    /// Datagrams rejected by a node with a key, as not encrypted with an accepted one or as altered.
    datagrams_unauthentic,
    /// Encrypted datagrams rejected as replays: over 5 s old, or from a node that does not answer.
    datagrams_stale,
    /// Encrypted control packets that had come before. Networks make such copies too.
    datagrams_repeated,
    /// Times that a peer proved a new address, and was followed there.
    peers_moved,
    /// Times that a lane went on without subscribers that had stopped, and kept their backlog.
    subscribers_set_aside,
}
