//! Keys between real processes and hosts, and what a capture of their traffic shows.

mod support;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use support::lab::Lab;
use support::{Sandbox, feed};

const TOPIC: &str = "confidential.topic";
const PAYLOAD: &str = "attack-at-dawn";

lab_tests! {
    every_transport_carries_a_sealed_stream_under_loss: 3 hosts, sealed_streams_arrive;
    a_capture_shows_neither_topic_nor_payload: 2 hosts, capture_is_opaque;
    hosts_with_another_key_or_none_get_nothing_and_are_told_why: 4 hosts, others_are_shut_out;
}

fn with_keys(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    make_keys(&sandbox, names);
    sandbox
}

fn make_keys(sandbox: &Sandbox, names: &[&str]) {
    for name in names {
        sandbox.run(&format!("keygen {name}")).exits(0).wrote("");
    }
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.folder().join(name)).unwrap()
}

fn shows(capture: &[u8], text: &str) -> bool {
    memchr::memmem::find(capture, text.as_bytes()).is_some()
}

#[test]
fn keygen_writes_a_private_key_once() {
    let sandbox = with_keys(&["key"]);
    let (key, file) = (read(&sandbox, "key"), sandbox.folder().join("key"));
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.run("keygen key").exits(1).says("never overwritten").does_not_say(key.trim());
    assert_eq!(read(&sandbox, "key"), key);
    sandbox.run("keygen absent/key").exits(1).says("a directory that can be written");
    sandbox.run("keygen -").exits(2).says("name a file");
}

#[test]
fn a_key_that_cannot_be_used_stops_the_command() {
    let sandbox = with_keys(&["key"]);
    sandbox.write("password", "hunter2\n");
    sandbox.run("pub t a --key-file absent").exits(2).says("does not exist").says("fanwire keygen");
    sandbox.run("sub t --key-file password").exits(2).says("64 hex digits").does_not_say("hunter2");
    sandbox.run("ls --key-file .").exits(2).says("cannot be read");
    sandbox.run("ls --key-file=").exits(2).says("key-file");
}

#[test]
fn what_cannot_be_encrypted_refuses_a_key() {
    let sandbox = with_keys(&["key"]);
    let group = "--group 239.1.2.3:26400";
    for (command, reason) in [
        (format!("mold sub {group}"), "MoldUDP64 has no encryption"),
        (format!("mold pub {group} --request-port 26401 --session S"), "MoldUDP64 has no"),
        ("bench send --raw".into(), "bare UDP"),
    ] {
        sandbox.run(&format!("{command} --key-file key")).exits(2).says(reason);
        sandbox.fanwire(&command).env("FANWIRE_KEY_FILE", "key").run().exits(2).says(reason);
    }
}

#[test]
fn a_copy_from_another_system_works_and_loose_permissions_are_named() {
    let sandbox = with_keys(&["key"]);
    sandbox.write("copy", format!("\u{feff}{}\r\n", read(&sandbox, "key").trim()));
    fs::set_permissions(sandbox.folder().join("copy"), Permissions::from_mode(0o644)).unwrap();
    let subscriber = sandbox.sub("t --count 1 --key-file copy");
    sandbox.run("pub t hello --wait-for 1 --key-file key").exits(0).does_not_say("chmod");
    subscriber.finish().exits(0).wrote("hello\n").says("chmod 600");
}

#[test]
fn nodes_at_neighbouring_steps_of_a_rotation_exchange_messages() {
    let sandbox = with_keys(&["old", "new"]);
    sandbox.write("both", read(&sandbox, "old") + &read(&sandbox, "new"));
    sandbox.write("next.toml", "key-file = [\"new\", \"old\"]\n");
    for [one, next] in [
        ["--key-file old", "--key-file both"],
        ["--key-file both", "--config next.toml"],
        ["--key-file new --key-file old", "--key-file new"],
    ] {
        let subscriber = sandbox.sub(&format!("t --count 1 {one}"));
        sandbox.run(&format!("pub t hello --wait-for 1 {next}")).exits(0);
        subscriber.finish().exits(0).wrote("hello\n");
    }
}

#[test]
fn shared_memory_is_not_offered_without_the_key() {
    let sandbox = with_keys(&["key"]);
    let subscriber = sandbox.sub("t --transport shm --stats stats");
    let publisher =
        sandbox.fanwire("pub t hello --transport shm --wait-for 1 --key-file key").start();
    subscriber.stderr.wait_for("and this node has none");
    publisher.stderr.wait_for("has no key");
    subscriber.signal(Signal::INT);
    subscriber.finish().wrote("");
    assert_eq!(sandbox.counter("stats", "delivered_shm"), 0);
}

fn sealed_streams_arrive(lab: &Lab) {
    make_keys(&lab.sandbox, &["key"]);
    (1..=3).for_each(|host| drop(lab.netlab(&format!("loss h{host} 2"))));
    let sizes = (1340..=1480).chain([0, 1, 2_000_000]).chain([1000; 2000]);
    let (count, input) = (sizes.clone().count() as u64, feed::prefixed(4, sizes));
    lab.sandbox.write("input", &input);
    for (transport, hosts) in
        [("multicast", [2, 3]), ("unicast", [2, 3]), ("tcp", [2, 3]), ("shm", [1, 1])]
    {
        let flags = format!("t --framing len32 --transport {transport} --key-file key");
        let subscribers =
            [0, 1].map(|n| lab.sub(hosts[n], &format!("{flags} --until-end --stats {n}")));
        lab.publish(&format!("{flags} --file input --wait-for 2")).finish().exits(0);
        for (n, subscriber) in subscribers.into_iter().enumerate() {
            subscriber.finish().exits(0).wrote(&input);
            let counter = |name: &str| lab.sandbox.counter(&n.to_string(), name);
            assert_eq!(counter(&format!("delivered_{transport}")), count);
            assert_eq!(counter("datagrams_unauthentic"), 0);
        }
    }
}

/// All that passes host 2 while it subscribes, is listed, and gets the input.
fn capture(lab: &Lab, flags: &str) -> Vec<u8> {
    let dumpcap = lab.launch_on(2, "dumpcap -q -i eth0 -B 64 -w -").start();
    dumpcap.stderr.wait_for("File: -");
    let subscriber = lab.sub(2, &format!("{TOPIC} --until-end {flags}"));
    support::eventually("the subscriber is listed", || {
        lab.on(1, &format!("ls --interface eth0 {flags}")).run().text().contains(TOPIC)
    });
    lab.publish(&format!("{TOPIC} --file input --wait-for 1 {flags}")).finish().exits(0);
    subscriber.finish().exits(0).wrote(read(&lab.sandbox, "input"));
    // Packets reach the file late, but in order.
    lab.launch_on(1, "bash -c").arg("echo the-last-packet >/dev/udp/10.77.0.2/9").run().exits(0);
    dumpcap.stdout.wait_for("the-last-packet");
    dumpcap.signal(Signal::INT);
    dumpcap.finish().stdout
}

fn capture_is_opaque(lab: &Lab) {
    make_keys(&lab.sandbox, &["key"]);
    let input = format!("{PAYLOAD}\n").repeat(5000);
    lab.sandbox.write("input", &input);
    let secrets = [TOPIC, PAYLOAD, "fanwire@"];
    let plain = capture(lab, "--transport multicast");
    assert!(secrets.iter().all(|text| shows(&plain, text)));
    for transport in ["tcp", "unicast", "multicast"] {
        let sealed = capture(lab, &format!("--transport {transport} --key-file key"));
        assert!(sealed.len() > input.len(), "{transport}");
        assert!(!secrets.iter().any(|text| shows(&sealed, text)), "{transport}");
        lab.sandbox.write("a.pcap", sealed);
    }
    assert!(lab.sandbox.run("analyze a.pcap").exits(0).text().contains("--key-file"));
    lab.sandbox.run("analyze a.pcap --extract").exits(1).says("--key-file");
    lab.sandbox
        .run(&format!("analyze a.pcap --extract {TOPIC} --key-file key"))
        .exits(0)
        .wrote(input);
}

fn others_are_shut_out(lab: &Lab) {
    make_keys(&lab.sandbox, &["key", "other"]);
    let friend = lab.sub(2, "t --until-end --key-file key");
    let others = [(3, "--key-file other", "has another key"), (4, "", "and this node has none")]
        .map(|(host, flag, why)| (lab.sub(host, &format!("t --stats {host} {flag}")), host, why));
    let mut publisher = lab.publish("t --wait-for 1 --key-file key");
    publisher.feed("first\n");
    friend.stdout.wait_for("first");
    publisher.stderr.wait_for("has another key");
    publisher.stderr.wait_for("has no key");

    // A node with no key cannot put messages into a keyed subscription either.
    lab.on(4, "pub t forged --interface eth0 --transport multicast --discovery-hold 1s").run();
    let waiting = lab.on(3, "sub t --interface eth0 --timeout 2s --key-file other").run();
    waiting.exits(4).says("give both the same --key-file");
    let checks =
        lab.on(3, "doctor --interface eth0 --key-file other --sample 3s --json").run().json();
    let key = checks["checks"].as_array().unwrap().iter().find(|check| check["id"] == "key");
    assert_eq!(key.unwrap()["status"], "warn");

    publisher.feed("second\n");
    publisher.close_input().finish().exits(0);
    friend.finish().exits(0).wrote("first\nsecond\n");
    for (subscriber, host, why) in others {
        subscriber.stderr.wait_for(why);
        subscriber.signal(Signal::INT);
        let got = subscriber.finish();
        assert!(!got.text().contains("first") && !got.text().contains("second"));
        assert!(lab.sandbox.counter(&host.to_string(), "datagrams_rejected") > 0);
    }
    assert_eq!(lab.sandbox.counter("3", "messages_delivered"), 0);
}
