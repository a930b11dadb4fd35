//! An atomic word and its fences, as a trait so that loom can check their use.

use std::sync::atomic::{AtomicUsize, Ordering, compiler_fence, fence};
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

#[expect(unnameable_types, reason = "other crates use only the default")]
pub trait Word {
    fn get(&self, order: Ordering) -> usize;
    fn set(&self, value: usize, order: Ordering);
    fn take(&self, order: Ordering) -> usize;
    /// Sequentially consistent.
    fn fence();
    /// The two halves of such a fence. All of its cost is in the heavy one.
    fn light_fence();
    fn heavy_fence();
}

impl Word for AtomicUsize {
    #[inline(always)]
    fn get(&self, order: Ordering) -> usize {
        self.load(order)
    }

    #[inline(always)]
    fn set(&self, value: usize, order: Ordering) {
        self.store(value, order);
    }

    #[inline(always)]
    fn take(&self, order: Ordering) -> usize {
        self.swap(0, order)
    }

    #[inline(always)]
    fn fence() {
        fence(Ordering::SeqCst);
    }

    #[inline(always)]
    fn light_fence() {
        compiler_fence(Ordering::SeqCst);
    }

    fn heavy_fence() {
        Self::fence();
        // A filter on system calls may have been added since. A store is not delayed this long.
        if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}
