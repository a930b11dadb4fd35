//! Streams and views while etcd fails.

use serde_json::Value;

use super::cluster::Cluster;
use super::views::{agreed, assert_no_number_has_two_meanings, start, views_of, watch};
use crate::lab::Lab;
use crate::support::{eventually, feed};

pub fn node_is_cut_off(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let (near, far) = (watch(lab, &etcd, 1), watch(lab, &etcd, 2));
    let subscriber = start(lab, &etcd, 2, "sub t").ready();
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 1 --node-timeout 1m");
    agreed(&[&near, &far], 1, 1);

    lab.nft(
        2,
        "table ip t { chain o { type filter hook output priority 0; tcp dport 2379 drop; }; }",
    );
    far.stderr.wait_for("etcd is unavailable");
    agreed(&[&near], 1, 0);
    // The subscriber has left the view, but its publisher goes by what it hears.
    publisher.feed("while it is in no view\n");
    subscriber.stdout.wait_for("while it is in no view\n");
    let _another = start(lab, &etcd, 3, "sub t").ready();
    agreed(&[&near], 1, 1);
    etcd.compact();

    lab.netlab("heal h2");
    subscriber.stderr.wait_for("lease in etcd ran out");
    agreed(&[&near, &far], 1, 2);
    assert_eq!(views_of(&far).iter().filter(|view| view["after_gap"] == true).count(), 1);
    assert_no_number_has_two_meanings(&[&near, &far]);
}

pub fn cluster_is_killed(lab: &Lab) {
    let mut etcd = Cluster::start(lab, 3);
    let watchers = [1, 2, 3].map(|host| watch(lab, &etcd, host));
    let watchers = watchers.each_ref();
    let subscribers = [2, 3].map(|host| start(lab, &etcd, host, "sub t --until-end").ready());
    let mut publisher = start(lab, &etcd, 1, "pub t --wait-for 2 --rate 2000");
    let first = agreed(&watchers, 1, 2);
    lab.netlab("loss h2 2");
    let mut sent = 0;
    // Each fault falls while a batch is on its way.
    let mut during_a_batch = |fault: &mut dyn FnMut()| {
        publisher.feed(feed::numbered_lines(sent + 1..=sent + 2000, 20));
        sent += 2000;
        fault();
        subscribers.iter().for_each(|s| s.stdout.wait_for(&format!("{sent:020}\n")));
    };

    during_a_batch(&mut || etcd.kill(etcd.leader()));
    let doomed = start(lab, &etcd, 4, "pub t");
    agreed(&watchers, 2, 2);

    during_a_batch(&mut || etcd.kill_all());
    watchers.iter().for_each(|watcher| watcher.stderr.wait_for("etcd is unavailable"));
    // The subscribers notice this death by themselves, so the outage outlasts `node-timeout`.
    drop(doomed);
    subscribers.iter().for_each(|subscriber| subscriber.stderr.wait_for("vanished"));
    during_a_batch(&mut || ());

    during_a_batch(&mut || etcd.start_all());
    let back = agreed(&watchers, 1, 2);
    during_a_batch(&mut || etcd.revoke_leases());
    subscribers.iter().for_each(|subscriber| subscriber.stderr.wait_for("registering again"));
    let late = watch(lab, &etcd, 4);
    let watchers = [&watchers[..], &[&late]].concat();
    let mut last = Value::Null;
    eventually("all have registered again", || {
        last = agreed(&watchers, 1, 2);
        last["number"].as_u64() > back["number"].as_u64()
    });
    assert_eq!(
        (&last["publishers"], &last["subscribers"]),
        (&first["publishers"], &first["subscribers"])
    );
    assert_no_number_has_two_meanings(&watchers);

    publisher.close_input().finish().exits(0);
    for subscriber in subscribers {
        // That exit code is for the publisher that was killed, which had published nothing.
        subscriber.finish().exits(3).wrote(feed::numbered_lines(1..=sent, 20));
    }
}

pub fn member_is_frozen(lab: &Lab) {
    let mut etcd = Cluster::start(lab, 3);
    let watcher = watch(lab, &etcd, 1);
    agreed(&[&watcher], 0, 0);
    etcd.freeze(0);
    let _subscriber = start(lab, &etcd, 2, "sub t").ready();
    agreed(&[&watcher], 0, 1);
}

pub fn etcd_is_late_and_wiped(lab: &Lab) {
    let mut etcd = Cluster::plan(lab, 1);
    let subscriber = start(lab, &etcd, 2, "sub t --count 1").ready();
    let publisher = start(lab, &etcd, 1, "pub t hello --wait-for 1");
    subscriber.stderr.wait_for(&format!("etcd is unavailable ({}: ", etcd.url(0)));
    etcd.start_all();
    publisher.finish().exits(0);
    subscriber.finish().exits(0).wrote("hello\n").says("etcd is available again");

    (0..50).for_each(|_| etcd.put("/another/program", b"raises the revision"));
    let watcher = watch(lab, &etcd, 1);
    let _subscriber = start(lab, &etcd, 2, "sub t").ready();
    let before = agreed(&[&watcher], 0, 1);
    etcd.wipe();
    etcd.start_all();
    watcher.stderr.wait_for("view numbers go down");
    let after = agreed(&[&watcher, &watch(lab, &etcd, 2)], 0, 1);
    assert!(after["number"].as_u64() < before["number"].as_u64());
    assert_eq!(after["subscribers"], before["subscribers"]);
}
