//! The same workloads over bare UDP sockets, as a baseline.
//!
//! Each message is one datagram, with no header, repair or flow control. The nodes only arrange the
//! run: the halves find each other through them, and open and close each round with the usual
//! notes. During a round a half looks at its node once in 50 ms, to see whether the other has left.

pub(crate) mod follow;
mod lead;
mod port;

use std::fmt;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire::Settings;
use fanwire::units::parse_size;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, process};
pub use lead::{ping, send};

/// The most that a node's `mtu = auto` allows.
const USUAL_MTU: usize = 1500;

/// How the datagrams are addressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cast {
    Unicast,
    Multicast,
}

impl fmt::Display for Cast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Cast::Unicast { "raw UDP unicast" } else { "raw UDP multicast" })
    }
}

/// What a node's settings mean for a bare socket. Both halves use the leader's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    groups: Option<Groups>,
    mtu: Option<usize>,
    ttl: u8,
    batching: String,
    receive_buffer: Option<usize>,
}

/// One for each direction, so that a host is not handed its own datagrams.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Groups {
    outward: Ipv4Addr,
    back: Ipv4Addr,
}

/// What a follower needs to take part.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Route {
    pub setup: Setup,
    leader: SocketAddrV4,
}

impl Setup {
    /// `transport = auto` means multicast, unless a `peer` suggests that the network has none.
    pub fn new(settings: &Settings) -> Result<Setup> {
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
            "auto" | "multicast" => Groups::draw(&get("groups")?, process::run_id()?),
            other => return Err(Error::RawTransport(other.into())),
        };
        Ok(Setup {
            groups,
            mtu: get("mtu")?.parse().ok(),
            ttl: get("ttl")?.parse().unwrap_or(1),
            batching: get("batching")?,
            receive_buffer: parse_size(&get("receive-buffer")?).ok().map(|bytes| bytes as usize),
        })
    }

    pub fn cast(&self) -> Cast {
        if self.groups.is_some() { Cast::Multicast } else { Cast::Unicast }
    }
}

impl Groups {
    /// From a block such as `239.192.0.0/14`. They avoid its first address, which has the beacons,
    /// and each other, as far as the block allows.
    fn draw(block: &str, random: u32) -> Option<Groups> {
        let (base, prefix) = block.split_once('/').unwrap_or((block, "32"));
        let base = base.parse::<Ipv4Addr>().ok()?.to_bits();
        let others = u32::MAX.checked_shr(prefix.parse().ok()?).unwrap_or(0);
        let nth =
            |nth: u32| Ipv4Addr::from_bits(base + nth.checked_rem(others).map_or(0, |n| n + 1));
        Some(Groups { outward: nth(random / 2), back: nth(random / 2 + 1) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_stay_inside_the_block() {
        let last_bytes = |block, random| {
            let Groups { outward, back } = Groups::draw(block, random).unwrap();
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
        let setup = Setup::new(&Settings::new()).unwrap();
        assert_eq!((setup.cast(), setup.mtu, setup.ttl), (Cast::Multicast, None, 16));
        assert_eq!((setup.batching.as_str(), setup.receive_buffer), ("offload", Some(4 << 20)));
        let seeded = Settings::new().peer("127.0.0.1:1").set("mtu", 9000).unwrap();
        let setup = Setup::new(&seeded).unwrap();
        assert_eq!((setup.cast(), setup.mtu), (Cast::Unicast, Some(9000)));
    }
}
