//! Adding patterns to a live subscription, and removing them.

use std::thread;

use fanwire::{Error, Event, Notice, Publisher, Reactor, Subscriber, Subscription};

use crate::support::*;

fn next_on_topic(subscriber: &mut Subscriber) -> (String, Seen) {
    let event = subscriber.recv_timeout(TIMEOUT).unwrap();
    (event.topic().to_owned(), event.into())
}

fn message(topic: &str, seq: u64, data: &str) -> (String, Seen) {
    (topic.into(), Seen::Message(seq, data.into()))
}

fn start(topic: &str, seq: u64) -> (String, Seen) {
    (topic.into(), Seen::Start(seq))
}

fn wait_until_unsubscribed(publisher: &Publisher, mut drive: impl FnMut()) {
    let began = std::time::Instant::now();
    while publisher.subscribers() > 0 {
        assert!(began.elapsed() < TIMEOUT, "the publisher never heard of the removal");
        drive();
        thread::yield_now();
    }
}

#[test]
fn an_added_pattern_starts_its_topics_and_leaves_the_others_undisturbed() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = node.subscribe("a.x").unwrap();
        let [mut old, mut new] = ["a.x", "a.y"].map(|topic| far.publisher(topic).unwrap());
        assert_eq!(next_on_topic(&mut subscriber), start("a.x", 1));
        new.publish(b"before").unwrap();
        old.publish(b"one").unwrap();
        assert_eq!(next_on_topic(&mut subscriber), message("a.x", 1, "one"));

        subscriber.patterns().add(["a.*", "a.x"]).unwrap();
        assert_eq!(next_on_topic(&mut subscriber), start("a.y", 2));
        new.publish(b"after").unwrap();
        old.publish(b"two").unwrap();
        assert_eq!(next_on_topic(&mut subscriber), message("a.y", 2, "after"));
        assert_eq!(next_on_topic(&mut subscriber), message("a.x", 2, "two"));
    });
}

#[test]
fn a_removed_pattern_stops_what_nothing_else_matches_and_starts_again_when_added() {
    everywhere(|settings| {
        for latest in [false, true] {
            let (far, node) = (open_threaded(&settings), open(&settings));
            let subscription = Subscription::new(["a.*", "a.kept"]).latest(latest);
            let mut subscriber = node.subscribe_with(subscription).unwrap();
            let mut dropped = far.publisher("a.dropped").unwrap();
            assert_eq!(next_on_topic(&mut subscriber), start("a.dropped", 1));
            let mut kept = far.publisher("a.kept").unwrap();
            assert_eq!(next_on_topic(&mut subscriber), start("a.kept", 1));

            assert_eq!(subscriber.patterns().remove(["a.*", "a.dropped"]).unwrap(), 1);
            dropped.publish(b"unwanted").unwrap();
            kept.publish(b"wanted").unwrap();
            assert_eq!(next_on_topic(&mut subscriber), message("a.kept", 1, "wanted"));
            wait_until_unsubscribed(&dropped, || node.drive().unwrap());

            subscriber.patterns().add(["a.dropped"]).unwrap();
            assert_eq!(next_on_topic(&mut subscriber), start("a.dropped", 2));
            dropped.publish(b"again").unwrap();
            assert_eq!(next_on_topic(&mut subscriber), message("a.dropped", 2, "again"));
            node.close();
        }
    });
}

#[test]
fn a_handler_adds_the_pattern_that_a_message_names() {
    everywhere(|settings| {
        let node = open(&settings);
        let mut subscriber = node.subscribe("index").unwrap();
        let patterns = subscriber.patterns();
        publisher_with(1, &node, "index").publish(b"item").unwrap();
        assert_eq!(next(&mut subscriber), Seen::Start(1));
        subscriber.wait(TIMEOUT).unwrap();
        let add = |event: Event<'_>| match event {
            Event::Message(it) => patterns.add(str::from_utf8(it.data)).unwrap(),
            other => panic!("{other:?}"),
        };
        assert_eq!(subscriber.poll(1, add).unwrap(), 1);
        publisher_with(1, &node, "item").publish(b"x").unwrap();
        assert_eq!(next_on_topic(&mut subscriber), start("item", 1));
        assert_eq!(next_on_topic(&mut subscriber), message("item", 1, "x"));
    });
}

#[test]
fn another_thread_gives_an_empty_subscription_a_pattern_with_its_history() {
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings.clone().retain(1)), open(&settings));
        far.publisher("t").unwrap().publish(b"last").unwrap();
        far.drain(TIMEOUT).unwrap();
        let mut subscriber = node.subscribe_with(Subscription::empty().history(1)).unwrap();
        let patterns = subscriber.patterns();
        thread::scope(|scope| {
            let seen = scope.spawn(|| [next(&mut subscriber), next(&mut subscriber)]);
            patterns.add(["t"]).unwrap();
            assert_eq!(seen.join().unwrap(), whole_stream([b"last"])[..2]);
        });
        far.close_within(std::time::Duration::ZERO);
    });
}

#[test]
fn a_change_that_is_refused_changes_nothing() {
    let node = open(&private_domain(Reactor::Caller));
    let subscriber = node.subscribe("kept").unwrap();
    let patterns = subscriber.patterns();
    assert!(matches!(patterns.add(["good", "a..b"]), Err(Error::Pattern { .. })));
    assert!(matches!(patterns.add(["$fw.**"]), Err(Error::Pattern { .. })));
    assert!(matches!(patterns.remove(["kept", ""]), Err(Error::Pattern { .. })));
    let many = || (0..16_384).map(|n| format!("t{n}"));
    assert!(matches!(patterns.add(many()), Err(Error::Limit { limit: 16_384, .. })));
    assert_eq!(patterns.remove(["good", "t0"]).unwrap(), 0);
    assert_eq!(patterns.remove(["kept", "kept"]).unwrap(), 1);
    many().for_each(|pattern| patterns.add([pattern]).unwrap());
    assert_eq!(patterns.remove(many()).unwrap(), 16_384);
}

#[test]
fn patterns_cannot_change_once_their_subscriber_or_node_has_gone() {
    let node = open(&private_domain(Reactor::Thread));
    let orphaned = node.subscribe("a").unwrap().patterns();
    let subscriber = node.subscribe("b").unwrap();
    assert!(matches!(orphaned.add(["c"]), Err(Error::Conflict(_))));
    assert!(matches!(orphaned.remove(["b"]), Err(Error::Conflict(_))));
    node.close();
    assert!(matches!(subscriber.patterns().add(["c"]), Err(Error::Closed)));
}

#[test]
fn an_added_pattern_with_another_systems_wildcard_gets_a_hint() {
    let node = open(&private_domain(Reactor::Caller));
    let subscriber = node.subscribe("a").unwrap();
    subscriber.patterns().add(["robot.>"]).unwrap();
    assert!(notices(&node).iter().any(|notice| matches!(notice,
        Notice::ForeignWildcard { suggestion, .. } if suggestion == "robot.**")));
}

#[test]
fn views_follow_a_subscriptions_patterns() {
    let settings = private_domain(Reactor::Thread);
    let (node, observer) = (open(&settings), open(&settings));
    let mut views = observer.watch("t").unwrap();
    let mut wait_for = |ids: &[_]| while views.recv_timeout(TIMEOUT).unwrap().subscribers != ids {};
    let subscriber = node.subscribe_with(Subscription::empty()).unwrap();
    subscriber.patterns().add(["t"]).unwrap();
    wait_for(&[node.id()]);
    subscriber.patterns().remove(["t"]).unwrap();
    wait_for(&[]);
}
