//! Keeps the sets of descriptors that a node waits on in step with its sockets.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use fanwire_sys::{Epoll, PollSet, Waker};

use super::sockets::redundant::{LANES_OUT_B, OWN_B};
use super::sockets::{LANES_OUT, OWN, Sockets};

#[derive(Debug)]
pub(crate) struct PollRegistry {
    /// The waker, and then each socket by its number.
    pub polled: PollSet,
    /// Made only for an application that asks, since it adds work to every packet's arrival.
    epoll: Option<Arc<Epoll>>,
    full: [bool; 4],
}

impl PollRegistry {
    pub fn new(waker: &Waker, sockets: &mut Sockets) -> Self {
        let mut polled = PollSet::new();
        polled.push(waker.as_fd());
        let mut watch = Self { polled, epoll: None, full: [false; 4] };
        watch.follow(sockets);
        watch
    }

    #[inline]
    pub fn follow(&mut self, sockets: &mut Sockets) {
        let has_more = self.polled.len() <= sockets.count();
        if has_more || self.full != sockets.full || sockets.has_new_sockets {
            self.update(sockets);
        }
    }

    /// If the application's set cannot be changed, the node's timers still wake it.
    #[cold]
    fn update(&mut self, sockets: &mut Sockets) {
        // The application's set has dropped the sockets that closed, and refuses those that it has.
        if std::mem::take(&mut sockets.has_new_sockets) {
            self.polled.truncate(1);
        }
        for socket in self.polled.len() - 1..sockets.count() {
            self.polled.push(sockets.descriptor(socket));
            self.epoll.iter().for_each(|epoll| drop(epoll.add(sockets.descriptor(socket), 0)));
        }
        self.full = sockets.full;
        let senders = [OWN, LANES_OUT, OWN_B, LANES_OUT_B].into_iter().zip(self.full);
        for (socket, full) in senders.take(if sockets.has_two_networks() { 4 } else { 2 }) {
            self.polled.watch_write(socket + 1, full);
            if let Some(epoll) = &self.epoll {
                drop(epoll.watch_write(sockets.descriptor(socket), 0, full));
            }
        }
    }

    pub fn epoll(&mut self, sockets: &mut Sockets) -> io::Result<Arc<Epoll>> {
        if let Some(epoll) = &self.epoll {
            return Ok(epoll.clone());
        }
        let epoll = Arc::new(Epoll::new()?);
        (0..self.polled.len() - 1)
            .try_for_each(|socket| epoll.add(sockets.descriptor(socket), 0))?;
        self.epoll = Some(epoll.clone());
        self.update(sockets);
        Ok(epoll)
    }
}
