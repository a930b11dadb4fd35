//! The anti-replay window, which lets each control packet of a channel in only once.

/// How many later packets may overtake one.
const DEPTH: usize = 64;

/// The highest numbers that have come, in rising order. The numbers are clock readings, so they
/// leave gaps.
#[derive(Debug)]
pub(crate) struct ReplayWindow([u64; DEPTH]);

impl ReplayWindow {
    pub fn new() -> Self {
        Self([0; DEPTH])
    }

    /// Returns false for a number that has come before, or is too old to tell.
    pub fn admit(&mut self, number: u64) -> bool {
        let Err(above @ 1..) = self.0.binary_search(&number) else { return false };
        self.0.copy_within(1..above, 0);
        self.0[above - 1] = number;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_number_passes_once_unless_a_whole_window_has_overtaken_it(
            numbers in prop::collection::vec(1..400u64, 0..600),
        ) {
            let (mut window, mut passed) = (ReplayWindow::new(), BTreeSet::new());
            for number in numbers {
                let is_due = passed.range(number..).count() < DEPTH && passed.insert(number);
                prop_assert_eq!(window.admit(number), is_due);
            }
        }
    }
}
