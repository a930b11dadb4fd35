//! The datagrams of the path test. Numbers are big-endian, and what follows a message is padding.

use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_proto::limits::IP_AND_UDP_HEADERS;
use fanwire_sys::Interface;
use zerocopy::network_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::host::read;
use crate::{Setup, net};

const REQUEST: [u8; 4] = *b"FD1?";
const REPLY: [u8; 4] = *b"FD1!";

/// A request pays for both of its replies, so a forged one amplifies nothing.
pub(super) const REQUEST_BYTES: usize = 2 * size_of::<Reply>();

/// The IP packet that holds a request.
pub(super) const SMALLEST_PACKET: u16 = (REQUEST_BYTES + IP_AND_UDP_HEADERS) as u16;

/// The largest packet that is tried, unless the setting `mtu` is larger.
const JUMBO: u32 = 9216;

/// What a request is for.
pub(super) mod kind {
    /// Asks about the listener's host. It is answered by unicast and by multicast.
    pub const HELLO: u8 = 1;
    /// One half of a round.
    pub const PING: u8 = 2;
    /// Tries a size: its own, or that which it asks of its reply.
    pub const SIZE: u8 = 3;
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Address([u8; 4], U16);

impl From<SocketAddrV4> for Address {
    fn from(address: SocketAddrV4) -> Self {
        Self(address.ip().octets(), address.port().into())
    }
}

impl From<Address> for SocketAddrV4 {
    fn from(Address(ip, port): Address) -> Self {
        Self::new(ip.into(), port.get())
    }
}

/// An interface's name, padded with zeros. It is empty for none.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub(super) struct Name([u8; 16]);

impl Name {
    pub fn new(name: &str) -> Self {
        Self(std::array::from_fn(|index| name.as_bytes().get(index).copied().unwrap_or(0)))
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').into()
    }
}

/// How one end of the path is set up.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Profile {
    pub domain: U32,
    pub beacons: Address,
    /// Where its half of the test is multicast.
    pub group: Address,
    pub ttl: u8,
    /// The largest packet that a node would send there, and the largest worth trying.
    pub packet: U16,
    pub ceiling: U16,
    pub interface: Name,
    /// The interface of its route to the other end.
    pub route: Name,
    /// 1 if the other end is on the interface's own subnet.
    pub is_neighbour: u8,
    /// 255 if it cannot be read.
    pub rp_filter: u8,
    pub rp_filter_drops: U64,
}

impl Profile {
    pub fn new(setup: &Setup, interface: &Interface, other_end: Ipv4Addr) -> Self {
        let size = |bytes: u32| U16::new(bytes.try_into().unwrap_or(u16::MAX));
        let packet = setup.packet_size(interface.mtu);
        let differing = (interface.address.to_bits() ^ other_end.to_bits()).leading_zeros();
        Self {
            domain: setup.domain.into(),
            beacons: setup.beacons().into(),
            group: super::test_group(setup).into(),
            ttl: setup.ttl,
            packet: size(packet),
            ceiling: size(interface.mtu.min(JUMBO).max(packet)),
            interface: Name::new(&interface.name),
            route: net::route_to(other_end).map_or_else(Name::default, |one| Name::new(&one.name)),
            is_neighbour: (differing >= interface.prefix.into()).into(),
            rp_filter: read::reverse_path_mode(&interface.name).map_or(u8::MAX, |mode| mode as u8),
            rp_filter_drops: read::reverse_path_drops().unwrap_or(0).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Request {
    magic: [u8; 4],
    pub kind: u8,
    /// Drawn at random for each run of the probe.
    pub session: U64,
    /// From an earlier reply. It proves that the sender receives at its address.
    pub cookie: U64,
    /// The round, or what else tells the probe which request a reply is to.
    pub number: U64,
    /// The listener that is meant, as several may hear one multicast.
    pub target: Address,
    /// The size of IP packet wanted in reply. It takes the cookie.
    pub reply_size: U16,
}

#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Reply {
    magic: [u8; 4],
    pub kind: u8,
    pub session: U64,
    /// 0 in a reply that is multicast, which others can read.
    pub cookie: U64,
    pub number: U64,
    /// The newest round heard of. Bit N of `seen` is set if round `newest - N` came that way.
    pub newest: U64,
    pub seen: [U64; 2],
    pub profile: Profile,
}

fn padded(message: &[u8], magic: [u8; 4], packet: u16) -> Vec<u8> {
    let mut bytes = [&magic, &message[magic.len()..]].concat();
    let payload = usize::from(packet).saturating_sub(IP_AND_UDP_HEADERS);
    bytes.resize(payload.max(message.len()), 0);
    bytes
}

impl Request {
    pub fn new(kind: u8, session: u64, target: SocketAddrV4) -> Self {
        Self { kind, session: session.into(), target: target.into(), ..Self::default() }
    }

    /// As the payload of an IP packet of this size, or of the smallest that is allowed.
    pub fn encode(&self, packet: u16) -> Vec<u8> {
        padded(self.as_bytes(), REQUEST, packet.max(SMALLEST_PACKET))
    }

    pub fn decode(datagram: &[u8]) -> Option<Self> {
        let is_request = datagram.starts_with(&REQUEST) && datagram.len() >= REQUEST_BYTES;
        Some(Self::read_from_prefix(datagram).ok().filter(|_| is_request)?.0)
    }
}

impl Reply {
    pub fn to(request: &Request, profile: Profile) -> Self {
        let &Request { kind, session, number, .. } = request;
        Self { kind, session, number, profile, ..Self::default() }
    }

    pub fn encode(&self, packet: u16) -> Vec<u8> {
        padded(self.as_bytes(), REPLY, packet)
    }

    pub fn decode(datagram: &[u8]) -> Option<Self> {
        Some(Self::read_from_prefix(datagram).ok().filter(|_| datagram.starts_with(&REPLY))?.0)
    }
}
