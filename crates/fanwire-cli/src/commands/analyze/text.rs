//! The report as text.

use std::cmp::Reverse;

use fanwire_capture::Report;

use super::phrases::{by_kind, some_of, those_present};
use super::{feeds, tcp};
use crate::common::text::{Page, bytes, grouped, nanoseconds, quantity};

/// How many flows of each kind are described without `--all`.
const BUSIEST: usize = 10;
const INDENT: usize = 2;
const LABEL_WIDTH: usize = 16;

pub fn describe(report: &Report, name: &str, all: bool, ports: &[u16]) -> String {
    let (mut page, limit) =
        (Page::new(INDENT, LABEL_WIDTH), if all { usize::MAX } else { BUSIEST });
    summary(&mut page, report, name);
    add_section(
        &mut page,
        &report.tcp,
        ("TCP connection", limit),
        |tcp| tcp.packets,
        tcp::connection,
    );
    add_section(
        &mut page,
        &report.mold,
        ("session", limit),
        |mold| mold.data_packets,
        feeds::session,
    );
    let lanes = report.lanes.iter().filter(|lane| all || !lane.is_control);
    add_section(&mut page, lanes, ("lane", limit), |lane| lane.data_packets, feeds::lane);
    add_section(&mut page, &report.groups, ("group", limit), |group| group.datagrams, feeds::group);

    if report.tcp.len() + report.mold.len() + report.lanes.len() + report.groups.len() == 0 {
        let place = match ports {
            [] => String::new(),
            _ => format!(" on port {}", some_of(ports, ports.len() as u64)),
        };
        page.heading(format_args!(
            "No TCP, MoldUDP64, Fanwire lane or UDP multicast was found{place}."
        ));
    }
    page.into_text()
}

/// Describes the `limit` busiest flows, in the report's order, and sums up the rest.
fn add_section<'f, T: 'f>(
    page: &mut Page,
    flows: impl IntoIterator<Item = &'f T>,
    (noun, limit): (&str, usize),
    packets: fn(&T) -> u64,
    describe: fn(&mut Page, &T),
) {
    let flows: Vec<_> = flows.into_iter().collect();
    let (busiest, rest) = split_busiest(flows.iter().map(|flow| packets(flow)).collect(), limit);
    busiest.into_iter().for_each(|index| describe(page, flows[index]));
    if !rest.is_empty() {
        let packets = quantity(rest.iter().map(|&index| packets(flows[index])).sum(), "packet");
        let flows = quantity(rest.len() as u64, &format!("quieter {noun}"));
        page.heading(format_args!("And {flows}, with {packets}; see them with --all or --port."));
    }
}

/// The indices of the `limit` highest counts, in ascending order, and those of the other counts.
fn split_busiest(packets: Vec<u64>, limit: usize) -> (Vec<usize>, Vec<usize>) {
    let mut busiest: Vec<_> = (0..packets.len()).collect();
    busiest.sort_by_key(|&index| Reverse(packets[index]));
    let rest = busiest.split_off(limit.min(busiest.len()));
    busiest.sort_unstable();
    (busiest, rest)
}

fn summary(page: &mut Page, report: &Report, name: &str) {
    let totals = &report.totals;
    let mut kinds =
        vec![format!("{}{}", if report.gzipped { "gzipped " } else { "" }, report.format)];
    kinds.extend(totals.links.iter().filter_map(|link| link.name).map(String::from));
    kinds.dedup();
    page.heading(format_args!("{name} ({})", kinds.join(", ")));
    let (size, duration) = (bytes(totals.bytes as f64), nanoseconds(report.duration_ns));
    page.wrapped("packets", format_args!("{} ({size}) in {duration}", grouped(totals.packets)));
    let carried = [
        (totals.tcp_segments, "TCP segment"),
        (totals.udp_datagrams, "UDP datagram"),
        (report.fanwire_packets, "Fanwire packet"),
        (report.ip_fragments, "IP fragment"),
    ];
    if let Some(carried) = those_present(&carried) {
        page.wrapped("carrying", carried);
    }
    for (label, counts) in [("tunnels", &report.tunnels), ("not opened", &report.unopened)] {
        if !counts.is_empty() {
            page.wrapped(label, by_kind(counts));
        }
    }

    let mut remark = |label, count, noun, text| {
        if count > 0 {
            page.wrapped(label, format_args!("{} {text}", quantity(count, noun)));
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
    let text =
        "encrypted, of which only data shows its lane and number; decrypt them with --key-file";
    remark("not read", report.fanwire_encrypted, "Fanwire packet", text);
    for link in totals.links.iter().filter(|link| link.name.is_none()) {
        let (packets, number) = (quantity(link.packets, "packet"), link.number);
        page.wrapped("not read", format_args!("{packets} of link type {number}, which is unknown"));
    }
}
