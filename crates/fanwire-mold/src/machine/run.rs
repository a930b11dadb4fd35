//! Consecutive messages in one buffer: the unit of the store and of a receiver's queues.

use std::ops::Range;

use crate::wire::split_block;

/// A run takes no packet that would bring it past this size, since finding a message in a run means
/// walking it from the start.
pub(super) const RUN_BYTES: usize = 32 << 10;

/// What a run costs beside its buffer, in its queue and in the allocator.
const OVERHEAD: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Run {
    pub seqs: Range<u64>,
    /// Message blocks, as on the wire: each message follows its two-byte length.
    pub blocks: Vec<u8>,
}

impl Run {
    /// An empty run in a buffer that may have been used before.
    pub fn at(seq: u64, mut buffer: Vec<u8>) -> Self {
        buffer.clear();
        Self { seqs: seq..seq, blocks: buffer }
    }

    #[inline]
    pub fn can_take(&self, seq: u64, blocks: &[u8]) -> bool {
        self.seqs.end == seq && self.blocks.len() + blocks.len() <= RUN_BYTES
    }

    /// Appends the messages up to `end`, and returns by how many bytes the run's memory grew.
    #[inline]
    pub fn extend(&mut self, end: u64, blocks: &[u8]) -> usize {
        let (before, needed) = (self.blocks.capacity(), self.blocks.len() + blocks.len());
        if needed > before {
            self.blocks.reserve_exact(needed.max(RUN_BYTES.min(2 * before)) - self.blocks.len());
        }
        self.blocks.extend_from_slice(blocks);
        self.seqs.end = end;
        self.blocks.capacity() - before
    }

    pub fn memory(&self) -> usize {
        self.blocks.capacity() + OVERHEAD
    }
}

/// Splits `blocks` after `count` messages.
pub(super) fn split_after(blocks: &[u8], count: u64) -> (&[u8], &[u8]) {
    let mut rest = blocks;
    for _ in 0..count {
        let Some((_, after)) = split_block(rest) else { break };
        rest = after;
    }
    blocks.split_at(blocks.len() - rest.len())
}
