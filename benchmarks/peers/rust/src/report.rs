//! The figures of the measured phase, as one line of JSON.

use std::time::Duration;

#[derive(Debug, Default)]
pub struct Report {
    pub count: u64,
    pub elapsed: Duration,
    pub lost: u64,
    pub disordered: u64,
    pub damaged: u64,
    pub complete: bool,
    pub latencies: Vec<Duration>,
    pub processor_ns: u64,
}

impl Report {
    pub fn print(mut self) {
        self.latencies.sort_unstable();
        let Self { count, lost, disordered, damaged, complete, latencies, .. } = &self;
        let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|share| {
            let rank = (latencies.len() as f64 * share) as usize;
            latencies.get(rank).map_or(0.0, |it| it.as_secs_f64() * 1e6)
        });
        let rate = *count as f64 / self.elapsed.as_secs_f64().max(1e-9);
        let cpu = self.processor_ns as f64 / 1e3 / (*count).max(1) as f64;
        println!(
            "{{\"count\":{count},\"per_s\":{rate:.1},\"lost\":{lost},\"disordered\":{disordered},\
             \"damaged\":{damaged},\"complete\":{complete},\"p50_us\":{p50:.3},\
             \"p99_us\":{p99:.3},\"p999_us\":{p999:.3},\"cpu_us\":{cpu:.4}}}"
        );
    }
}
