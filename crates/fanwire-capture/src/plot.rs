//! Packets in each interval, as SVG.

use std::cmp::Reverse;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::Report;
use crate::flow::timeline::Timeline;

const MAX_PANELS: usize = 6;
const WIDTH: u32 = 960;
const PANEL_HEIGHT: u32 = 300;
const HEADING_HEIGHT: u32 = 62;
const LEFT: i32 = 84;
const KEY_WIDTH: i32 = 390;
const MARGIN: i32 = 14;
const MAX_TITLE: usize = 90;
const FONT: &str = "sans-serif";

/// Orange and blue, which most colour-blind readers can tell apart.
const COLOURS: [RGBColor; 2] = [RGBColor(230, 120, 0), RGBColor(0, 90, 181)];
const OPACITY: f64 = 0.6;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

struct Panel<'r> {
    title: String,
    ways: Vec<String>,
    timeline: &'r Timeline,
}

/// A plot of the busiest flows.
#[derive(Debug)]
pub struct Plot {
    pub svg: String,
    /// How many quieter flows are not in it.
    pub left_out: usize,
}

/// The report must have been made with [`Intervals`](crate::Intervals) on.
pub fn plot(report: &Report) -> Plot {
    let mut panels = panels(report);
    panels.sort_by_cached_key(|panel| Reverse(panel.timeline.packets()));
    let left_out = panels.len().saturating_sub(MAX_PANELS);
    panels.truncate(MAX_PANELS);
    let mut svg = String::new();
    draw(&panels, &mut svg).expect("drawing into a string does no I/O");
    Plot { svg, left_out }
}

fn panels(report: &Report) -> Vec<Panel<'_>> {
    let panel = |title, ways: &[&str], timeline| Panel {
        title,
        ways: ways.iter().map(ToString::to_string).collect(),
        timeline,
    };
    let on = |group: Option<_>| group.map_or(String::new(), |group| format!(" on {group}"));
    let mut panels = Vec::new();
    for tcp in &report.tcp {
        let (title, from) =
            (format!("TCP {} \u{2194} {}", tcp.a, tcp.b), |end| format!("from {end}"));
        panels.push(panel(title, &[&from(tcp.a), &from(tcp.b)], &tcp.timeline));
    }
    for mold in &report.mold {
        let title = format!("MoldUDP64 \"{}\"{}", mold.session, on(mold.group));
        panels.push(panel(title, &["feed and replies", "requests"], &mold.timeline));
    }
    for lane in report.lanes.iter().filter(|lane| !lane.private) {
        let topic = match &lane.topics[..] {
            [only] => format!(": {}", only.name),
            _ => String::new(),
        };
        let title =
            format!("Fanwire {} lane {}{}{topic}", lane.publisher, lane.lane, on(lane.group));
        panels.push(panel(title, &["from the publisher", "statuses and requests"], &lane.timeline));
    }
    let mold_groups = report.mold.iter().map(|mold| mold.group);
    let drawn: foldhash::HashSet<_> =
        mold_groups.chain(report.lanes.iter().map(|lane| lane.group)).collect();
    for group in report.groups.iter().filter(|group| !drawn.contains(&Some(group.group))) {
        panels.push(panel(
            format!("Multicast to {}", group.group),
            &["datagrams"],
            &group.timeline,
        ));
    }
    if panels.is_empty() {
        panels.push(panel("The whole capture".into(), &["packets"], &report.timeline));
    }
    panels
}

fn draw(panels: &[Panel<'_>], svg: &mut String) -> Drawn {
    let page = SVGBackend::with_string(svg, (WIDTH, PANEL_HEIGHT * panels.len() as u32))
        .into_drawing_area();
    page.fill(&WHITE)?;
    for (panel, area) in panels.iter().zip(page.split_evenly((panels.len(), 1))) {
        let (heading, body) = area.split_vertically(HEADING_HEIGHT);
        let (interval, bars) = panel.timeline.bars();
        draw_heading(panel, &bars, &heading)?;
        draw_bars(interval, &bars, &body)?;
    }
    page.present()
}

fn draw_heading(panel: &Panel<'_>, bars: &[[u64; 2]], area: &Area<'_>) -> Drawn {
    let style = |size| TextStyle::from((FONT, size)).pos(Pos::new(HPos::Left, VPos::Center));
    // The backend escapes markup, but not what XML forbids or what reorders text.
    let plain = |c: char| match c {
        '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    let mut title: String = panel.title.chars().take(MAX_TITLE).map(plain).collect();
    title.extend(panel.title.chars().nth(MAX_TITLE).map(|_| '\u{2026}'));
    area.draw_text(&title, &style(19), (LEFT, 22))?;
    let key = |left, colours: &[RGBColor], label: &str| {
        for colour in colours {
            area.draw(&Rectangle::new(
                [(left, 42), (left + 12, 54)],
                colour.mix(OPACITY).filled(),
            ))?;
        }
        area.draw_text(label, &style(15), (left + 18, 48))
    };
    for (direction, label) in panel.ways.iter().enumerate() {
        let total: u64 = bars.iter().map(|bar| bar[direction]).sum();
        key(
            LEFT + direction as i32 * KEY_WIDTH,
            &COLOURS[direction..=direction],
            &format!("{label} ({total})"),
        )?;
    }
    if panel.ways.len() > 1 {
        key(LEFT + 2 * KEY_WIDTH, &COLOURS, "overlap")?;
    }
    Ok(())
}

fn draw_bars(interval: u64, bars: &[[u64; 2]], area: &Area<'_>) -> Drawn {
    let span = interval as f64 * bars.len().max(1) as f64;
    let ((scale, unit), (interval_scale, interval_unit)) =
        (unit_for(span / 2.0), unit_for(interval as f64));
    let highest = bars.iter().flatten().max().copied().unwrap_or(0);
    let mut chart = ChartBuilder::on(area)
        .margin_left(MARGIN)
        .margin_right(2 * MARGIN)
        .margin_bottom(8)
        .x_label_area_size(42)
        .y_label_area_size(LEFT - MARGIN)
        .build_cartesian_2d(0.0..span / scale, 0..highest + highest / 20 + 1)?;
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .y_labels(6)
        .label_style((FONT, 15))
        .x_label_formatter(&|time| format!("{}", (time * 1e6).round() / 1e6))
        .x_desc(format!("{unit} from its first packet"))
        .y_desc(format!("packets in {} {interval_unit}", interval as f64 / interval_scale))
        .draw()?;
    let at = |index: usize| index as f64 * interval as f64 / scale;
    // A bar is at least a pixel high, or a heartbeat would look like silence.
    let least = highest / u64::from(PANEL_HEIGHT / 3);
    for (direction, colour) in COLOURS.iter().enumerate() {
        let counts =
            bars.iter().map(|bar| bar[direction]).enumerate().filter(|(_, count)| *count > 0);
        chart.draw_series(counts.map(|(index, count)| {
            Rectangle::new(
                [(at(index), 0), (at(index + 1), count.max(least))],
                colour.mix(OPACITY).filled(),
            )
        }))?;
    }
    Ok(())
}

/// The largest unit of which `nanos` is at least one.
fn unit_for(nanos: f64) -> (f64, &'static str) {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    units.into_iter().find(|(scale, _)| nanos >= *scale).unwrap_or((1.0, "ns"))
}
