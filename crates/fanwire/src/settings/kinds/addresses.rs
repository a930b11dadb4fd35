//! The settings that are other nodes' addresses, or this one's.

use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4};

use super::endpoint::Endpoint;
use super::{Kind, parse_list};

/// The peers are limited, as each name costs a thread.
const MAX_SEEDS: usize = 64;

fn is_host_address(address: Ipv4Addr) -> bool {
    !(address.is_multicast() || address.is_unspecified() || address.is_broadcast())
}

/// Whether a name exists is found out when the node opens, and again later.
pub(in crate::settings) struct Peers;

impl Peers {
    fn check_one(peer: &str) -> Result<(), String> {
        if peer.contains("://") {
            return Err(format!("write {peer:?} as HOST:PORT, with no scheme"));
        }
        if peer.matches(':').count() > 1 {
            return Err(format!("{peer:?} is not IPv4; give an IPv4 address or a name"));
        }
        let Some((host, Ok(1..))) = peer.split_once(':').map(|(h, port)| (h, port.parse::<u16>()))
        else {
            return Err(format!(
                "{peer:?} needs a port from 1 to 65535, the one that the other node was given \
                 as `port`; write HOST:PORT"
            ));
        };
        let is_numeric = host.chars().all(|c| c.is_ascii_digit() || c == '.');
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        match host.parse() {
            Ok(address) if is_host_address(address) => Ok(()),
            Err(_) if is_name && !is_numeric => Ok(()),
            _ => Err(format!("{host:?} is not the address or the name of one host")),
        }
    }
}

impl Kind for Peers {
    type Value = Vec<String>;

    fn accepts(&self) -> String {
        format!("up to {MAX_SEEDS} of HOST:PORT with commas between, or none")
    }

    fn parse(&self, text: &str) -> Result<Vec<String>, String> {
        parse_list(self, text)
    }

    fn show(&self, value: &Vec<String>) -> Option<String> {
        (!value.is_empty()).then(|| value.join(","))
    }

    fn check(&self, value: &Vec<String>) -> Result<(), String> {
        self.require(value.len() <= MAX_SEEDS)?;
        value.iter().try_for_each(|peer| Self::check_one(peer))
    }
}

const MAX_ENDPOINTS: usize = 16;

/// Whether an endpoint answers is found out when the node opens, and again later.
pub(in crate::settings) struct Endpoints;

impl Kind for Endpoints {
    type Value = Vec<String>;

    fn accepts(&self) -> String {
        format!("up to {MAX_ENDPOINTS} of http[s]://HOST[:PORT] with commas between, or none")
    }

    fn parse(&self, text: &str) -> Result<Vec<String>, String> {
        parse_list(self, text)
    }

    fn show(&self, value: &Vec<String>) -> Option<String> {
        (!value.is_empty()).then(|| value.join(","))
    }

    fn check(&self, value: &Vec<String>) -> Result<(), String> {
        self.require(value.len() <= MAX_ENDPOINTS)?;
        value.iter().try_for_each(|url| url.parse::<Endpoint>().map(drop))
    }
}

/// Port 0 stands for the node's own.
pub(in crate::settings) struct AdvertisedAddress;

impl Kind for AdvertisedAddress {
    type Value = Option<SocketAddrV4>;

    fn accepts(&self) -> String {
        "a host's IPv4 address, with :PORT if that differs too, or none".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        let bare = text.parse().map(|address| SocketAddrV4::new(address, 0));
        bare.or_else(|_| text.parse()).map(Some).map_err(|_| self.mismatch())
    }

    fn show(&self, value: &Self::Value) -> Option<String> {
        value.map(|at| if at.port() == 0 { at.ip().to_string() } else { at.to_string() })
    }

    fn check(&self, value: &Self::Value) -> Result<(), String> {
        self.require(value.is_none_or(|address| is_host_address(*address.ip())))
    }
}

/// An address to listen at. It is never implied, so that nothing is served to a network unasked.
pub(in crate::settings) struct ListenAddress;

impl Kind for ListenAddress {
    type Value = Option<SocketAddr>;

    fn accepts(&self) -> String {
        "an IP address and port, such as 127.0.0.1:9464 or 0.0.0.0:9464, or none".into()
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        if text.eq_ignore_ascii_case("none") {
            return Ok(None);
        }
        let text = text.replacen("localhost:", "127.0.0.1:", 1);
        text.parse().map(Some).map_err(|_| self.mismatch())
    }

    fn show(&self, value: &Self::Value) -> Option<String> {
        value.map(|address| address.to_string())
    }

    fn check(&self, value: &Self::Value) -> Result<(), String> {
        self.require(value.is_none_or(|address| !address.ip().is_multicast()))
    }
}
