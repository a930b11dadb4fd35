//! What the host is meant to do, which its checks are measured against.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use fanwire::units::{parse_duration, parse_size};
use fanwire::{SettingError, Settings};
use fanwire_proto::{GroupRange, Keys};

pub(crate) const ETHERNET_MTU: u32 = 1500;

/// The settings of the nodes that will run on the host, and their load.
#[derive(Clone, Debug)]
pub struct Setup {
    pub interface: Option<String>,
    pub domain: u32,
    /// The ids of the keys that are accepted. The first key encrypts.
    pub key_ids: Vec<u32>,
    /// What is wrong with the permissions of a key file.
    pub key_exposure: Option<String>,
    /// The setting `port`, or 0 if none was given.
    pub port: u16,
    pub groups: GroupRange,
    pub beacon_port: u16,
    pub data_port: u16,
    pub ttl: u8,
    pub mtu: Option<u32>,
    pub receive_buffer: u64,
    pub max_delay: Option<Duration>,
    /// The bits a second that must be received without loss.
    pub rate: Option<u64>,
    /// The longest that the receiver may go without reading.
    pub pause: Duration,
}

impl Setup {
    pub fn new(
        settings: &Settings,
        rate: Option<u64>,
        pause: Duration,
    ) -> Result<Self, SettingError> {
        let text = |name| settings.get(name).map(Option::unwrap_or_default);
        let groups = text("groups")?;
        let groups = groups.split_once('/').and_then(|(base, prefix)| {
            GroupRange::new(base.parse::<Ipv4Addr>().ok()?, prefix.parse().ok()?).ok()
        });
        let (keys, exposures) = settings.read_keys()?;
        // The settings have checked each value; what does not parse here is absent.
        Ok(Self {
            interface: settings.get("interface")?,
            domain: text("domain")?.parse().unwrap_or_default(),
            key_ids: keys.iter().flat_map(Keys::ids).collect(),
            key_exposure: exposures.first().map(ToString::to_string),
            port: text("port")?.parse().unwrap_or_default(),
            groups: groups.unwrap_or_default(),
            beacon_port: text("beacon-port")?.parse().unwrap_or_default(),
            data_port: text("data-port")?.parse().unwrap_or_default(),
            ttl: text("ttl")?.parse().unwrap_or_default(),
            mtu: text("mtu")?.parse().ok(),
            receive_buffer: parse_size(&text("receive-buffer")?).unwrap_or_default(),
            max_delay: parse_duration(&text("max-delay")?).ok(),
            rate,
            pause,
        })
    }

    pub(crate) fn beacons(&self) -> SocketAddrV4 {
        SocketAddrV4::new(self.groups.beacon(), self.beacon_port)
    }

    /// The largest IP packet that a node sends on an interface with this MTU.
    pub(crate) fn packet_size(&self, interface_mtu: u32) -> u32 {
        self.mtu.unwrap_or(ETHERNET_MTU.min(interface_mtu))
    }
}

#[cfg(test)]
impl Default for Setup {
    fn default() -> Self {
        Self::new(&Settings::new(), None, Duration::from_millis(50)).unwrap()
    }
}
