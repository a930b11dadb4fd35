//! Packets that no honest publisher would send.

use std::time::Instant;

use fanwire_mold::machine::{Packer, Path, Sequencer};
use fanwire_mold::wire::{END_OF_SESSION, Header};
use fanwire_mold::{EndReason, StartAt};
use proptest::prelude::*;

use crate::sim::{EventLog, SESSION, Sim, host, message, ms, with_servers};

fn packet(seq: u64, count: u16) -> Vec<u8> {
    let mut packer = Packer::new(SESSION, seq, 65_507);
    for _ in 0..count % END_OF_SESSION {
        let _ = packer.push(&message(packer.next_seq()));
    }
    let bare = Header { session: SESSION, seq, count }.to_bytes();
    packer.packets().next().unwrap_or(&bare).to_vec()
}

#[test]
fn an_end_of_session_below_what_has_come_is_rejected() {
    let mut sim = Sim::new(with_servers(1));
    sim.publish(10);
    sim.multicast(Path::A, &packet(5, END_OF_SESSION));
    sim.publish(10);
    sim.finish();
    assert_eq!((sim.log.delivered, sim.sequencer.counters().datagrams_rejected), (20, 1));
}

#[test]
fn a_publisher_that_starts_again_under_the_same_name_is_no_sign_of_life() {
    let (mut sequencer, start) = (Sequencer::new(with_servers(1)), Instant::now());
    sequencer.handle_datagram(start, Path::A, host(1), &packet(1, 10));
    sequencer.handle_datagram(start + ms(4000), Path::A, host(1), &packet(1, 0));
    sequencer.handle_timeout(start + ms(5000));
    let mut log = EventLog::default();
    log.read(&mut sequencer);
    assert_eq!(log.ends, [EndReason::Timeout]);
}

#[test]
fn a_session_that_has_already_ended_is_not_an_empty_one() {
    for (start_at, is_named) in [(None, false), (None, true), (Some(StartAt::Seq(12)), false)] {
        let mut config = with_servers(0);
        (config.start_at, config.session) = (start_at, is_named.then_some(SESSION));
        let (mut sequencer, mut log) = (Sequencer::new(config), EventLog::default());
        for _ in 0..3 {
            sequencer.handle_datagram(
                Instant::now(),
                Path::A,
                host(1),
                &packet(11, END_OF_SESSION),
            );
        }
        log.read(&mut sequencer);
        assert_eq!((log.start, &log.already_ended[..]), (None, &[SESSION][..]));
        assert_eq!(sequencer.has_ended(), is_named);
    }
}

#[test]
fn a_session_that_has_nothing_from_the_start_that_was_asked_for_is_empty() {
    for (start_at, end) in [(None, 1), (Some(StartAt::Seq(11)), 11)] {
        let mut config = with_servers(0);
        config.start_at = start_at;
        let (mut sequencer, mut log) = (Sequencer::new(config), EventLog::default());
        sequencer.handle_datagram(Instant::now(), Path::A, host(1), &packet(end, END_OF_SESSION));
        log.read(&mut sequencer);
        assert_eq!((log.start, &log.ends[..]), (Some(end), &[EndReason::Closed][..]));
    }
}

fn seq() -> impl Strategy<Value = u64> {
    prop_oneof![20 => 0..300_u64, 1 => u64::MAX - 50..=u64::MAX, 1 => any::<u64>()]
}

fn datagram() -> impl Strategy<Value = Vec<u8>> {
    let count = prop_oneof![20 => 0..40_u16, 1 => Just(END_OF_SESSION)];
    (seq(), count, prop::option::weighted(0.1, 0..100_usize)).prop_map(
        |(seq, count, dead_feeds)| {
            let mut bytes = packet(seq, count);
            bytes.truncate(dead_feeds.unwrap_or(usize::MAX));
            bytes
        },
    )
}

proptest! {
    #[test]
    fn any_packets_in_any_order_keep_the_promise(
        start_at in prop::option::of(seq().prop_map(StartAt::Seq)), servers in 0..3_u8, redundant: bool,
        memory in 0..20_000_usize,
        steps in prop::collection::vec((datagram(), 0..3_usize, 0..300_u64), 0..80),
    ) {
        let mut config = with_servers(servers);
        (config.start_at, config.redundant, config.memory) = (start_at, redundant, memory);
        config.timeout = ms(1000);
        let (mut sequencer, mut log) = (Sequencer::new(config), EventLog::default());
        let mut now = Instant::now();
        for (bytes, path, pause) in steps {
            now += ms(pause);
            sequencer.handle_datagram(now, [Path::A, Path::B, Path::Reply][path], host(1), &bytes);
            sequencer.handle_timeout(now);
            let requests = std::iter::from_fn(|| sequencer.poll_request(now)).take(1000).count();
            prop_assert!(requests <= 100);
            log.read(&mut sequencer);
        }
    }
}
