//! What a node may send to an address that it has only heard of. Anyone can forge a source or name
//! a third party, so such an address gets little more than was received (wire format, "Allowances").

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::base::limits::{LISTING_HEADER, MAX_PEERS};
use crate::base::mac::keyed_hash;
use crate::wire::{ListKind, Listing, Query};

/// The bytes that each byte received pays for.
const FACTOR: usize = 4;
/// Enough to ask after a node throughout its time-out.
const MOST_SAVED: usize = 16 << 10;
/// Hearsay may fill half of the table, so that it cannot crowd out a handshake.
const MAX_ADDRESSES: usize = 8 * MAX_PEERS;
/// The shortest query that is answered.
const TRIAL: usize = LISTING_HEADER;

#[derive(Debug, Default)]
struct Account {
    bytes: usize,
    is_proven: bool,
    /// Since the last tidying.
    used: bool,
}

#[derive(Debug)]
pub(crate) struct AmplificationLimit {
    secret: u64,
    accounts: BTreeMap<SocketAddr, Account>,
    /// By their secret, as an answer may come from another of the node's addresses.
    trials: BTreeMap<u64, SocketAddr>,
}

impl AmplificationLimit {
    pub fn new(secret: u64) -> Self {
        Self { secret, accounts: BTreeMap::new(), trials: BTreeMap::new() }
    }

    fn open(&mut self, address: SocketAddr, most: usize) -> Option<&mut Account> {
        let has_room = self.accounts.len() < most || self.accounts.contains_key(&address);
        let account = has_room.then(|| self.accounts.entry(address).or_default())?;
        account.used = true;
        Some(account)
    }

    /// This many bytes have come from the address, or have named it.
    pub fn credit(&mut self, address: SocketAddr, received: usize) {
        if let Some(account) = self.open(address, MAX_ADDRESSES / 2) {
            account.bytes = (account.bytes + FACTOR * received).min(MOST_SAVED);
        }
    }

    /// The address has echoed a secret that went to it alone, or the settings name it.
    pub fn trust(&mut self, address: SocketAddr) {
        self.open(address, MAX_ADDRESSES).into_iter().for_each(|account| account.is_proven = true);
    }

    /// Returns whether this many bytes may be sent.
    pub fn spend(&mut self, address: SocketAddr, bytes: usize) -> bool {
        let Some(account) = self.accounts.get_mut(&address) else { return false };
        account.used |= account.is_proven;
        account.is_proven || account.bytes.checked_sub(bytes).map(|b| account.bytes = b).is_some()
    }

    /// A query whose answer proves the address, if that much may still be sent. It asks from a
    /// secret index beyond any list, which the answer repeats.
    pub fn begin_validation(&mut self, address: SocketAddr) -> Option<Query> {
        self.spend(address, TRIAL).then(|| {
            let from = keyed_hash(self.secret, ("trial", address)) >> 3 | 1 << 61;
            self.trials.insert(from, address);
            Query { list: ListKind::Topics, from, size: TRIAL }
        })
    }

    /// Returns the address that the listing proves, if it answers a trial.
    pub fn end_validation(&mut self, listing: &Listing<'_>) -> Option<SocketAddr> {
        self.trials.remove(&listing.from).inspect(|&address| self.trust(address))
    }

    /// Forgets the addresses that have been of no use since the last call, apart from those kept.
    pub fn reclaim(&mut self, kept: impl Iterator<Item = SocketAddr>) {
        for address in kept {
            self.accounts.entry(address).and_modify(|account| account.used = true);
        }
        self.accounts.retain(|_, account| std::mem::take(&mut account.used));
        self.trials.retain(|_, address| self.accounts.contains_key(address));
    }
}
