//! `fanwire bench`, with the client and the server as real processes. No test asserts a speed.

pub mod instruments;

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Process, Sandbox};

const BRIEF: &str = "--warmup 10ms --json";

fn assert_faultless(result: &Value) {
    for key in ["lost", "disordered", "damaged"] {
        assert_eq!(result[key], 0, "{result}");
    }
}

fn assert_percentiles_rise(result: &Value) {
    let percentiles = ["p50_ns", "p99_ns", "p999_ns", "p99999_ns", "max_ns"]
        .map(|key| result[key].as_u64().unwrap());
    assert!(percentiles[0] > 0 && percentiles.is_sorted(), "{result}");
    let buckets = result["histogram"].as_array().unwrap();
    let total: u64 = buckets.iter().map(|bucket| bucket["count"].as_u64().unwrap()).sum();
    assert_eq!(result["samples"], total, "{result}");
}

/// Starts a remote pair that would run for an hour, and waits until it is being measured.
fn endless_round_trips(sandbox: &Sandbox, mode: &str) -> (Process, Process) {
    let observer = sandbox.sub("bench.ping --passive");
    let pong = sandbox.fanwire("bench pong --node-timeout 2s").start().ready();
    let flags = "--remote --rate 100 --duration 60min --node-timeout 2s";
    let ping = sandbox.fanwire(&format!("bench ping {flags} {mode} {BRIEF}")).start();
    observer.stdout.wait_for("Measured");
    (ping, pong)
}

#[test]
fn ping_starts_its_own_pong_in_every_mode() {
    let sandbox = Sandbox::new();
    for mode in [
        "",
        "--reactor caller",
        "--spin",
        "--rate 1k",
        "--transport multicast",
        "--in-flight 8",
        "--raw",
    ] {
        let result = sandbox.run(&format!("bench ping --count 50 {mode} {BRIEF}")).exits(0).json();
        assert_eq!(result["round_trips"], 50, "{mode}");
        assert_faultless(&result);
        assert_percentiles_rise(&result);
    }
}

#[test]
fn a_stream_over_many_topics_is_checked_message_by_message() {
    let sandbox = Sandbox::new();
    for mode in ["", "--rate 5k", "--transport multicast --repair peers --wait-for 2"] {
        let command = format!("bench send --topics 700 --size 1000 --count 2000 {mode} {BRIEF}");
        let result = sandbox.run(&command).exits(0).json();
        assert_eq!((&result["topics"], &result["messages"]), (&700.into(), &2000.into()), "{mode}");
        assert_faultless(&result);
    }
    sandbox.run("bench send --topics 2M").exits(2).says("choose a number from 1 to");
    sandbox.run("bench send --topics 2 --raw").exits(2);
}

#[test]
fn with_several_audiences_each_receiver_gets_its_own_topics_alone() {
    let sandbox = Sandbox::new();
    for mode in ["", "--transport multicast", "--transport multicast --rate 20k"] {
        let flags = "--topics 70 --audiences 7 --wait-for 3 --size 32 --count 2100";
        let result = sandbox.run(&format!("bench send {flags} {mode} {BRIEF}")).exits(0).json();
        assert_eq!((&result["audiences"], &result["sent"]), (&7.into(), &2100.into()), "{mode}");
        // Each of three receivers is in four of their seven sets.
        let receivers = result["receivers"].as_array().unwrap();
        assert_eq!(Vec::from_iter(receivers.iter().map(|it| &it["messages"])), [1200; 3], "{mode}");
        assert_faultless(&result);
    }
    sandbox.run("bench send --topics 70 --audiences 8 --wait-for 3").exits(2).says("from 1 to 7");
    sandbox.run("bench send --topics 2 --audiences 3 --wait-for 3").exits(2).says("from 1 to 2");
}

#[test]
fn scale_runs_its_experiments_and_labels_all_that_it_makes_as_simulated() {
    let sandbox = Sandbox::new();
    let names = "receivers gigabit senders rate tokens replicas sleep drop loss groups";
    let results = sandbox.run(&format!("bench scale {names} --quick --json --plots out"));
    let results = results.exits(0).json_lines();
    assert_eq!(results.len(), 10);
    for result in &results {
        let cases = result["cases"].as_array().unwrap();
        assert!(result["simulated"] == true && cases.len() >= 2, "{result}");
        assert!(cases.iter().all(|case| case["messages_per_second"].as_f64() > Some(0.0)));
        assert!(cases[0]["p99_ns"].as_f64() > Some(10_000.0), "{result}");
        assert!(cases[0]["peak_cache_bytes"].is_number(), "{result}");
    }
    let plots = fs::read_dir(sandbox.folder().join("out")).unwrap();
    let plots: Vec<_> =
        plots.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    assert!(plots.len() >= 10 && plots.iter().all(|svg| svg.contains("Simulated: ")));

    let table = sandbox.run("bench scale replicas --quick").exits(0);
    assert!(["(simulated)", "cache kB"].iter().all(|text| table.text().contains(text)));
    sandbox.run("bench scale --link 1Mbit").exits(2).says("choose a speed");
    sandbox.run("bench scale nothing").exits(2).says("receivers");
}

#[test]
fn a_flat_out_stream_of_any_size_has_a_rate_and_says_why_it_has_no_latency() {
    let sandbox = Sandbox::new();
    for (size, count) in [(0, 1000), (7, 1000), (1000, 1000), (3_000_000, 3)] {
        let arguments = format!("bench send --size {size} --count {count} {BRIEF}");
        let result = sandbox.run(&arguments).exits(0).json();
        assert_eq!((&result["size"], &result["messages"]), (&size.into(), &count.into()));
        assert!(result["messages_per_second"].as_f64().unwrap() > 0.0);
        assert!(result["p50_ns"].is_null() && result["latency_absent"].is_string(), "{result}");
        assert_faultless(&result);
    }
}

#[test]
fn children_get_the_settings_but_not_the_port() {
    let sandbox = Sandbox::new();
    sandbox.write("lossy.toml", "inject-loss = \"20%\"\nport = 9901\n");
    let flags = "--config lossy.toml --stats stats --wait-for 3 --rate 10k --count 500";
    let result = sandbox.run(&format!("bench send {flags} {BRIEF}")).exits(0).json();
    let receivers = result["receivers"].as_array().unwrap();
    assert_eq!(receivers.len(), 3);
    for receiver in receivers {
        assert_eq!(receiver["messages"], 500);
        assert!(receiver["p99_ns"].as_u64() <= result["p99_ns"].as_u64());
    }
    assert_percentiles_rise(&result);
    assert!(sandbox.counter("stats", "repair_packets_sent") > 0);
}

#[test]
fn a_remote_receiver_learns_the_workload_prints_the_same_result_and_ends_with_its_sender() {
    let sandbox = Sandbox::new();
    let recv = sandbox.fanwire("bench recv --json --size 1").start().ready();
    let send = sandbox.run(&format!("bench send --remote --size 99 --rate 5k --count 100 {BRIEF}"));
    let (sent, received) = (send.exits(0).json(), recv.finish().exits(0).json());
    assert_eq!((&received["size"], &received["messages"]), (&99.into(), &100.into()));
    for (key, value) in received.as_object().unwrap() {
        assert_eq!(sent["receivers"][0].get(key).unwrap_or(&sent[key]), value, "{key}");
    }
    assert_eq!((&sent["samples"], &sent["histogram"]), (&100.into(), &received["histogram"]));
    assert!(sent["cpu_ns_per_message"].as_f64().unwrap() > 0.0);
    for key in ["resident_bytes_start", "resident_bytes_end"] {
        assert!([&sent, &received].iter().all(|half| half[key].as_u64().unwrap() > 1 << 20));
    }
}

#[test]
fn a_person_gets_bars_within_80_columns_and_the_plot_suits_the_run() {
    let sandbox = Sandbox::new();
    for (arguments, label, axis) in [
        ("ping --count 50", "histogram ", "percentile"),
        ("send --rate 5k --count 50 --wait-for 2", "histogram ", "one way"),
        ("send --duration 200ms", "rate ", "messages a second"),
    ] {
        let run = sandbox.run(&format!("bench {arguments} --warmup 0 --plot out.svg")).exits(0);
        assert!(run.text().lines().any(|line| line.starts_with(label)), "{}", run.text());
        let mut bars = run.text().lines().filter(|line| line.contains('█'));
        assert!(bars.all(|line| line.chars().count() <= 80), "{}", run.text());
        let svg = sandbox.read("out.svg");
        assert!(svg.contains(axis) && svg.contains("<polyline"), "{svg}");
    }
}

#[test]
fn a_bad_plot_path_is_refused_before_the_run_and_a_failed_run_touches_none() {
    let sandbox = Sandbox::new();
    for half in ["ping --remote", "send --remote", "recv"] {
        sandbox.run(&format!("bench {half} --plot absent/a.svg")).exits(1).says("writable file");
    }
    sandbox.write("old.svg", "kept");
    for name in ["old.svg", "new.svg"] {
        sandbox.run(&format!("bench ping --remote --timeout 10ms --plot {name}")).exits(4);
    }
    assert_eq!(sandbox.read("old.svg"), "kept");
    assert!(!sandbox.folder().join("new.svg").exists());
}

#[test]
fn ping_may_start_before_its_pong() {
    let sandbox = Sandbox::new();
    let ping = sandbox.fanwire("bench ping --remote --count 20 --warmup 0").start();
    ping.stderr.wait_for("waiting for `fanwire bench pong`");
    let pong = sandbox.run("bench pong").exits(0);
    assert!(pong.text().contains("20 messages of 256 B"), "{}", pong.text());
    let ping = ping.finish().exits(0);
    assert!(ping.text().contains("20 round trips of 256 B"), "{}", ping.text());
}

#[test]
fn a_half_without_its_partner_times_out() {
    let sandbox = Sandbox::new();
    sandbox.run("bench send --remote --timeout 100ms").exits(4).says("0 of 1 `bench recv`");
    sandbox.run("bench pong --timeout 100ms").exits(4).says("0 of 1 `bench ping`");
}

#[test]
fn ctrl_c_ends_the_measurement_early_and_prints_it() {
    for mode in ["--size 0", "--size 8 --in-flight 4", "--raw"] {
        let sandbox = Sandbox::new();
        let (ping, pong) = endless_round_trips(&sandbox, mode);
        ping.signal(Signal::INT);
        assert_faultless(&ping.finish().exits(0).json());
        pong.finish().exits(0);
    }
}

#[test]
fn a_partner_that_dies_is_reported_by_either_half() {
    for (kill_client, mode) in
        [(true, "--size 0"), (false, "--size 0"), (true, "--raw"), (false, "--raw")]
    {
        let sandbox = Sandbox::new();
        let (ping, pong) = endless_round_trips(&sandbox, mode);
        let (victim, survivor) = if kill_client { (ping, pong) } else { (pong, ping) };
        victim.signal(Signal::KILL);
        survivor.finish().exits(3).says("left before the run was over").wrote("");
    }
}

#[test]
fn impossible_runs_are_refused_with_a_remedy() {
    let sandbox = Sandbox::new();
    for (arguments, remedy) in [
        ("ping --size 1GiB", "choose a smaller size"),
        ("send --size 8 --rate 10", "choose a size of 16 or more"),
        ("send --rate 0", "choose a rate from 1"),
        ("ping --raw --size 1473", "a datagram holds 1472 bytes"),
        ("send --raw --size 7", "choose a size of 8 or more"),
        ("ping --in-flight 2 --size 0", "choose a size of 8 or more"),
        ("ping --in-flight 0", "choose a number from 1"),
        ("ping --raw --transport shm", "unicast or multicast"),
        ("send --raw --inject-loss 1%", "leave it out"),
        ("ping --cpu 0 --idle spin", "give --spin instead"),
        ("ping --plot a.png", "give --plot a.svg"),
        ("ping --count 0", "above zero"),
        ("ping --cpu 99999", "choose one of"),
        ("ping --interface nowhere0", "lo"),
        ("ping --reactor fibre", "caller"),
    ] {
        sandbox.run(&format!("bench {arguments}")).exits(2).says(remedy).wrote("");
    }
}
