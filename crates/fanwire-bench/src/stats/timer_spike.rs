//! Spots a timer in a distribution. Work takes a time that varies and is not a round number; a
//! timer's period is round and hardly varies.

use crate::Distribution;

/// The periods that people choose, and those of round frequencies (125 µs is 8 kHz).
const ROUND_HUNDREDTHS: [u64; 6] = [100, 125, 200, 250, 400, 500];
/// From 10 µs to 5 s. Nothing shorter is set by a timer.
const DECADES_NS: [u64; 6] = [10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];
/// Below this a quiet network stack is itself steady to a percent or two, so a peak must be
/// thinner.
const STEADY_WORK_NS: u64 = 50_000;
/// A peak's shoulders reach this many times as far from its centre as the peak does.
const SHOULDER_REACH: u64 = 5;
/// A spike holds this many times the samples of its shoulders.
const CONTRAST: u64 = 4;
const LEAST_SAMPLES: u64 = 100;
const LEAST_SHARE: f64 = 0.1;

/// A very thin peak at a round period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TimerSpike {
    pub at_ns: u64,
    /// How far from the period the spike's samples lie, at most.
    pub within_ns: u64,
    /// The spike's share of all samples, from 0 to 1.
    pub share: f64,
}

impl TimerSpike {
    /// The tallest spike, if there is any.
    pub fn find(distribution: &Distribution) -> Option<TimerSpike> {
        let periods =
            DECADES_NS.iter().flat_map(|decade| ROUND_HUNDREDTHS.map(|part| decade / 100 * part));
        let positions =
            periods.flat_map(|period| places_near(period).map(move |place| (period, place)));
        let spikes =
            positions.filter_map(|(period, place)| TimerSpike::at(period, place, distribution));
        // Of equal spikes, the first is the nearest to its period.
        spikes.min_by(|a, b| b.share.total_cmp(&a.share))
    }

    fn at(
        at_ns: u64,
        (centre, reach): (u64, u64),
        distribution: &Distribution,
    ) -> Option<TimerSpike> {
        let near = |reach| distribution.samples_within(centre - reach..=centre + reach);
        let peak = near(reach);
        let shoulders = near(reach * SHOULDER_REACH) - peak;
        let share = peak as f64 / distribution.samples() as f64;
        (peak >= LEAST_SAMPLES && share >= LEAST_SHARE && peak / CONTRAST >= shoulders)
            .then_some(TimerSpike { at_ns, within_ns: centre - at_ns + reach, share })
    }
}

/// The places where a timer of this period could put its peak, each as a centre and how far the
/// peak reaches from it. Work after the timer fires moves the peak up a little, and such a peak
/// must be thinner.
fn places_near(period: u64) -> impl Iterator<Item = (u64, u64)> {
    let percent = period / 100;
    let (reach, latest) = if period < STEADY_WORK_NS { (percent / 4, 0) } else { (2 * percent, 5) };
    let later = (2..=latest).map(move |late| (period + late * percent, percent));
    [(period, reach)].into_iter().chain(later)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Recorder;

    /// The spike in a sum of bell curves. Each curve is a centre, a standard deviation as a share
    /// of the centre, and a rough count of samples.
    fn spike_in(bells: &[(f64, f64, f64)]) -> Option<u64> {
        let mut recorder = Recorder::new();
        for (centre, spread, samples) in bells {
            for sigmas in (-40..=40).map(|step| f64::from(step) / 10.0) {
                let count = samples * 0.04 * (-sigmas * sigmas / 2.0).exp();
                let time = (centre * (1.0 + spread * sigmas)) as u64;
                (0..count.round() as u64).for_each(|_| recorder.record(time));
            }
        }
        TimerSpike::find(&recorder.distribution()).map(|needle| needle.at_ns)
    }

    #[test]
    fn a_thin_peak_at_a_round_figure_is_found() {
        assert_eq!(spike_in(&[(100_400.0, 0.005, 1e4)]), Some(100_000));
        assert_eq!(spike_in(&[(124_000.0, 0.003, 1e4)]), Some(125_000));
        assert_eq!(spike_in(&[(50_000.0, 0.01, 1e4)]), Some(50_000));
        assert_eq!(spike_in(&[(4_170_000.0, 0.005, 240.0)]), Some(4_000_000));
        assert_eq!(spike_in(&[(20_000.0, 0.0005, 1e4)]), Some(20_000));
    }

    #[test]
    fn it_is_found_beside_a_larger_hump_and_the_taller_of_two_is_named() {
        assert_eq!(spike_in(&[(23_000.0, 0.1, 8e3), (4.01e7, 0.002, 2e3)]), Some(40_000_000));
        assert_eq!(spike_in(&[(1e5, 0.002, 3e3), (2e5, 0.002, 7e3)]), Some(200_000));
    }

    #[test]
    fn steady_work_is_no_timer_even_at_a_round_figure() {
        for centre in [200.0, 250.0, 300.0, 1000.0] {
            assert_eq!(spike_in(&[(centre, 0.0, 1e4)]), None, "{centre}");
        }
        for spread in [0.005, 0.01, 0.02, 0.05] {
            assert_eq!(spike_in(&[(20_000.0, spread, 1e4)]), None, "{spread}");
        }
    }

    #[test]
    fn a_peak_that_is_wide_odd_slight_or_barely_sampled_is_not_one() {
        assert_eq!(spike_in(&[(100_000.0, 0.03, 1e4)]), None);
        assert_eq!(spike_in(&[(104_000.0, 0.015, 1e4)]), None);
        assert_eq!(spike_in(&[(87_000.0, 0.002, 1e4)]), None);
        assert_eq!(spike_in(&[(23_000.0, 0.1, 1e4), (1e6, 0.002, 300.0)]), None);
        assert_eq!(spike_in(&[(100_000.0, 0.002, 50.0)]), None);
        assert_eq!(spike_in(&[]), None);
    }
}
