//! Messages that stay where their publisher wrote them, in shared memory.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;

use fanwire_sys::BufferView;

use crate::error::{Error, Result};

/// A message's bytes, which stay the same for as long as this is held, even after the subscriber or
/// the node has closed. From [`Message::view`](crate::Message::view). A forked child must not read
/// a view of its parent's.
#[derive(Debug)]
pub struct MessageView(Bytes);

#[derive(Debug)]
enum Bytes {
    Shared(BufferView),
    Copied(Vec<u8>),
}

impl MessageView {
    pub(super) fn shared(buffer: &BufferView) -> Self {
        Self(Bytes::Shared(buffer.clone()))
    }

    pub(super) fn copy_of(data: &[u8]) -> Result<Self> {
        let mut copy = Vec::new();
        copy.try_reserve_exact(data.len()).map_err(|_| Error::no_memory(data.len()))?;
        copy.extend_from_slice(data);
        Ok(Self(Bytes::Copied(copy)))
    }

    /// For the bindings: keeps the addresses of a view in shared memory readable, though not its
    /// bytes the same, while the result lives.
    #[doc(hidden)]
    pub fn keep_mapped(&self) -> Option<Arc<dyn Send + Sync>> {
        self.buffer().map(BufferView::keep_mapped)
    }

    pub(super) fn buffer(&self) -> Option<&BufferView> {
        if let Bytes::Shared(buffer) = &self.0 { Some(buffer) } else { None }
    }
}

impl Deref for MessageView {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Bytes::Shared(buffer) => buffer,
            Bytes::Copied(copy) => copy,
        }
    }
}

impl AsRef<[u8]> for MessageView {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// The views that belong to the records of one subscription's queue, in the same order.
#[derive(Debug, Default)]
pub(super) struct QueuedViews {
    waiting: VecDeque<MessageView>,
    /// The size of the views that are waiting or being read.
    bytes: usize,
    /// How many of the oldest were waiting at the last `reclaim` too.
    stale: usize,
}

impl QueuedViews {
    /// An empty queue takes any size.
    pub fn has_room(&self, len: usize, capacity: usize) -> bool {
        self.bytes == 0 || self.bytes + len <= capacity
    }

    pub fn push(&mut self, buffer: &BufferView) {
        self.bytes += buffer.len();
        self.waiting.push_back(MessageView::shared(buffer));
    }

    pub fn pop(&mut self) -> Option<MessageView> {
        self.stale = self.stale.saturating_sub(1);
        self.waiting.pop_front()
    }

    pub fn release(&mut self, view: MessageView) {
        self.bytes -= view.len();
    }

    /// Copies the messages that have waited since the last call. Each would otherwise keep its
    /// publisher's whole ring in memory, even after that publisher has gone.
    pub fn reclaim(&mut self) {
        for view in self.waiting.range_mut(..self.stale).filter(|view| view.buffer().is_some()) {
            if let Ok(copy) = MessageView::copy_of(view) {
                *view = copy;
            }
        }
        self.stale = self.waiting.len();
    }
}
