//! What threads use to share data and to wake each other: a lock, a queue, timers and poll sets.
//!
//! It uses no other module of this crate.

mod bias;
mod lock;
mod spsc;
mod wait;

pub use self::bias::{Bias, this_thread};
pub use self::lock::{Lock, LockGuard, MappedLockGuard, RawLock, biased_lock, lock};
pub use self::spsc::{SpscGauge, SpscReader, SpscWriter, spsc_queue};
pub use self::wait::{Epoll, PollSet, Ready, Timer, Waker, check_spare_descriptors};
