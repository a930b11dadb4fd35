//! One pass over a capture, which hands each packet to whatever counts it.

use serde::Serialize;

use crate::Options;
use crate::error::ReadError;
use crate::file::{Capture, Format, Record};
use crate::flow::activity::Period;
use crate::flow::stream::CapturedStream;
use crate::flow::timeline::{Direction, Timeline};
use crate::groups::{Group, GroupAnalyzer};
use crate::lanes::{self, LaneAnalyzer, LaneReport};
use crate::mold::{MoldSession, Sessions, mold_streams};
use crate::net::kinds::{KindCount, KindCounts, PacketKind};
use crate::net::{Datagram, Decoder, TransportPacket, link};
use crate::tcp::{Connections, ETHERNET_MTU, TcpConnection};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Link {
    /// The number in tcpdump's list of link types.
    #[serde(rename = "type")]
    pub number: u16,
    /// `None` if packets of this link type cannot be read.
    pub name: Option<&'static str>,
    pub packets: u64,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct CaptureTotals {
    pub packets: u64,
    /// The bytes as they were on the link, before any snap length.
    pub bytes: u64,
    /// Packets of which a snap length or a mirror port kept only the start.
    pub cut_short: u64,
    pub tcp_segments: u64,
    /// The UDP datagrams, after IP reassembly.
    pub udp_datagrams: u64,
    /// Datagrams that held several MoldUDP64 or Fanwire packets, as offload makes them.
    pub bundles: u64,
    /// MoldUDP64 or Fanwire datagrams above the MTU that were cut short. Only a bundle's first
    /// packet shows.
    pub cut_bundles: u64,
    pub links: Vec<Link>,
}

/// What a capture holds. Each `start_ns` counts from its earliest packet.
#[derive(Debug, Serialize)]
pub struct Report {
    pub format: Format,
    pub gzipped: bool,
    #[serde(flatten)]
    pub totals: CaptureTotals,
    /// The time of the earliest packet, in nanoseconds since 1970.
    pub epoch_ns: u64,
    pub duration_ns: u64,
    /// Packets that the capturing program says it missed. Only pcapng records this.
    pub dropped_by_capture: u64,
    pub ip_fragments: u64,
    /// Datagrams that lack a fragment.
    pub incomplete_datagrams: u64,
    /// The packets that came out of each kind of tunnel.
    pub tunnels: Vec<KindCount>,
    /// The packets of other protocols and tunnels, whose contents are left out.
    pub unopened: Vec<KindCount>,
    pub fanwire_packets: u64,
    /// Fanwire packets of kinds that this release cannot read.
    pub fanwire_unknown: u64,
    /// Fanwire packets that are encrypted and could not be decrypted.
    #[serde(rename = "fanwire_sealed")]
    pub fanwire_encrypted: u64,
    /// Whether the capture was read to its end.
    pub complete: bool,
    pub tcp: Vec<TcpConnection>,
    pub mold: Vec<MoldSession>,
    pub lanes: Vec<LaneReport>,
    pub groups: Vec<Group>,
    #[serde(skip)]
    pub read_error: Option<ReadError>,
    #[serde(skip)]
    pub timeline: Timeline,
    #[serde(skip)]
    pub(crate) streams: Vec<CapturedStream>,
}

struct Analysis<'o> {
    options: &'o Options,
    totals: CaptureTotals,
    period: Period,
    timeline: Timeline,
    connections: Connections,
    sessions: Sessions,
    lanes: LaneAnalyzer,
    groups: GroupAnalyzer,
    closed_tunnels: KindCounts,
}

impl Analysis<'_> {
    #[inline]
    fn record(&mut self, record: &Record<'_>) {
        let totals = &mut self.totals;
        totals.packets += 1;
        totals.bytes += record.len as u64;
        totals.cut_short += u64::from(record.bytes.len() < record.len);
        match totals.links.iter_mut().find(|link| link.number == record.link) {
            Some(link) => link.packets += 1,
            None => totals.links.push(Link {
                number: record.link,
                name: link::name(record.link),
                packets: 1,
            }),
        }
        self.period.include(record.time);
        self.timeline.add(record.time, Direction::Forward);
    }

    #[inline]
    fn transport(&mut self, transport: TransportPacket<'_>) {
        match transport {
            TransportPacket::Tcp(segment) => {
                self.totals.tcp_segments += 1;
                if self.options.admits(segment.source, segment.destination) {
                    self.connections.add(&segment, self.options);
                }
            }
            TransportPacket::Udp(datagram) => {
                self.totals.udp_datagrams += 1;
                if self.options.admits(datagram.source, datagram.destination) {
                    self.datagram(datagram);
                }
            }
        }
    }

    /// A bundle counts as the packets that it becomes on the wire.
    fn datagram(&mut self, mut rest: Datagram<'_>) {
        let stride = lanes::detect::stride(&rest);
        for nth in 0.. {
            let is_fanwire =
                |stride: &usize| self.lanes.add(&{ rest }.split_off(*stride), self.options);
            let len = stride
                .filter(is_fanwire)
                .or_else(|| Some(self.sessions.add(&rest, self.options)?.len));
            let packet = rest.split_off(len.or(stride).unwrap_or(rest.len));
            self.groups.add(&packet);
            if len.or(stride).is_none()
                && let Some(kind) = PacketKind::of_closed_tunnel(&packet)
            {
                self.closed_tunnels.add(kind);
            }
            if len.is_some() && packet.is_cut_short() {
                let mtu = self.options.mtu.unwrap_or(ETHERNET_MTU);
                self.totals.cut_bundles += u64::from(packet.len > mtu);
            }
            self.totals.bundles += u64::from(nth == 1);
            if rest.len == 0 {
                break;
            }
        }
    }
}

/// Reads the capture to its end or to its first flaw, in memory that grows with its flows.
pub fn analyze(mut capture: Capture<'_>, options: &Options) -> Report {
    let mut decoder = Decoder::default();
    let mut analysis = Analysis {
        options,
        totals: CaptureTotals::default(),
        period: Period::default(),
        timeline: Timeline::new(options.intervals),
        connections: Connections::default(),
        sessions: Sessions::default(),
        lanes: LaneAnalyzer::default(),
        groups: GroupAnalyzer::new(options.intervals),
        closed_tunnels: KindCounts::default(),
    };
    let read = capture.read(|record| {
        analysis.record(&record);
        if let Some(transport) = decoder.decode(record) {
            analysis.transport(transport);
        }
    });

    analysis.totals.cut_short += decoder.truncated;
    let origin = analysis.period.start(0);
    let (fanwire_packets, fanwire_unknown) = (analysis.lanes.packets, analysis.lanes.unknown);
    let fanwire_encrypted = analysis.lanes.encrypted;
    let mold = analysis.sessions.finish(origin);
    let (lanes, topics) = analysis.lanes.finish(origin);
    Report {
        format: capture.format,
        gzipped: capture.gzipped,
        totals: analysis.totals,
        epoch_ns: origin,
        duration_ns: analysis.period.duration(),
        dropped_by_capture: capture.dropped,
        ip_fragments: decoder.fragments(),
        incomplete_datagrams: decoder.incomplete_datagrams(),
        tunnels: KindCounts::merge([&decoder.tunnels]),
        unopened: KindCounts::merge([&decoder.unopened, &analysis.closed_tunnels]),
        fanwire_packets,
        fanwire_unknown,
        fanwire_encrypted,
        complete: read.is_ok(),
        tcp: analysis.connections.finish(origin, options),
        streams: [mold_streams(&mold), topics].concat(),
        mold,
        lanes,
        groups: analysis.groups.finish(origin),
        read_error: read.err(),
        timeline: analysis.timeline,
    }
}
