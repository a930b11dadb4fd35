//! The levels at which a socket batches its system calls.

/// How many packets share a system call. A socket steps down when the kernel refuses a level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Batching {
    /// `UDP_SEGMENT` and `UDP_GRO` as well as `Mmsg`: a burst crosses the stack as one packet.
    Offload,
    /// `sendmmsg` and `recvmmsg`.
    Mmsg,
    /// One call for each packet.
    None,
}
