//! Counts the packets that the kernel would not send, and reports each outage once.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fanwire_proto::{Notice, notice};

/// A send that fails this long after the last failure begins a new outage.
const NEW_OUTAGE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(in crate::io) struct SendErrors {
    pub packets: u64,
    /// The kind of the last refusal, and when it was.
    last: Option<(io::ErrorKind, Instant)>,
    has_new_refusal: bool,
}

impl SendErrors {
    /// Records that the kernel refused `packets`, and returns a notice if that begins an outage.
    #[cold]
    pub fn record(&mut self, to: SocketAddr, error: &io::Error, packets: usize) -> Option<Notice> {
        self.packets += packets as u64;
        self.has_new_refusal = true;
        let before = self.last.replace((error.kind(), Instant::now()));
        let is_new =
            before.is_none_or(|(kind, at)| kind != error.kind() || at.elapsed() > NEW_OUTAGE);
        is_new.then(|| notice::send_failed(to, error.to_string()))
    }

    /// Whether a send has been refused since the last call.
    #[inline]
    pub fn take_refusal(&mut self) -> bool {
        std::mem::take(&mut self.has_new_refusal)
    }
}
