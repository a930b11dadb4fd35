//! The contents of a lane's packets (wire format, "Frames").

use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::direct::DirectFragment;
use super::field::{Field, Flags, Malformed, Varint, put, read, read_varint, require, take};
use super::header::FRAME_HEADER;
use super::history::Retained;
use super::list::{List, read_topic};
use super::region::ViewPage;
use super::run::{RUN, Run, RunHeader};
use crate::base::ids::{BarrierId, LaneId, SessionId, SubscriptionId, TopicId, Version};
use crate::base::limits::{MAX_MESSAGE, MAX_POLICIES};
use crate::base::policy::Pace;

/// The frame's header, a topic, a sequence number, a total and an offset, each at its longest.
pub(crate) const MAX_FRAGMENT_HEADER: usize = FRAME_HEADER + 5 + 9 + 4 + 4;

// The kinds of frame. Kind 1 is `RUN`.
const PADDING: u8 = 0;
const FRAGMENT: u8 = 2;
const BIND: u8 = 3;
const BARRIER: u8 = 4;
const VIEW: u8 = 5;
const FLAGGED_RUN: u8 = 6;
const MAX_STALL: u8 = 7;
const BUFFER: u8 = 8;
const BEGIN: u8 = 16;
const AWAIT: u8 = 17;
const LEAVE: u8 = 18;
const JOIN: u8 = 19;
const TOPIC: u8 = 20;
const RESUME: u8 = 21;
const END: u8 = 22;
const ASSIGN: u8 = 23;
const ORDER_GROUP: u8 = 24;
const RETAINED: u8 = 27;
const SERVED: u8 = 28;
const DIRECT: u8 = 32;

/// Kept for later frames that carry messages. Each starts with a [`RunHeader`].
const LATER_MESSAGE_KINDS: RangeInclusive<u8> = 64..=95;

/// Part of a message that spans several packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fragment<'a> {
    pub topic: TopicId,
    pub seq: u64,
    /// The length of the whole message, and the offset of `bytes` in it.
    pub total: usize,
    pub offset: usize,
    pub bytes: &'a [u8],
}

impl Fragment<'_> {
    fn put_fields(&self, out: &mut Vec<u8>) {
        let Self { topic, seq, total, offset, .. } = *self;
        put!(out; topic, Varint(seq), Varint(total as u64), Varint(offset as u64));
    }
}

/// Writes a fragment's frame up to its bytes, into an empty buffer.
pub(crate) fn start_fragment(fragment: &Fragment<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(&[FRAGMENT, 0, 0]);
    fragment.put_fields(out);
    let len = (out.len() - FRAME_HEADER + fragment.bytes.len()) as u16;
    out[1..FRAME_HEADER].copy_from_slice(&len.to_le_bytes());
}

/// A message that lies in one of a ring's buffers. The frame is alone in its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferFrame {
    pub topic: TopicId,
    pub seq: u64,
    pub len: usize,
    /// Only the ring knows what this means.
    pub place: u64,
}

impl BufferFrame {
    pub(crate) const MAX_LEN: usize = FRAME_HEADER + 5 + 9 + 4 + 9;

    /// The frame, if the record has one.
    #[inline]
    pub fn in_record(record: &[u8]) -> Option<Self> {
        match record.first() {
            Some(&BUFFER) => Self::decode_first(Frames(record)),
            _ => None,
        }
    }

    fn decode_first(mut frames: Frames<'_>) -> Option<Self> {
        if let Frame::Buffer(frame) = frames.next()? { Some(frame) } else { None }
    }
}

/// Begins one subscriber's side of a barrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Begin {
    pub barrier: BarrierId,
    /// The version of the subscriber's patterns that is in force from here on.
    pub version: Version,
    /// The barrier lists topics only for the patterns that later versions than this have added.
    pub since: Version,
    /// Later barriers will list more of those topics.
    pub partial: bool,
    /// The barrier is part of a sequence snapshot, and stops no lane.
    pub snapshot: bool,
}

/// `Begin` to `End` are the control frames, which go on a control lane. Those from a `Begin` to the
/// next `Resume` are one subscriber's side of a barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Run(Run<'a>),
    Fragment(Fragment<'a>),
    Buffer(BufferFrame),
    /// A new topic, whose first message has sequence number 1.
    Bind {
        topic: TopicId,
        name: &'a str,
    },
    /// Follows the frame that names a topic whose `max-stall` is not that of the Welcome.
    MaxStall {
        topic: TopicId,
        max_stall: Option<Duration>,
    },
    /// The sessions named stop reading here, until their control lanes have described this barrier.
    Barrier {
        barrier: BarrierId,
        sessions: List<'a, SessionId>,
    },
    /// The members of the lane's region from here on.
    RegionView(ViewPage<'a>),
    Begin(Begin),
    /// The barrier's next frames are about the lanes and topics of this order group. Those that
    /// come before any such frame are about group 0.
    OrderGroup(u8),
    /// Read this lane up to the barrier, which is no later than this packet, before going on.
    Await {
        lane: LaneId,
        packet: u64,
    },
    /// Stop reading this lane.
    Leave {
        lane: LaneId,
    },
    /// Read this lane from packet `first` on. With no group, it comes by the route of this frame.
    Join {
        lane: LaneId,
        first: u64,
        group: Option<SocketAddr>,
        /// The lane's receivers, for the choice of a NAK's delay.
        members: u16,
        /// The lane comes by unicast until the subscriber has heard the group.
        direct: bool,
        /// The lane is the ring that was offered for this session and lane.
        ring: bool,
        /// The lane's pace, or `Source` if this node may not hold the lane back.
        pace: Pace,
        /// Some subscription on the lane does not want all of its topics.
        shared: bool,
    },
    /// A subscription gets from the lane `to` what it got from the lane `from`. Either may be
    /// `LaneId::NONE`.
    Assign {
        subscription: SubscriptionId,
        from: LaneId,
        to: LaneId,
    },
    /// An entry of a sequence snapshot: the topic's next sequence number at the barrier.
    Topic {
        topic: TopicId,
        next: u64,
        name: &'a str,
    },
    Retained(Retained<'a>),
    /// The barrier is complete.
    Resume,
    /// The publisher has closed, or has stopped before its input was done.
    End {
        aborted: bool,
    },
    /// On a replay lane: the page that was fetched ends here.
    Served,
    /// On a control lane: part of a message for this subscriber alone.
    Direct(DirectFragment<'a>),
    /// Messages in a form of a later release. Subscriptions are told that they lost them.
    UnknownMessages(RunHeader),
    /// A frame of a later release that has no messages. It is skipped.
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
            BUFFER => {
                let (topic, seq) = (read(input)?, read_varint(input)?);
                let (len, place) = (read_varint(input)?, read_varint(input)?);
                require(seq > 0 && len <= MAX_MESSAGE as u64)?;
                Self::Buffer(BufferFrame { topic, seq, len: len as usize, place })
            }
            BIND => Self::Bind { topic: read(input)?, name: read_topic(input)? },
            BARRIER => Self::Barrier { barrier: read(input)?, sessions: read(input)? },
            VIEW => Self::RegionView(read(input)?),
            MAX_STALL => {
                let (topic, time) = (read(input)?, read::<Duration>(input)?);
                Self::MaxStall { topic, max_stall: (!time.is_zero()).then_some(time) }
            }
            BEGIN => {
                let (barrier, version, since) = (read(input)?, read(input)?, read(input)?);
                let Flags([partial, snapshot]) = read(input)?;
                Self::Begin(Begin { barrier, version, since, partial, snapshot })
            }
            ORDER_GROUP => {
                let id: u8 = read(input)?;
                require(usize::from(id) < MAX_POLICIES)?;
                Self::OrderGroup(id)
            }
            ASSIGN => {
                Self::Assign { subscription: read(input)?, from: read(input)?, to: read(input)? }
            }
            AWAIT => Self::Await { lane: read(input)?, packet: read_varint(input)? },
            LEAVE => Self::Leave { lane: read(input)? },
            JOIN => {
                let (lane, first, group) = (read(input)?, read_varint(input)?, read(input)?);
                let (members, Flags([direct, ring, shared, fastest, source])) =
                    (read(input)?, read(input)?);
                let pace = match (source, fastest) {
                    (true, _) => Pace::Source,
                    (false, true) => Pace::Fastest,
                    (false, false) => Pace::Slowest,
                };
                Self::Join { lane, first, group, members, direct, ring, pace, shared }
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
                fragment.put_fields(out);
                out.extend_from_slice(fragment.bytes);
                FRAGMENT
            }
            Self::Buffer(BufferFrame { topic, seq, len, place }) => {
                put!(out; topic, Varint(seq), Varint(len as u64), Varint(place));
                BUFFER
            }
            Self::Bind { topic, name } => {
                put!(out; topic, name);
                BIND
            }
            Self::Barrier { barrier, sessions } => {
                put!(out; barrier, sessions);
                BARRIER
            }
            Self::RegionView(page) => {
                page.write(out);
                VIEW
            }
            Self::MaxStall { topic, max_stall } => {
                put!(out; topic, max_stall.unwrap_or_default());
                MAX_STALL
            }
            Self::Begin(Begin { barrier, version, since, partial, snapshot }) => {
                put!(out; barrier, version, since, Flags([partial, snapshot]));
                BEGIN
            }
            Self::OrderGroup(id) => {
                out.push(id);
                ORDER_GROUP
            }
            Self::Assign { subscription, from, to } => {
                put!(out; subscription, from, to);
                ASSIGN
            }
            Self::Await { lane, packet } => {
                put!(out; lane, Varint(packet));
                AWAIT
            }
            Self::Leave { lane } => {
                put!(out; lane);
                LEAVE
            }
            Self::Join { lane, first, group, members, direct, ring, pace, shared } => {
                let flags = [direct, ring, shared, pace == Pace::Fastest, pace == Pace::Source];
                put!(out; lane, Varint(first), group, members, Flags(flags));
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
            Self::Direct(fragment) => {
                fragment.write(out);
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

/// The frames of one packet. In a decoded packet, all have been checked.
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

    /// Whether no frame is left.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        matches!(self.0.first(), None | Some(&PADDING))
    }

    /// Takes the next frame's kind and body.
    #[inline(always)]
    fn split(&mut self) -> Result<Option<(u8, &'a [u8])>, Malformed> {
        if self.is_empty() {
            return Ok(None);
        }
        let input = &mut self.0;
        let (kind, len): (u8, u16) = (read(input)?, read(input)?);
        Ok(Some((kind, take(input, len.into())?)))
    }

    /// Takes the next frame if it is a run. The run's messages are not checked.
    #[inline(always)]
    pub fn next_run(&mut self) -> Option<Run<'a>> {
        let (RUN, body) = self.split().ok()?? else { return None };
        Run::read(body).ok()
    }

    /// Gives the next frame to `reader`. A run has a call of its own, which keeps it in registers.
    /// Passing a run through memory stalls the processor for longer than decoding it takes.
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
