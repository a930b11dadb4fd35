//! A subscriber process: the parent's handle to it, and the child's own code.
//!
//! The child gives its result on standard output, so that the proof does not pass through the
//! network that is being tested.

use std::time::Duration;

use fanwire::Node;
use fanwire::units::format_percent;
use fanwire_bench::RunOptions;
use fanwire_bench::copy::{self, Received};
use fanwire_bench::process::Child;
use serde::{Deserialize, Serialize};

use super::{OPTIONS, settings};
use crate::common::io::{print, say_ready};
use crate::common::{Failure, Outcome, child, json};

/// What a subscriber writes to its parent, as one line of JSON.
#[derive(Serialize, Deserialize)]
pub struct CopyResult {
    pub received: Received,
    pub packets_dropped: u64,
}

pub struct SubscriberProcess(Option<Child>);

impl SubscriberProcess {
    pub fn start(domain: u32, loss: f64) -> Result<SubscriberProcess, Failure> {
        let mut command = child::command()?;
        command.args([
            "demo",
            "--subscriber-in",
            &domain.to_string(),
            "--loss",
            &format_percent(loss),
        ]);
        Ok(SubscriberProcess(Some(Child::start(&mut command)?)))
    }

    /// `None` if the child died or does not answer, in which case it takes no further part.
    pub fn result(&mut self) -> Option<CopyResult> {
        let mut child = self.0.take()?;
        let line = child.read_line(&OPTIONS).ok()??;
        let result = serde_json::from_str(&line).ok()?;
        self.0 = Some(child);
        Some(result)
    }
}

pub fn run(domain: u32, loss: f64) -> Result<Outcome, Failure> {
    child::bind_to_parent()?;
    // The input may be a slow pipe, so only the parent has a timeout.
    let options = RunOptions { timeout: None, ..OPTIONS };
    let node = Node::open(settings(domain).set("inject-loss", format_percent(loss))?)?;

    let received = copy::receive(&node, &options, say_ready)?;
    let packets_dropped = node.counters().datagrams_dropped_by_injection;
    print(&json::line(&CopyResult { received, packets_dropped }))?;

    // The parent has the result of this phase, or the reason why there is none, and reports either.
    let paced = fanwire_bench::recv(&node, &options, || {});
    node.close_within(Duration::ZERO);
    Ok(if paced.is_ok() { Outcome::Done } else { Outcome::Lost })
}
