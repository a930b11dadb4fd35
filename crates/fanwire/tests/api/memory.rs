//! What does not fit in `memory` is an error or a loss, and the node goes on.

use fanwire::{Event, Node, Reactor, Subscription};

use crate::support::*;

const MEMORY: usize = 4 << 20;

/// A node with the default `memory`, and one with the least.
fn large_and_small() -> (Node, Node) {
    let settings = private_domain(Reactor::Thread);
    (open(&settings), open(&settings.memory(MEMORY)))
}

fn has_named_memory(node: &Node) -> bool {
    notices(node).iter().any(|notice| notice.to_string().contains("`memory`"))
}

#[test]
fn a_reply_larger_than_memory_is_an_error_and_the_next_one_arrives() {
    let (far, node) = large_and_small();
    let mut responder = far.responder("t").unwrap();
    node.wait_for_responders("t", 1, TIMEOUT).unwrap();
    let mut ask_for = |size| {
        let mut replies = node.ask("t", b"", TIMEOUT).unwrap();
        responder.recv_timeout(TIMEOUT).unwrap().reply(&vec![1; size]).unwrap();
        replies.recv()
    };
    let error = ask_for(MEMORY + 1).unwrap_err();
    assert!(error.to_string().contains("`memory`"), "{error}");
    assert_eq!(ask_for(MEMORY / 2).unwrap().unwrap().data.len(), MEMORY / 2);
    assert!(has_named_memory(&node));
}

#[test]
fn a_snapshot_larger_than_memory_fails_the_import_and_leaves_the_map_to_its_members() {
    let (far, node) = large_and_small();
    let map = far.map("m", TIMEOUT).unwrap();
    (0..5).for_each(|key| map.set([key], vec![key; MEMORY / 4]).unwrap());
    let error = node.map("m", TIMEOUT).unwrap_err();
    assert!(error.to_string().contains("`memory`"), "{error}");
    assert_eq!(map.len().unwrap(), 5);
}

#[test]
fn a_write_that_would_take_a_map_beyond_memory_is_an_error_and_the_map_goes_on() {
    let node = open(&private_domain(Reactor::Thread).memory(MEMORY));
    let map = node.map("m", TIMEOUT).unwrap();
    let set = |key: u8| map.set([key], vec![key; MEMORY / 4]);
    (0..3).for_each(|key| set(key).unwrap());
    let error = set(3).unwrap_err();
    assert!(error.to_string().contains("`memory`"), "{error}");
    map.remove([0]).unwrap();
    set(3).unwrap();
    assert_eq!(map.len().unwrap(), 3);
}

#[test]
fn a_member_fails_when_another_grows_the_map_beyond_its_memory() {
    let (far, node) = large_and_small();
    let [large, small] = [&far, &node].map(|node| node.map("m", TIMEOUT).unwrap());
    let mut watcher = small.watch().unwrap();
    (0..20).for_each(|key| large.set([key], vec![key; MEMORY / 16]).unwrap());
    let error = std::iter::repeat_with(|| watcher.recv_timeout(TIMEOUT)).find_map(Result::err);
    assert!(error.as_ref().unwrap().to_string().contains("`memory`"), "{error:?}");
    assert!(small.get([0]).is_err());
    assert_eq!(large.len().unwrap(), 20);
}

#[test]
fn an_unread_conflating_subscription_holds_half_of_memory_and_is_told_of_the_rest() {
    const SIZE: usize = 100_000;
    let (far, node) = large_and_small();
    let mut latest = node.subscribe_with(Subscription::new(["t.*"]).latest(true)).unwrap();
    let mut marker = node.subscribe("t.marker").unwrap();
    let mut last = publisher_with(2, &far, "t.marker");
    for topic in 0..50 {
        far.publisher(&format!("t.{topic}")).unwrap().publish(&[0; SIZE]).unwrap();
    }
    last.publish(b"").unwrap();
    far.close();
    until_end(&mut marker);

    let (mut delivered, mut lost, mut ends) = (0, 0, 0);
    while ends < 51 {
        match latest.recv_timeout(TIMEOUT).unwrap() {
            Event::Message(message) => delivered += usize::from(message.data.len() == SIZE),
            Event::Loss(loss) => lost += usize::from(loss.topic != "t.marker"),
            Event::End(_) => ends += 1,
            _ => {}
        }
    }
    assert_eq!((delivered, lost), (MEMORY / 2 / SIZE, 50 - MEMORY / 2 / SIZE));
    assert!(has_named_memory(&node));
}
