//! Reads choices from a fuzzer's bytes. Any bytes will do, and zeros follow the last.

use fanwire_proto::Rng;

/// The powers of two at which sums, shifts and limits go wrong.
const EDGES: [u32; 14] = [7, 8, 14, 16, 20, 24, 26, 30, 32, 47, 48, 62, 63, 64];

#[derive(Debug)]
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() % 2 == 1
    }

    pub fn below(&mut self, end: usize) -> usize {
        usize::from(self.byte()) % end
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Reads a length below `end`, and then that many bytes.
    pub fn bytes(&mut self, end: usize) -> &'a [u8] {
        let len = self.below(end).min(self.0.len());
        self.0.split_off(..len).unwrap_or_default()
    }

    /// A small number, or one beside a power of two.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ ..128 => small.into(),
            edge => {
                let power = 1u64.checked_shl(EDGES[usize::from(edge) % EDGES.len()]).unwrap_or(0);
                power.wrapping_sub(self.below(20) as u64)
            }
        }
    }
}

/// Seeds for a harness that reads its input as a script.
pub(crate) fn random_scripts(count: u64, len: usize) -> Vec<Vec<u8>> {
    let script = |mut rng: Rng| (0..len).map(|_| rng.next_u64() as u8).collect();
    (0..count).map(Rng::new).map(script).collect()
}
