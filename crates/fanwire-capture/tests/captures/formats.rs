//! Files, link layers and IP.

use std::io::{self, Read, Write};

use fanwire_capture::{Capture, Options, ReadError};
use fanwire_pcap::files::{EPOCH, ETHERNET, Pcap, Pcapng};
use fanwire_pcap::packets::{Tcp, ether_type, ethernet, fragments, mold, numbered, udp};
use fanwire_pcap::{MS, SECOND, Trace};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use crate::{analyze, assert_has, extract_text};

const FEED: [&str; 2] = ["10.0.0.1:900", "239.1.1.1:901"];

fn trace() -> Trace {
    let mut trace = Trace::default();
    trace.udp(0, FEED[0], FEED[1], &mold("S", 1..4));
    trace.tcp(250 * MS, Tcp { len: 100, ..Tcp::new("[fd00::1]:5", "[fd00::2]:6") });
    trace.udp(1500 * MS, FEED[0], FEED[1], &mold("S", 4..6));
    trace
}

fn expected() -> Value {
    json!({
        "packets": 3, "epoch_ns": EPOCH, "duration_ns": 1500 * MS, "complete": true,
        "tcp": [{"a": "[fd00::1]:5", "payload_bytes": 100, "start_ns": 250 * MS}],
        "mold": [{"session": "S", "messages": 5, "gaps": 0, "malformed": 0}],
    })
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn pcapng(trace: &Trace, big_endian: bool) -> Vec<u8> {
    let mut file = Pcapng::new(big_endian);
    file.interface(ETHERNET, 9, 0);
    trace.framed(ethernet).iter().for_each(|(time, frame)| file.packet(0, EPOCH + time, frame));
    file.bytes
}

#[test]
fn either_format_reads_alike_in_either_byte_order_and_gzipped() {
    for big_endian in [false, true] {
        let pcap = |nano| Pcap { link: ETHERNET, big_endian, nano, snap: 9999 };
        let [micro, nano] = [false, true].map(|nano| pcap(nano).write(&trace().framed(ethernet)));
        for file in [micro, nano, pcapng(&trace(), big_endian)] {
            assert_has(&analyze(&file), expected());
            let two_members = [gzip(&file[..50]), gzip(&file[50..])].concat();
            assert_has(&analyze(&two_members), expected());
        }
    }
}

#[test]
fn every_link_layer_reads_alike() {
    type Framer = fn(&[u8]) -> Vec<u8>;
    let links: [(u16, Framer); 9] = [
        (1, |ip| [&[2; 12][..], b"\x81\x00\x00\x07", ether_type(ip), ip].concat()),
        (1, |ip| [&[2; 12][..], b"\x88\xa8\x00\x07\x81\x00\x00\x08", ether_type(ip), ip].concat()),
        (1, |ip| [&ethernet(ip)[..], b"a stamp!"].concat()),
        (113, |ip| [&[0; 14], ether_type(ip), ip].concat()),
        (113, |ip| [&[0; 14][..], b"\x81\x00\x00\x07", ether_type(ip), ip].concat()),
        (276, |ip| [ether_type(ip), &[0; 18], ip].concat()),
        (101, <[u8]>::to_vec),
        (0, |ip| [&[2, 0, 0, 0], ip].concat()),
        (108, |ip| [&[0, 0, 0, 2], ip].concat()),
    ];
    for (link, framer) in links {
        let file = Pcap { link, big_endian: false, nano: true, snap: 9999 };
        assert_has(&analyze(&file.write(&trace().framed(framer))), expected());
    }
}

#[test]
fn each_interface_and_section_has_its_own_link_and_clock() {
    let (packets, seconds) = (trace().0, EPOCH / SECOND);
    let mut first = Pcapng::new(true);
    first.interface(ETHERNET, 3, 0);
    first.interface(101, 0x80 + 10, seconds);
    first.packet(0, seconds * 1000, &ethernet(&packets[0].1));
    first.block(0xbad, &[], b"a block of some other program");
    first.packet(1, 256, &packets[1].1);
    first.dropped_so_far(1, 2);
    first.dropped_so_far(1, 5);
    let mut second = Pcapng::new(false);
    second.interface(101, 6, 0);
    second.packet(0, (EPOCH + 1500 * MS) / 1000, &packets[2].1);

    assert_has(&analyze(&[&first.bytes[..], &second.bytes].concat()), expected());
    second.simple_packet(&udp(FEED[0], FEED[1], &mold("S", 6..7)));
    let report = analyze(&[first.bytes, second.bytes].concat());
    assert_has(&report, json!({"dropped_by_capture": 5, "mold": [{"messages": 6}]}));
}

#[test]
fn a_link_without_ip_is_counted_and_named_by_number() {
    let file = Pcap { link: 253, big_endian: false, nano: true, snap: 9999 };
    let expected = json!({"links": [{"type": 253, "name": null, "packets": 3}], "tcp": []});
    assert_has(&analyze(&file.write(&trace().0)), expected);
}

#[test]
fn fragments_come_together_in_any_order_and_family() {
    for [from, to] in [FEED, ["[fd00::1]:900", "[ff05::1]:901"]] {
        let pieces = |id, numbers| fragments(&udp(from, to, &mold("S", numbers)), id, 512);
        let (mut first, second, third) =
            (pieces(1, 1..200), pieces(2, 200..400), pieces(3, 400..600));
        first.reverse();
        let mixed = [&first[..2], &second[..1], &second, &first[2..], &third[1..]].concat();
        let trace = Trace(mixed.into_iter().map(|piece| (0, piece)).collect());

        let expected =
            json!({"udp_datagrams": 2, "incomplete_datagrams": 1, "mold": [{"messages": 399}]});
        assert_has(&analyze(&trace.pcap()), expected.clone());
        assert_has(&analyze(&trace.snapped(128)), expected);
        assert_eq!(extract_text(&trace.pcap(), None).0, numbered(1..400));
    }
}

#[test]
fn an_old_fragment_does_not_spoil_a_datagram_with_the_same_id() {
    let [old, new] = [1..200, 200..399]
        .map(|numbers| fragments(&udp(FEED[0], FEED[1], &mold("S", numbers)), 9, 512));
    let mut trace = Trace(old[1..].iter().map(|piece| (0, piece.clone())).collect());
    trace.0.extend(new.into_iter().map(|piece| (60 * SECOND, piece)));
    assert_eq!(extract_text(&trace.pcap(), None).0, numbered(200..399));
}

#[test]
fn a_capture_cut_anywhere_gives_its_whole_packets() {
    let writers: [fn(&Trace) -> Vec<u8>; 2] = [Trace::pcap, |trace| pcapng(trace, false)];
    for write in writers {
        let ends = [0, 1, 2, 3].map(|count| write(&Trace(trace().0[..count].to_vec())).len());
        let file = write(&trace());
        for len in 4..=file.len() {
            let report = analyze(&file[..len]);
            assert_eq!(report.totals.packets, ends[1..].partition_point(|end| *end <= len) as u64);
            if len >= ends[0] {
                assert_eq!(
                    matches!(report.read_error, Some(ReadError::CutOff)),
                    !ends.contains(&len)
                );
            }
        }
    }
}

#[test]
fn a_cut_gzip_stream_gives_what_it_had() {
    let mut trace = Trace::default();
    (1..=2000).for_each(|seq| _ = trace.udp(seq, FEED[0], FEED[1], &mold("S", seq..seq + 1)));
    let file = gzip(&trace.pcap());
    let report = analyze(&file[..file.len() / 2]);
    assert!(matches!(report.read_error, Some(ReadError::CutOff)));
    assert!((900..1100).contains(&report.mold[0].messages));
}

#[test]
fn damage_is_told_from_a_cut() {
    let tails = [[0; 40], [0xee; 40]];
    for file in [trace().pcap(), pcapng(&trace(), false)] {
        for report in tails.map(|tail| analyze(&[&file[..], &tail].concat())) {
            assert_eq!(report.totals.packets, 3);
            assert!(
                matches!(report.read_error, Some(ReadError::Damaged(_))),
                "{:?}",
                report.read_error
            );
        }
    }
}

#[test]
fn what_is_no_capture_is_named() {
    let cases: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (b"21:59:46.105835 IP a > b", "tcpdump -w"),
        (&gzip(b"some text"), "it is text"),
        (b"\x28\xb5\x2f\xfd....", "zstd"),
        (b"\x7fELF\x1b[2J", r#"starts with "\x7fELF\x1b[2J""#),
    ];
    for (file, said) in cases {
        let error = Capture::open(file).unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_pipe_may_give_one_byte_at_a_time() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }
    for file in [trace().pcap(), gzip(&pcapng(&trace(), true))] {
        let capture = Capture::open(Trickle(&file)).unwrap();
        assert_has(&fanwire_capture::analyze(capture, &Options::default()), expected());
    }
}
