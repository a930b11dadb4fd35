//! Multicast addresses that are safe to use on a switched network.

use std::fmt;
use std::net::Ipv4Addr;

/// Only the low 23 bits of a group reach its Ethernet address.
const ETHERNET_BITS: u8 = 23;

/// Groups whose low 23 bits fall below this share an Ethernet address with 224.0.0.0/23, the
/// control blocks, which switches flood to every port.
const FLOODED_BELOW: u32 = 512;

/// The block of multicast addresses that a node draws from. Its first safe address carries
/// beacons, and lanes are spread over the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupRange {
    base: Ipv4Addr,
    prefix: u8,
    first_safe: u32,
    safe_count: u32,
}

/// Why a block cannot serve as a [`GroupRange`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GroupRangeError {
    #[error("it is not within 224.0.0.0/4; choose a block such as 239.192.0.0/14")]
    NotMulticast,
    #[error("the address has bits set beyond its prefix; write {0}/{1}")]
    HostBits(Ipv4Addr, u8),
    #[error(
        "switches flood these addresses to every port, as they share Ethernet addresses with \
         224.0.0.0/23; choose a block such as 239.192.1.0/24"
    )]
    Flooded,
}

impl GroupRange {
    /// The block `base/prefix`, less the addresses that are flooded or that share an Ethernet
    /// address with an earlier one.
    pub fn new(base: Ipv4Addr, prefix: u8) -> Result<Self, GroupRangeError> {
        if !base.is_multicast() || !(4..=32).contains(&prefix) {
            return Err(GroupRangeError::NotMulticast);
        }
        let host_bits = 32 - prefix;
        let start = base.to_bits() >> host_bits << host_bits;
        if start != base.to_bits() {
            return Err(GroupRangeError::HostBits(start.into(), prefix));
        }
        let size = 1u32 << host_bits.min(ETHERNET_BITS);
        let flooded = FLOODED_BELOW.saturating_sub(start % (1 << ETHERNET_BITS));
        if flooded >= size {
            return Err(GroupRangeError::Flooded);
        }
        Ok(Self { base, prefix, first_safe: start + flooded, safe_count: size - flooded })
    }

    /// The group that every node of this range, whatever its domain, beacons on.
    pub fn beacon(&self) -> Ipv4Addr {
        self.first_safe.into()
    }

    /// The group for a lane. Two lanes may draw the same one: headers tell them apart.
    pub fn lane(&self, draw: u64) -> Ipv4Addr {
        match draw.checked_rem(u64::from(self.safe_count - 1)) {
            Some(offset) => (self.first_safe + 1 + offset as u32).into(),
            None => self.beacon(),
        }
    }
}

impl Default for GroupRange {
    /// The organisation-local scope of RFC 2365.
    fn default() -> Self {
        let base = Ipv4Addr::new(239, 192, 0, 0);
        Self { base, prefix: 14, first_safe: base.to_bits(), safe_count: 1 << 18 }
    }
}

impl fmt::Display for GroupRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.base, self.prefix)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn range(base: &str, prefix: u8) -> Result<GroupRange, GroupRangeError> {
        GroupRange::new(base.parse().unwrap(), prefix)
    }

    #[test]
    fn the_default_is_the_organisation_local_scope() {
        assert_eq!(range("239.192.0.0", 14), Ok(GroupRange::default()));
    }

    #[test]
    fn unusable_blocks_are_refused() {
        assert_eq!(range("10.0.0.0", 8), Err(GroupRangeError::NotMulticast));
        assert_eq!(range("224.0.0.0", 24), Err(GroupRangeError::Flooded));
        assert_eq!(range("239.128.0.0", 24), Err(GroupRangeError::Flooded));
        assert!(matches!(range("239.1.2.3", 24), Err(GroupRangeError::HostBits(..))));
    }

    #[test]
    fn a_single_address_carries_everything() {
        let one = range("239.1.2.3", 32).unwrap();
        assert_eq!(one.lane(7), one.beacon());
    }

    proptest! {
        #[test]
        fn lanes_stay_in_the_block_and_share_no_ethernet_address(
            bits: u32, prefix in 4u8..=31, a: u64, b: u64,
        ) {
            let mask = u32::MAX << (32 - prefix);
            let base = (0xE000_0000 | bits >> 4) & mask;
            let Ok(range) = GroupRange::new(base.into(), prefix) else { return Ok(()) };
            let ethernet = |group: Ipv4Addr| group.to_bits() & 0x7F_FFFF;
            let (a, b) = (range.lane(a), range.lane(b));
            prop_assert_eq!(a.to_bits() & mask, base);
            prop_assert!(ethernet(a) >= FLOODED_BELOW);
            prop_assert_ne!(ethernet(a), ethernet(range.beacon()));
            prop_assert_eq!(a == b, ethernet(a) == ethernet(b));
        }
    }
}
