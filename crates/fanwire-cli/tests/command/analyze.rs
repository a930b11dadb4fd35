//! `fanwire analyze` on captures made to order. The counts are tested in `fanwire-capture`.

use fanwire_pcap::packets::{SYN, Tcp, fanwire, fragments, mold, mold_header, mold_of, udp};
use fanwire_pcap::{MS, SECOND, Trace};
use rustix::process::Signal;

use crate::support::Sandbox;

pub const SENDER: &str = "10.0.0.1:900";
pub const CLIENT: &str = "10.0.0.2:902";
pub const GROUP: &str = "239.1.1.1:901";
const PCAP_HEADER: usize = 24;

/// An upload, and a session of five messages whose third is repaired.
pub fn mixed() -> Trace {
    let (up, down) =
        (Tcp::new("10.0.0.2:4000", "10.0.0.1:80"), Tcp::new("10.0.0.1:80", "10.0.0.2:4000"));
    let mut trace = Trace::default();
    trace
        .tcp(0, Tcp { seq: 0, flags: SYN, ..up })
        .tcp(2 * MS, Tcp { len: 4000, ..up })
        .tcp(9 * MS, Tcp { ack: 4001, len: 2, ..down })
        .tcp(10 * MS, Tcp { seq: 4001, ack: 3, ..up })
        .udp(SECOND, SENDER, GROUP, &mold("DAY1", 1..3))
        .udp(3 * SECOND, SENDER, GROUP, &mold("DAY1", 4..6))
        .udp(3001 * MS, CLIENT, SENDER, &mold_header("DAY1", 3, 1))
        .udp(3002 * MS, SENDER, CLIENT, &mold("DAY1", 3..4));
    trace
}

fn sandbox_with(capture: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.pcap", capture);
    sandbox
}

#[test]
fn a_person_is_told_what_the_counts_mean() {
    let run = sandbox_with(mixed().pcap()).run("analyze a.pcap").exits(0);
    let words = run.text().split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in [
        "payload bytes 4,000 2",
        "pure ACKs 1 0 25% of all packets",
        "handshake 2.00 ms, 20% of the call",
        "against an MTU of 1500. This is offload",
        "gaps 1, missing 1 message: 3 never repaired none",
        "gap to repair median 2.00 ms",
        "asked by 10.0.0.2:902: 1 request for 1 message",
        "silences 2.00 s at 1.00 s",
        "worst burst 1 datagram in one millisecond",
    ] {
        assert!(words.contains(phrase), "{phrase:?} is not in:\n{}", run.text());
    }
    assert_eq!(run.stderr, "");
}

#[test]
fn json_has_the_counts_that_scripts_rely_on() {
    let json =
        sandbox_with(mixed().pcap()).run("analyze a.pcap --json --silence 3s").exits(0).json();
    let (tcp, mold) = (&json["tcp"][0], &json["mold"][0]);
    assert_eq!([&json["packets"], &tcp["payload_bytes"], &tcp["pure_acks"]], [8, 4002, 1]);
    assert_eq!([&mold["messages"], &mold["gaps"], &mold["silences"]], [4, 1, 0]);
    assert_eq!(mold["session"], "DAY1");
}

#[test]
fn only_the_busiest_flows_are_described_until_all_are_asked_for() {
    let mut trace = Trace::default();
    (1..=12).for_each(|port| _ = trace.tcp(0, Tcp::new(&format!("10.0.0.1:{port}"), CLIENT)));
    let sandbox = sandbox_with(trace.pcap());
    let text = |flags| sandbox.run(&format!("analyze a.pcap {flags}")).exits(0).text().to_owned();
    assert!(text("").contains("And 2 quieter TCP connections"));
    assert_eq!(
        ["", "--all", "--port 3,4"].map(|flags| text(flags).matches("(A)").count()),
        [10, 12, 2]
    );
    assert!(text("--port 99").contains("was found on port 99"));
}

#[test]
fn a_cut_off_capture_is_a_warning_and_a_damaged_one_an_error_and_both_give_results() {
    let file = mixed().pcap();
    let cut = sandbox_with(&file[..file.len() - 3]).run("analyze a.pcap --json").exits(0);
    let json = cut.says("warning: a.pcap is cut off").says("the first 7 packets").json();
    assert_eq!((&json["packets"], &json["complete"]), (&7.into(), &false.into()));

    let damaged = sandbox_with([file, vec![0xee; 40]].concat()).run("analyze a.pcap --json");
    assert_eq!(damaged.exits(1).says("is damaged").json()["packets"], 8);
}

#[test]
fn an_extract_from_a_cut_off_capture_is_no_success() {
    let mut trace = mixed();
    trace.udp(4 * SECOND, SENDER, GROUP, &mold("DAY1", 6..7));
    let file = trace.pcap();
    let run = sandbox_with(&file[..file.len() - 3]).run("analyze a.pcap --extract").exits(3);
    run.says("extracted 5 messages").says("is cut off");
}

#[test]
fn a_person_is_told_of_tunnels_and_of_what_was_not_opened() {
    let inner = fanwire_pcap::packets::ethernet(&udp(SENDER, GROUP, &mold("DAY1", 1..3)));
    let mut trace = Trace::default();
    trace.udp(0, CLIENT, "10.0.0.9:51820", &[4; 32]);
    let closed = sandbox_with(trace.pcap()).run("analyze a.pcap --extract");
    closed.exits(1).says("not opened: WireGuard (1 packet)");

    trace.udp(0, CLIENT, "10.0.0.9:4789", &[b"\x08\0\0\0\0\0\x01\0", &inner[..]].concat());
    let run = sandbox_with(trace.pcap()).run("analyze a.pcap").exits(0);
    let words = run.text().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("tunnels VXLAN (1 packet) not opened WireGuard (1 packet)"), "{words}");
}

#[test]
fn wrong_input_gets_its_cause_and_remedy() {
    let sandbox = sandbox_with(mixed().pcap());
    sandbox.write("notes.txt", "21:59:46.105835 IP a > b\n");
    for (arguments, code, said) in [
        ("notes.txt", 1, "notes.txt: it is text, not a pcap or pcapng capture"),
        ("absent.pcap", 1, "No such file"),
        (".", 1, "it is a directory"),
        ("-", 1, "standard input: it is empty"),
        ("--extract", 2, "name the capture"),
        ("- --extract", 2, "save it to a file"),
        ("a.pcap --extract out.bin", 2, "one of DAY1@239.1.1.1:901"),
        ("a.pcap --extract --port 80", 1, "holds no MoldUDP64 or Fanwire messages"),
        ("a.pcap --framing len16", 2, "--extract"),
        ("notes.txt --plot a.pcap", 2, "ends in .svg"),
        ("a.pcap --plot -", 2, "ends in .svg"),
        ("a.pcap --plot a.svg --interval 0s", 2, "longer than 0"),
    ] {
        sandbox.run(&format!("analyze {arguments}")).exits(code).says(said).wrote("");
    }
    sandbox.run("analyze a.pcap --plot absent/a.svg").exits(1).says("cannot write absent/a.svg");
}

#[test]
fn the_plot_is_written_beside_the_report() {
    let sandbox = sandbox_with(mixed().pcap());
    sandbox.run("analyze a.pcap --plot a.svg --interval 5ms --json").exits(0).json();
    let svg = sandbox.read("a.svg");
    assert!(svg.starts_with("<svg") && svg.contains("DAY1") && svg.contains("packets in 5 ms"));
}

/// The SVG of a capture, and what the command said while drawing it.
fn plot(trace: &Trace) -> (String, String) {
    let sandbox = sandbox_with(trace.pcap());
    let run = sandbox.run("analyze a.pcap --plot a.svg").exits(0);
    (sandbox.read("a.svg"), run.stderr)
}

#[test]
fn a_plot_counts_each_direction_and_an_empty_capture_has_one_too() {
    let (svg, _) = plot(&mixed());
    for key in ["from 10.0.0.2:4000 (3)", "from 10.0.0.1:80 (1)", "requests (1)"] {
        assert!(svg.contains(key), "{key:?} is not in:\n{svg}");
    }
    assert!(plot(&Trace::default()).0.contains("packets (0)"));
}

#[test]
fn the_busiest_flows_are_drawn() {
    let mut trace = Trace::default();
    for port in (1..=8).flat_map(|port| vec![port; port]) {
        trace.tcp(0, Tcp::new(&format!("10.0.0.1:{port}"), "10.0.0.2:80"));
    }
    let (svg, said) = plot(&trace);
    assert!(said.contains("leaves out 2 quieter flows"), "{said}");
    assert!(svg.contains("10.0.0.1:3") && !svg.contains("10.0.0.1:2"));
}

#[test]
fn names_from_the_capture_stay_text_in_a_plot() {
    let mut trace = Trace::default();
    trace.udp(0, SENDER, GROUP, &mold("<script>&", 1..2));
    let frames = [fanwire::bind(0, "</text>\u{202e}\u{ffff}"), fanwire::run(0, 1..2)];
    trace.udp(0, SENDER, "239.1.1.2:2", &fanwire::data(2, 0, &frames));
    let (svg, _) = plot(&trace);
    assert!(svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script"));
    assert!(svg.contains(r"&lt;/text&gt;\u202e\uffff"), "{svg}");
}

#[test]
fn messages_are_extracted_in_the_framing_and_a_loss_is_exit_code_3() {
    let mut trace = mixed();
    let sandbox = sandbox_with(trace.pcap());
    for arguments in ["a.pcap --extract", "--extract a.pcap", "a.pcap --extract DAY1"] {
        let run = sandbox.run(&format!("analyze {arguments}")).exits(0);
        run.wrote("msg-1\nmsg-2\nmsg-3\nmsg-4\nmsg-5\n");
    }
    trace.udp(0, SENDER, "239.1.1.2:901", &mold_of("DAY2", 1, &["a\nb", ""]));
    trace.udp(1, SENDER, "239.1.1.2:901", &mold_header("DAY2", 5, 65535));
    sandbox.write("a.pcap", trace.pcap());
    sandbox.run("analyze a.pcap --extract").exits(2).says("several");
    sandbox.run("analyze a.pcap --extract DAY2").exits(3).says("holds a newline");
    let run = sandbox.run("analyze a.pcap --extract DAY2 --framing len16").exits(3);
    run.says("lacks 2 messages: 3-4").wrote("\0\x03a\nb\0\0");
}

#[test]
fn a_stream_that_was_aborted_or_a_capture_that_is_cut_off_is_no_whole_extract() {
    for (reason, cut_off, code) in [(0, 0, 0), (1, 0, 3), (0, 1, 3)] {
        let mut trace = Trace::default();
        trace.udp(0, SENDER, GROUP, &fanwire::data(2, 0, &[fanwire::run(0, 1..3)]));
        trace.udp(MS, SENDER, CLIENT, &fanwire::data(1, 0, &[fanwire::frame(22, &[&[reason]])]));
        let file = trace.pcap();
        let sandbox = sandbox_with(&file[..file.len() - cut_off]);
        assert_eq!(sandbox.run("analyze a.pcap --extract").exits(code).text().lines().count(), 2);
        let report = sandbox.run("analyze a.pcap --json").exits(0).json();
        assert_eq!(report["lanes"][0]["aborted"], reason == 1);
    }
}

#[test]
fn names_from_the_capture_reach_no_terminal_as_controls() {
    let mut trace = Trace::default();
    trace.udp(0, SENDER, GROUP, &fanwire::beacon(fanwire::PUBLISHER, "\x1b[2J\u{9b}\n"));
    trace.udp(0, SENDER, GROUP, &fanwire::data(2, 0, &[fanwire::run(0, 1..2)]));
    let sandbox = sandbox_with(trace.pcap());
    for flags in ["", "--json"] {
        let run = sandbox.run(&format!("analyze a.pcap {flags}")).exits(0);
        assert!(
            run.text().contains(r"\u001b[2J\u009b") && !run.text().contains(['\x1b', '\u{9b}'])
        );
    }
}

#[test]
fn ctrl_c_on_a_live_pipe_gives_the_report_with_what_its_writer_still_held() {
    let (sandbox, mut trace) = (Sandbox::new(), mixed());
    // More than a pipe holds, so that the command is known to be reading.
    (0..9).for_each(|_| _ = trace.udp(0, SENDER, CLIENT, &[0xff; 60_000]));
    let mut process = sandbox.fanwire("analyze - --json").start();
    process.feed(trace.pcap());
    process.signal(Signal::INT);
    process.feed(&trace.pcap()[PCAP_HEADER..]);
    assert_eq!(process.finish().exits(0).says("interrupted").json()["packets"], 34);
}

#[test]
fn a_gap_of_nearly_all_numbers_is_reported() {
    let mut trace = mixed();
    trace.udp(4 * SECOND, SENDER, GROUP, &mold_header("DAY1", u64::MAX, 0));
    let run = sandbox_with(trace.pcap()).run("analyze a.pcap").exits(0);
    assert!(run.text().contains("6-18446744073709551614"), "{}", run.text());
}

/// Every round leaves something open in every kind of flow, and nothing ever closes.
fn worst_rounds(rounds: std::ops::Range<u64>) -> Vec<u8> {
    let mut trace = Trace::default();
    for n in rounds {
        trace.tcp(n * MS, Tcp { seq: n as u32 * 2, len: 1, ..Tcp::new(SENDER, CLIENT) });
        trace.udp(n * MS, SENDER, GROUP, &mold_of("S", n * 2 + 1, &["x"]));
        trace.udp(n * MS, CLIENT, SENDER, &mold_header("S", n * 2 + 2, 1));
        trace.udp(n * MS, CLIENT, SENDER, &mold_header(&n.to_string(), 1, 1));
        trace.udp(0, SENDER, "239.1.1.2:1", &fanwire::data(2, n * 2, &[]));
        trace.0.push((n * MS, fragments(&udp(SENDER, CLIENT, &[0; 16]), n as u16, 8).remove(0)));
    }
    trace.pcap()
}

#[test]
fn memory_does_not_grow_with_packets() {
    let sandbox = Sandbox::new();
    let mut process = sandbox.fanwire("analyze - --json --plot a.svg").start();
    let mut peak_kib_after = |bytes: &[u8]| -> u64 {
        process.feed(bytes);
        crate::support::procfs::status(&process, "VmHWM")
    };
    let early = peak_kib_after(&worst_rounds(0..20_000));
    let late = peak_kib_after(&worst_rounds(20_000..200_000)[PCAP_HEADER..]);
    assert!(late < early + 1024, "{early} KiB, and {late} KiB after ten times the packets");
    assert_eq!(process.close_input().finish().exits(0).json()["mold"][0]["gaps"], 199_999);
}
