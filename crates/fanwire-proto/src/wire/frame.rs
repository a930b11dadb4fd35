//! The contents of a lane's packets (wire format, "Frames").

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use super::direct::DirectFragment;
use super::field::{Field, Flags, Malformed, Varint, put, read, read_varint, require, take};
use super::history::Retained;
use super::list::{List, read_topic};
use super::region::ViewPage;
use super::run::{Run, RunHeader};
use crate::base::ids::{BarrierId, LaneId, SessionId, TopicId, Version};
use crate::base::limits::MAX_MESSAGE;

/// A kind and a length.
pub(crate) const FRAME_HEADER: usize = 3;

/// A topic, a number, a total and an offset, each at its longest.
pub(crate) const MAX_FRAGMENT_HEADER: usize = FRAME_HEADER + 5 + 9 + 4 + 4;

const PADDING: u8 = 0;
pub(super) const RUN: u8 = 1;
const FRAGMENT: u8 = 2;
const BIND: u8 = 3;
const BARRIER: u8 = 4;
const VIEW: u8 = 5;
const FLAGGED_RUN: u8 = 6;
const BEGIN: u8 = 16;
const AWAIT: u8 = 17;
const LEAVE: u8 = 18;
const JOIN: u8 = 19;
const TOPIC: u8 = 20;
const RESUME: u8 = 21;
const END: u8 = 22;
const RETAINED: u8 = 27;
const SERVED: u8 = 28;
const DIRECT: u8 = 32;

/// Kept for later frames that carry messages. Each starts with a [`RunHeader`].
const LATER_MESSAGE_KINDS: RangeInclusive<u8> = 64..=95;

/// A piece of a message that runs across packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment<'a> {
    pub topic: TopicId,
    pub seq: u64,
    pub total: usize,
    pub offset: usize,
    pub bytes: &'a [u8],
}

impl Fragment<'_> {
    fn put_place(&self, out: &mut Vec<u8>) {
        let Self { topic, seq, total, offset, .. } = *self;
        put!(out; topic, Varint(seq), Varint(total as u64), Varint(offset as u64));
    }
}

/// Writes all of a fragment's frame but its bytes, into an empty buffer.
pub(crate) fn start_fragment(fragment: &Fragment<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&[FRAGMENT, 0, 0]);
    fragment.put_place(out);
    let len = (out.len() - FRAME_HEADER + fragment.bytes.len()) as u16;
    out[1..FRAME_HEADER].copy_from_slice(&len.to_le_bytes());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Run(Run<'a>),
    Fragment(Fragment<'a>),
    /// A new topic, whose first message is number 1.
    Bind {
        topic: TopicId,
        name: &'a str,
    },
    /// The sessions named stop here until their control lanes have told them of this cut.
    Barrier {
        barrier: BarrierId,
        sessions: List<'a, SessionId>,
    },
    /// Who is in the lane's region from here on.
    View(ViewPage<'a>),
    /// On a control lane, as are all that follow: a cut that honours this version's patterns.
    Begin {
        barrier: BarrierId,
        version: Version,
    },
    /// Read this lane up to the cut, which is no later than this packet, before going on.
    Await {
        lane: LaneId,
        packet: u64,
    },
    Leave {
        lane: LaneId,
    },
    /// Follow this lane from this packet. With no group, it comes the way that this order did.
    Join {
        lane: LaneId,
        first: u64,
        group: Option<SocketAddr>,
        members: u16,
        /// It comes by unicast until the member has heard the group.
        direct: bool,
        /// It is the ring that was offered for this session and lane.
        ring: bool,
    },
    /// At the cut, this topic's next message has this number.
    Topic {
        topic: TopicId,
        next: u64,
        name: &'a str,
    },
    Retained(Retained<'a>),
    /// The cut is complete.
    Resume,
    /// The publisher has closed, or has stopped before its input was done.
    End {
        aborted: bool,
    },
    /// On a lane of history: the page that was asked for ends here.
    Served,
    /// Part of a message for this member alone.
    Direct(DirectFragment<'a>),
    /// Messages in a form of a later release. Subscriptions are told that they lost them.
    UnknownMessages(RunHeader),
    /// Of a later release, and with no messages; skipped.
    Unknown,
}

impl<'a> Frame<'a> {
    fn decode(kind: u8, mut body: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut body;
        Ok(match kind {
            RUN => Self::Run(Run::read(body)?),
            FLAGGED_RUN => match (read::<RunHeader>(input)?, read::<u8>(input)?) {
                (header, 0) => {
                    let run = header.with(body);
                    run.check().map(|()| Self::Run(run))?
                }
                // Any flag may change how the messages are laid out, and none is defined yet.
                (header, _) => Self::UnknownMessages(header),
            },
            FRAGMENT => {
                let (topic, seq) = (read(input)?, read_varint(input)?);
                let (total, offset) = (read_varint(input)?, read_varint(input)?);
                require(seq > 0 && total <= MAX_MESSAGE as u64)?;
                require(!body.is_empty() && offset + body.len() as u64 <= total)?;
                let (total, offset) = (total as usize, offset as usize);
                Self::Fragment(Fragment { topic, seq, total, offset, bytes: body })
            }
            BIND => Self::Bind { topic: read(input)?, name: read_topic(input)? },
            BARRIER => Self::Barrier { barrier: read(input)?, sessions: read(input)? },
            VIEW => Self::View(read(input)?),
            BEGIN => Self::Begin { barrier: read(input)?, version: read(input)? },
            AWAIT => Self::Await { lane: read(input)?, packet: read_varint(input)? },
            LEAVE => Self::Leave { lane: read(input)? },
            JOIN => {
                let (lane, first, group) = (read(input)?, read_varint(input)?, read(input)?);
                let (members, Flags([direct, ring])) = (read(input)?, read(input)?);
                Self::Join { lane, first, group, members, direct, ring }
            }
            TOPIC => {
                let (topic, next) = (read(input)?, read_varint(input)?);
                require(next > 0)?;
                Self::Topic { topic, next, name: read_topic(input)? }
            }
            RETAINED => Self::Retained(read(input)?),
            SERVED => Self::Served,
            RESUME => Self::Resume,
            // A reason of a later release is no clean end either.
            END => Self::End { aborted: read::<u8>(input)? != 0 },
            DIRECT => Self::Direct(DirectFragment::read(body)?),
            _ if LATER_MESSAGE_KINDS.contains(&kind) => Self::UnknownMessages(read(input)?),
            _ => Self::Unknown,
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(&[0; FRAME_HEADER]);
        let kind = self.encode_body(out);
        let [low, high] = ((out.len() - start - FRAME_HEADER) as u16).to_le_bytes();
        out[start..start + FRAME_HEADER].copy_from_slice(&[kind, low, high]);
    }

    /// Returns the frame's kind.
    fn encode_body(&self, out: &mut Vec<u8>) -> u8 {
        match *self {
            Self::Run(run) => {
                put!(out; run.count, run.topic, Varint(run.seq));
                out.extend_from_slice(run.bytes);
                RUN
            }
            Self::Fragment(fragment) => {
                fragment.put_place(out);
                out.extend_from_slice(fragment.bytes);
                FRAGMENT
            }
            Self::Bind { topic, name } => {
                put!(out; topic, name);
                BIND
            }
            Self::Barrier { barrier, sessions } => {
                put!(out; barrier, sessions);
                BARRIER
            }
            Self::View(page) => {
                page.write(out);
                VIEW
            }
            Self::Begin { barrier, version } => {
                put!(out; barrier, version);
                BEGIN
            }
            Self::Await { lane, packet } => {
                put!(out; lane, Varint(packet));
                AWAIT
            }
            Self::Leave { lane } => {
                put!(out; lane);
                LEAVE
            }
            Self::Join { lane, first, group, members, direct, ring } => {
                put!(out; lane, Varint(first), group, members, Flags([direct, ring]));
                JOIN
            }
            Self::Topic { topic, next, name } => {
                put!(out; topic, Varint(next), name);
                TOPIC
            }
            Self::Retained(offer) => {
                offer.write(out);
                RETAINED
            }
            Self::Served => SERVED,
            Self::Resume => RESUME,
            Self::End { aborted } => {
                out.push(aborted.into());
                END
            }
            Self::Direct(piece) => {
                piece.write(out);
                DIRECT
            }
            Self::UnknownMessages(header) => {
                header.write(out);
                *LATER_MESSAGE_KINDS.start()
            }
            Self::Unknown => u8::MAX,
        }
    }
}

/// The frames of one packet. Those of a decoded packet have all been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frames<'a>(pub &'a [u8]);

impl<'a> Frames<'a> {
    #[inline]
    pub(crate) fn check(mut self) -> Result<Self, Malformed> {
        let whole = self;
        while let Some((kind, body)) = self.split()? {
            if kind == RUN {
                Run::read(body)?.check()?
            } else {
                Frame::decode(kind, body).map(drop)?
            }
        }
        Ok(whole)
    }

    /// Takes the next frame's kind and body.
    #[inline(always)]
    fn split(&mut self) -> Result<Option<(u8, &'a [u8])>, Malformed> {
        let input = &mut self.0;
        if matches!(input.first(), None | Some(&PADDING)) {
            return Ok(None);
        }
        let (kind, len): (u8, u16) = (read(input)?, read(input)?);
        Ok(Some((kind, take(input, len.into())?)))
    }

    /// Gives the next frame to `reader`. A run has a call of its own, which keeps it in registers:
    /// passed through memory, it stalls the processor for longer than it takes to decode.
    #[inline(always)]
    pub(crate) fn read_next<T>(&mut self, mut reader: impl FnMut(Frame<'a>) -> T) -> Option<T> {
        match self.split().ok()?? {
            (RUN, body) => Some(reader(Frame::Run(Run::read(body).ok()?))),
            (kind, body) => Some(reader(Frame::decode(kind, body).ok()?)),
        }
    }
}

impl<'a> Iterator for Frames<'a> {
    type Item = Frame<'a>;

    #[inline]
    fn next(&mut self) -> Option<Frame<'a>> {
        self.read_next(|frame| frame)
    }
}
