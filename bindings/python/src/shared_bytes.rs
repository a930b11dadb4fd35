//! A large message that stays in its publisher's shared memory, as a Python buffer.

use std::ffi::c_int;

use fanwire::MessageView;
use fanwire_sys::ProcessOrigin;
use pyo3::ffi;
use pyo3::prelude::*;

use crate::error::raise;

/// What a `memoryview` of such a message keeps alive.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
pub struct SharedBytes {
    view: MessageView,
    origin: ProcessOrigin,
}

impl SharedBytes {
    pub fn new(py: Python<'_>, view: MessageView) -> PyResult<Py<Self>> {
        Py::new(py, Self { view, origin: ProcessOrigin::here()? })
    }

    /// The publisher keeps the bytes only for the process that received them.
    pub fn bytes(&self) -> PyResult<&[u8]> {
        if self.origin.is_inherited() { Err(raise(fanwire::Error::Forked)) } else { Ok(&self.view) }
    }
}

#[pymethods]
impl SharedBytes {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        buffer: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = this.get().bytes()?;
        let (start, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as ffi::Py_ssize_t);
        // SAFETY: Python gave `buffer`. It is marked read-only, and holds a reference to this
        // object, whose bytes neither move nor change.
        match unsafe { ffi::PyBuffer_FillInfo(buffer, this.as_ptr(), start, len, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
