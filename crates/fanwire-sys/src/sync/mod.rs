//! What threads use to share data and to wake each other: a lock, a queue, timers and poll sets.
//!
//! It uses no other module of this crate.

mod bias;
#[cfg(test)]
mod interleavings;
mod lock;
mod spsc;
mod wait;
mod wake_request;
mod word;

pub use self::bias::{Bias, this_thread};
pub use self::lock::{Lock, LockGuard, MappedLockGuard, RawLock, biased_lock, lock, with_bias};
pub use self::spsc::{SpscGauge, SpscReader, SpscWriter, spsc_queue};
pub use self::wait::{Epoll, PollSet, Ready, Timer, Waker, check_spare_descriptors};
pub use self::wake_request::WakeRequest;
