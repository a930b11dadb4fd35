//! `fanwire demo`, with its real subscriber processes.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::feed::{itch_like, numbered_lines, prefixed};
use crate::support::{Process, Sandbox, eventually};

/// Starts a demonstration on a pipe, and waits until it is under way. Returns its subscribers too.
fn under_way(sandbox: &Sandbox) -> (Process, Vec<Pid>) {
    let mut demo = sandbox.fanwire("demo --json --file -").start();
    // More than a pipe holds, and nothing is read until every subscriber has joined.
    demo.feed(numbered_lines(1..=10_000, 99));
    let subscribers = children_of(demo.id());
    assert_eq!(subscribers.len(), 3);
    (demo, subscribers)
}

fn status(process: &Pid) -> Option<String> {
    fs::read_to_string(format!("/proc/{}/status", process.as_raw_nonzero())).ok()
}

fn children_of(parent: u32) -> Vec<Pid> {
    let line = format!("\nPPid:\t{parent}\n");
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let processes =
        entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?));
    processes.filter(|process| status(process).is_some_and(|text| text.contains(&line))).collect()
}

fn is_running(process: &Pid) -> bool {
    // An orphan stays a zombie for as long as nobody collects it.
    status(process).is_some_and(|text| !text.contains("State:\tZ"))
}

#[test]
fn with_no_arguments_it_repairs_loss_and_proves_three_copies() {
    let demo = Sandbox::new().run("demo").exits(0).says("3 subscribers").says("2% packet loss");
    for phrase in ["1,000,000 messages", "messages/s", "sent again", "median", "3 of 3 exact"] {
        assert!(demo.text().contains(phrase), "{phrase:?} is not in:\n{}", demo.text());
    }
}

#[test]
fn a_file_is_copied_exactly_under_heavy_loss() {
    let sandbox = Sandbox::new();
    sandbox.write("feed", itch_like(50_000));
    let arguments = "demo --json --file feed --framing len16 --subscribers 2 --loss 15%";
    let result = sandbox.run(arguments).exits(0).json();
    assert_eq!((&result["messages"], &result["exact_copies"]), (&50_000.into(), &2.into()));
    for key in ["repairs", "packets_dropped", "p50_ns"] {
        assert!(result[key].as_u64().unwrap() > 0, "{key} in {result}");
    }
}

#[test]
fn an_empty_file_and_huge_messages_are_copied_exactly() {
    let sandbox = Sandbox::new();
    for sizes in [vec![], vec![0, 20 << 20, 1]] {
        sandbox.write("feed", prefixed(4, sizes.clone()));
        let result = sandbox.run("demo --json --file feed --framing len32").exits(0).json();
        assert_eq!(result["messages"], sizes.len());
        assert_eq!(result["bytes"], sizes.iter().sum::<usize>());
        assert_eq!(result["exact_copies"], 3);
    }
}

#[test]
fn it_stays_on_loopback_whatever_the_environment_names() {
    let sandbox = Sandbox::new();
    let demo =
        sandbox.fanwire("demo --json --file - --loss 0").env("FANWIRE_INTERFACE", "nowhere0");
    let result = demo.run().exits(0).json();
    assert_eq!((&result["exact_copies"], &result["packets_dropped"]), (&3.into(), &0.into()));
}

#[test]
fn a_subscriber_that_dies_is_not_counted_as_a_copy() {
    let sandbox = Sandbox::new();
    let (demo, subscribers) = under_way(&sandbox);
    kill_process(subscribers[0], Signal::KILL).unwrap();
    let result = demo.close_input().finish().exits(3).json();
    assert_eq!((&result["messages"], &result["exact_copies"]), (&10_000.into(), &2.into()));
    assert_eq!(result["problems"].as_array().unwrap().len(), 1);
}

#[test]
fn ctrl_c_leaves_no_process_behind_even_when_the_input_is_blocked() {
    let sandbox = Sandbox::new();
    let (demo, subscribers) = under_way(&sandbox);
    demo.signal(Signal::INT);
    demo.finish().exits(1).says("interrupted").wrote("");
    assert!(!subscribers.iter().any(is_running));
}

#[test]
fn subscribers_end_with_a_parent_that_is_killed() {
    let sandbox = Sandbox::new();
    let (demo, subscribers) = under_way(&sandbox);
    assert!(subscribers.iter().all(is_running));
    demo.signal(Signal::KILL);
    eventually("the subscribers have ended", || !subscribers.iter().any(is_running));
}

#[test]
fn a_truncated_file_is_refused_with_cause_and_remedy() {
    let sandbox = Sandbox::new();
    let feed = prefixed(2, [30, 30]);
    sandbox.write("feed", &feed[..feed.len() - 1]);
    let demo = sandbox.run("demo --file feed --framing len16").exits(1);
    demo.says("message 2").says("truncated").says("--framing").wrote("");
}

#[test]
fn bad_arguments_are_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    sandbox.run("demo --loss 100%").exits(2).says("less than 100%");
    sandbox.run("demo --subscribers 0").exits(2).says("1..=64");
    sandbox.run("demo --file absent").exits(1).says("cannot read absent");
    sandbox.run("demo --file .").exits(1).says("it is a directory");
}
