//! A subscriber process, from outside and from inside.
//!
//! It gives its account on standard output, so that the proof does not pass through the network
//! that is being tested.

use std::time::Duration;

use fanwire::Node;
use fanwire_bench::Options;
use fanwire_bench::copy::{self, Received};
use fanwire_bench::process::Child;
use serde_json::json;

use super::{OPTIONS, percent, settings};
use crate::commands::bench::failure;
use crate::common::child;
use crate::common::io::stderr::say_ready;
use crate::common::outcome::{Failure, Outcome};
use crate::common::text::format::Report;

pub struct CopyResult {
    pub received: Received,
    pub packets_dropped: u64,
}

pub struct SubscriberProcess(Option<Child>);

impl SubscriberProcess {
    pub fn start(domain: u32, loss: f64) -> Result<SubscriberProcess, Failure> {
        let mut command = child::command()?;
        command.args(["demo", "--subscriber-in", &domain.to_string(), "--loss", &percent(loss)]);
        Ok(SubscriberProcess(Some(Child::start(&mut command).map_err(failure)?)))
    }

    /// `None` if it died or does not answer, in which case it takes no further part.
    pub fn result(&mut self) -> Option<CopyResult> {
        let mut child = self.0.take()?;
        let line = child.read_line(&OPTIONS).ok()??;
        let mut fields: serde_json::Value = serde_json::from_str(&line).ok()?;
        let received = serde_json::from_value(fields.get_mut("received")?.take()).ok()?;
        let packets_dropped = fields.get("packets_dropped")?.as_u64()?;
        self.0 = Some(child);
        Some(CopyResult { received, packets_dropped })
    }
}

pub fn run(domain: u32, loss: f64) -> Result<Outcome, Failure> {
    child::bind_to_parent()?;
    // The input may be a slow pipe, and it is the parent that gives up.
    let options = Options { timeout: None, ..OPTIONS };
    let node = Node::open(settings(domain).set("inject-loss", percent(loss))?)?;

    let received = copy::receive(&node, &options, say_ready).map_err(failure)?;
    let packets_dropped = node.counters().datagrams_dropped_by_injection;
    let mut result = Report::default();
    result.fields(json!({ "received": received, "packets_dropped": packets_dropped }));
    result.print(true)?;

    // The parent has the figures of this phase, or the reason why not, and reports either.
    let paced = fanwire_bench::recv(&node, &options, || {});
    node.close_within(Duration::ZERO);
    Ok(if paced.is_ok() { Outcome::Done } else { Outcome::Lost })
}
