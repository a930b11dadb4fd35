//! Packets counted by kind: the tunnels that were opened, and whatever was not.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::Datagram;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PacketKind {
    Named(&'static str),
    EtherType(u16),
    IpProtocol(u8),
}

impl PacketKind {
    pub(super) const MALFORMED: Self = Self::Named("malformed or cut short");

    /// The kind of tunnel that uses this datagram's port, if it is a kind that cannot be opened.
    pub fn of_closed_tunnel(datagram: &Datagram<'_>) -> Option<Self> {
        let name = |port| match port {
            1194 => Some("OpenVPN"),
            1701 => Some("L2TP"),
            2152 => Some("GTP-U"),
            3544 => Some("Teredo"),
            4341 => Some("LISP"),
            4500 => Some("ESP"),
            5247 => Some("CAPWAP"),
            6343 => Some("sFlow"),
            37008 => Some("TZSP"),
            51820 => Some("WireGuard"),
            _ => None,
        };
        name(datagram.destination.port()).or(name(datagram.source.port())).map(Self::Named)
    }
}

impl fmt::Display for PacketKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Named(name) => name,
            Self::EtherType(0x0806) => "ARP",
            Self::EtherType(0x880b) => "PPP",
            Self::EtherType(0x8809) => "LACP",
            Self::EtherType(0x8863 | 0x8864) => "PPPoE",
            Self::EtherType(0x88cc) => "LLDP",
            Self::EtherType(0x88e5) => "MACsec",
            Self::EtherType(0x88e7) => "PBB",
            Self::EtherType(0x88f7) => "PTP",
            Self::EtherType(0x894f) => "NSH",
            Self::EtherType(number) => return write!(f, "EtherType {number:#06x}"),
            Self::IpProtocol(1) => "ICMP",
            Self::IpProtocol(2) => "IGMP",
            Self::IpProtocol(50) => "ESP",
            Self::IpProtocol(58) => "ICMPv6",
            Self::IpProtocol(89) => "OSPF",
            Self::IpProtocol(103) => "PIM",
            Self::IpProtocol(112) => "VRRP",
            Self::IpProtocol(113) => "PGM",
            Self::IpProtocol(115) => "L2TP",
            Self::IpProtocol(132) => "SCTP",
            Self::IpProtocol(number) => return write!(f, "IP protocol {number}"),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct KindCount {
    pub kind: String,
    pub packets: u64,
}

#[derive(Debug, Default)]
pub(crate) struct KindCounts(BTreeMap<PacketKind, u64>);

impl KindCounts {
    pub fn add(&mut self, kind: PacketKind) {
        *self.0.entry(kind).or_default() += 1;
    }

    /// The sums for each name, the largest first.
    pub fn merge<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<KindCount> {
        let mut sums = BTreeMap::<String, u64>::new();
        for (kind, packets) in all.into_iter().flat_map(|counts| &counts.0) {
            *sums.entry(kind.to_string()).or_default() += packets;
        }
        let mut counts: Vec<_> =
            sums.into_iter().map(|(kind, packets)| KindCount { kind, packets }).collect();
        counts.sort_by_key(|count| Reverse(count.packets));
        counts
    }
}
