//! Arguments, in the forms that Python programs have them.

use std::time::Duration;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDelta, PyMemoryView, PyString};

use crate::pointers::holds_pointers;

fn wrong_type(value: &Bound<'_, PyAny>, wanted: &str) -> PyErr {
    match value.get_type().name() {
        Ok(name) => PyTypeError::new_err(format!("{wanted}, not {name}")),
        Err(error) => error,
    }
}

/// Bytes that cannot change while the GIL is released. Any other buffer is copied.
#[derive(Debug)]
pub struct Data<'py>(Bound<'py, PyBytes>);

impl Data<'_> {
    pub fn bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl<'py> FromPyObject<'_, 'py> for Data<'py> {
    type Error = PyErr;

    #[inline]
    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = value.cast::<PyBytes>() {
            return Ok(Self(bytes.to_owned()));
        }
        if let Ok(text) = value.cast::<PyString>() {
            return text.encode_utf8().map(Self);
        }
        let view = PyMemoryView::from(&value).map_err(|error| {
            match error.is_instance_of::<PyTypeError>(value.py()) {
                true => wrong_type(&value, "data must be bytes, a buffer or str"),
                false => error,
            }
        })?;
        if !value.is_exact_instance_of::<PyByteArray>() && holds_pointers(&view)? {
            return Err(PyTypeError::new_err(
                "this buffer holds objects or pointers, whose addresses mean nothing to another \
                 process; serialise the values, or use a type of fixed size such as a numeric dtype",
            ));
        }
        Ok(Self(view.call_method0(intern!(value.py(), "tobytes"))?.cast_into()?))
    }
}

/// Seconds, a `timedelta`, or text with a unit. Infinity is for ever.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub Duration);

impl Time {
    pub fn or_for_ever(time: Option<Self>) -> Duration {
        time.map_or(Duration::MAX, |time| time.0)
    }
}

impl FromPyObject<'_, '_> for Time {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(text) = value.cast::<PyString>() {
            let text = text.to_str()?;
            let refuse = |why| PyValueError::new_err(format!("{text:?} is not a time: {why}"));
            return fanwire::units::parse_duration(text).map(Self).map_err(refuse);
        }
        let seconds: f64 = if value.is_instance_of::<PyDelta>() {
            value.call_method0("total_seconds")?.extract()?
        } else {
            let wanted = "a time must be seconds, a timedelta or text such as '250us'";
            value.extract().map_err(|_| wrong_type(&value, wanted))?
        };
        if seconds.is_nan() || seconds < 0.0 {
            return Err(PyValueError::new_err(format!("a time must be 0 or more, not {seconds}")));
        }
        Ok(Self(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
    }
}

/// The time in seconds, or `None` if it is for ever.
#[pyfunction]
pub fn seconds(time: Option<Time>) -> Option<f64> {
    Some(Time::or_for_ever(time)).filter(|&time| time < Duration::MAX).map(|t| t.as_secs_f64())
}

/// A copy of `data`, or `MemoryError`. `PyBytes::new` panics instead, but need not zero first.
#[inline]
pub fn to_bytes<'py>(py: Python<'py>, data: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    if data.len() <= 64 << 10 {
        return Ok(PyBytes::new(py, data));
    }
    PyBytes::new_with(py, data.len(), |bytes| {
        bytes.copy_from_slice(data);
        Ok(())
    })
}

/// The size of a batch.
pub fn at_least_one(limit: i64) -> PyResult<usize> {
    let refuse = || PyValueError::new_err(format!("limit must be at least 1, not {limit}"));
    usize::try_from(limit).ok().filter(|&limit| limit > 0).ok_or_else(refuse)
}
