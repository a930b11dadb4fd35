//! Encryption between hosts, and what a capture of their traffic shows.

use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::feed;

const TOPIC: &str = "confidential.topic";
const PAYLOAD: &str = "attack-at-dawn";

lab_tests! {
    every_transport_carries_an_encrypted_stream_under_loss: 3 hosts, encrypted_streams_arrive;
    a_capture_shows_neither_topic_nor_payload: 2 hosts, capture_is_opaque;
    hosts_with_another_key_or_none_get_nothing_and_are_told_why: 4 hosts, others_are_shut_out;
}

fn shows(capture: &[u8], text: &str) -> bool {
    memchr::memmem::find(capture, text.as_bytes()).is_some()
}

fn encrypted_streams_arrive(lab: &Lab) {
    lab.sandbox.make_keys(&["key"]);
    lab.lose(1..=3, 2);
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
    lab.capture(2, || {
        let subscriber = lab.sub(2, &format!("{TOPIC} --until-end {flags}"));
        crate::support::eventually("the subscriber is listed", || {
            lab.on(1, &format!("ls --interface eth0 {flags}")).run().text().contains(TOPIC)
        });
        lab.publish(&format!("{TOPIC} --file input --wait-for 1 {flags}")).finish().exits(0);
        subscriber.finish().exits(0).wrote(lab.sandbox.read("input"));
    })
}

fn capture_is_opaque(lab: &Lab) {
    lab.sandbox.make_keys(&["key"]);
    let input = format!("{PAYLOAD}\n").repeat(5000);
    lab.sandbox.write("input", &input);
    let secrets = [TOPIC, PAYLOAD, "fanwire@"];
    let plain = capture(lab, "--transport multicast");
    assert!(secrets.iter().all(|text| shows(&plain, text)));
    for transport in ["tcp", "unicast", "multicast"] {
        let encrypted = capture(lab, &format!("--transport {transport} --key-file key"));
        assert!(encrypted.len() > input.len(), "{transport}");
        assert!(!secrets.iter().any(|text| shows(&encrypted, text)), "{transport}");
        lab.sandbox.write("a.pcap", encrypted);
    }
    assert!(lab.sandbox.run("analyze a.pcap").exits(0).text().contains("--key-file"));
    lab.sandbox.run("analyze a.pcap --extract").exits(1).says("--key-file");
    lab.sandbox
        .run(&format!("analyze a.pcap --extract {TOPIC} --key-file key"))
        .exits(0)
        .wrote(input);
}

fn others_are_shut_out(lab: &Lab) {
    lab.sandbox.make_keys(&["key", "other"]);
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
