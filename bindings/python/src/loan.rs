//! Memory that Python writes a message in.
//!
//! A buffer cannot be taken back from Python. So the memory lives as long as the object that exports
//! it, and is itself published only if that object has gone. Otherwise a copy is published, and
//! later writes reach memory that nobody reads. Counting exports would not do, as `numpy.ndarray`
//! releases its export and keeps only the object.

use std::ffi::c_int;
use std::sync::Arc;

use fanwire_sys::{BufferMut, ProcessOrigin};
use pyo3::exceptions::PyMemoryError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;

use crate::error::{Error, raise};

#[derive(Debug)]
enum Memory {
    Shared(BufferMut),
    Private(Vec<u8>),
}

impl Memory {
    fn private(size: usize) -> PyResult<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size).map_err(|_| PyMemoryError::new_err(()))?;
        bytes.resize(size, 0);
        Ok(Self::Private(bytes))
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Shared(buffer) => buffer,
            Self::Private(bytes) => bytes,
        }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Shared(buffer) => buffer,
            Self::Private(bytes) => bytes,
        }
    }
}

/// The publisher's share of the memory.
#[pyclass(module = "fanwire._native")]
#[derive(Debug)]
pub struct Loan(Option<Arc<Memory>>);

impl Loan {
    /// A loan of `shared`, or else of private memory, and the view through which it is written.
    pub fn open(
        py: Python<'_>,
        shared: Option<BufferMut>,
        size: usize,
    ) -> PyResult<(Self, Bound<'_, PyMemoryView>)> {
        let mut memory =
            shared.map_or_else(|| Memory::private(size), |it| Ok(Memory::Shared(it)))?;
        let address = memory.bytes_mut().as_mut_ptr().expose_provenance();
        let memory = Arc::new(memory);
        let origin = ProcessOrigin::here()?;
        let bytes = Bound::new(py, LoanedBytes { _memory: memory.clone(), address, size, origin })?;
        Ok((Self(Some(memory)), PyMemoryView::from(&bytes)?))
    }

    /// Ends the loan, and gives its bytes to `publish`.
    pub fn commit(&mut self, publish: impl FnOnce(&[u8]) -> PyResult<()>) -> PyResult<()> {
        let memory =
            self.0.take().ok_or_else(|| Error::new_err("the loan has ended; take another"))?;
        match Arc::try_unwrap(memory) {
            Ok(Memory::Shared(buffer)) => publish(&buffer.seal()),
            Ok(Memory::Private(bytes)) => publish(&bytes),
            // A buffer that is not sealed is copied, like any other bytes.
            Err(exported) => publish(exported.bytes()),
        }
    }
}

#[pymethods]
impl Loan {
    /// Ends the loan, if a commit has not.
    fn close(&mut self) {
        self.0 = None;
    }
}

/// Python's share of the memory, which every view of it keeps alive.
#[pyclass(frozen, module = "fanwire._native")]
#[derive(Debug)]
struct LoanedBytes {
    _memory: Arc<Memory>,
    address: usize,
    size: usize,
    origin: ProcessOrigin,
}

#[pymethods]
impl LoanedBytes {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        buffer: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let &Self { address, size, origin, .. } = this.get();
        if origin.is_inherited() {
            return Err(raise(fanwire::Error::Forked));
        }
        let (start, len) =
            (std::ptr::with_exposed_provenance_mut(address), size as ffi::Py_ssize_t);
        // SAFETY: Python gave `buffer`, which holds a reference to this object. While this object
        // lives, the bytes are neither freed, reused nor published. Rust only copies them, so a
        // thread that writes during the commit can do no more than tear its own message.
        match unsafe { ffi::PyBuffer_FillInfo(buffer, this.as_ptr(), start, len, 0, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}
