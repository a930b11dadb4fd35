//! Packet buffers, drawn lazily from a budget and used again.

#[derive(Debug)]
pub(crate) struct Pool {
    /// Last in, first out, so that the buffers in use stay in the processor's cache.
    free: Vec<Vec<u8>>,
    budget: usize,
    used: usize,
    /// Set aside for large messages that are being reassembled.
    reserved: usize,
    /// Taken by the lanes' tables of waiting packets, beside the budget.
    pub tables: usize,
    taken_since_tidy: bool,
}

impl Pool {
    /// What an idle node keeps, so that a trickle of messages allocates nothing.
    const KEPT_WHEN_IDLE: usize = 64;

    pub fn new(budget: usize) -> Self {
        Self { free: Vec::new(), budget, used: 0, reserved: 0, tables: 0, taken_since_tidy: false }
    }

    pub fn budget(&self) -> usize {
        self.budget
    }

    pub fn room(&self) -> usize {
        self.budget.saturating_sub(self.used)
    }

    #[inline]
    pub fn has_room(&self, bytes: usize) -> bool {
        self.used + bytes <= self.budget
    }

    /// An empty buffer that holds `size` bytes. The caller asks `has_room` where it can refuse.
    pub fn take(&mut self, size: usize) -> Vec<u8> {
        let mut buffer = self.free.pop().unwrap_or_default();
        buffer.reserve_exact(size);
        self.used += buffer.capacity();
        self.taken_since_tidy = true;
        buffer
    }

    pub fn give(&mut self, mut buffer: Vec<u8>) {
        self.used = self.used.saturating_sub(buffer.capacity());
        buffer.clear();
        self.free.push(buffer);
    }

    /// One message always has leave, however large.
    pub fn can_reserve(&self, bytes: usize) -> bool {
        self.reserved == 0 || self.has_room(self.reserved + bytes)
    }

    /// Sets bytes aside for a message.
    pub fn reserve(&mut self, bytes: usize) {
        self.reserved += bytes;
    }

    pub fn release(&mut self, bytes: usize) {
        self.reserved -= bytes;
    }

    /// Frees the spare buffers if none was needed since the last call, and says so.
    pub fn tidy(&mut self) -> bool {
        let idle = !std::mem::take(&mut self.taken_since_tidy);
        if idle {
            self.free.truncate(Self::KEPT_WHEN_IDLE);
        }
        idle
    }
}
