//! Multicast addresses: flooding, shared Ethernet addresses and scope, and safe ones to take.

use std::fmt;
use std::net::Ipv4Addr;
use std::str::FromStr;

use fanwire_proto::GroupRange;

use crate::Check;
use crate::check::Fix;
use crate::check::{Measurements, Rule};

/// Only the low 23 bits of a group reach its Ethernet address.
const ETHERNET_ADDRESSES: u32 = 1 << 23;

/// The most groups that can be proposed: all of the organisation-local scope.
pub const MOST_PROPOSED: u32 = 1 << 18;

const FLOODING: Rule = Rule {
    id: "group-flooding",
    why: "Switches send the Ethernet addresses of 224.0.0.0/24 to every port, whoever has joined, \
          and some do so for 224.0.1.0/24. Every x.0.0.y and x.128.0.y has one of them.",
};
const OVERLAP: Rule = Rule {
    id: "group-overlap",
    why: "32 groups share each Ethernet address. A host that joins one of them is sent them all, \
          and spends bandwidth and CPU on throwing the others away.",
};
const SCOPE: Rule = Rule {
    id: "group-scope",
    why: "Only 239.0.0.0/8 is for private use. Elsewhere a group may be someone else's, and a \
          border router will not hold it in.",
};

/// The first block that holds an address gives its scope, and whether it suits private use.
const SCOPES: [([u8; 4], u8, &str, bool); 9] = [
    ([239, 255, 255, 0], 24, "kept for discovery protocols such as SSDP", false),
    ([239, 252, 0, 0], 14, "site-local", true),
    ([239, 192, 0, 0], 14, "organisation-local", true),
    ([239, 0, 0, 0], 8, "administratively scoped", true),
    ([224, 0, 0, 0], 24, "link-local, and never routed", false),
    ([232, 0, 0, 0], 8, "source-specific, where routers ignore a join with no source", false),
    ([233, 252, 0, 0], 14, "assigned by IANA", false),
    ([233, 0, 0, 0], 8, "GLOP, for the owner of the AS number in its middle bytes", false),
    ([224, 0, 0, 0], 4, "assigned or reserved by IANA", false),
];

/// A multicast address, or a block of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    first: u32,
    prefix: u8,
}

impl Block {
    fn new(first: impl Into<Ipv4Addr>, prefix: u8) -> Self {
        Self { first: first.into().to_bits(), prefix }
    }

    fn size(self) -> u32 {
        1 << (32 - self.prefix)
    }

    fn contains(self, other: Self) -> bool {
        self.prefix <= other.prefix && (self.first ^ other.first) < self.size()
    }

    /// The Ethernet addresses that the block takes, as a block of their low bits.
    fn on_ethernet(self) -> Self {
        Self { first: self.first % ETHERNET_ADDRESSES, prefix: self.prefix.max(9) }
    }

    fn shares_ethernet_with(self, other: Self) -> bool {
        let (ours, theirs) = (self.on_ethernet(), other.on_ethernet());
        ours.contains(theirs) || theirs.contains(ours)
    }

    pub fn addresses(self) -> impl Iterator<Item = Ipv4Addr> {
        (self.first..=self.first + (self.size() - 1)).map(Ipv4Addr::from)
    }

    /// The Ethernet address of the block's first group.
    fn ethernet_address(self) -> String {
        let [_, a, b, c] = self.on_ethernet().first.to_be_bytes();
        format!("01:00:5e:{a:02x}:{b:02x}:{c:02x}")
    }
}

impl FromStr for Block {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (address, prefix) = text.trim().split_once('/').unwrap_or((text.trim(), "32"));
        // Feeds are listed with their ports, which make no difference here.
        let with_port = address.split_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
        let address = with_port.map_or(address, |(address, _)| address);
        let (Ok(address), Ok(prefix)) = (address.parse::<Ipv4Addr>(), prefix.parse()) else {
            return Err(
                "write an IPv4 group or block, such as 239.192.1.1 or 239.192.1.0/24".into()
            );
        };
        match GroupRange::new(address, prefix) {
            Ok(_) | Err(fanwire_proto::GroupRangeError::Flooded) => Ok(Self::new(address, prefix)),
            Err(error) => Err(error.to_string()),
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = Ipv4Addr::from(self.first);
        if self.prefix == 32 { write!(f, "{first}") } else { write!(f, "{first}/{}", self.prefix) }
    }
}

/// The first safe block of at least `count` groups that shares no Ethernet address with `taken`.
pub fn propose(count: u32, taken: &[Block]) -> Option<Block> {
    let size = count.checked_next_power_of_two().filter(|size| *size <= MOST_PROPOSED)?;
    let scope = GroupRange::default().beacon().to_bits();
    let prefix = 32 - size.ilog2() as u8;
    // The first block holds the beacon group of nodes that use the default.
    let starts = (scope..scope + MOST_PROPOSED).step_by(size.max(256) as usize);
    (starts.clone().skip(1).chain(starts.take(1)))
        .map(|first| Block { first, prefix })
        .find(|block| !taken.iter().any(|other| block.shares_ethernet_with(*other)))
}

/// Checks groups that will be used on one network.
pub fn evaluate(blocks: &[Block]) -> Vec<Check> {
    let mut taken = blocks.to_vec();
    let mut checks = Vec::new();
    for &block in blocks {
        let instead = propose(block.size().min(MOST_PROPOSED), &taken);
        let fix = match instead {
            Some(instead) => Fix::new().comment(format_args!("Use {instead} in place of {block}.")),
            None => Fix::new().comment("Use a smaller block within 239.192.0.0/14."),
        };
        let found = [flooding(block, &fix), overlap(block, blocks, &fix), scope(block, &fix)];
        taken.extend(instead.filter(|_| found.iter().any(|check| check.fix.is_some())));
        let measurements =
            Measurements::Group { group: block.to_string(), ethernet: block.ethernet_address() };
        checks.extend(found.map(|check| check.with(measurements.clone())));
    }
    checks
}

fn flooding(block: Block, fix: &Fix) -> Check {
    let range = GroupRange::new(block.first.into(), block.prefix);
    let flooded = range.map_or(block.size(), |range| range.beacon().to_bits() - block.first);
    let ethernet = block.ethernet_address();
    if flooded == 0 {
        FLOODING.ok(0, format_args!("{block} goes only to the ports that have joined it"))
    } else if flooded == block.size() {
        let measured = format_args!("{block} is flooded: its Ethernet address is {ethernet}");
        FLOODING.fail(flooded, measured, fix.clone())
    } else {
        let measured =
            format_args!("the first {flooded} groups of {block} are flooded; Fanwire skips them");
        FLOODING.warn(flooded, measured, fix.clone())
    }
}

fn overlap(block: Block, all: &[Block], fix: &Fix) -> Check {
    let is_alias = |other: &&Block| {
        block.shares_ethernet_with(**other) && !block.contains(**other) && !other.contains(block)
    };
    let mut aliases: Vec<_> = all.iter().filter(is_alias).map(Block::to_string).collect();
    aliases.extend((block.size() > ETHERNET_ADDRESSES).then(|| "itself".into()));
    let ethernet = block.ethernet_address();
    if aliases.is_empty() {
        let measured = format_args!("{block} is at {ethernet}, which no other given group shares");
        return OVERLAP.ok(0, measured);
    }
    let measured = format!("{block} shares Ethernet addresses with {}", aliases.join(", "));
    OVERLAP.fail(aliases.len(), measured, fix.clone())
}

fn scope(block: Block, fix: &Fix) -> Check {
    let holds = |scope: &&([u8; 4], u8, _, _)| Block::new(scope.0, scope.1).contains(block);
    let &(_, _, name, is_private) = SCOPES.iter().find(holds).unwrap_or(&SCOPES[8]);
    let measured = format!("{block} is {name}");
    if is_private { SCOPE.ok(name, measured) } else { SCOPE.warn(name, measured, fix.clone()) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status::{self, Fail, Ok, Warn};
    use proptest::prelude::*;

    /// The statuses of flooding, overlap and scope for the first of `groups`.
    fn statuses(groups: &[&str]) -> [Status; 3] {
        let checks = evaluate(&groups.iter().map(|text| text.parse().unwrap()).collect::<Vec<_>>());
        [0, 1, 2].map(|index| checks[index].status)
    }

    #[test]
    fn the_link_local_block_and_its_aliases_are_flooded() {
        assert_eq!(statuses(&["224.0.0.5"]), [Fail, Ok, Warn]);
        for alias in ["239.0.0.1", "239.128.0.200", "239.128.0.0/24"] {
            assert_eq!(statuses(&[alias]), [Fail, Ok, Ok]);
        }
        assert_eq!(statuses(&["239.192.0.1"]), [Ok; 3]);
    }

    #[test]
    fn groups_that_differ_only_in_five_high_bits_overlap() {
        assert_eq!(statuses(&["239.128.0.1", "239.0.0.1"])[1], Fail);
        assert_eq!(statuses(&["239.192.0.0/14", "225.64.1.1:5000"])[1], Fail);
        assert_eq!(statuses(&["239.1.1.1:1", "239.1.1.1:2", "239.1.1.2"])[1], Ok);
        assert_eq!(statuses(&["239.0.0.0/9"]), [Warn, Ok, Ok]);
        assert_eq!(statuses(&["239.0.0.0/8"])[1], Fail);
    }

    #[test]
    fn only_the_administrative_scopes_are_private() {
        let scopes = ["239.255.1.1", "239.255.255.250", "232.1.1.1", "233.1.1.1", "230.1.1.1"];
        assert_eq!(scopes.map(|group| statuses(&[group])[2]), [Ok, Warn, Warn, Warn, Warn]);
    }

    proptest! {
        #[test]
        fn a_proposal_passes_every_check_beside_the_groups_in_use(
            count in 1u32..5000, taken in prop::collection::vec(0u32..20_000, 0..8),
        ) {
            let alias = Ipv4Addr::new(225, 64, 0, 0).to_bits();
            let mut blocks: Vec<_> = taken.iter().map(|n| Block::new(alias + n, 32)).collect();
            blocks.insert(0, propose(count, &blocks).unwrap());
            prop_assert!(blocks[0].size() >= count);
            prop_assert!(evaluate(&blocks)[..3].iter().all(|check| check.status == Ok));
        }
    }
}
