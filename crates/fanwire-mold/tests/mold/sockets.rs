//! The publisher and the receiver on loopback.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use fanwire_mold::{Error, Feed, Publisher, PublisherBuilder, Receiver, ReceiverBuilder};

use crate::sim::{EventLog, SESSION, message, ms};

/// Only a failing test waits this long.
const GUARD: Duration = Duration::from_secs(60);

/// A group that no other test uses.
fn new_feed() -> Feed {
    static MADE: AtomicU8 = AtomicU8::new(0);
    let [.., high, low] = std::process::id().to_be_bytes();
    let group = Ipv4Addr::new(239, high, low, MADE.fetch_add(1, Ordering::Relaxed));
    Feed::new(SocketAddrV4::new(group, 26_400))
}

fn serving(feed: &Feed) -> PublisherBuilder {
    Publisher::builder(feed.clone(), SESSION).request_port(0)
}

fn asking(feed: &Feed, publisher: &Publisher) -> ReceiverBuilder {
    let server = SocketAddrV4::new(Ipv4Addr::LOCALHOST, publisher.request_port().unwrap());
    Receiver::builder(feed.clone()).request_server(server).node_timeout(GUARD)
}

fn publish(publisher: &mut Publisher, count: u64) {
    for seq in 1..=count {
        assert_eq!(publisher.publish_more(&message(seq)).unwrap(), seq);
    }
    publisher.flush();
}

fn read_to_end(receiver: &mut Receiver) -> EventLog {
    let mut log = EventLog::default();
    while !log.is_closed() {
        log.record(receiver.recv_timeout(GUARD).unwrap());
    }
    assert!(matches!(receiver.recv(), Err(Error::Ended)));
    log
}

#[track_caller]
fn wait_until(is_reached: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_reached() {
        assert!(began.elapsed() < GUARD, "it never happened");
        std::thread::sleep(ms(1));
    }
}

#[test]
fn a_session_arrives_exactly_under_loss_and_the_counters_agree() {
    let feed = new_feed();
    let mut publisher = serving(&feed).open().unwrap();
    let mut receiver = asking(&feed, &publisher).inject_loss(0.1).open().unwrap();
    publish(&mut publisher, 100_000);
    assert!(!publisher.close_within(Duration::ZERO));
    assert!(matches!(publisher.publish(b"late"), Err(Error::Ended)));

    assert_eq!(read_to_end(&mut receiver).delivered, 100_000);
    let (sent, got) = (publisher.counters(), receiver.counters());
    assert_eq!((sent.messages_published, got.messages_delivered), (100_000, 100_000));
    assert!(got.messages_recovered > 0 && sent.repair_packets_sent > 0);
}

#[test]
fn a_receiver_recovers_a_session_while_its_application_is_absent() {
    let feed = new_feed();
    let mut publisher = serving(&feed).open().unwrap();
    publish(&mut publisher, 50_000);
    let mut receiver = asking(&feed, &publisher).open().unwrap();
    wait_until(|| receiver.counters().messages_recovered == 50_000);
    drop(publisher);
    assert_eq!(read_to_end(&mut receiver).delivered, 50_000);
}

#[test]
fn a_dropped_publisher_sends_what_waits_and_ends_the_session_on_both_feeds() {
    let (a, b) = (new_feed(), new_feed());
    let mut receivers = [
        Receiver::builder(b.clone()).open().unwrap(),
        Receiver::builder(a.clone()).redundant(b.clone()).open().unwrap(),
    ];
    let mut publisher = Publisher::builder(a, SESSION).redundant(b).first_seq(40).open().unwrap();
    publisher.publish_more(&message(40)).unwrap();
    drop(publisher);
    for receiver in &mut receivers {
        let log = read_to_end(receiver);
        assert_eq!((log.start, log.delivered), (Some(40), 1));
    }
}

#[test]
fn an_idle_publisher_sends_heartbeats_by_itself() {
    let feed = new_feed();
    let receiver = Receiver::builder(feed.clone()).open().unwrap();
    let _publisher = Publisher::builder(feed, SESSION).open().unwrap();
    wait_until(|| receiver.counters().heartbeats_received >= 3);
}

#[test]
fn the_rate_the_data_limit_and_the_linger_take_at_least_their_time() {
    let builder = || serving(&new_feed()).linger(Duration::ZERO);
    // 2000 of these messages have 536,000 bits.
    for slow in [builder().rate(10_000), builder().data_limit(2_700_000), builder().linger(ms(200))]
    {
        let (began, mut publisher) = (Instant::now(), slow.open().unwrap());
        publish(&mut publisher, 2000);
        assert_eq!(publisher.close().messages_published, 2000);
        assert!(began.elapsed() >= ms(180), "{:?}", began.elapsed());
    }
}

#[test]
fn a_quiet_feed_times_out() {
    let mut receiver = Receiver::builder(new_feed()).open().unwrap();
    for timeout in [Duration::ZERO, ms(5)] {
        assert!(matches!(receiver.recv_timeout(timeout), Err(Error::TimedOut)));
    }
}

#[test]
fn a_share_of_loss_outside_0_to_1_is_refused() {
    for share in [-0.1, 2.0, f64::NAN] {
        let opened = Receiver::builder(new_feed()).inject_loss(share).open();
        assert!(matches!(opened, Err(Error::Options(text)) if text.contains("from 0 to 1")));
    }
}
