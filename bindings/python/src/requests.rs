//! Asking, and answering.

use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::convert::{Data, Time, to_bytes};
use crate::describe::{Fields, fields};
use crate::doorbell::Doorbell;
use crate::error::{NoReplyError, RequestTimedOutError, raise};
use crate::handle::{RETRY_INTERVAL, SharedHandle};
use crate::node::Node;
use crate::wait::wait;

/// What `fanwire.Replies` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Replies {
    topic: String,
    pub replies: SharedHandle<fanwire::Replies>,
}

#[pymethods]
impl Replies {
    /// Sends the request, waiting up to `send_timeout` if too many are open.
    #[new]
    fn new(
        node: &Bound<'_, Node>,
        topic: String,
        data: Data<'_>,
        timeout: Option<Time>,
        send_timeout: Option<Time>,
    ) -> PyResult<Self> {
        let (owner, data, began) = (&node.get().owner, data.bytes(), Instant::now());
        let left = || timeout.map_or(Duration::MAX, |time| time.0.saturating_sub(began.elapsed()));
        let replies = wait(node.py(), send_timeout, |slice| {
            let asked = owner.ask(&topic, data, left());
            if matches!(asked, Err(fanwire::Error::WouldBlock)) {
                thread::sleep(slice.min(RETRY_INTERVAL));
            }
            asked
        })?;
        Ok(Self { topic, replies: SharedHandle::new("request", owner, replies) })
    }

    fn recv<'py>(&self, py: Python<'py>, timeout: Option<Time>) -> Fields<'py> {
        // The inner result is the request's own, whose time-out is final.
        let next =
            self.replies.wait(py, timeout, |it, slice| it.wait(slice).map(|()| it.recv()))?;
        let topic = &self.topic;
        match next {
            Ok(Some(reply)) => {
                fields!(py, data: to_bytes(py, &reply.data)?, source: reply.source.to_string())
            }
            Ok(None) => Err(NoReplyError::new_err(format!(
                "the responders on {topic:?} have replied, declined or gone, so no reply is to come"
            ))),
            Err(fanwire::Error::TimedOut) => Err(RequestTimedOutError::new_err(format!(
                "a responder on {topic:?} did not reply in time, though it may have acted on the \
                 request; allow longer"
            ))),
            Err(error) => Err(raise(error)),
        }
    }

    fn arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.replies.arm(|replies| replies.wake_on_event(&doorbell.waker).map(|()| true))
    }

    fn close(&self, py: Python<'_>) {
        self.replies.close(py);
    }
}

/// What `fanwire.Responder` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Responder(pub SharedHandle<fanwire::Responder>);

#[pymethods]
impl Responder {
    #[new]
    fn new(node: &Node, pattern: &str) -> PyResult<Self> {
        let responder = node.open()?.responder(pattern).map_err(raise)?;
        Ok(Self(SharedHandle::new("responder", &node.owner, responder)))
    }

    fn recv<'py>(&self, py: Python<'py>, timeout: Option<Time>) -> Fields<'py> {
        let began = Instant::now();
        let request = loop {
            let left = timeout.map(|time| Time(time.0.saturating_sub(began.elapsed())));
            let request = self.0.wait(py, left, fanwire::Responder::recv_timeout)?;
            // The request may have expired while another thread held the GIL.
            if !request.time_left().is_zero() {
                break request;
            }
            py.detach(|| drop(request));
        };
        // `CLOCK_BOOTTIME` counts a suspend. It is read before the time left, so that a delay
        // cannot make the deadline later.
        let now = Duration::from_nanos(fanwire_sys::boottime_ns());
        fields!(py,
            topic: request.topic(),
            data: to_bytes(py, request.data())?,
            source: request.source().to_string(),
            deadline: (now + request.time_left()).as_secs_f64(),
            reply_handle: ReplyHandle(SharedHandle::new("request", &self.0.owner, request)),
        )
    }

    fn arm(&self, doorbell: &Doorbell) -> PyResult<bool> {
        self.0.arm(|responder| responder.wake_on_event(&doorbell.waker).map(|()| true))
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

/// Sends the reply to one request.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct ReplyHandle(SharedHandle<fanwire::Request>);

#[pymethods]
impl ReplyHandle {
    fn reply(&self, py: Python<'_>, data: Data<'_>, timeout: Option<Time>) -> PyResult<()> {
        let data = data.bytes();
        self.0.wait(py, timeout, |request, slice| request.reply_timeout(data, slice))
    }

    fn decline(&self, py: Python<'_>) {
        self.0.close(py);
    }
}
