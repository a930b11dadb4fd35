//! Capture files, through the report, the timeline and the extraction of every stream.

use fanwire_capture::{Capture, ChoiceError, Intervals, Options, analyze, extract};
use fanwire_pcap::files::{EPOCH, ETHERNET, Pcap, Pcapng};
use fanwire_pcap::packets::{
    ACK, FIN, SYN, Tcp, ether_type, ethernet, fanwire as lanes, fragments, mold, mold_header, udp,
};
use fanwire_pcap::{MS, Trace};
use fanwire_proto::Keys;

use crate::{node, packet};

const SENDER: &str = "10.0.0.1:7000";
const RECEIVER: &str = "10.0.0.2:7000";
const GROUP: &str = "239.192.1.9:7641";

fn timed(packets: impl IntoIterator<Item = Vec<u8>>) -> Trace {
    Trace((0..).map(|count| count * MS).zip(packets).collect())
}

fn traces() -> Vec<Trace> {
    let (out, back) = (Tcp::new(RECEIVER, SENDER), Tcp::new(SENDER, RECEIVER));
    let call = [
        Tcp { seq: 0, flags: SYN, mss: Some(1460), ..out },
        Tcp { seq: 0, flags: SYN | ACK, ..back },
        Tcp { len: 5, ..out },
        Tcp { seq: 11, len: 5, ..out },
        Tcp { ack: 6, window: 0, ..back },
        Tcp { seq: 6, len: 5, ..out },
        Tcp { ack: 16, flags: FIN | ACK, ..back },
    ];
    let feed = [
        udp(SENDER, GROUP, &mold("DAY1", 1..3)),
        udp(SENDER, GROUP, &mold("DAY1", 5..7)),
        udp(SENDER, "239.192.1.10:7641", &mold("DAY1", 5..7)),
        udp(RECEIVER, SENDER, &mold_header("DAY1", 3, 2)),
        udp(SENDER, RECEIVER, &mold("DAY1", 3..5)),
        udp(SENDER, GROUP, &mold_header("DAY1", 7, u16::MAX)),
    ];
    let half = |part| lanes::fragment(0, 3, "in two parts", part);
    let lane = [
        udp(RECEIVER, GROUP, &lanes::beacon(9, "reader")),
        udp(SENDER, RECEIVER, &lanes::data(1, 0, &[lanes::join(2, 0)])),
        udp(SENDER, GROUP, &lanes::data(2, 0, &[lanes::bind(0, "t"), lanes::run(0, 1..3)])),
        udp(SENDER, GROUP, &lanes::data(2, 2, &[half(4..12)])),
        udp(RECEIVER, SENDER, &lanes::nak(9, 2, 1, 1)),
        udp(SENDER, RECEIVER, &lanes::data(2, 1, &[half(0..4)])),
        udp(SENDER, GROUP, &lanes::heartbeat(2, 3)),
    ];
    let bundle = [mold("DAY1", 1..4), mold("DAY1", 4..7)].concat();
    let in_fragments = [udp(SENDER, GROUP, &bundle), udp("[fd00::1]:1", "[ff05::9]:2", &bundle)]
        .map(|whole| timed(fragments(&whole, 1, 48)));
    let live: Vec<_> = packet::seeds()
        .iter()
        .map(|bytes| udp(SENDER, GROUP, bytes))
        .filter(|it| it.len() < 200)
        .collect();
    let scripted = [timed(call.map(Tcp::packet)), timed(feed), timed(lane)];
    scripted
        .into_iter()
        .chain(in_fragments)
        .chain(live.chunks(12).map(|some| timed(some.to_vec())))
        .collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (trace, big_endian) in traces().into_iter().zip([false, true].into_iter().cycle()) {
        let cooked = trace.framed(|ip| [&[0; 14], ether_type(ip), ip].concat());
        let mut pcapng = Pcapng::new(big_endian);
        pcapng.interface(ETHERNET, 9, 0);
        for (time, frame) in trace.framed(ethernet) {
            pcapng.packet(0, EPOCH + time, &frame);
        }
        pcapng.simple_packet(&ethernet(&trace.0[0].1));
        pcapng.dropped_so_far(0, 3);
        let old = Pcap { link: 113, big_endian, nano: false, snap: 90 }.write(&cooked);
        seeds.extend([trace.pcap(), old, pcapng.bytes]);
    }
    seeds
}

pub fn run(input: &[u8]) -> bool {
    let Ok(capture) = Capture::open(input) else { return false };
    let keys = Some(Keys::new(&node::KEY, None));
    let options = Options { intervals: Intervals::Automatic, keys, ..Options::default() };
    let report = analyze(capture, &options);
    assert_eq!(report.tcp.iter().map(|tcp| tcp.packets).sum::<u64>(), report.totals.tcp_segments);
    serde_json::to_writer(std::io::sink(), &report).unwrap();
    assert_eq!(report.timeline.bars().1.as_flattened().iter().sum::<u64>(), report.totals.packets);
    let streams = match report.choose(None) {
        Err(ChoiceError::Several(names)) => {
            names.iter().flat_map(|it| report.choose(Some(it))).collect()
        }
        only => Vec::from_iter(only),
    };
    for stream in streams.into_iter().take(4) {
        let mut last = None;
        let write = |seq, _: &[u8]| if last.replace(seq) < Some(seq) { Ok(()) } else { Err(seq) };
        extract(Capture::open(input).unwrap(), &options, stream, write).expect("out of order");
    }
    report.totals.packets > 0
}
