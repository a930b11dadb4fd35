//! Files in memory, for parsers that take a path or a descriptor.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, memfd_create};

pub(crate) fn create() -> File {
    memfd_create("fuzz", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING).unwrap().into()
}

pub(crate) fn with_path<T>(contents: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let mut file = create();
    file.write_all(contents).unwrap();
    read(Path::new(&format!("/proc/self/fd/{}", file.as_raw_fd())))
}
