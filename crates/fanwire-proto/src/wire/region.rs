//! What is said in a region, among its members and with its publisher (wire format, "Regions").

use std::net::SocketAddr;
use std::time::Duration;

use super::aggregate_ack::{Places, Tally};
use super::field::{COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint, require};
use super::list::{Item, List};
use super::packet::Rejected;
use crate::base::ids::{LaneId, NodeId};
use crate::base::limits::MAX_PEERS;

const CALL: u8 = 13;
const TOKEN: u8 = 14;
const RECEIPT: u8 = 15;
const PULL: u8 = 16;
const AGGREGATE: u8 = 17;

/// The packets in a row that one partition caches. A [`Pull`] has a bit for each.
pub const TURN: u64 = 16;

/// One view of one publisher's lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewName {
    pub publisher: NodeId,
    pub lane: LaneId,
    /// Counts the lane's views from 1.
    pub number: u32,
}

/// A member of a view. Its place is its index there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbour {
    pub id: NodeId,
    pub address: SocketAddr,
    /// It may hold the publisher back.
    pub binding: bool,
}

/// Part of a view, in a frame of its lane. The members are in order of id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewPage<'a> {
    pub number: u32,
    /// About how many members cache each packet.
    pub replicas: u16,
    pub total: u16,
    pub offset: u16,
    pub members: List<'a, Neighbour>,
}

/// Sets a region's tokens off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub lane: LaneId,
    pub view: u32,
    pub sent: u64,
    /// Every member has every packet below this.
    pub stable: u64,
    /// The place that is to answer for the region.
    pub leader: u16,
    pub reply: bool,
    /// The publisher has no credit left.
    pub waiting: bool,
    /// The leader is to keep its answer for an [`Aggregate`] that will come by.
    pub gathered: bool,
    /// The time that an answer usually takes.
    pub lap: Duration,
    /// Those whom the last answer left out. They answer for themselves.
    pub absent: Places,
}

/// Which lap of which ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LapName {
    /// A digest of the members, which is the same for all publishers that have the same ones.
    pub circle: u64,
    /// 0 within a partition, 1 across partitions, and so on.
    pub level: u8,
    /// The place at which it began and ends.
    pub origin: u16,
    /// When it began, in microseconds on the origin's clock.
    pub stamp: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub lap: LapName,
    pub tallies: List<'a, Tally>,
    /// What the last holder has long been missing.
    pub missing: List<'a, Pull>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Taken,
    /// The sender has no view with these members.
    Unknown,
    /// No answer but a question, to a member that is being skipped: is it back?
    Knock,
}

/// Acknowledges one hop of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub lap: LapName,
    pub verdict: Verdict,
}

/// Asks the partition that caches a turn for some of its packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pull {
    pub publisher: NodeId,
    pub lane: LaneId,
    /// Not a place, since a gap may keep the asker from reading the latest view.
    pub asker: NodeId,
    pub turn: u64,
    /// Bit 0 is the turn's first packet.
    pub wanted: u16,
    /// How often the asker has asked before.
    pub tries: u8,
    /// The members that it is still to be passed on to.
    pub hops: u8,
    /// It has been round the partition, and nobody had these.
    pub exhausted: bool,
}

impl Pull {
    /// The packets that it asks for.
    pub fn numbers(&self) -> impl Iterator<Item = u64> + use<> {
        let Self { turn, wanted, .. } = *self;
        (0..TURN).filter(move |bit| wanted >> bit & 1 == 1).map(move |bit| turn * TURN + bit)
    }

    /// The same request, for only the packets that pass a test.
    pub(crate) fn only(self, mut test: impl FnMut(u64) -> bool) -> Self {
        let passed = self.numbers().filter(|&number| test(number));
        Self { wanted: passed.fold(0, |bits, number| bits | 1 << (number % TURN)), ..self }
    }
}

/// A region's leader, on the way of an [`Aggregate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop {
    pub lane: LaneId,
    pub address: SocketAddr,
}

impl Stop {
    /// The most that one takes in a packet.
    pub(crate) const ROOM: usize = 23;
}

/// The answers of whole regions. It goes to each stop in turn, and then to the publisher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aggregate<'a> {
    pub publisher: NodeId,
    pub stops: List<'a, Stop>,
    pub tallies: List<'a, Tally>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regional<'a> {
    Call(Call),
    Token(Token<'a>),
    Receipt(Receipt),
    Pull(Pull),
    Aggregate(Aggregate<'a>),
}

impl<'a> Regional<'a> {
    pub(super) fn decode(kind: u8, input: &mut &'a [u8]) -> Result<Self, Rejected> {
        Ok(match kind {
            CALL => Self::Call(read(input)?),
            TOKEN => Self::Token(Token {
                lap: read(input)?,
                tallies: read(input)?,
                missing: read(input)?,
            }),
            RECEIPT => {
                let (lap, Flags([unknown, knock])) = (read(input)?, read(input)?);
                let verdict = match (unknown, knock) {
                    (true, _) => Verdict::Unknown,
                    (_, true) => Verdict::Knock,
                    _ => Verdict::Taken,
                };
                Self::Receipt(Receipt { lap, verdict })
            }
            PULL => Self::Pull(read(input)?),
            AGGREGATE => Self::Aggregate(Aggregate {
                publisher: read(input)?,
                stops: read(input)?,
                tallies: read(input)?,
            }),
            _ => return Err(Rejected::UnknownKind(kind)),
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Call(call) => call.write(out),
            Self::Token(p) => put!(out; p.lap, p.tallies, p.missing),
            Self::Receipt(p) => {
                put!(out; p.lap, Flags([p.verdict == Verdict::Unknown, p.verdict == Verdict::Knock]));
            }
            Self::Pull(pull) => pull.write(out),
            Self::Aggregate(p) => put!(out; p.publisher, p.stops, p.tallies),
        }
    }

    pub(super) fn kind(&self) -> u8 {
        match self {
            Self::Call(_) => CALL,
            Self::Token(_) => TOKEN,
            Self::Receipt(_) => RECEIPT,
            Self::Pull(_) => PULL,
            Self::Aggregate(_) => AGGREGATE,
        }
    }
}

impl Item<'_> for Neighbour {}
impl Item<'_> for Pull {}
impl Item<'_> for Stop {}

impl Field<'_> for ViewName {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        Ok(Self { publisher: read(input)?, lane: read(input)?, number: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.publisher, self.lane, self.number);
    }
}

impl Field<'_> for Neighbour {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (id, address, Flags([binding])) = (read(input)?, read(input)?, read(input)?);
        Ok(Self { id, address, binding })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.id, self.address, Flags([self.binding]));
    }
}

impl<'a> Field<'a> for ViewPage<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (number, replicas, total, offset) =
            (read(input)?, read(input)?, read(input)?, read(input)?);
        require(replicas > 0 && usize::from(total) <= MAX_PEERS + 1)?;
        Ok(Self { number, replicas, total, offset, members: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.number, self.replicas, self.total, self.offset, self.members);
    }
}

impl Field<'_> for Call {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (lane, view) = (read(input)?, read(input)?);
        let (sent, stable, leader) = (read_varint(input)?, read_varint(input)?, read(input)?);
        let Flags([reply, waiting, gathered]) = read(input)?;
        let (lap, absent) = (read(input)?, read(input)?);
        Ok(Self { lane, view, sent, stable, leader, reply, waiting, gathered, lap, absent })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.lane, self.view, Varint(self.sent), Varint(self.stable), self.leader);
        put!(out; Flags([self.reply, self.waiting, self.gathered]), self.lap, self.absent);
    }
}

impl Field<'_> for LapName {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (circle, level, origin) = (read(input)?, read(input)?, read(input)?);
        Ok(Self { circle, level, origin, stamp: read_varint(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.circle, self.level, self.origin, Varint(self.stamp));
    }
}

impl Field<'_> for Pull {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (publisher, lane) = (read(input)?, read(input)?);
        let (asker, turn) = (read(input)?, read_varint(input)?);
        require(turn < COUNT_LIMIT / TURN - 1)?;
        let (wanted, tries, hops) = (read(input)?, read(input)?, read(input)?);
        let Flags([exhausted]) = read(input)?;
        Ok(Self { publisher, lane, asker, turn, wanted, tries, hops, exhausted })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.publisher, self.lane, self.asker, Varint(self.turn), self.wanted);
        put!(out; self.tries, self.hops, Flags([self.exhausted]));
    }
}

impl Field<'_> for Stop {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let stop = Self { lane: read(input)?, address: read(input)? };
        require(!stop.address.ip().is_multicast()).map(|()| stop)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.lane, self.address);
    }
}
