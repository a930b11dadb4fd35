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
    /// Made only when it is asked for, since it adds work to every packet's arrival.
    epoll: Option<Arc<Epoll>>,
    /// The sockets that are watched for room to write.
    full: [FullSockets; 2],
}

impl PollRegistry {
    pub fn new(waker: &Waker, sockets: &mut Sockets) -> Self {
        let mut polled = PollSet::new();
        polled.push(waker.as_fd());
        let mut registry = Self { polled, epoll: None, full: Default::default() };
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

    /// Errors from the epoll set are ignored, as the node's timers still wake it.
    #[cold]
    fn update(&mut self, sockets: &mut Sockets) {
        // Every socket is added again. The epoll set has already dropped those that were closed,
        // and refuses those that it still has.
        if std::mem::take(&mut sockets.has_replaced_sockets) {
            self.polled.truncate(FIRST_SOCKET);
        }
        self.full = sockets.full;
        for index in 0..sockets.ids.len() {
            let (id, entry) = (sockets.ids[index], FIRST_SOCKET + index);
            let descriptor = sockets.descriptor(id);
            if entry == self.polled.len() {
                self.polled.push(descriptor);
                self.epoll.iter().for_each(|epoll| drop(epoll.add(descriptor, 0)));
            }
            let is_full = match id {
                SocketId::Unicast(network) => self.full[network as usize].unicast,
                SocketId::Multicast(network) => self.full[network as usize].multicast,
                _ => continue,
            };
            self.polled.watch_write(entry, is_full);
            self.epoll.iter().for_each(|epoll| drop(epoll.watch_write(descriptor, 0, is_full)));
        }
    }

    pub fn epoll(&mut self, sockets: &mut Sockets) -> io::Result<Arc<Epoll>> {
        if let Some(epoll) = &self.epoll {
            return Ok(epoll.clone());
        }
        let epoll = Arc::new(Epoll::new()?);
        self.attach(epoll.clone(), sockets).map(|()| epoll)
    }

    /// Keeps all the sockets in an empty epoll set from now on, or else none of them.
    pub fn attach(&mut self, epoll: Arc<Epoll>, sockets: &mut Sockets) -> io::Result<()> {
        let added = (0..self.polled.len() - FIRST_SOCKET)
            .try_for_each(|index| epoll.add(sockets.descriptor(sockets.ids[index]), 0));
        self.epoll = Some(epoll);
        self.update(sockets);
        added.inspect_err(|_| self.detach(sockets))
    }

    /// Takes all the sockets out of the epoll set.
    pub fn detach(&mut self, sockets: &mut Sockets) {
        if let Some(epoll) = self.epoll.take() {
            (0..sockets.ids.len())
                .for_each(|index| epoll.remove(sockets.descriptor(sockets.ids[index])));
        }
    }
}
