//! Paths whose MTU is less than a node sends, and the segments that get through them.

use std::collections::BTreeMap;

use fanwire_proto::limits::IP_AND_UDP_HEADERS;
use fanwire_proto::wire::Packet;
use fanwire_proto::{Keys, Route};

use super::datagram::{Datagram, Hop, SendReason};
use crate::base::keys::NodeKey;

/// Where a smaller MTU applies. Whether the kernel refuses a larger packet or a router drops it in
/// silence, the packet counts as sent and never arrives.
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
pub(crate) struct Mtus(BTreeMap<MtuScope, usize>);

impl Mtus {
    pub fn set(&mut self, scope: MtuScope, mtu: Option<usize>) {
        match mtu {
            Some(mtu) => self.0.insert(scope, mtu),
            None => self.0.remove(&scope),
        };
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn fits(&self, hop: &Hop) -> bool {
        let (&Datagram { from, route, ref bytes, .. }, to) = (&hop.datagram, hop.to);
        let multicast = matches!(route, Route::Group(_)).then_some(MtuScope::MulticastFrom(from));
        let scopes = [MtuScope::From(from), MtuScope::To(to), MtuScope::Between(from, to)];
        let mut mtus = scopes.into_iter().chain(multicast).filter_map(|scope| self.0.get(&scope));
        mtus.all(|&mtu| bytes.len() + IP_AND_UDP_HEADERS <= mtu)
    }
}

/// Reassembles what one node has sent in segments, so that the checkers see whole datagrams.
#[derive(Debug, Default)]
pub(crate) struct SentSegments {
    /// The sendings under way, by route, id and network, with their next segment and how many have left.
    unfinished: Vec<((Route, u64, bool), u8, u8)>,
    by_id: BTreeMap<u64, Vec<u8>>,
}

impl SentSegments {
    /// Attaches each whole datagram to the segment that is sent last.
    pub fn reassemble(&mut self, sent: &mut [Datagram], keys: Option<&Keys>) {
        for datagram in sent {
            let Ok((_, Packet::Segment(segment))) = Packet::decode(&datagram.bytes) else {
                continue;
            };
            let whole = self.by_id.entry(segment.id).or_insert(vec![0; segment.total.into()]);
            whole[segment.range()].copy_from_slice(segment.bytes);
            // A sending may begin with any segment, and goes round from there.
            let key = (datagram.route, segment.id, datagram.reason == SendReason::RedundantCopy);
            let next = (segment.index + 1) % segment.count;
            let is_same = |(other, ..): &mut (_, u8, u8)| *other == key;
            let before = self.unfinished.extract_if(.., is_same).next();
            let sent = before.filter(|it| it.1 == segment.index).map_or(0, |it| it.2) + 1;
            if sent < segment.count {
                self.unfinished.push((key, next, sent));
            } else {
                datagram.plaintext =
                    keys.and_then(|keys| keys.decrypt_packet(whole)).map(Into::into);
                datagram.reassembled = Some(whole[..].into());
            }
        }
    }
}
