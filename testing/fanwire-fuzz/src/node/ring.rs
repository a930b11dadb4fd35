//! Shows the mutator each record of a simulated ring, before the node reads it.

use fanwire_proto::RingReader;

use super::mutator::{Origin, Sample, SharedMutator};

#[derive(Debug)]
pub(super) struct MutatingReader {
    inner: Box<dyn RingReader>,
    mutator: SharedMutator,
    /// The record that the node is reading, as the mutator left it.
    current: Option<Vec<u8>>,
}

impl MutatingReader {
    pub fn new(inner: Box<dyn RingReader>, mutator: SharedMutator) -> Self {
        Self { inner, mutator, current: None }
    }
}

impl RingReader for MutatingReader {
    fn peek(&mut self) -> Option<(u64, &[u8])> {
        let (number, record) = self.inner.peek()?;
        let record = self.current.get_or_insert_with(|| {
            let sample = Sample { to: 0, origin: Origin::Record, bytes: record.into() };
            self.mutator.lock().intercept(&sample).unwrap_or(sample).bytes
        });
        Some((number, record))
    }

    fn advance(&mut self) {
        self.current = None;
        self.inner.advance();
    }

    fn prepare_sleep(&mut self) -> bool {
        self.inner.prepare_sleep()
    }
}
