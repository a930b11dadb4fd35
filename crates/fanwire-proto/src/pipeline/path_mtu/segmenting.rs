//! The way out: a wire that splits each datagram that is too large for its path. A numbered packet
//! never changes, so this is how it gets through a path that has turned out to be narrow.

use std::net::SocketAddr;

use super::PathMtu;
use crate::base::ids::LinkId;
use crate::base::mac::keyed_hash;
use crate::base::time::Time;
use crate::transport::ring::{RingOffer, RingSize, RingWriter};
use crate::transport::{Dial, DialError, Route, TransportIo};
use crate::wire::{Header, Packet, Segment};

#[derive(Debug)]
pub(crate) struct Segmenter {
    header: Header,
    secret: u64,
    /// One datagram's segments, end to end.
    encoded: Vec<u8>,
    /// The datagram that a full socket cut short, by route, id and count, and its next segment.
    unfinished: Option<((Route, u64, u8), usize)>,
}

impl Segmenter {
    pub fn new(header: Header, secret: u64) -> Self {
        Self { header, secret, encoded: Vec::new(), unfinished: None }
    }

    /// The wire as the layers within are to see it.
    pub fn around<'a>(
        &'a mut self,
        now: Time,
        paths: &'a mut PathMtu,
        io: &'a mut dyn TransportIo,
    ) -> Segmenting<'a> {
        Segmenting { segmenter: self, now, paths, io }
    }

    /// Returns whether the wire has taken the last segment.
    fn send(
        &mut self,
        io: &mut dyn TransportIo,
        route: Route,
        datagram: &[u8],
        limit: usize,
    ) -> bool {
        let (id, total) = (keyed_hash(self.secret, datagram), datagram.len() as u16);
        let count = datagram.len().div_ceil(limit - Segment::HEADER) as u8;
        self.encoded.clear();
        for index in 0..count {
            let segment = Segment { id, total, count, index, bytes: &[] };
            let segment = Segment { bytes: &datagram[segment.range()], ..segment };
            Packet::Segment(segment).encode(self.header, &mut self.encoded);
        }
        let mut segments: [&[u8]; Segment::MAX_COUNT] = [&[]; Segment::MAX_COUNT];
        let chunks = self.encoded.chunks(Segment::HEADER + datagram.len().div_ceil(count.into()));
        segments.iter_mut().zip(chunks).for_each(|(slot, chunk)| *slot = chunk);
        let name = (route, id, count);
        let first =
            self.unfinished.take_if(|(barrier, _)| *barrier == name).map_or(0, |(_, next)| next);
        let next = first + io.send(route, &segments[first..count.into()]);
        if (1..count.into()).contains(&next) {
            self.unfinished = Some((name, next));
        }
        next == usize::from(count)
    }
}

pub(crate) struct Segmenting<'a> {
    segmenter: &'a mut Segmenter,
    now: Time,
    paths: &'a mut PathMtu,
    io: &'a mut dyn TransportIo,
}

impl TransportIo for Segmenting<'_> {
    fn send(&mut self, route: Route, packets: &[&[u8]]) -> usize {
        let limit = match route {
            Route::Unicast(address) | Route::Group(address) => {
                self.paths.on_send(self.now, address, packets)
            }
            Route::Beacon | Route::Link(_) => None,
        };
        let Some(limit) = limit else { return self.io.send(route, packets) };
        let mut taken = 0;
        for run in packets.chunk_by(|one, next| one.len().max(next.len()) <= limit) {
            let sent = match run {
                [large] if large.len() > limit => {
                    self.segmenter.send(self.io, route, large, limit).into()
                }
                _ => self.io.send(route, run),
            };
            taken += sent;
            if sent < run.len() {
                break;
            }
        }
        taken
    }

    fn join(&mut self, group: SocketAddr) {
        self.io.join(group);
    }

    fn leave(&mut self, group: SocketAddr) {
        self.io.leave(group);
    }

    fn dial(&mut self, to: Dial) -> Result<LinkId, DialError> {
        self.io.dial(to)
    }

    fn hang_up(&mut self, link: LinkId) {
        self.io.hang_up(link);
    }

    fn open_ring(&mut self, size: RingSize, first: u64) -> Result<Box<dyn RingWriter>, String> {
        self.io.open_ring(size, first)
    }

    fn share_ring(
        &mut self,
        ring: &mut dyn RingWriter,
        link: LinkId,
        offer: RingOffer,
        first: u64,
    ) -> Result<(), String> {
        self.io.share_ring(ring, link, offer, first)
    }
}
