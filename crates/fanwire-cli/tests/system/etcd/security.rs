//! TLS to etcd, and encrypted records in it.

use std::net::TcpListener;

use serde_json::json;

use super::cluster::Cluster;
use super::views::{agreed, start, views_of};
use crate::lab::Lab;

pub fn records_are_encrypted(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    for file in ["key", "other"] {
        lab.sandbox.run(&format!("keygen {file}")).exits(0);
    }
    let watcher = start(lab, &etcd, 3, "ls --watch secret.plans --json --key-file key").ready();
    let subscriber = start(lab, &etcd, 2, "sub secret.* --count 1 --key-file key").ready();
    let mut publisher = start(lab, &etcd, 1, "pub secret.plans --wait-for 1 --key-file key");
    let view = agreed(&[&watcher], 1, 1);
    let stored = etcd.contents().into_iter().flat_map(|(key, value)| [key.into_bytes(), value]);
    let stored = String::from_utf8_lossy(&stored.flatten().collect::<Vec<_>>()).into_owned();
    assert!(stored.contains("/records/"));
    for telling in ["secret", "10.77.0", view["publishers"][0].as_str().unwrap()] {
        assert!(!stored.contains(telling), "{telling} is in etcd");
    }

    // The first outsider's records are in the clear, and each outsider's own watch shows them
    // written.
    let outsiders = ["", "--key-file other"].map(|key| {
        let outsider = start(lab, &etcd, 2, &format!("sub secret.plans {key}")).ready();
        outsider.stderr.wait_for("in etcd was refused");
        let its_like = start(lab, &etcd, 2, &format!("ls --watch secret.plans --json {key}"));
        assert_ne!(agreed(&[&its_like], 0, 1)["subscribers"], view["subscribers"]);
        outsider
    });
    watcher.stderr.wait_for("give every node of a domain the same `key-file`");
    publisher.feed("hello\n");
    subscriber.finish().exits(0).wrote("hello\n");
    agreed(&[&watcher], 1, 0);
    for seen in views_of(&watcher) {
        assert!([&json!([]), &view["subscribers"]].contains(&&seen["subscribers"]), "{seen}");
    }
    outsiders.iter().for_each(|outsider| assert_eq!(outsider.stdout.so_far(), b""));
}

pub fn tls_is_used(lab: &Lab) {
    let etcd = Cluster::start_with_tls(lab);
    let proxy = TcpListener::bind("10.77.0.200:3128").unwrap();
    let start = |arguments: &str| {
        let command = lab.on(1, &format!("{arguments} --etcd {}", etcd.urls()));
        let variables = ["ALL_PROXY", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
        let command = command.env("NO_PROXY", "").env("no_proxy", "");
        variables.iter().fold(command, |c, name| c.env(name, "http://10.77.0.200:3128")).start()
    };
    let trusted = "--etcd-ca ca.pem --etcd-cert client.pem --etcd-key client.key";
    let watcher = start(&format!("ls --watch t --json {trusted}"));
    let _subscriber = start(&format!("sub t {trusted}"));
    agreed(&[&watcher], 0, 1);

    for (flags, reason) in [
        ("--etcd-cert client.pem --etcd-key client.key", "UnknownIssuer"),
        ("--etcd-ca other-ca.pem --etcd-cert client.pem --etcd-key client.key", "UnknownIssuer"),
        ("--etcd-ca ca.pem", "etcd is unavailable"),
        (
            "--etcd-ca ca.pem --etcd-cert outsider.pem --etcd-key outsider.key",
            "etcd is unavailable",
        ),
    ] {
        let refused = start(&format!("ls --watch t {flags}"));
        refused.stderr.wait_for(reason);
        assert_eq!(refused.stdout.so_far(), b"");
    }
    for (flags, setting, reason) in [
        ("--etcd-ca ca.key", "etcd-ca", "no whole certificate"),
        ("--etcd-cert client.pem --etcd-key client.pem", "etcd-key", "no private key"),
        ("--etcd-cert client.pem --etcd-key server.key", "etcd-key", "key of the certificate"),
    ] {
        start(&format!("ls {flags}")).finish().exits(2).says(setting).says(reason);
    }
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err(), "the proxy was called");
}
