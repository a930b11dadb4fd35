//! `fanwire request`, `fanwire reply` and `fanwire map`.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Sandbox, eventually};

#[test]
fn a_request_is_answered_on_a_cold_start() {
    let sandbox = Sandbox::new();
    let responder = sandbox.fanwire("reply time.* noon --count 2").start().ready();
    sandbox.run("request time.utc when --timeout 60s").exits(0).wrote("noon\n");
    let reply = sandbox.run("request time.cet now --timeout 60s --json").exits(0).json();
    assert_eq!([&reply["topic"], &reply["data"]], ["time.cet", "noon"]);
    responder.finish().exits(0).wrote("when\nnow\n");
}

#[test]
fn a_request_that_nobody_hears_says_so() {
    let sandbox = Sandbox::new();
    let _subscriber = sandbox.sub("**");
    let asked = sandbox.run("request time now --timeout 1h").exits(1);
    asked.says("nobody is listening for requests on time").says("try --interface").wrote("");
    sandbox.run("request time now --wait-for 1 --timeout 50ms").exits(4).says("1 responder");
    sandbox.run("reply time noon --timeout 50ms").exits(4);
}

#[test]
fn all_responders_are_heard_and_a_stopped_one_times_out() {
    let sandbox = Sandbox::new();
    let responders =
        ["a", "b"].map(|name| sandbox.fanwire(&format!("reply roll {name}")).start().ready());
    let asked = sandbox.run("request roll who --all --wait-for 2 --timeout 60s").exits(0);
    assert!(["a\nb\n", "b\na\n"].contains(&asked.text()), "{}", asked.text());
    responders[1].stop();
    sandbox.run("request roll who --all --wait-for 2 --timeout 300ms").exits(4).says("timed out");
}

#[test]
fn a_map_is_kept_by_its_watcher() {
    let sandbox = Sandbox::new();
    sandbox.run("map m set a 1").exits(1).says("has no member").says("fanwire map m watch");
    let member = sandbox.fanwire("map m watch").start().ready();
    sandbox.run("map m set a -1").exits(0);
    sandbox.write("more", "b\ttwo words\n\nc 3\nbroken\nd 4\n");
    sandbox.run("map m load --file more").exits(1).says("more, line 4: it has no value");
    sandbox.run("map m remove c").exits(0);
    sandbox.run("map m get a").exits(0).wrote("-1\n");
    sandbox.run("map m get c").exits(1).says("has no key \"c\"");
    sandbox.run("map m dump").exits(0).wrote("a\t-1\nb\ttwo words\n");
    let entries = json!([{"key": "a", "value": "-1"}, {"key": "b", "value": "two words"}]);
    assert_eq!(sandbox.run("map m dump --json").exits(0).json()["entries"], entries);

    member.stdout.wait_for("remove\tc\n");
    member.signal(Signal::INT);
    let changes = "set\ta\t-1\nset\tb\ttwo words\nset\tc\t3\nremove\tc\n";
    member.finish().exits(0).wrote(changes).does_not_say("stale");
    sandbox.run("map m get a").exits(1).says("has no member");
}

#[test]
fn a_dump_that_would_not_load_back_is_refused_and_json_carries_it() {
    let sandbox = Sandbox::new();
    let members =
        ["a", "b"].map(|name| sandbox.fanwire(&format!("map {name} watch")).start().ready());
    let entries = json!([
        {"key": "", "value": "\r"},
        {"key": "cert", "value": "line one\nadmin true"},
        {"key": "tab\tkey", "value": ""},
        {"key_base64": "/w==", "value_base64": "/gA="},
    ]);
    sandbox.write("first", format!("\u{feff}{:#}\r\n", json!({"entries": entries})));
    sandbox.run("map a load --json --file first").exits(0);
    sandbox.run("map a dump").exits(1).says("\"cert\" has a newline").says("--json").wrote("");

    let dump = sandbox.run("map a dump --json").exits(0).text().to_owned();
    sandbox.write("cut", &dump[..dump.len() - 20]);
    sandbox.write("dump", dump);
    sandbox.run("map b load --json --file cut").exits(1).says("cut short");
    sandbox.run("map b load --file dump").exits(1).says("add --json");
    sandbox.run("map b dump").exits(0).wrote("");
    sandbox.run("map b load --json --file dump").exits(0);
    assert_eq!(sandbox.run("map b dump --json").exits(0).json()["entries"], entries);

    let [watcher, _other] = members;
    watcher.stderr.wait_for("has a tab");
    watcher.signal(Signal::INT);
    let watched = watcher.finish().exits(3).says("--json carries it");
    assert!(!String::from_utf8_lossy(&watched.stdout).contains("admin"));
}

#[test]
fn a_plain_dump_loads_byte_for_byte_and_only_its_first_line_can_be_taken_for_utf_16() {
    let sandbox = Sandbox::new();
    let [member, _other] =
        ["a", "b"].map(|name| sandbox.fanwire(&format!("map {name} watch")).start().ready());
    let dump = b"\t\r\n \t \na\r\tb\rc\r\n\xef\xbb\xbfa\t\n\xff\xfea\0\t\0b\n";
    sandbox.write("dump", dump);
    sandbox.run("map a load --file dump").exits(0);
    sandbox.run("map a dump").exits(0).wrote(dump);
    member.stdout.wait_until("the last key is shown", |out| out.ends_with(b"\xfea\0\t\0b\n"));
    member.signal(Signal::INT);
    member.finish().exits(0);

    sandbox.write("marked", b"\xff\xfea\0\tb\n");
    sandbox.run("map b load --file marked").exits(0);
    sandbox.run("map b dump").exits(0).wrote(b"\xff\xfea\0\tb\n");
    for text in [b"\xff\xfea\0\t\0b\0\n\0", b"\xfe\xff\0a\0 \0b\0\n"] {
        sandbox.write("wide", text);
        sandbox.run("map b load --file wide").exits(1).says("UTF-16");
    }
    sandbox.write("second", b"a\t\n\xff\xfea\0\t\0b\n");
    sandbox.run("map b load --file second").exits(0);
    sandbox.run("map b remove a").exits(0);
    sandbox.run("map b dump").exits(1).says("UTF-16").wrote("");
}

#[test]
fn a_signalled_watch_that_cannot_write_its_changes_is_no_success() {
    let sandbox = Sandbox::new();
    let (_unread, output) = std::io::pipe().unwrap();
    let member = sandbox.fanwire("map m watch").stdout(output).start().ready();
    sandbox.write("large", format!("a {}\n", "x".repeat(2 << 20)));
    sandbox.run("map m load --file large").exits(0);
    member.signal(Signal::TERM);
    member.finish().exits(3).says("interrupted");
}

#[test]
fn a_map_that_a_node_without_seeds_began_is_no_answer_for_one_whose_seed_is_silent() {
    let sandbox = Sandbox::new();
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let seed = silent.local_addr().unwrap();
    let _member = sandbox.fanwire("map m watch --interface lo").start().ready();
    let dumped = sandbox.run(&format!("map m dump --peer {seed}"));
    dumped.exits(3).says("no peer has answered").does_not_say("is stale");
}

#[test]
fn a_signal_that_leaves_the_job_half_done_is_no_success() {
    let sandbox = Sandbox::new();
    let member = sandbox.fanwire("map m watch").start().ready();
    let mut load = sandbox.fanwire("map m load").start();
    load.feed("a 1\nb unfini");
    member.stdout.wait_for("set\ta\t1\n");
    load.signal(Signal::TERM);
    load.finish().exits(3).says("interrupted");
    sandbox.run("map m dump").exits(0).wrote("a\t1\n");

    let responder = sandbox.fanwire("reply time noon --count 2").start().ready();
    sandbox.run("request time now --timeout 60s").exits(0);
    let asker = sandbox.fanwire("request time now --wait-for 2 --timeout 1h").start();
    let is_asking = || sandbox.run("top").exits(0).text().contains("3 nodes");
    eventually("the asker has opened its node", is_asking);
    [&asker, &responder].into_iter().for_each(|process| process.signal(Signal::INT));
    asker.finish().exits(3).says("interrupted");
    responder.finish().exits(3).says("after 1 of 2 requests");
}

#[test]
fn nothing_succeeds_or_finds_nobody_while_no_seed_answers() {
    let sandbox = Sandbox::new();
    let silent = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let seed = silent.local_addr().unwrap();
    let fanwire = |line: &str| sandbox.fanwire(&format!("{line} --peer {seed}"));
    let cause = format!("no peer has answered at {seed}");
    fanwire("request time now").run().exits(1).says(&cause).does_not_say("nobody is listening");
    fanwire("map m dump").run().exits(1).says(&cause).does_not_say("has no member");

    let member = fanwire("map m watch --json").start().ready();
    member.stdout.wait_for("stale");
    fanwire("map m dump").run().exits(3).says(&cause);
    let responder = fanwire("reply time noon").start().ready();
    responder.signal(Signal::TERM);
    responder.finish().exits(1).says(&cause);

    drop(silent);
    let _seed = sandbox.sub(&format!("t --interface lo --port {}", seed.port()));
    member.stdout.wait_for("current");
    fanwire("map m dump").run().exits(0);
}

#[test]
fn the_survivor_of_two_members_is_current_again_after_a_crash() {
    let sandbox = Sandbox::new();
    let member = || sandbox.fanwire("map m watch --node-timeout 2s").start().ready();
    let [survivor, crashing] = [member(), member()];
    sandbox.run("map m set a 1").exits(0);
    crashing.stdout.wait_for("set\ta");
    crashing.stop();
    survivor.stderr.wait_for("is stale");
    crashing.signal(Signal::KILL);
    survivor.stderr.wait_for("is current again");
}

#[test]
fn ls_and_top_show_a_map_and_a_responder() {
    let sandbox = Sandbox::new();
    let _nodes =
        ["map m watch", "reply time noon"].map(|line| sandbox.fanwire(line).start().ready());
    let _subscriber = sandbox.sub("plain");
    let shows = |command: &str, names: &[&str]| {
        eventually(command, || {
            let shown = sandbox.run(command).exits(0);
            names.iter().all(|name| shown.text().contains(name))
        });
    };
    shows("ls", &["$fw.map.m", "$fw.request.time", "VIEW OF"]);
    shows("ls --json", &["$fw.map.m", "$fw.request.time", r#""topic":"plain""#]);
    shows("top", &["3 nodes"]);
    shows("top --json", &["$fw.map.m"]);
}

#[test]
fn wrong_arguments_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("map m set a").exits(2).says("map NAME set KEY VALUE");
    sandbox.run("map m dump a").exits(2).says("map NAME dump");
    sandbox.run("map m.* dump").exits(2).says("wildcard");
    sandbox.run("request a..b hello").exits(2).says("empty part");
    sandbox.run("reply a.b* hello").exits(2).says("whole part");
    sandbox.run("request a --file absent").exits(1).says("cannot read absent");
    sandbox.run("pub $fw.map.m hello").exits(2).says("Fanwire's own");
}
