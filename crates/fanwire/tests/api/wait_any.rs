//! Waiting on several handles at once.

use std::thread;
use std::time::Duration;

use fanwire::{Error, Reactor};

use crate::support::*;

#[test]
fn a_wait_ends_for_whichever_handle_gets_something() {
    everywhere(|settings| {
        let (node, far) = (open(&settings), open_threaded(&settings));
        let (mut quiet, mut busy) = (node.subscribe("a").unwrap(), node.subscribe("b").unwrap());
        let mut responder = node.responder("q").unwrap();
        thread::scope(|scope| {
            let asker = scope.spawn(|| {
                publisher_with(1, &far, "b").publish(b"x").unwrap();
                far.request("q", b"?", TIMEOUT).unwrap().data
            });
            let mut seen = Vec::new();
            while seen.len() < 2 || !asker.is_finished() {
                let slice = Duration::from_millis(50);
                match node.wait_any(&mut [&mut quiet, &mut busy, &mut responder], slice) {
                    Ok(1) => seen.push(Seen::from(busy.recv_timeout(Duration::ZERO).unwrap())),
                    Ok(2) => responder.try_recv().unwrap().reply(b"!").unwrap(),
                    other => assert!(matches!(other, Err(Error::TimedOut)), "{other:?}"),
                }
            }
            assert_eq!(seen, [Seen::Start(1), Seen::Message(1, b"x".into())]);
            assert_eq!(asker.join().unwrap(), b"!");
        });
        // Nobody drives `node` now, so a close would wait for it in vain.
        far.close_within(Duration::ZERO);
    });
}

#[test]
fn a_sleeping_thread_is_woken_by_a_message_a_reply_and_a_close() {
    let settings = private_domain(Reactor::Thread);
    let (node, far) = (open(&settings), open(&settings));
    let (mut subscriber, mut responder) =
        (node.subscribe("t").unwrap(), far.responder("q").unwrap());
    let mut replies = node.ask("q", b"?", TIMEOUT).unwrap();
    let request = responder.recv_timeout(TIMEOUT).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| request.reply(b"!").unwrap());
        assert_eq!(node.wait_any(&mut [&mut subscriber, &mut replies], TIMEOUT).unwrap(), 1);
        scope.spawn(|| publisher_with(1, &far, "t"));
        assert_eq!(node.wait_any(&mut [&mut subscriber], TIMEOUT).unwrap(), 0);
        assert_eq!(next(&mut subscriber), Seen::Start(1));
        scope.spawn(|| node.close());
        assert!(matches!(node.wait_any(&mut [&mut subscriber], TIMEOUT), Err(Error::Closed)));
    });
}

#[test]
fn handles_that_stay_ready_take_turns_and_another_nodes_is_refused() {
    let settings = private_domain(Reactor::Thread);
    let (node, far) = (open(&settings), open(&settings));
    let [mut a, mut b, mut c] = ["t", "none", "t"].map(|topic| node.subscribe(topic).unwrap());
    publisher_with(2, &node, "t");
    [&mut a, &mut c].into_iter().for_each(|it| it.wait(TIMEOUT).unwrap());
    let turns = [(); 4].map(|()| node.wait_any(&mut [&mut a, &mut b, &mut c], TIMEOUT).unwrap());
    assert_eq!(turns, [0, 2, 0, 2]);
    assert!(matches!(far.wait_any(&mut [&mut a], TIMEOUT), Err(Error::Conflict(_))));
}
