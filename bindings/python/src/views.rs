//! Watching who publishes a topic and who subscribes to it.

use pyo3::prelude::*;

use crate::convert::Time;
use crate::describe::{Fields, fields, ids};
use crate::doorbell::Doorbell;
use crate::error::raise;
use crate::handle::SharedHandle;
use crate::node::Node;

/// What `fanwire.Views` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Views(SharedHandle<fanwire::Views>);

#[pymethods]
impl Views {
    #[new]
    fn new(node: &Node, topic: &str) -> PyResult<Self> {
        Ok(Self(SharedHandle::new("watch", &node.owner, node.owner.watch(topic).map_err(raise)?)))
    }

    fn recv<'py>(&self, py: Python<'py>, timeout: Option<Time>) -> Fields<'py> {
        let view = self.0.wait(py, timeout, fanwire::Views::recv_timeout)?;
        fields!(py,
            number: view.number,
            publishers: ids(py, &view.publishers)?,
            subscribers: ids(py, &view.subscribers)?,
            after_gap: view.after_gap,
        )
    }

    fn arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.0.arm(|views| views.wake_on_event(&doorbell.waker).map(|()| true))
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}
