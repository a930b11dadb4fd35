//! The axes of a plot, with their ticks at round numbers.

use super::log_steps::LogSteps;
use crate::common::text::{decimal, grouped, nanoseconds, rate};

const MOST_STEPS: usize = 10;

/// An axis runs from its first tick to its last.
#[derive(Clone, Debug)]
pub struct Axis {
    pub title: String,
    label: fn(f64) -> String,
    ticks: Vec<f64>,
    logarithmic: bool,
}

impl Axis {
    /// Nanoseconds, on a logarithmic scale.
    pub fn latency(title: &str, values: impl Iterator<Item = f64>) -> Axis {
        let (low, high) = values.fold((u64::MAX, 1), |(low, high), value| {
            (low.min(value as u64).max(1), high.max(value as u64))
        });
        let edges = LogSteps::fit(low.min(high), high, MOST_STEPS);
        Axis {
            title: title.into(),
            label: |time| nanoseconds(time as u64),
            ticks: edges.into_iter().map(|edge| edge as f64).collect(),
            logarithmic: true,
        }
    }

    pub fn rate(title: &str, values: impl Iterator<Item = f64>) -> Axis {
        Axis::from_zero(title, values, |value| if value == 0.0 { "0".into() } else { rate(value) })
    }

    /// Time from zero, in the unit that `title` names.
    pub fn time(title: &str, values: impl Iterator<Item = f64>) -> Axis {
        Axis::from_zero(title, values, decimal)
    }

    /// Whole numbers from zero.
    pub fn count(title: &str, highest: u64) -> Axis {
        let mut axis = Axis::from_zero(title, [highest as f64].into_iter(), |n| grouped(n as u64));
        axis.ticks.retain(|tick| tick.fract() == 0.0);
        axis
    }

    /// Positive values, on a logarithmic scale.
    pub fn decades(title: &str, values: impl Iterator<Item = f64>) -> Axis {
        let exponents = values.map(f64::log10).filter(|exponent| exponent.is_finite());
        let range = exponents.map(|e| (e, e)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = range.unwrap_or_default();
        let digits: &[f64] = if high - low > 3.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let all: Vec<_> = (low.floor() as i32..=high.floor() as i32 + 1)
            .flat_map(|exponent| digits.iter().map(move |digit| digit * 10_f64.powi(exponent)))
            .collect();
        let first = all.partition_point(|tick| tick.log10() <= low + 1e-9) - 1;
        let last = all.partition_point(|tick| tick.log10() < high - 1e-9).max(first + 1);
        let label = |value: f64| {
            if value < 100.0 { decimal(value) } else { rate(value) }
        };
        Axis { title: title.into(), label, ticks: all[first..=last].to_vec(), logarithmic: true }
    }

    /// A value of N is the percentile that one sample in N exceeds.
    pub fn percentile(values: impl Iterator<Item = f64>) -> Axis {
        let decades = values.fold(10.0, f64::max).log10().ceil() as i32;
        let label = |one_in: f64| {
            let decimals = (one_in.log10().round() as usize).saturating_sub(2);
            format!("{:.decimals$}%", 100.0 - 100.0 / one_in)
        };
        let tail = (1..=decades).map(|decade| 10_f64.powi(decade));
        let ticks = [1.0, 2.0].into_iter().chain(tail).collect();
        Axis { title: "percentile".into(), label, ticks, logarithmic: true }
    }

    /// Each tick's value and label.
    pub fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        self.ticks.iter().map(|&tick| (tick, (self.label)(tick)))
    }

    /// The pixel of `value`, on an axis that is drawn between the pixels `from` and `to`.
    pub fn position(&self, value: f64, from: i32, to: i32) -> i32 {
        let scale = |value: f64| if self.logarithmic { value.ln() } else { value };
        let (start, end) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        let share = (scale(value.clamp(start, end)) - scale(start)) / (scale(end) - scale(start));
        from + (share * f64::from(to - from)).round() as i32
    }

    fn from_zero(title: &str, values: impl Iterator<Item = f64>, label: fn(f64) -> String) -> Axis {
        let high = values.filter(|value| value.is_normal()).reduce(f64::max).unwrap_or(1.0).abs();
        let least_step = high / MOST_STEPS as f64;
        let decade = 10_f64.powf(least_step.log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|digit| digit * decade);
        let step = steps.into_iter().find(|&step| step >= least_step).unwrap_or(10.0 * decade);
        // A run ends a moment after its round duration, which is not worth another step.
        let last = (high / step - 0.02).ceil() as u32;
        let ticks = (0..=last).map(|tick| f64::from(tick) * step).collect();
        Axis { title: title.into(), label, ticks, logarithmic: false }
    }
}
