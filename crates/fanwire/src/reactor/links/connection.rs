//! Records over one byte stream, each behind its length (wire format, "Unicast and links").

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use fanwire_sys::{Bell, Passed, Stream};

const PREFIX: usize = 2;

/// Every record begins with this letter, so a stranger's protocol is told from its first bytes.
const MARK: u8 = b'F';

/// The most that one read takes. It must hold the longest record.
pub(super) const READ_SIZE: usize = 256 << 10;

/// While the socket is full, short packets still queue up to this, so that control gets through.
const SHORT: usize = 128;
const QUEUE: usize = 128 << 10;

#[derive(Debug)]
pub(super) struct Connection {
    pub stream: Stream,
    /// `None` for a local one.
    pub peer: Option<SocketAddr>,
    /// What the socket has not taken: at most the rest of one batch, and short packets.
    unsent: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    /// The start of a record whose end is still to come.
    partial: Vec<u8>,
    pub passed: Passed,
    /// Wakes the reader at the other end.
    pub bell: Option<Arc<Bell>>,
    /// Why a send failed. The read that follows finds only the end of the stream.
    failure: Option<io::Error>,
    /// Whether it is being watched for room to write.
    pub watched: bool,
    /// It was accepted and has yet to send a record, after this many tidyings.
    pub mute_for: Option<u8>,
}

impl Connection {
    pub fn new(stream: Stream, peer: Option<SocketAddr>) -> Self {
        Self {
            stream,
            peer,
            unsent: Vec::new(),
            descriptors: Vec::new(),
            partial: Vec::new(),
            passed: Passed::default(),
            bell: None,
            failure: None,
            watched: false,
            mute_for: None,
        }
    }

    pub fn is_full(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn waits_for_room(&self) -> bool {
        self.is_full() && self.failure.is_none()
    }

    /// Takes all of the packets or none. A packet that has been begun is always finished.
    pub fn send(&mut self, packets: &[&[u8]]) -> usize {
        let was_full = self.is_full();
        if was_full && !matches!(packets, [one] if one.len() <= SHORT && self.unsent.len() < QUEUE)
        {
            return 0;
        }
        packets.iter().for_each(|packet| self.push(packet));
        if !was_full {
            self.flush();
        }
        packets.len()
    }

    /// Sends a record with descriptors, however full the socket is.
    pub fn pass(&mut self, record: &[u8], descriptors: impl IntoIterator<Item = OwnedFd>) {
        self.descriptors.extend(descriptors);
        self.push(record);
        self.flush();
    }

    fn push(&mut self, record: &[u8]) {
        self.unsent.extend_from_slice(&(record.len() as u16).to_le_bytes());
        self.unsent.extend_from_slice(record);
    }

    pub fn flush(&mut self) {
        while self.is_full() && self.failure.is_none() {
            let passing = !self.descriptors.is_empty();
            match self.stream.send(&self.unsent, &mut self.descriptors) {
                Ok(sent) => {
                    self.unsent.drain(..sent);
                    // A short send means a full socket, unless descriptors made it short.
                    if sent == 0 || !passing {
                        return;
                    }
                }
                Err(error) => {
                    self.failure = Some(error);
                    self.stream.stop_sending();
                }
            }
        }
    }

    /// Reads once, and gives `take` each whole record. Returns whether more may be waiting.
    pub fn receive(
        &mut self,
        buffer: &mut [u8],
        mut take: impl FnMut(&mut Self, &[u8]),
    ) -> io::Result<bool> {
        let kept = self.partial.len();
        let received = self.stream.receive(&mut buffer[kept..], &mut self.passed);
        let end = kept + received.map_err(|error| self.failure.take().unwrap_or(error))?;
        buffer[..kept].copy_from_slice(&self.partial);
        let mut rest = &buffer[..end];
        while let Some((&[low, high, mark], _)) = rest.split_first_chunk() {
            let len = usize::from(u16::from_le_bytes([low, high]));
            if len == 0 || mark != MARK {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "it does not speak Fanwire",
                ));
            }
            let Some((record, after)) = rest[PREFIX..].split_at_checked(len) else { break };
            self.mute_for = None;
            take(self, record);
            rest = after;
        }
        self.partial.clear();
        self.partial.extend_from_slice(rest);
        Ok(end == buffer.len())
    }
}
