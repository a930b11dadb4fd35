//! The replicated map.

use std::ffi::{c_char, c_void};

use fanwire::{Map, Watcher};

use super::arguments::{array, id, out, required, text, write_handle};
use super::call;
use super::node::NodeHandle;
use crate::error::Status;
use crate::handle;
use crate::services::{self, ChangeKind, FlatChange, MapStatus};
use crate::waiting::duration;

/// A copy of a map that every member can write to. Reads are local. Any thread may use it.
pub struct MapHandle;

/// The changes to a map, for one thread at a time. It keeps the node a member.
pub struct WatcherHandle;

/// A key and its value.
#[repr(C)]
pub struct Entry {
    /// The key's bytes.
    pub key: *const c_void,
    /// The length of `key`.
    pub key_size: usize,
    /// The value's bytes.
    pub value: *const c_void,
    /// The length of `value`.
    pub value_size: usize,
}

/// One copy of a map, at one moment.
#[repr(C)]
pub struct MapState {
    /// How far it can be relied on.
    pub status: MapStatus,
    /// The keys that have a value.
    pub entries: usize,
    /// The members that get its writes, itself included.
    pub members: usize,
    /// Room for later releases.
    pub reserved: [u64; 4],
}

/// One step in a watcher's view of a map.
#[repr(C)]
pub struct MapChange {
    /// What happened.
    pub kind: ChangeKind,
    /// The key that was set or removed, and the value that was set.
    pub entry: Entry,
    /// The node that set or removed it.
    pub writer: u64,
    /// For FANWIRE_CHANGE_STATUS.
    pub status: MapStatus,
}

/// Is given an entry.
pub type OnEntry = Option<unsafe extern "C" fn(context: *mut c_void, entry: *const Entry)>;
/// Is given a change.
pub type OnChange = Option<unsafe extern "C" fn(context: *mut c_void, change: *const MapChange)>;

impl Entry {
    fn new(key: &[u8], value: &[u8]) -> Self {
        let (key_size, value_size) = (key.len(), value.len());
        Self { key: key.as_ptr().cast(), key_size, value: value.as_ptr().cast(), value_size }
    }
}

/// Joins a map, and waits until its entries have been imported from a member. If there is none,
/// which takes about 250 ms to find out, the map begins here, empty.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_open(
    node: *mut NodeHandle,
    name: *const c_char,
    timeout_ns: u64,
    map: *mut *mut MapHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(map, || {
            let node = crate::nodes::node(id(node))?;
            handle::open(node.map(text(name, "name")?, duration(timeout_ns))?)
        })
    })
}

/// As `fanwire_map_open`, without waiting. `flags` is 0 or FANWIRE_JOIN_ONLY. A removed key is
/// remembered for at least `tombstones_ns`, or with 0 for an hour.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_open_with(
    node: *mut NodeHandle,
    name: *const c_char,
    flags: u32,
    tombstones_ns: u64,
    map: *mut *mut MapHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        write_handle(map, || {
            services::open_map(id(node), text(name, "name")?, flags, tombstones_ns)
        })
    })
}

/// Gives `on_entry` a key's entry, if it has one.
/// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_get(
    map: *const MapHandle,
    key: *const c_void,
    key_size: usize,
    on_entry: OnEntry,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_entry = required(on_entry, "on_entry")?;
        // SAFETY: the header's contract.
        let key: &[u8] = unsafe { array(key.cast(), key_size, "key")? };
        if let Some(value) = handle::share::<Map>(id(map))?.get(key)? {
            // SAFETY: the header's contract.
            unsafe { on_entry(context, &Entry::new(key, &value)) };
        }
        Ok(())
    })
}

/// Gives `on_entry` every entry of one moment, in order of key.
/// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_entries(
    map: *const MapHandle,
    on_entry: OnEntry,
    context: *mut c_void,
) -> Status {
    call(|| {
        let on_entry = required(on_entry, "on_entry")?;
        for (key, value) in handle::share::<Map>(id(map))?.entries()? {
            // SAFETY: the header's contract.
            unsafe { on_entry(context, &Entry::new(&key, &value)) };
        }
        Ok(())
    })
}

/// Gives a key a value. It waits up to `timeout_ns` while the pace holds the node back.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE, FANWIRE_LIMIT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_set(
    map: *mut MapHandle,
    key: *const c_void,
    key_size: usize,
    value: *const c_void,
    value_size: usize,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        let value = Some(array(value.cast(), value_size, "value")?);
        services::write(id(map), array(key.cast(), key_size, "key")?, value, duration(timeout_ns))
    })
}

/// Removes a key. It waits as `fanwire_map_set` does.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_TOO_LARGE, FANWIRE_LIMIT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_remove(
    map: *mut MapHandle,
    key: *const c_void,
    key_size: usize,
    timeout_ns: u64,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe {
        services::write(id(map), array(key.cast(), key_size, "key")?, None, duration(timeout_ns))
    })
}

/// Describes this copy.
/// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_map_describe(
    map: *const MapHandle,
    state: *mut MapState,
) -> Status {
    call(|| {
        let map = handle::share::<Map>(id(map))?;
        let (status, entries, members) = (map.status()?.into(), map.len()?, map.members()?);
        // SAFETY: the header's contract.
        required(unsafe { out(state) }, "state")?.write(MapState {
            status,
            entries,
            members,
            reserved: [0; 4],
        });
        Ok(())
    })
}

/// Waits until this copy is current.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_map_wait_until_current(map: *mut MapHandle, timeout_ns: u64) -> Status {
    call(|| services::wait_on_map(id(map), duration(timeout_ns), Map::wait_until_current))
}

/// Waits until the map has `count` members, this one included.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_map_wait_for_members(
    map: *mut MapHandle,
    count: usize,
    timeout_ns: u64,
) -> Status {
    let wait = |map: &Map, slice| map.wait_for_members(count, slice);
    call(|| services::wait_on_map(id(map), duration(timeout_ns), wait))
}

/// Frees the handle. The node is a member until its last handle and watcher are closed.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_map_close(map: *mut MapHandle) -> Status {
    call(|| handle::close::<Map>(id(map)))
}

/// Follows a map: every entry as a set, then its status, and from then on each change.
/// Errors: FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_watcher_open(
    map: *mut MapHandle,
    watcher: *mut *mut WatcherHandle,
) -> Status {
    // SAFETY: the header's contract.
    call(|| unsafe { write_handle(watcher, || services::watch_map(id(map))) })
}

/// Waits up to `timeout_ns` for a change, and gives it to `on_change` unless that is NULL.
/// Errors: FANWIRE_TIMED_OUT, FANWIRE_NO_MEMBERS, FANWIRE_LEFT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fanwire_watcher_next(
    watcher: *mut WatcherHandle,
    timeout_ns: u64,
    on_change: OnChange,
    context: *mut c_void,
) -> Status {
    call(|| {
        let FlatChange { kind, key, value, writer, status } =
            services::next_change(id(watcher), duration(timeout_ns))?.try_into()?;
        let change = MapChange { kind, entry: Entry::new(&key, &value), writer, status };
        if let Some(on_change) = on_change {
            // SAFETY: the header's contract.
            unsafe { on_change(context, &change) };
        }
        Ok(())
    })
}

/// Frees the watcher.
#[unsafe(no_mangle)]
pub extern "C" fn fanwire_watcher_close(watcher: *mut WatcherHandle) -> Status {
    call(|| handle::close::<Watcher>(id(watcher)))
}
