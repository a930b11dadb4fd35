//! `fanwire bench jitter` and `fanwire bench tcp`, and the scheduling settings in the commands.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::thread;

use rustix::process::{Signal, geteuid};
use serde_json::Value;

use super::assert_percentiles_rise;
use crate::support::{FANWIRE, Launch, Process, Sandbox};

const FEW_CALLS: &str = "--clients 3 --duration 100ms --json";

fn cases(result: &Value) -> &[Value] {
    result["cases"].as_array().unwrap()
}

/// The command with no right to a higher priority, whoever runs the test.
pub fn unprivileged(arguments: &str) -> Launch {
    let mut command = Command::new("prlimit");
    command.args(["--nice=0", "--rtprio=0"]);
    if geteuid().is_root() {
        command.args(["setpriv", "--bounding-set=-sys_nice", "--inh-caps=-sys_nice"]);
    }
    command.arg(FANWIRE).args(arguments.split(' '));
    Launch::new(command)
}

pub fn serve(sandbox: &Sandbox) -> (Process, String) {
    let server = sandbox.fanwire("bench tcp --serve 127.0.0.1:0").start().ready();
    let said = String::from_utf8(server.stderr.so_far()).unwrap();
    (server, said.split_whitespace().find(|word| word.starts_with("127.")).unwrap().into())
}

#[test]
fn jitter_times_every_message_at_every_receiver_and_plots_each_case() {
    let sandbox = Sandbox::new();
    let flags = "--receivers 1,3 --rate 200 --duration 100ms --json --plot jitter.svg";
    let result = sandbox.run(&format!("bench jitter {flags}")).exits(0).json();
    let plot = sandbox.read("jitter.svg");
    assert_eq!(cases(&result).len(), 6);
    for case in
        cases(&result).iter().filter(|it| it["priority"] == "normal" || it["refused"].is_null())
    {
        assert_eq!(case["samples"], 20 * case["receivers"].as_u64().unwrap(), "{case}");
        assert_percentiles_rise(case);
        let worst: Vec<u64> = serde_json::from_value(case["worst_ns"].clone()).unwrap();
        let (most, max) = (*worst.iter().max().unwrap(), case["max_ns"].as_u64().unwrap());
        assert!(worst.len() == 20 && most.abs_diff(max) <= max / 1000, "{case}");
        let name =
            format!("{}, {} receiver", case["priority"].as_str().unwrap(), case["receivers"]);
        assert!(plot.contains(&name), "{name}");
    }
}

#[test]
fn a_priority_that_is_not_permitted_is_reported_and_the_others_still_run() {
    let jitter = "bench jitter --receivers 1 --duration 20ms --priority real-time:5,raised";
    let run = unprivileged(&format!("{jitter},normal")).run().exits(0);
    let run = run.says("ulimit -r 5").says("ulimit -e 30");
    for text in ["real-time:5: not permitted", "normal, 1 receiver", "histogram", "over time"] {
        assert!(run.text().contains(text), "{}", run.text());
    }
    unprivileged(jitter).run().exits(1).says("nothing was measured");
    unprivileged("pub t m --priority real-time").run().exits(2).says("CAP_SYS_NICE");
}

#[test]
fn tools_that_share_a_nodes_file_leave_its_core_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("node.toml", "cpu = 1023\n");
    sandbox.run("pub t m --config node.toml").exits(2).says("node.toml, line 1: cpu cannot be");
    sandbox.run("ls --listen 1ms --config node.toml").exits(0);
    sandbox.run("bench ping --count 5 --warmup 0 --idle spin:20us --config node.toml").exits(0);
}

#[test]
fn tcp_runs_every_experiment_by_itself() {
    let sandbox = Sandbox::new();
    let flags = "--buffers 32KiB --spell 10ms --plot tcp.svg";
    let result = sandbox.run(&format!("bench tcp {flags} {FEW_CALLS}")).exits(0).json();
    let plot = sandbox.read("tcp.svg");
    assert_eq!(cases(&result).len(), 8);
    for case in cases(&result) {
        assert_percentiles_rise(case);
        assert_eq!(case["wrong_replies"], 0);
        assert!(case["segments_sent_per_call"].as_f64().unwrap() >= 1.0, "{case}");
        assert!(plot.contains(case["name"].as_str().unwrap()), "{case}");
    }
    assert_eq!(cases(&result)[3]["granted_buffer"], 32 << 10);
}

#[test]
fn a_case_that_is_shorter_than_a_call_still_times_one() {
    let run = Sandbox::new().run("bench tcp nagle --clients 1 --duration 1us --json");
    cases(&run.exits(0).json()).iter().for_each(assert_percentiles_rise);
}

#[test]
fn a_tcp_server_outlasts_its_runs_and_a_client_of_another_protocol() {
    let sandbox = Sandbox::new();
    let (server, address) = serve(&sandbox);
    let mut browser = TcpStream::connect(&address).unwrap();
    browser.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(matches!(browser.read(&mut [0]), Ok(0) | Err(_)));
    for _ in 0..2 {
        sandbox.run(&format!("bench tcp idle --spell 1ms --connect {address}")).exits(0);
    }
    sandbox.run(&format!("bench tcp --serve {address}")).exits(1).says("choose another");
    server.signal(Signal::INT);
    server.finish().exits(0).says("answered 512 calls");
}

#[test]
fn a_wrong_reply_is_counted_and_a_silent_server_times_out() {
    let sandbox = Sandbox::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let call = format!("bench tcp --connect {}", listener.local_addr().unwrap());
    let answer = |mut client: TcpStream| {
        let mut request = [0; 12];
        while client.read_exact(&mut request).is_ok() {
            let reply: &[u8] = if request.starts_with(b"FWTS") { b"FWTS\0\0\0\0" } else { b"\0\0" };
            client.write_all(reply).unwrap();
        }
    };
    thread::scope(|scope| {
        let run =
            sandbox.fanwire(&format!("{call} idle --spell 1ms --idle-size 12 --json")).start();
        for client in listener.incoming().take(17) {
            scope.spawn(move || answer(client.unwrap()));
        }
        assert_eq!(cases(&run.finish().exits(3).json())[1]["wrong_replies"], 32);
    });
    sandbox.run(&format!("{call} --timeout 50ms")).exits(4).says("no progress");
}

#[test]
fn impossible_experiments_are_refused_with_a_remedy() {
    let sandbox = Sandbox::new();
    for (arguments, remedy) in [
        ("jitter --priority urgent", "normal, raised"),
        ("jitter --rate 1M", "choose a rate from 1 to"),
        ("jitter --duration 0", "above zero"),
        ("jitter --cores 1024", "or fewer"),
        ("tcp --size 5", "choose a size from 12"),
        ("tcp --duration 0", "above zero"),
        ("tcp --connect 127.0.0.1", "HOST:PORT"),
        ("tcp --serve 127.0.0.1:0 --clients 2", "cannot be used with"),
    ] {
        sandbox.run(&format!("bench {arguments}")).exits(2).says(remedy).wrote("");
    }
}
