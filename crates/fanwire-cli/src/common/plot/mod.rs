//! Line plots in SVG: percentiles, latency or rate over time, and sweeps.

mod axis;
mod file;
pub(crate) mod log_steps;

use std::error::Error;

use fanwire_bench::Distribution;
use plotters::prelude::*;

use axis::Axis;
pub use file::PlotFile;

const WIDTH: u32 = 900;
const CHART_HEIGHT: u32 = 500;
const LEGEND_COLUMNS: usize = 3;
const LEGEND_ROW_HEIGHT: usize = 22;
const FONT: &str = "sans-serif";
/// Okabe and Ito's palette, which stays distinct to colour-blind readers, and four of Tol's.
const COLOURS: [RGBColor; 11] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
    RGBColor(136, 34, 85),
    RGBColor(153, 153, 51),
    RGBColor(51, 34, 136),
    RGBColor(150, 150, 150),
];

/// One line of a plot. The legend has room for about 32 characters of its name.
#[derive(Clone, Debug)]
pub struct Series {
    pub name: String,
    pub points: Vec<(f64, f64)>,
}

#[derive(Debug)]
pub struct Plot {
    title: String,
    x: Axis,
    y: Axis,
    series: Vec<Series>,
}

impl Plot {
    /// Latency against percentile, with the tail stretched. Each line ends where its samples do.
    pub fn percentiles<'a>(
        title: &str,
        y_title: &str,
        distributions: impl IntoIterator<Item = (String, &'a Distribution)>,
    ) -> Plot {
        let line = |(name, distribution)| Series { name, points: percentile_points(distribution) };
        let series: Vec<_> = distributions.into_iter().map(line).collect();
        let (x, y) = (Axis::percentile(xs(&series)), Axis::latency(y_title, ys(&series)));
        Plot { title: title.into(), x, y, series }
    }

    /// The points are seconds and nanoseconds.
    pub fn latency_over_time(title: &str, y_title: &str, series: Vec<Series>) -> Plot {
        let (x, y) = (Axis::seconds(xs(&series)), Axis::latency(y_title, ys(&series)));
        Plot { title: title.into(), x, y, series }
    }

    /// The points are seconds and a count for each second.
    pub fn rate_over_time(title: &str, y_title: &str, series: Vec<Series>) -> Plot {
        let (x, y) = (Axis::seconds(xs(&series)), Axis::rate(y_title, ys(&series)));
        Plot { title: title.into(), x, y, series }
    }

    /// A figure against a quantity that was swept over decades.
    pub fn sweep(title: &str, x_title: &str, y_title: &str, series: Vec<Series>) -> Plot {
        let x = Axis::decades(x_title, xs(&series));
        let (low, high) = ys(&series).fold((f64::MAX, 0.0), |(l, h), y| (y.min(l), y.max(h)));
        let is_wide = low > 0.0 && high > 30.0 * low;
        let y = if is_wide {
            Axis::decades(y_title, ys(&series))
        } else {
            Axis::rate(y_title, ys(&series))
        };
        Plot { title: title.into(), x, y, series }
    }

    fn svg(&self) -> Result<String, Box<dyn Error>> {
        let mut svg = String::new();
        let legend_height = self.series.len().div_ceil(LEGEND_COLUMNS) * LEGEND_ROW_HEIGHT + 10;
        let size = (WIDTH, CHART_HEIGHT + legend_height as u32);
        self.draw(&SVGBackend::with_string(&mut svg, size).into_drawing_area())?;
        Ok(svg)
    }

    fn draw(
        &self,
        page: &DrawingArea<SVGBackend<'_>, plotters::coord::Shift>,
    ) -> Result<(), Box<dyn Error>> {
        page.fill(&WHITE)?;
        let (above, legend) = page.split_vertically(CHART_HEIGHT);
        let mut chart = ChartBuilder::on(&above)
            .caption(&self.title, (FONT, 22))
            .margin(12)
            .margin_right(48)
            .x_label_area_size(48)
            .y_label_area_size(100)
            .build_cartesian_2d(self.x.clone(), self.y.clone())?;
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(BLACK.mix(0.12))
            .label_style((FONT, 16))
            .x_desc(&self.x.title)
            .y_desc(&self.y.title)
            .x_label_formatter(&|&x| (self.x.label)(x))
            .y_label_formatter(&|&y| (self.y.label)(y))
            .draw()?;
        for (index, (series, colour)) in self.series.iter().zip(COLOURS.iter().cycle()).enumerate()
        {
            let stroke = colour.stroke_width(2);
            // A lone point makes no line.
            let dot = if series.points.len() == 1 { 3 } else { 0 };
            let line = LineSeries::new(series.points.iter().copied(), stroke);
            chart.draw_series(line.point_size(dot))?;
            let x = (112 + index % LEGEND_COLUMNS * 260) as i32;
            let y = (index / LEGEND_COLUMNS * LEGEND_ROW_HEIGHT) as i32;
            legend.draw(&PathElement::new([(x, y + 8), (x + 22, y + 8)], stroke))?;
            legend.draw(&Text::new(series.name.as_str(), (x + 28, y + 2), (FONT, 16)))?;
        }
        Ok(page.present()?)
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
        svg.lines().any(|line| line == text)
    }

    #[test]
    fn a_percentile_line_steps_up_where_the_tail_begins() {
        let distribution = Distribution::from(vec![(200, 990), (5000, 9), (80_000, 1)]);
        let points = percentile_points(&distribution);
        let expected = [(1, 200), (90, 200), (100, 5000), (500, 5000), (1000, 80_000)];
        assert!(points.iter().map(|&(x, y)| (x as u64, y as u64)).eq(expected), "{points:?}");

        let lines = ["a<b", "other"].map(|name| (name.to_owned(), &distribution));
        let svg = Plot::percentiles("Title", "round trip", lines).svg().unwrap();
        for text in ["Title", "a&lt;b", "other", "50%", "99.9%", "200 ns", "100 µs"] {
            assert!(has_text(&svg, text), "{text} in {svg}");
        }
    }

    #[test]
    fn plots_over_time_have_round_ticks_and_survive_having_nothing_to_show() {
        let line = |points: &[_]| vec![Series { name: "a".into(), points: points.to_vec() }];
        let svg = Plot::rate_over_time("", "", line(&[(0.1, 3e6), (1.9, 4.2e6)])).svg().unwrap();
        assert!(["0", "0.6", "2", "4.50 M"].iter().all(|text| has_text(&svg, text)), "{svg}");
        for points in [&[][..], &[(0.0, 0.0)], &[(1.0, f64::NAN)]] {
            for plot in [Plot::rate_over_time, Plot::latency_over_time] {
                assert!(plot("", "", line(points)).svg().unwrap().trim_end().ends_with("</svg>"));
            }
        }
    }
}
