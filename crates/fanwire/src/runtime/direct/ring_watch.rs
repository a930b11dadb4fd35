//! A subscription's own cursor in one ring, and how it takes the next frame from the node.

use fanwire_proto::wire::{BufferFrame, Frames};
use fanwire_proto::{DirectProgress, DirectRing, RingId, RingPosition, SubscriptionId, TopicId};
use fanwire_sys::{BufferView, SharedReader};

use crate::io::cursor_of;
use crate::runtime::driver::reactor_lock::{Leases, ReadLease};

/// After this many bytes a lease is renewed, so that a writer that waits is told soon.
const LEASE_BYTES: usize = 64 << 10;

/// Consecutive messages of one topic, in the record that the cursor is at or in its buffer.
#[derive(Clone, Copy, Debug)]
pub(super) struct RingFrame {
    pub topic: TopicId,
    pub seq: u64,
    pub count: u64,
    /// Where the messages lie in the record.
    pub start: usize,
    pub end: usize,
    ends_record: bool,
    /// What the frame counts as in the ring's window.
    bytes: usize,
}

/// What the cursor is at.
pub(super) enum Found {
    Nothing,
    Run(RingFrame),
    /// Anything else, of which [`RingWatch::find_buffer`] may know more.
    Other,
}

/// The node's answer to a subscription that would take a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// If a status is due, the node must be run.
    Taken { is_status_due: bool },
    /// The node had read further. The cursor has caught up.
    Moved,
    /// The node must read the ring for now.
    Declined,
}

#[derive(Debug)]
pub(super) struct RingWatch {
    pub id: RingId,
    pub cursor: SharedReader,
    position: RingPosition,
    /// The number of the last lease that this watch has had.
    lease: u64,
}

impl RingWatch {
    /// `None` if an earlier subscription still has the ring's second cursor.
    pub fn new(id: RingId, ring: &mut DirectRing<'_>) -> Option<Self> {
        let cursor = cursor_of(ring.reader())?.second_cursor()?;
        let mut watch = Self { id, cursor, position: RingPosition::default(), lease: 0 };
        watch.catch_up(ring).then_some(watch)
    }

    /// Moves the cursor to where the node's is. Returns false if that is in another ring.
    pub fn catch_up(&mut self, ring: &mut DirectRing<'_>) -> bool {
        let Some(own) = cursor_of(ring.reader()).filter(|it| it.is_paired_with(&self.cursor))
        else {
            return false;
        };
        self.cursor.seek(own.bookmark());
        self.position = ring.position();
        ring.attend();
        true
    }

    #[inline(always)]
    pub fn look(&mut self) -> Found {
        let Some((number, record)) = self.cursor.peek() else { return Found::Nothing };
        let offset = self.position.offset;
        let mut frames = Frames(record.get(offset..).unwrap_or_default());
        let Some(run) = frames.next_run().filter(|_| number == self.position.record) else {
            return Found::Other;
        };
        let end = record.len() - frames.0.len();
        Found::Run(RingFrame {
            topic: run.topic,
            seq: run.seq,
            count: run.count.into(),
            start: end - run.bytes.len(),
            end,
            ends_record: frames.is_empty(),
            bytes: end - offset,
        })
    }

    /// The message that the record names, unless the node would have to copy it.
    #[cold]
    pub fn find_buffer(&mut self) -> Option<(RingFrame, BufferView)> {
        let (number, record) = self.cursor.peek().filter(|it| it.0 == self.position.record)?;
        let BufferFrame { topic, seq, len, place } = BufferFrame::in_record(record)?;
        let view = self.cursor.view(number, place, len).filter(|view| !view.is_over_share())?;
        let frame =
            RingFrame { topic, seq, count: 1, start: 0, end: 0, ends_record: true, bytes: len };
        Some((frame, view))
    }

    /// Takes a frame that continues this watch's lease, if the node still has that lease.
    #[inline(always)]
    pub fn take_under_lease(&mut self, frame: &RingFrame, leases: &mut Leases) -> bool {
        let continues = |lease: &&mut ReadLease| {
            (lease.number, lease.progress.topic, lease.next_seq)
                == (self.lease, frame.topic, frame.seq)
                && lease.progress.bytes + frame.bytes < LEASE_BYTES
        };
        let Some(lease) = leases.read.as_mut().filter(continues) else { return false };
        self.pass(frame);
        (lease.progress.position, lease.bookmark) = (self.position, self.cursor.bookmark());
        lease.progress.bytes += frame.bytes;
        lease.progress.messages += frame.count;
        lease.next_seq += frame.count;
        true
    }

    /// Asks the node for a frame, and leaves the name of its topic in `name`.
    pub fn take(
        &mut self,
        frame: Option<&RingFrame>,
        subscription: SubscriptionId,
        leases: &mut Leases,
        name: &mut String,
    ) -> Verdict {
        if frame.is_some_and(|frame| self.take_under_lease(frame, leases)) {
            return Verdict::Taken { is_status_due: false };
        }
        let (rings, number) = leases.rings();
        let Some(mut ring) = rings.ring(self.id, subscription) else { return Verdict::Declined };
        if ring.position() != self.position {
            return if self.catch_up(&mut ring) { Verdict::Moved } else { Verdict::Declined };
        }
        let expected = frame.and_then(|it| Some((it, ring.expects(it.topic, it.seq)?)));
        let frame = expected.map(|(frame, topic)| {
            name.clear();
            name.push_str(topic);
            frame
        });
        let own = cursor_of(ring.reader()).filter(|it| it.is_paired_with(&self.cursor));
        let Some((frame, own)) = frame.zip(own) else {
            ring.decline();
            return Verdict::Declined;
        };
        self.pass(frame);
        let (&RingFrame { topic, seq, count, bytes, .. }, bookmark) =
            (frame, self.cursor.bookmark());
        own.seek(bookmark);
        let progress = DirectProgress { position: self.position, bytes, topic, messages: count };
        let is_status_due = ring.pass(progress);
        let (progress, next_seq) =
            (DirectProgress { bytes: 0, messages: 0, ..progress }, seq + count);
        leases.read =
            Some(ReadLease { number, ring: self.id, subscription, next_seq, progress, bookmark });
        self.lease = number;
        Verdict::Taken { is_status_due }
    }

    #[inline(always)]
    fn pass(&mut self, frame: &RingFrame) {
        if frame.ends_record {
            self.cursor.advance();
            self.position = RingPosition { record: self.position.record + 1, offset: 0 };
        } else {
            self.position.offset = frame.end;
        }
    }
}
