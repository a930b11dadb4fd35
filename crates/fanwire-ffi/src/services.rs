//! The handles of requests, maps and views.

use std::time::Duration;

use fanwire::{
    Binding, Change, Error, Map, Replies, Reply, Request, Responder, View, Views, Watcher,
};

use crate::error::{CallError, Result, Status};
use crate::handle::{self, kind};
use crate::nodes::node;
use crate::waiting::wait_in_slices;

kind!(Replies, 7, "stream of replies");
kind!(Responder, 8, "responder");
kind!(Map, 10, "map");
kind!(Watcher, 11, "watcher");
kind!(Views, 12, "stream of views");

/// Where there is no member, fail with FANWIRE_NO_MEMBERS rather than begin the map here.
pub const FANWIRE_JOIN_ONLY: u32 = 1;

pub fn ask(node_handle: u64, topic: &str, data: &[u8], timeout: Duration) -> Result<u64> {
    const FULL: &str = "too many requests are open or unsent; close some, or let them finish";
    match node(node_handle)?.ask(topic, data, timeout) {
        Err(Error::WouldBlock) => Err(CallError::new(Status::Limit, FULL)),
        replies => handle::open(replies?),
    }
}

pub fn wait_for_reply(handle: u64, timeout: Duration) -> Result<()> {
    let replies = handle::enter::<Replies>(handle)?;
    wait_in_slices(&replies.liveness(), timeout, |slice| replies.wait(slice))
}

/// Fails with `NoReply` once every responder has replied, declined or gone.
pub fn next_reply(handle: u64) -> Result<Reply> {
    const OVER: &str = "every responder has replied, dropped the request or gone; ask again";
    let mut replies = handle::enter::<Replies>(handle)?;
    wait_in_slices(&replies.liveness(), Duration::MAX, |slice| replies.wait(slice))?;
    replies.recv()?.ok_or_else(|| CallError::new(Status::NoReply, OVER))
}

pub fn next_request(handle: u64, timeout: Duration) -> Result<Request> {
    let mut responder = handle::enter::<Responder>(handle)?;
    wait_in_slices(&responder.liveness(), timeout, |slice| responder.recv_timeout(slice))
}

/// A `tombstones_ns` of 0 stands for the default.
pub fn open_map(node_handle: u64, name: &str, flags: u32, tombstones_ns: u64) -> Result<u64> {
    if flags & !FANWIRE_JOIN_ONLY != 0 {
        let message = format!("{flags:#x} has an unknown flag; use 0 or FANWIRE_JOIN_ONLY");
        return Err(CallError::argument(message));
    }
    let mut binding = Binding::new(name).create(flags & FANWIRE_JOIN_ONLY == 0);
    if tombstones_ns != 0 {
        binding = binding.tombstones(Duration::from_nanos(tombstones_ns));
    }
    handle::open(node(node_handle)?.map_with(binding)?)
}

pub fn wait_on_map(
    handle: u64,
    timeout: Duration,
    wait: impl Fn(&Map, Duration) -> fanwire::Result<()>,
) -> Result<()> {
    let map = handle::share::<Map>(handle)?;
    wait_in_slices(&map.liveness(), timeout, |slice| wait(&map, slice))
}

/// Sets a key, or with `None` removes it.
pub fn write(handle: u64, key: &[u8], value: Option<&[u8]>, timeout: Duration) -> Result<()> {
    // Only a refused `try_` call makes an event loop come back to try again.
    wait_on_map(handle, timeout, |map, slice| match slice.is_zero() {
        true => map.try_write(key, value),
        false => map.write_timeout(key, value, slice),
    })
}

pub fn watch_map(handle: u64) -> Result<u64> {
    handle::open(handle::share::<Map>(handle)?.watch()?)
}

pub fn next_change(handle: u64, timeout: Duration) -> Result<Change> {
    let mut watcher = handle::enter::<Watcher>(handle)?;
    wait_in_slices(&watcher.liveness(), timeout, |slice| watcher.recv_timeout(slice))
}

pub fn watch_topic(node_handle: u64, topic: &str) -> Result<u64> {
    handle::open(node(node_handle)?.watch(topic)?)
}

pub fn next_view(handle: u64, timeout: Duration) -> Result<View> {
    let mut views = handle::enter::<Views>(handle)?;
    wait_in_slices(&views.liveness(), timeout, |slice| views.recv_timeout(slice))
}

/// How far a copy of a map can be relied on.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum MapStatus {
    /// It has no entries yet, and writes wait.
    Importing = 0,
    /// As far as it knows, it lacks only the writes that are on their way.
    Current = 1,
    /// It lacks writes, has lost touch with at least half of the members, or could not look for them.
    Stale = 2,
}

impl From<fanwire::Status> for MapStatus {
    fn from(status: fanwire::Status) -> Self {
        match status {
            fanwire::Status::Importing => Self::Importing,
            fanwire::Status::Current => Self::Current,
            _ => Self::Stale,
        }
    }
}

/// The steps in a watcher's view of a map. Applied in order to an empty map, they give a copy.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum ChangeKind {
    /// A key has a value.
    Set = 0,
    /// A key that had a value has none.
    Removed = 1,
    /// The map's status has changed, or all of its entries have now been listed.
    Status = 2,
    /// The watcher fell too far behind. Its copy is to be emptied, as the entries are listed again.
    Reset = 3,
}

/// A change in one shape for every kind. The fields that a kind lacks are empty.
pub struct FlatChange {
    pub kind: ChangeKind,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub writer: u64,
    pub status: MapStatus,
}

impl TryFrom<Change> for FlatChange {
    type Error = CallError;

    fn try_from(change: Change) -> Result<Self> {
        let (key, value, status) = (Vec::new(), Vec::new(), MapStatus::Importing);
        let reset = Self { kind: ChangeKind::Reset, key, value, writer: 0, status };
        Ok(match change {
            Change::Set { key, value, writer, .. } => {
                Self { kind: ChangeKind::Set, key, value, writer: writer.into(), ..reset }
            }
            Change::Removed { key, writer, .. } => {
                Self { kind: ChangeKind::Removed, key, writer: writer.into(), ..reset }
            }
            Change::Status(status) => {
                Self { kind: ChangeKind::Status, status: status.into(), ..reset }
            }
            Change::Reset => reset,
            _ => return Err(CallError::new(Status::Internal, "a map made an unknown change")),
        })
    }
}
