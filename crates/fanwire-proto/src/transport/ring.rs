//! Shared memory, as the protocol sees it: numbered records, each holding frames (wire format,
//! "Rings").

use std::any::Any;
use std::fmt::Debug;

use crate::base::ids::{LaneId, SessionId};

/// A reader reports after this many bytes, so a window must hold a few times as many.
pub(crate) const REPORT_BYTES: usize = 256 << 10;

/// A reader's credit, in records. The writer knows their sizes, and keeps the window itself.
pub(crate) const RING_CREDIT: u64 = 1 << 32;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingSize {
    /// What is kept for readers that do not set the pace.
    pub capacity: usize,
    /// How far the writer may be ahead of one that does.
    pub window: usize,
}

impl RingSize {
    pub fn within(memory: usize) -> Self {
        let capacity = (memory / 8).clamp(8 * REPORT_BYTES, 16 << 20);
        Self { capacity, window: (capacity / 4).max(4 * REPORT_BYTES) }
    }
}

/// What a ring's readers need, in record numbers.
#[derive(Clone, Copy, Debug)]
pub struct RingNeeds {
    /// Every reader has every record below this.
    pub stable: u64,
    /// No record from this one on may be overwritten.
    pub promised: u64,
}

/// Whose stay on which lane a reader is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingOffer {
    pub session: SessionId,
    pub lane: LaneId,
}

pub trait RingWriter: Any + Debug + Send {
    /// Sees to it that the room has at least `len` bytes, unless that would break the promise.
    /// Any `len` up to 32 KiB and a few headers can be had. The room's contents may be lost.
    fn make_room(&mut self, len: usize, needs: RingNeeds) -> bool;
    /// Where the next record goes.
    fn room(&mut self) -> &mut [u8];
    /// The same bytes.
    fn written(&self) -> &[u8];
    /// Shows the first `len` bytes of the room to the readers, and wakes those that sleep.
    fn commit(&mut self, len: usize);
    /// The number of the oldest record that can still be read.
    fn oldest(&self) -> u64;
}

pub trait RingReader: Debug + Send {
    /// The next record and its number. Numbers jump when the reader has been overrun.
    fn peek(&mut self) -> Option<(u64, &[u8])>;
    fn advance(&mut self);
    /// Asks to have the node run at the next record. Returns false if there may be one already.
    fn prepare_sleep(&mut self) -> bool;
}
