//! The file or pipe that holds the capture.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant};

use fanwire_capture::{Capture, OpenError};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::common::io::{BlockingFile, Progress, open_input};
use crate::common::{Failure, interrupt};

/// Ctrl-C also reaches the program that writes the pipe, which gets this long to write what it
/// holds.
const PIPE_DRAIN_TIME: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct CaptureFile {
    name: String,
    file: File,
    metadata: Metadata,
    is_stopped: Cell<bool>,
}

impl CaptureFile {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let (name, file) = open_input(path);
        let opened = file.and_then(|BlockingFile(file)| match file.metadata()? {
            metadata if metadata.is_dir() => Err(io::Error::other("it is a directory")),
            _ if file.is_terminal() => Err(io::Error::other("it is a terminal")),
            metadata => Ok((file, metadata)),
        });
        let (file, metadata) = opened.map_err(|error| failure(&name, error.into()))?;
        Ok(Self { name, file, metadata, is_stopped: Cell::new(false) })
    }

    pub fn can_be_read_again(&self) -> bool {
        self.metadata.is_file()
    }

    pub fn progress(&self) -> Progress {
        Progress::new(self.can_be_read_again().then_some(self.metadata.len()))
    }

    pub fn is(&self, path: &Path) -> bool {
        let identity = |metadata: &Metadata| (metadata.dev(), metadata.ino());
        path.metadata().is_ok_and(|other| identity(&other) == identity(&self.metadata))
    }

    /// The capture, from its start.
    pub fn capture(&self, progress: Progress) -> Result<Capture<'_>, Failure> {
        let rewound = if self.can_be_read_again() { (&self.file).rewind() } else { Ok(()) };
        let reading = CaptureReader { source: self, progress, bytes: 0, interrupted: None };
        let capture = rewound.map_err(OpenError::Io).and_then(|()| Capture::open(reading));
        capture.map_err(|error| failure(&self.name, error))
    }

    /// Makes the capture end at its next read.
    pub fn stop(&self) {
        self.is_stopped.set(true);
    }

    fn is_readable_soon(&self) -> io::Result<bool> {
        let tick = Timespec::try_from(interrupt::TICK).map_err(io::Error::other)?;
        Ok(retry_on_intr(|| poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&tick)))? > 0)
    }
}

impl Display for CaptureFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

fn failure(name: &str, error: OpenError) -> Failure {
    Failure::error(format_args!("cannot read {name}: {error}"))
}

/// A reader that ends early on Ctrl-C, so that a live capture in a pipe still gets its report.
struct CaptureReader<'s> {
    source: &'s CaptureFile,
    progress: Progress,
    bytes: u64,
    interrupted: Option<Instant>,
}

impl CaptureReader<'_> {
    fn is_over(&mut self) -> bool {
        self.source.is_stopped.get()
            || interrupt::requested()
                && (self.source.can_be_read_again()
                    || self.interrupted.get_or_insert_with(Instant::now).elapsed()
                        >= PIPE_DRAIN_TIME)
    }
}

impl Read for CaptureReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let source = self.source;
        while !self.is_over() {
            if source.can_be_read_again() || source.is_readable_soon()? {
                let count = (&source.file).read(buffer)?;
                self.bytes += count as u64;
                self.progress.update_as("reading", self.bytes);
                return Ok(count);
            }
        }
        Ok(0)
    }
}
