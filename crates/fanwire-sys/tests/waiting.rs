//! Wakers, poll sets and the epoll descriptor.

use std::os::fd::AsFd;
use std::os::unix::thread::JoinHandleExt;
use std::thread;
use std::time::{Duration, Instant};

use fanwire_sys::{Epoll, PollSet, Waker};

fn watching(source: &impl AsFd) -> PollSet {
    let mut set = PollSet::new();
    set.push(source.as_fd());
    set
}

fn is_readable(source: &impl AsFd) -> bool {
    let mut set = watching(source);
    set.wait(Some(Duration::ZERO)).unwrap();
    set.readable(0)
}

#[test]
fn a_waker_is_readable_from_wake_until_clear() {
    let waker = Waker::new().unwrap();
    waker.clear();
    assert!(!is_readable(&waker));
    waker.wake();
    waker.wake();
    assert!(is_readable(&waker));
    waker.clear();
    assert!(!is_readable(&waker));
}

#[test]
fn another_thread_ends_an_endless_wait() {
    for timeout in [None, Some(Duration::MAX)] {
        let (quiet, woken) = (Waker::new().unwrap(), Waker::new().unwrap());
        let mut set = watching(&quiet);
        let index = set.push(woken.as_fd());
        thread::scope(|scope| {
            scope.spawn(|| woken.wake());
            assert_eq!(set.wait(timeout).unwrap(), 1);
        });
        assert!(set.readable(index) && !set.readable(0));
    }
}

#[test]
fn a_time_out_below_a_millisecond_is_not_cut_short() {
    let (start, timeout) = (Instant::now(), Duration::from_micros(700));
    assert_eq!(PollSet::new().wait(Some(timeout)).unwrap(), 0);
    assert!(start.elapsed() >= timeout);
}

#[test]
fn a_signal_ends_a_wait_with_nothing_ready() {
    extern "C" fn ignore(_: libc::c_int) {}
    // SAFETY: the handler does nothing.
    unsafe { libc::signal(libc::SIGUSR1, ignore as *const () as libc::sighandler_t) };
    let sleeper = thread::spawn(|| PollSet::new().wait(None));
    while !sleeper.is_finished() {
        // SAFETY: the thread has not been joined, so its handle is valid.
        unsafe { libc::pthread_kill(sleeper.as_pthread_t(), libc::SIGUSR1) };
        thread::yield_now();
    }
    assert_eq!(sleeper.join().unwrap().unwrap(), 0);
}

#[test]
fn room_to_write_is_reported_only_while_watched() {
    let always_writable = Waker::new().unwrap();
    let (mut set, epoll) = (watching(&always_writable), Epoll::new().unwrap());
    epoll.add(always_writable.as_fd(), 0).unwrap();
    for watch in [false, true, false] {
        set.watch_write(0, watch);
        set.wait(Some(Duration::ZERO)).unwrap();
        assert_eq!((set.writable(0), set.readable(0)), (watch, false));
        epoll.watch_write(always_writable.as_fd(), 0, watch).unwrap();
        assert_eq!(is_readable(&epoll), watch);
    }
}

#[test]
fn epoll_is_readable_while_a_member_is() {
    let (epoll, waker) = (Epoll::new().unwrap(), Waker::new().unwrap());
    epoll.add(waker.as_fd(), 0).unwrap();
    waker.wake();
    assert!(is_readable(&epoll));
    waker.clear();
    assert!(!is_readable(&epoll));
}
