//! What the kernel knows of a TCP connection.

use std::os::fd::{AsRawFd, BorrowedFd};

/// The segments that a connection has sent and received so far, acknowledgements included. Both
/// wrap, and both are 0 if the kernel does not say.
pub fn tcp_segments(connection: BorrowedFd<'_>) -> (u32, u32) {
    // SAFETY: the structure holds only integers, for which zero is valid.
    let mut info: libc::tcp_info = unsafe { std::mem::zeroed() };
    let mut len = size_of_val(&info) as libc::socklen_t;
    let (fd, into) = (connection.as_raw_fd(), (&raw mut info).cast());
    // SAFETY: `into` has room for `len` bytes.
    unsafe { libc::getsockopt(fd, libc::IPPROTO_TCP, libc::TCP_INFO, into, &mut len) };
    (info.tcpi_segs_out, info.tcpi_segs_in)
}
