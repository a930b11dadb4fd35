//! The classic format: one header, and then records of one link type.

use super::Record;
use super::byte_order::ByteOrder;
use super::input::RecordReader;
use crate::error::ReadError;

const FILE_HEADER: usize = 24;
const LINK_TYPE_AT: usize = 20;
const RECORD_HEADER: usize = 16;

/// What the magic number says about the records.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    order: ByteOrder,
    nanos_per_tick: u64,
    record_header: usize,
}

impl Layout {
    pub fn of(magic: &[u8; 4]) -> Option<Self> {
        ByteOrder::BOTH.into_iter().find_map(|order| {
            let (nanos_per_tick, record_header) = match order.u32_at(magic, 0) {
                0xa1b2_c3d4 => (1000, RECORD_HEADER),
                0xa1b2_3c4d => (1, RECORD_HEADER),
                // The "modified" format of some routers.
                0xa1b2_cd34 => (1000, RECORD_HEADER + 8),
                _ => return None,
            };
            Some(Self { order, nanos_per_tick, record_header })
        })
    }
}

pub(super) fn read(
    input: &mut RecordReader<'_>,
    mut visit: impl FnMut(Record<'_>),
) -> Result<(), ReadError> {
    let file_header = input.take(FILE_HEADER)?;
    let layout = file_header.first_chunk().and_then(Layout::of);
    let Layout { order, nanos_per_tick, record_header } =
        layout.ok_or_else(|| ReadError::damaged("its header is malformed"))?;
    // The upper bits tell of frame checksums, which the lengths in the IP header leave out.
    let link = order.u32_at(file_header, LINK_TYPE_AT) as u16;

    while let Some(header) = input.peek::<RECORD_HEADER>()? {
        let [seconds, ticks, captured, len] = [0, 4, 8, 12].map(|at| order.u32_at(&header, at));
        if captured == 0 && len == 0 {
            // A crash can leave a file's tail zeroed, which would read as packets from 1970.
            return Err(ReadError::damaged("a record is empty"));
        }
        let bytes = &input.take(record_header.saturating_add(captured as usize))?[record_header..];
        let time = u64::from(seconds) * 1_000_000_000 + u64::from(ticks) * nanos_per_tick;
        visit(Record { time, link, bytes, len: bytes.len().max(len as usize) });
    }
    Ok(())
}
