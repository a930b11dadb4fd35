//! Views in etcd, through the library.

use std::time::{Duration, Instant};

use fanwire::{Event, Node, NodeId, Notice, Reactor, Settings, View, Views};

use super::cluster::Cluster;
use super::views::start;
use crate::lab::Lab;
use crate::support::{TIMEOUT, eventually};

/// Settings with a lease that no test outlasts, so that nothing here is caused by its expiry.
fn settings(etcd: &Cluster) -> Settings {
    Settings::new().etcd(etcd.url(0)).node_timeout(TIMEOUT * 10)
}

fn open(settings: &Settings) -> Node {
    Node::open(settings.clone()).unwrap()
}

/// The views up to and including the first with these members.
#[track_caller]
fn until(views: &mut Views, publishers: &[&Node], subscribers: &[&Node]) -> Vec<View> {
    let wanted = [publishers, subscribers].map(|nodes| {
        let mut ids: Vec<NodeId> = nodes.iter().map(|node| node.id()).collect();
        ids.sort();
        ids
    });
    let mut seen: Vec<View> = Vec::new();
    while seen.last().is_none_or(|v| [&v.publishers, &v.subscribers] != wanted.each_ref()) {
        seen.push(views.recv_timeout(TIMEOUT).unwrap());
    }
    seen
}

pub fn views_agree(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let settings = settings(&etcd);
    let [one, other, third] = [(); 3].map(|()| open(&settings));
    let caller = open(&settings.clone().reactor(Reactor::Caller));
    // This domain's prefix in etcd must not be taken for a part of another domain's.
    let outsider = open(&settings.clone().domain(10));
    let _outside = (outsider.subscribe("**").unwrap(), outsider.publisher("a.b").unwrap());
    let mut watches = [&one, &other, &caller].map(|node| node.watch("a.b").unwrap());
    let mut expect = |publishers: &[&Node], subscribers: &[&Node]| {
        let seen = watches.each_mut().map(|views| until(views, publishers, subscribers));
        assert!(seen[0].len() == 1 && seen[0] == seen[1] && seen[0] == seen[2], "{seen:?}");
        etcd.compact();
        let late = open(&settings);
        assert_eq!(late.watch("a.b").unwrap().recv_timeout(TIMEOUT).unwrap(), seen[0][0]);
        seen[0][0].number
    };

    let mut numbers = vec![expect(&[], &[])];
    let wide = other.subscribe("a.*").unwrap();
    numbers.push(expect(&[], &[&other]));
    let narrow = other.subscribe("a.b").unwrap();
    drop(wide);
    let _publishers = ["a.b", "a.c"].map(|topic| third.publisher(topic).unwrap());
    numbers.push(expect(&[&third], &[&other]));
    let _own = one.subscribe("**").unwrap();
    numbers.push(expect(&[&third], &[&one, &other]));
    narrow.patterns().remove(["a.b"]).unwrap();
    numbers.push(expect(&[&third], &[&one]));
    narrow.patterns().add(["*.b"]).unwrap();
    numbers.push(expect(&[&third], &[&one, &other]));
    drop(narrow);
    numbers.push(expect(&[&third], &[&one]));
    third.close();
    numbers.push(expect(&[], &[&one]));
    assert!(numbers.is_sorted_by(|a, b| a < b), "{numbers:?}");

    // Two nodes that neither publish nor subscribe know each other too.
    eventually("they have met", || other.peers().iter().any(|peer| peer.id == one.id()));
    until(&mut outsider.watch("a.b").unwrap(), &[&outsider], &[&outsider]);
    assert_eq!(outsider.peers(), []);
    drop([one, other, caller, outsider]);
    eventually("etcd is empty", || etcd.contents().is_empty());
}

pub fn caller_is_woken(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let (far, node) = (open(&settings(&etcd)), open(&settings(&etcd).reactor(Reactor::Caller)));
    let mut views = node.watch("t").unwrap();
    until(&mut views, &[], &[]);
    let mut subscriber = node.subscribe("t").unwrap();
    let mut publisher = far.publisher("t").unwrap();
    until(&mut views, &[&far], &[&node]);
    assert!(matches!(subscriber.recv_timeout(TIMEOUT).unwrap(), Event::Start(_)));
    publisher.publish(b"hello").unwrap();
    let event = subscriber.recv_timeout(TIMEOUT).unwrap();
    assert!(matches!(event, Event::Message(message) if message.data == b"hello"));

    let mut descriptors = fanwire_sys::PollSet::new();
    descriptors.push(node.descriptor().unwrap());
    eventually("the descriptor is no longer readable", || {
        node.prepare_wait().unwrap();
        descriptors.wait(Some(Duration::ZERO)).unwrap() == 0
    });
    drop(subscriber);
    // Nothing else can wake the node, as it is not driven and so keeps silent.
    eventually("a view waits", || node.prepare_wait().unwrap() == Some(Duration::ZERO));
    until(&mut views, &[&far], &[]);
    node.close();
}

pub fn records_are_large(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let [publisher, subscriber, watcher] = [(); 3].map(|()| open(&settings(&etcd)));
    let name = |kind: &str, n: usize| format!("{kind}.{n:0253}");
    let (began, before) = (Instant::now(), etcd.revision());
    (0..8192).for_each(|n| drop(publisher.publisher(&name("t", n)).unwrap()));
    let patterns = (0..16_384).map(|n| name("p", n));
    let subscription = subscriber.subscribe_with(fanwire::Subscription::new(patterns)).unwrap();
    for n in [0, 4000, 8191] {
        until(&mut watcher.watch(&name("t", n)).unwrap(), &[&publisher], &[]);
        until(&mut watcher.watch(&name("p", n * 2 + 1)).unwrap(), &[], &[&subscriber]);
    }
    let most = 20 + 2 * began.elapsed().as_millis() as u64 / 50;
    assert!(etcd.revision() - before <= most, "each node may write once in 50 ms");

    let mut views = watcher.watch(&name("p", 16_383)).unwrap();
    drop(subscription);
    let last = until(&mut views, &[], &[]).pop().unwrap();
    let late = open(&settings(&etcd));
    let mut seen = until(&mut late.watch(&name("t", 8191)).unwrap(), &[&publisher], &[]);
    seen.extend(until(&mut late.watch(&name("p", 16_383)).unwrap(), &[], &[]));
    assert!(seen.len() == 2 && seen[1].number >= last.number, "{seen:?}");
}

pub fn etcd_is_full(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let node = open(&settings(&etcd).node_timeout(Duration::from_secs(8)));
    let mut views = node.watch("t").unwrap();
    let doomed = start(lab, &etcd, 1, "sub t --node-timeout 8s").ready();
    while views.recv_timeout(TIMEOUT).unwrap().subscribers.is_empty() {}
    etcd.set_full(true);
    drop(doomed);
    let _publisher = node.publisher("t").unwrap();
    // Meanwhile this node renews its own lease several times.
    let registered = || etcd.contents().keys().filter(|key| key.contains("/nodes/")).count();
    eventually("the other's lease has run out", || registered() == 1);
    let told = Vec::from_iter(std::iter::from_fn(|| node.next_notice()).map(|n| n.to_string()));
    let told = Vec::from_iter(told.iter().filter(|notice| notice.starts_with("etcd is")));
    assert!(matches!(told[..], [only] if only.contains("database space exceeded")), "{told:?}");
    etcd.set_full(false);
    until(&mut views, &[&node], &[]);
    eventually("it says so", || node.next_notice() == Some(Notice::EtcdBack));
}

pub fn node_is_unreachable(lab: &Lab) {
    let etcd = Cluster::start(lab, 1);
    let _hidden = start(lab, &etcd, 2, "pub t --interface lo");
    let node = open(&settings(&etcd).node_timeout(Duration::from_secs(1)));
    let mut told = None;
    eventually("it is named", || {
        told = node.next_notice().filter(|notice| matches!(notice, Notice::NoAnswer { .. }));
        told.is_some()
    });
    assert!(told.unwrap().to_string().contains("if it is on another host, give it an `interface`"));
}
