//! The state of a live object: a map, or the application's own.

use std::any::Any;
use std::fmt;

use super::no_memory;
use crate::map::LwwMap;
use fanwire_proto::NodeId;
use fanwire_proto::Time;
use fanwire_proto::try_copy;

/// An application's state. After an error, its member leaves the object.
pub trait StateMachine: Any + Send {
    fn snapshot(&self) -> Result<Vec<u8>, String>;
    /// Replaces the state.
    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String>;
    fn apply(&mut self, writer: NodeId, update: &[u8]) -> Result<(), String>;
}

pub enum ObjectState {
    /// It merges snapshots, so no two of its states ever conflict.
    Map(LwwMap),
    Custom(Box<dyn StateMachine>),
}

/// Stands in for an application's object that has been given back.
struct Frozen(Vec<u8>);

impl StateMachine for Frozen {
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
    /// Takes out an application's object, and leaves its snapshot.
    pub(crate) fn freeze(&mut self) -> Result<Option<Self>, String> {
        let Self::Custom(object) = self else { return Ok(None) };
        let frozen = Self::Custom(Box::new(Frozen(object.snapshot()?)));
        Ok(Some(std::mem::replace(self, frozen)))
    }

    /// `None` if there is no memory for it.
    pub(crate) fn snapshot(&self, now: Time) -> Result<Option<Vec<u8>>, String> {
        match self {
            Self::Map(map) => Ok(map.snapshot(now)),
            Self::Custom(object) => object.snapshot().map(Some),
        }
    }

    pub(crate) fn restore(&mut self, now: Time, snapshot: &[u8]) -> Result<(), String> {
        match self {
            Self::Map(map) => map.merge(now, snapshot),
            Self::Custom(object) => object.restore(snapshot),
        }
    }

    pub(crate) fn apply(&mut self, now: Time, writer: NodeId, update: &[u8]) -> Result<(), String> {
        match self {
            Self::Map(map) => map.apply(now, writer, update),
            Self::Custom(object) => object.apply(writer, update),
        }
    }
}
