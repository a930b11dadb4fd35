//! Publishing to one topic.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::convert::{Data, Time};
use crate::error::{CallResult, raise};
use crate::handle::SharedHandle;
use crate::loan::Loan;
use crate::node::Node;
use crate::policy;
use crate::wait::wait;

/// The blocking half of `fanwire.Publisher`.
#[pyclass(frozen, subclass, module = "fanwire._native")]
#[derive(Debug)]
pub struct Publisher {
    /// A second handle to the topic, so that counting its subscribers or lending holds up no publish.
    observer: fanwire::Publisher,
    writer: SharedHandle<fanwire::Publisher>,
}

impl Publisher {
    #[inline]
    fn offer(&self, data: &[u8], more: bool) -> CallResult<()> {
        self.writer.now(|it| if more { it.try_publish_more(data) } else { it.try_publish(data) })
    }

    #[inline]
    fn send(&self, py: Python<'_>, data: &[u8], more: bool, timeout: Option<Time>) -> PyResult<()> {
        match self.offer(data, more) {
            Err(failure) if failure.is_delay() => {}
            outcome => return Ok(outcome?),
        }
        self.writer.wait(py, timeout, |publisher, slice| publisher.publish_timeout(data, slice))
    }
}

#[pymethods]
impl Publisher {
    #[new]
    fn new(
        py: Python<'_>,
        node: &Node,
        topic: &str,
        policy: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let policy = policy::parse(policy)?;
        let open = || py.detach(|| node.owner.publisher_with(topic, &policy)).map_err(raise);
        Ok(Self { observer: open()?, writer: SharedHandle::new("publisher", &node.owner, open()?) })
    }

    /// The topic's name.
    #[getter]
    fn topic(&self) -> &str {
        self.observer.topic()
    }

    /// How many subscriptions, on all nodes, are sure to get the next message.
    #[getter]
    fn subscribers(&self) -> PyResult<usize> {
        self.writer.owner.check_open().map_err(raise)?;
        Ok(self.observer.subscribers())
    }

    /// Publishes a message, waiting while the pace holds it back. With `more`, the message may
    /// wait for a `flush`.
    ///
    /// Raises `TimedOutError` or `MessageTooLargeError`, and then nothing was published.
    #[pyo3(signature = (data, *, more = false, timeout = None))]
    fn publish(
        &self,
        py: Python<'_>,
        data: Data<'_>,
        more: bool,
        timeout: Option<Time>,
    ) -> PyResult<()> {
        self.send(py, data.bytes(), more, timeout)
    }

    /// Publishes a message unless that would mean waiting, and returns whether it did.
    ///
    /// Raises `MessageTooLargeError`.
    #[pyo3(signature = (data, *, more = false))]
    fn try_publish(&self, data: Data<'_>, more: bool) -> PyResult<bool> {
        match self.offer(data.bytes(), more) {
            Err(failure) if failure.is_delay() => Ok(false),
            outcome => Ok(outcome.map(|()| true)?),
        }
    }

    /// As `publish`, for one message that is made of several parts, such as a header and a body.
    #[pyo3(signature = (*parts, timeout = None))]
    fn publish_parts(
        &self,
        py: Python<'_>,
        parts: Vec<Data<'_>>,
        timeout: Option<Time>,
    ) -> PyResult<()> {
        let parts: Vec<_> = parts.iter().map(Data::bytes).collect();
        self.writer.wait(py, timeout, |publisher, slice| match slice.is_zero() {
            true => publisher.try_publish_parts(&parts),
            false => publisher.publish_parts_timeout(&parts, slice),
        })
    }

    /// One step of `publish_many`, which adds up the results.
    fn _publish_more(&self, py: Python<'_>, data: Data<'_>) -> PyResult<u8> {
        self.send(py, data.bytes(), true, None).map(|()| 1)
    }

    /// The first step of `loan` and `claim`.
    fn _lend<'py>(
        &self,
        py: Python<'py>,
        size: isize,
        zeroed: bool,
    ) -> PyResult<(Loan, Bound<'py, PyMemoryView>)> {
        let size = usize::try_from(size)
            .map_err(|_| PyValueError::new_err(format!("a message cannot have {size} bytes")))?;
        self.writer.owner.check_open().map_err(raise)?;
        let mut shared = self.observer.lend_buffer(size).map_err(raise)?;
        shared.iter_mut().filter(|_| zeroed).for_each(|buffer| buffer.fill(0));
        Loan::open(py, shared, size)
    }

    /// The last step of `loan` and `claim`.
    fn _commit(
        &self,
        py: Python<'_>,
        loan: &mut Loan,
        more: bool,
        timeout: Option<Time>,
    ) -> PyResult<()> {
        loan.commit(|data| self.send(py, data, more, timeout))
    }

    /// Lets everything that the node has published leave at once.
    fn flush(&self) -> PyResult<()> {
        match self.writer.now(fanwire::Publisher::flush) {
            // Another thread is waiting to publish, and its message will flush the rest.
            Err(failure) if failure.is_delay() => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    /// Waits until `count` subscriptions are sure to get the next message. Raises `TimedOutError`
    /// after `timeout`.
    #[pyo3(signature = (count = 1, timeout = None))]
    fn wait_for_subscribers(
        &self,
        py: Python<'_>,
        count: usize,
        timeout: Option<Time>,
    ) -> PyResult<()> {
        self.writer.owner.check_open().map_err(raise)?;
        wait(py, timeout, |slice| self.observer.wait_for_subscribers(count, slice))
    }
}
