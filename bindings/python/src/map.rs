//! The replicated map. Keys are bytes here, and text in Python.

use std::time::Duration;

use fanwire::{Binding, Change};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::convert::{Data, Time, to_bytes};
use crate::describe::{Fields, fields};
use crate::doorbell::Doorbell;
use crate::error::{Error, raise};
use crate::handle::SharedHandle;
use crate::node::Node;
use crate::wait::Deadline;

/// What `fanwire.Map` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Map(SharedHandle<fanwire::Map>);

impl Map {
    fn with_map<T>(
        &self,
        with_map: impl FnOnce(&fanwire::Map) -> fanwire::Result<T>,
    ) -> PyResult<T> {
        with_map(&self.0.cloned()?).map_err(raise)
    }

    /// Each slice of the wait uses a clone of the handle, so that other threads can read meanwhile.
    fn wait(
        &self,
        py: Python<'_>,
        timeout: Option<Time>,
        attempt: impl Fn(&fanwire::Map, Duration) -> fanwire::Result<()> + Sync,
    ) -> PyResult<()> {
        let attempt = |slice| Ok(attempt(&self.0.cloned()?, slice)?);
        Ok(Deadline::after(timeout).wait(py, attempt)??)
    }
}

#[pymethods]
impl Map {
    #[new]
    fn new(node: &Node, name: &str, create: bool, tombstones: Option<Time>) -> PyResult<Self> {
        let mut binding = Binding::new(name).create(create);
        if let Some(Time(life)) = tombstones {
            binding = binding.tombstones(life);
        }
        Ok(Self(SharedHandle::new(
            "map",
            &node.owner,
            node.open()?.map_with(binding).map_err(raise)?,
        )))
    }

    fn get<'py>(&self, py: Python<'py>, key: &[u8]) -> PyResult<Option<Bound<'py, PyBytes>>> {
        self.with_map(|map| map.get(key))?.map(|value| to_bytes(py, &value)).transpose()
    }

    fn len(&self) -> PyResult<usize> {
        self.with_map(fanwire::Map::len)
    }

    fn entries(&self, py: Python<'_>) -> PyResult<Vec<(Vec<u8>, Vec<u8>)>> {
        let map = self.0.cloned()?;
        py.detach(|| map.entries()).map_err(raise)
    }

    fn status(&self) -> PyResult<String> {
        Ok(self.with_map(fanwire::Map::status)?.to_string())
    }

    fn members(&self) -> PyResult<usize> {
        self.with_map(fanwire::Map::members)
    }

    fn set(&self, py: Python<'_>, key: &[u8], value: Data, timeout: Option<Time>) -> PyResult<()> {
        let value = value.bytes();
        self.wait(py, timeout, |map, slice| map.write_timeout(key, Some(value), slice))
    }

    fn remove(&self, py: Python<'_>, key: &[u8], timeout: Option<Time>) -> PyResult<()> {
        self.wait(py, timeout, |map, slice| map.write_timeout(key, None, slice))
    }

    fn wait_for_import(&self, py: Python<'_>, timeout: Option<Time>) -> PyResult<()> {
        self.wait(py, timeout, fanwire::Map::wait_for_import)
    }

    fn wait_until_current(&self, py: Python<'_>, timeout: Option<Time>) -> PyResult<()> {
        self.wait(py, timeout, fanwire::Map::wait_until_current)
    }

    fn wait_for_members(
        &self,
        py: Python<'_>,
        count: usize,
        timeout: Option<Time>,
    ) -> PyResult<()> {
        self.wait(py, timeout, |map, slice| map.wait_for_members(count, slice))
    }

    fn watch(&self) -> PyResult<Watcher> {
        Ok(Watcher(SharedHandle::new("watch", &self.0.owner, self.with_map(fanwire::Map::watch)?)))
    }

    fn arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.with_map(|map| map.wake_on_event(&doorbell.waker)).map(|()| true)
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

/// What `fanwire.Watcher` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Watcher(pub SharedHandle<fanwire::Watcher>);

#[pymethods]
impl Watcher {
    fn recv<'py>(&self, py: Python<'py>, timeout: Option<Time>) -> Fields<'py> {
        match self.0.wait(py, timeout, fanwire::Watcher::recv_timeout)? {
            Change::Set { key, value, writer, .. } => {
                fields!(py, kind: "set", key: key, value: value, writer: writer.to_string())
            }
            Change::Removed { key, writer, .. } => {
                fields!(py, kind: "removed", key: key, writer: writer.to_string())
            }
            Change::Status(status) => fields!(py, kind: "status", status: status.to_string()),
            Change::Reset => fields!(py, kind: "reset"),
            other => Err(Error::new_err(format!("this package does not know {other:?}"))),
        }
    }

    fn arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.0.arm(|watcher| watcher.wake_on_event(&doorbell.waker).map(|()| true))
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}
