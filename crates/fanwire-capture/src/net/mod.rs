//! From a captured frame to a TCP segment or a UDP datagram.
//!
//! Lengths come from the headers, never from the frame: a snap length makes a frame shorter than
//! its packet, and padding or a switch's timestamp makes it longer.

mod fragments;
mod ip;
pub(crate) mod link;

use std::net::SocketAddr;

use etherparse::{TcpOptionElement, TcpOptionsIterator};

use crate::file::Record;
use fragments::Fragments;
use ip::Ip;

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
pub(crate) struct Segment<'a> {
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
    /// A router has marked it as having met congestion.
    pub marked: bool,
}

impl Segment<'_> {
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

pub(crate) enum Transport<'a> {
    Tcp(Segment<'a>),
    Udp(Datagram<'a>),
}

#[derive(Debug, Default)]
pub(crate) struct Decoder {
    fragments: Fragments,
}

impl Decoder {
    /// `None` for any other protocol, and for a fragment that completes nothing.
    #[inline]
    pub fn decode<'a>(&'a mut self, record: Record<'a>) -> Option<Transport<'a>> {
        let bytes = link::ip_packet(record.link, record.bytes)?;
        let mut ip = Ip::decode(bytes, record.len - record.bytes.len())?;
        let mut packet_len = ip.header_len + ip.payload_len;
        if let Some(fragment) = ip.fragment {
            (ip, packet_len) = (self.fragments.add(record.time, ip, fragment)?, 0);
        }
        match ip.protocol {
            TCP => segment(record.time, &ip, packet_len).map(Transport::Tcp),
            UDP => datagram(record.time, &ip).map(Transport::Udp),
            _ => None,
        }
    }

    pub fn fragments(&self) -> u64 {
        self.fragments.seen
    }

    pub fn incomplete_datagrams(&self) -> u64 {
        self.fragments.incomplete()
    }
}

fn half(header: &[u8], at: usize) -> u16 {
    u16::from_be_bytes([header[at], header[at + 1]])
}

/// Unlike a general parser, it does without the options if a snap length has cut them off.
#[inline]
fn segment<'a>(time: u64, ip: &Ip<'a>, packet_len: usize) -> Option<Segment<'a>> {
    let (header, rest) = ip.payload.split_first_chunk::<TCP_HEADER>()?;
    let word = |at| u32::from(half(header, at)) << 16 | u32::from(half(header, at + 2));
    let header_len = usize::from(header[12] >> 4) * 4;
    Some(Segment {
        time,
        source: SocketAddr::new(ip.source, half(header, 0)),
        destination: SocketAddr::new(ip.destination, half(header, 2)),
        seq: word(4),
        ack: word(8),
        flags: header[13],
        window: half(header, 14),
        options: &rest[..rest.len().min(header_len.checked_sub(TCP_HEADER)?)],
        payload_len: ip.payload_len.checked_sub(header_len)?,
        packet_len,
        marked: ip.marked,
    })
}

#[inline]
fn datagram<'a>(time: u64, ip: &Ip<'a>) -> Option<Datagram<'a>> {
    let (header, rest) = ip.payload.split_first_chunk::<UDP_HEADER>()?;
    let len = match usize::from(half(header, 4)) {
        0 => ip.payload_len,
        stated => stated.min(ip.payload_len),
    };
    let len = len.checked_sub(UDP_HEADER)?;
    Some(Datagram {
        time,
        source: SocketAddr::new(ip.source, half(header, 0)),
        destination: SocketAddr::new(ip.destination, half(header, 2)),
        bytes: &rest[..rest.len().min(len)],
        len,
    })
}
