//! The subscriber's half of the handshake (wire format, "Sessions").

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::{NodeId, SessionId, Version};
use crate::base::mac::keyed_hash;
use crate::base::time::{Backoff, Time};
use crate::transport::{Route, TxContext, Via};
use crate::wire::{CAPABILITIES, List, Packet, Subscribe};

const FIRST_RETRY: Duration = Duration::from_millis(1);
const RETRY_CEILING: Duration = Duration::from_millis(100);

/// A long list backs off further, as a publisher that has no memory for it may refuse it for long.
const CEILING_PER_PAGE: Duration = Duration::from_millis(10);
const LONGEST_CEILING: Duration = Duration::from_secs(1);

/// The least time between two rounds of a list that takes several bursts.
const PAUSE_PER_PAGE: Duration = Duration::from_millis(1);

/// As many pages as a stock socket takes at once, with room to spare.
const PAGES_PER_BURST: usize = 32;

/// What a node asks of a publisher.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request<'a> {
    pub interface: IpAddr,
    pub private: bool,
    pub transport: Option<Transport>,
    pub hears_multicast: bool,
    pub no_rings: bool,
    pub version: Version,
    pub pages: &'a [Vec<u8>],
}

#[derive(Debug)]
pub(crate) struct Handshake {
    secret: u64,
    pub challenge: u64,
    /// The address that the challenge is for.
    address: Option<SocketAddr>,
    /// The challenge has come back, so the publisher is really at its address.
    pub is_answered: bool,
    /// 0 until the publisher has given one. Until then it keeps no state for this node.
    pub cookie: u64,
    pub abandoned: SessionId,
    /// The request changes nothing, and only shows whether the publisher answers.
    pub is_check: bool,
    /// Fires once for each round through all pages.
    timer: Backoff,
    next_page: usize,
    next_burst: Time,
    /// Since when there has been no Welcome, and how far the session had been read by then.
    unanswered: Option<(Time, u64)>,
}

impl Handshake {
    pub fn new(secret: u64) -> Self {
        Self {
            secret,
            challenge: 0,
            address: None,
            is_answered: false,
            cookie: 0,
            abandoned: SessionId::NONE,
            is_check: false,
            timer: Backoff::STOPPED,
            next_page: 0,
            next_burst: Time::ZERO,
            unanswered: None,
        }
    }

    /// Each address gets a challenge of its own, from which no other can be told.
    pub fn aim_at(&mut self, address: SocketAddr) {
        if self.address.replace(address) != Some(address) {
            (self.challenge, self.is_answered) = (keyed_hash(self.secret, address), false);
        }
    }

    /// The publisher has proved a new address. Another challenge would make it end the session.
    pub fn follow(&mut self, address: SocketAddr) {
        self.address = Some(address);
    }

    pub fn note_welcome(&mut self) {
        self.unanswered = None;
    }

    /// How long the requests have had no Welcome while the session has stood at `progress`.
    pub fn unanswered_for(&mut self, now: Time, progress: u64) -> Duration {
        self.unanswered.take_if(|(_, before)| *before != progress);
        now - self.unanswered.get_or_insert((now, progress)).0
    }

    /// A local link is found by the publisher's id, and so says nothing of its address.
    pub fn note_answer(&mut self, challenge: u64, via: Via) {
        self.is_answered |= challenge == self.challenge && !matches!(via, Via::Local(_));
    }

    pub fn restart(&mut self) {
        self.timer = Backoff::starting_now(FIRST_RETRY);
        (self.next_page, self.next_burst, self.is_check) = (0, Time::ZERO, false);
    }

    pub fn stop(&mut self) {
        (self.timer, self.unanswered) = (Backoff::STOPPED, None);
    }

    pub fn is_running(&self) -> bool {
        self.timer.is_running()
    }

    pub fn deadline(&self) -> Time {
        self.timer.due().max(self.next_burst)
    }

    pub fn send(&mut self, now: Time, to: (NodeId, Route), request: Request, tx: &mut TxContext) {
        // Without a cookie the patterns would be ignored.
        let pages = if self.cookie == 0 { &[Vec::new()] } else { request.pages };
        let burst = self.next_page..pages.len().min(self.next_page + PAGES_PER_BURST);
        self.next_page = if burst.end < pages.len() { burst.end } else { 0 };
        if self.next_page == 0 {
            let ceiling = CEILING_PER_PAGE * pages.len() as u32;
            self.timer.fire(now, ceiling.clamp(RETRY_CEILING, LONGEST_CEILING));
            if pages.len() > PAGES_PER_BURST {
                self.next_burst = now + (PAUSE_PER_PAGE * pages.len() as u32).min(LONGEST_CEILING);
            }
        } else {
            self.next_burst = now + FIRST_RETRY;
        }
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
                private: request.private,
                capabilities: CAPABILITIES,
                version: request.version,
                page: page as u16,
                pages: pages.len() as u16,
                patterns: List::from_encoded(&pages[page]),
            };
            tx.send_unasked(to.1, &Packet::Subscribe(subscribe));
        }
    }
}
