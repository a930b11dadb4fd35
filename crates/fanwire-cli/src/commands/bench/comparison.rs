//! The output of an instrument that runs several cases: each one's histogram as it ends, and then
//! one table.

use std::path::PathBuf;

use fanwire_bench::{Distribution, Percentile};
use serde_json::{Value, json};

use super::histogram::{add_histogram, add_percentiles};
use crate::common::io::stdio;
use crate::common::outcome::Failure;
use crate::common::plot::PlotFile;
use crate::common::text::format::{Report, nanoseconds};
use crate::common::text::table::{Column, ColumnKind, Style, table};

#[derive(Debug, clap::Args)]
pub struct OutputFlags {
    /// Print the result as one line of JSON
    #[arg(long)]
    json: bool,
    /// Draw every case into this file
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl OutputFlags {
    /// Call before measuring, so that a bad path costs no run.
    pub fn plot_file(&self) -> Result<Option<PlotFile>, Failure> {
        self.plot.as_deref().map(PlotFile::check).transpose()
    }

    /// Prints text, unless JSON is wanted.
    pub fn show(&self, text: &str) -> Result<(), Failure> {
        if self.json { Ok(()) } else { stdio::print(text) }
    }

    /// Shows one case's histogram, and returns `facts` with the keys of its latency.
    pub fn show_case(
        &self,
        name: &str,
        latency: &Distribution,
        facts: Value,
    ) -> Result<Value, Failure> {
        let mut report = Report::default();
        report.line("case", name);
        report.fields(facts);
        match latency.summary() {
            Some(summary) => add_percentiles(&mut report, "latency", &summary, latency.samples()),
            None => report.fields(json!({ "samples": 0 })),
        }
        add_histogram(&mut report, latency);
        self.show(&format!("{}\n", report.text()))?;
        Ok(report.into_json())
    }

    pub fn finish(&self, text: &str, json: &Value) -> Result<(), Failure> {
        stdio::print(&if self.json { format!("{json}\n") } else { text.into() })
    }
}

pub fn figures(heading: &'static str, cells: impl Iterator<Item = String>) -> Column {
    Column::new(heading, ColumnKind::Figure(0), 0, cells)
}

/// A row for each case: its name, these percentiles, its maximum, and then `more`.
pub fn compare(
    cases: &[(String, &Distribution)],
    percentiles: &[Percentile],
    more: impl IntoIterator<Item = Column>,
) -> String {
    let time = |time: Option<u64>| time.map_or("-".into(), nanoseconds);
    let names = cases.iter().map(|(name, _)| name.clone());
    let mut columns = vec![Column::new("case", ColumnKind::Word, 0, names)];
    for percentile in percentiles {
        let cells = cases.iter().map(|(_, latency)| {
            let is_measured = latency.samples() >= percentile.samples_needed();
            time(latency.exceeded_by_one_in(percentile.one_in).filter(|_| is_measured))
        });
        columns.push(figures(percentile.name, cells));
    }
    let longest = cases.iter().map(|(_, latency)| latency.summary().map(|all| all.max_ns));
    columns.push(figures("max", longest.map(time)));
    columns.extend(more);
    let lines = table(columns, &vec![Style::Plain; cases.len()], usize::MAX);
    lines.iter().map(|line| format!("{}\n", line.text())).collect()
}
