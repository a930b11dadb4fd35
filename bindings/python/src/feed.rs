//! Publishing by pull. The node's thread never calls Python, so a feed holds its newest value.

use std::mem;
use std::sync::{Arc, Mutex};

use fanwire::Fed;
use fanwire_sys::lock;
use pyo3::prelude::*;

use crate::convert::Data;
use crate::error::raise;
use crate::handle::SharedHandle;
use crate::node::Node;
use crate::policy;

#[derive(Debug, Default)]
struct LatestValue {
    data: Vec<u8>,
    is_unsent: bool,
}

/// Publishes only the newest value, whenever a message can leave. From `Node.feed`.
#[pyclass(frozen, module = "fanwire")]
#[derive(Debug)]
pub struct Feed {
    newest: Arc<Mutex<LatestValue>>,
    feed: SharedHandle<fanwire::Feed>,
    max_message: usize,
}

#[pymethods]
impl Feed {
    #[new]
    fn new(
        py: Python<'_>,
        node: &Node,
        topic: &str,
        policy: Vec<(String, String)>,
    ) -> PyResult<Self> {
        let policy = policy::parse(policy)?;
        let newest = Arc::<Mutex<LatestValue>>::default();
        let source = newest.clone();
        let fill = move |message: &mut Vec<u8>| {
            let mut newest = lock(&source);
            if !mem::take(&mut newest.is_unsent) {
                return Fed::Nothing;
            }
            message.extend_from_slice(&newest.data);
            Fed::Last
        };
        let owner = &node.owner;
        let open =
            || Ok((owner.publisher_with(topic, &policy)?.max_message(), owner.feed(topic, fill)?));
        let (max_message, feed) = py.detach(open).map_err(raise::<fanwire::Error>)?;
        Ok(Self { newest, feed: SharedHandle::new("feed", owner, feed), max_message })
    }

    /// Replaces the value that is to be sent. It never waits.
    ///
    /// Raises `MessageTooLargeError`.
    fn set(&self, data: Data<'_>) -> PyResult<()> {
        let (size, limit) = (data.bytes().len(), self.max_message);
        Ok(self.feed.now(|feed| {
            if size > limit {
                return Err(fanwire::Error::MessageTooLarge { size, limit });
            }
            let mut newest = lock(&self.newest);
            data.bytes().clone_into(&mut newest.data);
            newest.is_unsent = true;
            drop(newest);
            feed.ready()
        })?)
    }

    /// Stops the feed. A value that has not left is dropped.
    fn close(&self, py: Python<'_>) {
        self.feed.close(py);
    }
}
