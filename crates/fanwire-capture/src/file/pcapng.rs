//! The pcapng format: sections of blocks, in which each interface has its own link type and clock.
//!
//! A block is its type, its length, a body, and its length again. A body is some fixed fields, and
//! then packet data or options, each padded to four bytes.

use super::Record;
use super::byte_order::ByteOrder;
use super::input::RecordReader;
use crate::error::ReadError;

/// The type of the block that begins a section, which reads the same in either byte order.
pub(super) const MAGIC: [u8; 4] = *b"\n\r\r\n";
const BYTE_ORDER_MARK: u32 = 0x1a2b_3c4d;
const SHORTEST_BLOCK: usize = 12;
const MAX_INTERFACES: usize = 1 << 16;

const INTERFACE_DESCRIPTION: u32 = 1;
const SIMPLE_PACKET: u32 = 3;
const INTERFACE_STATISTICS: u32 = 5;
const ENHANCED_PACKET: u32 = 6;

const END_OF_OPTIONS: u16 = 0;
const IF_TSRESOL: u16 = 9;
const IF_TSOFFSET: u16 = 14;
const ISB_IFDROP: u16 = 5;
const ISB_OSDROP: u16 = 7;

struct InterfaceBlock {
    link: u16,
    snap_len: usize,
    ticks_per_second: u128,
    offset_seconds: i64,
    dropped: u64,
}

impl InterfaceBlock {
    fn read(body: &[u8], order: ByteOrder) -> Result<Self, ReadError> {
        let (fields, options) = split(body, 8)?;
        let (base, power) = match option(options, IF_TSRESOL, order).and_then(<[u8]>::first) {
            None => (10u128, 6),
            Some(&power @ ..0x80) => (10, power),
            Some(power) => (2, power & 0x7f),
        };
        let snap_len = order.u32_at(fields, 4);
        Ok(Self {
            link: order.u16_at(fields, 0),
            snap_len: if snap_len == 0 { usize::MAX } else { snap_len as usize },
            ticks_per_second: base.saturating_pow(power.into()),
            offset_seconds: u64_option(options, IF_TSOFFSET, order) as i64,
            dropped: 0,
        })
    }

    fn time(&self, high: u32, low: u32) -> u64 {
        let ticks = u64::from(high) << 32 | u64::from(low);
        let nanos = match self.ticks_per_second {
            1_000_000_000 => ticks,
            1_000_000 => ticks.saturating_mul(1000),
            rate => (u128::from(ticks) * 1_000_000_000 / rate).try_into().unwrap_or(u64::MAX),
        };
        nanos.saturating_add_signed(self.offset_seconds.saturating_mul(1_000_000_000))
    }

    /// Takes the options of a statistics block, and returns the drops since the previous such
    /// block.
    fn new_drops(&mut self, options: &[u8], order: ByteOrder) -> u64 {
        let [by_interface, by_system] =
            [ISB_IFDROP, ISB_OSDROP].map(|code| u64_option(options, code, order));
        // The counts run from the start of the capture.
        let total = by_interface.saturating_add(by_system).max(self.dropped);
        total - std::mem::replace(&mut self.dropped, total)
    }
}

#[inline]
fn split(body: &[u8], len: usize) -> Result<(&[u8], &[u8]), ReadError> {
    body.split_at_checked(len).ok_or_else(|| ReadError::damaged("a block is malformed"))
}

/// The value of the first option with this code.
fn option(mut options: &[u8], code: u16, order: ByteOrder) -> Option<&[u8]> {
    loop {
        let header = options.split_off(..4)?;
        let len = usize::from(order.u16_at(header, 2));
        let value = &options.split_off(..len.next_multiple_of(4))?[..len];
        match order.u16_at(header, 0) {
            END_OF_OPTIONS => return None,
            found if found == code => return Some(value),
            _ => {}
        }
    }
}

/// A 64-bit option, or 0 if it is absent.
fn u64_option(options: &[u8], code: u16, order: ByteOrder) -> u64 {
    let value = option(options, code, order).filter(|value| value.len() == 8);
    value.map_or(0, |value| order.u64_at(value, 0))
}

/// Adds to `dropped` the packets that the capturing program says it missed.
pub(super) fn read(
    input: &mut RecordReader<'_>,
    dropped: &mut u64,
    mut visit: impl FnMut(Record<'_>),
) -> Result<(), ReadError> {
    let mut interfaces: Vec<InterfaceBlock> = Vec::new();
    let (mut order, mut time) = (ByteOrder::Little, 0);
    let unknown_interface =
        || ReadError::damaged("a packet names an interface that is not described");

    while let Some(start) = input.peek::<SHORTEST_BLOCK>()? {
        if start.starts_with(&MAGIC) {
            let is_marked = |order: &ByteOrder| order.u32_at(&start, 8) == BYTE_ORDER_MARK;
            let marked = ByteOrder::BOTH.into_iter().find(is_marked);
            order = marked.ok_or_else(|| ReadError::damaged("a section has no byte order"))?;
            interfaces.clear();
        }
        let (kind, len) = (order.u32_at(&start, 0), order.u32_at(&start, 4) as usize);
        let block = input.take(len)?;
        if len < SHORTEST_BLOCK || order.u32_at(block, len - 4) as usize != len {
            return Err(ReadError::damaged("a block's two lengths differ"));
        }
        let body = &block[8..len - 4];
        match kind {
            ENHANCED_PACKET => {
                let (fields, data) = split(body, 20)?;
                let [id, high, low, captured, len] =
                    [0, 4, 8, 12, 16].map(|at| order.u32_at(fields, at));
                let (bytes, _) = split(data, captured as usize)?;
                let from = interfaces.get(id as usize).ok_or_else(unknown_interface)?;
                time = from.time(high, low);
                visit(Record { time, link: from.link, bytes, len: bytes.len().max(len as usize) });
            }
            // A simple packet has no time, so it gets the time of the packet before.
            SIMPLE_PACKET => {
                let (fields, data) = split(body, 4)?;
                let from = interfaces.first().ok_or_else(unknown_interface)?;
                let len = order.u32_at(fields, 0) as usize;
                let bytes = &data[..data.len().min(len).min(from.snap_len)];
                visit(Record { time, link: from.link, bytes, len });
            }
            INTERFACE_DESCRIPTION if interfaces.len() == MAX_INTERFACES => {
                return Err(ReadError::damaged("it describes too many interfaces"));
            }
            INTERFACE_DESCRIPTION => interfaces.push(InterfaceBlock::read(body, order)?),
            INTERFACE_STATISTICS => {
                let (fields, options) = split(body, 12)?;
                if let Some(from) = interfaces.get_mut(order.u32_at(fields, 0) as usize) {
                    *dropped = dropped.saturating_add(from.new_drops(options, order));
                }
            }
            _ => {}
        }
    }
    Ok(())
}
