//! Sending a burst in as few system calls as the kernel allows.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::BorrowedFd;
use std::{fmt, io, ptr};

use libc::{c_long, iovec, mmsghdr, msghdr, sockaddr_in};

use super::batching::Batching;
use crate::socket::egress::SourceAddress;
use crate::syscall::{
    ControlMessage, NO_FLAGS, descriptor, empty_header, may_be_unavailable, retry, to_in_addr,
    to_sockaddr, would_block,
};

/// The most datagrams in a bundle. Older kernels take no more than this; newer kernels take 128.
const MAX_SEGMENTS: usize = 64;
/// A bundle must fit in one IPv4 packet.
const MAX_BUNDLE_BYTES: usize = 65_507;
const MAX_PACKETS_PER_CALL: usize = 256;

/// How far a send got.
#[derive(Debug)]
#[must_use = "some packets may not have been sent"]
pub struct Sent {
    /// This many packets, from the first on, went to the kernel.
    pub count: usize,
    /// Why packet `count` failed. `None` with packets left over means the socket would block.
    pub error: Option<io::Error>,
}

impl Sent {
    /// Whether packet `count` is larger than its route's MTU.
    pub fn is_too_large(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.raw_os_error() == Some(libc::EMSGSIZE))
    }

    #[inline]
    fn stopped(count: usize, error: io::Error) -> Self {
        Self { count, error: (!would_block(&error)).then_some(error) }
    }
}

/// A socket and where to send: `None` for its connected peer.
struct Destination<'a> {
    fd: BorrowedFd<'a>,
    address: Option<sockaddr_in>,
    source: Option<SourceAddress>,
}

impl Destination<'_> {
    #[inline]
    fn name(&self) -> (*const sockaddr_in, usize) {
        match &self.address {
            Some(address) => (address, size_of::<sockaddr_in>()),
            None => (ptr::null(), 0),
        }
    }

    #[inline]
    fn send_one(&self, packet: &[u8]) -> io::Result<()> {
        let (fd, data, len) = (descriptor(self.fd), packet.as_ptr(), packet.len());
        let (name, name_len) = self.name();
        if self.source.is_some() {
            let mut buffer = iovec { iov_base: data.cast_mut().cast(), iov_len: len };
            let (mut header, mut controls) = (empty_header().msg_hdr, ControlMessages::new());
            (header.msg_name, header.msg_namelen) = (name.cast_mut().cast(), name_len as _);
            (header.msg_iov, header.msg_iovlen) = (&raw mut buffer, 1);
            controls.attach(&mut header, self.source, None);
            // SAFETY: the kernel only reads the header and what it points at, all of which is
            // borrowed or on this stack for the call.
            let send = || unsafe { libc::syscall(libc::SYS_sendmsg, fd, &header, NO_FLAGS) };
            return retry(send).map(drop);
        }
        // SAFETY: the kernel only reads the packet and the address, both borrowed for the call.
        retry(|| unsafe {
            libc::syscall(libc::SYS_sendto, fd, data, len, NO_FLAGS, name, name_len)
        })
        .map(drop)
    }

    /// Tells a sandbox's `EPERM`, which is about the system call, from a firewall's, which is about
    /// the packet. Only a sandbox refuses an empty batch.
    #[cold]
    fn sendmmsg_is_refused(&self) -> bool {
        let (fd, none) = (descriptor(self.fd), ptr::null_mut::<mmsghdr>());
        // SAFETY: with a count of zero the kernel touches no memory.
        unsafe { libc::syscall(libc::SYS_sendmmsg, fd, none, 0 as c_long, NO_FLAGS) < 0 }
    }
}

/// The control messages of one send, which may use either, both or neither.
#[derive(Clone, Copy)]
#[repr(C)]
struct ControlMessages {
    source: ControlMessage<libc::in_pktinfo>,
    segment_size: ControlMessage<u16>,
}

impl ControlMessages {
    #[inline]
    fn new() -> Self {
        let any = to_in_addr(Ipv4Addr::UNSPECIFIED);
        let info = libc::in_pktinfo { ipi_ifindex: 0, ipi_spec_dst: any, ipi_addr: any };
        Self {
            source: ControlMessage::new((libc::IPPROTO_IP, libc::IP_PKTINFO), info),
            segment_size: ControlMessage::new((libc::SOL_UDP, libc::UDP_SEGMENT), 0),
        }
    }

    /// Points the header at the messages that are needed.
    #[inline]
    fn attach(
        &mut self,
        header: &mut msghdr,
        source: Option<SourceAddress>,
        segment_size: Option<u16>,
    ) {
        let middle = std::mem::offset_of!(Self, segment_size);
        let (mut start, mut end) = (middle, middle);
        if let Some(SourceAddress { address, interface }) = source {
            let info = &mut self.source.value;
            (info.ipi_spec_dst, info.ipi_ifindex, start) = (to_in_addr(address), interface as _, 0);
        }
        if let Some(bytes) = segment_size {
            (self.segment_size.value, end) = (bytes, size_of::<Self>());
        }
        header.msg_control = ptr::from_mut(self).wrapping_byte_add(start).cast();
        header.msg_controllen = (end - start) as _;
    }
}

/// The kernel structures for one call, reused by every call.
pub(crate) struct SendBatch {
    headers: Vec<mmsghdr>,
    buffers: Vec<iovec>,
    controls: Vec<ControlMessages>,
}

// SAFETY: the raw pointers are set and used within one call, and mean nothing between calls.
unsafe impl Send for SendBatch {}
// SAFETY: nothing is reachable through a shared reference.
unsafe impl Sync for SendBatch {}

impl fmt::Debug for SendBatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sender").finish_non_exhaustive()
    }
}

impl SendBatch {
    pub(crate) fn new() -> Self {
        Self {
            headers: vec![empty_header(); MAX_PACKETS_PER_CALL],
            buffers: Vec::with_capacity(MAX_PACKETS_PER_CALL),
            controls: vec![ControlMessages::new(); MAX_PACKETS_PER_CALL],
        }
    }

    #[inline]
    pub(crate) fn send(
        &mut self,
        fd: BorrowedFd<'_>,
        batching: &mut Batching,
        (source, to): (Option<SourceAddress>, Option<SocketAddrV4>),
        packets: &[&[u8]],
    ) -> Sent {
        let target = Destination { fd, address: to.map(to_sockaddr), source };
        match packets {
            [packet] => match target.send_one(packet) {
                Ok(()) => Sent { count: 1, error: None },
                Err(error) => Sent::stopped(0, error),
            },
            _ => self.send_burst(&target, batching, packets),
        }
    }

    fn send_burst(
        &mut self,
        target: &Destination<'_>,
        batching: &mut Batching,
        packets: &[&[u8]],
    ) -> Sent {
        let mut count = 0;
        // A short `sendmmsg` does not say why it stopped; the next call, which starts there, does.
        while count < packets.len() {
            let rest = &packets[count..];
            let progress = if rest.len() == 1 || *batching == Batching::None {
                target.send_one(rest[0]).map(|()| 1)
            } else {
                self.send_at_once(target, *batching == Batching::Offload, rest)
                    .or_else(|error| fall_back(target, batching, rest, error))
            };
            match progress {
                Ok(sent) => count += sent,
                Err(error) => return Sent::stopped(count, error),
            }
        }
        Sent { count, error: None }
    }

    /// Makes one system call, and returns how many packets it took.
    fn send_at_once(
        &mut self,
        target: &Destination<'_>,
        segment: bool,
        packets: &[&[u8]],
    ) -> io::Result<usize> {
        let packets = &packets[..packets.len().min(MAX_PACKETS_PER_CALL)];
        let messages = self.describe(target, segment, packets);
        let (fd, headers) = (descriptor(target.fd), self.headers.as_mut_ptr());
        if messages == 1 {
            // SAFETY: `describe` pointed the header at `target`, `packets` and `self`, all still
            // borrowed. An `mmsghdr` starts with its `msghdr`.
            retry(|| unsafe { libc::syscall(libc::SYS_sendmsg, fd, headers, NO_FLAGS) })?;
            return Ok(packets.len());
        }
        // SAFETY: as above, for the first `messages` headers. The kernel writes only `msg_len`.
        let sent = retry(|| unsafe {
            libc::syscall(libc::SYS_sendmmsg, fd, headers, messages, NO_FLAGS)
        })?;
        if sent == messages {
            return Ok(packets.len());
        }
        // The field's type differs between C libraries.
        #[allow(clippy::unnecessary_cast)]
        Ok(self.headers[..sent].iter().map(|header| header.msg_hdr.msg_iovlen as usize).sum())
    }

    /// Fills in headers for all of `packets`, and returns how many that took.
    fn describe(&mut self, target: &Destination<'_>, segment: bool, packets: &[&[u8]]) -> usize {
        self.buffers.clear();
        self.buffers.extend(packets.iter().map(|packet| iovec {
            iov_base: packet.as_ptr().cast_mut().cast(),
            iov_len: packet.len(),
        }));
        let (name, name_len) = target.name();
        let (mut next, mut messages) = (0, 0);
        for (header, controls) in self.headers.iter_mut().zip(&mut self.controls) {
            let Some(first) = packets.get(next) else { break };
            let run = if segment { bundle_len(&packets[next..]) } else { 1 };
            let header = &mut header.msg_hdr;
            header.msg_name = name.cast_mut().cast();
            header.msg_namelen = name_len as _;
            header.msg_iov = self.buffers.as_mut_ptr().wrapping_add(next);
            header.msg_iovlen = run as _;
            controls.attach(header, target.source, (run > 1).then_some(first.len() as u16));
            next += run;
            messages += 1;
        }
        messages
    }
}

/// Handles a batch of which nothing was sent, and returns how many packets have been sent since.
#[cold]
fn fall_back(
    target: &Destination<'_>,
    batching: &mut Batching,
    packets: &[&[u8]],
    error: io::Error,
) -> io::Result<usize> {
    if may_be_unavailable(&error) && target.sendmmsg_is_refused() {
        *batching = Batching::None;
        return Ok(0);
    }
    let may_be_segmentation = matches!(
        error.raw_os_error(),
        Some(libc::EIO | libc::EINVAL | libc::EMSGSIZE | libc::ENOPROTOOPT | libc::EOPNOTSUPP)
    );
    if may_be_segmentation && *batching == Batching::Offload && bundle_len(packets) > 1 {
        // An oversized packet or a bad address draws the same errors. The first packet is the
        // bundle's largest, so if it passes alone, segmentation was at fault.
        target.send_one(packets[0])?;
        // After `EMSGSIZE` the route's MTU may be at fault instead, as it can change between the
        // two calls.
        if error.raw_os_error() != Some(libc::EMSGSIZE) {
            *batching = Batching::Mmsg;
        }
        return Ok(1);
    }
    Err(error)
}

/// How many leading packets can go as one message, which the kernel cuts at the first's size.
#[inline]
fn bundle_len(packets: &[&[u8]]) -> usize {
    let size = packets[0].len();
    let (mut count, mut bytes) = (1, size);
    for packet in &packets[1..packets.len().min(MAX_SEGMENTS)] {
        bytes += packet.len();
        // An empty packet would leave no trace in a bundle.
        if packet.is_empty() || packet.len() > size || bytes > MAX_BUNDLE_BYTES {
            break;
        }
        count += 1;
        if packet.len() < size {
            break;
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bundled(sizes: &[usize]) -> usize {
        static BYTES: [u8; 70_000] = [0; 70_000];
        bundle_len(&sizes.iter().map(|&size| &BYTES[..size]).collect::<Vec<_>>())
    }

    #[test]
    fn a_bundle_ends_after_a_shorter_packet_and_before_a_longer_one() {
        assert_eq!(bundled(&[9, 9, 5, 5]), 3);
        assert_eq!(bundled(&[9, 9, 10]), 2);
    }

    #[test]
    fn empty_packets_are_never_bundled() {
        assert_eq!(bundled(&[9, 0]), 1);
        assert_eq!(bundled(&[0, 0]), 1);
    }

    #[test]
    fn a_bundle_stays_within_the_kernels_limits() {
        assert_eq!(bundled(&[10; 100]), 64);
        assert_eq!(bundled(&[1472; 100]), 44);
        assert_eq!(bundled(&[65_000, 507]), 2);
        assert_eq!(bundled(&[65_000, 508]), 1);
        assert_eq!(bundled(&[70_000, 1]), 1);
    }
}
