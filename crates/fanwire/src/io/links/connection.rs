//! Records over one byte stream, each behind its length (wire format, "Unicast and links").

use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use fanwire_proto::{Budget, Charge};
use fanwire_sys::{Doorbell, PassedFds, StreamSocket};

const PREFIX: usize = 2;

/// Every record begins with this letter, so another protocol is recognised from its first bytes.
const MARK: u8 = b'F';

/// The most that one read takes. It must hold the longest record.
pub(crate) const READ_SIZE: usize = 256 << 10;

/// While the socket is full, packets of up to `SHORT` bytes still queue, up to `QUEUE` bytes in
/// all, so that control packets get through.
const SHORT: usize = 128;
const QUEUE: usize = 128 << 10;

/// What each of a connection's two buffers may hold when the budget has no room.
const MINIMUM: usize = 4 << 10;

#[derive(Debug)]
pub(crate) struct Connection {
    pub stream: StreamSocket,
    /// The other end of a TCP connection; `None` for a local connection.
    pub peer: Option<SocketAddr>,
    /// One of the two ends is a private node, so the packets are encrypted for its user.
    pub is_encrypted: bool,
    /// What the socket has not taken: at most the rest of one batch, and short packets.
    unsent: Vec<u8>,
    descriptors: Vec<OwnedFd>,
    /// The start of a record whose end is still to come.
    partial: Vec<u8>,
    pub passed: PassedFds,
    /// Wakes the reader at the other end.
    pub doorbell: Option<Arc<Doorbell>>,
    /// Why a send failed. The read that follows finds only the end of the stream.
    failure: Option<io::Error>,
    /// Whether epoll watches the socket for room to write.
    pub watched: bool,
    /// For an accepted connection that has yet to send a record: how many reclaim intervals have
    /// passed.
    pub silent_intervals: Option<u8>,
    is_accepted: bool,
    /// The memory of `unsent` and `partial`.
    charge: Charge,
    used_since_reclaim: bool,
}

impl Connection {
    pub fn new(stream: StreamSocket, peer: Option<SocketAddr>, budget: &Budget) -> Self {
        Self {
            stream,
            peer,
            is_encrypted: false,
            unsent: Vec::new(),
            descriptors: Vec::new(),
            partial: Vec::new(),
            passed: PassedFds::default(),
            doorbell: None,
            failure: None,
            watched: false,
            silent_intervals: None,
            is_accepted: false,
            charge: budget.empty_charge(),
            used_since_reclaim: false,
        }
    }

    pub fn accepted(stream: StreamSocket, peer: Option<SocketAddr>, budget: &Budget) -> Self {
        Self { silent_intervals: Some(0), is_accepted: true, ..Self::new(stream, peer, budget) }
    }

    /// Charges the buffers to the budget, and shrinks them if it has no room. Returns whether it
    /// had room.
    #[inline]
    fn recharge(&mut self) -> bool {
        self.used_since_reclaim = true;
        let has_room = self.charge.try_set(self.unsent.capacity() + self.partial.capacity());
        if !has_room {
            self.shrink();
        }
        has_room
    }

    #[cold]
    fn shrink(&mut self) {
        self.unsent.shrink_to(MINIMUM);
        self.partial.shrink_to(MINIMUM);
        self.charge.set(self.unsent.capacity() + self.partial.capacity());
    }

    /// Shrinks the buffers if they have not been used since the last call.
    pub fn reclaim(&mut self) {
        if !std::mem::take(&mut self.used_since_reclaim) {
            self.shrink();
        }
    }

    pub fn is_full(&self) -> bool {
        !self.unsent.is_empty()
    }

    pub fn waits_for_room(&self) -> bool {
        self.is_full() && self.failure.is_none()
    }

    /// Returns how many packets were taken, which is fewer than all only if the socket is full. A
    /// packet that has been begun is always finished.
    pub fn send(&mut self, packets: &[&[u8]]) -> usize {
        let has_room = self.charge.budget().room() >= QUEUE;
        let mut taken = 0;
        if !self.is_full() {
            // With no room in the budget the packets go one by one, so that a full socket leaves at
            // most one in `unsent`.
            while taken < packets.len() && !self.is_full() {
                let batch = &packets[taken..if has_room { packets.len() } else { taken + 1 }];
                batch.iter().for_each(|packet| self.push(packet));
                self.flush();
                taken += batch.len();
            }
        } else if let [one] = packets
            && one.len() <= SHORT
            && self.unsent.len() < if has_room { QUEUE } else { MINIMUM }
        {
            self.push(one);
            taken = 1;
        }
        self.recharge();
        taken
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
            self.silent_intervals = None;
            take(self, record);
            rest = after;
        }
        self.partial.clear();
        self.partial.extend_from_slice(rest);
        // With no room in the budget, an accepted TCP connection with a long partial record is
        // closed. A real subscriber's records are short, and it would connect again with nothing
        // lost.
        if !self.recharge() && rest.len() > MINIMUM && self.is_accepted && self.peer.is_some() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(end == buffer.len())
    }
}
