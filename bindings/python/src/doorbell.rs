//! How the node's thread wakes an event loop, without the GIL.

use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::Arc;
use std::task::{Wake, Waker};

use pyo3::prelude::*;

#[derive(Debug)]
struct EventFd(fanwire_sys::Waker);

impl Wake for EventFd {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

/// A descriptor that is readable from when it is rung until it is cleared.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct Doorbell {
    descriptor: Arc<EventFd>,
    pub waker: Waker,
}

#[pymethods]
impl Doorbell {
    #[new]
    fn new() -> PyResult<Self> {
        let descriptor = Arc::new(EventFd(fanwire_sys::Waker::new()?));
        Ok(Self { waker: descriptor.clone().into(), descriptor })
    }

    fn fileno(&self) -> RawFd {
        self.descriptor.0.as_fd().as_raw_fd()
    }

    fn ring(&self) {
        self.descriptor.0.wake();
    }

    fn clear(&self) {
        self.descriptor.0.clear();
    }
}
