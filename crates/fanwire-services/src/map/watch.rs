//! A map's watchers, each of which is given the entries and then every change.

use std::collections::{BTreeMap, VecDeque};

use fanwire_proto::{NodeId, try_copy};

use crate::base::error::ServiceError;
use crate::base::status::Status;

/// The bytes of changes that may wait for one watcher. One more change may exceed this.
const MAX_QUEUED: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchId(u64);

/// One step in a watcher's view of a map. Applied in order to an empty map, they give a copy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A key has this value.
    #[non_exhaustive]
    Set {
        /// The key.
        key: Vec<u8>,
        /// Its value.
        value: Vec<u8>,
        /// The node that wrote it.
        writer: NodeId,
    },
    /// A key that had a value has none.
    #[non_exhaustive]
    Removed {
        /// The key.
        key: Vec<u8>,
        /// The node that removed it or, if the removal is so old that its
        /// tombstone is gone, the member whose snapshot lacked the key.
        writer: NodeId,
    },
    /// The map's status has changed, or all of its entries have now been listed.
    Status(Status),
    /// The watcher has fallen too far behind. Its copy is to be emptied, as the entries are listed
    /// again.
    Reset,
}

impl Change {
    /// `None` if the allocator refuses.
    fn from_write(key: &[u8], value: Option<&[u8]>, writer: NodeId) -> Option<Self> {
        let key = try_copy(key)?;
        Some(match value {
            Some(value) => Self::Set { key, value: try_copy(value)?, writer },
            None => Self::Removed { key, writer },
        })
    }

    fn footprint(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Set { key, value, .. } => key.len() + value.len(),
                Self::Removed { key, .. } => key.len(),
                Self::Status(_) | Self::Reset => 0,
            }
    }
}

#[derive(Debug, PartialEq, Eq)]
enum WatchPhase {
    /// Changes have been dropped, so the watcher must be told to start again.
    Overrun,
    /// The entries are being listed, up to this key so far. A change to a later key need not be
    /// queued, since the listing will show it.
    Listing(Option<Vec<u8>>),
    Streaming,
}

#[derive(Debug)]
struct WatchQueue {
    phase: WatchPhase,
    changes: VecDeque<Change>,
    bytes: usize,
}

impl WatchQueue {
    fn new(phase: WatchPhase) -> Self {
        Self { phase, changes: VecDeque::new(), bytes: 0 }
    }

    fn push(&mut self, change: Change) {
        if self.bytes >= MAX_QUEUED {
            *self = Self::new(WatchPhase::Overrun);
        } else {
            self.bytes += change.footprint();
            self.changes.push_back(change);
        }
    }

    fn has_change(&self) -> bool {
        self.phase != WatchPhase::Streaming || !self.changes.is_empty()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Watches {
    open: BTreeMap<WatchId, WatchQueue>,
    last_id: u64,
    /// `None` while the map is being imported, when there is nothing to list.
    status: Option<Status>,
}

impl Watches {
    pub fn open(&mut self) -> WatchId {
        self.last_id += 1;
        self.open.insert(WatchId(self.last_id), WatchQueue::new(WatchPhase::Listing(None)));
        WatchId(self.last_id)
    }

    pub fn close(&mut self, id: WatchId) {
        self.open.remove(&id);
    }

    pub fn on_write(&mut self, key: &[u8], value: Option<&[u8]>, writer: NodeId) {
        let has_listed_key = |watch: &&mut WatchQueue| match &watch.phase {
            WatchPhase::Overrun => false,
            WatchPhase::Listing(last) => last.as_deref().is_some_and(|last| key <= last),
            WatchPhase::Streaming => true,
        };
        for watch in self.open.values_mut().filter(has_listed_key) {
            match Change::from_write(key, value, writer) {
                Some(change) => watch.push(change),
                None => *watch = WatchQueue::new(WatchPhase::Overrun),
            }
        }
    }

    pub fn on_status(&mut self, status: Status) {
        self.status = Some(status);
        let streaming = self.open.values_mut().filter(|watch| watch.phase == WatchPhase::Streaming);
        streaming.for_each(|watch| watch.push(Change::Status(status)));
    }

    pub fn has_change(&self, id: WatchId) -> bool {
        self.status.is_some() && self.open.get(&id).is_some_and(WatchQueue::has_change)
    }

    pub fn has_any_change(&self) -> bool {
        self.status.is_some() && self.open.values().any(WatchQueue::has_change)
    }

    /// `entry_after` gives the map's first entry beyond a key.
    pub fn next<'a>(
        &mut self,
        id: WatchId,
        entry_after: impl FnOnce(Option<&[u8]>) -> Option<(&'a [u8], &'a [u8], NodeId)>,
    ) -> Result<Option<Change>, ServiceError> {
        let Some((status, watch)) = self.status.zip(self.open.get_mut(&id)) else {
            return Ok(None);
        };
        match &mut watch.phase {
            WatchPhase::Overrun => {
                watch.phase = WatchPhase::Listing(None);
                return Ok(Some(Change::Reset));
            }
            WatchPhase::Listing(last) => {
                if let Some((key, value, writer)) = entry_after(last.as_deref()) {
                    let copies = try_copy(key).zip(Change::from_write(key, Some(value), writer));
                    let (key, change) =
                        copies.ok_or(ServiceError::NoMemory { size: key.len() + value.len() })?;
                    *last = Some(key);
                    return Ok(Some(change));
                }
                watch.phase = WatchPhase::Streaming;
                watch.bytes += Change::Status(status).footprint();
                watch.changes.push_back(Change::Status(status));
            }
            WatchPhase::Streaming => {}
        }
        Ok(watch.changes.pop_front().inspect(|change| watch.bytes -= change.footprint()))
    }
}
