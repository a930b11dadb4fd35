//! Saved output of `netstat`, `nstat`, `ethtool`, `sysctl` and `/proc`, as people paste it.
//!
//! A paste may mix any of them with prompts and logs. So every line is offered to each reader, and
//! a line that no reader knows is passed over. A reader finds its items anywhere in a line, so
//! margins, quotation marks and annotations make no difference. The readers only fill in the
//! evidence; the module `rules` makes the checks.

mod ethtool;
mod netstat;
mod proc_tables;
mod readings;
mod snmp;
#[cfg(test)]
mod tests;
mod text;
mod tunables;

use crate::evidence::Evidence;
use crate::{Check, Setup, rules};

/// The most that is read of one file.
pub const MAX_BYTES: usize = 16 << 20;

/// The most remarks that are kept. Later remarks are dropped.
const MAX_REMARKS: usize = 10;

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
pub struct HostReport(Evidence);

impl HostReport {
    /// Adds a file, and returns remarks on the lines that could not be used.
    pub fn add(&mut self, bytes: &[u8]) -> Result<Vec<String>, ReportError> {
        if bytes.len() > MAX_BYTES {
            return Err(ReportError::TooLarge);
        }
        let text = text::decode(bytes);
        if text.trim().is_empty() {
            return Err(ReportError::Empty);
        }
        match read(&text, &mut self.0) {
            (true, remarks) => Ok(remarks),
            (false, mut remarks) => {
                Err(remarks.pop().map_or(ReportError::Unrecognised, ReportError::Damaged))
            }
        }
    }

    /// The checks on which the reports have something to say.
    pub fn evaluate(&self, setup: &Setup) -> Result<Vec<Check>, ReportError> {
        Some(rules::report(&self.0, setup))
            .filter(|checks| !checks.is_empty())
            .ok_or(ReportError::TooLittle)
    }
}

/// What a reader made of a line.
enum ParsedLine {
    No,
    Yes,
    /// The line is of the reader's kind, but cannot be used for this reason.
    Damaged(&'static str),
}

const NOT_A_COUNT: ParsedLine = ParsedLine::Damaged(
    "this count is not a whole number in plain digits, and was left out; \
     give the output as the tool printed it",
);

impl From<Option<()>> for ParsedLine {
    fn from(read: Option<()>) -> Self {
        read.map_or(Self::No, |()| Self::Yes)
    }
}

/// Returns whether anything was recognised, and the remarks.
pub(crate) fn read(text: &str, evidence: &mut Evidence) -> (bool, Vec<String>) {
    let (mut netstat, mut snmp) = (netstat::NetstatParser::default(), snmp::SnmpParser::default());
    let (mut tables, mut ethtool) =
        (proc_tables::ProcTableParser::default(), ethtool::EthtoolParser::new(evidence));
    let mut tunables = tunables::TunableParser::default();
    let (mut recognised, mut remarks) = (false, Vec::new());
    let mut readings = Vec::new();
    for (number, line) in text::lines(text) {
        let tokens = text::tokens(&line, "");
        for parsed in [
            netstat.read(&line, &tokens, &mut readings, &mut evidence.system),
            snmp.read(&tokens, &mut readings, &mut evidence.system),
            tables.read(&line, &tokens, evidence),
            ethtool.read(&line, evidence),
            tunables.read(&line, evidence),
        ] {
            match parsed {
                ParsedLine::Yes => recognised = true,
                ParsedLine::Damaged(reason) if remarks.len() < MAX_REMARKS => {
                    remarks.push(format!("line {number}: {reason}"));
                }
                _ => {}
            }
        }
    }
    readings::record(&readings, evidence);
    netstat.finish(evidence);
    snmp.finish(evidence);
    (recognised, remarks)
}
