//! Saved output of `netstat`, `nstat`, `ethtool`, `sysctl` and `/proc`, as people paste it.
//!
//! A paste may mix any of them with prompts and logs. So every line is offered to each reader,
//! and one that none of them knows is passed over.

mod ethtool;
mod knobs;
mod named;
mod netstat;
mod tables;
#[cfg(test)]
mod tests;
mod text;

use crate::evidence::Evidence;
use crate::{Check, Setup, judge};

/// The most that is read of one file.
pub const MAX_BYTES: usize = 16 << 20;

/// The remarks that are kept. Later ones are dropped.
const MAX_REMARKS: usize = 10;

/// The most words that may stand before every line.
const MAX_MARGIN: usize = 6;

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("it is empty; save the output again, as with `netstat -s > report.txt 2>&1`")]
    Empty,
    #[error("it is larger than 16 MiB; cut it down to the output of the commands")]
    TooLarge,
    #[error("{0}")]
    Damaged(String),
    #[error(
        "nothing in it was recognised; give the output, in English (LC_ALL=C), of `netstat -s`, \
         `nstat -asz`, `ethtool -c|-g|-a|-k|-S`, `sysctl -a`, or of /proc/net/snmp, netstat, udp, \
         igmp, dev or softnet_stat"
    )]
    Unrecognised,
    #[error(
        "the reports hold too little for any check; add the output of `nstat -asz` or `ethtool -c`"
    )]
    TooLittle,
}

/// Reports from one host. A counter that comes twice is taken as an earlier and a later reading.
#[derive(Debug, Default)]
pub struct Report(Evidence);

impl Report {
    /// Adds a file, and returns remarks on the lines that could not be used.
    pub fn add(&mut self, bytes: &[u8]) -> Result<Vec<String>, ReportError> {
        if bytes.len() > MAX_BYTES {
            return Err(ReportError::TooLarge);
        }
        let text = text::decode(bytes);
        if text.trim().is_empty() {
            return Err(ReportError::Empty);
        }
        let mut margin = Vec::new();
        loop {
            let (recognised, mut remarks) = read_inside(&margin, &text, &mut self.0);
            if recognised {
                return Ok(remarks);
            }
            if let Some(remark) = remarks.pop() {
                return Err(ReportError::Damaged(remark));
            }
            let word = text::next_of_margin(&text, &margin).filter(|_| margin.len() < MAX_MARGIN);
            margin.push(word.ok_or(ReportError::Unrecognised)?);
        }
    }

    /// The checks on which the reports have something to say.
    pub fn judge(&self, setup: &Setup) -> Result<Vec<Check>, ReportError> {
        Some(judge::report(&self.0, setup))
            .filter(|checks| !checks.is_empty())
            .ok_or(ReportError::TooLittle)
    }
}

/// What a reader made of a line.
enum Taken {
    No,
    Yes,
    /// It is of the reader's kind, but cannot be used for this reason.
    Damaged(&'static str),
}

impl From<Option<()>> for Taken {
    fn from(read: Option<()>) -> Self {
        read.map_or(Self::No, |()| Self::Yes)
    }
}

/// Returns whether anything was recognised, and the remarks.
pub(crate) fn read(text: &str, evidence: &mut Evidence) -> (bool, Vec<String>) {
    read_inside(&[], text, evidence)
}

fn read_inside(margin: &[String], text: &str, evidence: &mut Evidence) -> (bool, Vec<String>) {
    let (mut netstat, mut named) = (netstat::Reader::default(), named::Reader::default());
    let (mut tables, mut ethtool) = (tables::Reader::default(), ethtool::Reader::new(evidence));
    let mut knobs = knobs::Reader::default();
    let (mut recognised, mut remarks) = (false, Vec::new());
    for line in text::lines(text, margin) {
        for taken in [
            netstat.read(&line, evidence),
            named.read(&line.text, evidence),
            tables.read(&line.text, evidence),
            ethtool.read(&line.text, evidence),
            knobs.read(&line.text, evidence),
        ] {
            match taken {
                Taken::Yes => recognised = true,
                Taken::Damaged(reason) if remarks.len() < MAX_REMARKS => {
                    remarks.push(format!("line {}: {reason}", line.number));
                }
                _ => {}
            }
        }
    }
    netstat.finish(evidence);
    named.finish(evidence);
    (recognised, remarks)
}
