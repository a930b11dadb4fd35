use std::collections::BTreeSet;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fanwire::{Error, NameError, Node, Reactor, Settings};
use fanwire_sys::PollSet;

use crate::support::*;

/// Answers each request with `name` and its bytes, until one is empty.
fn echo(settings: &Settings, pattern: &str, name: &'static str) -> JoinHandle<Node> {
    let node = open(settings);
    let mut responder = node.responder(pattern).unwrap();
    thread::spawn(move || {
        loop {
            let request = responder.recv_timeout(TIMEOUT).unwrap();
            request.reply(&[name.as_bytes(), request.data()].concat()).unwrap();
            if request.data().is_empty() {
                assert!(node.close().is_complete());
                return node;
            }
        }
    })
}

fn asker_with(responders: usize, settings: &Settings, topic: &str) -> Node {
    let node = open(settings);
    node.wait_for_responders(topic, responders, TIMEOUT).unwrap();
    node
}

#[test]
fn requests_of_every_size_are_answered_under_loss() {
    everywhere(|settings| {
        let settings = lossy(&settings, 0.05);
        let server = echo(&settings, "prices.*", "");
        let asker = asker_with(1, &settings, "prices.AAPL");
        for (seq, len) in (0..).zip([1, 100, 1400, 1500, 70_000, 1_000_000, 0]) {
            let reply = asker.request("prices.AAPL", &payload(seq, len), TIMEOUT).unwrap();
            assert!(reply.data == payload(seq, len), "the reply of {len} bytes differs");
        }
        drop(asker);
        server.join().unwrap();
    });
}

#[test]
fn every_responder_is_heard_and_then_the_replies_end() {
    everywhere(|settings| {
        let servers = ["a", "b", "c"].map(|name| echo(&settings, "roll", name));
        let asker = asker_with(3, &settings, "roll");
        let mut replies = asker.ask("roll", b"", TIMEOUT).unwrap();
        let heard: BTreeSet<_> =
            std::iter::from_fn(|| replies.recv().unwrap()).map(|r| (r.data, r.source)).collect();
        drop(asker);
        let ids = servers.map(|server| server.join().unwrap().id());
        assert_eq!(heard, ["a", "b", "c"].map(Vec::from).into_iter().zip(ids).collect());
    });
}

#[test]
fn many_open_requests_each_get_their_own_reply() {
    everywhere(|settings| {
        let server = echo(&settings.clone().queue(64 << 10), "sum", "");
        let asker = asker_with(1, &settings, "sum");
        let ask = |seq| asker.ask("sum", &payload(seq, 300), TIMEOUT).unwrap();
        let open: Vec<_> = (0..2000).map(|seq| (seq, ask(seq))).collect();
        for (seq, mut replies) in open.into_iter().rev() {
            assert_eq!(replies.recv().unwrap().unwrap().data, payload(seq, 300));
            assert_eq!(replies.try_recv().unwrap(), None);
        }
        asker.request("sum", b"", TIMEOUT).unwrap();
        drop(asker);
        server.join().unwrap();
    });
}

#[test]
fn a_subscriber_is_no_responder_and_sees_no_request() {
    everywhere(|settings| {
        let (other, asker) = (open_threaded(&settings), open(&settings));
        let (mut everything, _elsewhere) =
            (other.subscribe("**").unwrap(), other.responder("elsewhere").unwrap());
        let error = asker.request("time", b"?", Duration::MAX).unwrap_err();
        assert!(matches!(&error, Error::NoResponders { topic, .. } if topic == "time"));
        assert!(error.to_string().starts_with("nobody is listening"), "{error}");

        asker.wait_for_responders("elsewhere", 1, TIMEOUT).unwrap();
        let _replies = asker.ask("elsewhere", b"?", TIMEOUT).unwrap();
        publisher_with(1, &asker, "news").publish(b"only this").unwrap();
        asker.close();
        assert_eq!(until_end(&mut everything), whole_stream(["only this"]));
    });
}

#[test]
fn a_request_that_is_kept_times_out_and_one_that_is_dropped_ends_at_once() {
    everywhere(|settings| {
        let server = open_threaded(&settings);
        let mut responder = server.responder("slow").unwrap();
        let asker = asker_with(1, &settings, "slow");
        let unanswered = asker.request("slow", b"late", Duration::from_millis(30));
        assert!(matches!(unanswered, Err(Error::TimedOut)));

        thread::scope(|scope| {
            scope.spawn(|| while responder.recv_timeout(TIMEOUT).unwrap().data() != b"dropped" {});
            let dropped = asker.request("slow", b"dropped", Duration::MAX);
            assert!(matches!(dropped, Err(Error::NoReply { .. })));
        });
    });
}

#[test]
fn a_node_answers_itself_and_only_once() {
    everywhere(|settings| {
        let node = open(&settings.memory(4 << 20));
        let mut responder = node.responder("self.**").unwrap();
        node.wait_for_responders("self.a.b", 1, TIMEOUT).unwrap();
        let mut replies = node.ask("self.a.b", b"ping", TIMEOUT).unwrap();
        let request = responder.recv_timeout(TIMEOUT).unwrap();
        assert_eq!((request.topic(), request.source()), ("self.a.b", node.id()));
        assert!(matches!(replies.try_recv(), Err(Error::WouldBlock)));
        assert!(matches!(request.reply(&vec![0; 4 << 20]), Err(Error::MessageTooLarge { .. })));
        request.try_reply(b"pong").unwrap();
        assert!(matches!(request.reply(b"again"), Err(Error::Conflict(_))));
        replies.wait(TIMEOUT).unwrap();
        assert_eq!(replies.try_recv().unwrap().unwrap().data, b"pong");
        node.close();
        assert!(matches!(responder.recv(), Err(Error::Closed)));
        assert!(matches!(node.request("self.a", b"", TIMEOUT), Err(Error::Closed)));
    });
}

#[test]
fn short_lived_askers_leave_no_topic_behind() {
    let settings = private_domain(Reactor::Thread);
    let server = echo(&settings, "time", "");
    for _ in 0..30 {
        let reply = asker_with(1, &settings, "time").request("time", b"?", TIMEOUT).unwrap();
        assert_eq!(reply.data, b"?");
    }
    let last = asker_with(1, &settings, "time");
    let responder = last.request("time", b"?", TIMEOUT).unwrap().source;
    let nodes = last.sample(100, TIMEOUT).unwrap();
    let statistics =
        nodes.into_iter().find(|node| node.id == responder).unwrap().statistics.unwrap();
    assert_eq!((statistics.topic_count, statistics.counters.data_packets_sent), (1, 0));
    last.request("time", b"", TIMEOUT).unwrap();
    server.join().unwrap();
}

#[test]
fn bad_and_reserved_names_are_refused() {
    let node = open(&private_domain(Reactor::Caller));
    let reserved = "$fw.request.time";
    assert!(matches!(
        node.publisher(reserved),
        Err(Error::Topic { cause: NameError::Reserved, .. })
    ));
    assert!(matches!(
        node.subscribe("$fw.**"),
        Err(Error::Pattern { cause: NameError::Reserved, .. })
    ));
    assert!(matches!(node.ask("a.*", b"", TIMEOUT), Err(Error::Topic { .. })));
    assert!(matches!(node.responder("a..b"), Err(Error::Pattern { .. })));
    let error = node.ask(&"x".repeat(241), b"", TIMEOUT).unwrap_err();
    assert!(error.to_string().contains("at most 240"), "{error}");
    node.ask(&"x".repeat(240), b"", TIMEOUT).unwrap();
}

#[test]
fn an_event_loop_is_woken_for_a_reply_and_for_a_request_that_ends_without_one() {
    everywhere(|settings| {
        let server = echo(&settings, "time", "");
        let node = asker_with(1, &settings, "time");
        let mut descriptors = PollSet::new();
        descriptors.push(node.descriptor().unwrap());
        let mut outcome = |topic| {
            let mut replies = node.ask(topic, b"", Duration::MAX).unwrap();
            loop {
                match replies.try_recv() {
                    Err(Error::WouldBlock) => {}
                    outcome => return outcome,
                }
                let timeout = node.prepare_wait().unwrap();
                let ready = descriptors.wait(timeout.or(Some(TIMEOUT))).unwrap();
                assert!(ready > 0 || timeout.is_some(), "the descriptor never became readable");
                node.drive().unwrap();
            }
        };
        assert!(matches!(outcome("nobody"), Err(Error::NoResponders { .. })));
        assert!(matches!(outcome("time"), Ok(Some(_))));
        drop(node);
        server.join().unwrap();
    });
}
