//! A ring that keeps every record, where a vandal can get at it before the readers do.

use std::sync::{Arc, Mutex};

use fanwire_proto::{RingNeeds, RingReader, RingWriter};

const ROOM: usize = 40 << 10;

#[derive(Debug, Default)]
pub(super) struct Records {
    first: u64,
    pub all: Vec<Vec<u8>>,
    /// Those that the vandal has seen, and the readers may.
    pub shown: usize,
}

pub(super) type Ring = Arc<Mutex<Records>>;

#[derive(Debug)]
pub(super) struct Writer {
    pub ring: Ring,
    room: Vec<u8>,
}

impl Writer {
    pub fn new(first: u64) -> Self {
        Self {
            ring: Arc::new(Mutex::new(Records { first, ..Records::default() })),
            room: vec![0; ROOM],
        }
    }

    pub fn reader(&self, next: u64) -> Box<dyn RingReader> {
        Box::new(Reader { ring: self.ring.clone(), next, in_hand: None })
    }
}

impl RingWriter for Writer {
    fn make_room(&mut self, len: usize, _: RingNeeds) -> bool {
        len <= ROOM
    }

    fn room(&mut self) -> &mut [u8] {
        &mut self.room
    }

    fn written(&self) -> &[u8] {
        &self.room
    }

    fn commit(&mut self, len: usize) {
        self.ring.lock().unwrap().all.push(self.room[..len].into());
    }

    fn oldest(&self) -> u64 {
        self.ring.lock().unwrap().first
    }
}

#[derive(Debug)]
struct Reader {
    ring: Ring,
    next: u64,
    in_hand: Option<Vec<u8>>,
}

impl RingReader for Reader {
    fn peek(&mut self) -> Option<(u64, &[u8])> {
        if self.in_hand.is_none() {
            let ring = self.ring.lock().unwrap();
            self.in_hand = ring.all[..ring.shown].get((self.next - ring.first) as usize).cloned();
        }
        Some((self.next, self.in_hand.as_deref()?))
    }

    fn advance(&mut self) {
        (self.next, self.in_hand) = (self.next + 1, None);
    }

    fn prepare_sleep(&mut self) -> bool {
        self.peek().is_none()
    }
}
