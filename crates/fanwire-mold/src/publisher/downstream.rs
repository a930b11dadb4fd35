//! The multicast side of a publisher.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use fanwire_sys::{PollSet, UdpSocket};

use super::BATCH_PACKETS;
use crate::Monitor;
use crate::machine::{Heartbeats, Packer};

/// A socket that takes nothing for this long is taken to be dropping, so that one stalled
/// interface cannot stop the session for good.
const STALL: Duration = Duration::from_secs(1);

/// The first end of session is sent this often, for a publisher that does not stay to repeat it.
const FIRST_ENDS: usize = 3;

#[derive(Debug)]
pub(super) struct Downstream {
    outlets: Vec<Outlet>,
    heartbeats: Heartbeats,
    /// When the service thread will next look for a heartbeat to send.
    alarm: Instant,
    monitor: Monitor,
    pub last_error: Option<io::Error>,
}

impl Downstream {
    pub fn new(sockets: Vec<UdpSocket>, heartbeats: Heartbeats, monitor: Monitor) -> Self {
        let outlets = sockets.into_iter().map(Outlet::new).collect();
        Self { outlets, alarm: heartbeats.deadline(), heartbeats, monitor, last_error: None }
    }

    /// Sends a batch, and tells whether the service thread would now wake too late.
    pub fn send_data(&mut self, packer: &Packer) -> bool {
        let mut packets = [&[][..]; BATCH_PACKETS];
        packets.iter_mut().zip(packer.packets()).for_each(|(slot, packet)| *slot = packet);
        let (sent, bytes) = self.send(&packets[..packer.packets().len()]);
        let mut counters = self.monitor.edit();
        counters.data_packets_sent += sent;
        counters.data_bytes_sent += bytes;

        self.heartbeats.data_sent(Instant::now(), packer.next_seq());
        let is_late = self.heartbeats.deadline() < self.alarm;
        self.alarm = self.alarm.min(self.heartbeats.deadline());
        is_late
    }

    pub fn send_end(&mut self) {
        for _ in 0..FIRST_ENDS {
            self.heartbeats.end(Instant::now());
            self.beat();
        }
    }

    /// Sends a heartbeat if one is due, and returns when to look again.
    pub fn beat(&mut self) -> Instant {
        if let Some(heartbeat) = self.heartbeats.poll(Instant::now()) {
            let (sent, _) = self.send(&[&heartbeat]);
            self.monitor.edit().heartbeats_sent += sent;
        }
        self.alarm = self.heartbeats.deadline();
        self.alarm
    }

    /// Returns the packets and bytes that left, on all feeds together.
    fn send(&mut self, packets: &[&[u8]]) -> (u64, u64) {
        let (mut count, mut bytes) = (0, 0);
        for outlet in &mut self.outlets {
            let mut rest = packets;
            if let Err(error) = outlet.send(&mut rest) {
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

#[derive(Debug)]
struct Outlet {
    socket: UdpSocket,
    room: PollSet,
    is_stalled: bool,
}

impl Outlet {
    fn new(socket: UdpSocket) -> Self {
        let mut room = PollSet::new();
        let index = room.push(socket.as_fd());
        room.watch_write(index, true);
        Self { socket, room, is_stalled: false }
    }

    /// Waits for room as needed. After an error, `packets` holds those that did not leave.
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
            self.is_stalled |= full_since.get_or_insert_with(Instant::now).elapsed() >= STALL;
            if self.is_stalled {
                return Err(io::Error::other("the interface has stopped taking packets"));
            }
            self.room.wait(Some(STALL))?;
        }
    }
}
