//! MoldUDP64 between hosts, against Nassau and under tshark's eye.
//!
//! Run `benchmarks/peers/build-nassau` first: there is no network inside the tests' namespaces.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::{Launch, Process, eventually};

const NASSAU: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/benchmarks/nassau");
const GROUP: &str = "239.1.2.3:26400";
const MESSAGES: u64 = 10_000;

/// What the Nassau peer sends, and how it prints what it gets.
fn lines() -> String {
    (1..=MESSAGES).map(|number| format!("msg-{number}\n")).collect()
}

/// A tool in the lab's folder, beside the switch. `arguments` are split at spaces.
fn tool(lab: &Lab, program: &str, arguments: &str) -> Launch {
    let mut command = Command::new(program);
    command.args(arguments.split_whitespace()).current_dir(lab.sandbox.folder());
    Launch::new(command)
}

fn nassau(lab: &Lab, host: u8, arguments: &str) -> Process {
    let is_built = Path::new(NASSAU).join("NassauPeer.class").exists();
    assert!(is_built, "run benchmarks/peers/build-nassau first");
    let java = tool(lab, "netlab", &format!("on h{host} java NassauPeer {arguments}"));
    java.env("CLASSPATH", format!("{NASSAU}:{NASSAU}/*")).start().ready()
}

fn mold_sub(lab: &Lab, host: u8, flags: &str) -> Process {
    let feed = format!("--interface eth0 --group {GROUP} --request 10.77.0.1:26401");
    lab.on(host, &format!("mold sub {feed} {flags}")).start().ready()
}

/// Publishes [`lines`] from host 1, and stays until it is interrupted.
fn mold_pub(lab: &Lab, flags: &str) -> Process {
    lab.sandbox.write("input", lines());
    let feed = format!("--interface eth0 --group {GROUP} --request-port 26401 --session DAY1");
    lab.on(1, &format!("mold pub {feed} --file input --linger 1min {flags}")).start()
}

fn interrupt(process: Process) {
    process.signal(Signal::INT);
    process.finish().exits(0);
}

#[test]
#[ignore = "needs scripts/netlab and Nassau"]
fn nassau_reaches_fanwire_exactly_at_5_percent_loss() {
    Lab::enter(2, |lab| {
        lab.lose(1..=2, 5);
        let receiver = mold_sub(lab, 2, "--session DAY1 --stats stats");
        let _publisher =
            nassau(lab, 1, &format!("publish {GROUP} 10.77.0.1 26401 DAY1 {MESSAGES}"));
        receiver.finish().exits(0).wrote(lines());
        assert!(lab.sandbox.counter("stats", "messages_recovered") > 0);
    });
}

#[test]
#[ignore = "needs scripts/netlab and Nassau"]
fn fanwire_reaches_nassau_exactly_at_5_percent_loss() {
    Lab::enter(2, |lab| {
        lab.lose(1..=2, 5);
        let receiver = nassau(lab, 2, &format!("receive {GROUP} 10.77.0.2 10.77.0.1:26401"));
        // The rate makes enough packets that some are sure to be lost.
        let publisher = mold_pub(lab, "--rate 50k --stats stats");
        receiver.finish().exits(0).wrote(lines());
        interrupt(publisher);
        assert!(lab.sandbox.counter("stats", "repair_packets_sent") > 0);
    });
}

fn tshark(lab: &Lab, file: &str, arguments: &str) -> String {
    let arguments = format!("-n -r {file} -d udp.port==26400-26401,moldudp64 {arguments}");
    tool(lab, "tshark", &arguments).run().exits(0).text().to_owned()
}

/// The packets with any remark but the note that tshark puts on each request and end of session.
fn complaints(lab: &Lab, file: &str) -> String {
    tshark(lab, file, "-Y _ws.malformed||_ws.expert.severity>note")
}

#[test]
#[ignore = "needs scripts/netlab and tshark"]
fn tshark_decodes_every_kind_of_packet_with_no_complaint() {
    Lab::enter(2, |lab| {
        let capture = tool(lab, "dumpcap", "-i port1 -f udp -B 32 -w ours.pcapng").start();
        capture.stderr.wait_for("File:");
        lab.lose(1..=2, 5);
        let receiver = mold_sub(lab, 2, "");
        let publisher = mold_pub(lab, "--rate 50k");
        receiver.finish().exits(0).wrote(lines());
        interrupt(publisher);
        let fields = "-T fields -e udp.dstport -e udp.srcport -e moldudp64.session \
                      -e moldudp64.count -e moldudp64.msgseq";
        let last = "-Y moldudp64.count==65535";
        eventually("the capture holds the end of session", || {
            let arguments = format!("-n -r ours.pcapng -d udp.port==26400,moldudp64 {last}");
            !tool(lab, "tshark", &arguments).run().stdout.is_empty()
        });
        interrupt(capture);
        assert_eq!(complaints(lab, "ours.pcapng"), "");

        let (mut kinds, mut multicast) = (BTreeSet::new(), Vec::new());
        for line in tshark(lab, "ours.pcapng", fields).lines() {
            let [to, from, session, count, seqs] = line.split('\t').collect::<Vec<_>>()[..] else {
                panic!("tshark wrote {line:?}");
            };
            assert_eq!(session, "DAY1      ");
            kinds.insert(match (to, from, count) {
                ("26401", ..) => "request",
                (_, "26401", _) => "reply",
                (.., "0") => "heartbeat",
                (.., "65535") => "end",
                _ => {
                    multicast.extend(seqs.split(',').map(|seq| seq.parse::<u64>().unwrap()));
                    "data"
                }
            });
        }
        assert_eq!(Vec::from_iter(kinds), ["data", "end", "heartbeat", "reply", "request"]);
        assert!(multicast.into_iter().eq(1..=MESSAGES));

        // The same check does object to a message that is shorter than its length says.
        let header = "41 41 41 41 41 41 41 41 41 41 00 00 00 00 00 00 00 01 00 01";
        lab.sandbox.write("bad.txt", format!("0000 {header} 00 09 68 69\n"));
        tool(lab, "text2pcap", "-u 9,26400 bad.txt bad.pcapng").run().exits(0);
        assert_ne!(complaints(lab, "bad.pcapng"), "");
    });
}

#[test]
#[ignore = "needs scripts/netlab"]
fn nothing_leaves_or_enters_a_host_until_an_interface_is_named() {
    Lab::enter(2, |lab| {
        let seen_by_2 = lab.watch(2, "any", "");
        let feed = format!("--group {GROUP} --request-port 26401 --session HOME --linger 1min");
        let publisher = lab.on(1, &format!("mold pub {feed} --stats stats hello")).start().ready();
        let local = format!("mold sub --group {GROUP} --request 127.0.0.1:26401");
        lab.on(1, &local).run().exits(0).wrote("hello\n");
        assert_eq!(seen_by_2(), 0);

        // Host 2 has a feed of the same name, and asks host 1 for the message that it lacks.
        let twin = "--interface eth0 --session HOME --first-seq 2 --linger 1min again";
        let _twin = lab.on(2, &format!("mold pub --group {GROUP} {twin}")).start();
        mold_sub(lab, 2, "--max-delay 200ms").finish().exits(3).says("numbers 1 to ");
        interrupt(publisher);
    });
}

#[test]
#[ignore = "needs scripts/netlab"]
fn a_second_network_carries_the_session_when_the_first_is_cut() {
    Lab::enter(2, |lab| {
        lab.netlab("on h1 ip link add eth1 type veth peer name eth1 netns h2");
        for host in 1..=2 {
            lab.netlab(&format!("on h{host} ip address add 10.78.0.{host}/24 dev eth1"));
            lab.netlab(&format!("on h{host} ip link set eth1 up"));
        }
        lab.netlab("cut h1");
        let receiver = mold_sub(lab, 2, "--redundant-interface eth1");
        let publisher = mold_pub(lab, "--redundant-interface eth1");
        receiver.finish().exits(0).wrote(lines());
        publisher.signal(Signal::INT);
        publisher.finish().exits(0).says("cannot multicast");
    });
}
