//! The publisher's thread: heartbeats, and replies to requests.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fanwire_sys::{PollSet, ReceiveBatch, UdpSocket};

use super::Shared;
use crate::Monitor;
use crate::machine::{RequestServer, Verdict};
use crate::worker::{Bell, lock};

/// The requests to read, and the replies to send, in one turn.
const BATCH: usize = 32;

/// While data is leaving no heartbeat is needed, and this is soon enough to look again.
const BUSY: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct Requests {
    pub server: RequestServer,
    pub last_reply: Option<Instant>,
}

pub(super) fn run(shared: &Shared, socket: Option<UdpSocket>, bell: &Bell) {
    let mut poll = PollSet::new();
    let rung = bell.watch(&mut poll);
    let mut desk = socket.zip(shared.requests.as_ref()).map(|(socket, requests)| {
        poll.push(socket.as_fd());
        let (batch, replies) = (ReceiveBatch::new(BATCH), Vec::new());
        Desk { socket, requests, monitor: &shared.monitor, batch, replies, bytes: Vec::new() }
    });
    while !bell.says_stop() {
        let beat = shared.downstream.try_lock().map(|mut downstream| downstream.beat());
        let beat = beat.unwrap_or_else(|_| Instant::now() + BUSY);
        let deadline = desk.as_mut().and_then(Desk::serve).map_or(beat, |reply| reply.min(beat));
        if poll.wait(Some(deadline.saturating_duration_since(Instant::now()))).is_err() {
            // Only a shortage of kernel memory fails it.
            std::thread::sleep(BUSY);
        } else if poll.readable(rung) {
            bell.clear();
        }
    }
}

struct Desk<'a> {
    socket: UdpSocket,
    requests: &'a Mutex<Requests>,
    monitor: &'a Monitor,
    batch: ReceiveBatch,
    /// Each reply's address, and its place in `bytes`. They are sent outside the lock.
    replies: Vec<(SocketAddr, std::ops::Range<usize>)>,
    bytes: Vec<u8>,
}

impl Desk<'_> {
    /// Takes the requests that have come, sends the replies that may leave, and returns when more may.
    fn serve(&mut self) -> Option<Instant> {
        // An error leaves the batch empty, and the askers will try again.
        let _ = self.socket.receive(&mut self.batch, BATCH);
        let deadline = self.prepare_replies();
        for to_one in self.replies.chunk_by(|a, b| a.0 == b.0) {
            let SocketAddr::V4(to) = to_one[0].0 else { continue };
            let packets: [&[u8]; BATCH] = std::array::from_fn(|index| {
                to_one.get(index).map_or(&[][..], |(_, place)| &self.bytes[place.clone()])
            });
            let sent = self.socket.send(Some(to), &packets[..to_one.len()]).count;
            let mut counters = self.monitor.edit();
            counters.repair_packets_sent += sent as u64;
            counters.repair_bytes_sent +=
                packets[..sent].iter().map(|p| p.len() as u64).sum::<u64>();
            counters.send_errors += (to_one.len() - sent) as u64;
        }
        deadline
    }

    fn prepare_replies(&mut self) -> Option<Instant> {
        let mut requests = lock(self.requests);
        for (from, datagram) in self.batch.datagrams() {
            let verdict = requests.server.handle_datagram(from.into(), datagram);
            let mut counters = self.monitor.edit();
            counters.datagrams_rejected += u64::from(verdict == Verdict::Rejected);
            counters.requests_received += u64::from(verdict != Verdict::Rejected);
            counters.requests_refused += u64::from(verdict == Verdict::Refused);
        }
        self.replies.clear();
        self.bytes.clear();
        let now = Instant::now();
        while self.replies.len() < BATCH
            && let Some((to, reply)) = requests.server.poll_reply(now)
        {
            self.replies.push((to, self.bytes.len()..self.bytes.len() + reply.len()));
            self.bytes.extend_from_slice(reply);
            requests.last_reply = Some(now);
        }
        requests.server.deadline(now)
    }
}
