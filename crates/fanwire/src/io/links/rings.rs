//! Rings in shared memory, and how they are handed over a local link (wire format, "Rings").

use std::any::Any;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use fanwire_proto::wire::BufferFrame;
use fanwire_proto::{
    BufferReader, LaneId, RingNeeds, RingOffer, RingReader, RingSize, RingWriter, SessionId,
};
use fanwire_sys::{
    BufferMut, Doorbell, ReaderGrant, ReaderNeeds, RingLimits, SharedReader, SharedWriter,
    StartPosition, Waker,
};

use super::connection::Connection;

/// The subscriber's first record, which passes the descriptor that wakes the subscriber.
const DOORBELL: &[u8] = b"FB";
/// The publisher's record, which passes the descriptors of a ring and of the reader's page.
const OFFER: &[u8] = b"FR";

#[derive(Debug)]
pub(crate) struct MappedRingWriter(SharedWriter);

fn reader_needs(RingNeeds { stable, promised, paced }: RingNeeds) -> ReaderNeeds {
    ReaderNeeds { stable, promised, paced }
}

impl RingWriter for MappedRingWriter {
    fn make_room(&mut self, len: usize, needs: RingNeeds) -> bool {
        self.0.make_room(len, reader_needs(needs))
    }

    #[inline(always)]
    fn room(&mut self) -> &mut [u8] {
        self.0.room()
    }

    #[inline(always)]
    fn written(&self) -> &[u8] {
        self.0.written()
    }

    #[inline(always)]
    fn prefetch_after(&self, offset: usize, len: usize) {
        self.0.prefetch_after(offset, len);
    }

    #[inline(always)]
    fn commit(&mut self, len: usize) {
        self.0.commit(len);
    }

    fn oldest(&self) -> u64 {
        self.0.oldest()
    }

    fn bytes_from(&self, record: u64) -> usize {
        self.0.bytes_from(record)
    }

    fn attach_buffer(&mut self, data: &[u8], needs: RingNeeds) -> Option<u64> {
        self.0.attach_buffer(data, reader_needs(needs))
    }

    fn buffered_from(&self, record: u64) -> usize {
        self.0.buffered_from(record)
    }

    fn are_buffers_full(&self, paced: u64) -> bool {
        self.0.are_buffers_full(paced)
    }

    fn positions(&self, visit: &mut dyn FnMut(SessionId, u64)) {
        self.0.positions().for_each(|(tag, position)| visit(SessionId(tag as u32), position));
    }

    fn set_waiting(&self, waits: bool) {
        self.0.set_waiting(waits);
    }
}

#[derive(Debug)]
struct MappedRingReader(SharedReader);

impl RingReader for MappedRingReader {
    fn peek(&mut self) -> Option<(u64, &[u8])> {
        self.0.peek()
    }

    fn advance(&mut self) {
        self.0.advance();
    }

    fn with_buffer(&self, record: u64, frame: &BufferFrame, read: BufferReader<'_>) {
        if let Some(view) = self.0.view(record, frame.place, frame.len) {
            read(&view, &view);
        }
    }

    fn is_writer_waiting(&self) -> bool {
        self.0.is_writer_waiting()
    }

    fn is_awaited(&self) -> bool {
        self.0.is_awaited()
    }

    fn clear_awaited(&self) {
        self.0.set_awaited(false);
    }

    fn prepare_sleep(&mut self) -> bool {
        self.0.prepare_sleep()
    }
}

pub(crate) fn open(size: RingSize, first: u64) -> io::Result<Box<dyn RingWriter>> {
    let limits = RingLimits { unpromised: size.unpromised, window: size.window };
    Ok(Box::new(MappedRingWriter(SharedWriter::create(
        size.capacity,
        size.buffers,
        limits,
        first,
    )?)))
}

pub(crate) fn lend_buffer(
    ring: &mut dyn RingWriter,
    len: usize,
    needs: RingNeeds,
) -> Option<BufferMut> {
    let MappedRingWriter(ring) = (ring as &mut dyn Any).downcast_mut()?;
    ring.lend_buffer(len, reader_needs(needs))
}

#[inline]
pub(crate) fn cursor_of(ring: &mut dyn RingReader) -> Option<&mut SharedReader> {
    (ring as &mut dyn Any).downcast_mut().map(|MappedRingReader(cursor)| cursor)
}

pub(crate) fn send_doorbell(link: &mut Connection, doorbell: &Waker) -> io::Result<()> {
    link.pass(DOORBELL, [doorbell.as_fd().try_clone_to_owned()?]);
    Ok(())
}

pub(crate) fn share(
    ring: &mut dyn RingWriter,
    link: &mut Connection,
    offer: RingOffer,
    first: u64,
) -> io::Result<()> {
    let no_doorbell = || io::Error::other("no descriptor came; raise the limit on open files");
    let MappedRingWriter(ring) =
        (ring as &mut dyn Any).downcast_mut().ok_or(io::ErrorKind::InvalidInput)?;
    let file = ring.file().try_clone_to_owned()?;
    let ReaderGrant { page, start } = ring.add_reader(
        offer.session.0.into(),
        first,
        link.doorbell.clone().ok_or_else(no_doorbell)?,
    )?;
    let words = [
        offer.session.0.into(),
        offer.lane.0.into(),
        start.slots.into(),
        start.chunk,
        start.record,
        start.buffer_chunks.into(),
    ];
    link.pass(&[OFFER, words.map(u64::to_le_bytes).as_flattened()].concat(), [file, page]);
    Ok(())
}

/// What a record on a local link was.
pub(crate) enum LinkRecord {
    Packet,
    Doorbell,
    Ring(io::Result<(RingOffer, Box<dyn RingReader>)>),
}

pub(crate) fn receive(link: &mut Connection, record: &[u8]) -> LinkRecord {
    if record.starts_with(DOORBELL) {
        let doorbell = link.passed.next().map(|descriptor| {
            Arc::new(Doorbell::new(descriptor.into()).of_process(link.stream.peer_process()))
        });
        link.doorbell = link.doorbell.take().or(doorbell);
        return LinkRecord::Doorbell;
    }
    record.strip_prefix(OFFER).map_or(LinkRecord::Packet, |body| LinkRecord::Ring(map(link, body)))
}

fn map(link: &mut Connection, body: &[u8]) -> io::Result<(RingOffer, Box<dyn RingReader>)> {
    let (Some(file), Some(page)) = (link.passed.next(), link.passed.next()) else {
        return Err(io::Error::other(
            "its descriptors did not come; raise the limit on open files",
        ));
    };
    let words = body.as_chunks().0.first_chunk().ok_or(io::ErrorKind::InvalidData)?;
    let [session, lane, slots, chunk, record, buffer_chunks] = words.map(u64::from_le_bytes);
    let start =
        StartPosition { slots: slots as u32, buffer_chunks: buffer_chunks as u32, chunk, record };
    let reader = SharedReader::open(&file, &ReaderGrant { page, start })?;
    let offer = RingOffer { session: SessionId(session as u32), lane: LaneId(lane as u32) };
    Ok((offer, Box::new(MappedRingReader(reader))))
}
