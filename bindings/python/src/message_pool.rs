//! Message objects that are filled again once the program has let go of them, as the tuples of
//! `zip` are. Making and freeing one would take a third of a `for` loop's time.

use std::ptr;

use pyo3::ffi::Py_REFCNT;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};

use crate::event::{Message, Payload};

/// A loop needs two objects, as its variable holds one during the next step. The rest allow for
/// objects that the program keeps.
const COUNT: usize = 4;

/// The longest message that is pooled, since an object keeps its bytes alive until it is filled
/// again.
const MAX_BYTES: usize = 4096;

/// The pool is empty on a free-threaded build, where two threads could both find the same object
/// free.
#[derive(Debug)]
pub struct MessagePool(Option<[Py<Message>; COUNT]>);

impl MessagePool {
    pub fn new(py: Python<'_>) -> PyResult<Self> {
        let abi_flags: String = py.import("sys")?.getattr("abiflags")?.extract()?;
        if abi_flags.contains('t') {
            return Ok(Self(None));
        }
        let blank = || {
            let (topic, data) = (PyString::new(py, "").unbind(), PyBytes::new(py, b"").unbind());
            Py::new(py, Message { topic, payload: Payload::Bytes(data), source: 0.into(), seq: 0 })
        };
        Ok(Self(Some([blank()?, blank()?, blank()?, blank()?])))
    }

    /// An object for `message`, whose data has `length` bytes.
    #[inline(always)]
    pub fn wrap<'py>(
        &self,
        py: Python<'py>,
        message: Message,
        length: usize,
    ) -> PyResult<Bound<'py, Message>> {
        // SAFETY: the object is alive, and the GIL keeps its count still.
        let is_free = |spare: &&Py<Message>| unsafe { Py_REFCNT(spare.as_ptr()) } == 1;
        let spare = self.0.as_ref().and_then(|pool| pool.iter().find(is_free));
        let Some(spare) = spare.filter(|_| length <= MAX_BYTES) else {
            return Bound::new(py, message);
        };
        let contents = spare.as_ptr().with_addr(ptr::from_ref(spare.get()).addr());
        // SAFETY: `contents` is the `Message` inside the object, which PyO3 keeps in an
        // `UnsafeCell`. Nobody else can see it change: this is the only reference, the class has no
        // weak ones, and the GIL is held, as only a build that has one has spares.
        let earlier = unsafe { contents.cast::<Message>().replace(message) };
        let object = spare.bind(py).clone();
        earlier.topic.drop_ref(py);
        earlier.payload.drop_ref(py);
        Ok(object)
    }
}
