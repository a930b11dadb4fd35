//! A program of its own, as a child would hold other tests' ports open.

#[allow(dead_code)]
#[path = "api/support.rs"]
mod support;

use std::io::{Read, Write};
use std::net::TcpStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fanwire::{EndReason, Error, Fed, Result, Settings};

use support::{Seen, TIMEOUT, everywhere, next, open, open_threaded, publisher_with};

/// Runs `child` on a forked copy of `handles`, and gives the parent's back.
fn in_child<T>(handles: T, child: impl FnOnce(T)) -> T {
    // SAFETY: the C library keeps its allocator usable in the child, which ends by `_exit` and so
    // never returns into the test harness. `status` outlives the wait.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            libc::alarm(TIMEOUT.as_secs() as u32);
            libc::_exit(catch_unwind(AssertUnwindSafe(|| child(handles))).is_err().into());
        }
        let mut status = 0;
        assert_eq!(libc::waitpid(pid, &mut status, 0), pid);
        assert_eq!(status, 0, "the child failed or hung");
    }
    handles
}

#[track_caller]
fn assert_forked<T>(result: Result<T>) {
    assert!(matches!(result, Err(Error::Forked)), "{:?}", result.err());
}

fn a_new_node_works(settings: &Settings) {
    let node = open(settings);
    let mut subscriber = node.subscribe("child").unwrap();
    publisher_with(1, &node, "child").publish(b"new").unwrap();
    assert_eq!(next(&mut subscriber), Seen::Start(1));
    assert_eq!(next(&mut subscriber), Seen::Message(1, b"new".into()));
}

#[test]
fn inherited_handles_fail_new_ones_work_and_the_parent_is_unharmed() {
    everywhere(|settings| {
        let peer = open_threaded(&settings);
        let served = settings.clone().set("metrics", "127.0.0.1:0").unwrap();
        let node = open(&served);
        let (mut inbound, mut at_peer) =
            (node.subscribe("in").unwrap(), peer.subscribe("out").unwrap());
        let mut outbound = publisher_with(1, &node, "out");
        let feed = node.feed("fed", |_| Fed::Nothing).unwrap();
        assert_eq!(next(&mut at_peer), Seen::Start(1));
        let mut from_peer = peer.publisher("in").unwrap();
        assert_eq!(next(&mut inbound), Seen::Start(1));
        from_peer.wait_for_subscribers(1, TIMEOUT).unwrap();
        from_peer.publish(b"queued").unwrap();
        inbound.wait(TIMEOUT).unwrap();
        outbound.publish_more(b"before").unwrap();

        let handles = (node, inbound, outbound, feed);
        let (node, mut inbound, mut outbound, _feed) = in_child(handles, |handles| {
            let (node, mut inbound, mut outbound, feed) = handles;
            assert!(node.is_inherited());
            assert_forked(outbound.publish(b"child"));
            assert_forked(outbound.publish_more(b"child"));
            assert_forked(outbound.try_claim(1));
            assert_forked(outbound.flush());
            assert_forked(outbound.wait_for_subscribers(9, Duration::MAX));
            assert_forked(inbound.recv());
            assert_forked(inbound.poll(1, |_| ()));
            assert_forked(feed.ready());
            assert_forked(node.publisher("other"));
            assert_forked(node.subscribe("other"));
            assert_forked(node.drive());
            assert_forked(node.descriptor());
            assert_forked(node.prepare_wait());
            assert_forked(node.drain(Duration::MAX));
            assert_forked(node.survey(Duration::MAX));
            assert!(!node.close().is_complete());
            drop((node, inbound, outbound, feed));
            a_new_node_works(&settings);
        });

        let mut claim = outbound.claim(5).unwrap();
        claim.copy_from_slice(b"after");
        in_child(claim, |claim| claim.commit()).commit();
        from_peer.publish(b"later").unwrap();
        assert_eq!(next(&mut inbound), Seen::Message(1, b"queued".into()));
        assert_eq!(next(&mut inbound), Seen::Message(2, b"later".into()));

        let mut page = String::new();
        let mut scrape = TcpStream::connect(node.metrics_address().unwrap()).unwrap();
        scrape.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        scrape.read_to_string(&mut page).unwrap();
        assert!(page.starts_with("HTTP/1.1 200"), "{page}");

        assert!(!node.is_inherited() && node.close().is_complete());
        assert_eq!(next(&mut at_peer), Seen::Message(1, b"before".into()));
        assert_eq!(next(&mut at_peer), Seen::Message(2, b"after".into()));
        assert_eq!(next(&mut at_peer), Seen::End(EndReason::Closed));
    });
}
