//! Which request server to ask, and how long to wait for it.

use std::net::SocketAddr;
use std::time::Duration;

const FIRST_TIMEOUT: Duration = Duration::from_millis(20);
const MIN_TIMEOUT: Duration = Duration::from_millis(2);
const MAX_TIMEOUT: Duration = Duration::from_millis(250);

/// One timeout is more likely a lost packet than a dead server.
const TRIES_BEFORE_FAILOVER: u32 = 2;

#[derive(Debug)]
pub(super) struct ServerSelector {
    addresses: Vec<SocketAddr>,
    /// The index of the server that answered last.
    preferred: usize,
    /// The smoothed round trip and its deviation, as in RFC 6298.
    round_trip: Option<(Duration, Duration)>,
    timeout: Duration,
}

impl ServerSelector {
    pub fn new(addresses: Vec<SocketAddr>) -> Self {
        Self { addresses, preferred: 0, round_trip: None, timeout: FIRST_TIMEOUT }
    }

    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty()
    }

    /// The server for a request that has gone unanswered `tries` times, and how long to wait.
    pub fn choose(&self, tries: u32) -> Option<(SocketAddr, Duration)> {
        let moves = (tries.saturating_add(1)).saturating_sub(TRIES_BEFORE_FAILOVER) as usize;
        let index = self.preferred.wrapping_add(moves).checked_rem(self.addresses.len())?;
        let timeout = self.timeout * (1 << tries.min(8));
        Some((self.addresses[index], timeout.min(MAX_TIMEOUT)))
    }

    /// Notes the reply to a request that was sent `tries` times, last of all `elapsed` ago.
    pub fn on_reply(&mut self, from: SocketAddr, tries: u32, elapsed: Duration) {
        if let Some(index) = self.addresses.iter().position(|&address| address == from) {
            self.preferred = index;
        }
        // The reply may answer any try, so it measures nothing. Waiting longer lets the next
        // request measure a round trip that has grown (Karn's rule).
        if tries > 1 {
            self.timeout = (self.timeout * 2).min(MAX_TIMEOUT);
            return;
        }
        let sample = elapsed.min(MAX_TIMEOUT);
        let (mean, deviation) =
            self.round_trip.map_or((sample, sample / 2), |(mean, deviation)| {
                ((mean * 7 + sample) / 8, (deviation * 3 + mean.abs_diff(sample)) / 4)
            });
        self.round_trip = Some((mean, deviation));
        self.timeout = (mean + (deviation * 4).max(mean / 2)).clamp(MIN_TIMEOUT, MAX_TIMEOUT);
    }
}
