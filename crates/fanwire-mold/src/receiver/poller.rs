//! A receiver's sockets, and the duty cycle that reads them.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use fanwire_sys::{PollSet, ReceiveBatch, UdpSocket};

use crate::machine::{Delivery, Path, Sequencer};
use crate::{Counters, Monitor};

/// The datagrams or bundles to take from each socket in one duty cycle.
const SLOTS: usize = 64;

#[derive(Debug)]
pub(super) struct SocketPoller {
    sequencer: Sequencer,
    /// In the order of `poll`. The socket for replies, if there is one, is the last.
    sockets: Vec<(Path, UdpSocket)>,
    poll: PollSet,
    batch: ReceiveBatch,
    /// The share of datagrams to drop on purpose, and the generator that picks them.
    loss: Option<(f64, fastrand::Rng)>,
    send_errors: u64,
    monitor: Monitor,
}

impl SocketPoller {
    pub fn new(
        sequencer: Sequencer,
        sockets: Vec<(Path, UdpSocket)>,
        loss: Option<(f64, fastrand::Rng)>,
        monitor: Monitor,
    ) -> Self {
        let mut poll = PollSet::new();
        for (_, socket) in &sockets {
            poll.push(socket.as_fd());
        }
        let batch = ReceiveBatch::new(SLOTS);
        Self { sequencer, sockets, poll, batch, loss, send_errors: 0, monitor }
    }

    pub fn descriptors(&self) -> PollSet {
        self.poll.clone()
    }

    pub fn has_ended(&self) -> bool {
        self.sequencer.has_ended()
    }

    /// How long it is until the next timer, but at most `limit`.
    pub fn time_to_deadline(&self, limit: Duration) -> Duration {
        let until = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        self.sequencer.deadline().map_or(limit, until).min(limit)
    }

    pub fn deliver(&mut self, delivery: &mut Delivery) -> bool {
        let has_events = self.sequencer.poll_delivery(delivery);
        if has_events {
            self.publish_counters();
        }
        has_events
    }

    /// Waits up to `limit` for a datagram or a timer, and then does what there is to do.
    pub fn poll_once(&mut self, limit: Duration) -> io::Result<()> {
        // Timers go by a time from before the sockets were looked at. So a process that was
        // stopped for a while reads what has come before it gives up on anything.
        let looked = Instant::now();
        self.poll.wait(Some(self.time_to_deadline(limit)))?;
        for (index, (path, socket)) in self.sockets.iter_mut().enumerate() {
            if self.poll.readable(index) {
                socket.receive(&mut self.batch, SLOTS)?;
                let now = Instant::now();
                for (from, datagram) in self.batch.datagrams() {
                    if self.loss.as_mut().is_none_or(|(share, rng)| rng.f64() >= *share) {
                        self.sequencer.handle_datagram(now, *path, from.into(), datagram);
                    }
                }
            }
        }
        self.sequencer.handle_timeout(looked);
        self.send_requests();
        self.publish_counters();
        Ok(())
    }

    fn send_requests(&mut self) {
        let Some((Path::Reply, socket)) = self.sockets.last_mut() else { return };
        let now = Instant::now();
        while let Some((SocketAddr::V4(server), request)) = self.sequencer.poll_request(now) {
            // A request that cannot be sent is retried like a lost one.
            let sent = socket.send(Some(server), &[&request.to_bytes()]);
            self.send_errors += u64::from(sent.count == 0);
        }
    }

    fn publish_counters(&self) {
        let counters = Counters { send_errors: self.send_errors, ..self.sequencer.counters() };
        *self.monitor.edit() = counters;
    }
}
