//! Setting up a publisher.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::downstream::Downstream;
use super::service::{self, RequestState};
use super::{Publisher, PublisherState};
use crate::feed::{ResolvedFeed, request_server_socket, resolve};
use crate::machine::limits::{MAX_DURATION, MAX_PACKET};
use crate::machine::{HeartbeatTimer, Packer, RateLimiter, RequestServer, ServerConfig};
use crate::worker::Worker;
use crate::{Error, Feed, Monitor, Result, Session};

/// Sets up a [`Publisher`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PublisherBuilder {
    feed: Feed,
    redundant: Option<Feed>,
    session: Session,
    first_seq: u64,
    request_port: Option<u16>,
    server: ServerConfig,
    rate: Option<u64>,
    data_limit: Option<u64>,
    linger: Duration,
}

impl PublisherBuilder {
    pub(super) fn new(feed: Feed, session: Session) -> Self {
        Self {
            feed,
            redundant: None,
            session,
            first_seq: 1,
            request_port: None,
            server: ServerConfig::default(),
            rate: None,
            data_limit: None,
            linger: Duration::from_secs(5),
        }
    }

    /// Answers requests on this UDP port; 0 takes any free one. Without it nothing is stored.
    pub fn request_port(self, port: u16) -> Self {
        Self { request_port: Some(port), ..self }
    }

    /// Sends every packet on a second feed too.
    pub fn redundant(self, feed: Feed) -> Self {
        Self { redundant: Some(feed), ..self }
    }

    /// The number of the first message. The default is 1.
    pub fn first_seq(self, first_seq: u64) -> Self {
        Self { first_seq, ..self }
    }

    /// Publishes at most this many messages a second.
    pub fn rate(self, messages_per_second: u64) -> Self {
        Self { rate: Some(messages_per_second), ..self }
    }

    /// Sends at most this many bits of new data a second, on each feed.
    pub fn data_limit(self, bits_per_second: u64) -> Self {
        Self { data_limit: Some(bits_per_second), ..self }
    }

    /// Sends at most this many bits of replies a second. The default is 200 million.
    pub fn repair_limit(mut self, bits_per_second: u64) -> Self {
        self.server.repair_limit = bits_per_second;
        self
    }

    /// Keeps this many bytes of the newest messages for requests. The default is 512 MiB, taken
    /// as needed.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.server.memory = bytes;
        self
    }

    /// How long [`Publisher::close`] stays; the default is 5 s. Each reply starts the time
    /// afresh, up to ten times its length in all.
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger: linger.min(MAX_DURATION), ..self }
    }

    /// Opens the sockets, and sends a first heartbeat.
    ///
    /// # Errors
    ///
    /// [`Error::Options`] for a bad group, interface, MTU or rate, or [`Error::Io`] if the request
    /// port is taken.
    pub fn open(mut self) -> Result<Publisher> {
        if [self.rate, self.data_limit, Some(self.server.repair_limit)].contains(&Some(0)) {
            let remedy = "a rate of 0 would let nothing be sent; give at least 1, or leave it out";
            return Err(Error::Options(remedy.into()));
        }
        let feeds = resolve(self.feed, self.redundant)?;
        let mut packet_size = MAX_PACKET;
        for feed in &feeds {
            packet_size = packet_size.min(feed.packet_size()?);
        }
        self.server.packet_size = packet_size;
        let listen = |port| {
            let action = format!("answer requests on UDP port {port}");
            request_server_socket(&feeds, port).map_err(Error::io(action))
        };
        let socket = self.request_port.map(listen).transpose()?;
        let request_port = socket.as_ref().map(|socket| socket.local_port());

        let monitor = Monitor::new();
        let sockets = feeds.iter().map(ResolvedFeed::sending_socket).collect::<Result<_>>()?;
        let heartbeats = HeartbeatTimer::new(Instant::now(), self.session, self.first_seq);
        let mut downstream = Downstream::new(sockets, heartbeats, monitor.clone());
        // This heartbeat shows live receivers where the session starts, should its first packet be
        // lost.
        downstream.send_due_heartbeat();
        let server = RequestServer::new(self.session, self.server);
        let shared = Arc::new(PublisherState {
            downstream: Mutex::new(downstream),
            requests: request_port.map(|_| Mutex::new(RequestState { server, last_reply: None })),
            monitor,
        });
        let for_thread = shared.clone();

        // A batch fits one offloaded send, and under a limit takes about a millisecond.
        let paced_bytes = self.data_limit.map_or(u64::MAX, |bits| bits / 8000);
        Ok(Publisher {
            packer: Packer::new(self.session, self.first_seq, packet_size),
            batch_bytes: paced_bytes.min((MAX_PACKET - packet_size) as u64) as usize,
            batch_seq: self.first_seq,
            rate: self.rate.map(RateLimiter::new),
            data_limit: self.data_limit.map(RateLimiter::new),
            linger: self.linger,
            ended: None,
            shared,
            service: Worker::spawn("mold-service", move |doorbell| {
                service::run(&for_thread, socket, doorbell)
            })?,
            request_port,
        })
    }
}
