//! Heartbeats and the request server.

use std::time::Instant;

use fanwire_mold::machine::{HeartbeatTimer, Packer, RequestOutcome, RequestServer, ServerConfig};
use fanwire_mold::wire::{Body, Header, Packet, Request};
use proptest::prelude::*;

use crate::sim::{SESSION, host, message, ms};

fn server_of(messages: u64, change: impl FnOnce(&mut ServerConfig)) -> RequestServer {
    let (mut packer, mut config) = (Packer::new(SESSION, 1, 1472), ServerConfig::default());
    change(&mut config);
    (1..=messages).for_each(|seq| drop(packer.push(&message(seq))));
    let mut server = RequestServer::new(SESSION, config);
    server.store(&packer);
    server
}

fn request(server: &mut RequestServer, client: u8, seq: u64, count: u16) -> RequestOutcome {
    server.handle_datagram(host(client), &Request { session: SESSION, seq, count }.to_bytes())
}

#[test]
fn heartbeats_thin_out_and_the_end_is_repeated() {
    let start = Instant::now();
    let mut heartbeats = HeartbeatTimer::new(start, SESSION, 1);
    let next = |heartbeats: &mut HeartbeatTimer| {
        let due = heartbeats.deadline();
        assert_eq!(heartbeats.poll(due - ms(1)), None);
        let (header, _) = Header::split(&heartbeats.poll(due).unwrap()).unwrap();
        ((due - start).as_millis(), header.seq, header.count)
    };
    assert_eq!(next(&mut heartbeats), (0, 1, 0));
    heartbeats.data_sent(start, 8);
    for at in [20, 100, 420, 1420, 2420] {
        assert_eq!(next(&mut heartbeats), (at, 8, 0));
    }
    heartbeats.end(start + ms(3000));
    for at in [3000, 3100, 3200] {
        assert_eq!(next(&mut heartbeats), (at, 8, 0xFFFF));
    }
}

#[test]
fn only_its_own_session_and_what_it_holds_are_answered() {
    let mut server = server_of(2000, |_| {});
    for (seq, count) in [(2001, 10), (0, 3), (5, 0), (u64::MAX, 65_535)] {
        assert_eq!(request(&mut server, 1, seq, count), RequestOutcome::Refused);
    }
    let foreign = Request { session: "OTHER".parse().unwrap(), seq: 5, count: 3 }.to_bytes();
    for datagram in [&foreign[..], b"", b"TEST      "] {
        assert_eq!(server.handle_datagram(host(1), datagram), RequestOutcome::Rejected);
    }
    assert_eq!((server.deadline(Instant::now()), server.poll_reply(Instant::now())), (None, None));
}

#[test]
fn the_store_drops_its_oldest() {
    let mut server = server_of(100_000, |config| config.memory = 1 << 20);
    assert_eq!(request(&mut server, 1, 68_000, 1), RequestOutcome::Refused);
    assert_eq!(request(&mut server, 1, 73_000, 1), RequestOutcome::Accepted);
}

#[test]
fn a_flood_draws_no_more_than_the_limit_and_does_not_starve_another_client() {
    let mut server = server_of(50_000, |config| config.repair_limit = 8_000_000);
    let (start, mut bytes) = (Instant::now(), 0);
    for step in 0..1000 {
        for seq in 1..100 {
            request(&mut server, 1, step * 40 + seq, 65_535);
        }
        let is_joined = step % 100 == 50;
        if is_joined {
            assert_eq!(request(&mut server, 2, 1, 1), RequestOutcome::Accepted);
        }
        let mut answered = Vec::new();
        while let Some((to, reply)) = server.poll_reply(start + ms(step * 4)) {
            bytes += reply.len();
            answered.push(to);
        }
        assert_eq!(answered.contains(&host(2)), is_joined);
    }
    assert!((3_990_000..4_010_000).contains(&bytes), "{bytes} bytes in four seconds");
}

#[test]
fn a_retry_that_finds_its_request_waiting_draws_no_second_reply() {
    let mut server = server_of(10, |_| {});
    assert_eq!([(); 3].map(|()| request(&mut server, 1, 1, 10)), [RequestOutcome::Accepted; 3]);
    assert!(server.poll_reply(Instant::now()).is_some());
    assert_eq!(server.deadline(Instant::now()), None);
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]
    #[test]
    fn a_reply_holds_as_many_of_the_wanted_messages_as_fit(
        asks in prop::collection::vec((1..=3000_u64, prop_oneof![1..60_u16, Just(65_535)]), 100),
    ) {
        let mut server = server_of(3000, |_| {});
        for (step, (seq, count)) in (0..).zip(asks) {
            prop_assert_eq!(request(&mut server, 1, seq, count), RequestOutcome::Accepted);
            let mut expected = Packer::new(SESSION, seq, 1472);
            (seq..=3000).take(count.min(200).into()).for_each(|n| drop(expected.push(&message(n))));
            let (_, reply) = server.poll_reply(Instant::now() + ms(step)).unwrap();
            prop_assert_eq!(Some(reply), expected.packets().next());
            prop_assert!(matches!(Packet::parse(reply).unwrap().body, Body::Messages(_)));
        }
    }
}
