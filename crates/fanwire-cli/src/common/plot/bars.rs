//! Bar plots of packets in each interval, one panel above another.

use super::area::PlotArea;
use super::axis::Axis;
use super::svg::{Anchor, Svg};
use crate::common::text::{decimal, time_unit};

const WIDTH: i32 = 960;
const PANEL_HEIGHT: i32 = 300;
const LEFT: i32 = 104;
const KEY_WIDTH: i32 = 370;
const MAX_TITLE: usize = 90;

/// Orange and blue, which most colour-blind readers can tell apart.
const COLOURS: [&str; 2] = ["#E67800", "#005AB5"];
const OPACITY: f64 = 0.6;

/// The packets of one flow. The bars of its two directions overlap.
#[derive(Debug)]
pub struct BarPanel {
    pub title: String,
    /// The names of the one or two directions.
    pub directions: Vec<String>,
    pub interval_ns: u64,
    /// For each interval, the packets in each direction.
    pub bars: Vec<[u64; 2]>,
}

pub fn bar_plot(panels: &[BarPanel]) -> String {
    let mut svg = Svg::new(WIDTH, PANEL_HEIGHT * panels.len() as i32);
    for (index, panel) in (0..).zip(panels) {
        panel.draw_heading(&mut svg, index * PANEL_HEIGHT);
        panel.draw_bars(&mut svg, index * PANEL_HEIGHT);
    }
    svg.finish()
}

impl BarPanel {
    fn draw_heading(&self, svg: &mut Svg, top: i32) {
        let mut title: String = self.title.chars().take(MAX_TITLE).collect();
        title.extend(self.title.chars().nth(MAX_TITLE).map(|_| '…'));
        svg.text((LEFT, top + 22), Anchor::Start, 15, &title);
        let mut draw_key = |index: usize, colours: &[&str], label: &str| {
            let left = LEFT + index as i32 * KEY_WIDTH;
            for colour in colours {
                svg.rectangle((left, top + 42), (left + 12, top + 54), colour, OPACITY);
            }
            svg.text((left + 18, top + 48), Anchor::Start, 12, label);
        };
        for (index, name) in self.directions.iter().enumerate() {
            let total: u64 = self.bars.iter().map(|bar| bar[index]).sum();
            draw_key(index, &COLOURS[index..=index], &format!("{name} ({total})"));
        }
        if self.directions.len() > 1 {
            draw_key(2, &COLOURS, "overlap");
        }
    }

    fn draw_bars(&self, svg: &mut Svg, top: i32) {
        let interval = self.interval_ns as f64;
        let span = interval * self.bars.len().max(1) as f64;
        let (scale, unit) = time_unit(span / 2.0);
        let x = Axis::time(&format!("{unit} from its first packet"), [span / scale].into_iter());
        let (interval_scale, unit) = time_unit(interval);
        let highest = self.bars.iter().flatten().max().copied().unwrap_or(0);
        let title = format!("packets in {} {unit}", decimal(interval / interval_scale));
        let y = Axis::count(&title, highest + 1);
        let (top_left, bottom_right) = ((LEFT, top + 66), (WIDTH - 28, top + PANEL_HEIGHT - 50));
        let area = PlotArea { x: &x, y: &y, top_left, bottom_right };
        area.draw(svg);

        let start_of = |index: usize| index as f64 * interval / scale;
        for (direction, colour) in COLOURS.iter().enumerate() {
            let counts = self.bars.iter().map(|bar| bar[direction]).enumerate();
            for (index, count) in counts.filter(|(_, count)| *count > 0) {
                let (left, top) = area.point((start_of(index), count as f64));
                let (right, bottom) = area.point((start_of(index + 1), 0.0));
                // A bar never shrinks to nothing, or a lone heartbeat would look like silence.
                let (top, right) = (top.min(bottom - 2), right.max(left + 1));
                svg.rectangle((left, top), (right, bottom), colour, OPACITY);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_flow_gets_a_bar_for_each_count_and_no_markup_from_its_title(
            title: String,
            interval_ns in prop_oneof![1..1000_u64, 1..u64::MAX],
            bars in prop::collection::vec([0..3_u64, 0..1 << 40], 0..50),
        ) {
            let counts = bars.iter().flatten().filter(|count| **count > 0).count();
            let title = format!("<rect>{title}");
            let svg = bar_plot(&[BarPanel { title, directions: Vec::new(), interval_ns, bars }]);
            // The page is a rectangle too.
            prop_assert_eq!(svg.matches("<rect").count(), 1 + counts);
            prop_assert!(!svg.contains("=\"-") && !svg.contains("NaN"));
        }
    }
}
