//! The count of allocations is the whole process's, so this file holds one test. Both nodes are
//! driven from the test's thread, so that each can be charged with what it allocates.

use std::time::{Duration, Instant};

use fanwire::{Event, Node, Reactor, Settings};
use fanwire_bench::process;
use fanwire_sys::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const TOPICS: usize = 8192;
const TIMEOUT: Duration = Duration::from_secs(120);

fn charge<T>(account: &mut isize, work: impl FnOnce() -> T) -> T {
    let before = CountingAllocator::bytes_in_use();
    let result = work();
    *account += CountingAllocator::bytes_in_use() - before;
    result
}

/// The heap of the publisher, with its handles, and of the subscriber, after the same stream.
fn heaps(repair: &str, topics: usize) -> [isize; 2] {
    let settings = Settings::new().domain(process::run_id().unwrap()).reactor(Reactor::Caller);
    let settings = settings.set("repair", repair).unwrap().set("transport", "multicast").unwrap();
    let (mut sending, mut receiving) = (0, 0);
    let open = || Node::open(settings.clone()).unwrap();
    let (source, sink) = (charge(&mut sending, open), charge(&mut receiving, open));
    let topic = |index| source.publisher(&format!("prices.XNAS.{index}")).unwrap();
    let mut publishers = charge(&mut sending, || (0..topics).map(topic).collect::<Vec<_>>());
    let mut subscriber = charge(&mut receiving, || sink.subscribe("prices.**").unwrap());
    let (began, mut sent, mut delivered) = (Instant::now(), 0, 0);
    while delivered < TOPICS {
        assert!(began.elapsed() < TIMEOUT, "{delivered} of {sent} messages came");
        charge(&mut sending, || {
            source.drive().unwrap();
            let publisher = &mut publishers[sent % topics];
            if sent < TOPICS && publisher.subscribers() > 0 {
                sent += usize::from(publisher.try_publish(&[0; 1000]).is_ok());
            }
        });
        let count = |event: Event<'_>| delivered += usize::from(matches!(event, Event::Message(_)));
        charge(&mut receiving, || subscriber.poll(usize::MAX, count).unwrap());
    }
    // A closing node waits for the other's leave packet, so the two close at once.
    std::thread::scope(|scope| {
        scope.spawn(|| drop((subscriber, sink)));
        drop((publishers, source));
    });
    [sending, receiving]
}

#[test]
fn a_topic_costs_its_publisher_and_its_subscriber_under_a_kibibyte_each() {
    for repair in ["sender", "peers"] {
        let (one, many) = (heaps(repair, 1), heaps(repair, TOPICS));
        let each = [0, 1].map(|side| (many[side] - one[side]) / (TOPICS as isize - 1));
        println!("{repair}: bytes a topic at the publisher and at the subscriber: {each:?}");
        assert!(each.iter().all(|bytes| (1..1024).contains(bytes)));
    }
}
