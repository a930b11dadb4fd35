//! The two networks of a node with A/B redundancy.

/// One of a node's two networks. Another node may name them the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Network {
    /// That of `interface`, and the only one of most nodes.
    A,
    /// That of `redundant-interface`.
    B,
}

impl Network {
    /// A and B, each at its index.
    #[doc(hidden)]
    pub const BOTH: [Self; 2] = [Self::A, Self::B];

    /// B for A, and A for B.
    #[doc(hidden)]
    #[must_use]
    pub fn other(self) -> Self {
        if self == Self::A { Self::B } else { Self::A }
    }
}
