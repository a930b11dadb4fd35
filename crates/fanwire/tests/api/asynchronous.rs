use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use fanwire::{Binding, Change, Error, Event, Reactor};
use tokio_stream::StreamExt;

use crate::support::*;

/// On one thread, so a call that blocked would stop the task that it waits for.
fn run<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

#[test]
fn a_publishing_task_yields_to_the_stream_that_holds_it_back() {
    const COUNT: u64 = 20_000;
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open_threaded(&settings));
        let stream = far.subscribe("t").unwrap().into_stream().unwrap();
        let seen: Vec<Seen> = run(async move {
            let events = stream.map(|owned| Seen::from(owned.event()));
            let reader =
                tokio::spawn(events.take_while(|seen| !matches!(seen, Seen::End(_))).collect());
            let mut publisher = node.publisher("t").unwrap();
            publisher.wait_for_subscribers_async(1).await.unwrap();
            for seq in 1..=COUNT {
                publisher.publish_async(&payload(seq, 1000)).await.unwrap();
            }
            assert!(node.close_async().await.is_complete());
            assert!(matches!(publisher.publish_async(b"late").await, Err(Error::Closed)));
            let seen = reader.await.unwrap();
            let mut ended = far.subscribe("quiet").unwrap().into_stream().unwrap();
            far.close_async().await;
            assert_eq!(ended.next().await, None);
            seen
        });
        assert!(seen == whole_stream((1..=COUNT).map(|seq| payload(seq, 1000)))[..=COUNT as usize]);
    });
}

#[test]
fn a_receive_that_is_dropped_loses_nothing() {
    let node = open(&private_domain(Reactor::Thread));
    let mut subscriber = node.subscribe("t").unwrap();
    run(async {
        let is_pending =
            poll_fn(|cx| Poll::Ready(pin!(subscriber.recv_async()).poll(cx).is_pending()));
        assert!(is_pending.await);
        let mut publisher = node.publisher("t").unwrap();
        publisher.wait_for_subscribers_async(1).await.unwrap();
        publisher.publish_async(b"x").await.unwrap();
        assert!(matches!(subscriber.recv_async().await, Ok(Event::Start(_))));
        let owned = subscriber.into_stream().unwrap().next().await.unwrap();
        assert_eq!((owned.event().topic(), owned.event().source()), ("t", node.id()));
        assert_eq!(owned.into_data().unwrap(), b"x");
    });
}

#[test]
fn a_caller_driven_node_refuses_async_calls() {
    let node = open(&private_domain(Reactor::Caller));
    assert!(matches!(node.subscribe("t").unwrap().into_stream(), Err(Error::Conflict(_))));
    let error = run(node.publisher("t").unwrap().publish_async(b"x")).unwrap_err();
    assert!(error.to_string().contains("`reactor`"), "{error}");
}

#[test]
fn tasks_on_one_thread_ask_answer_and_share_a_map() {
    let settings = private_domain(Reactor::Thread);
    let (far, node) = (open(&settings), open(&settings));
    let mut responder = far.responder("store").unwrap();
    let (theirs, ours) = [&far, &node].map(|node| node.map_with(Binding::new("m")).unwrap()).into();
    node.wait_for_responders("store", 1, TIMEOUT).unwrap();
    run(async move {
        let server = tokio::spawn(async move {
            let request = responder.recv_async().await.unwrap();
            theirs.write_async(b"key", Some(request.data())).await.unwrap();
            request.reply_async(b"stored").await.unwrap();
            theirs
        });
        ours.wait_until_current_async().await.unwrap();
        let mut watcher = ours.watch().unwrap();
        let reply = node.request_async("store", b"value", TIMEOUT).await.unwrap();
        assert_eq!(reply.data, b"stored");
        while !matches!(watcher.recv_async().await.unwrap(), Change::Set { .. }) {}
        assert_eq!(ours.get("key").unwrap().unwrap(), b"value");
        server.await.unwrap();
    });
}
