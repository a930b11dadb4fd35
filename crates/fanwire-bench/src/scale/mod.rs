//! Experiments with hundreds of receivers, on the simulator. They follow section 5 of Ostrowski and
//! Birman, "Implementing High Performance Multicast in a Managed Environment" (2007).
//!
//! Nothing here opens a socket or reads a clock, so a [`ScaleCase`] gives the same [`ScaleResult`]
//! on any machine.

mod case;
mod cluster;
mod experiments;
mod metrics;
mod run;
mod token_rounds;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

pub use case::{Fault, LARGE_BUFFER, MESSAGE_SIZE, STOCK_BUFFER, ScaleCase};
pub use experiments::{Curve, Experiment};
pub use metrics::{Metric, ScaleResult};

use crate::Result;

/// The results so far. Cases run on every core, and each case runs only once.
#[derive(Debug, Default)]
pub struct ResultCache(BTreeMap<ScaleCase, ScaleResult>);

impl ResultCache {
    /// Calls `on_progress` with how many of the new cases are done, and how many there are.
    pub fn measure(
        &mut self,
        curves: &[Curve],
        on_progress: impl Fn(usize, usize) + Sync,
    ) -> Result<()> {
        let points = curves.iter().flat_map(|curve| &curve.points);
        let mut cases: Vec<ScaleCase> = points.map(|&(_, case)| case).collect();
        cases.retain(|case| !self.0.contains_key(case));
        cases.sort_unstable();
        cases.dedup();
        let (taken, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        // The largest cases go first, so that the cores finish together.
        let next = || cases.iter().rev().nth(taken.fetch_add(1, Ordering::Relaxed));
        let run = |&case: &ScaleCase| {
            let result = case.run();
            on_progress(done.fetch_add(1, Ordering::Relaxed) + 1, cases.len());
            Ok((case, result?))
        };
        let work = || std::iter::from_fn(next).map(run).collect::<Result<Vec<_>>>();
        thread::scope(|scope| {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            let workers: Vec<_> = (0..cores.min(cases.len())).map(|_| scope.spawn(work)).collect();
            for worker in workers {
                self.0.extend(worker.join().expect("a case catches its own panics")?);
            }
            Ok(())
        })
    }

    pub fn get(&self, case: &ScaleCase) -> Option<&ScaleResult> {
        self.0.get(case)
    }
}
