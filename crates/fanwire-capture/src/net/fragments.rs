//! IP fragments, put together again.

use std::collections::BTreeMap;
use std::net::IpAddr;

use foldhash::HashMap;

use super::ip::{Ip, IpFragment};
use crate::flow::sequence::SequenceTracker;

const MAX_DATAGRAM: usize = 65_535;
const MAX_PENDING: usize = 512;

/// How long fragments are kept, as in Linux. Ids are used again, so older fragments would spoil a
/// newer datagram.
const LIFETIME_NS: u64 = 30_000_000_000;

type FragmentKey = (IpAddr, IpAddr, u8, u32);

#[derive(Debug)]
struct Partial {
    serial: u64,
    began: u64,
    bytes: Vec<u8>,
    arrived: SequenceTracker,
    total: Option<usize>,
    /// The first byte that a snap length cut off.
    captured: usize,
}

#[derive(Debug, Default)]
pub(super) struct Fragments {
    pending: HashMap<FragmentKey, Partial>,
    by_age: BTreeMap<u64, FragmentKey>,
    whole: Vec<u8>,
    pub seen: u64,
    abandoned: u64,
}

impl Fragments {
    /// How many datagrams lack a fragment.
    pub fn incomplete(&self) -> u64 {
        self.abandoned + self.pending.len() as u64
    }

    /// Returns the whole packet if this fragment completes it.
    pub fn add(&mut self, time: u64, ip: Ip<'_>, fragment: IpFragment) -> Option<Ip<'_>> {
        self.seen += 1;
        let (start, end) = (fragment.offset, fragment.offset + ip.payload_len);
        if end > MAX_DATAGRAM {
            return None;
        }
        let key = (ip.source, ip.destination, ip.protocol, fragment.id);
        let partial = self.partial(key, time);
        let captured = start + ip.payload.len();
        partial.bytes.resize(partial.bytes.len().max(captured), 0);
        partial.bytes[start..captured].copy_from_slice(ip.payload);
        if captured < end {
            partial.captured = partial.captured.min(captured);
        }
        partial.arrived.add(time, start as u64..end as u64, |_| {});
        if fragment.is_last {
            partial.total = Some(end);
        }
        let total = partial.total.filter(|_| !partial.arrived.has_holes())?;

        let done = self.remove(&key)?;
        self.whole = done.bytes;
        self.whole.truncate(done.captured.min(total));
        Some(Ip { payload: &self.whole, payload_len: total, fragment: None, ..ip })
    }

    fn partial(&mut self, key: FragmentKey, time: u64) -> &mut Partial {
        let unwanted = match self.pending.get(&key) {
            Some(old) => (time.abs_diff(old.began) > LIFETIME_NS).then_some(key),
            None if self.pending.len() == MAX_PENDING => self.by_age.values().next().copied(),
            None => None,
        };
        if let Some(unwanted) = unwanted {
            self.remove(&unwanted);
            self.abandoned += 1;
        }
        self.pending.entry(key).or_insert_with(|| {
            self.by_age.insert(self.seen, key);
            let mut arrived = SequenceTracker::default();
            arrived.reach(time, 0);
            let (serial, bytes) = (self.seen, Vec::new());
            Partial { serial, began: time, bytes, arrived, total: None, captured: MAX_DATAGRAM }
        })
    }

    fn remove(&mut self, key: &FragmentKey) -> Option<Partial> {
        let partial = self.pending.remove(key)?;
        self.by_age.remove(&partial.serial);
        Some(partial)
    }
}
