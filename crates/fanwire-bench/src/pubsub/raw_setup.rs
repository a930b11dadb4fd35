//! The socket settings and addresses of a run over raw UDP, which the client sends to its servers.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire::Settings;
use fanwire::units::parse_size;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, process};

/// How the datagrams are addressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CastMode {
    Unicast,
    Multicast,
}

impl fmt::Display for CastMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == CastMode::Unicast {
            "raw UDP unicast"
        } else {
            "raw UDP multicast"
        })
    }
}

/// What a node's settings mean for a bare socket. The servers use the client's settings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RawSetup {
    pub(super) groups: Option<RawGroups>,
    pub(super) mtu: Option<usize>,
    pub(super) ttl: u8,
    pub(super) batching: String,
    pub(super) receive_buffer: Option<usize>,
}

/// A multicast group for each direction, so that a host is not handed its own datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RawGroups {
    pub(super) outward: Ipv4Addr,
    pub(super) back: Ipv4Addr,
}

/// What a server needs to take part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RawRoute {
    pub setup: RawSetup,
    pub(super) client: SocketAddrV4,
}

impl RawSetup {
    /// `transport = auto` means multicast, unless a `peer` suggests that the network has none.
    pub fn new(settings: &Settings) -> Result<RawSetup> {
        let get = |name| match settings.get(name) {
            Ok(value) => Ok(value.unwrap_or_default()),
            Err(error) => Err(Error::Node(error.into())),
        };
        if get("inject-loss")?.trim_end_matches('%').parse().is_ok_and(|loss: f64| loss > 0.0) {
            return Err(Error::RawInjectedLoss);
        }
        let groups = match get("transport")?.as_str() {
            "unicast" => None,
            "auto" if !get("peer")?.is_empty() => None,
            "auto" | "multicast" => RawGroups::draw(&get("groups")?, process::run_id()?),
            other => return Err(Error::RawTransport(other.into())),
        };
        Ok(RawSetup {
            groups,
            mtu: get("mtu")?.parse().ok(),
            ttl: get("ttl")?.parse().unwrap_or(1),
            batching: get("batching")?,
            receive_buffer: parse_size(&get("receive-buffer")?).ok().map(|bytes| bytes as usize),
        })
    }

    pub fn cast(&self) -> CastMode {
        if self.groups.is_some() { CastMode::Multicast } else { CastMode::Unicast }
    }
}

impl RawGroups {
    /// Picks the groups from a block such as `239.192.0.0/14`. As far as the block allows, they
    /// differ from each other and from its first address, which has the beacons.
    fn draw(block: &str, random: u32) -> Option<RawGroups> {
        let (base, prefix) = block.split_once('/').unwrap_or((block, "32"));
        let base = base.parse::<Ipv4Addr>().ok()?.to_bits();
        let others = u32::MAX.checked_shr(prefix.parse().ok()?).unwrap_or(0);
        let nth =
            |nth: u32| Ipv4Addr::from_bits(base + nth.checked_rem(others).map_or(0, |n| n + 1));
        Some(RawGroups { outward: nth(random / 2), back: nth(random / 2 + 1) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_stay_inside_the_block() {
        let last_bytes = |block, random| {
            let RawGroups { outward, back } = RawGroups::draw(block, random).unwrap();
            assert_eq!(
                (&outward.octets()[..3], &back.octets()[..3]),
                (&[239, 1, 2][..], &[239, 1, 2][..])
            );
            (outward.octets()[3], back.octets()[3])
        };
        assert_eq!(last_bytes("239.1.2.0/30", 4), (3, 1));
        assert_eq!(last_bytes("239.1.2.7", u32::MAX), (7, 7));
    }

    #[test]
    fn the_settings_of_a_node_carry_over() {
        let setup = RawSetup::new(&Settings::new()).unwrap();
        assert_eq!((setup.cast(), setup.mtu, setup.ttl), (CastMode::Multicast, None, 16));
        assert_eq!((setup.batching.as_str(), setup.receive_buffer), ("offload", Some(4 << 20)));
        let seeded = Settings::new().peer("127.0.0.1:1").set("mtu", 9000).unwrap();
        let setup = RawSetup::new(&seeded).unwrap();
        assert_eq!((setup.cast(), setup.mtu), (CastMode::Unicast, Some(9000)));
    }
}
