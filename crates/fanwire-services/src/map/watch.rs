//! Those who follow a map: first its entries, then each change.

use std::collections::{BTreeMap, VecDeque};

use crate::ServiceError;
use crate::objects::Status;
use fanwire_proto::NodeId;
use fanwire_proto::try_copy;

/// The bytes of changes that may wait for one watcher, beside one more.
const QUEUE: usize = 16 << 20;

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
        /// The node that removed it.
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
    fn of_write(key: &[u8], value: Option<&[u8]>, writer: NodeId) -> Option<Self> {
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
enum Stage {
    /// The watcher is to be told to start again.
    Overrun,
    /// With the last key that was listed. Changes beyond it need no place in the queue.
    Listing(Option<Vec<u8>>),
    Following,
}

#[derive(Debug)]
struct Watch {
    stage: Stage,
    changes: VecDeque<Change>,
    bytes: usize,
}

impl Watch {
    fn new(stage: Stage) -> Self {
        Self { stage, changes: VecDeque::new(), bytes: 0 }
    }

    fn push(&mut self, change: Change) {
        if self.bytes >= QUEUE {
            *self = Self::new(Stage::Overrun);
        } else {
            self.bytes += change.footprint();
            self.changes.push_back(change);
        }
    }

    fn has_change(&self) -> bool {
        self.stage != Stage::Following || !self.changes.is_empty()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Watches {
    open: BTreeMap<WatchId, Watch>,
    last_id: u64,
    /// `None` while the map is being imported, when there is nothing to list.
    status: Option<Status>,
}

impl Watches {
    pub fn open(&mut self) -> WatchId {
        self.last_id += 1;
        self.open.insert(WatchId(self.last_id), Watch::new(Stage::Listing(None)));
        WatchId(self.last_id)
    }

    pub fn close(&mut self, id: WatchId) {
        self.open.remove(&id);
    }

    pub fn on_write(&mut self, key: &[u8], value: Option<&[u8]>, writer: NodeId) {
        let is_past = |watch: &&mut Watch| match &watch.stage {
            Stage::Overrun => false,
            Stage::Listing(last) => last.as_deref().is_some_and(|last| key <= last),
            Stage::Following => true,
        };
        for watch in self.open.values_mut().filter(is_past) {
            match Change::of_write(key, value, writer) {
                Some(change) => watch.push(change),
                None => *watch = Watch::new(Stage::Overrun),
            }
        }
    }

    pub fn on_status(&mut self, status: Status) {
        self.status = Some(status);
        let following = self.open.values_mut().filter(|watch| watch.stage == Stage::Following);
        following.for_each(|watch| watch.push(Change::Status(status)));
    }

    pub fn has_change(&self, id: WatchId) -> bool {
        self.status.is_some() && self.open.get(&id).is_some_and(Watch::has_change)
    }

    pub fn has_changes(&self) -> bool {
        self.status.is_some() && self.open.values().any(Watch::has_change)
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
        match &mut watch.stage {
            Stage::Overrun => {
                watch.stage = Stage::Listing(None);
                return Ok(Some(Change::Reset));
            }
            Stage::Listing(last) => {
                if let Some((key, value, writer)) = entry_after(last.as_deref()) {
                    let copies = try_copy(key).zip(Change::of_write(key, Some(value), writer));
                    let (key, change) =
                        copies.ok_or(ServiceError::NoMemory { size: key.len() + value.len() })?;
                    *last = Some(key);
                    return Ok(Some(change));
                }
                watch.stage = Stage::Following;
                watch.bytes += Change::Status(status).footprint();
                watch.changes.push_back(Change::Status(status));
            }
            Stage::Following => {}
        }
        Ok(watch.changes.pop_front().inspect(|change| watch.bytes -= change.footprint()))
    }
}
