//! The readings of the protocols' counters in one file.
//!
//! A counter is matched anywhere in a line, so a sentence or a log line that mentions one matches
//! too. Taken as a further reading, a mention would show a false trend.

use std::collections::BTreeSet;

use crate::evidence::{Counter, Evidence};

#[derive(Debug)]
pub(super) struct Reading {
    pub counter: Counter,
    pub value: u64,
    /// The number of the heading that the reading stands under, if any.
    pub section: Option<usize>,
    /// Whether the reading stands among other words, where the tool would not have put it.
    pub is_mention: bool,
}

/// Records the readings in order. A mention is left out if the tool itself printed that value, or
/// if its section has that counter already.
pub(super) fn record(readings: &[Reading], evidence: &mut Evidence) {
    let printed = readings.iter().filter(|reading| !reading.is_mention);
    let values: BTreeSet<_> = printed.clone().map(|it| (it.counter, it.value)).collect();
    let mut sections: BTreeSet<_> = printed.map(|it| (it.counter, it.section)).collect();
    for &Reading { counter, value, section, is_mention } in readings {
        let is_counted = match section {
            _ if !is_mention => true,
            Some(_) => sections.insert((counter, section)),
            None => !values.contains(&(counter, value)),
        };
        if is_counted {
            evidence.count(counter, value);
        }
    }
}
