//! Standard input and output as plain files, without the standard library's locks and buffers.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::pipe::fcntl_setpipe_size;

use crate::common::interrupt;

/// Opens a file, or standard input for `-`. Also gives the name by which messages call it.
pub fn open_input(path: &Path) -> (String, io::Result<BlockingFile>) {
    match path == "-" {
        true => ("standard input".to_owned(), BlockingFile::stdin()),
        false => (path.display().to_string(), File::open(path).map(BlockingFile)),
    }
}

/// A file whose reads and writes wait, even if the parent process left it non-blocking.
#[derive(Debug)]
pub struct BlockingFile(pub File);

impl BlockingFile {
    pub fn stdin() -> io::Result<Self> {
        Ok(Self(io::stdin().as_fd().try_clone_to_owned()?.into()))
    }

    pub fn stdout() -> io::Result<Self> {
        Ok(Self(io::stdout().as_fd().try_clone_to_owned()?.into()))
    }

    /// Whether the reader at the other end has gone. It finds out without writing.
    pub fn has_hung_up(&self) -> bool {
        let mut watched = [PollFd::new(&self.0, PollFlags::empty())];
        poll(&mut watched, Some(&Timespec::default())).is_ok()
            && watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
    }

    /// Shrinks a pipe to one page, after which it counts as writable only when it is empty.
    pub fn shrink_pipe(&self) {
        // The call fails on anything but a pipe, and on a pipe that another writer has filled.
        let _ = fcntl_setpipe_size(&self.0, 1);
    }

    /// Waits until the file is writable, its reader has gone, or the command is interrupted.
    pub fn await_room(&self) -> io::Result<()> {
        let tick = Timespec::try_from(interrupt::TICK).map_err(io::Error::other)?;
        let has_room = || poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], Some(&tick));
        while !interrupt::requested() && retry_on_intr(has_room)? == 0 {}
        Ok(())
    }

    fn wait_until(&self, readiness: PollFlags) -> io::Result<()> {
        retry_on_intr(|| poll(&mut [PollFd::new(&self.0, readiness)], None))?;
        Ok(())
    }

    fn when_ready(
        &self,
        readiness: PollFlags,
        mut transfer: impl FnMut(&File) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match transfer(&self.0) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.wait_until(readiness)?
                }
                result => return result,
            }
        }
    }
}

impl Read for BlockingFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, |mut file| file.read(buffer))
    }
}

impl Write for BlockingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, |mut file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
