//! The file that `--stats` names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use fanwire::Node;

use super::subscriber_counters;
use crate::common::io::say;
use crate::common::{Failure, json};

pub struct StatsFile<'a> {
    path: &'a Path,
    file: File,
}

impl<'a> StatsFile<'a> {
    /// Call before the work, so that a bad path is not found only at the end of a long run.
    pub fn create(path: &'a Path) -> Result<Self, Failure> {
        let file = File::create(path).map_err(|error| failure(path, error))?;
        Ok(Self { path, file })
    }

    /// Writes the counters however the work ended. If both fail, the work's failure is returned.
    pub fn finish<T>(
        mut self,
        counters: &BTreeMap<String, u64>,
        work: Result<T, Failure>,
    ) -> Result<T, Failure> {
        let written = self.file.write_all(json::line(counters).as_bytes());
        let written = written.map_err(|error| failure(self.path, error));
        if let (Err(_), Err(second)) = (&work, &written) {
            say!("{second}");
        }
        work.and_then(|value| written.map(|()| value))
    }
}

fn failure(path: &Path, error: io::Error) -> Failure {
    let path = path.display();
    Failure::error(format_args!("cannot write {path}: {error}; give --stats a writable file"))
}

/// A node's counters, and each of its subscribers' as `subscriber_ID_NAME`.
pub(super) fn counters(node: &Node) -> BTreeMap<String, u64> {
    let mut counters: BTreeMap<_, _> =
        node.counters().iter().map(|(name, value)| (name.to_owned(), value)).collect();
    for stats in node.subscriber_stats() {
        for (name, value) in subscriber_counters(&stats) {
            counters.insert(format!("subscriber_{}_{name}", stats.id), value);
        }
    }
    counters
}
