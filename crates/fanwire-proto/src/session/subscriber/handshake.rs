//! The subscriber's half of the handshake (wire format, "Sessions").

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use crate::base::config::Transport;
use crate::base::ids::{NodeId, SessionId, Version};
use crate::base::mac::keyed_hash;
use crate::base::time::{Backoff, Time};
use crate::delivery::PatternPages;
use crate::transport::{Route, TxContext, Via};
use crate::wire::{CAPABILITIES, List, Packet, Subscribe};

const FIRST_RETRY: Duration = Duration::from_millis(1);
const MAX_RETRY: Duration = Duration::from_millis(100);

/// A long list of patterns backs off further, as a publisher that has no memory for the list may
/// refuse it for long.
const MAX_RETRY_PER_PAGE: Duration = Duration::from_millis(10);
const MAX_ROUND_INTERVAL: Duration = Duration::from_secs(1);

/// Sets the least time between two rounds of a list that takes several bursts.
const PAUSE_PER_PAGE: Duration = Duration::from_millis(1);

/// As many pages as a stock socket takes at once, with room to spare.
const PAGES_PER_BURST: usize = 32;

/// The contents of a Subscribe packet that do not belong to the handshake itself.
#[derive(Clone, Copy, Debug)]
pub(super) struct SubscribeParams<'a> {
    pub interface: IpAddr,
    pub private: bool,
    pub transport: Option<Transport>,
    pub hears_multicast: bool,
    pub no_rings: bool,
    pub name: &'a str,
}

/// Repeats Subscribe packets until the publisher has confirmed this node's patterns.
#[derive(Debug)]
pub(super) struct SubscriberHandshake {
    secret: u64,
    pub challenge: u64,
    /// The address that the challenge is for.
    address: Option<SocketAddr>,
    /// The challenge has come back, so the publisher is really at its address.
    pub is_address_validated: bool,
    /// 0 until the publisher has sent one. Until then the publisher keeps no state for this node.
    pub cookie: u64,
    /// The latest session that this node has given up.
    pub abandoned: SessionId,
    /// The request changes nothing, and only shows whether the publisher answers.
    pub is_probe: bool,
    /// Fires once for each round through all pages.
    timer: Backoff,
    /// What the present round sends. A change of patterns waits for the next round, so that rounds
    /// come to an end however fast the changes come.
    round: PatternPages,
    next_page: usize,
    next_burst: Time,
    /// Since when there has been no Welcome, and how far the session had been read by then.
    unanswered: Option<(Time, u64)>,
}

impl SubscriberHandshake {
    pub fn new(secret: u64) -> Self {
        Self {
            secret,
            challenge: 0,
            address: None,
            is_address_validated: false,
            cookie: 0,
            abandoned: SessionId::NONE,
            is_probe: false,
            timer: Backoff::STOPPED,
            round: PatternPages::empty(Version::default()),
            next_page: 0,
            next_burst: Time::ZERO,
            unanswered: None,
        }
    }

    /// Each address gets a challenge of its own, which reveals nothing about the others.
    pub fn set_address(&mut self, address: SocketAddr) {
        if self.address.replace(address) != Some(address) {
            (self.challenge, self.is_address_validated) = (keyed_hash(self.secret, address), false);
        }
    }

    /// The publisher has proved a new address. Another challenge would make it end the session.
    pub fn migrate(&mut self, address: SocketAddr) {
        self.address = Some(address);
    }

    pub fn on_welcome(&mut self) {
        self.unanswered = None;
    }

    /// How long the requests have had no Welcome while the session has stood at `progress`.
    pub fn unanswered_for(&mut self, now: Time, progress: u64) -> Duration {
        self.unanswered.take_if(|(_, before)| *before != progress);
        now - self.unanswered.get_or_insert((now, progress)).0
    }

    /// An echo of the challenge validates the address. A local link is found by the publisher's id,
    /// so an answer over it says nothing about the address.
    pub fn on_answer(&mut self, challenge: u64, via: Via) {
        self.is_address_validated |= challenge == self.challenge && !matches!(via, Via::Local(_));
    }

    pub fn restart(&mut self) {
        self.timer = Backoff::starting_now(FIRST_RETRY);
        (self.next_page, self.next_burst, self.is_probe) = (0, Time::ZERO, false);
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

    /// The version of the patterns that was last sent.
    pub fn version_sent(&self) -> Version {
        self.round.version
    }

    /// Sends the next burst of pages. `patterns` gives those of a new round.
    pub fn send(
        &mut self,
        now: Time,
        (publisher, route): (NodeId, Route),
        params: SubscribeParams,
        patterns: impl FnOnce() -> PatternPages,
        tx: &mut TxContext,
    ) {
        if self.next_page == 0 {
            self.round = patterns();
        }
        let PatternPages { version, base, pages } = self.round.clone();
        let burst = self.next_page..pages.len().min(self.next_page + PAGES_PER_BURST);
        self.next_page = if burst.end < pages.len() { burst.end } else { 0 };
        if self.next_page == 0 {
            let ceiling = MAX_RETRY_PER_PAGE * pages.len() as u32;
            self.timer.fire(now, ceiling.clamp(MAX_RETRY, MAX_ROUND_INTERVAL));
            if pages.len() > PAGES_PER_BURST {
                self.next_burst =
                    now + (PAUSE_PER_PAGE * pages.len() as u32).min(MAX_ROUND_INTERVAL);
            }
        } else {
            self.next_burst = now + FIRST_RETRY;
        }
        for page in burst {
            let subscribe = Subscribe {
                publisher,
                challenge: self.challenge,
                cookie: self.cookie,
                stamp: now.as_nanos(),
                abandoned: self.abandoned,
                interface: params.interface,
                transport: params.transport,
                hears_multicast: params.hears_multicast,
                no_rings: params.no_rings,
                private: params.private,
                capabilities: CAPABILITIES,
                version,
                page: page as u16,
                pages: pages.len() as u16,
                patterns: List::from_encoded(&pages[page]),
                base,
                name: if self.cookie == 0 { "" } else { params.name },
            };
            tx.send_unasked(route, &Packet::Subscribe(subscribe));
        }
    }
}
