//! Takes samples at a steady pace, and remembers enough of them for rates.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fanwire::{Node, NodeId, NodeInfo};

use super::detect;
use super::sample::Sample;
use crate::common::node::Hints;

const LISTEN: Duration = Duration::from_millis(150);

/// A node that is paused or cut off holds each sample up for this long.
const ANSWER_TIMEOUT: Duration = Duration::from_millis(400);

pub struct Sampler {
    node: Arc<Node>,
    hints: Hints,
    has_seeds: bool,
    interval: Duration,
    topics: usize,
    /// The latest samples, oldest first, and how many of them to keep.
    history: VecDeque<BTreeMap<NodeId, NodeInfo>>,
    depth: usize,
    last: Option<Instant>,
}

impl Sampler {
    /// Rates reach back as far as `window`, and at least to the sample before.
    pub fn new(
        node: Arc<Node>,
        hints: Hints,
        has_seeds: bool,
        interval: Duration,
        window: Duration,
        topics: usize,
    ) -> Self {
        let depth = (window.div_duration_f64(interval) as usize).max(1);
        Self {
            node,
            hints,
            has_seeds,
            interval,
            topics,
            history: VecDeque::new(),
            depth,
            last: None,
        }
    }

    /// Waits until a sample is due, and takes it. The first sample has no rates.
    pub fn next(&mut self) -> fanwire::Result<Sample> {
        match self.last {
            None => self.node.discover(LISTEN)?,
            Some(last) => std::thread::sleep(self.interval.saturating_sub(last.elapsed())),
        }
        self.last = Some(Instant::now());
        let heard = self.node.sample(self.topics, ANSWER_TIMEOUT)?;
        let earlier = |id| {
            let mut samples = self.history.iter().filter_map(|taken| taken.get(&id));
            samples.find(|info| info.statistics.is_some())
        };
        let mut sample =
            Sample::new(self.hints.domain, self.node.interface().to_string(), &heard, earlier);
        sample.problems = detect::problems(&sample, self.has_seeds);
        sample.why_empty = sample
            .nodes
            .is_empty()
            .then(|| format!("no nodes were found ({})", self.hints.why_alone(&self.node, &heard)));
        self.history.push_back(heard.into_iter().map(|info| (info.id, info)).collect());
        self.history.drain(..self.history.len().saturating_sub(self.depth));
        Ok(sample)
    }
}
