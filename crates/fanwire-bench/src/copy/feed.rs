//! A made-up stream of orders, trades and cancellations, shaped like an exchange's feed.

const SYMBOLS: u64 = 500;
const OPENING_BELL_NS: u64 = (9 * 60 + 30) * 60 * 1_000_000_000;

/// Binary messages of 21 to 42 bytes. The same on every run.
#[derive(Debug)]
pub struct SyntheticFeed {
    remaining: u64,
    random: u64,
    clock_ns: u64,
    last_order: u64,
    message: Vec<u8>,
}

impl SyntheticFeed {
    pub fn new(messages: u64) -> SyntheticFeed {
        SyntheticFeed {
            remaining: messages,
            random: 0x9e37_79b9_7f4a_7c15,
            clock_ns: OPENING_BELL_NS,
            last_order: 0,
            message: Vec::new(),
        }
    }

    pub fn next_message(&mut self) -> Option<&[u8]> {
        self.remaining = self.remaining.checked_sub(1)?;
        self.clock_ns += self.below(20_000);
        let symbol = self.below(SYMBOLS) as u32;
        let shares = 100 * (1 + self.below(20)) as u32;
        let price = 100_000 + 5_000 * symbol + 100 * self.below(50) as u32;
        let side = [b"BS"[self.below(2) as usize]];
        let recent_order = self.last_order.saturating_sub(self.below(1000));
        let (shares, price) = (shares.to_be_bytes(), price.to_be_bytes());
        match self.below(10) {
            0..5 => {
                self.last_order += 1;
                self.write(b'A', symbol, self.last_order, &[&side, &shares, &price]);
            }
            5..9 => self.write(b'D', symbol, recent_order, &[]),
            _ => {
                let trade = self.random.to_be_bytes();
                self.write(b'T', symbol, recent_order, &[&side, &shares, &price, &trade, b"OPEN"]);
            }
        }
        Some(&self.message)
    }

    #[inline(always)]
    fn write(&mut self, kind: u8, symbol: u32, order: u64, details: &[&[u8]]) {
        self.message.clear();
        self.message.push(kind);
        self.message.extend(symbol.to_be_bytes());
        self.message.extend(self.clock_ns.to_be_bytes());
        self.message.extend(order.to_be_bytes());
        details.iter().for_each(|field| self.message.extend_from_slice(field));
    }

    /// A number below `bound`. Xorshift is enough, because the feed only needs variety.
    fn below(&mut self, bound: u64) -> u64 {
        self.random ^= self.random << 13;
        self.random ^= self.random >> 7;
        self.random ^= self.random << 17;
        self.random % bound
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn gives_the_asked_number_of_distinct_messages_in_three_sizes() {
        let mut feed = SyntheticFeed::new(1000);
        let messages: BTreeSet<_> =
            std::iter::from_fn(|| feed.next_message().map(<[u8]>::to_vec)).collect();
        assert_eq!(messages.len(), 1000);
        let sizes: BTreeSet<_> = messages.iter().map(Vec::len).collect();
        assert_eq!(sizes, BTreeSet::from([21, 30, 42]));
    }
}
