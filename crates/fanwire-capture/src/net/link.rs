//! Link layers, by the numbers that capture files give them.

const BSD_LOOPBACK: u16 = 0;
const ETHERNET: u16 = 1;
const OPENBSD_LOOPBACK: u16 = 108;
const LINUX_COOKED: u16 = 113;
const LINUX_COOKED_2: u16 = 276;
/// The first two are what older BSDs wrote for the third.
const RAW_IP: [u16; 5] = [12, 14, 101, 228, 229];

const IPV4: u16 = 0x0800;
const IPV6: u16 = 0x86dd;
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

/// The IP packet in a frame, and whatever follows it.
#[inline]
pub(super) fn ip_packet(link: u16, frame: &[u8]) -> Option<&[u8]> {
    let (type_at, header_len) = match link {
        ETHERNET => (12, 14),
        LINUX_COOKED => (14, 16),
        LINUX_COOKED_2 => (0, 20),
        // The family's number differs between systems; the packet's own version does not.
        BSD_LOOPBACK | OPENBSD_LOOPBACK => return frame.get(4..),
        _ => return RAW_IP.contains(&link).then_some(frame),
    };
    let (header, mut rest) = frame.split_at_checked(header_len)?;
    let mut ether_type = u16::from_be_bytes([header[type_at], header[type_at + 1]]);
    while VLAN_TAGS.contains(&ether_type) {
        let [_, _, high, low, inner @ ..] = rest else { return None };
        (ether_type, rest) = (u16::from_be_bytes([*high, *low]), inner);
    }
    matches!(ether_type, IPV4 | IPV6).then_some(rest)
}
