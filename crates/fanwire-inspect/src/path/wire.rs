//! The datagrams of the path test. Numbers are big-endian, and what follows a message is padding.

use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_proto::limits::IP_AND_UDP_HEADERS;
use fanwire_sys::Interface;

use super::codec::{Field, record};
use crate::host::read;
use crate::{Setup, net};

const REQUEST: [u8; 4] = *b"FD1?";
const REPLY: [u8; 4] = *b"FD1!";

/// A request is as large as both its replies, so that a forged request amplifies nothing.
pub(super) const REQUEST_BYTES: usize = 2 * (REPLY.len() + Reply::SIZE);

/// The IP packet that holds a request.
pub(super) const SMALLEST_PACKET: u16 = (REQUEST_BYTES + IP_AND_UDP_HEADERS) as u16;

/// The largest packet that is tried, unless the setting `mtu` is larger.
const JUMBO: u32 = 9216;

/// What a request is for.
pub(super) mod kind {
    /// Asks about the listener's host. It is answered by unicast and by multicast.
    pub const HELLO: u8 = 1;
    /// One of the two requests of a round.
    pub const PING: u8 = 2;
    /// Tries a packet size: the request's own, or the size that it asks of its reply.
    pub const SIZE: u8 = 3;
}

record! {
    struct Address {
        ip: u32,
        port: u16,
    }
}

impl From<SocketAddrV4> for Address {
    fn from(address: SocketAddrV4) -> Self {
        Self { ip: address.ip().to_bits(), port: address.port() }
    }
}

impl From<Address> for SocketAddrV4 {
    fn from(Address { ip, port }: Address) -> Self {
        Self::new(ip.into(), port)
    }
}

record! {
    /// An interface's name, padded with zeros. It is empty for none.
    struct Name {
        bytes: [u8; 16],
    }
}

impl Name {
    pub fn new(name: &str) -> Self {
        Self {
            bytes: std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0)),
        }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).trim_end_matches('\0').into()
    }
}

record! {
    /// How one end of the path is set up.
    struct Profile {
        domain: u32,
        beacons: Address,
        /// The group to which this end multicasts.
        group: Address,
        ttl: u8,
        /// The largest packet that a node would send from this end, and the largest worth trying.
        packet: u16,
        ceiling: u16,
        interface: Name,
        /// The interface of this end's route to the other end.
        route: Name,
        /// 1 if the other end is on the interface's own subnet.
        is_neighbour: u8,
        /// The mode of the reverse-path filter, or 255 if it cannot be read.
        rp_filter: u8,
        rp_filter_drops: u64,
    }
}

impl Profile {
    pub fn new(setup: &Setup, interface: &Interface, other_end: Ipv4Addr) -> Self {
        let size = |bytes: u32| bytes.try_into().unwrap_or(u16::MAX);
        let packet = setup.packet_size(interface.mtu);
        let differing = (interface.address.to_bits() ^ other_end.to_bits()).leading_zeros();
        Self {
            domain: setup.domain,
            beacons: setup.beacons().into(),
            group: super::test_group(setup).into(),
            ttl: setup.ttl,
            packet: size(packet),
            ceiling: size(interface.mtu.min(JUMBO).max(packet)),
            interface: Name::new(&interface.name),
            route: net::route_to(other_end).map_or_else(Name::default, |one| Name::new(&one.name)),
            is_neighbour: (differing >= interface.prefix.into()).into(),
            rp_filter: read::reverse_path_mode(&interface.name).map_or(u8::MAX, |mode| mode as u8),
            rp_filter_drops: read::reverse_path_drops().unwrap_or(0),
        }
    }
}

record! {
    struct Request {
        kind: u8,
        /// Drawn at random for each run of the probe.
        session: u64,
        /// The cookie of an earlier reply. It proves that the sender receives at its address.
        cookie: u64,
        /// The round, or another number that the reply repeats so that the probe can match the two.
        number: u64,
        /// The listener that is meant, as several may hear one multicast.
        target: Address,
        /// The size of the IP packet wanted in reply. It is granted only with a valid cookie.
        reply_size: u16,
    }
}

record! {
    struct Reply {
        kind: u8,
        session: u64,
        /// The cookie for later requests. It is 0 in a multicast reply, which others can read.
        cookie: u64,
        number: u64,
        /// The newest round heard of. Bit N of `seen` is set if round `newest - N` came that way.
        newest: u64,
        seen: [u64; 2],
        profile: Profile,
    }
}

/// The magic number and the message, padded to fill an IP packet of `packet` bytes.
fn encode(magic: [u8; 4], message: &impl Field, packet: u16) -> Vec<u8> {
    let mut bytes = magic.to_vec();
    message.write(&mut bytes);
    bytes.resize(usize::from(packet).saturating_sub(IP_AND_UDP_HEADERS).max(bytes.len()), 0);
    bytes
}

impl Request {
    pub fn new(kind: u8, session: u64, target: SocketAddrV4) -> Self {
        Self { kind, session, target: target.into(), ..Self::default() }
    }

    /// Encodes the request as the payload of an IP packet of this size, or of the smallest size
    /// that is allowed.
    pub fn encode(&self, packet: u16) -> Vec<u8> {
        encode(REQUEST, self, packet.max(SMALLEST_PACKET))
    }

    pub fn decode(datagram: &[u8]) -> Option<Self> {
        Self::read(&mut datagram.get(..REQUEST_BYTES)?.strip_prefix(&REQUEST)?)
    }
}

impl Reply {
    pub fn to(request: &Request, profile: Profile) -> Self {
        let &Request { kind, session, number, .. } = request;
        Self { kind, session, number, profile, ..Self::default() }
    }

    pub fn encode(&self, packet: u16) -> Vec<u8> {
        encode(REPLY, self, packet)
    }

    pub fn decode(datagram: &[u8]) -> Option<Self> {
        Self::read(&mut datagram.strip_prefix(&REPLY)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_has_its_layout_and_is_twice_as_long_as_a_reply() {
        let target = "192.0.2.1:258".parse().unwrap();
        let request = Request { number: 3, reply_size: 4, ..Request::new(kind::PING, 1, target) };
        let bytes = request.encode(0);
        let words = [1_u64, 0, 3].map(u64::to_be_bytes).concat();
        assert!(
            bytes.starts_with(&[b"FD1?\x02", &words[..], &[192, 0, 2, 1, 1, 2, 0, 4]].concat())
        );
        assert_eq!((bytes.len(), Reply::default().encode(0).len()), (232, 116));
        assert_eq!(Request::decode(&bytes).unwrap().encode(0), bytes);
    }
}
