//! Helpers for the modules that call the kernel directly.
//!
//! The data path goes through `libc::syscall`. The C library's own socket functions are thread
//! cancellation points, which costs two atomic operations a call in a threaded glibc program.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use libc::{c_int, c_long};

/// Makes a call that returns a count or -1, again if a signal interrupts it.
#[inline(always)]
pub(crate) fn retry(mut call: impl FnMut() -> c_long) -> io::Result<usize> {
    loop {
        if let Ok(count) = usize::try_from(call()) {
            return Ok(count);
        }
        let error = io::Error::last_os_error();
        if error.raw_os_error() != Some(libc::EINTR) {
            return Err(error);
        }
    }
}

#[inline(always)]
pub(crate) fn would_block(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EAGAIN)
}

/// Whether `error` is how an old kernel or a sandbox refuses a system call altogether.
#[inline]
pub(crate) fn may_be_unavailable(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM))
}

/// A descriptor, widened for `libc::syscall`, which reads each argument as a `long`.
#[inline(always)]
pub(crate) fn descriptor(fd: BorrowedFd<'_>) -> c_long {
    fd.as_raw_fd().into()
}

pub(crate) const NO_FLAGS: c_long = 0;

pub(crate) fn set_option<T>(fd: impl AsFd, level: c_int, name: c_int, value: T) -> io::Result<()> {
    let (fd, len) = (fd.as_fd().as_raw_fd(), size_of::<T>() as libc::socklen_t);
    // SAFETY: the kernel only reads `len` bytes of `value`, which lives through the call.
    retry(|| unsafe { libc::setsockopt(fd, level, name, (&raw const value).cast(), len) }.into())
        .map(drop)
}

#[inline]
pub(crate) fn to_in_addr(address: Ipv4Addr) -> libc::in_addr {
    libc::in_addr { s_addr: u32::from_ne_bytes(address.octets()) }
}

#[inline]
pub(crate) fn to_sockaddr(address: SocketAddrV4) -> libc::sockaddr_in {
    libc::sockaddr_in {
        sin_family: libc::AF_INET as libc::sa_family_t,
        sin_port: address.port().to_be(),
        sin_addr: to_in_addr(*address.ip()),
        sin_zero: [0; 8],
    }
}

#[inline]
pub(crate) fn from_sockaddr(address: &libc::sockaddr_in) -> SocketAddrV4 {
    SocketAddrV4::new(address.sin_addr.s_addr.to_ne_bytes().into(), u16::from_be(address.sin_port))
}

/// One control message. Its padding is the kernel's, so several can stand side by side.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct ControlMessage<T> {
    header: libc::cmsghdr,
    pub value: T,
}

impl<T> ControlMessage<T> {
    #[inline]
    pub fn new((level, kind): (c_int, c_int), value: T) -> Self {
        // SAFETY: the structure holds only integers.
        let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
        header.cmsg_len = (std::mem::offset_of!(Self, value) + size_of::<T>()) as _;
        (header.cmsg_level, header.cmsg_type) = (level, kind);
        Self { header, value }
    }
}

/// A header with no address, data or control messages.
#[inline]
pub(crate) fn empty_header() -> libc::mmsghdr {
    // SAFETY: the structure holds only integers and raw pointers, for which zero is valid.
    unsafe { std::mem::zeroed() }
}

/// The value of the control message with this level and type.
///
/// # Safety
///
/// The header's control buffer must be live, aligned, and as the kernel left it. Any bytes must
/// make a valid `T`.
#[inline]
pub(crate) unsafe fn read_control<T>(header: &libc::msghdr, kind: (c_int, c_int)) -> Option<T> {
    // SAFETY: the macros stay within the `msg_controllen` bytes that the kernel wrote, and the
    // length check shows that the message holds a whole `T`.
    unsafe {
        let mut next = libc::CMSG_FIRSTHDR(header);
        while !next.is_null() {
            let message = next.read();
            if (message.cmsg_level, message.cmsg_type) == kind
                && message.cmsg_len >= libc::CMSG_LEN(size_of::<T>() as _) as _
            {
                return Some(libc::CMSG_DATA(next).cast::<T>().read_unaligned());
            }
            next = libc::CMSG_NXTHDR(header, next);
        }
    }
    None
}
