//! `fanwire top`, `--metrics` and the explanation of a time-out, on one host.

use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::pty::{self, Window};
use crate::support::{Capture, Process, Sandbox, eventually, feed};

const LEAVES_THE_SCREEN: &[u8] = b"\x1b[?7h\x1b[?25h\x1b[?1049l";

/// A stream that outlasts any test.
pub fn stream(sandbox: &Sandbox, arguments: &str) -> Process {
    sandbox.write("input", feed::numbered_lines(1..=200_000, 10));
    sandbox.fanwire(&format!("pub --file input {arguments}")).start()
}

pub fn sample_until(sandbox: &Sandbox, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let mut sample = Value::Null;
    eventually(what, || {
        sample = sandbox.run("top --json --interval 200ms").exits(0).json();
        is_wanted(&sample)
    });
    sample
}

pub fn problem<'a>(sample: &'a Value, kind: &str) -> Option<&'a Value> {
    sample["problems"].as_array().unwrap().iter().find(|problem| problem["kind"] == kind)
}

fn node_of<'a>(sample: &'a Value, process: &Process) -> &'a Value {
    let mut nodes = sample["nodes"].as_array().unwrap().iter();
    nodes.find(|node| node["pid"] == process.id()).unwrap_or(&Value::Null)
}

#[test]
fn a_sample_has_the_rates_that_its_totals_imply_and_names_the_lossy_subscriber() {
    let sandbox = Sandbox::new();
    let subscribers =
        ["", "--inject-loss 20%", "--transport tcp"].map(|f| sandbox.sub(&format!("t {f}")));
    let publisher = stream(&sandbox, "t --rate 1000 --wait-for 3");
    let sample = sample_until(&sandbox, "all have rates, and one is a crybaby", |sample| {
        let has_rates = |process| node_of(sample, process)["per_second"].is_object();
        subscribers.iter().all(has_rates) && problem(sample, "crybaby").is_some()
    });
    let (crybaby, sender) = (problem(&sample, "crybaby").unwrap(), node_of(&sample, &publisher));
    assert_eq!(crybaby["node"], node_of(&sample, &subscribers[1])["id"], "{sample}");
    assert_eq!(crybaby["publisher"], sender["id"]);
    for (process, transport) in subscribers.iter().zip(["shm", "multicast", "tcp"]) {
        let mut rows = sample["subscribers"].as_array().unwrap().iter();
        let row = rows.find(|row| row["id"] == node_of(&sample, process)["id"]).unwrap();
        assert_eq!(row["reception"], transport);
        assert_eq!(row["loss"].as_f64().unwrap() > 0.0, transport == "multicast", "{row}");
    }
    // The pace is kept on average, so some sample is near it however busy the machine is.
    sample_until(&sandbox, "the rates are those of the stream", |sample| {
        let is_near =
            |rate: &Value| rate.as_f64().is_some_and(|rate| (900.0..1100.0).contains(&rate));
        is_near(&sample["topics"][0]["messages_per_second"])
            && is_near(&node_of(sample, &publisher)["per_second"]["messages_published"])
            && is_near(&node_of(sample, &subscribers[0])["per_second"]["messages_delivered"])
    });
}

#[test]
fn a_paused_subscriber_is_shown_not_to_answer_and_to_hold_the_publisher_back() {
    let sandbox = Sandbox::new();
    let (_healthy, paused) = (sandbox.sub("t"), sandbox.sub("t"));
    let flags = "--transport unicast --max-stall never --node-timeout 60s";
    let _publisher = stream(&sandbox, &format!("t --rate 5000 --wait-for 2 {flags}"));
    let top =
        sandbox.fanwire("top --count 1000 --json --interval 100ms --node-timeout 60s").start();
    paused.stdout.wait_for("1\n");
    top.stdout.wait_for(&format!("\"pid\":{},", paused.id()));
    paused.stop();
    top.stdout.wait_until("both problems", |bytes| {
        let Some(line) = bytes.rsplit(|byte| *byte == b'\n').nth(1) else { return false };
        let sample = serde_json::from_slice(line).unwrap();
        let id = &node_of(&sample, &paused)["id"];
        let is_named = |kind| problem(&sample, kind).is_some_and(|problem| problem["node"] == *id);
        is_named("no-answer") && is_named("laggard")
    });
}

#[test]
fn a_pipe_gets_plain_tables_and_an_end() {
    let sandbox = Sandbox::new();
    let top = |flags| sandbox.run(&format!("top --interval 50ms {flags}")).exits(0);
    top("").says("no nodes were found").says("try --interface");
    let _publisher = stream(&sandbox, "a\u{202e}b --rate 10");
    eventually("the topic is shown", || top("").text().contains("\na\\u202eb  "));
    let twice = top("--count 2");
    assert_eq!(twice.text().matches("domain ").count(), 2);
    assert!(!twice.text().contains(['\x1b', '\u{202e}']));
    eventually("the limit is told", || top("--topics 0").text().contains("1 topic (0 fetched)"));
    sandbox.run("top --interval 1ms").exits(2).says("from 50ms to 1h");
}

#[test]
fn the_view_fits_every_size_and_has_tabs() {
    let sandbox = Sandbox::new();
    let _nodes = (sandbox.sub("**"), stream(&sandbox, "prices.AAPL --rate 10"));
    let (window, top) = Window::start(sandbox.fanwire("top --interval 50ms"), 80, 24);
    let is_full =
        |frame: &str| ["SUBSCRIBER ", "NODE ", "prices.AAPL"].iter().all(|it| frame.contains(it));
    window.frame(24, "three tables", is_full);
    for (columns, rows) in [(1, 1), (200, 2), (3, 60), (40, 9), (132, 43)] {
        window.resize(columns, rows);
        let fits =
            |frame: &str| frame.split('\n').all(|row| row.chars().count() == usize::from(columns));
        window.frame(rows.into(), "a frame of the new size", fits);
    }
    window.press("\x1b[D\x1b[6~");
    window.frame(43, "topics alone", |frame| frame.contains("prices.AAPL") && !is_full(frame));
    window.press("q");
    top.finish().exits(0);
}

#[test]
fn the_terminal_is_restored_however_it_ends() {
    let sandbox = Sandbox::new();
    let (untouched, _) = Window::start(sandbox.fanwire("--version"), 80, 24);
    for key in [Some("q"), Some("\x03"), None] {
        let (window, top) = Window::start(sandbox.fanwire("top"), 80, 24);
        window.frame(24, "a hint", |frame| frame.contains("no nodes were found"));
        assert_ne!(window.modes(), untouched.modes());
        key.map_or_else(|| top.signal(Signal::TERM), |key| window.press(key));
        top.finish().exits(0);
        assert!(window.output.all().ends_with(LEAVES_THE_SCREEN));
        assert_eq!(window.modes(), untouched.modes());
    }

    let ((keyboard, input), (screen, output)) = (pty::open(), pty::open());
    let screen = Capture::of(Some(screen));
    let top = sandbox.fanwire("top").env("TERM", "xterm").stdin(input).stdout(output).start();
    screen.wait_for("no nodes");
    drop(keyboard);
    top.finish().exits(1).says("cannot use the terminal");
    assert!(screen.all().ends_with(LEAVES_THE_SCREEN));
}

#[test]
fn a_metrics_port_is_one_nodes_alone() {
    let sandbox = Sandbox::new();
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    let refused = sandbox.run(&format!("sub t --metrics {address}")).exits(1);
    refused.says(&format!("could not serve metrics at {address}")).says("its own port");
    let shared = sandbox.fanwire("top --interval 50ms").env("FANWIRE_METRICS", address);
    shared.env("FANWIRE_PORT", address.port()).run().exits(0);
    sandbox.run("sub t --metrics 9464").exits(2).says("such as 127.0.0.1:9464");

    let bench = sandbox.run("bench ping --count 10 --metrics 127.0.0.1:0").exits(0);
    assert_eq!(bench.stderr.matches("serving metrics at http://127.0.0.1:").count(), 1);
    // Below the ephemeral ports, so that nothing else can take it.
    let fixed = 30_000 + std::process::id() % 2000;
    sandbox.run(&format!("bench ping --count 10 --metrics 127.0.0.1:{fixed}")).exits(0);
}

#[test]
fn a_subscriber_that_times_out_says_what_it_saw() {
    let sandbox = Sandbox::new();
    let timed_out = |pattern| sandbox.run(&format!("sub {pattern} --timeout 100ms")).exits(4);
    timed_out("t").says("no node is heard");
    let _publisher = sandbox.fanwire("pub prices.AAPL").start();
    let says = |pattern, text| eventually(text, || timed_out(pattern).stderr.contains(text));
    says("price.*", "the topic \"prices.AAPL\" is published; did you mean");
    says("orders", "1 node answered with 1 topic, and nothing matches");
    says("prices.*", "publishes \"prices.AAPL\", but has published nothing yet");
}
