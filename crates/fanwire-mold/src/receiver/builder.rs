//! Setting up a receiver.

use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::poller::SocketPoller;
use super::{Receiver, ReceiverState, background};
use crate::feed::{is_host_only, request_client_socket, resolve};
use crate::machine::{Delivery, Path, Sequencer, SequencerConfig};
use crate::worker::Worker;
use crate::{Error, Feed, Monitor, Result, Session, StartAt};

/// Sets up a [`Receiver`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ReceiverBuilder {
    feed: Feed,
    redundant: Option<Feed>,
    config: SequencerConfig,
    inject_loss: f64,
}

impl ReceiverBuilder {
    pub(super) fn new(feed: Feed) -> Self {
        Self { feed, redundant: None, config: SequencerConfig::default(), inject_loss: 0.0 }
    }

    /// Adds a server to ask for missing messages. When one does not answer, the next is tried.
    pub fn request_server(mut self, server: SocketAddrV4) -> Self {
        self.config.request_servers.push(server.into());
        self
    }

    /// Also listens to a second feed of the same session, and takes each message from the first
    /// that has it. The two may pack their messages differently.
    pub fn redundant(self, feed: Feed) -> Self {
        Self { redundant: Some(feed), ..self }
    }

    /// Follows this session only. By default it is the first that is heard.
    pub fn session(mut self, session: Session) -> Self {
        self.config.session = Some(session);
        self
    }

    /// By default message 1 if there is a request server, and otherwise live.
    pub fn start_at(mut self, start: StartAt) -> Self {
        self.config.start_at = Some(start);
        self
    }

    /// Gives up on a gap after this long. By default a gap lasts as long as asking may help, or
    /// 100 ms if there is no request server.
    pub fn max_delay(mut self, delay: Duration) -> Self {
        self.config.max_delay = Some(delay);
        self
    }

    /// How long the feed may be silent before it counts as gone, and how long a request is
    /// repeated before its messages count as lost. The default is 5 s.
    pub fn node_timeout(mut self, timeout: Duration) -> Self {
        self.config.timeout = timeout;
        self
    }

    /// Holds up to this many bytes of messages that wait behind a gap or to be read. What does not
    /// fit is asked for later. The default is 512 MiB, taken as needed.
    pub fn memory(mut self, bytes: usize) -> Self {
        self.config.memory = bytes;
        self
    }

    /// Drops this share of the datagrams that arrive, for tests: 0.02 is 2%.
    pub fn inject_loss(self, share: f64) -> Self {
        Self { inject_loss: share, ..self }
    }

    /// Opens the sockets and joins the group.
    ///
    /// # Errors
    ///
    /// [`Error::Options`] for a bad group, interface, request server or share of loss, or
    /// [`Error::Io`] if the group cannot be joined.
    pub fn open(mut self) -> Result<Receiver> {
        if !(0.0..=1.0).contains(&self.inject_loss) {
            let remedy = "give one from 0 to 1, such as 0.02 for 2%";
            return Err(Error::Options(format!("{} is no share; {remedy}", self.inject_loss)));
        }
        self.config.redundant = self.redundant.is_some();
        let feeds = resolve(self.feed, self.redundant)?;
        for server in &self.config.request_servers {
            let (ip, port) = (server.ip(), server.port());
            if port == 0 || ip.is_multicast() || ip.is_unspecified() {
                let remedy = "give one host's address and its request port";
                return Err(Error::Options(format!("{server} is no request server; {remedy}")));
            }
            if !ip.is_loopback() && is_host_only(&feeds) {
                return Err(Error::Options(format!(
                    "the request server {server} is on a network, and nothing leaves this host \
                     until an `interface` is named; name the one that carries the feed"
                )));
            }
        }
        let mut sockets = Vec::new();
        for (path, feed) in [Path::A, Path::B].into_iter().zip(&feeds) {
            sockets.push((path, feed.receiving_socket()?));
        }
        if !self.config.request_servers.is_empty() {
            let socket = request_client_socket(&feeds, &self.config.request_servers);
            let socket = socket.map_err(Error::io("open a UDP socket"))?;
            sockets.push((Path::Reply, socket));
        }
        let seed = (self.inject_loss > 0.0).then(fanwire_sys::random_u64).transpose();
        let seed = seed.map_err(Error::io("draw a random number"))?;
        let loss = seed.map(|seed| (self.inject_loss, fastrand::Rng::with_seed(seed)));

        let monitor = Monitor::new();
        let poller = SocketPoller::new(Sequencer::new(self.config), sockets, loss, monitor.clone());
        let shared = Arc::new(ReceiverState { poller: Mutex::new(poller), app_polls: 0.into() });
        let for_thread = shared.clone();
        let background =
            Worker::spawn("mold-stand-in", move |doorbell| background::run(&for_thread, doorbell))?;
        Ok(Receiver { delivery: Delivery::default(), shared, monitor, background })
    }
}
