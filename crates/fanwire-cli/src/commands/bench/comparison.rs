//! The output of an instrument that runs several cases: each case's histogram as it ends, and then
//! one table.

use std::path::PathBuf;

use fanwire_bench::{Distribution, Percentile};

use super::histogram::{add_histogram, add_percentiles};
use crate::common::Failure;
use crate::common::io::print;
use crate::common::plot::PlotFile;
use crate::common::text::{Column, Page, nanoseconds, plain_table};

#[derive(Debug, clap::Args)]
pub struct OutputFlags {
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
    /// Draw every case into this file
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl OutputFlags {
    /// Checks the path of `--plot`. Call it before measuring, so that a bad path costs no run.
    pub fn plot_file(&self) -> Result<Option<PlotFile>, Failure> {
        self.plot.as_deref().map(PlotFile::check).transpose()
    }

    /// Prints text, unless JSON is wanted.
    pub fn show(&self, text: &str) -> Result<(), Failure> {
        if self.json { Ok(()) } else { print(text) }
    }

    /// Prints one case's percentiles and histogram, unless JSON is wanted.
    pub fn show_case(&self, name: &str, latency: &Distribution) -> Result<(), Failure> {
        let mut page = Page::default();
        page.line("case", name);
        if let Some(summary) = latency.summary() {
            add_percentiles(&mut page, "latency", &summary, latency.samples());
            add_histogram(&mut page, latency);
        }
        self.show(&(page.into_text() + "\n"))
    }
}

/// A row for each case: its name, these percentiles, its maximum, and then `more`.
pub fn compare(
    cases: &[(String, &Distribution)],
    percentiles: &[Percentile],
    more: impl IntoIterator<Item = Column>,
) -> String {
    let time = |time: Option<u64>| time.map_or("-".into(), nanoseconds);
    let names = cases.iter().map(|(name, _)| name.clone());
    let mut columns = vec![Column::words("case", names)];
    for percentile in percentiles {
        let cells = cases.iter().map(|(_, latency)| {
            let is_measured = latency.samples() >= percentile.samples_needed();
            time(latency.exceeded_by_one_in(percentile.one_in).filter(|_| is_measured))
        });
        columns.push(Column::numbers(percentile.name, cells));
    }
    let longest = cases.iter().map(|(_, latency)| latency.summary().map(|all| all.max_ns));
    columns.push(Column::numbers("max", longest.map(time)));
    columns.extend(more);
    plain_table(columns)
}
