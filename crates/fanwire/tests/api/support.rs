use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fanwire::{
    EndReason, Event, Node, Notice, Publisher, Reactor, Settings, Subscriber, Transport,
};

/// Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// Settings for a domain that no other test uses, with time-outs that a busy machine cannot reach.
pub fn private_domain(reactor: Reactor) -> Settings {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let domain = std::process::id() << 10 | NEXT.fetch_add(1, Ordering::Relaxed);
    let settings = Settings::new().domain(domain).reactor(reactor);
    settings.node_timeout(TIMEOUT).linger(TIMEOUT).max_stall(None)
}

pub fn over(transports: &[Transport], test: impl Fn(Settings)) {
    for &transport in transports {
        for reactor in [Reactor::Thread, Reactor::Caller] {
            eprintln!("transport: {transport}, reactor: {reactor}");
            test(private_domain(reactor).transport(transport));
        }
    }
}

pub const UDP: [Transport; 2] = [Transport::Multicast, Transport::Unicast];

pub const TRANSPORTS: [Transport; 4] =
    [Transport::Multicast, Transport::Unicast, Transport::Tcp, Transport::Shm];

/// On every transport, in both reactor modes.
pub fn everywhere(test: impl Fn(Settings)) {
    over(&TRANSPORTS, test);
}

/// With that share of loss, if the transport has datagrams to lose.
pub fn lossy(settings: &Settings, share: f64) -> Settings {
    let has_datagrams =
        !matches!(settings.get("transport").unwrap().as_deref(), Some("tcp" | "shm"));
    settings.clone().inject_loss(if has_datagrams { share } else { 0.0 })
}

pub fn notices(node: &Node) -> Vec<Notice> {
    std::iter::from_fn(|| node.next_notice()).collect()
}

pub fn open(settings: &Settings) -> Node {
    Node::open(settings.clone()).unwrap()
}

/// A node on its own thread, which needs no driving while the test drives another.
pub fn open_threaded(settings: &Settings) -> Node {
    open(&settings.clone().reactor(Reactor::Thread))
}

pub fn publisher_with(subscribers: usize, node: &Node, topic: &str) -> Publisher {
    let publisher = node.publisher(topic).unwrap();
    publisher.wait_for_subscribers(subscribers, TIMEOUT).unwrap();
    publisher
}

/// Bytes that differ with the number, and along the message.
pub fn payload(seq: u64, len: usize) -> Vec<u8> {
    (0..len as u64)
        .map(|at| (at.wrapping_mul(31) ^ at >> 8 ^ seq.wrapping_mul(131)) as u8)
        .collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    Start(u64),
    Message(u64, Vec<u8>),
    Loss(u64, u64),
    End(EndReason),
}

impl From<Event<'_>> for Seen {
    fn from(event: Event<'_>) -> Self {
        match event {
            Event::Start(start) => Self::Start(start.seq),
            Event::Message(message) => Self::Message(message.seq, message.data.to_vec()),
            Event::Loss(loss) => Self::Loss(loss.first, loss.last),
            Event::End(end) => Self::End(end.reason),
            other => panic!("unknown event {other:?}"),
        }
    }
}

pub fn next(subscriber: &mut Subscriber) -> Seen {
    subscriber.recv_timeout(TIMEOUT).unwrap().into()
}

pub fn until_end(subscriber: &mut Subscriber) -> Vec<Seen> {
    let mut seen = vec![next(subscriber)];
    while !matches!(seen.last(), Some(Seen::End(_))) {
        seen.push(next(subscriber));
    }
    seen
}

pub fn whole_stream<M: AsRef<[u8]>>(messages: impl IntoIterator<Item = M>) -> Vec<Seen> {
    let messages = (1..).zip(messages).map(|(seq, data)| Seen::Message(seq, data.as_ref().into()));
    [Seen::Start(1)].into_iter().chain(messages).chain([Seen::End(EndReason::Closed)]).collect()
}

/// Checks that a closed stream accounts for each number once, and returns how many were lost.
pub fn account_for(published: u64, seen: &[Seen]) -> u64 {
    let [Seen::Start(1), middle @ .., Seen::End(EndReason::Closed)] = seen else {
        panic!("the stream began with {:?} and ended with {:?}", seen.first(), seen.last());
    };
    let (mut expected, mut lost) = (1, 0);
    for event in middle {
        let (first, last) = match *event {
            Seen::Message(seq, ref data) => {
                assert_eq!(*data, payload(seq, data.len()));
                (seq, seq)
            }
            Seen::Loss(first, last) => {
                lost += last - first + 1;
                (first, last)
            }
            ref other => panic!("{other:?} in mid-stream"),
        };
        assert_eq!(first, expected);
        expected = last + 1;
    }
    assert_eq!(expected - 1, published);
    lost
}
