use fanwire_capture::{Intervals, Options, Report};
use fanwire_pcap::packets::Tcp;
use fanwire_pcap::{MS, SECOND, Trace};

use crate::analyze_with;

fn timed(trace: &Trace, intervals: Intervals) -> Report {
    analyze_with(&trace.pcap(), &Options { intervals, ..Options::default() })
}

#[test]
fn each_interval_counts_both_directions() {
    let report = timed(&crate::tcp::call(), Intervals::Every(3 * MS));
    assert_eq!(report.tcp[0].timeline.bars(), (3 * MS, vec![[2, 1], [2, 1], [1, 2]]));
}

#[test]
fn intervals_grow_with_a_flow_and_lose_nothing() {
    let mut trace = Trace::default();
    (0..3600)
        .for_each(|second| _ = trace.tcp(second * SECOND, Tcp::new("10.0.0.1:1", "10.0.0.2:2")));
    let bars = |intervals| timed(&trace, intervals).tcp[0].timeline.bars();
    assert_eq!(bars(Intervals::Automatic), (50 * SECOND, vec![[50, 0]; 72]));
    assert_eq!(bars(Intervals::Every(MS)), (10 * SECOND, vec![[10, 0]; 360]));
}
