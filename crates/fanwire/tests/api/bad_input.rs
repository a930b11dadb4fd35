use std::net::UdpSocket;

use fanwire::{Error, MAX_MESSAGE, Node, Reactor, Subscription};

use crate::support::*;

#[test]
fn bad_names_are_refused_with_their_cause() {
    let node = open(&private_domain(Reactor::Caller));
    let message = |error: Error| error.to_string();
    assert!(message(node.publisher("a.*").unwrap_err()).contains("only a subscription"));
    assert!(message(node.subscribe("a..b").unwrap_err()).contains("empty part"));
    assert!(message(node.publisher(&"x".repeat(100_000)).unwrap_err()).len() < 200);
    assert!(matches!(node.subscribe(""), Err(Error::Pattern { .. })));
    let many = node.subscribe_with(Subscription::new((0..20_000).map(|n| format!("t{n}"))));
    assert!(matches!(many, Err(Error::Limit { limit: 16_384, .. })));
}

#[test]
fn an_oversized_message_is_refused_and_the_stream_goes_on() {
    everywhere(|settings| {
        let node = open(&settings);
        let mut subscriber = node.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        publisher.publish(b"before").unwrap();
        let error = publisher.publish(&vec![0; MAX_MESSAGE + 1]).unwrap_err();
        assert!(matches!(error, Error::MessageTooLarge { limit: MAX_MESSAGE, .. }));
        assert!(matches!(publisher.claim(usize::MAX), Err(Error::MessageTooLarge { .. })));
        publisher.publish(b"after").unwrap();
        node.close();
        assert_eq!(until_end(&mut subscriber), whole_stream(["before", "after"]));
    });
}

#[test]
fn an_unknown_interface_is_refused_with_those_that_exist() {
    let error = Node::open(private_domain(Reactor::Caller).interface("nosuch0")).unwrap_err();
    assert!(matches!(error, Error::Interface(_)));
    assert!(error.to_string().contains("127.0.0.1"), "{error}");
}

#[test]
fn a_port_that_is_taken_is_refused_with_the_setting_to_change() {
    let taken = UdpSocket::bind("127.0.0.1:0").unwrap();
    let settings = private_domain(Reactor::Caller).port(taken.local_addr().unwrap().port());
    assert!(Node::open(settings).unwrap_err().to_string().contains("the setting `port`"));
}

#[test]
fn foreign_datagrams_are_counted_and_dropped() {
    // A beacon port of its own keeps other tests' domains out of the count.
    let settings = private_domain(Reactor::Thread).beacon_port(7650).data_port(7651);
    let (far, node) = (open(&settings), open(&settings));
    let mut subscriber = node.subscribe("t").unwrap();
    let mut publisher = publisher_with(1, &far, "t");
    let address = far.peers().into_iter().find(|peer| peer.id == node.id()).unwrap().address;
    let junk: [&[u8]; 5] = [b"", b"hello", b"FW", b"FW\x09\x01 of a later version", &[0xFF; 9000]];
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    junk.iter().for_each(|datagram| assert!(sender.send_to(datagram, address).is_ok()));
    publisher.publish(b"still here").unwrap();
    far.close();
    // The end came through the same socket, behind the junk.
    assert_eq!(until_end(&mut subscriber), whole_stream(["still here"]));
    assert_eq!(node.counters().datagrams_rejected, 5);
}

#[test]
fn a_call_under_an_open_claim_fails_and_does_not_hang() {
    everywhere(|settings| {
        let node = open(&settings);
        let (mut one, mut other) = (node.publisher("a").unwrap(), node.publisher("b").unwrap());
        let subscriber = node.subscribe("c").unwrap();
        let claim = one.claim(1).unwrap();
        assert!(matches!(other.publish(b"x"), Err(Error::ClaimOpen)));
        assert!(!node.close().is_complete());
        drop(subscriber);
        claim.commit();
        other.publish(b"x").unwrap();
        assert!(node.close().is_complete());
        assert_eq!(node.counters().messages_published, 2);
    });
}
