//! The newest messages of a session, for answering requests.

use std::collections::VecDeque;
use std::ops::Range;

use crate::machine::run::{RUN_BYTES, Run, split_after};
use crate::wire::{PREFIX_LEN, split_block};

#[derive(Debug)]
pub(super) struct MessageStore {
    /// Oldest first, with no gap between them.
    runs: VecDeque<Run>,
    used: usize,
    memory: usize,
}

impl MessageStore {
    pub fn new(memory: usize) -> Self {
        Self { runs: VecDeque::new(), used: 0, memory }
    }

    pub fn seqs(&self) -> Range<u64> {
        let ends = self.runs.front().zip(self.runs.back());
        ends.map_or(0..0, |(oldest, newest)| oldest.seqs.start..newest.seqs.end)
    }

    /// Adds the messages of a packet. If they do not follow the last, the store starts afresh.
    pub fn push(&mut self, seqs: Range<u64>, blocks: &[u8]) {
        if seqs.start != self.seqs().end {
            self.runs.clear();
            self.used = 0;
        }
        if let Some(newest) = self.runs.back_mut().filter(|run| run.can_take(seqs.start, blocks)) {
            self.used += newest.extend(seqs.end, blocks);
            return;
        }
        let (size, mut spare) = (RUN_BYTES.max(blocks.len()), None);
        while self.used + size > self.memory
            && let Some(oldest) = self.runs.pop_front()
        {
            self.used -= oldest.memory();
            spare = Some(oldest.blocks);
        }
        let mut run = Run::at(seqs.start, spare.unwrap_or_else(|| Vec::with_capacity(size)));
        run.extend(seqs.end, blocks);
        self.used += run.memory();
        self.runs.push_back(run);
    }

    /// Appends up to `count` messages from `seq` on, while `out` stays within `limit` bytes.
    /// Returns how many.
    pub fn read(&self, seq: u64, count: u16, limit: usize, out: &mut Vec<u8>) -> u16 {
        if !self.seqs().contains(&seq) {
            return 0;
        }
        let mut taken = 0;
        for run in self.runs.range(self.runs.partition_point(|run| run.seqs.end <= seq)..) {
            let (_, wanted) = split_after(&run.blocks, seq.saturating_sub(run.seqs.start));
            let (mut rest, mut len) = (wanted, out.len());
            while taken < count
                && let Some((message, after)) = split_block(rest)
                && len + PREFIX_LEN + message.len() <= limit
            {
                (rest, len, taken) = (after, len + PREFIX_LEN + message.len(), taken + 1);
            }
            out.extend_from_slice(&wanted[..wanted.len() - rest.len()]);
            if !rest.is_empty() {
                break;
            }
        }
        taken
    }
}
