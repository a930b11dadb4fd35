//! The report, for a person.

use std::cmp::Reverse;
use std::fmt::{Display, Write as _};

use fanwire_capture::{KindCount, Report};
use indicatif::HumanCount;

use super::{feeds, tcp};
use crate::common::io::stderr::plain;
use crate::common::text::format::{bytes, many, nanoseconds};

/// How many flows of each kind are described without `--all`.
const BUSIEST: usize = 10;
const WIDTH: usize = 100;
const LABEL_WIDTH: usize = 16;

/// Sections of labelled lines. All that goes in comes out as plain text.
#[derive(Debug, Default)]
pub struct Page(String);

impl Page {
    pub fn heading(&mut self, text: impl Display) {
        let gap = if self.0.is_empty() { "" } else { "\n" };
        let _ = writeln!(self.0, "{gap}{}", plain(&text.to_string()));
    }

    /// A line as it is, for columns.
    pub fn row(&mut self, label: &str, text: impl Display) {
        let _ = writeln!(self.0, "  {label:<LABEL_WIDTH$} {}", plain(&text.to_string()));
    }

    /// A line that is wrapped if it is long.
    pub fn line(&mut self, mut label: &str, text: impl Display) {
        let mut line = String::new();
        for word in text.to_string().split(' ') {
            let len = LABEL_WIDTH + 3 + line.chars().count() + word.chars().count();
            if len > WIDTH && !line.is_empty() {
                self.row(std::mem::take(&mut label), std::mem::take(&mut line).trim_end());
            }
            line.extend([word, " "]);
        }
        self.row(label, line.trim_end());
    }

    /// Describes the busiest flows, in the report's order.
    fn section<'f, T: 'f>(
        &mut self,
        flows: impl IntoIterator<Item = &'f T>,
        (noun, limit): (&str, usize),
        packets: impl Fn(&T) -> u64,
        describe: impl Fn(&mut Self, &T),
    ) {
        let mut flows: Vec<_> = flows.into_iter().enumerate().collect();
        flows.sort_by_key(|(_, flow)| Reverse(packets(flow)));
        let rest = flows.split_off(limit.min(flows.len()));
        flows.sort_by_key(|(place, _)| *place);
        flows.iter().for_each(|(_, flow)| describe(self, flow));
        if !rest.is_empty() {
            let packets = many(rest.iter().map(|(_, flow)| packets(flow)).sum(), "packet");
            let flows = many(rest.len() as u64, &format!("quieter {noun}"));
            self.heading(format_args!(
                "And {flows}, with {packets}; see them with --all or --port."
            ));
        }
    }
}

pub fn describe(report: &Report, name: &str, all: bool, ports: &[u16]) -> String {
    let (mut page, limit) = (Page::default(), if all { usize::MAX } else { BUSIEST });
    summary(&mut page, report, name);
    page.section(&report.tcp, ("TCP connection", limit), |tcp| tcp.packets, tcp::connection);
    page.section(&report.mold, ("session", limit), |mold| mold.data_packets, feeds::session);
    let lanes = report.lanes.iter().filter(|lane| all || !lane.private);
    page.section(lanes, ("lane", limit), |lane| lane.data_packets, feeds::lane);
    page.section(&report.groups, ("group", limit), |group| group.datagrams, feeds::group);

    if report.tcp.len() + report.mold.len() + report.lanes.len() + report.groups.len() == 0 {
        let place = match ports {
            [] => String::new(),
            _ => format!(" on port {}", some_of(ports, ports.len() as u64)),
        };
        page.heading(format_args!(
            "No TCP, MoldUDP64, Fanwire lane or UDP multicast was found{place}."
        ));
    }
    page.0
}

fn summary(page: &mut Page, report: &Report, name: &str) {
    let totals = &report.totals;
    let mut kinds =
        vec![format!("{}{}", if report.gzipped { "gzipped " } else { "" }, report.format)];
    kinds.extend(totals.links.iter().filter_map(|link| link.name).map(String::from));
    kinds.dedup();
    page.heading(format_args!("{name} ({})", kinds.join(", ")));
    let (size, duration) = (bytes(totals.bytes as f64), nanoseconds(report.duration_ns));
    page.line("packets", format_args!("{} ({size}) in {duration}", HumanCount(totals.packets)));
    let carried = [
        (totals.tcp_segments, "TCP segment"),
        (totals.udp_datagrams, "UDP datagram"),
        (report.fanwire_packets, "Fanwire packet"),
        (report.ip_fragments, "IP fragment"),
    ];
    if let Some(carried) = those_present(&carried) {
        page.line("carrying", carried);
    }
    for (label, counts) in [("tunnels", &report.tunnels), ("not opened", &report.unopened)] {
        if !counts.is_empty() {
            page.line(label, by_kind(counts));
        }
    }

    let mut remark = |label, count, noun, text| {
        if count > 0 {
            page.line(label, format_args!("{} {text}", many(count, noun)));
        }
    };
    let text = "kept only in part, by a snap length or a mirror; sizes come from the headers";
    remark("cut short", totals.cut_short, "packet", text);
    let text = "dropped by the capturing program, so gaps may be its own";
    remark("not captured", report.dropped_by_capture, "packet", text);
    remark(
        "incomplete",
        report.incomplete_datagrams,
        "datagram",
        "left out for lack of a fragment",
    );
    let text = "captured as bundles, and counted below as the packets in them";
    remark("offload", totals.bundles, "datagram", text);
    let text = "above the MTU and cut short. Any further packets in them show below as gaps; \
                capture again with `tcpdump -s 0`";
    remark("offload", totals.cut_bundles, "datagram", text);
    let text = "of a kind that this release cannot read";
    remark("not read", report.fanwire_unknown, "Fanwire packet", text);
    let text = "sealed, of which only data shows its lane and number; open them with --key-file";
    remark("not read", report.fanwire_sealed, "Fanwire packet", text);
    for link in totals.links.iter().filter(|link| link.name.is_none()) {
        let (packets, number) = (many(link.packets, "packet"), link.number);
        page.line("not read", format_args!("{packets} of link type {number}, which is unknown"));
    }
}

/// "ESP (12 packets), ARP (1 packet)".
pub fn by_kind(counts: &[KindCount]) -> String {
    let describe =
        |count: &KindCount| format!("{} ({})", count.kind, many(count.packets, "packet"));
    some_of(counts.iter().take(BUSIEST).map(describe), counts.len() as u64)
}

/// "2 cats, 1 dog", leaving out those of which there are none.
pub fn those_present(counts: &[(u64, &str)]) -> Option<String> {
    let present = counts.iter().filter(|(count, _)| *count > 0);
    let parts: Vec<_> = present.map(|(count, noun)| many(*count, noun)).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// "a, b", or "a, b and 3 more".
pub fn some_of(shown: impl IntoIterator<Item: Display>, total: u64) -> String {
    let shown: Vec<_> = shown.into_iter().map(|item| item.to_string()).collect();
    match total.saturating_sub(shown.len() as u64) {
        0 => shown.join(", "),
        more => format!("{} and {} more", shown.join(", "), HumanCount(more)),
    }
}

/// "31-50, 77 and 3 more".
pub fn gap_list(first_gaps: &[[u64; 2]], gaps: u64) -> String {
    let range = |[first, last]: &[u64; 2]| match first == last {
        true => first.to_string(),
        false => format!("{first}-{last}"),
    };
    some_of(first_gaps.iter().take(5).map(range), gaps)
}

pub fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "under 0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// "from 1.20 s, for 35.0 ms".
pub fn period(start_ns: u64, duration_ns: u64) -> String {
    match start_ns {
        0 => format!("for {}", nanoseconds(duration_ns)),
        _ => format!("from {}, for {}", nanoseconds(start_ns), nanoseconds(duration_ns)),
    }
}
