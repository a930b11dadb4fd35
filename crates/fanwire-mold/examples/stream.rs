//! A stream flat out, for `benchmarks/mold`. `NassauStream.java` is its twin.
//!
//! ```text
//! stream send GROUP:PORT INTERFACE SERVER:PORT SHORTEST LONGEST SECONDS
//! stream recv GROUP:PORT INTERFACE SERVER:PORT WARMUP_SECONDS spin|sleep
//! ```

use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use fanwire_mold::{Error, Event, Feed, Publisher, Receiver};

type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Nassau's packing: 1400 bytes of messages and their lengths.
const MTU: u16 = 1400 + 20 + 28;
const MESSAGES_PER_LOOK: u64 = 1024;

fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [role, group, interface, server, rest @ ..] = &arguments[..] else {
        return Err("benchmarks/mold runs this; see the top of its source".into());
    };
    let feed = Feed::new(group.parse()?).interface(interface).mtu(MTU);
    let seconds = |text: &str| text.parse().map(Duration::from_secs_f64);
    match (role.as_str(), rest) {
        ("send", [shortest, longest, time]) => {
            send(feed, server.parse()?, [shortest.parse()?, longest.parse()?], seconds(time)?)
        }
        ("recv", [warmup, wait]) => {
            receive(feed, server.parse()?, seconds(warmup)?, wait == "spin")
        }
        _ => Err(
            "give `send` with two lengths and a time, or `recv` with a warm-up and a way to wait"
                .into(),
        ),
    }
}

fn send(
    feed: Feed,
    server: SocketAddrV4,
    [shortest, longest]: [u64; 2],
    time: Duration,
) -> Outcome {
    if shortest < 8 || longest < shortest {
        return Err("give the shorter length first, and at least 8".into());
    }
    let builder = Publisher::builder(feed, "STREAM".parse()?).request_port(server.port());
    let (mut publisher, mut message) = (builder.open()?, vec![0; longest as usize]);
    let (began, mut count) = (Instant::now(), 0_u64);
    while began.elapsed() < time {
        for _ in 0..MESSAGES_PER_LOOK {
            count += 1;
            message[..8].copy_from_slice(&count.to_be_bytes());
            let draw = count.wrapping_mul(count).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            let len = shortest + ((draw * (longest - shortest + 1)) >> 32);
            publisher.publish_more(&message[..len as usize])?;
        }
    }
    println!(r#"{{"count": {count}}}"#);
    publisher.close();
    Ok(())
}

/// Checks each message's number, and times those that come after the warm-up.
fn receive(feed: Feed, server: SocketAddrV4, warmup: Duration, spins: bool) -> Outcome {
    let mut receiver = Receiver::builder(feed).request_server(server).open()?;
    println!("ready");
    let (mut count, mut began) = (0_u64, None);
    let (mut first, mut last) = ((Instant::now(), 0), (Instant::now(), 0));
    let patience = if spins { Duration::ZERO } else { Duration::MAX };
    loop {
        let event = match receiver.recv_timeout(patience) {
            Err(Error::TimedOut) => continue,
            result => result?,
        };
        match event {
            Event::Message(message) if message.data.starts_with(&(count + 1).to_be_bytes()) => {
                count += 1;
                if count % MESSAGES_PER_LOOK == 1 {
                    last = (Instant::now(), count);
                    if last.0 - *began.get_or_insert(last.0) <= warmup {
                        first = last;
                    }
                }
            }
            Event::Start(_) => {}
            Event::End(_) => break,
            other => return Err(format!("after message {count} came {other:?}").into()),
        }
    }
    let per_second = (last.1 - first.1) as f64 / (last.0 - first.0).as_secs_f64();
    let requests = receiver.counters().requests_sent;
    println!(r#"{{"count": {count}, "per_second": {per_second}, "requests": {requests}}}"#);
    Ok(())
}
