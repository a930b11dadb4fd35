//! Opening, asking and closing a node.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fanwire::Settings;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::convert::Time;
use crate::describe::{self, Fields};
use crate::doorbell::Doorbell;
use crate::error::raise;
use crate::lifetime::NodeOwner;
use crate::wait::{in_background, on_another_thread, wait};
use crate::wait_any::{Source, wait_any};

type Reports<'py> = PyResult<Vec<Bound<'py, PyDict>>>;

/// What `fanwire.Node` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Node {
    pub owner: Arc<NodeOwner>,
    settings: Settings,
}

impl Node {
    /// The node, for reports, which a closed node still gives.
    fn here(&self) -> PyResult<&fanwire::Node> {
        self.owner.check_process().map_err(raise)?;
        Ok(&self.owner)
    }

    /// The node, for calls that a closed node is to refuse.
    pub fn open(&self) -> PyResult<Arc<NodeOwner>> {
        self.owner.check_open().map_err(raise)?;
        Ok(self.owner.clone())
    }
}

#[pymethods]
impl Node {
    #[new]
    fn new(
        py: Python<'_>,
        config: Option<PathBuf>,
        given: Vec<(String, String)>,
    ) -> PyResult<Self> {
        // With the GIL, so that no Python thread changes the environment meanwhile.
        let mut settings = Settings::load(config.as_deref()).map_err(raise)?;
        for (name, value) in given {
            settings = settings.set(&name, value).map_err(raise)?;
        }
        let chosen = settings.clone();
        let node = in_background(py, move || fanwire::Node::open(chosen))?;
        Ok(Self { owner: NodeOwner::new(py, node), settings })
    }

    fn id(&self) -> String {
        self.owner.id().to_string()
    }

    fn interface(&self) -> (&str, String, bool) {
        describe::interface(self.owner.interface())
    }

    fn redundant_interface(&self) -> Option<(&str, String, bool)> {
        self.owner.redundant_interface().map(describe::interface)
    }

    fn metrics_address(&self) -> Option<String> {
        self.owner.metrics_address().map(|address| address.to_string())
    }

    fn setting(&self, name: &str) -> PyResult<Option<String>> {
        self.settings.get(name).map_err(raise)
    }

    fn is_closed(&self) -> bool {
        self.owner.is_closed()
    }

    fn counters<'py>(&self, py: Python<'py>) -> Fields<'py> {
        self.here()?.counters().iter().into_py_dict(py)
    }

    fn subscriber_stats<'py>(&self, py: Python<'py>) -> Reports<'py> {
        self.here()?.subscriber_stats().iter().map(|it| describe::subscriber(py, it)).collect()
    }

    fn notices<'py>(&self, py: Python<'py>) -> Reports<'py> {
        let node = self.here()?;
        std::iter::from_fn(|| node.next_notice()).map(|it| describe::notice(py, &it)).collect()
    }

    fn survey<'py>(&self, py: Python<'py>, listen: Time) -> Reports<'py> {
        let node = self.open()?;
        let nodes = in_background(py, move || node.survey(listen.0))?;
        nodes.iter().map(|it| describe::node(py, it)).collect()
    }

    fn explain_silence(&self, py: Python<'_>, patterns: Vec<String>) -> PyResult<Vec<String>> {
        let node = self.open()?;
        let clues = in_background(py, move || node.explain_silence(patterns))?;
        Ok(clues.iter().map(ToString::to_string).collect())
    }

    fn wait_for_responders(
        &self,
        py: Python<'_>,
        topic: &str,
        count: usize,
        timeout: Option<Time>,
    ) -> PyResult<()> {
        let node = self.open()?;
        wait(py, timeout, |slice| node.wait_for_responders(topic, count, slice))
    }

    fn wait_any(
        &self,
        py: Python<'_>,
        sources: Vec<Source>,
        timeout: Option<Time>,
    ) -> PyResult<usize> {
        wait_any(py, self.here()?, &sources, timeout)
    }

    fn drive(&self) -> PyResult<()> {
        self.owner.drive().map_err(raise)
    }

    fn drain(&self, py: Python<'_>, timeout: Option<Time>) -> PyResult<()> {
        let node = self.open()?;
        wait(py, timeout, |slice| node.drain(slice))
    }

    /// Ctrl-C stops the node where it is.
    fn close<'py>(&self, py: Python<'py>, timeout: Option<Time>, aborted: bool) -> Fields<'py> {
        let (owner, limit) = (self.owner.clone(), Time::or_for_ever(timeout));
        let stop = || py.detach(|| self.owner.close(Duration::ZERO, aborted));
        let closed = match limit.is_zero() || owner.is_closed() {
            true => stop(),
            false => on_another_thread(py, move || owner.close(limit, aborted))
                .inspect_err(|_| drop(stop()))?,
        };
        describe::closed(py, &closed)
    }

    /// Asks for `doorbell` to be rung after the node's next duty cycle. It is always safe to sleep
    /// until then.
    fn arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.owner.wake_on_progress(&doorbell.waker).map(|()| true).map_err(raise)
    }
}
