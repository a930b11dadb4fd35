//! The keys that a seed gives its nodes.

use fanwire_proto::{Config, Keys};

use crate::base::rng::Rng;

const OLD: [u8; Keys::LEN] = [1; Keys::LEN];
const NEW: [u8; Keys::LEN] = [2; Keys::LEN];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Policy {
    None,
    One,
    /// Every node accepts both keys, and encrypts with either.
    Rotating,
}

#[derive(Debug)]
pub(super) struct KeySetup {
    policy: Policy,
    rng: Rng,
}

impl KeySetup {
    pub fn draw(mut rng: Rng) -> Self {
        let policies = [Policy::None, Policy::None, Policy::None, Policy::One, Policy::Rotating];
        Self { policy: rng.pick(&policies), rng }
    }

    /// The share of datagrams that the attacker attacks, if the nodes have a key.
    pub fn attacked_share(&mut self) -> Option<f64> {
        (self.policy != Policy::None).then(|| self.rng.pick(&[0.02, 0.2]))
    }

    /// Gives a node its keys. With `may_differ`, it now and then gets a key that no other node has,
    /// or no key.
    pub fn configure(&mut self, config: Config, may_differ: bool) -> Config {
        let rng = &mut self.rng;
        let keys = match self.policy {
            Policy::None => None,
            _ if may_differ && rng.chance(0.1) => {
                rng.chance(0.5).then(|| Keys::new(&std::array::from_fn(|_| rng.bits() as u8), None))
            }
            Policy::One => Some(Keys::new(&OLD, None)),
            Policy::Rotating if rng.chance(0.5) => Some(Keys::new(&OLD, Some(&NEW))),
            Policy::Rotating => Some(Keys::new(&NEW, Some(&OLD))),
        };
        Config { keys, ..config }
    }
}
