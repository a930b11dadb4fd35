use std::thread;

use fanwire::{Error, NodeId, Reactor, Transport, View, Views};
use fanwire_sys::PollSet;

use crate::support::*;

fn until(views: &mut Views, publishers: &[NodeId], subscribers: &[NodeId]) -> View {
    let mut subscribers = subscribers.to_vec();
    subscribers.sort();
    loop {
        let view = views.recv_timeout(TIMEOUT).unwrap();
        if view.publishers == publishers && view.subscribers == subscribers {
            return view;
        }
    }
}

#[test]
fn each_change_of_members_is_one_view_with_the_next_number() {
    over(&[Transport::Auto], |settings| {
        let (node, far) = (open(&settings), open_threaded(&settings));
        let (own, other) = (node.id(), far.id());
        let mut views = node.watch("a.b").unwrap();
        assert_eq!(until(&mut views, &[], &[]).number, 1);
        assert!(matches!(views.try_recv(), Err(Error::WouldBlock)));

        let _unrelated = (far.publisher("a.c").unwrap(), far.subscribe("b.*").unwrap());
        let subscriber = far.subscribe("a.*").unwrap();
        assert_eq!(until(&mut views, &[], &[other]).number, 2);
        let _own = node.subscribe("**").unwrap();
        assert_eq!(until(&mut views, &[], &[own, other]).number, 3);
        let _publisher = far.publisher("a.b").unwrap();
        assert_eq!(until(&mut views, &[other], &[own, other]).number, 4);
        drop(subscriber);
        let present = until(&mut views, &[other], &[own]);
        assert_eq!(node.watch("a.b").unwrap().try_recv().unwrap(), present);

        thread::scope(|scope| {
            scope.spawn(|| far.close());
            assert_eq!(until(&mut views, &[], &[own]).number, 6);
        });
        node.close();
        assert!(matches!(views.recv(), Err(Error::Closed)));
        assert!(matches!(views.try_recv(), Err(Error::Closed)));
        assert!(matches!(node.watch("a.b"), Err(Error::Closed)));
    });
}

#[test]
fn a_view_wakes_an_event_loop() {
    over(&[Transport::Auto], |settings| {
        let (node, far) = (open(&settings), open_threaded(&settings));
        let mut views = node.watch("t").unwrap();
        until(&mut views, &[], &[]);
        let mut descriptors = PollSet::new();
        descriptors.push(node.descriptor().unwrap());
        let mut subscriber = None;
        let view = loop {
            let timeout = node.prepare_wait().unwrap();
            subscriber.get_or_insert_with(|| far.subscribe("t").unwrap());
            let ready = descriptors.wait(timeout.or(Some(TIMEOUT))).unwrap();
            assert!(ready > 0 || timeout.is_some(), "the descriptor never became readable");
            match views.try_recv() {
                Err(Error::WouldBlock) => {}
                view => break view.unwrap(),
            }
        };
        assert_eq!(view.subscribers, [far.id()]);
    });
}

#[test]
fn closing_the_node_ends_a_wait_on_another_thread() {
    let node = open(&private_domain(Reactor::Thread));
    let mut views = node.watch("t").unwrap();
    until(&mut views, &[], &[]);
    let waiter = thread::spawn(move || views.recv());
    node.close();
    assert!(matches!(waiter.join().unwrap(), Err(Error::Closed)));
}

#[test]
fn a_pattern_cannot_be_watched() {
    let node = open(&private_domain(Reactor::Thread));
    assert!(matches!(node.watch("a.*"), Err(Error::Topic { .. })));
}
