//! Pins the keys and types of the JSON that the commands write; see
//! `docs/reference/compatibility.md`.
//!
//! Each function below runs real commands so that their arrays have items and their optional keys
//! have values.

mod listing;

use std::net::UdpSocket;
use std::process::Command;

use fanwire_pcap::packets::{ethernet, fanwire, fragments, mold, mold_header, udp};
use fanwire_pcap::{MS, SECOND};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::analyze::{CLIENT, GROUP, SENDER};
use crate::bench::instruments::{serve, unprivileged};
use crate::doctor::check;
use crate::mold::Exchange;
use crate::pubsub::loss::overrun;
use crate::support::{Sandbox, eventually, feed, json_lines};
use crate::{analyze, top};
use listing::Listing;

#[test]
fn keys_and_types_are_as_pinned() {
    let mut listing = Listing::default();
    let commands = [streams, mold_feed, services, cluster, benchmarks, capture, plans];
    for add in commands.into_iter().chain([doctor_report, doctor_probe, doctor_host]) {
        add(&mut listing, &Sandbox::new());
    }
    let mut pin = Command::new("../../testing/api-snapshots/pin");
    let result = pin.args(["json", "printf", "%s", &listing.text()]).output().unwrap();
    assert!(result.status.success(), "{}", String::from_utf8_lossy(&result.stderr));
}

/// Runs a command to its end with `--json`, and lists the record that it writes.
fn add_run(listing: &mut Listing, sandbox: &Sandbox, command: &str, arguments: &str) {
    let run = sandbox.run(&format!("{command} {arguments} --json"));
    assert!(!run.stdout.is_empty(), "{command} {arguments}: {}", run.stderr);
    listing.add(&format!("{command} --json"), &run.json());
}

fn streams(listing: &mut Listing, sandbox: &Sandbox) {
    let subscriber = sandbox.sub("t --json --until-end --stats sub");
    sandbox.write("input", b"text\n\xff\n");
    sandbox.run("pub t --file input --wait-for 1 --stats pub").exits(0);
    listing.add_all("sub --json", &subscriber.finish().exits(0).json_lines());
    listing.add_all("COMMAND --stats", &["pub", "sub"].map(|file| sandbox.stats(file)));

    let (subscriber, output) = overrun(sandbox, "--until-end");
    subscriber.finish().exits(3);
    listing.add_all("sub --json", &json_lines(&output.all()));

    sandbox.write("input", feed::numbered_lines(1..=100, 30));
    add_run(listing, sandbox, "demo", "--file input");
}

fn mold_feed(listing: &mut Listing, _: &Sandbox) {
    let exchange = Exchange::new();
    exchange.sandbox.write("input", b"text\n\xff\n".repeat(20_000));
    let flags = "--from 1 --json --inject-loss 40% --stats stats";
    let subscriber = exchange.mold("sub", flags).start().ready();
    let _publisher = exchange.publish("--file input");
    listing.add_all("mold sub --json", &subscriber.finish().exits(3).json_lines());
    listing.add("mold COMMAND --stats", &exchange.sandbox.stats("stats"));
}

fn services(listing: &mut Listing, sandbox: &Sandbox) {
    let responder = sandbox.fanwire("reply time noon --count 2 --json").start().ready();
    sandbox.write("binary", b"\xff");
    add_run(listing, sandbox, "request", "time now --timeout 60s");
    add_run(listing, sandbox, "request", "time --file binary --timeout 60s");
    listing.add_all("reply --json", &responder.finish().exits(0).json_lines());

    let watcher = sandbox.fanwire("map m watch --json").start().ready();
    sandbox.write("entries", b"a\t1\n\xff\t\xff\n");
    sandbox.run("map m load --file entries").exits(0);
    add_run(listing, sandbox, "map m get", "a");
    add_run(listing, sandbox, "map m dump", "");
    sandbox.run("map m remove a").exits(0);
    watcher.stdout.wait_for("remove");
    watcher.signal(Signal::INT);
    let mut events = watcher.finish().exits(0).json_lines();

    // A map is stale for as long as its seed is silent.
    let seed = UdpSocket::bind("127.0.0.1:0").unwrap();
    let command = format!("map m watch --json --peer {}", seed.local_addr().unwrap());
    let stale = sandbox.fanwire(&command).start().ready();
    stale.stdout.wait_until("a status", |out| out.ends_with(b"\n"));
    events.extend(json_lines(&stale.stdout.so_far()));
    listing.add_all("map m watch --json", &events);
}

fn cluster(listing: &mut Listing, sandbox: &Sandbox) {
    let _outsider = sandbox.sub("t --domain 7");
    let _subscribers = ["", "--inject-loss 20%"].map(|flags| sandbox.sub(&format!("t {flags}")));
    let _publisher = top::stream(sandbox, "t --rate 1000 --wait-for 2");
    let sample = top::sample_until(sandbox, "a crybaby and every rate are shown", |sample| {
        let has_rates = |rows: &str, key: &str| !sample[rows][0][key].is_null();
        top::problem(sample, "crybaby").is_some()
            && has_rates("nodes", "per_second")
            && has_rates("subscribers", "loss")
            && has_rates("topics", "messages_per_second")
    });
    listing.add("top --json", &sample);
    eventually("every list has an item", || {
        let listed = sandbox.run("ls --json --listen 500ms").exits(0).json();
        listing.add("ls --json", &listed);
        let mut lists = listed.as_object().unwrap().values().filter_map(Value::as_array);
        let mut nodes = listed["nodes"].as_array().unwrap().iter();
        lists.all(|list| !list.is_empty()) && nodes.all(|node| node["complete"] == true)
    });

    let watcher = sandbox.fanwire("ls --watch t --json").start().ready();
    watcher.stdout.wait_until("a view with both roles", |out| {
        let has_both = |view: &Value| ["publishers", "subscribers"].map(|k| view[k][0].is_string());
        out.ends_with(b"\n") && json_lines(out).iter().any(|view| has_both(view) == [true; 2])
    });
    watcher.signal(Signal::INT);
    listing.add_all("ls --watch --json", &watcher.finish().exits(0).json_lines());
}

fn benchmarks(listing: &mut Listing, sandbox: &Sandbox) {
    for (client, server) in [("bench ping", "bench pong"), ("bench send", "bench recv")] {
        for mode in ["--rate 5k", "--raw"] {
            let remote = sandbox.fanwire(&format!("{server} --json")).start().ready();
            add_run(listing, sandbox, client, &format!("{mode} --count 50 --warmup 10ms --remote"));
            listing.add(&format!("{server} --json"), &remote.finish().json());
        }
    }

    let jitter = "bench jitter --receivers 1 --duration 20ms --priority real-time,normal --json";
    listing.add("bench jitter --json", &unprivileged(jitter).run().exits(0).json());

    let (_server, address) = serve(sandbox);
    let calls = "buffer --buffers 32KiB --clients 1 --duration 20ms";
    add_run(listing, sandbox, "bench tcp", calls);
    add_run(listing, sandbox, "bench tcp", &format!("{calls} --connect {address}"));

    let experiments = sandbox.run("bench scale rate sleep --quick --json").exits(0);
    listing.add_all("bench scale --json", &experiments.json_lines());
}

fn capture(listing: &mut Listing, sandbox: &Sandbox) {
    let mut trace = analyze::mixed();
    let tunnelled = ethernet(&udp(SENDER, GROUP, &mold("DAY2", 1..3)));
    let data = |number, frames: &[Vec<u8>]| fanwire::data(2, number, frames);
    trace
        .udp(4 * SECOND, SENDER, GROUP, &mold_header("DAY1", 9, 0))
        .udp(4 * SECOND, CLIENT, GROUP, &fanwire::beacon(9, "subscriber"))
        .udp(4 * SECOND, CLIENT, "10.0.0.9:51820", &[4; 32])
        .udp(4 * SECOND, CLIENT, "10.0.0.9:4789", &[b"\x08\0\0\0\0\0\x01\0", &*tunnelled].concat())
        .udp(4 * SECOND, SENDER, GROUP, &fanwire::beacon(fanwire::PUBLISHER, "publisher"))
        .udp(4 * SECOND, SENDER, GROUP, &data(0, &[fanwire::bind(0, "t"), fanwire::run(0, 1..3)]))
        .udp(7 * SECOND, SENDER, GROUP, &data(2, &[fanwire::run(0, 4..5)]))
        .udp(7001 * MS, CLIENT, SENDER, &fanwire::nak(9, 2, 1, 1))
        .udp(7002 * MS, SENDER, GROUP, &data(1, &[fanwire::run(0, 3..4)]))
        .udp(7003 * MS, SENDER, GROUP, &data(4, &[fanwire::run(0, 6..7)]));
    trace.0.push((8 * SECOND, fragments(&udp(SENDER, CLIENT, &[0; 16]), 1, 8).remove(0)));
    sandbox.write("a.pcap", trace.pcap());
    add_run(listing, sandbox, "analyze", "a.pcap");
}

/// What `netstat -s`, `ethtool` and some files of `/proc` say on a host that drops this much.
fn host_report(drops: u32) -> String {
    format!(
        "\
Ip:
    {drops} packet reassemblies failed
Udp:
    900 packets received
    {drops} packet receive errors
    {drops} receive buffer errors
Tcp:
    900 segments received
TcpExt:
    TCPOFOQueue: {drops}
    IPReversePathFilter: {drops}
   sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode ref pointer drops
    1: 030201EF:1388 00000000:0000 07 00000000:0000FC00 00:00000000 00000000     0        0 17 2 0000000000000000 {drops}
00000384 {drops:08x} 00000001 00000000 00000000 00000000 00000000 00000000 00000000 00000000 00000000
Idx\tDevice    : Count Querier\tGroup    Users Timer\tReporter
2\teth0      :     1      V3
\t\t\t\t030201EF     1 0:00000000\t\t0
net.ipv4.conf.all.rp_filter = 1
NIC statistics:
     rx_missed_errors: {drops}
Coalesce parameters for eth0:
Adaptive RX: on  TX: off
rx-usecs: 25
Ring parameters for eth0:
Pre-set maximums:
RX: 4096
Current hardware settings:
RX: 256
Pause parameters for eth0:
RX: on
TX: on
"
    )
}

fn doctor_report(listing: &mut Listing, sandbox: &Sandbox) {
    sandbox.write("before", host_report(10));
    sandbox.write("after", host_report(25));
    add_run(listing, sandbox, "doctor --report", "before after");
}

fn doctor_probe(listing: &mut Listing, sandbox: &Sandbox) {
    let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let listen = format!("doctor --listen --interface lo --port {port}");
    let listener = sandbox.fanwire(&listen).start().ready();
    let probe = format!("doctor --probe 127.0.0.1:{port} --json --max-delay 1us");
    listing.add("doctor --probe --json", &sandbox.run(&format!("{probe} --duration 500ms")).json());

    // Only the list of losses is taken from a second probe, whose listener stops answering.
    let probe = sandbox.fanwire(&format!("{probe} --watch")).start();
    listener.stderr.wait_until("the second probe", |said| {
        String::from_utf8_lossy(said).matches("probed by").count() == 2
    });
    listener.stop();
    probe.stderr.wait_for("contact with");
    probe.signal(Signal::INT);
    listing.add("doctor --probe --json", &json!({"losses": probe.finish().json()["losses"]}));
}

fn doctor_host(listing: &mut Listing, sandbox: &Sandbox) {
    // The other checks depend on what the host lets a test read.
    const SAME_ON_EVERY_HOST: [&str; 5] =
        ["interface", "domain", "key", "socket-buffer", "real-time"];
    sandbox.make_keys(&["key"]);
    let _nodes = ["--domain 7", "--key-file key"]
        .map(|flags| sandbox.sub(&format!("t --interface lo {flags}")));
    let mut host = Value::Null;
    eventually("both nodes are heard", || {
        host = sandbox.run("doctor --interface lo --rate 1Mbit --sample 1s --json").json();
        let checks = host["checks"].as_array_mut().unwrap();
        checks.retain(|check| SAME_ON_EVERY_HOST.iter().any(|id| check["id"] == *id));
        checks.len() == SAME_ON_EVERY_HOST.len()
            && check(&host, "domain")["details"]["nodes_by_domain"]["7"] == 1
    });
    listing.add("doctor --json", &host);
}

fn plans(listing: &mut Listing, sandbox: &Sandbox) {
    add_run(listing, sandbox, "plan buffer", "--rate 1Gbit --pause 80ms");
    add_run(listing, sandbox, "plan latency", "--link 1Gbit --budget 1ms");
    add_run(listing, sandbox, "plan groups", "239.0.0.1 225.64.1.1 --count 2");
}
