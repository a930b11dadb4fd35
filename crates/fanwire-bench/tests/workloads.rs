//! The workloads over real nodes.

mod support;

use std::time::Duration;

use fanwire::{Event, Node};
use fanwire_bench::{
    Error, Faults, OneWay, RunOptions, WaitMode, Workload, copy, ping, ping_overlapped, pong, raw,
    recv, send,
};
use support::{BLOCKING, counted, pair, private};

const SPINNING: RunOptions<'static> = RunOptions { idle: WaitMode::Spin, ..BLOCKING };
const MODES: [(&str, RunOptions<'static>); 3] =
    [("thread", BLOCKING), ("caller", BLOCKING), ("caller", SPINNING)];

#[test]
fn a_stream_is_counted_exactly_in_every_mode_and_without_its_warm_up() {
    for (reactor, options) in MODES {
        for size in [0, 1, 32, 5000] {
            let (sent, received) = pair(
                &private(&[("reactor", reactor)]),
                |node| send(node, &options, counted(size, 1000), 1).unwrap().deliveries,
                |node| recv(node, &options, || {}).unwrap(),
            );
            assert_eq!((received.size, received.sent, received.messages), (size, 1000, 1000));
            assert_eq!(received.faults, Faults::default());
            assert_eq!(received.one_way, OneWay::FlatOut);
            assert_eq!(sent.into_values().collect::<Vec<_>>(), [received]);
        }
    }
}

#[test]
fn round_trips_are_counted_exactly_in_every_mode() {
    for (reactor, options) in MODES {
        for size in [0, 256, 5000] {
            let (trips, echoed) = pair(
                &private(&[("reactor", reactor)]),
                |node| ping(node, &options, counted(size, 50)).unwrap(),
                |node| pong(node, &options, || {}).unwrap(),
            );
            assert_eq!((trips.completed, echoed.messages), (50, 50));
            assert_eq!(trips.faults, Faults::default());
            assert!(trips.latency.unwrap().min_ns > 0);
        }
    }
}

#[test]
fn overlapping_round_trips_are_all_timed_even_when_they_fill_every_queue() {
    let tight = [("queue", "64KiB"), ("memory", "4MiB")];
    for (reactor, options) in MODES {
        for (size, count, rate) in [(8, 2000, None), (256, 200, Some(20_000)), (100_000, 300, None)]
        {
            let workload = Workload { rate, ..counted(size, count) };
            let (trips, echoed) = pair(
                &private(&[("reactor", reactor), tight[0], tight[1]]),
                |node| ping_overlapped(node, &options, workload, 300).unwrap(),
                |node| pong(node, &options, || {}).unwrap(),
            );
            assert_eq!(
                [trips.completed, trips.distribution.samples(), echoed.messages],
                [count; 3]
            );
            assert_eq!(trips.faults, Faults::default());
        }
    }
}

#[test]
fn raw_udp_runs_the_same_workloads_and_the_node_carries_none_of_them() {
    // Few enough messages to fit the smallest receive buffer that kernels grant.
    const COUNT: u64 = 100;
    for ((reactor, options), transport) in
        MODES.into_iter().zip(["unicast", "multicast", "unicast"])
    {
        let settings = private(&[("reactor", reactor), ("transport", transport)]);
        let setup = raw::RawSetup::new(&settings).unwrap();
        let ((trips, published), echoed) = pair(
            &settings,
            |node| {
                let trips = raw::ping(node, &options, counted(256, COUNT), 4, &setup).unwrap();
                (trips, node.counters().messages_published)
            },
            |node| pong(node, &options, || {}).unwrap(),
        );
        assert_eq!((trips.completed, echoed.messages), (COUNT, COUNT));
        assert_eq!((trips.faults, echoed.raw), (Faults::default(), Some(setup.cast())));
        assert!(published < COUNT, "{published}");

        for rate in [None, Some(10_000)] {
            let workload = Workload { rate, warmup: Duration::ZERO, ..counted(32, COUNT) };
            let (_, received) = pair(
                &settings,
                |node| raw::send(node, &options, workload, 1, &setup).unwrap(),
                |node| recv(node, &options, || {}).unwrap(),
            );
            assert_eq!((received.messages, received.faults), (COUNT, Faults::default()));
            assert_eq!(received.distribution.samples(), rate.map_or(0, |_| COUNT));
        }
    }
}

#[test]
fn a_paced_stream_under_loss_is_whole_timed_and_never_early() {
    for (reactor, options) in MODES {
        let workload = Workload { rate: Some(5000), ..counted(64, 500) };
        let (_, received) = pair(
            &private(&[("reactor", reactor), ("inject-loss", "10%")]),
            |node| send(node, &options, workload, 1).unwrap().deliveries,
            |node| recv(node, &options, || {}).unwrap(),
        );
        assert_eq!((received.messages, received.faults), (500, Faults::default()));
        assert!(received.one_way.latency().unwrap().min_ns > 0);
        assert!(received.elapsed >= Duration::from_millis(100));
    }
}

#[test]
fn either_half_alone_times_out_and_names_the_other() {
    let options = RunOptions { timeout: Some(Duration::from_millis(50)), ..BLOCKING };
    let node = Node::open(private(&[])).unwrap();
    let error = ping(&node, &options, counted(8, 1)).unwrap_err();
    assert!(matches!(error, Error::NoPartner { command: "bench pong", .. }), "{error}");
    let error = recv(&node, &options, || {}).unwrap_err();
    assert!(matches!(error, Error::NoPartner { command: "bench send", .. }), "{error}");
}

#[test]
fn a_stopped_half_gives_up_waiting() {
    let options = RunOptions { stop: || true, ..BLOCKING };
    let node = Node::open(private(&[])).unwrap();
    assert!(matches!(send(&node, &options, counted(8, 1), 1), Err(Error::Interrupted)));
    assert!(matches!(pong(&node, &options, || {}), Err(Error::Interrupted)));
}

#[test]
fn ping_notices_echoes_with_the_wrong_content() {
    const SIZE: usize = 1000;
    let settings = private(&[]);
    // The relay stands between the client and the server, and flips a bit in each echo.
    let relay = |node: &Node| {
        let mut events = node.subscribe("*.*").unwrap();
        let mut outward = node.publisher("far.ping").unwrap();
        let mut back = node.publisher("test.pong").unwrap();
        outward.wait_for_subscribers(1, Duration::MAX).unwrap();
        loop {
            match events.recv().unwrap() {
                Event::Message(ping) if ping.topic == "test.ping" => {
                    outward.publish(ping.data).unwrap();
                }
                Event::Message(echo) if echo.topic == "far.pong" => {
                    let mut data = echo.data.to_vec();
                    if data.len() == SIZE {
                        data[640] ^= 1;
                    }
                    back.publish(&data).unwrap();
                }
                Event::End(end) if end.topic == "test.ping" => return,
                _ => {}
            }
        }
    };
    let far = RunOptions { topic: "far", ..BLOCKING };
    let (trips, _) = pair(
        &settings,
        |node| ping(node, &BLOCKING, counted(SIZE, 20)).unwrap(),
        |_| pair(&settings, relay, |node| pong(node, &far, || {}).unwrap()),
    );
    assert_eq!((trips.completed, trips.faults.damaged), (20, 20));
}

#[test]
fn a_copy_matches_its_original_and_no_other() {
    let transfer = |messages: &[&[u8]]| {
        pair(
            &private(&[("inject-loss", "5%")]),
            |node| {
                let mut sender = copy::CopySender::open(node, &BLOCKING, 1).unwrap();
                messages.iter().for_each(|message| sender.publish(message).unwrap());
                sender.finish().unwrap().fingerprint
            },
            |node| copy::receive(node, &BLOCKING, || {}).unwrap(),
        )
    };
    let (original, received) = transfer(&[b"one", b"", &[7; 100_000]]);
    let (other, _) = transfer(&[b"ONE", b"", &[7; 100_000]]);
    assert_eq!(received.difference(&original), None);
    assert_eq!(received.difference(&other).as_deref(), Some("received different bytes"));
}
