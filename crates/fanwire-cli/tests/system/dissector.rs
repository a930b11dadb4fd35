//! The Wireshark dissector, and `fanwire analyze` beside tshark on real traffic.

use std::collections::BTreeSet;
use std::io::Read;
use std::net::TcpListener;
use std::process::Command;

use fanwire_pcap::Trace;
use fanwire_pcap::packets::Tcp;
use fanwire_pcap::packets::fanwire::*;
use serde_json::Value;

use crate::lab::Lab;
use crate::support::{Launch, Sandbox, feed};

const DISSECTOR: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../wireshark/fanwire.lua");
const GOLDEN: &str = include_str!("../../../fanwire-proto/tests/golden.rs");

/// Any sign that the dissector and the packet disagree.
const COMPLAINT: &str = "!fanwire || fanwire.malformed || fanwire.unknown || fanwire.extension \
                         || _ws.lua.error || _ws.malformed";

/// Wireshark gives some ports, which a node may draw, to other protocols.
const ON_EVERY_PORT: &str = "-d udp.port==1-65535,fanwire";

/// A line for each packet of `a.pcap` that matches `filter`, with `fields` between tabs.
fn tshark(sandbox: &Sandbox, flags: &str, filter: &str, fields: &str) -> Vec<String> {
    let mut command = Command::new("tshark");
    // The user's own preferences, and any installed copy of the dissector, stay out of it.
    command.current_dir(sandbox.folder()).env("HOME", sandbox.folder());
    command.args(["-n", "-r", "a.pcap", "-T", "fields", "-Y", filter, "-X"]);
    command.arg(format!("lua_script:{DISSECTOR}")).args(flags.split_whitespace());
    command.args(fields.split(' ').flat_map(|field| ["-e", field]));
    let run = Launch::new(command).run().exits(0).does_not_say("Lua");
    run.text().lines().map(|line| line.trim_end().into()).collect()
}

fn capture_of(datagrams: &[Vec<u8>], snap: usize) -> Sandbox {
    let (sandbox, mut trace) = (Sandbox::new(), Trace::default());
    datagrams.iter().for_each(|bytes| _ = trace.udp(0, "10.0.0.1:50000", "10.0.0.2:50001", bytes));
    sandbox.write("a.pcap", trace.snapped(snap));
    sandbox
}

/// The packets and frames whose bytes pin the wire format, so that the dissector must follow it.
fn golden_datagrams() -> Vec<Vec<u8>> {
    let hex = |text: &str| -> Vec<u8> {
        let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(16)).collect();
        digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()
    };
    let calls = |function: &str, call| {
        let body = GOLDEN.split_once(function).unwrap().1.split_once("\n}").unwrap().0;
        body.split(call).skip(1).map(|rest| rest.split('"').collect::<Vec<_>>())
    };
    let packets = [
        "fn each_golden_packet",
        "fn each_golden_membership_packet",
        "fn each_golden_regional_packet",
    ];
    let packets = packets.into_iter().flat_map(|function| calls(function, " datagram("));
    let packets = packets.map(|parts| packet(hex(parts[1])[0], PUBLISHER, &[&hex(parts[3])]));
    let is_whole = |frame: &Vec<u8>| usize::from(frame[1]) + 3 == frame.len();
    let frames = calls("fn each_golden_frame", " hex(").map(|parts| hex(parts[1])).filter(is_whole);
    packets.chain(frames.map(|frame| data(2, 0, &[frame]))).collect()
}

#[test]
#[ignore = "needs tshark"]
fn every_golden_packet_and_frame_is_read_to_its_last_byte() {
    let datagrams = golden_datagrams();
    assert!(datagrams.len() >= 55, "only {} were found in golden.rs", datagrams.len());
    let complaints = tshark(&capture_of(&datagrams, usize::MAX), "", COMPLAINT, "_ws.col.Info");
    assert_eq!(complaints, [""; 0]);
}

#[test]
#[ignore = "needs tshark"]
fn fields_and_summaries_have_their_values() {
    let long_run = frame(1, &[&[1, 0, 0xc8, 0x01, 0xac, 0x02, 0x80, 0x80], &[0x55; 128]]);
    let datagrams = [
        data(2, 1 << 40, &[bind(0, "a.b"), run(0, 1..3)]),
        data(2, 7, &[long_run, vec![0; 9]]),
        nak(7, 2, 10, 3),
        beacon(7, "é\x1b[2J"),
        [data(2, 8, &[run(0, 3..4)]), data(2, 9, &[run(0, 4..5)])].concat(),
    ];
    let fields = "fanwire.node fanwire.topic fanwire.message _ws.col.Info";
    let (node, long) = ("0x0000000000000abc", "55".repeat(128));
    let expected = [
        format!(
            "{node}\t0,0\t6d73672d31,6d73672d32\t\
             Data lane=2 packet=1099511627776 Bind topic=a.b Run seq=1 messages=2"
        ),
        format!("{node}\t200\t{long}\tData lane=2 packet=7 Run seq=300 messages=1"),
        "0x0000000000000007\t\t\tNak lane=2 first=10 count=3".into(),
        "0x0000000000000007\t\t\tBeacon name=é?[2J".into(),
        format!(
            "{node},{node}\t0,0\t6d73672d33,6d73672d34\t\
             Data lane=2 packet=8 Run seq=3 messages=1 [first of 2]"
        ),
    ];
    assert_eq!(tshark(&capture_of(&datagrams, usize::MAX), "", "udp", fields), expected);
}

#[test]
#[ignore = "needs tshark"]
fn holds_assignments_and_changes_of_patterns_have_their_values() {
    let sandbox = capture_of(&golden_datagrams(), usize::MAX);
    for (filter, fields, expected) in [
        (
            "fanwire.flags.released == 1",
            "fanwire.stalled_for _ws.col.Info",
            "2000,0\tHold subscription=5 subscription=300",
        ),
        (
            "fanwire.flags.removed == 1",
            "fanwire.pattern fanwire.pattern_version fanwire.base fanwire.name",
            "b,a.*\t8,9\t7\tf@h",
        ),
        (
            "fanwire.assign.to == 3",
            "_ws.col.Info",
            "Data lane=2 packet=0 Assign subscription=300 from=0 to=3",
        ),
        ("fanwire.frame == 7 && fanwire.max_stall > 0", "fanwire.max_stall", "10000000"),
        ("fanwire.flags.partial == 1", "fanwire.since fanwire.flags", "2\t0x01"),
        ("fanwire.flags.snapshot == 1", "fanwire.flags", "0x02"),
        ("fanwire.flags.shared == 1 && fanwire.flags.fastest == 1", "fanwire.flags", "0x0c"),
        ("fanwire.flags.unpaced == 1", "fanwire.frame fanwire.flags", "19\t0x10"),
        ("fanwire.flags.others_wait == 1", "fanwire.kind fanwire.flags", "2\t0x04"),
        ("fanwire.flags.backlogged == 1", "fanwire.kind", "3"),
        ("fanwire.flags.waits_for_sole_subscriber == 1", "fanwire.kind", "7"),
    ] {
        assert_eq!(tshark(&sandbox, "", filter, fields), [expected], "{filter}");
    }
}

#[test]
#[ignore = "needs tshark"]
fn encrypted_packets_show_their_envelopes() {
    let encrypted = |kind, word: u32, number: u64| {
        let (key_id, salt) = (0xBEEF_u32.to_le_bytes(), 5_u64.to_le_bytes());
        packet(kind, 7, &[&word.to_le_bytes(), &number.to_le_bytes(), &key_id, &salt, &[0xEE; 30]])
    };
    let bundle = [encrypted(32, 2, 8), encrypted(32, 2, 9)].concat();
    let sandbox =
        capture_of(&[bundle, encrypted(33, 3, 1000), packet(34, 7, &[&[0; 4]])], usize::MAX);
    let expected = [
        "0x0000beef,0x0000beef\t\tSealed data lane=2 packet=8 [first of 2]",
        "0x0000beef\t1000\tSealed control",
        "0x00000000\t\tKey hint",
    ];
    assert_eq!(tshark(&sandbox, "", "udp", "fanwire.key_id fanwire.clock _ws.col.Info"), expected);
    assert_eq!(tshark(&sandbox, "", COMPLAINT, "_ws.col.Info"), [""; 0]);
}

#[test]
#[ignore = "needs tshark"]
fn what_is_new_is_a_note_and_only_what_is_broken_is_an_error() {
    let datagrams = [
        packet(200, 7, &[b"new"]),
        data(2, 0, &[frame(200, &[b"new"]), run(0, 1..2)]),
        data(2, 0, &[frame(64, &[&[2, 0, 0, 7], b"new"])]),
        data(2, 1, &[frame(1, &[&[2, 0, 0, 1, 1], b"a"])]),
        data(2, 2, &[run(0, 1..100)]),
        b"FWD: this is some other protocol".to_vec(),
    ];
    let fields = "_ws.col.Info _ws.expert.message";
    let expected = [
        "Kind 200\tOf a later release than this dissector",
        "Data lane=2 packet=0 Kind 200 Run seq=1 messages=1\tOf a later release than this dissector",
        "Data lane=2 packet=0 Kind 64 seq=7 messages=2\tOf a later release than this dissector",
        "Data lane=2 packet=1 Run seq=1 messages=2 [malformed]\tMalformed packet",
        "Data lane=2 packet=2 Run seq=1 messages=99 [cut by the snap length]",
    ];
    assert_eq!(tshark(&capture_of(&datagrams, 200), "", "fanwire", fields), expected);
}

#[test]
#[ignore = "needs tshark"]
fn packets_on_tcp_are_found_wherever_the_segments_end() {
    let record = |number| {
        let packet = data(2, number, &[run(0, 1..3)]);
        [&(packet.len() as u16).to_le_bytes()[..], &packet].concat()
    };
    let (stream, sandbox) = ((0..60).flat_map(record).collect::<Vec<_>>(), Sandbox::new());
    let size = record(0).len() + 1;
    let segment = |(nth, bytes): (usize, &[u8])| {
        let (seq, len) = ((nth * size) as u32, bytes.len());
        let packet = Tcp { seq, len, ..Tcp::new("10.0.0.1:50000", "10.0.0.2:50001") }.packet();
        (0, [&packet[..packet.len() - len], bytes].concat())
    };
    sandbox.write("a.pcap", Trace(stream.chunks(size).enumerate().map(segment).collect()).pcap());
    let found = tshark(&sandbox, "", "fanwire && !fanwire.malformed", "fanwire.packet").join(",");
    assert!(found.split(',').eq((0..60).map(|number| number.to_string())), "{found}");
}

#[test]
#[ignore = "needs tshark"]
fn no_damage_or_snap_length_breaks_the_script() {
    let (mut random, mut datagrams) = (fastrand::Rng::with_seed(3), Vec::new());
    for golden in golden_datagrams() {
        datagrams.extend((0..golden.len()).map(|len| golden[..len].to_vec()));
        for _ in 0..100 {
            let mut damaged = golden.repeat(random.usize(1..3));
            damaged[random.usize(3..golden.len())] = random.u8(..);
            datagrams.push(damaged);
        }
    }
    for snap in [usize::MAX, 72] {
        let sandbox = capture_of(&datagrams, snap);
        let errors = tshark(
            &sandbox,
            ON_EVERY_PORT,
            "fanwire.malformed || _ws.lua.error",
            "_ws.expert.message",
        );
        assert!(errors.len() > 100, "the damage went unnoticed");
        assert_eq!(errors.iter().find(|error| error.contains("Lua")), None);
    }
}

lab_tests! {
    a_lossy_lane_reads_alike_in_tshark_analyze_and_the_nodes_counters: 2 hosts, lossy_lane;
    a_lossy_upload_reads_alike_in_tshark_and_analyze: 2 hosts, lossy_upload;
}

/// Runs `traffic` while the switch drops every 20th long packet to `victims`, and leaves what
/// `host` saw in `a.pcap`. Gives the analysis of that.
fn capture(lab: &Lab, host: u8, victims: &str, traffic: impl FnOnce()) -> Value {
    let rules = format!(
        "table netdev loss {{ chain long {{ type filter hook ingress device port1 priority 0;
        ip daddr {victims} meta length > 1000 numgen inc mod 20 == 7 drop; }}; }}\n"
    );
    lab.sandbox.write("rules.nft", rules);
    lab.run("nft", "-f rules.nft");
    lab.sandbox.write("a.pcap", lab.capture(host, traffic));
    let report = lab.sandbox.run("analyze a.pcap --json").exits(0).json();
    assert_eq!(report["dropped_by_capture"], 0);
    report
}

fn lossy_lane(lab: &Lab) {
    let input = [feed::itch_like(10_000), feed::prefixed(2, [60_000, 0, 200])].concat();
    lab.sandbox.write("input", &input);
    let flags = "t --framing len16 --transport multicast --stats";
    let report = capture(lab, 2, "224.0.0.0/4", || {
        let subscriber = lab.sub(2, &format!("{flags} sub --until-end"));
        lab.publish(&format!("{flags} pub --file input --wait-for 1")).finish().exits(0);
        subscriber.finish().exits(0);
    });
    lab.sandbox.run("analyze a.pcap --extract t --framing len16").exits(0).wrote(&input);

    let read = |filter: &str, field| tshark(&lab.sandbox, ON_EVERY_PORT, filter, field);
    assert_eq!(read(&format!("udp && udp.port != 9 && ({COMPLAINT})"), "_ws.col.Info"), [""; 0]);
    let lane =
        report["lanes"].as_array().unwrap().iter().find(|lane| lane["messages"] != 0).unwrap();
    assert_eq!([&lane["messages"], &lane["unrepaired"]], [10_003, 0]);
    assert_eq!(lane["data_packets"], lab.sandbox.counter("pub", "data_packets_sent"));

    let of_kind =
        |kind| format!("fanwire.kind == {kind} && fanwire.lane == {} && !icmp", lane["lane"]);
    let numbers = read(&of_kind(1), "fanwire.packet");
    assert_eq!(lane["data_packets"], BTreeSet::from_iter(&numbers).len());
    assert!(lane["gaps"].as_u64() >= Some(5), "{lane}");
    assert_eq!(lane["repairs"], lab.sandbox.counter("pub", "repair_packets_sent"));
    assert_eq!(lane["requests"], read(&of_kind(4), "frame.number").len());
}

fn lossy_upload(lab: &Lab) {
    const SIZE: usize = 500_000;
    lab.run("ip", "addr add 10.77.0.100/24 dev switch");
    let server = TcpListener::bind("10.77.0.100:7777").unwrap();
    let report = capture(lab, 1, "10.77.0.100", || {
        let upload = format!("head -c {SIZE} /dev/zero >/dev/tcp/10.77.0.100/7777");
        let client = lab.launch_on(1, "bash -c").arg(upload).start();
        assert_eq!(server.accept().unwrap().0.read_to_end(&mut Vec::new()).unwrap(), SIZE);
        client.finish().exits(0);
    });

    let lengths = |filter| -> Vec<usize> {
        tshark(&lab.sandbox, "", filter, "tcp.len").iter().map(|len| len.parse().unwrap()).collect()
    };
    let (tcp, all) = (&report["tcp"][0], lengths("tcp"));
    assert_eq!([&tcp["packets"], &tcp["payload_bytes"]], [all.len(), all.iter().sum()]);
    assert_eq!(tcp["pure_acks"], lengths("tcp.len == 0 && tcp.flags & 0x17 == 0x10").len());
    let resent = lengths("tcp.analysis.retransmission || tcp.analysis.out_of_order").len();
    assert!(resent >= SIZE / 1500 / 20);
    assert_eq!(tcp["retransmissions"], resent);
}
