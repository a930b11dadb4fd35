//! The headers of tunnels: GRE (RFC 2784 and 2890), ERSPAN (draft-foschiano-erspan), VXLAN
//! (RFC 7348), Geneve (RFC 8926), MPLS (RFC 3032 and 4448) and IP in IP.

use super::ip::Ip;
use super::kinds::PacketKind;
use super::link::{self, ETHERNET_BRIDGING, IPV4, IPV6, LinkPayload, MPLS, MPLS_MULTICAST};
use super::{Datagram, u16_at};

const ERSPAN_1_OR_2: u16 = 0x88be;
const ERSPAN_3: u16 = 0x22eb;

/// A tunnel's name and what it carries, or else the kind to count it under as not opened.
pub(super) type Opened<'a> = Result<(&'static str, LinkPayload<'a>), PacketKind>;

fn after(bytes: &[u8], header_len: usize) -> Result<&[u8], PacketKind> {
    bytes.get(header_len..).ok_or(PacketKind::MALFORMED)
}

/// Opens the tunnel in an IP packet that is neither TCP nor UDP.
pub(super) fn in_ip<'a>(ip: &Ip<'a>) -> Opened<'a> {
    let bytes = ip.payload;
    match ip.protocol {
        4 => Ok(("IP in IP", LinkPayload { ether_type: IPV4, bytes })),
        41 => Ok(("IP in IP", LinkPayload { ether_type: IPV6, bytes })),
        47 => gre(bytes),
        137 => mpls(bytes),
        other => Err(PacketKind::IpProtocol(other)),
    }
}

/// `None` for an ordinary datagram. A feed may use any port, so the header must fit too.
#[inline]
pub(super) fn in_udp<'a>(datagram: &Datagram<'a>) -> Option<Opened<'a>> {
    let (header, bytes) = datagram.bytes.split_first_chunk::<8>()?;
    let frame = LinkPayload { ether_type: ETHERNET_BRIDGING, bytes };
    match (datagram.destination.port(), *header) {
        // Linux uses 8472 unless told otherwise. The top flag is that of group policy.
        (4789 | 8472, [0x08 | 0x88, ..]) => Some(Ok(("VXLAN", frame))),
        (4789 | 4790, [0x0c..=0x0f, _, _, next_protocol, ..]) => Some(match next_protocol {
            1 | 2 => Ok(("VXLAN", LinkPayload { ether_type: IPV4, bytes })),
            3 => Ok(("VXLAN", frame)),
            5 => Ok(("VXLAN", LinkPayload { ether_type: MPLS, bytes })),
            _ => Err(PacketKind::Named("VXLAN-GPE")),
        }),
        (6081, [option_words @ ..0x40, _, _, _, _, _, _, 0]) => {
            let inner = after(bytes, usize::from(option_words) * 4);
            Some(
                inner.map(|bytes| ("Geneve", LinkPayload { ether_type: u16_at(header, 2), bytes })),
            )
        }
        (4754, [_, 0, ..]) => Some(gre(datagram.bytes)),
        (6635, _) => mpls(datagram.bytes).ok().map(Ok),
        (_, [0x08, 0, 0, 0, _, _, _, 0]) if is_ethernet(bytes) => Some(Ok(("VXLAN", frame))),
        _ => None,
    }
}

fn gre(bytes: &[u8]) -> Opened<'_> {
    let (header, rest) = bytes.split_first_chunk::<4>().ok_or(PacketKind::MALFORMED)?;
    if header[1] & 0x07 != 0 {
        return Err(PacketKind::Named("PPTP"));
    }
    let [has_checksum, has_routing, has_key, has_sequence] =
        [0x80, 0x40, 0x20, 0x10].map(|flag| header[0] & flag != 0);
    let fields = [has_checksum || has_routing, has_key, has_sequence];
    let mut bytes = after(rest, 4 * fields.into_iter().filter(|field| *field).count())?;
    // The source route of RFC 1701 ends with an empty entry.
    let mut has_entry = has_routing;
    while has_entry {
        let len = usize::from(*bytes.get(3).ok_or(PacketKind::MALFORMED)?);
        (bytes, has_entry) = (after(bytes, 4 + len)?, len > 0);
    }
    match u16_at(header, 2) {
        // Type I has no header of its own, and is told by its lack of a sequence number.
        ERSPAN_1_OR_2 if !has_sequence => {
            Ok(("ERSPAN", LinkPayload { ether_type: ETHERNET_BRIDGING, bytes }))
        }
        ERSPAN_1_OR_2 | ERSPAN_3 => erspan(bytes),
        ether_type => Ok(("GRE", LinkPayload { ether_type, bytes })),
    }
}

/// Type II has the version 1, and type III the version 2.
fn erspan(bytes: &[u8]) -> Opened<'_> {
    let header = bytes.first_chunk::<12>().ok_or(PacketKind::MALFORMED)?;
    let (frame_type, has_subheader) = (header[10] >> 2 & 0x1f, header[11] & 1 != 0);
    let type_3_len = if has_subheader { 20 } else { 12 };
    let (ether_type, header_len) = match (header[0] >> 4, frame_type) {
        (1, _) => (ETHERNET_BRIDGING, 8),
        (2, 0) => (ETHERNET_BRIDGING, type_3_len),
        (2, 2) => (IPV4, type_3_len),
        _ => return Err(PacketKind::Named("ERSPAN of an unknown type")),
    };
    Ok(("ERSPAN", LinkPayload { ether_type, bytes: after(bytes, header_len)? }))
}

/// Nothing says what follows a stack of labels. The payload is IP, or a pseudowire's Ethernet frame
/// with or without a control word, and the frame's first address can begin like any of the three.
pub(super) fn mpls(bytes: &[u8]) -> Opened<'_> {
    let is_bottom = |label: &[u8]| label[2] & 1 != 0;
    let labels = bytes.chunks_exact(4).position(is_bottom).ok_or(PacketKind::MALFORMED)? + 1;
    let bytes = &bytes[4 * labels..];
    let ip = Ip::decode(bytes, 0);
    let (ether_type, bytes) = match bytes {
        _ if ip.is_some_and(|ip| ip.header_len + ip.payload_len == bytes.len()) => (IPV4, bytes),
        [..0x10, _, _, _, frame @ ..] if is_ethernet(frame) => (ETHERNET_BRIDGING, frame),
        _ if is_ethernet(bytes) => (ETHERNET_BRIDGING, bytes),
        _ if ip.is_some() => (IPV4, bytes),
        _ => return Err(PacketKind::Named("MPLS without IP")),
    };
    Ok(("MPLS", LinkPayload { ether_type, bytes }))
}

/// Whether the bytes read as an Ethernet frame with something in it that can be opened.
fn is_ethernet(bytes: &[u8]) -> bool {
    let Ok(LinkPayload { ether_type, bytes }) = link::ethernet(bytes) else { return false };
    matches!(
        (ether_type, bytes.first().map(|byte| byte >> 4)),
        (IPV4, Some(4)) | (IPV6, Some(6)) | (MPLS | MPLS_MULTICAST, Some(_))
    )
}
