//! Paths that carry less than a node sends, and the segments that get through them.

use std::collections::BTreeMap;

use fanwire_proto::limits::IP_AND_UDP_HEADERS;
use fanwire_proto::wire::Packet;
use fanwire_proto::{Keys, Route};

use super::{Datagram, Hop};
use crate::base::keys::NodeKey;

/// Where a smaller MTU applies. Whether the kernel refuses a larger packet or a link drops it in
/// silence, it counts as sent and never arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MtuScope {
    /// All that leaves a node, as on its own interface or default route.
    From(NodeKey),
    /// All that goes to a node, as at its switch port.
    To(NodeKey),
    /// One way between two nodes.
    Between(NodeKey, NodeKey),
    /// A node's multicast alone, which may have a route or a tunnel of its own.
    MulticastFrom(NodeKey),
}

#[derive(Debug, Default)]
pub(crate) struct Mtus(pub BTreeMap<MtuScope, usize>);

impl Mtus {
    pub fn pass(&self, hop: &Hop) -> bool {
        let (&Datagram { from, route, ref bytes, .. }, to) = (&hop.datagram, hop.to);
        let multicast = matches!(route, Route::Group(_)).then_some(MtuScope::MulticastFrom(from));
        let all = [MtuScope::From(from), MtuScope::To(to), MtuScope::Between(from, to)];
        let mut mtus = all.into_iter().chain(multicast).filter_map(|place| self.0.get(&place));
        mtus.all(|&mtu| bytes.len() + IP_AND_UDP_HEADERS <= mtu)
    }
}

/// Puts together what one node has sent in segments, so that the checkers see whole datagrams.
#[derive(Debug, Default)]
pub(crate) struct SentSegments {
    by_id: BTreeMap<u64, Vec<u8>>,
}

impl SentSegments {
    pub fn mark_wholes(&mut self, sent: &mut [Datagram], keys: Option<&Keys>) {
        for datagram in sent {
            let Ok((_, Packet::Segment(segment))) = Packet::decode(&datagram.bytes) else {
                continue;
            };
            let whole = self.by_id.entry(segment.id).or_insert(vec![0; segment.total.into()]);
            whole[segment.range()].copy_from_slice(segment.bytes);
            if segment.index + 1 == segment.count {
                datagram.opened = keys.and_then(|keys| keys.decrypt_packet(whole)).map(Into::into);
                datagram.whole = Some(whole[..].into());
            }
        }
    }
}
