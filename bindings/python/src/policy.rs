//! A topic's own settings, from Python's keywords.

use fanwire::Policy;
use pyo3::prelude::*;

use crate::error::raise;

/// `given` has each name with its value as text.
pub fn parse(given: Vec<(String, String)>) -> PyResult<Policy> {
    let set = |policy: Policy, (name, value): (String, String)| policy.set(&name, value);
    given.into_iter().try_fold(Policy::new(), set).map_err(raise)
}
