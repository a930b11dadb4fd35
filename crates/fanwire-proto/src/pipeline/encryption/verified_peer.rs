//! A node that has answered a key handshake: its subkeys, its clock and its replay windows.

use std::net::SocketAddr;
use std::time::Duration;

use super::FRESH_FOR;
use super::replay_window::ReplayWindow;
use super::subkey::Subkey;
use crate::base::keys::Key;
use crate::base::time::Time;
use crate::transport::{PacketSource, Via};
use crate::wire::{Channel, Envelope, Series};

/// Beyond this many, a subkey is derived for each packet.
const MAX_SUBKEYS: usize = 4096;

pub(crate) fn micros(time: Duration) -> u64 {
    time.as_micros() as u64
}

#[derive(Debug)]
struct CachedSubkey {
    series: Series,
    subkey: Subkey,
    /// Used since the last `reclaim`.
    used: bool,
}

#[derive(Debug)]
pub(crate) struct VerifiedPeer {
    pub key_id: u32,
    pub salt: u64,
    /// In order of series.
    subkeys: Vec<CachedSubkey>,
    /// A reading of the peer's clock, and when that reading arrived.
    clock: (u64, Time),
    /// A node's own host hears each of its beacons twice, and needs both addresses. So what comes
    /// through loopback has windows of its own.
    windows: Vec<((Channel, bool), ReplayWindow)>,
    /// When the peer's last fresh control packet came.
    pub heard: Time,
    /// The source of the peer's last unicast control packet.
    pub address: Option<SocketAddr>,
}

impl VerifiedPeer {
    pub fn new(key_id: u32, salt: u64, now: Time) -> Self {
        let (subkeys, windows) = Default::default();
        Self { key_id, salt, subkeys, clock: (0, now), windows, heard: now, address: None }
    }

    #[inline]
    pub fn is_sender_of(&self, envelope: &Envelope) -> bool {
        (self.key_id, self.salt) == (envelope.key_id, envelope.salt)
    }

    /// Calls `apply` with a packet's subkey, which is kept only if that returns true.
    #[inline]
    pub fn with_subkey(
        &mut self,
        key: &Key,
        envelope: &Envelope,
        apply: impl FnOnce(&Subkey) -> bool,
    ) -> bool {
        let place = self.subkeys.binary_search_by_key(&envelope.series, |cached| cached.series);
        if let Some(cached) = place.ok().map(|index| &mut self.subkeys[index])
            && cached.subkey.covers(envelope.number)
        {
            let is_right = apply(&cached.subkey);
            cached.used |= is_right;
            return is_right;
        }
        let cached = CachedSubkey {
            series: envelope.series,
            subkey: Subkey::derive(key, envelope),
            used: true,
        };
        let is_right = apply(&cached.subkey);
        match place {
            Ok(index) if is_right => self.subkeys[index] = cached,
            Err(index) if is_right && self.subkeys.len() < MAX_SUBKEYS => {
                self.subkeys.insert(index, cached);
            }
            _ => {}
        }
        is_right
    }

    pub fn set_clock(&mut self, now: Time, number: u64) {
        self.clock = (number, now);
    }

    /// A lower bound for the peer's clock, unless that clock runs slow.
    fn read_clock(&self, now: Time) -> u64 {
        self.clock.0 + micros(now - self.clock.1)
    }

    pub fn is_fresh(&self, now: Time, number: u64) -> bool {
        number + micros(FRESH_FOR) >= self.read_clock(now)
    }

    /// Takes note of a fresh control packet, and returns false if it is a repeat.
    pub fn admit(&mut self, now: Time, from: PacketSource, channel: Channel, number: u64) -> bool {
        let path = (channel, channel == Channel::Beacon && from.address.ip().is_loopback());
        let index =
            self.windows.iter().position(|(known, _)| *known == path).unwrap_or_else(|| {
                self.windows.push((path, ReplayWindow::new()));
                self.windows.len() - 1
            });
        if !self.windows[index].1.admit(number) {
            return false;
        }
        if number > self.read_clock(now) {
            self.set_clock(now, number);
        }
        if from.via == Via::Unicast {
            self.address = Some(from.address);
        }
        self.heard = now;
        true
    }

    /// Forgets the subkeys of lanes that have gone quiet.
    pub fn reclaim(&mut self) {
        self.subkeys.retain_mut(|cached| std::mem::take(&mut cached.used));
    }
}
