//! `fanwire analyze --plot`: the packets in each interval, for the busiest flows.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use fanwire_capture::{Report, Timeline};

use crate::common::Failure;
use crate::common::io::say;
use crate::common::plot::{BarPanel, bar_plot, write_plot};
use crate::common::text::quantity;

const MAX_PANELS: usize = 6;

struct PlottedFlow<'r> {
    title: String,
    directions: Vec<String>,
    timeline: &'r Timeline,
}

/// The report must have been made with its intervals on.
pub fn write(report: &Report, path: &Path) -> Result<(), Failure> {
    let mut flows = flows(report);
    flows.sort_by_cached_key(|flow| Reverse(flow.timeline.packets()));
    let left_out = flows.len().saturating_sub(MAX_PANELS);
    let panel = |PlottedFlow { title, directions, timeline }| {
        let (interval_ns, bars) = timeline.bars();
        BarPanel { title, directions, interval_ns, bars }
    };
    let panels: Vec<_> = flows.into_iter().take(MAX_PANELS).map(panel).collect();
    write_plot(path, &bar_plot(&panels))?;
    if left_out > 0 {
        let flows = quantity(left_out as u64, "quieter flow");
        say!("the plot leaves out {flows}; choose others with --port");
    }
    Ok(())
}

/// A multicast group is a flow of its own only if it carries no session or lane.
fn flows(report: &Report) -> Vec<PlottedFlow<'_>> {
    let flow = |title, directions: &[&str], timeline| PlottedFlow {
        title,
        directions: directions.iter().map(ToString::to_string).collect(),
        timeline,
    };
    let on = |group: Option<_>| group.map_or(String::new(), |group| format!(" on {group}"));
    let mut flows = Vec::new();
    for tcp in &report.tcp {
        let (title, from) =
            (format!("TCP {} \u{2194} {}", tcp.a, tcp.b), |end| format!("from {end}"));
        flows.push(flow(title, &[&from(tcp.a), &from(tcp.b)], &tcp.timeline));
    }
    for mold in &report.mold {
        let title = format!("MoldUDP64 \"{}\"{}", mold.session, on(mold.group));
        flows.push(flow(title, &["feed and replies", "requests"], &mold.timeline));
    }
    for lane in report.lanes.iter().filter(|lane| !lane.is_control) {
        let topic = match &lane.topics[..] {
            [only] => format!(": {}", only.name),
            _ => String::new(),
        };
        let title =
            format!("Fanwire {} lane {}{}{topic}", lane.publisher, lane.lane, on(lane.group));
        flows.push(flow(title, &["from the publisher", "statuses and requests"], &lane.timeline));
    }
    let mold_groups = report.mold.iter().map(|mold| mold.group);
    let drawn: HashSet<_> = mold_groups.chain(report.lanes.iter().map(|lane| lane.group)).collect();
    for group in report.groups.iter().filter(|group| !drawn.contains(&Some(group.group))) {
        flows.push(flow(format!("Multicast to {}", group.group), &["datagrams"], &group.timeline));
    }
    if flows.is_empty() {
        flows.push(flow("The whole capture".into(), &["packets"], &report.timeline));
    }
    flows
}
