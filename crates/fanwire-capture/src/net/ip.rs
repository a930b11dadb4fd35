//! IPv4 and IPv6 headers.

use std::net::IpAddr;

use etherparse::{Ipv6ExtensionSlice, Ipv6Header, LaxIpSlice};

#[derive(Clone, Copy, Debug)]
pub(super) struct Ip<'a> {
    pub source: IpAddr,
    pub destination: IpAddr,
    pub protocol: u8,
    /// A router has marked the packet as having met congestion (ECN).
    pub marked: bool,
    pub header_len: usize,
    /// As much of the payload as was captured.
    pub payload: &'a [u8],
    pub payload_len: usize,
    pub fragment: Option<IpFragment>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct IpFragment {
    pub id: u32,
    pub offset: usize,
    pub is_last: bool,
}

const CONGESTION_EXPERIENCED: u8 = 0b11;

impl<'a> Ip<'a> {
    /// `uncaptured` is how many bytes of the frame a snap length cut off.
    #[inline]
    pub fn decode(bytes: &'a [u8], uncaptured: usize) -> Option<Self> {
        let (packet, None) = LaxIpSlice::from_slice(bytes).ok()? else { return None };
        let (header_len, stated_len, ecn, fragment) = match &packet {
            LaxIpSlice::Ipv4(v4) => {
                let header = v4.header();
                let extra = v4.extensions().auth.map_or(0, |auth| auth.slice().len());
                let fragment = header.is_fragmenting_payload().then(|| IpFragment {
                    id: header.identification().into(),
                    offset: header.fragments_offset().byte_offset().into(),
                    is_last: !header.more_fragments(),
                });
                let stated = Some(usize::from(header.total_len())).filter(|len| *len > 0);
                (header.slice().len() + extra, stated, header.ecn().value(), fragment)
            }
            LaxIpSlice::Ipv6(v6) => {
                let (header, extensions) = (v6.header(), v6.extensions());
                let fragment = extensions.clone().into_iter().find_map(|found| match found {
                    Ipv6ExtensionSlice::Fragment(piece) if piece.is_fragmenting_payload() => {
                        Some(IpFragment {
                            id: piece.identification(),
                            offset: piece.fragment_offset().byte_offset().into(),
                            is_last: !piece.more_fragments(),
                        })
                    }
                    _ => None,
                });
                let stated = Some(usize::from(header.payload_length())).filter(|len| *len > 0);
                let stated = stated.map(|len| Ipv6Header::LEN + len);
                let header_len = Ipv6Header::LEN + extensions.slice().len();
                (header_len, stated, header.traffic_class() & 0b11, fragment)
            }
        };
        // Segmentation offload leaves the length 0.
        let payload_len = stated_len.unwrap_or(bytes.len() + uncaptured).checked_sub(header_len)?;
        Some(Self {
            source: packet.source_addr(),
            destination: packet.destination_addr(),
            protocol: packet.payload_ip_number().0,
            marked: ecn == CONGESTION_EXPERIENCED,
            header_len,
            payload: packet.payload().payload,
            payload_len,
            fragment,
        })
    }
}
