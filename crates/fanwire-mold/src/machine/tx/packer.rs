//! Packs messages into packets.

use crate::machine::limits::MAX_PACKET;
use crate::wire::{HEADER_LEN, Header, PREFIX_LEN};
use crate::{Error, Result, Session};

/// Numbers messages, and packs them into as few packets as it can until it is cleared.
#[derive(Debug)]
pub struct Packer {
    session: Session,
    packet_size: usize,
    next_seq: u64,
    /// The packets, end to end.
    bytes: Vec<u8>,
    starts: Vec<usize>,
    /// Where the last packet starts, how many messages it holds, and how many more bytes fit.
    last_start: usize,
    last_count: u16,
    room: usize,
}

impl Packer {
    /// A packer whose packets have at most `packet_size` bytes, held to between 22 and 65,507.
    pub fn new(session: Session, first_seq: u64, packet_size: usize) -> Self {
        Self {
            session,
            packet_size: packet_size.clamp(HEADER_LEN + PREFIX_LEN, MAX_PACKET),
            next_seq: first_seq,
            bytes: Vec::new(),
            starts: Vec::new(),
            last_start: 0,
            last_count: 0,
            room: 0,
        }
    }

    /// The length of the longest message that fits a packet.
    pub fn max_message(&self) -> usize {
        self.packet_size - HEADER_LEN - PREFIX_LEN
    }

    /// The number that the next message will get.
    pub fn next_seq(&self) -> u64 {
        self.next_seq
    }

    /// Whether a message of this length would join the last packet, and not start another.
    #[inline]
    pub fn has_room_for(&self, len: usize) -> bool {
        len.saturating_add(PREFIX_LEN) <= self.room
    }

    /// Adds a message, and returns its number.
    #[inline]
    pub fn push(&mut self, message: &[u8]) -> Result<u64> {
        let seq = self.next_seq;
        if seq == u64::MAX {
            return Err(Error::Ended);
        }
        if !self.has_room_for(message.len()) {
            self.start_packet(message.len())?;
        }
        self.bytes.extend_from_slice(&(message.len() as u16).to_be_bytes());
        self.bytes.extend_from_slice(message);
        self.room -= PREFIX_LEN + message.len();
        // Each message takes at least two bytes, so the count never reaches `END_OF_SESSION`.
        self.last_count += 1;
        let count = self.last_start + HEADER_LEN - 2;
        self.bytes[count..count + 2].copy_from_slice(&self.last_count.to_be_bytes());
        self.next_seq += 1;
        Ok(seq)
    }

    fn start_packet(&mut self, size: usize) -> Result<()> {
        if size > self.max_message() {
            return Err(Error::MessageTooLarge { size, limit: self.max_message() });
        }
        (self.last_start, self.last_count) = (self.bytes.len(), 0);
        self.room = self.packet_size - HEADER_LEN;
        self.starts.push(self.last_start);
        let header = Header { session: self.session, seq: self.next_seq, count: 0 };
        self.bytes.extend_from_slice(&header.to_bytes());
        Ok(())
    }

    /// The packets so far, each ready to be sent as one datagram.
    pub fn packets(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.starts.iter().enumerate().map(|(index, &start)| {
            &self.bytes[start..self.starts.get(index + 1).copied().unwrap_or(self.bytes.len())]
        })
    }

    /// The length of those packets together.
    pub fn packed_bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Forgets the packets once they have been sent. The numbering goes on.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.starts.clear();
        self.room = 0;
    }
}
