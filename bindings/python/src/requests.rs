//! Asking, and answering.

use std::thread;
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use crate::bell::Bell;
use crate::convert::{Data, Time, to_bytes};
use crate::describe::{Fields, fields};
use crate::error::{NoReplyError, RequestTimedOutError, raise};
use crate::node::Node;
use crate::slot::{NAP, Slot};
use crate::wait::wait;

/// What `fanwire.Replies` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Replies {
    topic: String,
    replies: Slot<fanwire::Replies>,
}

#[pymethods]
impl Replies {
    /// Sends the request, waiting up to `patience` if too many are open.
    #[new]
    fn new(
        node: &Bound<'_, Node>,
        topic: String,
        data: Data<'_>,
        timeout: Option<Time>,
        patience: Option<Time>,
    ) -> PyResult<Self> {
        let (owner, data, began) = (&node.get().owner, data.bytes(), Instant::now());
        let left = || timeout.map_or(Duration::MAX, |time| time.0.saturating_sub(began.elapsed()));
        let replies = wait(node.py(), patience, |slice| {
            let asked = owner.ask(&topic, data, left());
            if matches!(asked, Err(fanwire::Error::WouldBlock)) {
                thread::sleep(slice.min(NAP));
            }
            asked
        })?;
        Ok(Self { topic, replies: Slot::new("request", owner, replies) })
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

    fn arm(&self, bell: &Bell) -> PyResult<bool> {
        self.replies.arm(|replies| replies.wake_on_event(&bell.waker).map(|()| true))
    }

    fn close(&self, py: Python<'_>) {
        self.replies.close(py);
    }
}

/// What `fanwire.Responder` is built on.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Responder(Slot<fanwire::Responder>);

#[pymethods]
impl Responder {
    #[new]
    fn new(node: &Node, pattern: &str) -> PyResult<Self> {
        let responder = node.open()?.responder(pattern).map_err(raise)?;
        Ok(Self(Slot::new("responder", &node.owner, responder)))
    }

    fn recv<'py>(&self, py: Python<'py>, timeout: Option<Time>) -> Fields<'py> {
        let began = Instant::now();
        let request = loop {
            let left = timeout.map(|time| Time(time.0.saturating_sub(began.elapsed())));
            let request = self.0.wait(py, left, fanwire::Responder::recv_timeout)?;
            // It may have expired while another thread held the GIL.
            if !request.time_left().is_zero() {
                break request;
            }
            py.detach(|| drop(request));
        };
        // `CLOCK_BOOTTIME` counts a suspend. Read first, so that a delay cannot put the deadline later.
        let now = Duration::from_nanos(fanwire_sys::boottime_ns());
        fields!(py,
            topic: request.topic(),
            data: to_bytes(py, request.data())?,
            source: request.source().to_string(),
            deadline: (now + request.time_left()).as_secs_f64(),
            answer: Answer(Slot::new("request", &self.0.owner, request)),
        )
    }

    fn arm(&self, bell: &Bell) -> PyResult<bool> {
        self.0.arm(|responder| responder.wake_on_event(&bell.waker).map(|()| true))
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}

/// The way back to the node that sent one request.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Answer(Slot<fanwire::Request>);

#[pymethods]
impl Answer {
    fn reply(&self, py: Python<'_>, data: Data<'_>, timeout: Option<Time>) -> PyResult<()> {
        let data = data.bytes();
        self.0.wait(py, timeout, |request, slice| request.reply_timeout(data, slice))
    }

    fn decline(&self, py: Python<'_>) {
        self.0.close(py);
    }
}
