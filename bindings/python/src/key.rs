//! Making a key.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::error::raise;

/// Writes a new key for the setting `key_file` to a new file that only its owner can read, and
/// returns the key's id, which is no secret.
///
/// Raises `SystemFailureError`, also if the file exists.
#[pyfunction]
pub fn generate_key(path: PathBuf) -> PyResult<u32> {
    fanwire::generate_key(path).map_err(raise)
}
