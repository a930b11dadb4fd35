//! Runs of whole messages, the frame that carries almost all traffic (wire format, "Frames").

use std::sync::atomic::{Ordering, compiler_fence};

use super::field::{Field, Malformed, Varint, put, read, read_varint, require};
use super::header::FRAME_HEADER;
use crate::base::ids::TopicId;
use crate::base::limits::MAX_RECORD_MESSAGE;

/// The kind of the frame.
pub(super) const RUN: u8 = 1;

/// The frame's header, the count, a topic and a number, each at its longest.
pub(crate) const MAX_RUN_HEADER: usize = FRAME_HEADER + 2 + 5 + 9;

/// The longest message that a length prefix can describe.
pub(crate) const MAX_RUN_MESSAGE: usize = MAX_RECORD_MESSAGE;

/// Says which messages a frame carries. A reader that cannot decode the rest of the frame still
/// knows what it has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RunHeader {
    pub topic: TopicId,
    /// The number of the first message.
    pub seq: u64,
    pub count: u16,
}

impl RunHeader {
    /// The number after that of the last message.
    pub fn end(&self) -> u64 {
        self.seq + u64::from(self.count)
    }

    #[inline(always)]
    pub(super) fn with(self, bytes: &[u8]) -> Run<'_> {
        Run { topic: self.topic, seq: self.seq, count: self.count, bytes }
    }
}

impl Field<'_> for RunHeader {
    #[inline(always)]
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (count, topic, seq) = (read(input)?, read(input)?, read_varint(input)?);
        require(count > 0 && seq > 0).map(|()| Self { topic, seq, count })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.count, self.topic, Varint(self.seq));
    }
}

/// Whole messages of one topic with consecutive numbers, each behind its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    pub topic: TopicId,
    /// The number of the first message.
    pub seq: u64,
    pub count: u16,
    /// Read these with [`split_message`].
    pub bytes: &'a [u8],
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub(super) fn read(mut body: &'a [u8]) -> Result<Self, Malformed> {
        let header = RunHeader::read(&mut body)?;
        Ok(header.with(body))
    }

    /// Checks that the bytes are exactly `count` messages.
    #[inline]
    pub(super) fn check(&self) -> Result<(), Malformed> {
        let mut rest = self.bytes;
        for _ in 0..self.count {
            rest = split_message(rest).ok_or(Malformed)?.1;
        }
        require(rest.is_empty())
    }

    /// The number after that of the last message.
    pub fn end(&self) -> u64 {
        self.seq + u64::from(self.count)
    }

    /// The part of the run from number `seq` on.
    #[inline]
    pub(crate) fn from(mut self, seq: u64) -> Self {
        while self.seq < seq && self.count > 0 {
            self.bytes = split_message(self.bytes).map_or(&[], |(_, rest)| rest);
            self.seq += 1;
            self.count -= 1;
        }
        self
    }

    pub fn messages(&self) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let mut bytes = self.bytes;
        std::iter::from_fn(move || {
            let message;
            (message, bytes) = split_message(bytes)?;
            Some(message)
        })
    }
}

/// Splits the bytes of a run into the first message and the rest.
#[inline]
pub fn split_message(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match *bytes {
        [short @ ..0x80, ref rest @ ..] => rest.split_at_checked(short.into()),
        [high, low, ref rest @ ..] => {
            rest.split_at_checked(u16::from_be_bytes([high & 0x7F, low]).into())
        }
        _ => None,
    }
}

#[inline]
pub(crate) fn prefix_len(message: usize) -> usize {
    if message < 0x80 { 1 } else { 2 }
}

#[inline(always)]
pub(crate) fn put_prefix(message: usize, out: &mut Vec<u8>) {
    if message < 0x80 {
        out.push(message as u8);
    } else {
        out.extend_from_slice(&(message as u16 | 0x8000).to_be_bytes());
    }
}

/// Puts a message's length at the front of `room`, and returns the rest.
#[inline(always)]
pub(crate) fn write_prefix(message: usize, room: &mut [u8]) -> &mut [u8] {
    let (prefix, rest) = room.split_at_mut(prefix_len(message));
    match prefix {
        [short] => *short = message as u8,
        long => long.copy_from_slice(&(message as u16 | 0x8000).to_be_bytes()),
    }
    rest
}

/// As `copy_from_slice`, without a call for the sizes at which the call is most of the cost.
#[inline(always)]
pub fn copy_message(room: &mut [u8], data: &[u8]) {
    // A load that spans a field which the caller has just written waits for every earlier store.
    // So this goes by words, and the fence keeps the compiler from joining them.
    #[inline(always)]
    fn copy_words<const N: usize>(to: Option<&mut [u8; N]>, from: Option<&[u8; N]>) {
        let Some((to, from)) = to.zip(from) else { return };
        for (to, from) in to.as_chunks_mut::<8>().0.iter_mut().zip(from.as_chunks().0) {
            *to = *from;
            compiler_fence(Ordering::SeqCst);
        }
    }
    #[inline(always)]
    fn both_ends<const N: usize>(room: &mut [u8], data: &[u8]) {
        copy_words::<N>(room.first_chunk_mut(), data.first_chunk());
        copy_words::<N>(room.last_chunk_mut(), data.last_chunk());
    }
    match data.len() {
        16..=32 => both_ends::<16>(room, data),
        33..=64 => both_ends::<32>(room, data),
        _ => room.copy_from_slice(data),
    }
}

/// Writes a run's header, with its length and count left for [`finish_run`], and returns its size.
#[inline(always)]
pub(crate) fn start_run(topic: TopicId, seq: u64, room: &mut [u8; MAX_RUN_HEADER]) -> usize {
    room[0] = RUN;
    let mut at = FRAME_HEADER + 2;
    for mut value in [topic.0.into(), seq] {
        while value >= 0x80 {
            (room[at], at, value) = (value as u8 | 0x80, at + 1, value >> 7);
        }
        (room[at], at) = (value as u8, at + 1);
    }
    at
}

/// Completes the run that fills `frame`.
#[inline(always)]
pub(crate) fn finish_run(frame: &mut [u8], count: u16) {
    let len = (frame.len() - FRAME_HEADER) as u16;
    frame[1..3].copy_from_slice(&len.to_le_bytes());
    frame[3..5].copy_from_slice(&count.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Frame;

    #[test]
    fn a_run_written_in_place_has_the_bytes_of_any_other() {
        let numbers = [(0, 1), (127, 128), (128, 1 << 21), (u32::MAX, (1 << 61) + 5)];
        for (len, (topic, seq)) in (0..300).flat_map(|len| numbers.map(|pair| (len, pair))) {
            let (topic, data) = (TopicId(topic), (0..len).map(|i| i as u8).collect::<Vec<_>>());
            let (mut bytes, mut expected) = (Vec::new(), Vec::new());
            put_prefix(len, &mut bytes);
            bytes.extend_from_slice(&data);
            Frame::Run(Run { topic, seq, count: 1, bytes: &bytes }).encode(&mut expected);

            let mut room = [0xee; 400];
            let header = start_run(topic, seq, room.first_chunk_mut().unwrap());
            let frame = &mut room[..header + bytes.len()];
            copy_message(write_prefix(len, &mut frame[header..]), &data);
            finish_run(frame, 1);
            assert_eq!(frame, expected, "{len} B");
        }
    }
}
