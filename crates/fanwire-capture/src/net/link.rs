//! Link layers, by the numbers that capture files give them.

use super::kinds::PacketKind;
use super::u16_at;

const BSD_LOOPBACK: u16 = 0;
const ETHERNET: u16 = 1;
const OPENBSD_LOOPBACK: u16 = 108;
const LINUX_COOKED: u16 = 113;
const LINUX_COOKED_2: u16 = 276;
/// The link types of bare IP. Older BSDs wrote the first two numbers in place of the third.
const RAW_IP: [u16; 5] = [12, 14, 101, 228, 229];

pub(super) const IPV4: u16 = 0x0800;
pub(super) const IPV6: u16 = 0x86dd;
pub(super) const MPLS: u16 = 0x8847;
pub(super) const MPLS_MULTICAST: u16 = 0x8848;
/// The type that tunnels give a whole Ethernet frame.
pub(super) const ETHERNET_BRIDGING: u16 = 0x6558;
/// A lower number is not a type, but the length of an LLC frame.
const FIRST_ETHER_TYPE: u16 = 0x0600;
const VLAN_TAGS: [u16; 3] = [0x8100, 0x88a8, 0x9100];

/// The name of a link type that can be read.
pub(crate) fn name(link: u16) -> Option<&'static str> {
    match link {
        ETHERNET => Some("Ethernet"),
        BSD_LOOPBACK | OPENBSD_LOOPBACK => Some("loopback"),
        LINUX_COOKED | LINUX_COOKED_2 => Some("Linux cooked"),
        _ => RAW_IP.contains(&link).then_some("raw IP"),
    }
}

/// What a frame or a tunnel carries, and whatever follows that. An IP packet's own version
/// decides how it is read, so `IPV4` also stands for a packet of either version.
#[derive(Clone, Copy, Debug)]
pub(super) struct LinkPayload<'a> {
    pub ether_type: u16,
    pub bytes: &'a [u8],
}

/// `None` for a link type that cannot be read.
#[inline]
pub(super) fn payload(link: u16, frame: &[u8]) -> Option<Result<LinkPayload<'_>, PacketKind>> {
    let ip = |start| {
        let bytes = frame.get(start..).ok_or(PacketKind::MALFORMED)?;
        Ok(LinkPayload { ether_type: IPV4, bytes })
    };
    match link {
        ETHERNET => Some(ethernet(frame)),
        LINUX_COOKED => Some(after_header(frame, 14, 16)),
        LINUX_COOKED_2 => Some(after_header(frame, 0, 20)),
        // The family's number differs between systems; the packet's own version does not.
        BSD_LOOPBACK | OPENBSD_LOOPBACK => Some(ip(4)),
        _ => RAW_IP.contains(&link).then(|| ip(0)),
    }
}

#[inline]
pub(super) fn ethernet(frame: &[u8]) -> Result<LinkPayload<'_>, PacketKind> {
    after_header(frame, 12, 14)
}

#[inline]
fn after_header(
    frame: &[u8],
    type_at: usize,
    header_len: usize,
) -> Result<LinkPayload<'_>, PacketKind> {
    let (header, mut bytes) = frame.split_at_checked(header_len).ok_or(PacketKind::MALFORMED)?;
    let mut ether_type = u16_at(header, type_at);
    while VLAN_TAGS.contains(&ether_type) {
        let (tag, inner) = bytes.split_first_chunk::<4>().ok_or(PacketKind::MALFORMED)?;
        (ether_type, bytes) = (u16_at(tag, 2), inner);
    }
    if ether_type < FIRST_ETHER_TYPE {
        return Err(PacketKind::Named("LLC"));
    }
    Ok(LinkPayload { ether_type, bytes })
}
