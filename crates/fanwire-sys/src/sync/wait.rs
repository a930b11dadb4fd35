//! Sleeping until a descriptor is ready, and waking a sleeper from another thread.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Duration;
use std::{fmt, io, ptr};

use rustix::event::{EventfdFlags, Timespec, epoll, eventfd};
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime,
};

/// A descriptor that is readable from a [`wake`](Self::wake) until the next [`clear`](Self::clear).
#[derive(Debug)]
pub struct Waker(OwnedFd);

impl Waker {
    /// A waker that is not yet readable.
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Makes the descriptor readable. Safe in a signal handler.
    #[inline]
    pub fn wake(&self) {
        // This fails only when the counter is full, and then it is readable already.
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }

    /// Makes the descriptor unreadable until the next wake.
    #[inline]
    pub fn clear(&self) {
        // This fails only when there has been no wake.
        let _ = rustix::io::read(&self.0, &mut [0_u8; 8]);
    }
}

impl From<OwnedFd> for Waker {
    /// Wraps an event descriptor, such as one that another process has passed.
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor)
    }
}

impl AsFd for Waker {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Fails unless the process could open `count` more descriptors. `any` is one that is open.
pub fn check_spare_descriptors(any: BorrowedFd<'_>, count: usize) -> io::Result<()> {
    (0..count).map(|_| any.try_clone_to_owned()).collect::<io::Result<Vec<_>>>().map(drop)
}

/// A descriptor that is readable from its deadline until it is given another.
#[derive(Debug)]
pub struct Timer(OwnedFd);

impl Timer {
    /// A timer with no deadline.
    pub fn new() -> io::Result<Self> {
        Ok(Self(timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?))
    }

    /// Sets the deadline, on the clock of [`monotonic_ns`](crate::monotonic_ns).
    pub fn set(&self, deadline_ns: u64) {
        // To the kernel, a deadline of zero means none.
        let deadline = Duration::from_nanos(deadline_ns.max(1));
        let it_value =
            Timespec { tv_sec: deadline.as_secs() as _, tv_nsec: deadline.subsec_nanos() as _ };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        // This fails only for a malformed time.
        let _ = timerfd_settime(&self.0, TimerfdTimerFlags::ABSTIME, &setting);
    }
}

impl AsFd for Timer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Descriptors to wait on, with a time-out in nanoseconds.
///
/// The set holds the descriptors' numbers and does not keep them open. Methods that take an index
/// panic unless the index came from [`push`](Self::push).
#[derive(Default)]
pub struct PollSet {
    entries: Vec<libc::pollfd>,
}

impl PollSet {
    /// An empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Watches `fd` for reading, and returns its index.
    pub fn push(&mut self, fd: BorrowedFd<'_>) -> usize {
        self.entries.push(libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 });
        self.entries.len() - 1
    }

    /// Starts or stops watching for room to write as well.
    #[inline]
    pub fn watch_write(&mut self, index: usize, watch: bool) {
        self.entries[index].events = libc::POLLIN | if watch { libc::POLLOUT } else { 0 };
    }

    /// The number of descriptors.
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Keeps only the first `len` descriptors.
    pub fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
    }

    /// Whether there are no descriptors.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Sleeps until a descriptor is ready, and returns how many are: 0 after the time-out or a
    /// signal. `None` sets no time-out.
    #[inline]
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<usize> {
        let timeout = timeout.map(|timeout| libc::timespec {
            // 68 years, which fits every `time_t`.
            tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
            tv_nsec: timeout.subsec_nanos() as _,
        });
        let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
        let (entries, len) = (self.entries.as_mut_ptr(), self.entries.len());
        // SAFETY: `entries` holds `len` entries and the time-out outlives the call. Polling a
        // number that was closed or reused reads nothing from it.
        let ready = unsafe { libc::ppoll(entries, len as _, timeout, ptr::null()) };
        if let Ok(ready) = usize::try_from(ready) {
            return Ok(ready);
        }
        let error = io::Error::last_os_error();
        self.entries.iter_mut().for_each(|entry| entry.revents = 0);
        if error.kind() == io::ErrorKind::Interrupted { Ok(0) } else { Err(error) }
    }

    /// Whether the last wait found data, or an error that a read will report.
    #[inline]
    pub fn readable(&self, index: usize) -> bool {
        let worth_a_read = libc::POLLIN | libc::POLLERR | libc::POLLHUP | libc::POLLNVAL;
        self.entries[index].revents & worth_a_read != 0
    }

    /// Whether the last wait found room to write.
    #[inline]
    pub fn writable(&self, index: usize) -> bool {
        self.entries[index].revents & libc::POLLOUT != 0
    }
}

impl Clone for PollSet {
    fn clone(&self) -> Self {
        Self { entries: self.entries.clone() }
    }

    /// Allocates only if `source` is longer than this set has ever been.
    #[inline]
    fn clone_from(&mut self, source: &Self) {
        self.entries.clone_from(&source.entries);
    }
}

impl fmt::Debug for PollSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.entries.iter().map(|entry| entry.fd)).finish()
    }
}

/// A descriptor that an [`Epoll`] found ready.
#[derive(Clone, Copy, Debug)]
pub struct Ready {
    /// The token that the descriptor was added with.
    pub token: u64,
    /// The descriptor has data, or an end or an error that a read will report.
    pub readable: bool,
    /// The descriptor has room to write.
    pub writable: bool,
}

/// One descriptor that is readable while any of several is ready.
#[derive(Debug)]
pub struct Epoll(OwnedFd);

impl Epoll {
    /// An empty set.
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    /// Watches `fd` for reading, level-triggered, until it is closed.
    pub fn add(&self, fd: BorrowedFd<'_>, token: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, epoll::EventData::new_u64(token), epoll::EventFlags::IN)?)
    }

    /// As [`add`](Self::add), and for room too if `write`. Of the sets that watch a descriptor in
    /// this way, an event wakes only the first in which a thread sleeps. It cannot be changed.
    pub fn add_exclusive(&self, fd: BorrowedFd<'_>, token: u64, write: bool) -> io::Result<()> {
        let mut events = epoll::EventFlags::IN | epoll::EventFlags::EXCLUSIVE;
        events.set(epoll::EventFlags::OUT, write);
        Ok(epoll::add(&self.0, fd, epoll::EventData::new_u64(token), events)?)
    }

    /// Reports each wake once, so that the waker need never be cleared.
    pub fn add_waker(&self, waker: &Waker, token: u64) -> io::Result<()> {
        let events = epoll::EventFlags::IN | epoll::EventFlags::ET;
        Ok(epoll::add(&self.0, waker, epoll::EventData::new_u64(token), events)?)
    }

    /// Stops watching a descriptor that stays open.
    pub fn remove(&self, fd: BorrowedFd<'_>) {
        // This fails only if the descriptor was not being watched.
        let _ = epoll::delete(&self.0, fd);
    }

    /// Starts or stops watching an added descriptor for room to write as well.
    pub fn watch_write(&self, fd: BorrowedFd<'_>, token: u64, watch: bool) -> io::Result<()> {
        let mut events = epoll::EventFlags::IN;
        events.set(epoll::EventFlags::OUT, watch);
        Ok(epoll::modify(&self.0, fd, epoll::EventData::new_u64(token), events)?)
    }

    /// Starts or stops watching an added descriptor for reading.
    pub fn watch_read(&self, fd: BorrowedFd<'_>, token: u64, watch: bool) -> io::Result<()> {
        let events = if watch { epoll::EventFlags::IN } else { epoll::EventFlags::empty() };
        Ok(epoll::modify(&self.0, fd, epoll::EventData::new_u64(token), events)?)
    }

    /// Sleeps until a descriptor is ready, or a signal comes.
    pub fn wait(&self) {
        let _ = epoll::wait(&self.0, &mut [MaybeUninit::uninit(); 1], None);
    }

    /// Replaces the contents of `ready` with some of what is ready now. It does not wait.
    pub fn collect(&self, ready: &mut Vec<Ready>) {
        self.collect_within(Duration::ZERO, ready);
    }

    /// As [`collect`](Self::collect), but first waits for up to the whole milliseconds of `timeout`.
    pub fn collect_within(&self, timeout: Duration, ready: &mut Vec<Ready>) {
        let mut space = [MaybeUninit::uninit(); 64];
        // Some kernels take no longer time-out than about 24 days.
        let tv_sec = timeout.as_secs().min(1 << 20) as _;
        let timeout = Timespec { tv_sec, tv_nsec: (timeout.subsec_millis() * 1_000_000) as _ };
        ready.clear();
        if let Ok((events, _)) = epoll::wait(&self.0, &mut space, Some(&timeout)) {
            ready.extend(events.iter().map(|&event| {
                let epoll::Event { flags, data, .. } = event;
                Ready {
                    token: data.u64(),
                    readable: flags != epoll::EventFlags::OUT,
                    writable: flags.contains(epoll::EventFlags::OUT),
                }
            }));
        }
    }
}

impl AsFd for Epoll {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
