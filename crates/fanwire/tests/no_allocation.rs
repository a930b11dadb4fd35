//! Steady publishing and receiving allocate nothing, on any thread. The count is process-wide, so
//! this runs without the test harness, whose own thread allocates.

use std::hint::black_box;
use std::time::Duration;

use fanwire::{
    Claim, Error, Event, Node, Publisher, Reactor, Repair, Settings, Subscriber, Transport,
};
use fanwire_sys::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Empty, packed, across packets, and too large for a queue's ring.
const SIZES: [usize; 6] = [0, 32, 256, 1000, 5000, 300_000];

/// Buffers are taken as they are first needed, and how many are needed at once depends on timing.
/// So a stream is steady once it has gone a whole round without a new peak; one that allocates as
/// it works never gets there.
const ROUNDS: usize = 20;

fn allocations_in(work: impl FnOnce()) -> u64 {
    let before = CountingAllocator::allocations();
    work();
    CountingAllocator::allocations() - before
}

struct Pair {
    nodes: [Node; 2],
    publisher: Publisher,
    subscriber: Subscriber,
}

impl Pair {
    fn open(
        reactor: Reactor,
        transport: Transport,
        loss: f64,
        retain: u64,
        key_file: &str,
    ) -> Self {
        // Ports of its own keep other nodes on this host, and the work of noting them, away.
        let settings = Settings::new().domain(std::process::id()).beacon_port(7660).data_port(7661);
        let settings =
            settings.reactor(reactor).transport(transport).inject_loss(loss).node_timeout(TIMEOUT);
        let settings = settings.retain(retain).retain_bytes(8 << 20);
        let settings = settings.set("key-file", key_file).unwrap();
        let nodes = [(); 2].map(|()| Node::open(settings.clone()).unwrap());
        let (publisher, subscriber) =
            (nodes[0].publisher("t").unwrap(), nodes[1].subscribe("t").unwrap());
        let mut pair = Self { nodes, publisher, subscriber };
        while pair.publisher.subscribers() == 0 {
            pair.poll();
        }
        pair
    }

    /// Returns the messages received.
    fn poll(&mut self) -> usize {
        let mut messages = 0;
        self.nodes[0].drive().unwrap();
        let count = |event: Event<'_>| match event {
            Event::Message(_) => messages += 1,
            Event::Start(_) => {}
            other => panic!("{other:?}"),
        };
        self.subscriber.poll(256, count).unwrap();
        std::thread::yield_now();
        messages
    }

    /// Returns false if the publisher is held back. `index` chooses the way of publishing.
    fn try_publish(&mut self, index: usize, message: &[u8]) -> bool {
        let result = match index % 3 {
            0 => self.publisher.try_publish_more(message),
            1 => self.publisher.try_claim(message.len()).map(Claim::commit_more),
            _ => self.publisher.try_publish(message),
        };
        assert!(matches!(result, Ok(()) | Err(Error::WouldBlock)), "{result:?}");
        result.is_ok()
    }

    /// About 7,000 messages, by each way of publishing.
    fn round(&mut self, data: &[u8]) {
        for burst in 0..60 {
            let size = SIZES[burst % SIZES.len()];
            let count = (400_000 / (size + 1)).min(200);
            let mut received = 0;
            for index in 0..count {
                // A caller-driven subscriber gives no credit while this thread waits in a publish.
                while !self.try_publish(index, &data[..size]) {
                    received += self.poll();
                }
            }
            self.publisher.flush().unwrap();
            while received < count {
                received += self.poll();
            }
        }
    }

    /// The blocking calls, which a caller-driven pair on one thread cannot use.
    fn round_trips(&mut self) {
        for _ in 0..1000 {
            self.publisher.publish(b"ping").unwrap();
            assert!(matches!(self.subscriber.recv_timeout(TIMEOUT), Ok(Event::Message(_))));
        }
    }
}

/// Four subscribers in two partitions, which cache, pass tokens and repair each other.
fn a_region_settles(data: &[u8]) {
    let settings = Settings::new().domain(std::process::id()).beacon_port(7660).data_port(7661);
    let settings =
        settings.repair(Repair::Peers).replicas(2).inject_loss(0.02).node_timeout(TIMEOUT);
    let nodes = [(); 5].map(|()| Node::open(settings.clone()).unwrap());
    let mut subscribers = [1, 2, 3, 4].map(|index| nodes[index].subscribe("t").unwrap());
    let mut publisher = nodes[0].publisher("t").unwrap();
    publisher.wait_for_subscribers(4, TIMEOUT).unwrap();
    let mut round = || {
        for _ in 0..10 {
            (0..100).for_each(|_| publisher.publish(&data[..1000]).unwrap());
            for subscriber in &mut subscribers {
                let mut left = 100;
                while left > 0 {
                    left -= usize::from(matches!(
                        subscriber.recv_timeout(TIMEOUT).unwrap(),
                        Event::Message(_)
                    ));
                }
            }
        }
    };
    let by_peers =
        || nodes.iter().map(|node| node.counters().peer_repair_packets_sent).sum::<u64>();
    let is_steady = |_| {
        let before = by_peers();
        allocations_in(&mut round) == 0 && by_peers() > before
    };
    assert!((0..10 * ROUNDS).any(is_steady), "a region allocates in every round");
    nodes.iter().for_each(|node| drop(node.close_within(Duration::ZERO)));
}

fn main() {
    assert_eq!(allocations_in(|| drop(black_box(vec![0_u8; 8]))), 1);
    let data = vec![7; 300_000];
    a_region_settles(&data);
    let folder = tempfile::tempdir().unwrap();
    let key = &*format!("{}/key", folder.path().display());
    fanwire::generate_key(key).unwrap();
    let cases = [
        (Transport::Multicast, 0.0, 0, "none"),
        (Transport::Multicast, 0.02, 0, "none"),
        (Transport::Unicast, 0.02, 0, "none"),
        (Transport::Tcp, 0.0, 0, "none"),
        (Transport::Shm, 0.0, 0, "none"),
        (Transport::Shm, 0.0, u64::MAX, "none"),
        (Transport::Multicast, 0.02, 0, key),
        (Transport::Tcp, 0.0, 0, key),
    ];
    for (reactor, (transport, loss, retain, key)) in
        [Reactor::Caller, Reactor::Thread].into_iter().flat_map(|r| cases.map(|case| (r, case)))
    {
        let mut pair = Pair::open(reactor, transport, loss, retain, key);
        let mut counts = Vec::with_capacity(ROUNDS);
        while counts.last() != Some(&0) {
            assert!(
                counts.len() < ROUNDS,
                "{reactor}, {transport}, loss {loss}, retain {retain}, key {key}: allocations {counts:?}"
            );
            counts.push(allocations_in(|| {
                pair.round(&data);
                if reactor == Reactor::Thread {
                    pair.round_trips();
                }
            }));
        }
        println!(
            "{reactor}, {transport}, loss {loss}, retain {retain}, key {key}: allocations in each round {counts:?} ... ok"
        );
        pair.nodes.iter().for_each(|node| drop(node.close_within(Duration::ZERO)));
    }
}
