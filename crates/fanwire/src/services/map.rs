//! The replicated map.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use fanwire_services::{Change, LwwMap, ObjectState, Status, WatchId};

use super::binding::{ObjectHandle, common_object_methods, wall_time};
use super::call::{ServiceCall, block_unless};
use super::errors::to_error;
use super::{Binding, ServiceResource};
use crate::Node;
use crate::error::{Error, Result};

fn copy(bytes: &[u8]) -> Result<Vec<u8>> {
    fanwire_proto::try_copy(bytes).ok_or_else(|| Error::no_memory(bytes.len()))
}

impl Node {
    /// Joins a map, and waits until its entries have been imported from a member. If there is
    /// none, which takes about 250 ms to find out, the map begins here, empty. It is then
    /// [stale](Status::Stale) for as long as the node's seeds or etcd have never answered.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`map_with`](Self::map_with).
    pub fn map(&self, name: &str, timeout: Duration) -> Result<Map> {
        let map = self.map_with(Binding::new(name))?;
        map.wait_for_import(timeout).map(|()| map)
    }

    /// As [`map`](Self::map), with options, and without waiting: while its status is
    /// [`Status::Importing`] the map is empty, and writes wait.
    ///
    /// # Errors
    ///
    /// [`Error::Topic`] for a bad name, [`Error::Limit`] or [`Error::Closed`];
    /// [`Error::Conflict`] if this node has the map with another time for tombstones.
    pub fn map_with(&self, binding: Binding) -> Result<Map> {
        let empty = ObjectState::Map(LwwMap::new(binding.options.retention));
        Ok(Map { handle: ObjectHandle::open(self, binding, empty)? })
    }
}

/// A copy of a map that every member can write to. From [`Node::map`]. The map lives while it has
/// a member, and this node is one until its last handle is dropped.
///
/// Reads are local. A write takes effect here at once, and is multicast. Of the writes to one key,
/// the latest wins, by a clock that the members share; a write beats every one that its member had
/// seen, whatever the wall clocks say. So members that can reach each other end identical.
#[derive(Clone, Debug)]
pub struct Map {
    pub(super) handle: Arc<ObjectHandle>,
}

impl Map {
    common_object_methods!();

    fn read<T>(&self, read: impl FnOnce(&LwwMap) -> T) -> Result<T> {
        self.handle.with_replica(|replica| replica.map().map(read).ok_or(Error::Closed))
    }

    /// A key's value in this copy.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let key = key.as_ref();
        self.read(|map| map.get(key).map(copy).transpose())?
    }

    /// The keys that have a value.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn len(&self) -> Result<usize> {
        self.read(LwwMap::len)
    }

    /// Whether no key has a value.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn is_empty(&self) -> Result<bool> {
        self.read(LwwMap::is_empty)
    }

    /// Every key with its value, at one moment, in order of key.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn entries(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        self.read(|map| map.iter().map(|(key, value)| Ok((copy(key)?, copy(value)?))).collect())?
    }

    /// Gives a key a value. It waits while the pace holds the node back.
    ///
    /// # Errors
    ///
    /// [`Error::MessageTooLarge`], [`Error::Limit`] if the map would outgrow `memory` or 512 MiB,
    /// and as for [`status`](Self::status).
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write_timeout(key.as_ref(), Some(value.as_ref()), Duration::MAX)
    }

    /// Removes a key, and leaves a [tombstone](Binding::tombstones). It waits as `set` does.
    ///
    /// # Errors
    ///
    /// As for [`set`](Self::set).
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.write_timeout(key.as_ref(), None, Duration::MAX)
    }

    pub(super) fn write_map(
        &self,
        call: ServiceCall<'_>,
        key: &[u8],
        value: Option<&[u8]>,
    ) -> Result<()> {
        let ObjectHandle { id, name, .. } = &*self.handle;
        let times = (call.now, wall_time());
        call.services.write_map(times, call.node, *id, (key, value)).map_err(to_error(name))
    }

    /// Sets a key, or with `None` removes it, and waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`set`](Self::set).
    pub fn write_timeout(&self, key: &[u8], value: Option<&[u8]>, timeout: Duration) -> Result<()> {
        self.handle.driver.call_with_room(timeout, |call| self.write_map(call, key, value))
    }

    /// Sets a key, or with `None` removes it. It never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], and as for [`set`](Self::set).
    pub fn try_write(&self, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        let driver = &self.handle.driver;
        driver.record_would_block(driver.try_call(|call| self.write_map(call, key, value)))
    }

    /// Follows the map: every entry as a [`Change::Set`], then a [`Change::Status`], and from
    /// then on each change, this node's own included.
    ///
    /// # Errors
    ///
    /// As for [`status`](Self::status).
    pub fn watch(&self) -> Result<Watcher> {
        let handle = self.handle.clone();
        handle.with_replica(|_| Ok(()))?;
        let id = handle.driver.call(|call| call.services.watch(handle.id).ok_or(Error::Closed))?;
        Ok(Watcher { handle, id, last_turn: 0 })
    }
}

/// The changes to a map, in the order in which this member made them. From [`Map::watch`]. It keeps
/// the node a member.
///
/// It holds nobody back: once 16 MiB of changes are waiting, it gets a [`Change::Reset`].
#[derive(Debug)]
pub struct Watcher {
    pub(super) handle: Arc<ObjectHandle>,
    id: WatchId,
    pub(super) last_turn: u64,
}

impl Watcher {
    pub(super) fn take(&self, call: ServiceCall<'_>) -> Result<Change> {
        let ObjectHandle { id, name, .. } = &*self.handle;
        call.services.next_change(*id, self.id).map_err(to_error(name))?.ok_or(Error::WouldBlock)
    }

    /// Waits for the next change.
    ///
    /// # Errors
    ///
    /// As for [`Map::status`].
    pub fn recv(&mut self) -> Result<Change> {
        self.recv_timeout(Duration::MAX)
    }

    /// As [`recv`](Self::recv), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`Map::status`].
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Change> {
        self.handle.driver.call_on_wakeup(timeout, |call| self.take(call))
    }

    /// As [`recv`](Self::recv), but never waits.
    ///
    /// # Errors
    ///
    /// [`Error::WouldBlock`], and as for [`Map::status`].
    pub fn try_recv(&mut self) -> Result<Change> {
        self.handle.driver.try_call(|call| self.take(call))
    }

    /// Waits until there is a change, without taking it.
    ///
    /// # Errors
    ///
    /// [`Error::TimedOut`], and as for [`Map::status`].
    pub fn wait(&self, timeout: Duration) -> Result<()> {
        self.handle.driver.call_on_wakeup(timeout, |call| self.check_ready(call))
    }

    pub(super) fn check_ready(&self, call: ServiceCall<'_>) -> Result<()> {
        let ObjectHandle { id, name, .. } = &*self.handle;
        block_unless(call.services.has_change(*id, self.id).map_err(to_error(name))?)
    }

    /// As [`Replies::wake_on_event`](crate::Replies::wake_on_event).
    ///
    /// # Errors
    ///
    /// [`Error::Conflict`] on a caller-driven node.
    pub fn wake_on_event(&self, task: &Waker) -> Result<()> {
        let driver = &self.handle.driver;
        driver.wake_later(&driver.service_hub.wakeup, task)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.handle.driver.release(ServiceResource::Watch(self.handle.id, self.id));
    }
}
