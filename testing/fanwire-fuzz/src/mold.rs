//! MoldUDP64: a receiver, and the request server of its feed, among packets of any content.
//!
//! The receiver must account for each sequence number once and in order. The server must answer a
//! request with one packet at most.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fanwire_mold::machine::{
    Delivery, Packer, Path, RequestOutcome, RequestServer, Sequencer, SequencerConfig, ServerConfig,
};
use fanwire_mold::wire::{END_OF_SESSION, HEADER_LEN, Header, Packet};
use fanwire_mold::{Event, Session, StartAt};

use crate::input::{Input, random_scripts};

const PACKET_SIZE: usize = 200;

pub fn seeds() -> Vec<Vec<u8>> {
    random_scripts(32, 300)
}

fn receiver(input: &mut Input<'_>, server: SocketAddr) -> Sequencer {
    let mut config = SequencerConfig::default();
    config.start_at = input.flag().then(|| StartAt::Seq(input.number()));
    config.request_servers =
        (0..input.below(3) as u16).map(|n| (server.ip(), server.port() + n).into()).collect();
    (config.redundant, config.memory) = (input.flag(), input.pick(&[0, 2000, 1 << 20]));
    config.max_delay = input.flag().then_some(Duration::from_millis(20));
    config.timeout = Duration::from_millis(500);
    Sequencer::new(config)
}

/// A packet or a request with any numbers, whose messages may not be those that it counts.
fn forged(input: &mut Input<'_>, session: Session, near: u64) -> Vec<u8> {
    let seq = if input.flag() {
        input.number()
    } else {
        near.wrapping_add(input.number()).wrapping_sub(64)
    };
    let count = input.pick(&[0, 1, 1, 2, 5, END_OF_SESSION - 1, END_OF_SESSION]);
    let mut bytes = Header { session, seq, count }.to_bytes().to_vec();
    match input.below(4) {
        0 => {}
        1 => bytes.extend(input.bytes(32)),
        _ => bytes.extend([0, 1, b'f'].repeat(usize::from(count) % 8)),
    }
    bytes[0] ^= u8::from(input.below(16) == 0);
    bytes
}

/// Checks the events, and returns how many were messages.
fn read(receiver: &mut Sequencer, next: &mut Option<u64>) -> usize {
    let (mut delivery, mut messages) = (Delivery::default(), 0);
    while receiver.poll_delivery(&mut delivery) {
        while let Some(event) = delivery.next_event() {
            let (first, last) = match event {
                Event::Start(start) => {
                    assert_eq!(next.replace(start.seq), None);
                    continue;
                }
                Event::Message(message) => (message.seq, message.seq),
                Event::Loss(loss) => (loss.first, loss.last),
                _ => continue,
            };
            assert!(next.replace(last + 1) == Some(first) && first <= last, "{event:?}");
            messages += usize::from(matches!(event, Event::Message(_)));
        }
    }
    messages
}

pub fn run(input: &[u8]) -> bool {
    let (input, session) = (&mut Input(input), "FUZZ".parse().unwrap());
    let address = SocketAddr::from(([10, 0, 0, 1], 9));
    let mut config = ServerConfig::default();
    (config.packet_size, config.repair_limit) = (PACKET_SIZE, input.pick(&[80_000, 1 << 30]));
    let (mut server, mut receiver) =
        (RequestServer::new(session, config), receiver(input, address));
    let mut packer = Packer::new(session, input.number(), PACKET_SIZE);
    let (mut now, mut next, mut messages, mut owed) = (Instant::now(), None, 0, 0usize);
    while !input.is_empty() {
        let path = input.pick(&[Path::A, Path::A, Path::B, Path::Reply]);
        let mut requests = Vec::new();
        match input.below(8) {
            0..3 => {
                (0..input.below(20)).for_each(|_| drop(packer.push(&[b'm'; 30])));
                server.store(&packer);
                for packet in packer.packets().filter(|_| input.below(4) > 0) {
                    receiver.handle_datagram(now, path, address, packet);
                }
                packer.clear();
            }
            3 => receiver.handle_datagram(
                now,
                path,
                address,
                &forged(input, session, packer.next_seq()),
            ),
            4 => receiver.handle_datagram(now, path, address, input.bytes(64)),
            5 => requests.push(forged(input, session, packer.next_seq())),
            _ => now += Duration::from_millis(input.pick(&[1, 10, 100, 600])),
        }
        receiver.handle_timeout(now);
        let asked = std::iter::from_fn(|| receiver.poll_request(now)).take(1000);
        requests.extend(asked.map(|(_, request)| request.to_bytes().to_vec()));
        assert!(requests.len() < 1000, "it asks without end");
        for request in requests {
            let is_taken = server.handle_datagram(address, &request) == RequestOutcome::Accepted;
            assert!(!is_taken || request.len() == HEADER_LEN);
            owed += usize::from(is_taken);
        }
        while let Some((_, reply)) = server.poll_reply(now) {
            owed = owed.checked_sub(1).expect("a reply that nobody asked for");
            assert!(reply.len() <= PACKET_SIZE && Packet::parse(reply).is_ok());
            if input.below(4) > 0 {
                receiver.handle_datagram(now, Path::Reply, address, reply);
            }
        }
        messages += read(&mut receiver, &mut next);
        receiver.deadline();
    }
    messages > 0
}
