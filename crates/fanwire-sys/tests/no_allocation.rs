//! Steady use allocates nothing. The count is process-wide, so this runs without the test
//! harness, whose own thread allocates.

#[path = "network/lab.rs"]
#[allow(dead_code, reason = "the network tests use the rest")]
mod lab;

use std::hint::black_box;
use std::os::fd::AsFd;

use fanwire_sys::{CountingAllocator, PollSet, ReceiveBatch, Waker, spsc_queue};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn allocations_in(work: impl FnOnce()) -> u64 {
    let before = CountingAllocator::allocations();
    work();
    CountingAllocator::allocations() - before
}

fn main() {
    assert_eq!(allocations_in(|| black_box(vec![0_u8; 8]).reserve(100)), 2);

    let lo = lab::enter();
    let burst = lab::packets(&[16; 300]);
    let burst = lab::slices(&burst);
    for level in lab::ALL_LEVELS {
        let (mut sender, mut receiver) = (lab::open(&lo, level), lab::member(&lo, level));
        let (mut writer, mut reader) = spsc_queue(1024).unwrap();
        let (mut batch, waker) = (ReceiveBatch::new(8), Waker::new().unwrap());
        let mut set = PollSet::new();
        set.push(receiver.as_fd());
        let mut copy = set.clone();
        let allocations = allocations_in(|| {
            for (count, slots) in [(1, 1), (300, 8), (300, 1)] {
                assert_eq!(sender.send(Some(lab::GROUP), &burst[..count]).count, count);
                let mut received = 0;
                while received < count {
                    copy.clone_from(&set);
                    assert_eq!(copy.wait(Some(lab::TIMEOUT)).unwrap(), 1);
                    receiver.receive(&mut batch, slots).unwrap();
                    for (_, datagram) in batch.datagrams() {
                        writer.reserve(datagram.len()).unwrap().copy_from_slice(datagram);
                        writer.commit();
                        waker.wake();
                        waker.clear();
                        assert_eq!(reader.peek(), Some(burst[received]));
                        reader.release();
                        received += 1;
                    }
                }
            }
        });
        assert_eq!(allocations, 0, "{level:?}");
    }
    println!("steady use allocates nothing ... ok");
}
