//! The publisher's thread: heartbeats, and replies to requests.

use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fanwire_sys::{PollSet, ReceiveBatch, UdpSocket};

use super::PublisherState;
use crate::Monitor;
use crate::machine::{RequestOutcome, RequestServer};
use crate::worker::{Doorbell, lock};

/// The requests to read, and the replies to send, in one duty cycle.
const BATCH: usize = 32;

/// How soon the thread tries again if data is being sent, which makes a heartbeat needless, or if
/// its wait fails.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub(super) struct RequestState {
    pub server: RequestServer,
    pub last_reply: Option<Instant>,
}

pub(super) fn run(shared: &PublisherState, socket: Option<UdpSocket>, doorbell: &Doorbell) {
    let mut poll = PollSet::new();
    let doorbell_index = doorbell.register(&mut poll);
    let mut port = socket.zip(shared.requests.as_ref()).map(|(socket, requests)| {
        poll.push(socket.as_fd());
        let (batch, replies) = (ReceiveBatch::new(BATCH), Vec::new());
        RequestPort {
            socket,
            requests,
            monitor: &shared.monitor,
            batch,
            replies,
            bytes: Vec::new(),
        }
    });
    while !doorbell.should_stop() {
        let heartbeat_due =
            shared.downstream.try_lock().map(|mut downstream| downstream.send_due_heartbeat());
        let heartbeat_due = heartbeat_due.unwrap_or_else(|_| Instant::now() + RETRY_INTERVAL);
        let deadline = port
            .as_mut()
            .and_then(RequestPort::serve)
            .map_or(heartbeat_due, |reply| reply.min(heartbeat_due));
        if poll.wait(Some(deadline.saturating_duration_since(Instant::now()))).is_err() {
            // Only a shortage of kernel memory makes the wait fail.
            std::thread::sleep(RETRY_INTERVAL);
        } else if poll.readable(doorbell_index) {
            doorbell.clear();
        }
    }
}

/// The socket on which requests are answered, with its buffers.
struct RequestPort<'a> {
    socket: UdpSocket,
    requests: &'a Mutex<RequestState>,
    monitor: &'a Monitor,
    batch: ReceiveBatch,
    /// Each reply's address, and its range in `bytes`. Replies are sent outside the lock.
    replies: Vec<(SocketAddr, std::ops::Range<usize>)>,
    bytes: Vec<u8>,
}

impl RequestPort<'_> {
    /// Reads requests and sends the replies that the rate limit allows. Returns when more are due.
    fn serve(&mut self) -> Option<Instant> {
        // An error leaves the batch empty, and the clients will try again.
        let _ = self.socket.receive(&mut self.batch, BATCH);
        let deadline = self.prepare_replies();
        for to_one in self.replies.chunk_by(|a, b| a.0 == b.0) {
            let SocketAddr::V4(to) = to_one[0].0 else { continue };
            let packets: [&[u8]; BATCH] = std::array::from_fn(|index| {
                to_one.get(index).map_or(&[][..], |(_, range)| &self.bytes[range.clone()])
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
            let outcome = requests.server.handle_datagram(from.into(), datagram);
            let mut counters = self.monitor.edit();
            counters.datagrams_rejected += u64::from(outcome == RequestOutcome::Rejected);
            counters.requests_received += u64::from(outcome != RequestOutcome::Rejected);
            counters.requests_refused += u64::from(outcome == RequestOutcome::Refused);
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
