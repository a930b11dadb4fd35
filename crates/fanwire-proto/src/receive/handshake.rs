//! The subscriber's half of the handshake (wire format, "Sessions").

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::config::Transport;
use crate::ids::{LaneId, NodeId, SessionId, Version};
use crate::io::{Out, Route, Via};
use crate::secret::keyed_hash;
use crate::time::{Repeat, Time};
use crate::wire::{List, Packet, Subscribe};

const FIRST_RETRY: Duration = Duration::from_millis(1);
const RETRY_CEILING: Duration = Duration::from_millis(100);

/// As many pages as a stock socket takes at once, with room to spare.
const PAGES_PER_BURST: usize = 32;

/// What a node asks of a publisher.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request<'a> {
    pub interface: IpAddr,
    pub transport: Option<Transport>,
    pub hears_multicast: bool,
    pub no_rings: bool,
    pub version: Version,
    pub pages: &'a [Vec<u8>],
}

#[derive(Debug)]
pub(super) struct Handshake {
    secret: u64,
    pub challenge: u64,
    /// The challenge has come back, so the publisher is really at its address.
    pub is_answered: bool,
    /// 0 until the publisher has given one. Until then it keeps no state for this node.
    pub cookie: u64,
    pub abandoned: SessionId,
    timer: Repeat,
    next_page: usize,
}

impl Handshake {
    pub fn new(secret: u64) -> Self {
        let (abandoned, timer) = (LaneId::NONE, Repeat::STOPPED);
        Self { secret, challenge: 0, is_answered: false, cookie: 0, abandoned, timer, next_page: 0 }
    }

    /// Each address gets a challenge of its own, from which no other can be told.
    pub fn aim_at(&mut self, address: SocketAddr) {
        let challenge = keyed_hash(self.secret, address);
        self.is_answered &= self.challenge == challenge;
        self.challenge = challenge;
    }

    /// A local link is found by the publisher's id, and so says nothing of its address.
    pub fn note_answer(&mut self, challenge: u64, via: Via) {
        self.is_answered |= challenge == self.challenge && !matches!(via, Via::Local(_));
    }

    pub fn restart(&mut self) {
        self.timer = Repeat::now_then(FIRST_RETRY);
        self.next_page = 0;
    }

    pub fn stop(&mut self) {
        self.timer = Repeat::STOPPED;
    }

    pub fn is_running(&self) -> bool {
        self.timer.is_running()
    }

    pub fn deadline(&self) -> Time {
        self.timer.due()
    }

    pub fn send(&mut self, now: Time, to: (NodeId, Route), request: Request, out: &mut Out) {
        // Without a cookie the patterns would be ignored.
        let pages = if self.cookie == 0 { &[Vec::new()] } else { request.pages };
        let burst = self.next_page..pages.len().min(self.next_page + PAGES_PER_BURST);
        self.next_page = if burst.end < pages.len() { burst.end } else { 0 };
        self.timer.fire(now, if self.next_page == 0 { RETRY_CEILING } else { FIRST_RETRY });
        for page in burst {
            let subscribe = Subscribe {
                publisher: to.0,
                challenge: self.challenge,
                cookie: self.cookie,
                stamp: now.as_nanos(),
                abandoned: self.abandoned,
                interface: request.interface,
                transport: request.transport,
                hears_multicast: request.hears_multicast,
                no_rings: request.no_rings,
                version: request.version,
                page: page as u16,
                pages: pages.len() as u16,
                patterns: List::from_encoded(&pages[page]),
            };
            out.send_unasked(to.1, &Packet::Subscribe(subscribe));
        }
    }
}
