//! The anti-amplification limit, after RFC 9000, section 8. Anyone can forge a source address or
//! name a third party, so an address that has not been validated is sent little more than was
//! received from it (wire format, "Address validation").

use std::collections::BTreeMap;
use std::net::SocketAddr;

use crate::base::limits::{LISTING_HEADER, MAX_PEERS};
use crate::base::mac::keyed_hash;
use crate::wire::{ListKind, Listing, Query};

/// The bytes that each byte received pays for.
const FACTOR: usize = 4;
/// Enough to ask a silent node for beacons throughout `node-timeout`.
const MAX_CREDIT: usize = 16 << 10;
/// Addresses that are not validated may fill only half of this, and so cannot crowd out the rest.
const MAX_ADDRESSES: usize = 8 * MAX_PEERS;
/// The shortest query that is answered.
const VALIDATION_QUERY: usize = LISTING_HEADER;

#[derive(Debug, Default)]
struct AddressCredit {
    bytes: usize,
    is_validated: bool,
    /// Used since the last `reclaim`.
    used: bool,
}

#[derive(Debug)]
pub(crate) struct AmplificationLimit {
    secret: u64,
    credits: BTreeMap<SocketAddr, AddressCredit>,
    /// Keyed by their tokens, as an answer may come from another of the node's addresses.
    validations: BTreeMap<u64, SocketAddr>,
}

impl AmplificationLimit {
    pub fn new(secret: u64) -> Self {
        Self { secret, credits: BTreeMap::new(), validations: BTreeMap::new() }
    }

    fn entry(&mut self, address: SocketAddr, most: usize) -> Option<&mut AddressCredit> {
        let has_room = self.credits.len() < most || self.credits.contains_key(&address);
        let credit = has_room.then(|| self.credits.entry(address).or_default())?;
        credit.used = true;
        Some(credit)
    }

    /// This many bytes have come from the address, or have named it.
    pub fn credit(&mut self, address: SocketAddr, received: usize) {
        if let Some(credit) = self.entry(address, MAX_ADDRESSES / 2) {
            credit.bytes = (credit.bytes + FACTOR * received).min(MAX_CREDIT);
        }
    }

    /// The address has echoed a secret that went to it alone, or the settings name it.
    pub fn trust(&mut self, address: SocketAddr) {
        self.entry(address, MAX_ADDRESSES)
            .into_iter()
            .for_each(|credit| credit.is_validated = true);
    }

    pub fn is_validated(&self, address: SocketAddr) -> bool {
        self.credits.get(&address).is_some_and(|credit| credit.is_validated)
    }

    /// Returns whether this many bytes may be sent. Enough is kept back for a validation query, as
    /// an address that nothing comes from would otherwise never get one.
    pub fn spend(&mut self, address: SocketAddr, bytes: usize) -> bool {
        self.spend_keeping(address, bytes, VALIDATION_QUERY)
    }

    fn spend_keeping(&mut self, address: SocketAddr, bytes: usize, kept: usize) -> bool {
        let Some(credit) = self.credits.get_mut(&address) else { return false };
        credit.used |= credit.is_validated;
        let left = credit.bytes.checked_sub(bytes).filter(|&left| left >= kept);
        credit.is_validated || left.map(|left| credit.bytes = left).is_some()
    }

    /// A query whose answer validates the address, if that much may still be sent. Its token is a
    /// secret index beyond any list, which the answer repeats.
    pub fn begin_validation(&mut self, address: SocketAddr) -> Option<Query> {
        self.spend_keeping(address, VALIDATION_QUERY, 0).then(|| {
            let from = keyed_hash(self.secret, ("address", address)) >> 3 | 1 << 61;
            self.validations.insert(from, address);
            Query { list: ListKind::Topics, from, size: VALIDATION_QUERY }
        })
    }

    /// Returns the address that the listing validates, if it answers such a query.
    pub fn end_validation(&mut self, listing: &Listing<'_>) -> Option<SocketAddr> {
        self.validations.remove(&listing.from).inspect(|&address| self.trust(address))
    }

    /// Forgets the addresses that have been of no use since the last call, apart from `kept`.
    pub fn reclaim(&mut self, kept: impl Iterator<Item = SocketAddr>) {
        for address in kept {
            self.credits.entry(address).and_modify(|credit| credit.used = true);
        }
        self.credits.retain(|_, credit| std::mem::take(&mut credit.used));
        self.validations.retain(|_, address| self.credits.contains_key(address));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_that_has_spent_its_credit_can_still_be_validated() {
        let address = SocketAddr::from(([10, 0, 0, 1], 7700));
        for len in 40..120 {
            let mut limit = AmplificationLimit::new(1);
            limit.credit(address, 100);
            let sent = (0..).take_while(|_| limit.spend(address, len)).count();
            assert!(sent * len + VALIDATION_QUERY <= FACTOR * 100);
            assert!(limit.begin_validation(address).is_some());
        }
    }
}
