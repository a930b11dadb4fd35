//! Packets, from the link layer up. Checksums are left 0, as offload leaves them.

use std::net::{IpAddr, SocketAddr};
use std::ops::Range;

pub const FIN: u8 = 0x01;
pub const SYN: u8 = 0x02;
pub const RST: u8 = 0x04;
pub const ACK: u8 = 0x10;
pub const ECE: u8 = 0x40;
pub const CWR: u8 = 0x80;

fn is_ipv4(packet: &[u8]) -> bool {
    packet[0] >> 4 == 4
}

pub fn ether_type(packet: &[u8]) -> &'static [u8] {
    if is_ipv4(packet) { b"\x08\x00" } else { b"\x86\xdd" }
}

pub fn ethernet(packet: &[u8]) -> Vec<u8> {
    [&[2; 12], ether_type(packet), packet].concat()
}

/// `rest` is all of the transport header that follows the ports, and the payload.
fn ip(from: &str, to: &str, protocol: u8, ecn: u8, rest: &[u8]) -> Vec<u8> {
    let [from, to] = [from, to].map(|end| end.parse::<SocketAddr>().unwrap());
    let len = |more: usize| ((4 + rest.len() + more) as u16).to_be_bytes();
    let header = match (from.ip(), to.ip()) {
        (IpAddr::V4(from), IpAddr::V4(to)) => {
            let fixed = [0, 0, 0, 0, 64, protocol, 0, 0];
            [&[0x45, ecn][..], &len(20), &fixed, &from.octets(), &to.octets()].concat()
        }
        (IpAddr::V6(from), IpAddr::V6(to)) => {
            [&[0x60, ecn << 4, 0, 0][..], &len(0), &[protocol, 64], &from.octets(), &to.octets()]
                .concat()
        }
        _ => panic!("two families"),
    };
    [&header[..], &from.port().to_be_bytes(), &to.port().to_be_bytes(), rest].concat()
}

pub fn udp(from: &str, to: &str, payload: &[u8]) -> Vec<u8> {
    let len = (payload.len() as u16 + 8).to_be_bytes();
    ip(from, to, 17, 0, &[&len, &[0, 0], payload].concat())
}

/// An IP packet in fragments of `size` bytes, which must be a multiple of 8.
pub fn fragments(packet: &[u8], id: u16, size: usize) -> Vec<Vec<u8>> {
    let (header, payload) = packet.split_at(if is_ipv4(packet) { 20 } else { 40 });
    let fragment = |(nth, piece): (usize, &[u8])| {
        let (offset, more) = ((nth * size) as u16, u16::from((nth + 1) * size < payload.len()));
        let (mut header, len) = (header.to_vec(), piece.len() as u16);
        if is_ipv4(packet) {
            let fields = [len + 20, id, (offset / 8) | (more << 13)];
            header[2..8].copy_from_slice(fields.map(u16::to_be_bytes).as_flattened());
        } else {
            let fields = [u16::from(header[6]) << 8, offset | more, 0, id];
            header.extend(fields.map(u16::to_be_bytes).as_flattened());
            header[4..6].copy_from_slice(&(len + 8).to_be_bytes());
            header[6] = 44;
        }
        [&header, piece].concat()
    };
    payload.chunks(size).enumerate().map(fragment).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Tcp<'a> {
    pub from: &'a str,
    pub to: &'a str,
    pub seq: u32,
    pub ack: u32,
    pub flags: u8,
    pub window: u16,
    pub len: usize,
    pub mss: Option<u16>,
    pub marked: bool,
}

impl<'a> Tcp<'a> {
    pub const fn new(from: &'a str, to: &'a str) -> Self {
        Self {
            from,
            to,
            seq: 1,
            ack: 1,
            flags: ACK,
            window: 1000,
            len: 0,
            mss: None,
            marked: false,
        }
    }

    pub fn packet(self) -> Vec<u8> {
        let options = self.mss.map_or(Vec::new(), |mss| [[2, 4], mss.to_be_bytes()].concat());
        let control = [(5 + options.len() as u8 / 4) << 4, self.flags];
        let numbers = [self.seq, self.ack].map(u32::to_be_bytes);
        let (window, payload) = (self.window.to_be_bytes(), vec![b'x'; self.len]);
        let rest = [numbers.as_flattened(), &control, &window, &[0; 4], &options, &payload];
        ip(self.from, self.to, 6, if self.marked { 3 } else { 0 }, &rest.concat())
    }
}

/// A MoldUDP64 heartbeat, end of session or request.
pub fn mold_header(session: &str, seq: u64, count: u16) -> Vec<u8> {
    [format!("{session:10}").as_bytes(), &seq.to_be_bytes(), &count.to_be_bytes()].concat()
}

pub fn mold_of(session: &str, seq: u64, messages: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut packet = mold_header(session, seq, messages.len() as u16);
    for message in messages.iter().map(AsRef::as_ref) {
        packet.extend((message.len() as u16).to_be_bytes());
        packet.extend(message);
    }
    packet
}

/// `msg-1`, `msg-2` and so on.
pub fn numbered(numbers: impl IntoIterator<Item = u64>) -> Vec<String> {
    numbers.into_iter().map(|number| format!("msg-{number}")).collect()
}

pub fn mold(session: &str, numbers: Range<u64>) -> Vec<u8> {
    mold_of(session, numbers.start, &numbered(numbers))
}

/// Fanwire's packets and frames. Every `var` here is below 128, and so one byte.
pub mod fanwire {
    use super::{Range, numbered};

    pub const PUBLISHER: u64 = 0xabc;

    pub fn packet(kind: u8, node: u64, fields: &[&[u8]]) -> Vec<u8> {
        [&b"FW\x02"[..], &[kind], &[0; 4], &node.to_le_bytes(), &fields.concat()].concat()
    }

    /// With zeros behind it, for any fields that later releases add.
    fn control(kind: u8, node: u64, fields: &[&[u8]]) -> Vec<u8> {
        packet(kind, node, &[&fields.concat(), &[0; 24]])
    }

    pub fn data(lane: u32, number: u64, frames: &[Vec<u8>]) -> Vec<u8> {
        packet(1, PUBLISHER, &[&lane.to_le_bytes(), &number.to_le_bytes(), &frames.concat()])
    }

    pub fn heartbeat(lane: u32, sent: u8) -> Vec<u8> {
        control(2, PUBLISHER, &[&lane.to_le_bytes(), &[sent, 1, 0, 0]])
    }

    pub fn nak(node: u64, lane: u32, first: u8, count: u8) -> Vec<u8> {
        let (publisher, session_and_cut) = (PUBLISHER.to_le_bytes(), [1, 0, 0, 0, 1]);
        control(
            4,
            node,
            &[&publisher, &session_and_cut, &lane.to_le_bytes(), &[50, 2, 0, first, count, 0]],
        )
    }

    pub fn beacon(node: u64, name: &str) -> Vec<u8> {
        let (flags_and_port, address, rest) = ([0; 3], [4, 10, 0, 0, 1, 1, 0], [0; 20]);
        control(9, node, &[&flags_and_port, &address, &rest, &[name.len() as u8], name.as_bytes()])
    }

    pub fn frame(kind: u8, fields: &[&[u8]]) -> Vec<u8> {
        let body = fields.concat();
        [&[kind][..], &(body.len() as u16).to_le_bytes(), &body].concat()
    }

    pub fn run(topic: u8, numbers: Range<u64>) -> Vec<u8> {
        let mut body = vec![(numbers.end - numbers.start) as u8, 0, topic, numbers.start as u8];
        for message in numbered(numbers) {
            body.push(message.len() as u8);
            body.extend(message.bytes());
        }
        frame(1, &[&body])
    }

    pub fn fragment(topic: u8, seq: u8, message: &str, part: Range<usize>) -> Vec<u8> {
        frame(2, &[&[topic, seq, message.len() as u8, part.start as u8], message[part].as_bytes()])
    }

    pub fn bind(topic: u8, name: &str) -> Vec<u8> {
        frame(3, &[&[topic, name.len() as u8], name.as_bytes(), &[0; 8]])
    }

    /// The orders to follow `lane` by unicast from packet `first`.
    pub fn join(lane: u32, first: u8) -> Vec<u8> {
        let begin = frame(16, &[&[1, 1], &[0; 8]]);
        [begin, frame(19, &[&lane.to_le_bytes(), &[first, 0, 1, 0], &[0; 8]])].concat()
    }
}
