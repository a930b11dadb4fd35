//! The two file formats.

use super::SECOND;

pub const ETHERNET: u16 = 1;

/// The time at which every capture starts.
pub const EPOCH: u64 = 1_700_000_000 * SECOND;

/// Numbers of the given widths in bytes.
fn numbers(big_endian: bool, fields: &[(usize, u64)]) -> Vec<u8> {
    let field = |&(width, value): &(usize, u64)| match big_endian {
        true => value.to_be_bytes()[8 - width..].to_vec(),
        false => value.to_le_bytes()[..width].to_vec(),
    };
    fields.iter().flat_map(field).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Pcap {
    pub link: u16,
    pub big_endian: bool,
    pub nano: bool,
    pub snap: usize,
}

impl Pcap {
    pub fn write(self, frames: &[(u64, Vec<u8>)]) -> Vec<u8> {
        let (magic, tick) = if self.nano { (0xa1b2_3c4d, 1) } else { (0xa1b2_c3d4, 1000) };
        let header = [(4, magic), (2, 2), (2, 4), (8, 0), (4, 262_144), (4, self.link.into())];
        let mut file = numbers(self.big_endian, &header);
        for (time, frame) in frames {
            let (time, kept) = (EPOCH + time, frame.len().min(self.snap));
            let header = [time / SECOND, time % SECOND / tick, kept as u64, frame.len() as u64];
            file.extend(numbers(self.big_endian, &header.map(|field| (4, field))));
            file.extend(&frame[..kept]);
        }
        file
    }
}

/// One section.
#[derive(Clone, Debug)]
pub struct Pcapng {
    big_endian: bool,
    pub bytes: Vec<u8>,
}

impl Pcapng {
    pub fn new(big_endian: bool) -> Self {
        let mut file = Self { big_endian, bytes: Vec::new() };
        file.block(0x0a0d_0d0a, &[(4, 0x1a2b_3c4d), (2, 1), (2, 0), (8, u64::MAX)], &[]);
        file
    }

    /// `resolution` is as the format has it: a power of ten, or of two with the top bit set.
    pub fn interface(&mut self, link: u16, resolution: u8, offset_seconds: u64) {
        let header = [(2, link.into()), (2, 0), (4, 0)];
        let resolution = [(2, 9), (2, 1), (1, resolution.into()), (3, 0)];
        let offset = [(2, 14), (2, 8), (8, offset_seconds), (4, 0)];
        self.block(1, &[&header[..], &resolution, &offset].concat(), &[]);
    }

    pub fn packet(&mut self, interface: u64, ticks: u64, frame: &[u8]) {
        let len = frame.len() as u64;
        self.block(6, &[interface, ticks >> 32, ticks, len, len].map(|field| (4, field)), frame);
    }

    pub fn simple_packet(&mut self, frame: &[u8]) {
        self.block(3, &[(4, frame.len() as u64)], frame);
    }

    pub fn dropped_so_far(&mut self, interface: u64, packets: u64) {
        self.block(5, &[(4, interface), (8, 0), (2, 5), (2, 8), (8, packets), (4, 0)], &[]);
    }

    pub fn block(&mut self, kind: u64, fields: &[(usize, u64)], data: &[u8]) {
        let mut body = [&numbers(self.big_endian, fields), data].concat();
        body.resize(body.len().next_multiple_of(4), 0);
        let len = (4, body.len() as u64 + 12);
        self.bytes.extend(numbers(self.big_endian, &[(4, kind), len]));
        self.bytes.extend(body);
        self.bytes.extend(numbers(self.big_endian, &[len]));
    }
}
