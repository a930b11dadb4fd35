//! The flags of both `mold` commands, and the settings that they share with a node.

use std::net::{SocketAddr, SocketAddrV4};
use std::path::PathBuf;

use fanwire::Settings;
use fanwire::units::{UnitError, parse_count, parse_size};
use fanwire_mold::{Batching, Feed};

use crate::common::Failure;
use crate::common::node::{SETTINGS_HEADING, set_from_flag};

#[derive(Debug, clap::Args)]
pub struct NetworkArgs {
    /// The multicast group and port, such as 239.1.2.3:26400; give it twice for feeds A and B
    #[arg(long, required = true, value_name = "GROUP:PORT", value_parser = parse_group)]
    group: Vec<SocketAddrV4>,
    /// The network of feed B, if it is not that of feed A
    #[arg(long, value_name = "NAME|IP|CIDR")]
    redundant_interface: Option<String>,
    /// Read settings from this TOML file, in place of FANWIRE_CONFIG
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// On exit, write the counters to this file as JSON
    #[arg(long, value_name = "FILE")]
    pub stats: Option<PathBuf>,
    /// The network to use; with none, nothing leaves this host
    #[arg(long, value_name = "NAME|IP|CIDR", help_heading = SETTINGS_HEADING)]
    interface: Option<String>,
    /// The largest IP packet to publish; auto is the route's MTU, at most 1500 [default: auto]
    #[arg(long, value_name = "N", help_heading = SETTINGS_HEADING)]
    mtu: Option<String>,
    /// The time to live of published packets; 1 keeps them within the subnet [default: 16]
    #[arg(long, value_name = "N", help_heading = SETTINGS_HEADING)]
    ttl: Option<String>,
    /// The most to hold in messages, for requests or behind gaps [default: 512MiB]
    #[arg(long, value_name = "SIZE", help_heading = SETTINGS_HEADING)]
    memory: Option<String>,
    /// The socket buffer to ask for; the kernel caps it at net.core.rmem_max [default: 4MiB]
    #[arg(long, value_name = "SIZE", help_heading = SETTINGS_HEADING)]
    receive_buffer: Option<String>,
    /// The most that the socket path may batch [default: offload]
    #[arg(long, value_name = "offload|mmsg|none", help_heading = SETTINGS_HEADING)]
    batching: Option<String>,
    /// Serve Prometheus metrics at /metrics
    #[arg(long, value_name = "ADDR:PORT", help_heading = SETTINGS_HEADING)]
    metrics: Option<String>,
    /// Known only so that it is refused with the reason.
    #[arg(long, hide = true)]
    key_file: Option<String>,
}

fn parse_group(text: &str) -> Result<SocketAddrV4, &'static str> {
    text.parse().map_err(|_| "give an IPv4 multicast address and a port, such as 239.1.2.3:26400")
}

/// Settings that have been checked as a node's are.
pub struct MoldSettings {
    settings: Settings,
    groups: Vec<SocketAddrV4>,
}

impl NetworkArgs {
    /// Loads the file, then the variables, then these flags and the command's `own`.
    pub fn load(&self, own: &[(&str, &Option<String>)]) -> Result<MoldSettings, Failure> {
        if self.group.len() > 2 {
            return Err(Failure::usage(
                "a session has at most two feeds; give --group once or twice",
            ));
        }
        let shared = [
            ("interface", &self.interface),
            ("redundant-interface", &self.redundant_interface),
            ("mtu", &self.mtu),
            ("ttl", &self.ttl),
            ("memory", &self.memory),
            ("receive-buffer", &self.receive_buffer),
            ("batching", &self.batching),
            ("metrics", &self.metrics),
            ("key-file", &self.key_file),
        ];
        let mut settings = Settings::load(self.config.as_deref())?;
        for (name, value) in shared.iter().chain(own) {
            let Some(value) = value else { continue };
            settings = set_from_flag(settings, name, value)?;
        }
        if settings.get("key-file")?.is_some() {
            return Err(Failure::usage(
                "key-file is set, but MoldUDP64 has no encryption; to use it in the clear, give \
                 --key-file none, or else use `fanwire pub` and `fanwire sub`",
            ));
        }
        Ok(MoldSettings { settings, groups: self.group.clone() })
    }
}

impl MoldSettings {
    /// A setting's value; `None` for such words as `auto` and `never`.
    pub fn get<T>(&self, name: &str, parse: fn(&str) -> Result<T, UnitError>) -> Option<T> {
        parse(&self.text(name)?).ok()
    }

    pub fn size(&self, name: &str) -> Option<usize> {
        self.get(name, parse_size).and_then(|bytes| bytes.try_into().ok())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.settings.get(name).ok().flatten()
    }

    pub fn metrics(&self) -> Option<SocketAddr> {
        self.text("metrics")?.parse().ok()
    }

    pub fn is_host_only(&self) -> bool {
        self.text("interface").is_none()
    }

    pub fn feed_a(&self) -> Feed {
        self.feed(self.groups[0], self.text("interface"))
    }

    pub fn feed_b(&self) -> Option<Feed> {
        match (self.groups.get(1), self.text("redundant-interface")) {
            (None, None) => None,
            (group, interface) => Some(self.feed(
                *group.unwrap_or(&self.groups[0]),
                interface.or_else(|| self.text("interface")),
            )),
        }
    }

    fn feed(&self, group: SocketAddrV4, interface: Option<String>) -> Feed {
        let batching = match self.text("batching").as_deref() {
            Some("mmsg") => Batching::Mmsg,
            Some("none") => Batching::None,
            _ => Batching::Offload,
        };
        let number = |name| self.get(name, parse_count);
        Feed::new(group)
            .batching(batching)
            .with(interface, Feed::interface)
            .with(number("ttl").and_then(|ttl| ttl.try_into().ok()), Feed::ttl)
            .with(number("mtu").and_then(|mtu| mtu.try_into().ok()), Feed::mtu)
            .with(self.size("receive-buffer"), Feed::receive_buffer)
    }
}

/// Calls a builder's method if there is a value for it.
pub trait With: Sized {
    fn with<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl With for Feed {}
impl With for fanwire_mold::PublisherBuilder {}
impl With for fanwire_mold::ReceiverBuilder {}
