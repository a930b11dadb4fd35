//! What the simulated experiments must show. Their results do not depend on the machine.

use fanwire_bench::scale::{Fault, ScaleCase, ScaleResult};

const LINK: u64 = 100_000_000;

fn run(case: ScaleCase) -> ScaleResult {
    let result = case.run().unwrap();
    println!("{case:?}\n{result:?}");
    result
}

#[test]
fn from_10_to_200_receivers_load_and_throughput_stay_and_each_cache_shrinks() {
    let [small, large] = [10, 200].map(|receivers| run(ScaleCase::new(receivers, LINK)));
    assert!(small.control > 0 && large.control <= small.control * 2);
    assert!(large.peak_cache_bytes > 0 && large.peak_cache_bytes * 2 < small.peak_cache_bytes);
    assert!(small.messages > 3000 && large.messages * 100 >= small.messages * 95);
}

#[test]
fn a_message_takes_the_time_of_both_links_and_no_stream_is_faster_than_they_are() {
    let paced = run(ScaleCase { rate: Some(1000), ..ScaleCase::new(2, LINK) });
    // A message takes twice 85 µs to send, 50 µs on the way, and up to 50 µs for each node to wake.
    assert!((220_000..330_000).contains(&paced.latency.unwrap().p50_ns));
    let shared = run(ScaleCase { senders: 2, ..ScaleCase::new(2, LINK) });
    assert!((10_000.0..12_500.0).contains(&(shared.messages as f64 / shared.seconds)));
}

#[test]
fn a_fault_is_felt_and_is_repaired_by_whom_the_case_says() {
    let [peers, sender] = [true, false].map(|by_peers| {
        run(ScaleCase { by_peers, fault: Some(Fault::Drop), ..ScaleCase::new(10, LINK) })
    });
    assert!(peers.peer_repairs > 10 && sender.repairs > 10 && sender.peer_repairs == 0);
    assert!(peers.latency.unwrap().max_ns >= 10_000_000);
}
