//! Sections of blocks, in which each interface has its own link type and clock.

use pcap_parser::{
    Block, InterfaceDescriptionBlock, OptionCode, PcapNGOption, parse_block_be, parse_block_le,
};

use super::input::Input;
use super::{Record, u32_at};
use crate::error::ReadError;

pub(super) const MAGIC: [u8; 4] = *b"\n\r\r\n";
const BYTE_ORDER: u32 = 0x1a2b_3c4d;
const SHORTEST_BLOCK: usize = 12;
const MAX_INTERFACES: usize = 1 << 16;

/// An interface, a simple packet, an interface's statistics and an enhanced packet.
const WANTED_BLOCKS: [u32; 4] = [1, 3, 5, 6];

struct Interface {
    link: u16,
    snap_len: usize,
    ticks_per_second: u128,
    offset_seconds: i64,
    dropped: u64,
}

impl Interface {
    fn new(block: &InterfaceDescriptionBlock<'_>, big_endian: bool) -> Self {
        // The parser reads neither binary resolutions nor big-endian offsets.
        let (base, power) = match block.if_tsresol {
            power @ ..0x80 => (10u128, power),
            power => (2, power & 0x7f),
        };
        let offset = number(&block.options, OptionCode::IfTsoffset, big_endian);
        Self {
            link: block.linktype.0 as u16,
            snap_len: if block.snaplen == 0 { usize::MAX } else { block.snaplen as usize },
            ticks_per_second: base.saturating_pow(power.into()),
            offset_seconds: offset as i64,
            dropped: 0,
        }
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
}

/// A 64-bit option, or 0 if it is absent.
fn number(options: &[PcapNGOption<'_>], code: OptionCode, big_endian: bool) -> u64 {
    let value = options.iter().find(|option| option.code == code).map(PcapNGOption::as_u64_le);
    let value = value.and_then(Result::ok).unwrap_or(0);
    if big_endian { value.swap_bytes() } else { value }
}

pub(super) fn read(
    input: &mut Input<'_>,
    dropped: &mut u64,
    mut visit: impl FnMut(Record<'_>),
) -> Result<(), ReadError> {
    let mut interfaces: Vec<Interface> = Vec::new();
    let (mut big_endian, mut time) = (false, 0);
    let unknown_interface =
        || ReadError::damaged("a packet names an interface that is not described");

    while let Some(start) = input.peek::<SHORTEST_BLOCK>()? {
        if start.starts_with(&MAGIC) {
            big_endian = u32_at(&start, 8, true) == BYTE_ORDER;
            if u32_at(&start, 8, big_endian) != BYTE_ORDER {
                return Err(ReadError::damaged("a section has no byte order"));
            }
            interfaces.clear();
        }
        let (kind, len) = (u32_at(&start, 0, big_endian), u32_at(&start, 4, big_endian) as usize);
        let bytes = input.take(len)?;
        if len < SHORTEST_BLOCK || u32_at(bytes, len - 4, big_endian) as usize != len {
            return Err(ReadError::damaged("a block's two lengths differ"));
        }
        if !WANTED_BLOCKS.contains(&kind) {
            continue;
        }
        let parsed = if big_endian { parse_block_be(bytes) } else { parse_block_le(bytes) };
        match parsed.map_err(|_| ReadError::damaged("a block is malformed"))?.1 {
            Block::EnhancedPacket(packet) => {
                let from = interfaces.get(packet.if_id as usize).ok_or_else(unknown_interface)?;
                time = from.time(packet.ts_high, packet.ts_low);
                let bytes = &packet.data[..packet.data.len().min(packet.caplen as usize)];
                let len = bytes.len().max(packet.origlen as usize);
                visit(Record { time, link: from.link, bytes, len });
            }
            // It has no time of its own.
            Block::SimplePacket(packet) => {
                let from = interfaces.first().ok_or_else(unknown_interface)?;
                let len = packet.origlen as usize;
                let bytes = &packet.data[..packet.data.len().min(len).min(from.snap_len)];
                visit(Record { time, link: from.link, bytes, len });
            }
            Block::InterfaceDescription(_) if interfaces.len() == MAX_INTERFACES => {
                return Err(ReadError::damaged("it describes too many interfaces"));
            }
            Block::InterfaceDescription(block) => {
                interfaces.push(Interface::new(&block, big_endian));
            }
            Block::InterfaceStatistics(block) => {
                let Some(from) = interfaces.get_mut(block.if_id as usize) else { continue };
                let [by_interface, by_system] = [OptionCode::IsbIfDrop, OptionCode::IsbOsDrop]
                    .map(|code| number(&block.options, code, big_endian));
                // The counts run from the start of the capture.
                let total = by_interface.saturating_add(by_system).max(from.dropped);
                *dropped = dropped.saturating_add(total - from.dropped);
                from.dropped = total;
            }
            _ => {}
        }
    }
    Ok(())
}
