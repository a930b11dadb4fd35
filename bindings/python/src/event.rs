//! What a subscriber receives, as Python objects.

use fanwire::{EndReason, NodeId};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView, PyString, PyTuple};

use crate::convert::to_bytes;
use crate::error::{LossError, PublisherAbortedError, PublisherVanishedError, raise};
use crate::shared_bytes::SharedBytes;

/// A whole message. It owns its bytes, so it can be kept.
#[pyclass(frozen, module = "fanwire")]
#[derive(Debug)]
pub struct Message {
    /// The topic's name.
    #[pyo3(get)]
    pub topic: Py<PyString>,
    pub payload: Payload,
    pub source: NodeId,
    /// Counts from 1 for each publishing node and topic.
    #[pyo3(get)]
    pub seq: u64,
}

#[derive(Debug)]
pub enum Payload {
    Bytes(Py<PyBytes>),
    Shared(Py<SharedBytes>),
}

impl Payload {
    /// With `zero_copy`, a message in shared memory stays there.
    #[inline(always)]
    pub fn of(py: Python<'_>, message: &fanwire::Message<'_>, zero_copy: bool) -> PyResult<Self> {
        if zero_copy && message.is_shared() {
            return SharedBytes::new(py, message.view().map_err(raise)?).map(Self::Shared);
        }
        to_bytes(py, message.data).map(|bytes| Self::Bytes(bytes.unbind()))
    }

    #[inline(always)]
    pub fn drop_ref(self, py: Python<'_>) {
        match self {
            Self::Bytes(bytes) => bytes.drop_ref(py),
            Self::Shared(shared) => shared.drop_ref(py),
        }
    }
}

impl Message {
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (&self.topic, self.data(py)?, self.source(), self.seq).into_pyobject(py)
    }
}

#[pymethods]
impl Message {
    #[classattr]
    fn __match_args__() -> (&'static str, &'static str, &'static str, &'static str) {
        ("topic", "data", "source", "seq")
    }

    #[new]
    #[pyo3(signature = (topic, data, source = "0000000000000000", seq = 1))]
    fn new(topic: Py<PyString>, data: Py<PyBytes>, source: &str, seq: u64) -> PyResult<Self> {
        let refuse = |_| PyValueError::new_err(format!("{source:?} is not 16 hex digits"));
        let source = u64::from_str_radix(source, 16).map_err(refuse)?.into();
        Ok(Self { topic, payload: Payload::Bytes(data), source, seq })
    }

    /// The bytes that were published. Under `zero_copy`, each use copies a large message.
    #[getter]
    fn data<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        match &self.payload {
            Payload::Bytes(bytes) => Ok(bytes.bind(py).clone()),
            Payload::Shared(shared) => to_bytes(py, shared.get().bytes()?),
        }
    }

    /// The same bytes with no copy, as a read-only buffer that is valid for as long as it is held.
    #[getter]
    fn view<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyMemoryView>> {
        PyMemoryView::from(match &self.payload {
            Payload::Bytes(bytes) => bytes.bind(py).as_any(),
            Payload::Shared(shared) => shared.bind(py).as_any(),
        })
    }

    /// The id of the publishing node.
    #[getter]
    fn source(&self) -> String {
        self.source.to_string()
    }

    fn __repr__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let form = PyString::new(py, "Message(topic={!r}, data={!r}, source={!r}, seq={})");
        form.call_method1("format", self.fields(py)?)
    }

    fn __eq__(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        self.fields(py)?.eq(other.fields(py)?)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        self.fields(py)?.hash()
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        self.fields(py)
    }
}

/// An event that has left the subscription's queue and is yet to reach the program. Making one runs
/// no Python code.
#[derive(Debug)]
pub enum PendingEvent {
    Message(Message),
    Other { topic: Py<PyString>, source: NodeId, stream_event: StreamEvent },
}

#[derive(Debug)]
pub enum StreamEvent {
    Start { seq: u64 },
    Loss { first: u64, last: u64 },
    End(EndReason),
}

impl PendingEvent {
    #[inline]
    pub fn is_message(&self) -> bool {
        matches!(self, Self::Message(_))
    }

    /// Unless `events` are wanted, the only other events that get this far are errors, and they are
    /// raised.
    #[inline]
    pub fn deliver(self, py: Python<'_>, events: bool) -> PyResult<Bound<'_, PyAny>> {
        match self {
            Self::Message(message) => Ok(Bound::new(py, message)?.into_any()),
            Self::Other { topic, source, stream_event } if events => {
                stream_event.event(py, topic, source)
            }
            Self::Other { topic, source, stream_event } => Err(stream_event.error(topic, source)),
        }
    }
}

impl StreamEvent {
    pub fn is_error(&self) -> bool {
        !matches!(self, Self::Start { .. } | Self::End(EndReason::Closed))
    }

    fn event(self, py: Python<'_>, topic: Py<PyString>, id: NodeId) -> PyResult<Bound<'_, PyAny>> {
        let (events, source) = (py.import("fanwire.events")?, id.to_string());
        match self {
            Self::Start { seq } => events.call_method1("Start", (topic, source, seq)),
            Self::Loss { first, last } => events.call_method1("Loss", (topic, source, first, last)),
            Self::End(reason) => events.call_method1("End", (topic, source, reason.to_string())),
        }
    }

    fn error(self, topic: Py<PyString>, source: NodeId) -> PyErr {
        let source = source.to_string();
        match self {
            Self::Loss { first, last } => LossError::new_err((topic, source, first, last)),
            Self::End(EndReason::Aborted) => PublisherAbortedError::new_err((topic, source)),
            _ => PublisherVanishedError::new_err((topic, source)),
        }
    }
}
