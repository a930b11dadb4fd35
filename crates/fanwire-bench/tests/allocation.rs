//! The count of allocations is the whole process's, so this file holds one test.

mod support;

use fanwire_bench::{Workload, ping, ping_overlapped, pong, raw, recv, send};
use fanwire_sys::CountingAllocator;
use support::{BLOCKING, counted, pair, private};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

/// Opening and closing the nodes allocates too, but far less than once a message.
const MESSAGES: u64 = 20_000;
const SET_UP_ALLOCATIONS: u64 = MESSAGES / 4;

fn allocations<T>(run: impl FnOnce() -> T) -> u64 {
    let before = CountingAllocator::allocations();
    run();
    CountingAllocator::allocations() - before
}

#[test]
fn the_measuring_loops_do_not_allocate_for_each_message() {
    let stream = |workload| {
        pair(
            &private(&[]),
            |node| send(node, &BLOCKING, workload, 1).unwrap().deliveries,
            |node| recv(node, &BLOCKING, || {}).unwrap(),
        )
    };
    let round_trips = |workload| {
        pair(
            &private(&[("reactor", "caller")]),
            |node| ping(node, &BLOCKING, workload).unwrap(),
            |node| pong(node, &BLOCKING, || {}).unwrap(),
        )
    };
    let workload = counted(32, MESSAGES);
    let overlapped = |is_raw| {
        let settings = private(&[]);
        let setup = raw::RawSetup::new(&settings).unwrap();
        let lead = |node: &_| match is_raw {
            true => raw::ping(node, &BLOCKING, workload, 16, &setup).unwrap(),
            false => ping_overlapped(node, &BLOCKING, workload, 16).unwrap(),
        };
        pair(&settings, lead, |node| pong(node, &BLOCKING, || {}).unwrap())
    };
    for (name, count) in [
        ("flat out", allocations(|| stream(workload))),
        ("paced", allocations(|| stream(Workload { rate: Some(50_000), ..workload }))),
        ("round trips", allocations(|| round_trips(workload))),
        ("overlapped", allocations(|| overlapped(false))),
        ("raw", allocations(|| overlapped(true))),
    ] {
        assert!(count < SET_UP_ALLOCATIONS, "{name}: {count} allocations");
    }
}
