//! Message contents that follow from their source, topic and number, so that none is stored.

use fanwire_proto::NodeId;

use crate::base::keys::TopicKey;
use crate::base::rng::mix;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Payload(u64);

impl Payload {
    pub fn of(source: NodeId, topic: TopicKey, seq: u64) -> Self {
        Self(mix(mix(u64::from(source) ^ topic.0 as u64) ^ seq))
    }

    fn word(self, index: usize) -> [u8; 8] {
        self.0.wrapping_add((index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15)).to_le_bytes()
    }

    pub fn write(self, bytes: &mut [u8]) {
        let (words, rest) = bytes.as_chunks_mut();
        rest.copy_from_slice(&self.word(words.len())[..rest.len()]);
        words.iter_mut().enumerate().for_each(|(index, word)| *word = self.word(index));
    }

    pub fn is_in(self, bytes: &[u8]) -> bool {
        let (words, rest) = bytes.as_chunks();
        self.word(words.len()).starts_with(rest)
            && words.iter().enumerate().all(|(index, word)| *word == self.word(index))
    }
}
