use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use fanwire::{Error, Event, Notice, Order, Reactor, Stage, Subscription, Transport};

use crate::support::*;

/// The first sequence number of each event that covers any.
fn first_numbers(seen: &Seen) -> u64 {
    match *seen {
        Seen::Start(_) => 0,
        Seen::Message(first, _) | Seen::Loss(first, _) => first,
        Seen::End(_) => u64::MAX,
    }
}

#[test]
fn arrival_order_delivers_each_message_once_without_waiting_behind_gaps() {
    over(&UDP, |settings| {
        let (far, node) = (open_threaded(&settings.clone().inject_loss(0.2)), open(&settings));
        let arrival = far.subscribe_with(Subscription::new(["t"]).order(Order::Arrival));
        let [mut arrival, mut sequence] = [arrival.unwrap(), far.subscribe("t").unwrap()];
        let mut publisher = publisher_with(2, &node, "t");
        (1..=1500).for_each(|seq| publisher.publish_more(&payload(seq, 300)).unwrap());
        assert!(node.close().is_complete());
        let mut seen = until_end(&mut arrival);
        assert!(!seen.is_sorted_by_key(first_numbers), "nothing overtook a gap");
        seen.sort_by_key(first_numbers);
        assert_eq!(account_for(1500, &seen), 0);
        assert_eq!(account_for(1500, &until_end(&mut sequence)), 0);
    });
}

#[test]
fn a_gap_that_outlasts_the_budget_is_a_loss_and_a_breach_of_the_repair_stage() {
    over(&UDP, |settings| {
        let hasty = settings.clone().inject_loss(0.2).max_delay(Duration::from_micros(1));
        let (far, node) = (open_threaded(&hasty), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        (1..=500).for_each(|seq| publisher.publish_more(&payload(seq, 1000)).unwrap());
        let (mut seen, mut accounted) = (Vec::new(), 0);
        // The publisher stays open, so even a loss at the tail must be reported unasked.
        while accounted < 500 {
            node.drive().unwrap();
            subscriber.poll(64, |event| seen.push(Seen::from(event))).unwrap();
            if let Some(Seen::Message(last, _) | Seen::Loss(_, last)) = seen.last() {
                accounted = *last;
            }
        }
        seen.push(Seen::End(fanwire::EndReason::Closed));
        assert!((1..500).contains(&account_for(500, &seen)));
        assert!(far.counters().breaches_repair > 0);
        assert!(
            notices(&far)
                .iter()
                .any(|n| matches!(n, Notice::BudgetBreached { stage: Stage::Repair, .. }))
        );
    });
}

#[test]
fn each_stage_that_delays_a_message_is_named() {
    let settings = private_domain(Reactor::Caller).max_delay(Duration::from_millis(1));
    let settings = settings.transport(Transport::Multicast);
    let batching = settings.clone().min_batch(60_000).max_batch_delay(Duration::from_millis(20));
    let (far, node) = (open(&settings), open_threaded(&batching.data_limit(1_000_000)));
    let mut subscriber = far.subscribe("t").unwrap();
    node.publisher("t").unwrap();
    assert_eq!(next(&mut subscriber), Seen::Start(1));
    let mut publisher = publisher_with(1, &node, "t");

    publisher.publish(b"waits for a batch").unwrap();
    assert!(matches!(next(&mut subscriber), Seen::Message(1, _)));
    assert!(node.counters().breaches_batching > 0);

    // This takes 80 ms to leave, for which the subscribing node is neither run nor polled.
    let slow = [0; 10_000];
    publisher.publish(&slow).unwrap();
    publisher.publish(&slow).unwrap();
    node.drain(TIMEOUT).unwrap();
    assert!(node.counters().breaches_rate_limit > 0);
    subscriber.wait(TIMEOUT).unwrap();
    publisher.publish(&slow).unwrap();
    node.drain(TIMEOUT).unwrap();
    assert!(matches!(next(&mut subscriber), Seen::Message(2, _)));
    let counters = far.counters();
    assert!(counters.breaches_socket_queue > 0 && counters.breaches_late_timer > 0, "{counters:?}");
    assert!(counters.breaches_application_queue > 0);
    assert!(notices(&far).iter().any(|notice| notice.to_string().contains("`application-queue`")));
    far.close();
}

#[test]
fn a_minimum_batch_packs_lone_messages_and_a_flush_overrides_it() {
    everywhere(|settings| {
        let settings = settings.min_batch(1000).max_batch_delay(Duration::from_secs(10));
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut subscriber = far.subscribe("t").unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        (0..9).for_each(|_| publisher.publish(b"tick").unwrap());
        node.drain(Duration::from_secs(9)).unwrap();
        assert_eq!([(); 10].map(|()| next(&mut subscriber)), whole_stream([b"tick"; 9])[..10]);
        assert_eq!(node.counters().data_packets_sent, 1);
    });
}

#[test]
fn after_a_stall_a_conflating_subscriber_gets_the_newest_of_each_topic() {
    const ROUNDS: u64 = 30;
    everywhere(|settings| {
        let (far, node) = (open_threaded(&settings), open(&settings));
        let mut latest = far.subscribe_with(Subscription::new(["t.*"]).latest(true)).unwrap();
        // An ordinary subscription makes the publisher wait for this node.
        let mut ordinary = far.subscribe("t.*").unwrap();
        thread::scope(|scope| {
            scope.spawn(|| (0..1000).for_each(|_| drop(until_end(&mut ordinary))));
            let mut publishers: Vec<_> =
                (0..1000).map(|n| publisher_with(2, &node, &format!("t.{n}"))).collect();
            for seq in 1..=ROUNDS {
                publishers.iter_mut().for_each(|p| p.publish_more(&payload(seq, 64)).unwrap());
            }
            assert!(node.close().is_complete());
        });
        far.close();
        let mut streams = BTreeMap::<String, Vec<Seen>>::new();
        let mut keep =
            |event: Event<'_>| streams.entry(event.topic().into()).or_default().push(event.into());
        while latest.poll(7, &mut keep).is_ok() {}
        let newest = Seen::Message(ROUNDS, payload(ROUNDS, 64));
        let expected = [
            Seen::Start(1),
            Seen::Loss(1, ROUNDS - 1),
            newest,
            Seen::End(fanwire::EndReason::Closed),
        ];
        assert_eq!(streams.values().filter(|seen| **seen == expected).count(), 1000);
        let counters = far.counters();
        assert_eq!((counters.messages_conflated, counters.messages_lost), (29_000, 29_000));
        assert_eq!(counters.messages_delivered, 30_000 + 1000);
    });
}

#[test]
fn a_conflating_subscriber_that_keeps_up_misses_nothing() {
    everywhere(|settings| {
        let node = open(&settings);
        let mut latest = node.subscribe_with(Subscription::new(["t"]).latest(true)).unwrap();
        let mut publisher = publisher_with(1, &node, "t");
        assert_eq!(next(&mut latest), Seen::Start(1));
        for (seq, len) in (1..).zip([0, 10, 3_000_000, 10]) {
            publisher.publish(&payload(seq, len)).unwrap();
            assert!(next(&mut latest) == Seen::Message(seq, payload(seq, len)));
        }
        let both = Subscription::new(["t"]).latest(true).order(Order::Arrival);
        assert!(matches!(node.subscribe_with(both), Err(Error::Conflict(_))));
    });
}

#[test]
fn the_publisher_counts_for_each_subscriber_and_names_the_crybaby() {
    let settings = private_domain(Reactor::Thread).transport(Transport::Multicast);
    let (healthy, crybaby) = (open(&settings), open(&settings.clone().inject_loss(0.3)));
    let mut subscribers = [&healthy, &crybaby].map(|node| node.subscribe("t").unwrap());
    let node = open(&settings);
    let mut publisher = publisher_with(2, &node, "t");
    // Subscribers are compared over periods, so the stream goes on until one has stood out.
    let name = |notice| match notice {
        Notice::Crybaby { subscriber, .. } => Some(subscriber),
        _ => None,
    };
    let named = (0..1000).find_map(|_| {
        (0..600).for_each(|_| publisher.publish_more(&[0; 1400]).unwrap());
        node.drain(TIMEOUT).unwrap();
        for subscriber in &mut subscribers {
            while subscriber.poll(1000, |_| ()).unwrap() > 0 {}
        }
        notices(&node).into_iter().find_map(name)
    });
    assert_eq!(named, Some(crybaby.id()));
    assert!(node.close().is_complete());

    let stats = node.subscriber_stats();
    let [good, bad] = [&healthy, &crybaby].map(|n| stats.iter().find(|s| s.id == n.id()).unwrap());
    assert!(bad.naks > good.naks && bad.repair_packets > 100.max(2 * good.repair_packets));
    assert!(!bad.round_trip.is_zero() && bad.lag_packets == 0);
}
