//! Receiving into reused buffers, and splitting the bundles that `UDP_GRO` delivers.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::BorrowedFd;
use std::{fmt, io, ptr};

use libc::{SOL_UDP, c_int, iovec, mmsghdr, sockaddr_in};

use super::batching::Batching;
use crate::syscall::{
    NO_FLAGS, descriptor, empty_header, from_sockaddr, may_be_unavailable, read_control, retry,
    to_sockaddr, would_block,
};

/// Holds any datagram or bundle. A smaller slot would silently lose the end of a bundle.
const SLOT_BYTES: usize = 64 * 1024;
/// Slots are an odd number of cache lines apart, or their first bytes would all share one cache
/// set.
const SLOT_STRIDE: usize = SLOT_BYTES + 5 * 64;
/// The most that one `recvmmsg` fills.
const MAX_SLOTS: usize = 1024;

/// Room for the segment size, the destination address, and time stamps if they are turned on.
type Control = [u64; 16];

/// What a slot's header points at.
struct SlotBuffers {
    buffer: iovec,
    source: sockaddr_in,
    control: Control,
}

/// Buffers for [`UdpSocket::receive`](crate::UdpSocket::receive); one serves any number of sockets.
pub struct ReceiveBatch {
    // `headers` points into `buffers`, and `buffers` into `memory`, so none of them is ever
    // resized.
    headers: Vec<mmsghdr>,
    buffers: Vec<SlotBuffers>,
    memory: Vec<u8>,
    filled: usize,
}

// SAFETY: the raw pointers lead only to heap memory that the batch owns.
unsafe impl Send for ReceiveBatch {}
// SAFETY: that memory is written only through `&mut self`.
unsafe impl Sync for ReceiveBatch {}

impl fmt::Debug for ReceiveBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReceiveBatch")
            .field("slots", &self.headers.len())
            .field("filled", &self.filled)
            .finish()
    }
}

impl ReceiveBatch {
    /// Makes `slots` slots (held to between 1 and 1024) of 64 KiB. Their pages are not touched
    /// until datagrams reach them.
    pub fn new(slots: usize) -> Self {
        let slots = slots.clamp(1, MAX_SLOTS);
        let mut memory = vec![0_u8; slots * SLOT_STRIDE];
        let mut buffers: Vec<_> = (0..slots)
            .map(|slot| SlotBuffers {
                buffer: iovec {
                    iov_base: memory.as_mut_ptr().wrapping_add(slot * SLOT_STRIDE).cast(),
                    iov_len: SLOT_BYTES,
                },
                source: to_sockaddr(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0)),
                control: Control::default(),
            })
            .collect();
        let headers = buffers
            .iter_mut()
            .map(|slot| {
                let mut header = empty_header();
                header.msg_hdr.msg_name = (&raw mut slot.source).cast();
                header.msg_hdr.msg_namelen = size_of::<sockaddr_in>() as _;
                header.msg_hdr.msg_iov = &raw mut slot.buffer;
                header.msg_hdr.msg_iovlen = 1;
                header.msg_hdr.msg_control = (&raw mut slot.control).cast();
                header.msg_hdr.msg_controllen = size_of::<Control>() as _;
                header
            })
            .collect();
        Self { headers, buffers, memory, filled: 0 }
    }

    /// The datagrams of the last `receive` with their sources, in order of arrival.
    #[inline]
    pub fn datagrams(&self) -> impl Iterator<Item = (SocketAddrV4, &[u8])> {
        let mut slots = 0..self.filled;
        let (mut source, mut segment) = (SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0), 0);
        let mut rest: &[u8] = &[];
        std::iter::from_fn(move || {
            if rest.is_empty() {
                let slot = slots.next()?;
                let header = &self.headers[slot];
                source = from_sockaddr(&self.buffers[slot].source);
                rest = &self.memory[slot * SLOT_STRIDE..][..header.msg_len as usize];
                // SAFETY: the kernel filled this header, `self` owns its control buffer, and any
                // bytes make an `int`.
                let size =
                    unsafe { read_control::<c_int>(&header.msg_hdr, (SOL_UDP, libc::UDP_GRO)) };
                segment = size.filter(|&size| size > 0).map_or(SLOT_BYTES, |size| size as usize);
            }
            let (datagram, after) = rest.split_at(segment.min(rest.len()));
            rest = after;
            Some((source, datagram))
        })
    }

    /// Each slot's source, and the local address that it was sent to. The socket must have
    /// `IP_PKTINFO`.
    #[inline]
    pub(crate) fn destinations(&self) -> impl Iterator<Item = (SocketAddrV4, Ipv4Addr)> {
        self.headers[..self.filled].iter().zip(&self.buffers).filter_map(|(header, slot)| {
            let kind = (libc::IPPROTO_IP, libc::IP_PKTINFO);
            // SAFETY: the kernel filled this header, `self` owns its control buffer, and the
            // structure holds only integers.
            let info = unsafe { read_control::<libc::in_pktinfo>(&header.msg_hdr, kind) }?;
            Some((from_sockaddr(&slot.source), info.ipi_spec_dst.s_addr.to_ne_bytes().into()))
        })
    }

    #[inline]
    fn empty(&mut self) {
        // This is the only input field that the kernel changes, and only in slots that it fills.
        for header in &mut self.headers[..self.filled] {
            header.msg_hdr.msg_controllen = size_of::<Control>() as _;
        }
        self.filled = 0;
    }

    /// Reads one datagram by the cheapest call there is. The socket must not have `UDP_GRO`.
    #[inline]
    pub(crate) fn fill_plain(&mut self, fd: BorrowedFd<'_>) -> io::Result<usize> {
        self.empty();
        let (fd, header) = (descriptor(fd), &mut self.headers[0]);
        let buffer = self.buffers[0].buffer.iov_base;
        let (name, name_len) = (header.msg_hdr.msg_name, &raw mut header.msg_hdr.msg_namelen);
        // SAFETY: the first slot's buffer and address are `self`'s, of these sizes, and not lent.
        let received = retry(|| unsafe {
            libc::syscall(libc::SYS_recvfrom, fd, buffer, SLOT_BYTES, NO_FLAGS, name, name_len)
        });
        match received {
            Ok(len) => {
                (header.msg_len, header.msg_hdr.msg_controllen, self.filled) = (len as _, 0, 1)
            }
            Err(error) if would_block(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(self.filled)
    }

    #[inline]
    pub(crate) fn fill(
        &mut self,
        fd: BorrowedFd<'_>,
        batching: &mut Batching,
        slots: usize,
    ) -> io::Result<usize> {
        self.empty();
        let slots = slots.min(self.headers.len());
        let result = if slots <= 1 || *batching == Batching::None {
            self.fill_singly(fd, slots)
        } else {
            self.fill_at_once(fd, batching, slots)
        };
        match result {
            // Datagrams already taken from the socket matter more than an error that follows.
            Err(error) if self.filled == 0 && !would_block(&error) => Err(error),
            _ => Ok(self.filled),
        }
    }

    #[inline]
    fn fill_singly(&mut self, fd: BorrowedFd<'_>, slots: usize) -> io::Result<()> {
        let fd = descriptor(fd);
        for header in &mut self.headers[..slots] {
            let message = &raw mut header.msg_hdr;
            // SAFETY: the header describes buffers that `self` owns and has not lent out.
            let len = retry(|| unsafe { libc::syscall(libc::SYS_recvmsg, fd, message, NO_FLAGS) })?;
            header.msg_len = len as _;
            self.filled += 1;
        }
        Ok(())
    }

    #[inline]
    fn fill_at_once(
        &mut self,
        fd: BorrowedFd<'_>,
        batching: &mut Batching,
        slots: usize,
    ) -> io::Result<()> {
        let headers = self.headers[..slots].as_mut_ptr();
        let no_timeout = ptr::null_mut::<libc::timespec>();
        // SAFETY: there are `slots` headers, for buffers that `self` owns and has not lent out.
        let result = retry(|| unsafe {
            libc::syscall(libc::SYS_recvmmsg, descriptor(fd), headers, slots, NO_FLAGS, no_timeout)
        });
        match result {
            Err(error) if may_be_unavailable(&error) => {
                let singly = self.fill_singly(fd, slots);
                if self.filled > 0 || singly.as_ref().is_err_and(would_block) {
                    *batching = Batching::None;
                }
                singly
            }
            _ => result.map(|filled| self.filled = filled),
        }
    }
}
