//! The file behind `--plot`.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::LinePlot;
use crate::common::Failure;

/// A path that was writable before the run began.
#[derive(Debug)]
pub struct PlotFile(PathBuf);

impl PlotFile {
    /// Leaves the path as it was, so a run that fails costs no earlier plot.
    pub fn check(path: &Path) -> Result<PlotFile, Failure> {
        if path.extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg")) {
            let (given, better) = (path.display(), path.with_extension("svg"));
            return Err(Failure::usage(format_args!(
                "plots are SVG, which {given} is not; give --plot {}",
                better.display()
            )));
        }
        let probe = match File::create_new(path) {
            Ok(_) => fs::remove_file(path),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                File::options().append(true).open(path).map(drop)
            }
            Err(error) => Err(error),
        };
        probe.map(|()| PlotFile(path.into())).map_err(|error| unwritable(path, error))
    }

    pub fn write(&self, plot: &LinePlot) -> Result<(), Failure> {
        write_plot(&self.0, &plot.svg())
    }
}

pub fn write_plot(path: &Path, svg: &str) -> Result<(), Failure> {
    fs::write(path, svg).map_err(|error| unwritable(path, error))
}

fn unwritable(path: &Path, error: io::Error) -> Failure {
    let path = path.display();
    Failure::error(format_args!("cannot write {path}: {error}; give --plot a writable file"))
}
