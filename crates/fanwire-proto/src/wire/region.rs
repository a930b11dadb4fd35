//! The packets of peer repair, among a region's members and with its publisher (wire format,
//! "Regions").

use std::net::SocketAddr;
use std::time::Duration;

use super::aggregate_ack::{AggregateAck, RankSet};
use super::field::{COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint, require};
use super::header::Rejected;
use super::list::{Item, List};
use crate::base::ids::{LaneId, NodeId};
use crate::base::limits::MAX_PEERS;

const ACK_REQUEST: u8 = 13;
const TOKEN: u8 = 14;
const TOKEN_ACK: u8 = 15;
const PEER_NAK: u8 = 16;
const AGGREGATE: u8 = 17;

/// The length of a *stripe*: consecutive packets that one partition caches. A [`PeerNak`] has a bit
/// for each packet of one stripe.
pub const STRIPE: u64 = 16;

/// A member of a view. Its *rank* is its index in the view.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewMember {
    pub id: NodeId,
    pub address: SocketAddr,
    /// The member's credit may hold the publisher back.
    pub binding: bool,
}

/// Part of a view, in a frame of its lane. The members are in order of id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ViewPage<'a> {
    pub number: u32,
    /// About how many members cache each packet.
    pub replicas: u16,
    /// The members of the whole view, and the rank of the first on this page.
    pub total: u16,
    pub offset: u16,
    pub members: List<'a, ViewMember>,
}

/// Multicast by the publisher to start a region's token rounds, and to announce what is stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AckRequest {
    pub lane: LaneId,
    pub view: u32,
    /// The publisher has sent every packet below this.
    pub sent: u64,
    /// Every member has every packet below this.
    pub stable: u64,
    /// The rank that is to answer for the region.
    pub leader: u16,
    /// The publisher wants an answer. Otherwise the request only informs the members.
    pub reply: bool,
    /// The publisher has no credit left.
    pub waiting: bool,
    /// The leader is to hold its answer for an [`Aggregate`] that will come by.
    pub aggregated: bool,
    /// The time that an answer usually takes.
    pub round_time: Duration,
    /// The members that the last answer did not cover. Each answers with a status of its own.
    pub absent: RankSet,
}

/// Identifies one round of one token ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RoundId {
    /// A digest of the members, which is the same for all publishers that have the same ones.
    pub digest: u64,
    /// 0 within a partition, 1 across partitions, and so on.
    pub level: u8,
    /// The rank at which the round starts and ends.
    pub origin: u16,
    /// When the round started, in microseconds on the origin's clock.
    pub timestamp: u64,
}

/// Goes round a ring, and collects an ack for each lane that the ring's members share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub round: RoundId,
    pub acks: List<'a, AggregateAck>,
    /// A NAK of the sender's that has gone unanswered, for the receiver to serve if it can.
    pub missing: List<'a, PeerNak>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenAckKind {
    Accepted,
    /// The sender has no view with these members.
    UnknownView,
    /// Asks a skipped member whether it is back. That member answers with `Accepted`.
    Probe,
}

/// Acknowledges one hop of a token.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TokenAck {
    pub round: RoundId,
    pub kind: TokenAckKind,
}

/// Asks the partition that caches a stripe for some of its packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PeerNak {
    pub publisher: NodeId,
    pub lane: LaneId,
    /// An id and not a rank, since a gap may keep the requester from reading the latest view.
    pub requester: NodeId,
    pub stripe: u64,
    /// Bit 0 is the stripe's first packet.
    pub wanted: u16,
    /// How often the requester has NAKed these packets before.
    pub tries: u8,
    /// How many more members the NAK may be forwarded to.
    pub ttl: u8,
    /// The NAK has been round the partition, and no member had the packets.
    pub exhausted: bool,
}

impl PeerNak {
    /// The numbers of the wanted packets.
    pub fn numbers(&self) -> impl Iterator<Item = u64> + use<> {
        let Self { stripe, wanted, .. } = *self;
        (0..STRIPE).filter(move |bit| wanted >> bit & 1 == 1).map(move |bit| stripe * STRIPE + bit)
    }

    /// The same NAK, for only the packets that pass a test.
    pub(crate) fn filter(self, mut test: impl FnMut(u64) -> bool) -> Self {
        let passed = self.numbers().filter(|&number| test(number));
        Self { wanted: passed.fold(0, |bits, number| bits | 1 << (number % STRIPE)), ..self }
    }
}

/// A region's leader, on the route of an [`Aggregate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AggregationHop {
    pub lane: LaneId,
    pub address: SocketAddr,
}

impl AggregationHop {
    /// The most bytes that one hop takes in a packet.
    pub(crate) const MAX_LEN: usize = 23;
}

/// Carries the acks of whole regions. It visits each of `hops` in turn, and then the publisher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Aggregate<'a> {
    pub publisher: NodeId,
    pub hops: List<'a, AggregationHop>,
    pub acks: List<'a, AggregateAck>,
}

/// Any packet of peer repair.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regional<'a> {
    AckRequest(AckRequest),
    Token(Token<'a>),
    TokenAck(TokenAck),
    PeerNak(PeerNak),
    Aggregate(Aggregate<'a>),
}

impl<'a> Regional<'a> {
    pub(super) fn decode(kind: u8, input: &mut &'a [u8]) -> Result<Self, Rejected> {
        Ok(match kind {
            ACK_REQUEST => Self::AckRequest(read(input)?),
            TOKEN => Self::Token(Token {
                round: read(input)?,
                acks: read(input)?,
                missing: read(input)?,
            }),
            TOKEN_ACK => {
                let (round, Flags([unknown, probe])) = (read(input)?, read(input)?);
                let kind = match (unknown, probe) {
                    (true, _) => TokenAckKind::UnknownView,
                    (_, true) => TokenAckKind::Probe,
                    _ => TokenAckKind::Accepted,
                };
                Self::TokenAck(TokenAck { round, kind })
            }
            PEER_NAK => Self::PeerNak(read(input)?),
            AGGREGATE => Self::Aggregate(Aggregate {
                publisher: read(input)?,
                hops: read(input)?,
                acks: read(input)?,
            }),
            _ => return Err(Rejected::UnknownKind(kind)),
        })
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::AckRequest(request) => request.write(out),
            Self::Token(p) => put!(out; p.round, p.acks, p.missing),
            Self::TokenAck(p) => {
                put!(out; p.round, Flags([p.kind == TokenAckKind::UnknownView, p.kind == TokenAckKind::Probe]));
            }
            Self::PeerNak(nak) => nak.write(out),
            Self::Aggregate(p) => put!(out; p.publisher, p.hops, p.acks),
        }
    }

    pub(super) fn kind(&self) -> u8 {
        match self {
            Self::AckRequest(_) => ACK_REQUEST,
            Self::Token(_) => TOKEN,
            Self::TokenAck(_) => TOKEN_ACK,
            Self::PeerNak(_) => PEER_NAK,
            Self::Aggregate(_) => AGGREGATE,
        }
    }
}

impl Item<'_> for ViewMember {}
impl Item<'_> for PeerNak {}
impl Item<'_> for AggregationHop {}

impl Field<'_> for ViewMember {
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

impl Field<'_> for AckRequest {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (lane, view) = (read(input)?, read(input)?);
        let (sent, stable, leader) = (read_varint(input)?, read_varint(input)?, read(input)?);
        let Flags([reply, waiting, aggregated]) = read(input)?;
        let (round_time, absent) = (read(input)?, read(input)?);
        Ok(Self {
            lane,
            view,
            sent,
            stable,
            leader,
            reply,
            waiting,
            aggregated,
            round_time,
            absent,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.lane, self.view, Varint(self.sent), Varint(self.stable), self.leader);
        put!(out; Flags([self.reply, self.waiting, self.aggregated]), self.round_time, self.absent);
    }
}

impl Field<'_> for RoundId {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (digest, level, origin) = (read(input)?, read(input)?, read(input)?);
        Ok(Self { digest, level, origin, timestamp: read_varint(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.digest, self.level, self.origin, Varint(self.timestamp));
    }
}

impl Field<'_> for PeerNak {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let (publisher, lane) = (read(input)?, read(input)?);
        let (requester, stripe) = (read(input)?, read_varint(input)?);
        require(stripe < COUNT_LIMIT / STRIPE - 1)?;
        let (wanted, tries, ttl) = (read(input)?, read(input)?, read(input)?);
        let Flags([exhausted]) = read(input)?;
        Ok(Self { publisher, lane, requester, stripe, wanted, tries, ttl, exhausted })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.publisher, self.lane, self.requester, Varint(self.stripe), self.wanted);
        put!(out; self.tries, self.ttl, Flags([self.exhausted]));
    }
}

impl Field<'_> for AggregationHop {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let hop = Self { lane: read(input)?, address: read(input)? };
        require(!hop.address.ip().is_multicast()).map(|()| hop)
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.lane, self.address);
    }
}
