//! The file that `--stats` names.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use serde_json::Value;

use crate::common::io::stderr::say;
use crate::common::outcome::Failure;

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
    pub fn finish<T>(mut self, counters: &Value, work: Result<T, Failure>) -> Result<T, Failure> {
        let written = self.file.write_all(format!("{counters}\n").as_bytes());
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
