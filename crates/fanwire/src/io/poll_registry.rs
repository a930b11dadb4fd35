//! Keeps the sets of descriptors that a node waits on in step with its sockets.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use fanwire_sys::{Epoll, PollSet, Waker};

use super::socket_id::SocketId;
use super::sockets::{FullSockets, Sockets};

/// In a poll set, the sockets follow the waker, in the order of `Sockets::ids`.
pub(super) const FIRST_SOCKET: usize = 1;

#[derive(Debug)]
pub(super) struct PollRegistry {
    pub polled: PollSet,
    /// There are none unless they are asked for, since each adds work to every packet's arrival. A
    /// socket's token is its place in `Sockets::ids`.
    epolls: Vec<Arc<Epoll>>,
    /// The sockets that are watched for room to write.
    full: [FullSockets; 2],
}

impl PollRegistry {
    pub fn new(waker: &Waker, sockets: &mut Sockets) -> Self {
        let mut polled = PollSet::new();
        polled.push(waker.as_fd());
        let mut registry = Self { polled, epolls: Vec::new(), full: Default::default() };
        registry.sync(sockets);
        registry
    }

    #[inline]
    pub fn sync(&mut self, sockets: &mut Sockets) {
        let has_new_sockets = self.polled.len() < FIRST_SOCKET + sockets.ids.len();
        if has_new_sockets || self.full != sockets.full || sockets.has_replaced_sockets {
            self.update(sockets);
        }
    }

    #[cold]
    fn update(&mut self, sockets: &mut Sockets) {
        if std::mem::take(&mut sockets.has_replaced_sockets) {
            self.polled.truncate(FIRST_SOCKET);
        }
        let was_full = std::mem::replace(&mut self.full, sockets.full);
        for index in 0..sockets.ids.len() {
            let (id, entry) = (sockets.ids[index], FIRST_SOCKET + index);
            let is_new = entry == self.polled.len();
            if is_new {
                self.polled.push(sockets.descriptor(id));
            }
            if is_new || is_full(id, was_full) != is_full(id, self.full) {
                self.polled.watch_write(entry, is_full(id, self.full));
                // An error is ignored, as the node's timers still wake it.
                drop(self.register(index, sockets));
            }
        }
    }

    /// Adds a socket to the epoll sets afresh, so that it wakes the first in which a thread sleeps.
    fn register(&self, index: usize, sockets: &mut Sockets) -> io::Result<()> {
        let (id, token) = (sockets.ids[index], index as u64);
        let (descriptor, is_full) = (sockets.descriptor(id), is_full(id, self.full));
        self.epolls.iter().for_each(|epoll| epoll.remove(descriptor));
        self.epolls.iter().try_for_each(|epoll| match id {
            SocketId::Links => epoll.add(descriptor, token),
            _ => epoll.add_exclusive(descriptor, token, is_full),
        })
    }

    pub fn epoll(&mut self, sockets: &mut Sockets) -> io::Result<Arc<Epoll>> {
        if self.epolls.is_empty() {
            self.attach(&[Arc::new(Epoll::new()?)], sockets)?;
        }
        Ok(self.epolls[0].clone())
    }

    /// Keeps all the sockets in these epoll sets from now on, or else none of them.
    pub fn attach(&mut self, sets: &[Arc<Epoll>], sockets: &mut Sockets) -> io::Result<()> {
        self.sync(sockets);
        self.epolls.extend_from_slice(sets);
        let added = (0..sockets.ids.len()).try_for_each(|index| self.register(index, sockets));
        added.inspect_err(|_| self.detach(sockets))
    }

    /// Takes all the sockets out of the epoll sets.
    pub fn detach(&mut self, sockets: &mut Sockets) {
        for epoll in self.epolls.drain(..) {
            (0..sockets.ids.len())
                .for_each(|index| epoll.remove(sockets.descriptor(sockets.ids[index])));
        }
    }
}

fn is_full(id: SocketId, full: [FullSockets; 2]) -> bool {
    match id {
        SocketId::Unicast(network) => full[network as usize].unicast,
        SocketId::Multicast(network) => full[network as usize].multicast,
        _ => false,
    }
}
