use fanwire_capture::{Intervals, Options, Report, plot};
use fanwire_pcap::packets::{Tcp, fanwire, mold};
use fanwire_pcap::{MS, SECOND, Trace};

use crate::analyze_with;

fn timed(trace: &Trace, intervals: Intervals) -> Report {
    analyze_with(&trace.pcap(), &Options { intervals, ..Options::default() })
}

#[test]
fn each_interval_counts_both_directions() {
    let report = timed(&crate::tcp::call(), Intervals::Every(3 * MS));
    assert_eq!(report.tcp[0].timeline.bars(), (3 * MS, vec![[2, 1], [2, 1], [1, 2]]));
    let svg = plot(&report).svg;
    for text in ["from 10.0.0.1:4000 (5)", "from 10.0.0.2:80 (4)", "packets in 3 ms"] {
        assert!(svg.contains(text), "{text}");
    }
    // Three bars and two keys in each colour.
    assert_eq!(["#E67800", "#005AB5"].map(|colour| svg.matches(colour).count()), [5, 5]);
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

#[test]
fn the_busiest_flows_are_drawn() {
    let mut trace = Trace::default();
    for port in (1..=8).flat_map(|port| vec![port; port]) {
        trace.tcp(0, Tcp::new(&format!("10.0.0.1:{port}"), "10.0.0.2:80"));
    }
    let plot = plot(&timed(&trace, Intervals::Automatic));
    assert_eq!(plot.left_out, 2);
    assert!(plot.svg.contains("10.0.0.1:3") && !plot.svg.contains("10.0.0.1:2"));
}

#[test]
fn names_from_the_capture_stay_text() {
    let mut trace = Trace::default();
    trace.udp(0, "10.0.0.1:1", "239.1.1.1:2", &mold("<script>&", 1..2));
    let frames = [fanwire::bind(0, "</text>\u{202e}\u{ffff}"), fanwire::run(0, 1..2)];
    trace.udp(0, "10.0.0.1:1", "239.1.1.2:2", &fanwire::data(2, 0, &frames));
    let svg = plot(&timed(&trace, Intervals::Automatic)).svg;
    assert!(svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script"));
    assert!(svg.contains(r"&lt;/text&gt;\u{202e}\u{ffff}"));
}

#[test]
fn an_empty_capture_has_an_empty_plot() {
    assert!(plot(&timed(&Trace::default(), Intervals::Automatic)).svg.contains("packets (0)"));
}
