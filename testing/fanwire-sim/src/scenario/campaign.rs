//! Runs a range of seeds on every core.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use super::RandomScenario;
use crate::base::totals::Totals;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub seed: u64,
    /// On the simulated clock.
    pub at: Duration,
    pub violation: String,
}

impl Failure {
    pub(crate) fn new(seed: u64, at: Duration, panic: &(dyn Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Self { seed, at, violation: text.unwrap_or("a panic with no message").into() }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, at, violation } = self;
        writeln!(f, "seed {seed} failed at {:.6} s: {violation}", at.as_secs_f64())?;
        write!(f, "  replay it with `scripts/simulate 1 {seed}`; put SIM_TRACE=1 first for a trace")
    }
}

#[derive(Debug, Default)]
pub struct CampaignResult {
    /// The sums over the seeds that passed.
    pub totals: Totals,
    /// In order of seed.
    pub failures: Vec<Failure>,
}

pub fn run_seeds(seeds: Range<u64>, scenario: fn(u64) -> RandomScenario) -> CampaignResult {
    let (next, outcome) = (AtomicU64::new(seeds.start), Mutex::new(CampaignResult::default()));
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed));
    let act_as_application = || {
        while let Some(seed) = take() {
            let result = scenario(seed).run();
            let mut outcome = outcome.lock().expect("a run catches its panics");
            match result {
                Ok(totals) => outcome.totals.merge(&totals),
                Err(failure) => {
                    // Printed at once, as a long campaign may be stopped before its end.
                    println!("{failure}");
                    outcome.failures.push(failure);
                }
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(act_as_application);
        }
    });
    let mut outcome = outcome.into_inner().expect("a run catches its panics");
    outcome.failures.sort_by_key(|failure| failure.seed);
    outcome
}
