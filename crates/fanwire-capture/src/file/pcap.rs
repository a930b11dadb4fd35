//! The classic format: one header, and then records of one link type.

use pcap_parser::parse_pcap_header;

use super::input::Input;
use super::{Record, u32_at};
use crate::error::ReadError;

const FILE_HEADER: usize = 24;
const RECORD_HEADER: usize = 16;
/// What the "modified" format of some routers adds to each record's header.
const MODIFIED_EXTRA: usize = 8;

pub(super) fn is_magic(magic: [u8; 4]) -> bool {
    matches!(u32::from_be_bytes(magic), 0xa1b2_c3d4 | 0xa1b2_3c4d)
        || matches!(u32::from_le_bytes(magic), 0xa1b2_c3d4 | 0xa1b2_3c4d | 0xa1b2_cd34)
}

pub(super) fn read(
    input: &mut Input<'_>,
    mut visit: impl FnMut(Record<'_>),
) -> Result<(), ReadError> {
    let (_, file) = parse_pcap_header(input.take(FILE_HEADER)?)
        .map_err(|_| ReadError::damaged("its header is malformed"))?;
    let big_endian = file.is_bigendian();
    let tick = if file.is_nanosecond_precision() { 1 } else { 1000 };
    let header_len = RECORD_HEADER + if file.is_modified_format() { MODIFIED_EXTRA } else { 0 };
    // The upper bits tell of frame checksums, which the lengths in the IP header leave out.
    let link = file.network.0 as u16;

    while let Some(header) = input.peek::<RECORD_HEADER>()? {
        let [seconds, ticks, captured, len] =
            [0, 4, 8, 12].map(|at| u32_at(&header, at, big_endian));
        if captured == 0 && len == 0 {
            // A crash can leave a file's tail zeroed, which would read as packets from 1970.
            return Err(ReadError::damaged("a record is empty"));
        }
        let bytes = &input.take(header_len.saturating_add(captured as usize))?[header_len..];
        let time = u64::from(seconds) * 1_000_000_000 + u64::from(ticks) * tick;
        visit(Record { time, link, bytes, len: bytes.len().max(len as usize) });
    }
    Ok(())
}
