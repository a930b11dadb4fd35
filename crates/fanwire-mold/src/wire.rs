//! MoldUDP64 packets, read in place and without allocation. Numbers are big-endian.
//!
//! This module is for Fanwire's own reader of captures, and makes no promise of stability.
//!
//! ```
//! use fanwire_mold::wire::{Body, Packet};
//!
//! let packet = Packet::parse(b"TEST      \0\0\0\0\0\0\0\x01\0\x02\0\x02hi\0\0")?;
//! assert_eq!((packet.session.to_string().as_str(), packet.seq, packet.next_seq()), ("TEST", 1, 3));
//! let Body::Messages(messages) = packet.body else { unreachable!() };
//! assert!(messages.eq([&b"hi"[..], b""]));
//! # Ok::<(), fanwire_mold::wire::Malformed>(())
//! ```

use crate::Session;

/// The length of a header, and so of a heartbeat, an end of session and a request.
pub const HEADER_LEN: usize = 20;

/// The length of the prefix that stands before each message.
pub const PREFIX_LEN: usize = 2;

/// The count that marks the end of a session.
pub const END_OF_SESSION: u16 = u16::MAX;

/// Why a datagram is not a MoldUDP64 packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Malformed {
    /// There are fewer than 20 bytes.
    #[error("shorter than a MoldUDP64 header")]
    ShortHeader,
    /// The datagram ends before the messages that its header counts.
    #[error("fewer whole messages than the header counts")]
    MissingMessages,
    /// The datagram goes on after its last message, or after a header that counts none.
    #[error("more bytes than the header accounts for")]
    TrailingBytes,
    /// The messages would be numbered beyond 64 bits.
    #[error("sequence numbers beyond 64 bits")]
    SequenceOverflow,
}

/// The first 20 bytes of any packet, unchecked against the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The session that the packet belongs to.
    pub session: Session,
    /// The number of the first message; with none, of the next to be sent.
    pub seq: u64,
    /// The number of messages, or [`END_OF_SESSION`].
    pub count: u16,
}

impl Header {
    /// Splits a datagram, which may have been cut short, into its header and the rest.
    #[inline]
    pub fn split(datagram: &[u8]) -> Result<(Self, &[u8]), Malformed> {
        let (session, rest) = datagram.split_first_chunk().ok_or(Malformed::ShortHeader)?;
        let (seq, rest) = rest.split_first_chunk().ok_or(Malformed::ShortHeader)?;
        let (count, rest) = rest.split_first_chunk().ok_or(Malformed::ShortHeader)?;
        let (seq, count) = (u64::from_be_bytes(*seq), u16::from_be_bytes(*count));
        Ok((Self { session: Session::from_bytes(*session), seq, count }, rest))
    }

    /// The header as it is sent.
    #[inline]
    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        let mut bytes = [0; HEADER_LEN];
        bytes[..10].copy_from_slice(self.session.as_bytes());
        bytes[10..18].copy_from_slice(&self.seq.to_be_bytes());
        bytes[18..].copy_from_slice(&self.count.to_be_bytes());
        bytes
    }
}

/// A downstream packet: multicast by a publisher, or a request server's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packet<'a> {
    /// The session that the packet belongs to.
    pub session: Session,
    /// The number of the first message; with none, of the next to be sent.
    pub seq: u64,
    /// What the packet carries.
    pub body: Body<'a>,
}

/// The three kinds of downstream packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    /// One message or more.
    Messages(Messages<'a>),
    /// The publisher is alive and has nothing to send.
    Heartbeat,
    /// The publisher will send no more messages.
    EndOfSession,
}

impl<'a> Packet<'a> {
    /// Reads a datagram, which must hold exactly the messages that it counts.
    #[inline]
    pub fn parse(datagram: &'a [u8]) -> Result<Self, Malformed> {
        let (Header { session, seq, count }, blocks) = Header::split(datagram)?;
        let (body, rest) = match count {
            0 => (Body::Heartbeat, blocks),
            END_OF_SESSION => (Body::EndOfSession, blocks),
            _ => {
                seq.checked_add(count.into()).ok_or(Malformed::SequenceOverflow)?;
                let mut rest = blocks;
                for _ in 0..count {
                    rest = split_block(rest).ok_or(Malformed::MissingMessages)?.1;
                }
                (Body::Messages(Messages { count, blocks }), rest)
            }
        };
        if rest.is_empty() {
            Ok(Self { session, seq, body })
        } else {
            Err(Malformed::TrailingBytes)
        }
    }

    /// The sequence number that the packet after this one starts with.
    #[inline]
    pub fn next_seq(&self) -> u64 {
        match &self.body {
            Body::Messages(messages) => self.seq.saturating_add(messages.count.into()),
            Body::Heartbeat | Body::EndOfSession => self.seq,
        }
    }
}

/// An iterator over the messages of a packet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Messages<'a> {
    count: u16,
    blocks: &'a [u8],
}

impl<'a> Messages<'a> {
    /// The messages not yet taken, each behind its length.
    #[inline]
    pub fn as_bytes(&self) -> &'a [u8] {
        self.blocks
    }
}

impl<'a> Iterator for Messages<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let message;
        (message, self.blocks) = split_block(self.blocks)?;
        self.count -= 1;
        Some(message)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.count.into(), Some(self.count.into()))
    }
}

impl ExactSizeIterator for Messages<'_> {}

/// Splits messages, each behind its length, into the first and the rest.
#[inline]
pub(crate) fn split_block(blocks: &[u8]) -> Option<(&[u8], &[u8])> {
    let (prefix, rest) = blocks.split_first_chunk()?;
    rest.split_at_checked(u16::from_be_bytes(*prefix).into())
}

/// A receiver's request for messages that it missed.
///
/// A request for 0 or 65,535 messages has the bytes of a heartbeat or an end of session. Only the
/// direction tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// The session that the messages belong to.
    pub session: Session,
    /// The number of the first message wanted.
    pub seq: u64,
    /// How many are wanted. The reply holds as many as fit one packet.
    pub count: u16,
}

impl Request {
    /// Reads a datagram of exactly 20 bytes.
    pub fn parse(datagram: &[u8]) -> Result<Self, Malformed> {
        match Header::split(datagram)? {
            (Header { session, seq, count }, []) => Ok(Self { session, seq, count }),
            _ => Err(Malformed::TrailingBytes),
        }
    }

    /// The request as it is sent.
    pub fn to_bytes(self) -> [u8; HEADER_LEN] {
        Header { session: self.session, seq: self.seq, count: self.count }.to_bytes()
    }
}
