//! Other people's captures, which are not ours to ship. They are checked against the tables
//! of tshark's readings in the README that comes with them.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fanwire_capture::{Capture, Report};
use fanwire_pcap::Trace;
use fanwire_pcap::packets::{mold_of, numbered};
use serde_json::{Value, json};

use crate::{analyze, assert_has, extract, extract_text};

fn path_of(name: &str) -> PathBuf {
    let samples = std::env::var_os("FANWIRE_SAMPLES").expect("FANWIRE_SAMPLES names no folder");
    PathBuf::from(samples).join("captures").join(name)
}

fn sample(name: &str) -> Vec<u8> {
    std::fs::read(path_of(name)).unwrap()
}

/// Gives `check` each row of a folder's table, with its file's report and its place among that
/// file's rows. Every capture in the folder must have a row.
fn for_each_row(folder: &str, check: impl Fn(&[&str], &Report, usize)) {
    let readme = String::from_utf8(sample("README.md")).unwrap();
    let section = readme.split("\n## ").find(|text| text.contains(&format!("(`{folder}/`)")));
    let rows = section.unwrap().lines().filter(|line| line.starts_with("| ")).skip(1);
    let (mut file, mut nth, mut listed) = ("", 0, BTreeSet::new());
    for row in rows {
        let cells: Vec<_> = row.split('|').skip(1).map(str::trim).collect();
        (file, nth) = if cells[0].starts_with('(') { (file, nth + 1) } else { (cells[0], 0) };
        println!("{row}");
        let report = analyze(&sample(&format!("{folder}/{file}")));
        assert!(report.complete && report.lanes.is_empty());
        assert!(nth > 0 || report.totals.packets.to_string() == cells[2]);
        check(&cells, &report, nth);
        listed.insert(file.to_owned());
    }
    let files = std::fs::read_dir(path_of(folder)).unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    assert_eq!(listed, names.filter(|name| name.contains(".pcap")).collect());
}

fn numbers(cell: &str) -> Vec<u64> {
    cell.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

fn seconds_as_nanos(cell: &str) -> Option<u64> {
    cell.parse::<f64>().ok().map(|seconds| (seconds * 1e9).round() as u64)
}

#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn mold_sessions_have_their_listed_values() {
    for_each_row("mold", |cells, report, _| {
        let at = |column: usize, nth: usize| numbers(cells[column])[nth];
        let expected = json!([{
            "session": cells[3].trim_matches(['`', ' ']), "group": cells[4],
            "first_seq": at(5, 0), "last_seq": at(5, 1), "data_packets": at(6, 0),
            "messages": at(7, 0), "gaps": at(8, 0), "missing": at(8, 1), "heartbeats": at(9, 0),
            "end_of_session": at(10, 0), "requests": at(11, 0), "repairs": at(11, 1),
            "unrepaired": at(12, 0),
        }]);
        assert_has(&report.mold, expected);
    });
}

#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn tcp_connections_have_their_listed_values() {
    for_each_row("tcp", |cells, report, nth| {
        let (tcp, at) = (&report.tcp[nth], |column: usize, nth: usize| numbers(cells[column])[nth]);
        assert_eq!([tcp.a.port(), tcp.b.port()].map(u64::from)[..], numbers(cells[3]));
        let direction =
            |n| json!({"packets": at(4, n), "pure_acks": at(5, n), "payload_bytes": at(6, n)});
        let expected = json!({
            "a_to_b": direction(0), "b_to_a": direction(1), "holes": at(9, 0),
            "handshake_ns": seconds_as_nanos(cells[10]),
        });
        assert_has(tcp, expected);
        // tshark divides these two by a guess from their timing.
        assert_eq!(tcp.retransmissions + tcp.out_of_order, at(7, 0) + at(8, 0));
        assert!(report.mold.is_empty());
    });
}

#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn other_captures_have_their_listed_values_and_no_sessions() {
    for_each_row("other", |cells, report, _| {
        let group = cells[5].split_once(": ").map(|(group, counts)| {
            let counts = numbers(counts);
            json!({"group": group, "datagrams": counts[0], "payload_bytes": counts[1]})
        });
        let expected = json!({
            "duration_ns": seconds_as_nanos(cells[3]), "udp_datagrams": numbers(cells[4])[0],
            "groups": group.into_iter().collect::<Value>(), "mold": [],
        });
        assert_has(report, expected);
    });
}

#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn a_lossy_receivers_capture_gives_every_message() {
    let file = sample("mold/nassau-receiver-wire-loss.pcap");
    assert_eq!(extract_text(&file, None).0, numbered(1..=5000));
    assert_has(&analyze(&file).mold, json!([{"repair_messages": 4070}]));
}

#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn an_exchanges_packets_are_no_capture_until_they_are_put_in_one() {
    let stream = sample("mold/borsa-istanbul.moldstream");
    assert!(Capture::open(&stream[..]).is_err());
    let (mut trace, completed) = (Trace::default(), [&stream[..], &[0; 5]].concat());
    for packet in [0..894, 894..1881, 1881..completed.len()] {
        trace.udp(0, "10.0.0.1:1", "239.1.1.1:2", &completed[packet]);
    }
    let expected = json!([{"session": "", "data_packets": 3, "messages": 41, "gaps": 0}]);
    assert_has(&analyze(&trace.pcap()).mold, expected);
}

#[test]
#[ignore = "needs FANWIRE_SAMPLES"]
fn itch_messages_come_out_as_they_went_in() {
    let file = sample("itch/aapl-20200130-10k.itch50");
    assert!(Capture::open(&file[..]).is_err());
    let (mut rest, mut messages, mut trace) = (&file[..], Vec::new(), Trace::default());
    while let Some((len, tail)) = rest.split_first_chunk() {
        let message;
        (message, rest) = tail.split_at(u16::from_be_bytes(*len).into());
        messages.push(message);
    }
    for (seq, packet) in (1..).step_by(30).zip(messages.chunks(30)) {
        trace.udp(seq, "10.0.0.1:1", "239.1.1.1:2", &mold_of("ITCH", seq, packet));
    }
    assert_has(
        &analyze(&trace.pcap()).mold,
        json!([{"messages": 10_000, "payload_bytes": 287_643}]),
    );
    assert!(extract(&trace.pcap(), None).0 == messages);
}
