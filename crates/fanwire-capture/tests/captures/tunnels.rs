//! Packets inside tunnels.

use fanwire_pcap::Trace;
use fanwire_pcap::files::{ETHERNET, Pcap};
use fanwire_pcap::packets::{Tcp, ether_type, ethernet, fragments, mold, numbered, udp};
use serde_json::json;

use crate::{analyze, assert_has, extract_text};

const FEED: [&str; 2] = ["10.0.0.1:900", "239.1.1.1:901"];
const ENDS: [[&str; 2]; 2] = [["10.9.0.1", "10.9.0.2"], ["[fd09::1]", "[fd09::2]"]];
const TWO_LABELS: &[u8] = b"\x00\x01\x00\x40\x00\x02\x01\x40";

/// Wraps an inner IP packet in an outer IP packet.
type Wrapper = fn([&str; 2], &[u8]) -> Vec<u8>;

fn in_udp([from, to]: [&str; 2], port: u16, parts: &[&[u8]]) -> Vec<u8> {
    udp(&format!("{from}:50000"), &format!("{to}:{port}"), &parts.concat())
}

fn in_ip(ends: [&str; 2], protocol: u8, parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    let mut packet = in_udp(ends, 1, &[&payload[8..]]);
    let (protocol_at, header_len) = if packet[0] >> 4 == 4 { (9, 20) } else { (6, 40) };
    packet[protocol_at] = protocol;
    packet[header_len..].copy_from_slice(&payload);
    packet
}

fn frame_to(address: &[u8; 6], packet: &[u8]) -> Vec<u8> {
    [address, &ethernet(packet)[6..]].concat()
}

fn erspan_2(ends: [&str; 2], ip: &[u8]) -> Vec<u8> {
    in_ip(ends, 47, &[b"\x10\x00\x88\xbe\0\0\0\x07\x10\x00\x00\x01\0\0\0\0", &ethernet(ip)])
}

fn vxlan(ends: [&str; 2], ip: &[u8]) -> Vec<u8> {
    in_udp(ends, 4789, &[b"\x08\0\0\0\0\0\x2a\0", &ethernet(ip)])
}

fn wrappers() -> Vec<(&'static str, Wrapper)> {
    const ERSPAN_3: &[u8] = b"\x10\x00\x22\xeb\0\0\0\x07\x20\x00\x00\x01\0\0\0\0\0\0";
    vec![
        ("GRE", |ends, ip| in_ip(ends, 47, &[b"\0\0", ether_type(ip), ip])),
        ("GRE", |ends, ip| in_ip(ends, 47, &[b"\xb0\0", ether_type(ip), &[0; 12], ip])),
        ("GRE", |ends, ip| {
            let route = b"\0\0\0\0\x08\x00\x00\x04\x0a\0\0\x01\0\0\0\0";
            in_ip(ends, 47, &[b"\x40\0", ether_type(ip), route, ip])
        }),
        ("GRE", |ends, ip| in_ip(ends, 47, &[b"\x20\x00\x65\x58\0\0\0\x09", &ethernet(ip)])),
        ("GRE", |ends, ip| in_udp(ends, 4754, &[b"\0\0", ether_type(ip), ip])),
        ("ERSPAN", |ends, ip| in_ip(ends, 47, &[b"\0\0\x88\xbe", &ethernet(ip)])),
        ("ERSPAN", erspan_2),
        ("ERSPAN", |ends, ip| in_ip(ends, 47, &[ERSPAN_3, b"\0\0", &ethernet(ip), b"FCS!"])),
        ("ERSPAN", |ends, ip| in_ip(ends, 47, &[ERSPAN_3, b"\0\x01", &[0; 8], &ethernet(ip)])),
        ("ERSPAN", |ends, ip| in_ip(ends, 47, &[ERSPAN_3, b"\x08\0", ip])),
        ("VXLAN", vxlan),
        ("VXLAN", |ends, ip| in_udp(ends, 8472, &[b"\x88\0\0\x05\0\0\x2a\0", &ethernet(ip)])),
        ("VXLAN", |ends, ip| in_udp(ends, 9999, &[b"\x08\0\0\0\0\0\x2a\0", &ethernet(ip)])),
        ("VXLAN", |ends, ip| in_udp(ends, 4790, &[b"\x0c\0\0\x03\0\0\x2a\0", &ethernet(ip)])),
        ("Geneve", |ends, ip| {
            in_udp(ends, 6081, &[b"\x01\0\x65\x58\0\0\x2a\0\0\0\0\0", &ethernet(ip)])
        }),
        ("IP in IP", |ends, ip| in_ip(ends, if ip[0] >> 4 == 4 { 4 } else { 41 }, &[ip])),
        ("MPLS", |ends, ip| in_ip(ends, 137, &[TWO_LABELS, ip])),
        ("MPLS", |ends, ip| in_udp(ends, 6635, &[TWO_LABELS, ip])),
    ]
}

fn inner() -> Trace {
    let mut trace = Trace::default();
    trace.udp(0, FEED[0], FEED[1], &mold("S", 1..4));
    trace.tcp(1, Tcp { len: 100, ..Tcp::new("[fd00::1]:5", "[fd00::2]:6") });
    trace.udp(2, FEED[0], FEED[1], &mold("S", 4..6));
    trace
}

fn pcap(frames: &[(u64, Vec<u8>)]) -> Vec<u8> {
    Pcap { link: ETHERNET, big_endian: false, nano: true, snap: 9999 }.write(frames)
}

#[track_caller]
fn assert_opened(file: &[u8], kind: &str) {
    let expected = json!({
        "tunnels": [{"kind": kind, "packets": 3}], "unopened": [], "udp_datagrams": 2,
        "tcp": [{"a": "[fd00::1]:5", "payload_bytes": 100, "a_to_b": {"largest_packet": 160}}],
        "mold": [{"group": FEED[1], "messages": 5, "gaps": 0}],
    });
    assert_has(&analyze(file), expected);
    assert_eq!(extract_text(file, None).0, numbered(1..6));
}

#[test]
fn every_tunnel_is_opened_over_either_family() {
    for (kind, wrap) in wrappers() {
        for ends in ENDS {
            assert_opened(&Trace(inner().framed(|ip| wrap(ends, ip))).pcap(), kind);
        }
    }
}

#[test]
fn a_pseudowire_is_told_from_ip_whatever_its_addresses() {
    let labelled = |payload: &[u8]| [&[2; 12][..], b"\x88\x47", TWO_LABELS, payload].concat();
    assert_opened(&pcap(&inner().framed(labelled)), "MPLS");
    assert_opened(&pcap(&inner().framed(|ip| labelled(&[ip, b"padding"].concat()))), "MPLS");
    for address in [b"\x01\x00\x5e\x01\x01\x01", b"\x45\0\0\x30\0\0", b"\x60\0\0\0\0\x10"] {
        for control_word in [&[0; 4][..], &[]] {
            let wire = |ip: &[u8]| labelled(&[control_word, &frame_to(address, ip)].concat());
            assert_opened(&pcap(&inner().framed(wire)), "MPLS");
        }
    }
}

#[test]
fn fragments_come_together_outside_and_inside_nested_tunnels() {
    for ends in ENDS {
        let pieces = fragments(&udp(FEED[0], FEED[1], &mold("S", 1..200)), 1, 1400);
        let outer = pieces.iter().zip(1..).flat_map(|(piece, id)| {
            let packet = erspan_2(ends, &vxlan(ends, piece));
            if packet.len() > 1000 { fragments(&packet, id, 1000) } else { vec![packet] }
        });
        let file = Trace(outer.map(|packet| (0, packet)).collect()).pcap();
        let tunnels = json!([{"kind": "ERSPAN", "packets": 2}, {"kind": "VXLAN", "packets": 2}]);
        assert_has(&analyze(&file), json!({"tunnels": tunnels, "incomplete_datagrams": 0}));
        assert_eq!(extract_text(&file, None).0, numbered(1..200));
    }
}

#[test]
fn a_packet_that_the_mirror_truncated_counts_as_cut_short() {
    let truncated = |numbers| erspan_2(ENDS[0], &udp(FEED[0], FEED[1], &mold("S", numbers))[..128]);
    let file = Trace(vec![(0, truncated(1..100)), (1, truncated(100..200))]).pcap();
    assert_has(&analyze(&file), json!({"cut_short": 2, "mold": [{"messages": 199}]}));
}

#[test]
fn a_feed_on_a_tunnels_port_is_still_a_feed() {
    for port in [4754, 4789, 4790, 6081, 6635, 8472, 51820] {
        let mut trace = Trace::default();
        trace.udp(0, FEED[0], &format!("239.1.1.1:{port}"), &mold("HOURLY", 1..4));
        let expected = json!({"tunnels": [], "unopened": [], "mold": [{"messages": 3}]});
        assert_has(&analyze(&trace.pcap()), expected);
    }
}

#[test]
fn what_is_not_opened_is_counted_by_kind() {
    let (ends, feed) = (ENDS[0], udp(FEED[0], FEED[1], &mold("S", 1..4)));
    let bare = |ether_type: &[u8]| [&[2; 12], ether_type, &[0xff; 46]].concat();
    let nested = (0..9).fold(feed.clone(), |packet, _| vxlan(ends, &packet));
    for (frame, kind) in [
        (bare(b"\x88\x64"), "PPPoE"),
        (bare(b"\x12\x34"), "EtherType 0x1234"),
        (bare(b"\x00\x2e"), "LLC"),
        (bare(b"\x88\x47"), "MPLS without IP"),
        (bare(b"\x08\x00"), "malformed or cut short"),
        (ethernet(&in_ip(ends, 50, &[&feed])), "ESP"),
        (ethernet(&in_ip(ends, 253, &[&feed])), "IP protocol 253"),
        (ethernet(&in_ip(ends, 47, &[b"\x30\x01\x88\x0b", &feed])), "PPTP"),
        (ethernet(&in_ip(ends, 47, &[b"\0\0\x65\x58", &bare(b"\x08\x06")])), "ARP"),
        (ethernet(&in_udp(ends, 2152, &[b"\x30\xff\0\0\0\0\0\x01", &feed])), "GTP-U"),
        (ethernet(&nested), "nested too deeply"),
    ] {
        let report = analyze(&pcap(&[(0, frame.clone()), (1, frame)]));
        assert_has(&report, json!({"unopened": [{"kind": kind, "packets": 2}], "mold": []}));
    }
}

#[test]
fn a_tunnel_cut_anywhere_is_counted_once() {
    for (_, wrap) in wrappers() {
        let trace = Trace(vec![(0, wrap(ENDS[0], &inner().0[0].1))]);
        for snap in 1..trace.0[0].1.len() {
            let report = analyze(&trace.snapped(snap));
            let unopened: u64 = report.unopened.iter().map(|count| count.packets).sum();
            assert_eq!(report.totals.udp_datagrams + unopened, 1, "{snap}");
        }
    }
}
