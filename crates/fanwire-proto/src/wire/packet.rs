//! Whole datagrams (wire format, "Packets").

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use super::field::{Field, Flags, Malformed, Varint, put, read, read_number, read_varint, require};
use super::frame::Frames;
use super::list::{List, ListedTopic, Pattern};
use crate::ids::{CutId, LaneId, NodeId, SessionId, Version};

const MAGIC: [u8; 2] = *b"FW";
const VERSION: u8 = 1;

/// The common header, a lane and a packet number.
pub(crate) const DATA_HEADER: usize = 16 + 4 + 8;

const DATA: u8 = 1;
const HEARTBEAT: u8 = 2;
const STATUS: u8 = 3;
const NAK: u8 = 4;
const SUBSCRIBE: u8 = 5;
const RETRY: u8 = 6;
const WELCOME: u8 = 7;
const EVICTED: u8 = 8;
const BEACON: u8 = 9;
const QUERY: u8 = 10;
const LISTING: u8 = 11;
const REFUSED: u8 = 12;

/// What every packet says of its sender.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub domain: u32,
    pub source: NodeId,
}

/// A numbered packet of a lane. A repair is the same bytes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data<'a> {
    pub lane: LaneId,
    pub number: u64,
    pub frames: Frames<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    pub lane: LaneId,
    /// Every packet below this has been sent.
    pub sent: u64,
    /// How many nodes follow the lane's group.
    pub members: u16,
    /// The publisher is waiting for a status.
    pub reply: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub publisher: NodeId,
    pub session: SessionId,
    /// The last cut that the subscriber completed.
    pub cut: CutId,
    pub lane: LaneId,
    /// Every packet below this has arrived.
    pub received: u64,
    /// There is room for every packet below this.
    pub credit: u64,
    /// The lane waits for the application or for a cut, and not for the network.
    pub held: bool,
    /// A subscription that is not passive has lost messages by not being polled.
    pub shed: bool,
    /// Grows whenever the subscriber needs a table of topics, having stepped over packets.
    pub skips: u64,
    pub round_trip: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nak<'a> {
    pub publisher: NodeId,
    pub session: SessionId,
    pub cut: CutId,
    pub lane: LaneId,
    pub round_trip: Duration,
    pub ranges: List<'a, Range<u64>>,
}

/// Answers a request that cannot be met, or not yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    pub session: SessionId,
    pub lane: LaneId,
    /// No packet below this is held any more.
    pub gone: u64,
    /// Ask for nothing on this lane for this long. What was asked for is still queued.
    pub pause: Duration,
}

/// One page of a node's patterns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subscribe<'a> {
    pub publisher: NodeId,
    pub challenge: u64,
    pub cookie: u64,
    /// The sender's clock, echoed to measure the round trip.
    pub stamp: u64,
    /// The subscriber has given up every session up to this one.
    pub abandoned: SessionId,
    pub interface: IpAddr,
    pub version: Version,
    pub page: u16,
    pub pages: u16,
    pub patterns: List<'a, Pattern<'a>>,
}

/// Subscribe again with this cookie, which proves that you receive at your address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub challenge: u64,
    pub stamp: u64,
    pub cookie: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Welcome {
    pub challenge: u64,
    pub stamp: u64,
    pub version: Version,
    /// `NONE` in answer to an empty set of patterns.
    pub session: SessionId,
    /// The largest packet on the publisher's lanes.
    pub datagram: u16,
    /// How long a full queue may hold the publisher back; `None` for ever.
    pub max_stall: Option<Duration>,
    /// The publisher's pace is `source`, so it takes no notice of credit on shared lanes.
    pub unpaced: bool,
}

/// The publisher knows no session of yours up to this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Evicted {
    pub subscriber: NodeId,
    pub session: SessionId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beacon<'a> {
    /// Answer with a beacon of your own.
    pub solicit: bool,
    pub publishes: bool,
    pub subscribes: bool,
    /// The node has closed.
    pub farewell: bool,
    /// The node's own socket, at the address that the beacon came from.
    pub port: u16,
    /// Grows when the node's topics or patterns change.
    pub version: u64,
    /// 0 for no key.
    pub key_id: u32,
    pub pid: u32,
    pub name: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListKind {
    Topics,
    Patterns,
}

/// Asks for a list from an index on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    pub list: ListKind,
    pub from: u64,
    /// The query is padded to this many bytes, and the answer is no longer.
    pub size: usize,
}

/// Part of the list that was asked for; the other list is empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listing<'a> {
    pub list: ListKind,
    pub from: u64,
    pub more: bool,
    pub topics: List<'a, ListedTopic<'a>>,
    pub patterns: List<'a, Pattern<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Packet<'a> {
    Data(Data<'a>),
    Heartbeat(Heartbeat),
    Status(Status),
    Nak(Nak<'a>),
    Refused(Refused),
    Subscribe(Subscribe<'a>),
    Retry(Retry),
    Welcome(Welcome),
    Evicted(Evicted),
    Beacon(Beacon<'a>),
    Query(Query),
    Listing(Listing<'a>),
}

/// Why a datagram was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejected {
    NotFanwire,
    UnknownVersion(u8),
    UnknownKind(u8),
    Malformed,
}

impl From<Malformed> for Rejected {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl Field<'_> for ListKind {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        match read(input)? {
            0u8 => Ok(Self::Topics),
            1 => Ok(Self::Patterns),
            _ => Err(Malformed),
        }
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }
}

impl<'a> Packet<'a> {
    /// Bytes after the last known field of a control packet are extensions, and are skipped.
    #[inline]
    pub fn decode(datagram: &'a [u8]) -> Result<(Header, Self), Rejected> {
        let mut input = datagram.strip_prefix(&MAGIC).ok_or(Rejected::NotFanwire)?;
        let input = &mut input;
        let [version, kind] = read(input)?;
        if version != VERSION {
            return Err(Rejected::UnknownVersion(version));
        }
        let header = Header { domain: read(input)?, source: read(input)? };
        if kind != DATA {
            return Ok((header, Self::decode_control(kind, input, datagram.len())?));
        }
        let (lane, number) = (read(input)?, read_number(input)?);
        Ok((header, Self::Data(Data { lane, number, frames: Frames(input).check()? })))
    }

    fn decode_control(kind: u8, input: &mut &'a [u8], size: usize) -> Result<Self, Rejected> {
        Ok(match kind {
            HEARTBEAT => {
                let (lane, sent, members) = (read(input)?, read_varint(input)?, read(input)?);
                let Flags([reply]) = read(input)?;
                Self::Heartbeat(Heartbeat { lane, sent, members, reply })
            }
            STATUS => {
                let (publisher, session) = (read(input)?, read(input)?);
                let (cut, lane) = (read(input)?, read(input)?);
                let (received, credit) = (read_varint(input)?, read_varint(input)?);
                let Flags([held, shed]) = read(input)?;
                let (skips, round_trip) = (read_varint(input)?, read(input)?);
                Self::Status(Status {
                    publisher,
                    session,
                    cut,
                    lane,
                    received,
                    credit,
                    held,
                    shed,
                    skips,
                    round_trip,
                })
            }
            NAK => Self::Nak(Nak {
                publisher: read(input)?,
                session: read(input)?,
                cut: read(input)?,
                lane: read(input)?,
                round_trip: read(input)?,
                ranges: read(input)?,
            }),
            REFUSED => Self::Refused(Refused {
                session: read(input)?,
                lane: read(input)?,
                gone: read_varint(input)?,
                pause: read(input)?,
            }),
            SUBSCRIBE => {
                let subscribe = Subscribe {
                    publisher: read(input)?,
                    challenge: read(input)?,
                    cookie: read(input)?,
                    stamp: read(input)?,
                    abandoned: read(input)?,
                    interface: read(input)?,
                    version: read(input)?,
                    page: read(input)?,
                    pages: read(input)?,
                    patterns: read(input)?,
                };
                require(subscribe.page < subscribe.pages)?;
                Self::Subscribe(subscribe)
            }
            RETRY => Self::Retry(Retry {
                challenge: read(input)?,
                stamp: read(input)?,
                cookie: read(input)?,
            }),
            WELCOME => Self::Welcome(Welcome {
                challenge: read(input)?,
                stamp: read(input)?,
                version: read(input)?,
                session: read(input)?,
                datagram: read(input)?,
                max_stall: Some(read::<Duration>(input)?).filter(|time| !time.is_zero()),
                unpaced: read::<Flags<1>>(input)?.0[0],
            }),
            EVICTED => Self::Evicted(Evicted { subscriber: read(input)?, session: read(input)? }),
            BEACON => {
                let Flags([solicit, publishes, subscribes, farewell]) = read(input)?;
                Self::Beacon(Beacon {
                    solicit,
                    publishes,
                    subscribes,
                    farewell,
                    port: read(input)?,
                    version: read_varint(input)?,
                    key_id: read(input)?,
                    pid: read(input)?,
                    name: read(input)?,
                })
            }
            QUERY => Self::Query(Query { list: read(input)?, from: read_varint(input)?, size }),
            LISTING => {
                let (list, from, Flags([more])) = (read(input)?, read_varint(input)?, read(input)?);
                let (topics, patterns) = (read(input)?, read(input)?);
                Self::Listing(Listing { list, from, more, topics, patterns })
            }
            _ => return Err(Rejected::UnknownKind(kind)),
        })
    }

    /// Writes the packet into an empty buffer.
    #[inline]
    pub fn encode(&self, header: Header, out: &mut Vec<u8>) {
        put!(out; MAGIC, VERSION, self.kind(), header.domain, header.source);
        match self {
            Self::Data(p) => {
                put!(out; p.lane, p.number);
                out.extend_from_slice(p.frames.0);
            }
            Self::Heartbeat(p) => put!(out; p.lane, Varint(p.sent), p.members, Flags([p.reply])),
            Self::Status(p) => {
                put!(out; p.publisher, p.session, p.cut, p.lane);
                put!(out; Varint(p.received), Varint(p.credit), Flags([p.held, p.shed]));
                put!(out; Varint(p.skips), p.round_trip);
            }
            Self::Nak(p) => {
                put!(out; p.publisher, p.session, p.cut, p.lane, p.round_trip, p.ranges);
            }
            Self::Refused(p) => put!(out; p.session, p.lane, Varint(p.gone), p.pause),
            Self::Subscribe(p) => {
                put!(out; p.publisher, p.challenge, p.cookie, p.stamp, p.abandoned);
                put!(out; p.interface, p.version, p.page, p.pages, p.patterns);
            }
            Self::Retry(p) => put!(out; p.challenge, p.stamp, p.cookie),
            Self::Welcome(p) => {
                put!(out; p.challenge, p.stamp, p.version, p.session, p.datagram);
                put!(out; p.max_stall.unwrap_or_default(), Flags([p.unpaced]));
            }
            Self::Evicted(p) => put!(out; p.subscriber, p.session),
            Self::Beacon(p) => {
                put!(out; Flags([p.solicit, p.publishes, p.subscribes, p.farewell]));
                put!(out; p.port, Varint(p.version), p.key_id, p.pid, p.name);
            }
            Self::Query(p) => {
                put!(out; p.list, Varint(p.from));
                out.resize(p.size.max(out.len()), 0);
            }
            Self::Listing(p) => {
                put!(out; p.list, Varint(p.from), Flags([p.more]), p.topics, p.patterns);
            }
        }
    }

    fn kind(&self) -> u8 {
        match self {
            Self::Data(_) => DATA,
            Self::Heartbeat(_) => HEARTBEAT,
            Self::Status(_) => STATUS,
            Self::Nak(_) => NAK,
            Self::Refused(_) => REFUSED,
            Self::Subscribe(_) => SUBSCRIBE,
            Self::Retry(_) => RETRY,
            Self::Welcome(_) => WELCOME,
            Self::Evicted(_) => EVICTED,
            Self::Beacon(_) => BEACON,
            Self::Query(_) => QUERY,
            Self::Listing(_) => LISTING,
        }
    }

    pub fn is_discovery(&self) -> bool {
        matches!(self, Self::Beacon(_) | Self::Query(_) | Self::Listing(_))
    }
}
