//! Shared memory, as the protocol sees it: numbered records, each holding frames (wire format,
//! "Rings").

use std::any::Any;
use std::fmt::Debug;

use crate::base::allowance::Allowance;
use crate::base::config::Config;
use crate::base::ids::{LaneId, SessionId};
use crate::wire::BufferFrame;

/// A reader reports to a waiting writer after this many bytes, so a window must hold a few times as
/// many.
pub(crate) const REPORT_BYTES: usize = 256 << 10;

/// A reader's credit, in records. The writer knows their sizes, and keeps the window itself.
pub(crate) const RING_CREDIT: u64 = 1 << 32;

/// In bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingSize {
    /// The most that the ring holds, which only a reader that is set aside needs.
    pub capacity: usize,
    /// What is kept for readers that are promised nothing.
    pub unpromised: usize,
    /// How far the writer may be ahead of a reader that sets the pace.
    pub window: usize,
    /// The most that the buffers of large messages hold.
    pub buffers: usize,
}

impl RingSize {
    pub fn new(config: &Config) -> Self {
        let unpromised = (config.memory / 8).clamp(8 * REPORT_BYTES, 16 << 20);
        let capacity = unpromised.max(Allowance::share_of(config.total_backlog()).bytes());
        let window = (unpromised / 4).max(4 * REPORT_BYTES);
        Self { capacity, unpromised, window, buffers: config.memory / 4 }
    }
}

/// What a ring's readers need, in record numbers.
#[derive(Clone, Copy, Debug)]
pub struct RingNeeds {
    /// Every reader has every record below this.
    pub stable: u64,
    /// No record from this one on may be overwritten.
    pub promised: u64,
    /// The window counts from this record, which is no earlier than `promised`.
    pub paced: u64,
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
    /// A hint that `len` bytes of the room are being written from `offset` on.
    fn prefetch_after(&self, _offset: usize, _len: usize) {}
    /// Shows the first `len` bytes of the room to the readers, and wakes those that sleep.
    fn commit(&mut self, len: usize);
    /// The number of the oldest record that can still be read.
    fn oldest(&self) -> u64;
    /// About how many bytes the records from this one on take.
    fn bytes_from(&self, record: u64) -> usize;
    /// Gives the next record a buffer that holds `data`, and returns the place that the record must
    /// name. `None` if there is no buffer for it.
    fn attach_buffer(&mut self, _data: &[u8], _needs: RingNeeds) -> Option<u64> {
        None
    }
    /// The part of `bytes_from` that lies in buffers.
    fn buffered_from(&self, _record: u64) -> usize {
        0
    }
    /// Whether the buffers of the records from `paced` on fill the window.
    fn are_buffers_full(&self, _paced: u64) -> bool {
        false
    }
    /// Visits the first record that each session's reader has not read.
    fn positions(&self, _visit: &mut dyn FnMut(SessionId, u64)) {}
    /// Sets what [`RingReader::is_writer_waiting`] says.
    fn set_waiting(&self, _waits: bool) {}
}

pub type BufferReader<'a> = &'a mut dyn FnMut(&[u8], &dyn Any);

pub trait RingReader: Any + Debug + Send {
    /// The next record and its number. Numbers jump when the reader has been overrun.
    fn peek(&mut self) -> Option<(u64, &[u8])>;
    fn advance(&mut self);
    /// Lends the bytes of a record's buffer, and a handle through which a sink can keep them. It
    /// does nothing if the writer has taken the buffer back.
    fn with_buffer(&self, _record: u64, _frame: &BufferFrame, _read: BufferReader<'_>) {}
    /// Whether the writer needs a Status to learn that it has room again.
    fn is_writer_waiting(&self) -> bool {
        true
    }
    /// Whether the application, which reads the ring in place, sleeps until the next record.
    fn is_awaited(&self) -> bool {
        false
    }
    /// The application is being woken.
    fn clear_awaited(&self) {}
    /// Asks to have the node run at the next record. Returns false if there may be one already.
    fn prepare_sleep(&mut self) -> bool;
}
