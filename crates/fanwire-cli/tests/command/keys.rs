//! `fanwire keygen` and `--key-file`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::Sandbox;

fn with_keys(names: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.make_keys(names);
    sandbox
}

#[test]
fn keygen_writes_a_private_key_once() {
    let sandbox = with_keys(&["key"]);
    let (key, file) = (sandbox.read("key"), sandbox.folder().join("key"));
    assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    sandbox.run("keygen key").exits(1).says("never overwritten").does_not_say(key.trim());
    assert_eq!(sandbox.read("key"), key);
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
    sandbox.write("copy", format!("\u{feff}{}\r\n", sandbox.read("key").trim()));
    fs::set_permissions(sandbox.folder().join("copy"), Permissions::from_mode(0o644)).unwrap();
    let subscriber = sandbox.sub("t --count 1 --key-file copy");
    sandbox.run("pub t hello --wait-for 1 --key-file key").exits(0).does_not_say("chmod");
    subscriber.finish().exits(0).wrote("hello\n").says("chmod 600");
}

#[test]
fn nodes_at_neighbouring_steps_of_a_rotation_exchange_messages() {
    let sandbox = with_keys(&["old", "new"]);
    sandbox.write("both", sandbox.read("old") + &sandbox.read("new"));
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
