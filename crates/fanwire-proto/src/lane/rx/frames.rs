//! Hands the frames of one packet to a reader, which may stop in the middle of the packet.

use crate::wire::{Frame, Frames};

/// What a lane's reader did with a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadResult {
    Consumed,
    /// The reader cannot take the frame yet, and must be offered it again.
    Blocked,
}

/// Gives `reader` a packet's frames from byte `offset` on. Leaves `offset` at the frame that the
/// reader blocked on, or at 0 once the whole packet is consumed.
#[inline]
pub(crate) fn read_frames<'a>(
    packet: Frames<'a>,
    offset: &mut usize,
    mut reader: impl FnMut(Frame<'a>) -> ReadResult,
) -> ReadResult {
    let mut frames = Frames(&packet.0[*offset..]);
    // Passing `&mut reader` would put a call that may not be inlined on each frame's path.
    #[expect(clippy::redundant_closure)]
    while let Some(result) = frames.read_next(
        #[inline(always)]
        |frame| reader(frame),
    ) {
        if result == ReadResult::Blocked {
            return ReadResult::Blocked;
        }
        *offset = packet.0.len() - frames.0.len();
    }
    *offset = 0;
    ReadResult::Consumed
}
