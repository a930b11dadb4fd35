//! The multicast side of a publisher.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use fanwire_sys::{PollSet, UdpSocket};

use super::BATCH_PACKETS;
use crate::Monitor;
use crate::machine::{HeartbeatTimer, Packer};

/// A socket that takes nothing for this long is taken to be dropping, so that one stalled
/// interface cannot stop the session for good.
const STALL_TIMEOUT: Duration = Duration::from_secs(1);

/// The first end of session is sent this many times, for a publisher that does not stay to repeat
/// it.
const END_COPIES: usize = 3;

#[derive(Debug)]
pub(super) struct Downstream {
    sockets: Vec<FeedSocket>,
    heartbeats: HeartbeatTimer,
    /// When the service thread will next look for a heartbeat to send.
    wakeup: Instant,
    monitor: Monitor,
    pub last_error: Option<io::Error>,
}

impl Downstream {
    pub fn new(sockets: Vec<UdpSocket>, heartbeats: HeartbeatTimer, monitor: Monitor) -> Self {
        let sockets = sockets.into_iter().map(FeedSocket::new).collect();
        Self { sockets, wakeup: heartbeats.deadline(), heartbeats, monitor, last_error: None }
    }

    /// Sends a batch. Returns whether the service thread must be woken, as the next heartbeat is
    /// due before its `wakeup`.
    pub fn send_data(&mut self, packer: &Packer) -> bool {
        let mut packets = [&[][..]; BATCH_PACKETS];
        packets.iter_mut().zip(packer.packets()).for_each(|(slot, packet)| *slot = packet);
        let (sent, bytes) = self.send(&packets[..packer.packets().len()]);
        let mut counters = self.monitor.edit();
        counters.data_packets_sent += sent;
        counters.data_bytes_sent += bytes;

        self.heartbeats.data_sent(Instant::now(), packer.next_seq());
        let is_late = self.heartbeats.deadline() < self.wakeup;
        self.wakeup = self.wakeup.min(self.heartbeats.deadline());
        is_late
    }

    pub fn send_end(&mut self) {
        for _ in 0..END_COPIES {
            self.heartbeats.end(Instant::now());
            self.send_due_heartbeat();
        }
    }

    /// Sends a heartbeat if one is due, and returns when to look again.
    pub fn send_due_heartbeat(&mut self) -> Instant {
        if let Some(heartbeat) = self.heartbeats.poll(Instant::now()) {
            let (sent, _) = self.send(&[&heartbeat]);
            self.monitor.edit().heartbeats_sent += sent;
        }
        self.wakeup = self.heartbeats.deadline();
        self.wakeup
    }

    /// Returns the packets and bytes that left, on all feeds together.
    fn send(&mut self, packets: &[&[u8]]) -> (u64, u64) {
        let (mut count, mut bytes) = (0, 0);
        for socket in &mut self.sockets {
            let mut rest = packets;
            if let Err(error) = socket.send(&mut rest) {
                self.monitor.edit().send_errors += rest.len() as u64;
                self.last_error = Some(error);
            }
            let sent = &packets[..packets.len() - rest.len()];
            count += sent.len() as u64;
            bytes += sent.iter().map(|packet| packet.len() as u64).sum::<u64>();
        }
        (count, bytes)
    }
}

/// The socket that sends to one feed's group.
#[derive(Debug)]
struct FeedSocket {
    socket: UdpSocket,
    writable: PollSet,
    is_stalled: bool,
}

impl FeedSocket {
    fn new(socket: UdpSocket) -> Self {
        let mut writable = PollSet::new();
        let index = writable.push(socket.as_fd());
        writable.watch_write(index, true);
        Self { socket, writable, is_stalled: false }
    }

    /// Waits for room as needed. After an error, `packets` holds the packets that did not leave.
    fn send(&mut self, packets: &mut &[&[u8]]) -> io::Result<()> {
        let mut full_since = None;
        loop {
            let sent = self.socket.send(None, packets);
            *packets = &packets[sent.count..];
            if sent.count > 0 {
                (full_since, self.is_stalled) = (None, false);
            }
            match sent.error {
                Some(error) => return Err(error),
                None if packets.is_empty() => return Ok(()),
                None => {}
            }
            self.is_stalled |=
                full_since.get_or_insert_with(Instant::now).elapsed() >= STALL_TIMEOUT;
            if self.is_stalled {
                return Err(io::Error::other("the interface has stopped taking packets"));
            }
            self.writable.wait(Some(STALL_TIMEOUT))?;
        }
    }
}
