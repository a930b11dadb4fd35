//! Line plots: percentiles, latency or rate over time, and sweeps.

use fanwire_bench::Distribution;

use super::area::PlotArea;
use super::axis::Axis;
use super::svg::{Anchor, Svg};

const WIDTH: i32 = 900;
const CHART_HEIGHT: i32 = 500;
const LEGEND_COLUMNS: usize = 3;
const LEGEND_COLUMN_WIDTH: usize = 260;
const LEGEND_ROW_HEIGHT: usize = 22;
const LEFT: i32 = 112;
/// Okabe and Ito's palette, which stays distinct to colour-blind readers, and four of Tol's.
const COLOURS: [&str; 11] = [
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255",
    "#999933", "#332288", "#969696",
];

/// One line of a plot. The legend has room for about 32 characters of its name.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

#[derive(Debug)]
pub struct LinePlot {
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
}

impl LinePlot {
    /// Latency against percentile, with the tail stretched. Each line ends where its samples do.
    pub fn percentiles<'a>(
        title: &str,
        y_title: &str,
        distributions: impl IntoIterator<Item = (String, &'a Distribution)>,
    ) -> LinePlot {
        let line = |(name, distribution)| Series { name, points: percentile_points(distribution) };
        let series: Vec<_> = distributions.into_iter().map(line).collect();
        let (x, y) = (Axis::percentile(xs(&series)), Axis::latency(y_title, ys(&series)));
        LinePlot { title: title.into(), x, y, series }
    }

    /// The points are seconds and nanoseconds.
    pub fn latency_over_time(title: &str, y_title: &str, series: Vec<Series>) -> LinePlot {
        let (x, y) = (Axis::time("seconds", xs(&series)), Axis::latency(y_title, ys(&series)));
        LinePlot { title: title.into(), x, y, series }
    }

    /// The points are seconds and a count for each second.
    pub fn rate_over_time(title: &str, y_title: &str, series: Vec<Series>) -> LinePlot {
        let (x, y) = (Axis::time("seconds", xs(&series)), Axis::rate(y_title, ys(&series)));
        LinePlot { title: title.into(), x, y, series }
    }

    /// A measurement against a quantity that was swept over decades.
    pub fn sweep(title: &str, x_title: &str, y_title: &str, series: Vec<Series>) -> LinePlot {
        let x = Axis::decades(x_title, xs(&series));
        let (low, high) = ys(&series).fold((f64::MAX, 0.0), |(l, h), y| (y.min(l), y.max(h)));
        let is_wide = low > 0.0 && high > 30.0 * low;
        let y = if is_wide {
            Axis::decades(y_title, ys(&series))
        } else {
            Axis::rate(y_title, ys(&series))
        };
        LinePlot { title: title.into(), x, y, series }
    }

    pub fn svg(&self) -> String {
        let legend_height = self.series.len().div_ceil(LEGEND_COLUMNS) * LEGEND_ROW_HEIGHT + 10;
        let mut svg = Svg::new(WIDTH, CHART_HEIGHT + legend_height as i32);
        svg.text((WIDTH / 2, 22), Anchor::Middle, 18, &self.title);
        let (top_left, bottom_right) = ((LEFT, 40), (WIDTH - 48, CHART_HEIGHT - 60));
        let area = PlotArea { x: &self.x, y: &self.y, top_left, bottom_right };
        area.draw(&mut svg);
        for (index, series) in self.series.iter().enumerate() {
            let colour = COLOURS[index % COLOURS.len()];
            let points: Vec<_> = series.points.iter().map(|&point| area.point(point)).collect();
            match points[..] {
                [only] => svg.dot(only, colour),
                _ => svg.polyline(&points, colour, 2),
            }
            let x = LEFT + (index % LEGEND_COLUMNS * LEGEND_COLUMN_WIDTH) as i32;
            let y = CHART_HEIGHT + 8 + (index / LEGEND_COLUMNS * LEGEND_ROW_HEIGHT) as i32;
            svg.polyline(&[(x, y), (x + 22, y)], colour, 2);
            svg.text((x + 28, y), Anchor::Start, 13, &series.name);
        }
        svg.finish()
    }
}

fn xs(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|series| &series.points).map(|&(x, _)| x)
}

fn ys(series: &[Series]) -> impl Iterator<Item = f64> {
    series.iter().flat_map(|series| &series.points).map(|&(_, y)| y)
}

/// Each time, from where it begins to where it ends on the axis of [`Axis::percentile`].
fn percentile_points(distribution: &Distribution) -> Vec<(f64, f64)> {
    /// Points nearer than this ratio on both axes would share a pixel.
    const APART: f64 = 1.01;
    let samples = distribution.samples() as f64;
    let mut remaining = samples;
    let mut points: Vec<(f64, f64)> = Vec::new();
    for &(time, count) in distribution.counts() {
        let time = time as f64;
        let ends = [remaining, remaining - count as f64 + 1.0].map(|left| samples / left.max(1.0));
        for one_in in ends {
            if points.last().is_none_or(|&(x, y)| one_in > x * APART || time > y * APART) {
                points.push((one_in, time));
            }
        }
        remaining -= count as f64;
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    fn has_text(svg: &str, text: &str) -> bool {
        svg.contains(&format!(">{text}</text>"))
    }

    #[test]
    fn a_percentile_line_steps_up_where_the_tail_begins() {
        let distribution = Distribution::from(vec![(200, 990), (5000, 9), (80_000, 1)]);
        let points = percentile_points(&distribution);
        let expected = [(1, 200), (90, 200), (100, 5000), (500, 5000), (1000, 80_000)];
        assert!(points.iter().map(|&(x, y)| (x as u64, y as u64)).eq(expected), "{points:?}");

        let lines = ["a<b", "other"].map(|name| (name.to_owned(), &distribution));
        let svg = LinePlot::percentiles("Title", "round trip", lines).svg();
        for text in ["Title", "a&lt;b", "other", "50%", "99.9%", "200 ns", "100 µs"] {
            assert!(has_text(&svg, text), "{text} in {svg}");
        }
    }

    #[test]
    fn plots_over_time_have_round_ticks_and_survive_having_nothing_to_show() {
        let line = |points: &[_]| vec![Series { name: "a".into(), points: points.to_vec() }];
        let svg = LinePlot::rate_over_time("", "", line(&[(0.1, 3e6), (1.9, 4.2e6)])).svg();
        assert!(["0", "0.6", "2", "4.50 M"].iter().all(|text| has_text(&svg, text)), "{svg}");
        for points in [&[][..], &[(0.0, 0.0)], &[(1.0, f64::NAN)]] {
            for plot in [LinePlot::rate_over_time, LinePlot::latency_over_time] {
                assert!(plot("", "", line(points)).svg().trim_end().ends_with("</svg>"));
            }
        }
    }
}
