//! The state of a live object: a map, or the application's own.

use std::any::Any;
use std::fmt;

use fanwire_proto::{NodeId, Time, try_copy};

use crate::base::error::{ReplicaError, no_memory};
use crate::map::LwwMap;

/// An application's state. After an error, which is its cause in words, the member leaves the
/// object.
pub trait StateMachine: Any + Send {
    fn snapshot(&self) -> Result<Vec<u8>, String>;
    /// Replaces the whole state.
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String>;
    fn apply(&mut self, writer: NodeId, update: &[u8]) -> Result<(), String>;
}

pub enum ObjectState {
    /// A map merges snapshots, so two of its states never conflict.
    Map(LwwMap),
    Custom(Box<dyn StateMachine>),
}

/// The snapshot that stands in for an application's object during a handover.
struct FrozenState(Vec<u8>);

impl StateMachine for FrozenState {
    fn snapshot(&self) -> Result<Vec<u8>, String> {
        try_copy(&self.0).ok_or_else(|| no_memory(self.0.len()))
    }

    fn restore(&mut self, _: &[u8]) -> Result<(), String> {
        Err("it has been unbound".into())
    }

    fn apply(&mut self, _: NodeId, _: &[u8]) -> Result<(), String> {
        Err("it has been unbound".into())
    }
}

impl fmt::Debug for ObjectState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Map(map) => write!(f, "Map of {} keys", map.len()),
            Self::Custom(_) => f.write_str("Custom"),
        }
    }
}

impl ObjectState {
    /// Takes out an application's object, and leaves its snapshot in its place. A map stays.
    pub(crate) fn freeze(&mut self) -> Result<Option<Self>, String> {
        let Self::Custom(object) = self else { return Ok(None) };
        let frozen = Self::Custom(Box::new(FrozenState(object.snapshot()?)));
        Ok(Some(std::mem::replace(self, frozen)))
    }

    /// Returns `None` if there is no memory for a map's snapshot at present.
    pub(crate) fn snapshot(
        &self,
        now: Time,
        with_versions: bool,
    ) -> Result<Option<Vec<u8>>, ReplicaError> {
        match self {
            Self::Map(map) => Ok(map.snapshot(now, with_versions)),
            Self::Custom(object) => object.snapshot().map(Some).map_err(ReplicaError::Broken),
        }
    }
}
