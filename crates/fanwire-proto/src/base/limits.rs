//! The sizes beyond which a node refuses work.

/// The largest message, in bytes.
pub const MAX_MESSAGE: usize = 64 << 20;
/// The longest topic or pattern, in bytes.
pub const MAX_TOPIC: usize = 255;
/// The longest message to one node, and so the largest snapshot of a live object.
pub const MAX_DIRECT: usize = 1 << 30;
/// The topics that one node may publish.
pub const MAX_TOPICS: usize = 1 << 20;
/// The different policies among one node's topics.
pub const MAX_POLICIES: usize = 64;

/// A longer message goes through a buffer of a ring, and a shorter one through its records.
pub const MAX_RECORD_MESSAGE: usize = 0x7FFF;
/// The patterns in all of one node's subscriptions.
pub const MAX_PATTERNS: usize = 16_384;
/// The other nodes that one node keeps track of.
pub const MAX_PEERS: usize = 4096;
/// The watches of views that one node may have open.
pub const MAX_WATCHES: usize = 65_536;
/// The lanes that a publisher may be set to use at once.
pub const MAX_LANES: usize = 256;
/// The lanes that a publisher may open in its life before it takes no new subscription. An id must
/// never come again, as it orders sessions and is part of a nonce. The rest of the 32 bits are for
/// the topics that it may yet create and the subscribers that may yet leave.
pub const MAX_LANE_IDS: u32 = 3 << 30;
/// The smallest datagram that a node may be set to use: a 576-byte IPv4 packet's payload.
pub const MIN_DATAGRAM: usize = 548;
/// The largest packet that passes every path, encrypted or not.
pub(crate) const BASE_PACKET: usize = MIN_DATAGRAM - crate::base::keys::Keys::OVERHEAD;
/// What an IPv4 packet has beside its UDP payload.
pub const IP_AND_UDP_HEADERS: usize = 28;
/// A listing's fields, at their longest, and so the shortest query that is answered.
pub(crate) const LISTING_HEADER: usize = 16 + 1 + 9 + 1 + 5 * 2;
/// The largest UDP payload, and the most that one segmented send carries.
pub const MAX_DATAGRAM: usize = 65_507;
/// The packets of a lane that are kept for subscribers that do not set the pace.
pub const MAX_RETAINED: u64 = 12_288;
/// The bytes of a node's name that packets carry.
pub const MAX_NAME: usize = 64;
