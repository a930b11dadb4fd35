//! From a captured frame to a TCP segment or a UDP datagram, through any tunnels.
//!
//! Lengths come from the headers, never from the frame: a snap length makes a frame shorter than
//! its packet, and padding or a switch's timestamp makes it longer.

mod fragments;
mod ip;
pub(crate) mod kinds;
pub(crate) mod link;
mod tunnel;

use std::net::SocketAddr;

use etherparse::{TcpOptionElement, TcpOptionsIterator};

use crate::file::Record;
use fragments::Fragments;
use ip::Ip;
use kinds::{KindCounts, PacketKind};
use link::{ETHERNET_BRIDGING, IPV4, IPV6, LinkPayload, MPLS, MPLS_MULTICAST};

/// The most tunnels round one packet that are opened.
const MAX_TUNNELS: usize = 8;

const TCP: u8 = 6;
const UDP: u8 = 17;
const TCP_HEADER: usize = 20;
const UDP_HEADER: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Datagram<'a> {
    pub time: u64,
    pub source: SocketAddr,
    pub destination: SocketAddr,
    /// As much of the payload as was captured.
    pub bytes: &'a [u8],
    pub len: usize,
}

impl Datagram<'_> {
    pub fn is_cut_short(&self) -> bool {
        self.bytes.len() < self.len
    }

    pub fn is_multicast(&self) -> bool {
        self.destination.ip().is_multicast()
    }

    /// Takes off the first `len` bytes, as a datagram of their own.
    pub fn split_off(&mut self, len: usize) -> Self {
        let len = len.min(self.len);
        let (bytes, rest) = self.bytes.split_at(len.min(self.bytes.len()));
        (self.bytes, self.len) = (rest, self.len - len);
        Self { bytes, len, ..*self }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct TcpSegment<'a> {
    pub time: u64,
    pub source: SocketAddr,
    pub destination: SocketAddr,
    pub seq: u32,
    pub ack: u32,
    pub flags: u8,
    pub window: u16,
    options: &'a [u8],
    pub payload_len: usize,
    /// The length of the IP packet, or 0 if it came in fragments.
    pub packet_len: usize,
    /// A router has marked the packet as having met congestion (ECN).
    pub marked: bool,
}

impl TcpSegment<'_> {
    pub const FIN: u8 = 0x01;
    pub const SYN: u8 = 0x02;
    pub const RST: u8 = 0x04;
    pub const ACK: u8 = 0x10;
    pub const ECE: u8 = 0x40;
    pub const CWR: u8 = 0x80;

    pub fn has_any(&self, flags: u8) -> bool {
        self.flags & flags != 0
    }

    pub fn max_segment_size(&self) -> Option<u16> {
        TcpOptionsIterator::from_slice(self.options).find_map(|option| match option {
            Ok(TcpOptionElement::MaximumSegmentSize(size)) => Some(size),
            _ => None,
        })
    }
}

pub(crate) enum TransportPacket<'a> {
    Tcp(TcpSegment<'a>),
    Udp(Datagram<'a>),
}

#[derive(Debug, Default)]
pub(crate) struct Decoder {
    /// A reassembler for each depth of tunnel, since a reassembled packet may hold a fragment.
    fragments: [Fragments; MAX_TUNNELS + 1],
    pub tunnels: KindCounts,
    pub unopened: KindCounts,
    /// Whole frames with only the start of a packet in their tunnel, as a mirror port may send.
    pub truncated: u64,
}

impl Decoder {
    /// `None` for any other protocol, which is counted, and for a fragment that completes nothing.
    #[inline]
    pub fn decode<'a>(&'a mut self, record: Record<'a>) -> Option<TransportPacket<'a>> {
        let Self { fragments, tunnels, unopened, truncated } = self;
        let on_tunnel = |kind| tunnels.add(PacketKind::Named(kind));
        let payload = link::payload(record.link, record.bytes)?;
        let decoded =
            payload.and_then(|payload| descend(record, payload, fragments, on_tunnel, truncated));
        decoded.map_err(|kind| unopened.add(kind)).ok()?
    }

    pub fn fragments(&self) -> u64 {
        self.fragments.iter().map(|fragments| fragments.seen).sum()
    }

    pub fn incomplete_datagrams(&self) -> u64 {
        self.fragments.iter().map(Fragments::incomplete).sum()
    }
}

/// Opens one tunnel after another, down to TCP or UDP, or to the kind that cannot be opened.
#[inline]
fn descend<'a>(
    record: Record<'a>,
    mut payload: LinkPayload<'a>,
    fragments: &'a mut [Fragments],
    mut on_tunnel: impl FnMut(&'static str),
    truncated: &mut u64,
) -> Result<Option<TransportPacket<'a>>, PacketKind> {
    let mut uncaptured = record.len - record.bytes.len();
    for (depth, fragments) in fragments.iter_mut().enumerate() {
        if payload.ether_type == ETHERNET_BRIDGING {
            payload = link::ethernet(payload.bytes)?;
        }
        let (kind, inner) = match payload.ether_type {
            IPV4 | IPV6 => {
                let mut ip = Ip::decode(payload.bytes, uncaptured).ok_or(PacketKind::MALFORMED)?;
                let is_cut = ip.payload.len() < ip.payload_len;
                *truncated += u64::from(depth > 0 && is_cut && uncaptured == 0);
                let mut packet_len = ip.header_len + ip.payload_len;
                if let Some(fragment) = ip.fragment {
                    let Some(whole) = fragments.add(record.time, ip, fragment) else {
                        return Ok(None);
                    };
                    (ip, packet_len) = (whole, 0);
                }
                uncaptured = ip.payload_len.saturating_sub(ip.payload.len());
                match ip.protocol {
                    TCP => {
                        let segment = segment(record.time, &ip, packet_len);
                        return Ok(Some(TransportPacket::Tcp(
                            segment.ok_or(PacketKind::MALFORMED)?,
                        )));
                    }
                    UDP => {
                        let datagram = datagram(record.time, &ip).ok_or(PacketKind::MALFORMED)?;
                        match tunnel::in_udp(&datagram) {
                            Some(opened) => opened?,
                            None => return Ok(Some(TransportPacket::Udp(datagram))),
                        }
                    }
                    _ => tunnel::in_ip(&ip)?,
                }
            }
            MPLS | MPLS_MULTICAST => tunnel::mpls(payload.bytes)?,
            other => return Err(PacketKind::EtherType(other)),
        };
        on_tunnel(kind);
        payload = inner;
    }
    Err(PacketKind::Named("nested too deeply"))
}

fn u16_at(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([header[at], header[at + 1]])
}

/// Reads a TCP header. Unlike a general parser, it does without the options if a snap length has
/// cut them off.
#[inline]
fn segment<'a>(time: u64, ip: &Ip<'a>, packet_len: usize) -> Option<TcpSegment<'a>> {
    let (header, rest) = ip.payload.split_first_chunk::<TCP_HEADER>()?;
    let word = |at| u32::from(u16_at(header, at)) << 16 | u32::from(u16_at(header, at + 2));
    let header_len = usize::from(header[12] >> 4) * 4;
    Some(TcpSegment {
        time,
        source: SocketAddr::new(ip.source, u16_at(header, 0)),
        destination: SocketAddr::new(ip.destination, u16_at(header, 2)),
        seq: word(4),
        ack: word(8),
        flags: header[13],
        window: u16_at(header, 14),
        options: &rest[..rest.len().min(header_len.checked_sub(TCP_HEADER)?)],
        payload_len: ip.payload_len.checked_sub(header_len)?,
        packet_len,
        marked: ip.marked,
    })
}

#[inline]
fn datagram<'a>(time: u64, ip: &Ip<'a>) -> Option<Datagram<'a>> {
    let (header, rest) = ip.payload.split_first_chunk::<UDP_HEADER>()?;
    let len = match usize::from(u16_at(header, 4)) {
        0 => ip.payload_len,
        stated => stated.min(ip.payload_len),
    };
    let len = len.checked_sub(UDP_HEADER)?;
    Some(Datagram {
        time,
        source: SocketAddr::new(ip.source, u16_at(header, 0)),
        destination: SocketAddr::new(ip.destination, u16_at(header, 2)),
        bytes: &rest[..rest.len().min(len)],
        len,
    })
}
