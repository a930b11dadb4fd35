use fanwire_pcap::{MS, SECOND, Trace};
use proptest::prelude::*;
use serde_json::json;

use crate::{analyze, assert_has};

fn datagrams(times: &[u64]) -> Vec<u8> {
    let mut trace = Trace::default();
    times.iter().for_each(|time| _ = trace.udp(*time, "10.0.0.1:1", "239.1.1.1:2", &[1; 100]));
    trace.udp(0, "10.0.0.1:1", "10.0.0.2:2", b"unicast").pcap()
}

#[test]
fn a_burst_that_straddles_a_millisecond_is_whole() {
    let file = datagrams(&[0, 4_800_000, 4_900_000, 5_100_000, 5_200_000, 2 * SECOND]);
    let expected = json!([{
        "group": "239.1.1.1:2", "senders": ["10.0.0.1"], "datagrams": 6, "payload_bytes": 600,
        "datagrams_per_second": 3.0, "payload_bits_per_second": 2400.0,
        "worst_burst": {"start_ns": 4_800_000, "datagrams": 4, "payload_bytes": 400},
    }]);
    assert_has(&analyze(&file).groups, expected);
}

#[test]
fn a_clock_that_is_set_back_makes_no_burst() {
    let report = analyze(&datagrams(&[SECOND, 0, 2 * MS, 4 * MS]));
    assert_eq!(report.groups[0].worst_burst.datagrams, 1);
}

#[test]
fn one_datagram_has_no_rate() {
    assert_eq!(analyze(&datagrams(&[0])).groups[0].datagrams_per_second, None);
}

proptest! {
    #[test]
    fn the_worst_burst_is_the_fullest_millisecond(
        mut micros in prop::collection::vec(0..9000u64, 1..80),
    ) {
        micros.sort();
        let held = |at: &u64| micros.iter().filter(|time| (*at..at + 1000).contains(time)).count();
        let times: Vec<_> = micros.iter().map(|time| time * 1000).collect();
        let found = analyze(&datagrams(&times)).groups[0].worst_burst.datagrams;
        prop_assert_eq!(Some(found as usize), micros.iter().map(held).max());
    }
}
