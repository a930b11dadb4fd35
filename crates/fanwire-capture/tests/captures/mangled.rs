//! No input may panic. Overflow checks are on in tests, so arithmetic is covered too.

use fanwire_capture::{Capture, ChoiceError, Intervals, Options, analyze, extract};
use fanwire_pcap::Trace;
use fanwire_pcap::packets::{fragments, mold, udp};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::formats::{gzip, pcapng};

fn everything() -> Trace {
    let parts = [crate::tcp::call(), crate::mold::lossy_session(), crate::lanes::lossy_lane()];
    let mut trace = Trace(parts.map(|part| part.0).concat());
    for [from, to] in [["10.0.0.1:1", "239.1.1.9:2"], ["[fd00::1]:1", "[ff05::9]:2"]] {
        let bundle = udp(from, to, &[mold("DAY1", 1..11), mold("DAY1", 11..21)].concat());
        trace.0.extend(fragments(&bundle, 1, 64).into_iter().map(|piece| (0, piece)));
    }
    trace
}

/// A run of one byte, since the extremes of wide fields are what overflows.
type Corruption = (Index, usize, u8);

fn corruptions(most: usize) -> impl Strategy<Value = Vec<Corruption>> {
    let byte = prop_oneof![Just(0), Just(0xff), any::<u8>()];
    prop::collection::vec((any::<Index>(), prop_oneof![Just(1), 1..9usize], byte), 1..most)
}

fn corrupt(bytes: &mut [u8], (at, len, byte): Corruption) {
    let at = at.index(bytes.len());
    bytes[at..].iter_mut().take(len).for_each(|old| *old = byte);
}

fn put_through_everything(file: &[u8]) {
    let Ok(capture) = Capture::open(file) else { return };
    let options = Options { intervals: Intervals::Automatic, ..Options::default() };
    let report = analyze(capture, &options);
    assert_eq!(report.tcp.iter().map(|tcp| tcp.packets).sum::<u64>(), report.totals.tcp_segments);
    assert!(serde_json::to_string(&report).is_ok());
    assert!(report.tcp.iter().all(|tcp| tcp.timeline.packets() == tcp.packets));
    assert!(report.timeline.bars().1.len() <= 100);

    let Err(ChoiceError::Several(names)) = report.choose(None) else { return };
    for stream in names.iter().filter_map(|name| report.choose(Some(name)).ok()) {
        let mut written = 0;
        let extracted = extract(Capture::open(file).unwrap(), &options, stream, |_, _| {
            written += 1;
            Ok::<(), ()>(())
        });
        assert_eq!(extracted.unwrap().messages, written);
    }
}

proptest! {
    #[test]
    fn mangled_files(format in 0..4, corruptions in corruptions(6)) {
        let mut file = match format {
            0 => everything().pcap(),
            1 => gzip(&everything().pcap()),
            _ => pcapng(&everything(), format == 2),
        };
        corruptions.into_iter().for_each(|one| corrupt(&mut file, one));
        put_through_everything(&file);
    }

    /// Each mangled packet is added to the good packets, so that it meets flows that are well under
    /// way.
    #[test]
    fn mangled_packets(
        copies in prop::collection::vec((any::<(Index, Index, u32)>(), corruptions(3)), 1..60),
        snap in prop_oneof![Just(usize::MAX), 1..140usize],
    ) {
        let mut trace = everything();
        for ((from, to, time), corruptions) in copies {
            let mut packet = from.get(&trace.0).1.clone();
            corruptions.into_iter().for_each(|one| corrupt(&mut packet, one));
            trace.0.insert(to.index(trace.0.len()), (u64::from(time) << (time % 29), packet));
        }
        put_through_everything(&trace.snapped(snap));
    }
}
