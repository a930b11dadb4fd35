//! Round numbers at even steps of a logarithmic scale, for buckets and for axes.

/// The steps of one decade, in tenths.
#[derive(Clone, Copy, Debug)]
pub struct LogSteps(&'static [u64]);

impl LogSteps {
    pub const FINEST: LogSteps = LogSteps(&[
        10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82,
        91,
    ]);
    const COARSER: [LogSteps; 4] = [
        LogSteps(&[10, 12, 15, 20, 25, 30, 40, 50, 60, 80]),
        LogSteps(&[10, 15, 20, 30, 50, 70]),
        LogSteps(&[10, 20, 50]),
        LogSteps(&[10]),
    ];

    /// The edges from the last at or below `low` to the first above `high`.
    pub fn edges(self, low: u64, high: u64) -> Vec<u64> {
        let decades = (0..=u64::MAX.ilog10()).map(|power| 10_u128.pow(power));
        let edges = decades.flat_map(|decade| {
            let edge = move |&tenths| decade * u128::from(tenths) / 10;
            self.0.iter().map(edge).map_while(|edge| u64::try_from(edge).ok())
        });
        let mut all: Vec<_> = [0].into_iter().chain(edges).chain([u64::MAX]).collect();
        all.dedup();
        let last = all.partition_point(|&edge| edge <= high).min(all.len() - 1);
        let first = all[..last].partition_point(|&edge| edge <= low) - 1;
        all[first..=last].to_vec()
    }

    /// The edges of the finest scale that covers the span in `most` steps, or else of the coarsest.
    pub fn fit(low: u64, high: u64, most: usize) -> Vec<u64> {
        LogSteps::COARSER.iter().fold(LogSteps::FINEST.edges(low, high), |edges, coarser| {
            if edges.len() <= most + 1 { edges } else { coarser.edges(low, high) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wider_span_gets_coarser_steps() {
        assert_eq!(LogSteps::fit(200, 250, 4), [200, 220, 240, 270]);
        assert_eq!(LogSteps::fit(210, 4000, 4), [200, 500, 1000, 2000, 5000]);
        assert_eq!(LogSteps::fit(0, 0, 4), [0, 1]);
        assert_eq!(LogSteps::fit(u64::MAX, u64::MAX, 4).last(), Some(&u64::MAX));
    }
}
