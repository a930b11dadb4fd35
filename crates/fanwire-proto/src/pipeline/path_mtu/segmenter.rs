//! Splits each datagram that is too large for its path. A numbered packet never changes, so
//! segments are how it gets through a path that has turned out to be narrow.

use super::prober::MtuProber;
use crate::base::mac::keyed_hash;
use crate::base::time::Time;
use crate::pipeline::stage::SendStage;
use crate::transport::{Route, TransportIo};
use crate::wire::{Header, Packet, Segment};

/// Any queue has room for this many segments, so they go in order and in one batch.
const MAX_UNROTATED: usize = 4;

#[derive(Debug)]
pub(crate) struct Segmenter {
    header: Header,
    secret: u64,
    /// One datagram's segments, end to end.
    encoded: Vec<u8>,
    datagrams_sent: u64,
    /// The datagram that a full socket cut short, by route, id and count, with the segment that it
    /// began with and how many have been sent.
    unfinished: Option<((Route, u64, u8), usize, usize)>,
}

impl Segmenter {
    pub fn new(header: Header, secret: u64) -> Self {
        Self { header, secret, encoded: Vec::new(), datagrams_sent: 0, unfinished: None }
    }

    /// Returns whether the transport has taken the last segment.
    fn send(
        &mut self,
        io: &mut dyn TransportIo,
        route: Route,
        datagram: &[u8],
        limit: usize,
    ) -> bool {
        let (id, total) = (keyed_hash(self.secret, datagram), datagram.len() as u16);
        let count = datagram.len().div_ceil(limit - Segment::HEADER) as u8;
        let key = (route, id, count);
        let (first, mut sent) = match self.unfinished.take_if(|(other, ..)| *other == key) {
            Some((_, first, sent)) => (first, sent),
            None => (self.choose_first(count.into()), 0),
        };
        self.encoded.clear();
        for index in 0..count {
            let segment = Segment { id, total, count, index, bytes: &[] };
            let segment = Segment { bytes: &datagram[segment.range()], ..segment };
            Packet::Segment(segment).encode(self.header, &mut self.encoded);
        }
        let mut segments: [&[u8]; Segment::MAX_COUNT] = [&[]; Segment::MAX_COUNT];
        let chunks = self.encoded.chunks(Segment::HEADER + datagram.len().div_ceil(count.into()));
        segments.iter_mut().zip(chunks).for_each(|(slot, chunk)| *slot = chunk);
        let count = usize::from(count);
        segments[..count].rotate_left(first);
        // The datagram's last segment may be short, and so ends a batch.
        for end in [count - first, count] {
            if sent < end {
                sent += io.send(route, &segments[sent..end]);
            }
            if sent < end {
                break;
            }
        }
        if (1..count).contains(&sent) {
            self.unfinished = Some((key, first, sent));
        }
        sent == count
    }

    /// A short queue drops the tail of every burst, so repairs that all began with the same segment
    /// would never complete a datagram.
    fn choose_first(&mut self, count: usize) -> usize {
        if count <= MAX_UNROTATED {
            return 0;
        }
        self.datagrams_sent += 1;
        (keyed_hash(self.secret, self.datagrams_sent) % count as u64) as usize
    }
}

pub(crate) struct SegmentingSender<'a> {
    pub(super) segmenter: &'a mut Segmenter,
    pub(super) prober: &'a mut MtuProber,
    pub(super) now: Time,
}

impl SendStage for SegmentingSender<'_> {
    fn send(&mut self, io: &mut dyn TransportIo, route: Route, packets: &[&[u8]]) -> usize {
        let limit = match route {
            Route::Unicast(address) | Route::Group(address) => {
                self.prober.on_send(self.now, address, packets)
            }
            Route::Beacon | Route::Link(_) => None,
        };
        let Some(limit) = limit else { return io.send(route, packets) };
        let mut taken = 0;
        for run in packets.chunk_by(|one, next| one.len().max(next.len()) <= limit) {
            let sent = match run {
                [large] if large.len() > limit => {
                    self.segmenter.send(io, route, large, limit).into()
                }
                _ => io.send(route, run),
            };
            taken += sent;
            if sent < run.len() {
                break;
            }
        }
        taken
    }
}
