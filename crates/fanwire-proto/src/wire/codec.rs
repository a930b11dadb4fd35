//! Packets from bytes, and to bytes (wire format, "Packets").

use std::time::Duration;

use super::field::{Field, Flags, Malformed, Varint, put, read, read_number, read_varint, require};
use super::frame::Frames;
use super::header::{DATA, Header, KIND_AT, MAGIC, Rejected, VERSION, write_header};
use super::packet::{
    Beacon, Data, Evicted, Heartbeat, ListKind, Listing, Nak, Packet, Query, Refused, Retry,
    Status, Subscribe, Welcome,
};
use super::path_mtu::MtuAck;
use super::reachability::StalledSet;
use super::region::Regional;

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
const FETCH: u8 = 20;
const INQUIRY: u8 = 27;
const ANSWER: u8 = 28;
const PATH_CHALLENGE: u8 = 29;
const PATH_RESPONSE: u8 = 30;
const MTU_PROBE: u8 = 40;
const MTU_ACK: u8 = 41;
const SEGMENT: u8 = 42;
const HOLD: u8 = 43;

/// Whether the datagram is a segment, if it is a packet at all.
#[inline]
pub(crate) fn is_segment(datagram: &[u8]) -> bool {
    datagram.get(KIND_AT) == Some(&SEGMENT) && datagram.starts_with(&MAGIC)
}

impl Field<'_> for ListKind {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        match read(input)? {
            0u8 => Ok(Self::Topics),
            1 => Ok(Self::Patterns),
            2 => Ok(Self::Nodes),
            3 => Ok(Self::Statistics),
            4 => Ok(Self::Lanes),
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
                let Flags([reply, shared, others_wait]) = read(input)?;
                Self::Heartbeat(Heartbeat { lane, sent, members, reply, shared, others_wait })
            }
            STATUS => {
                let (publisher, session) = (read(input)?, read(input)?);
                let (barrier, lane) = (read(input)?, read(input)?);
                let (received, credit) = (read_varint(input)?, read_varint(input)?);
                let Flags(
                    [held, dropped_as_slow, overrun, multicast_suspect, multicast_down, backlogged],
                ) = read(input)?;
                let (skips, round_trip) = (read_varint(input)?, read(input)?);
                Self::Status(Status {
                    publisher,
                    session,
                    barrier,
                    lane,
                    received,
                    credit,
                    held,
                    dropped_as_slow,
                    overrun,
                    multicast_suspect,
                    multicast_down,
                    backlogged,
                    skips,
                    round_trip,
                })
            }
            NAK => Self::Nak(Nak {
                publisher: read(input)?,
                session: read(input)?,
                barrier: read(input)?,
                lane: read(input)?,
                round_trip: read(input)?,
                ranges: read(input)?,
                for_region: read::<Flags<1>>(input)?.0[0],
            }),
            REFUSED => Self::Refused(Refused {
                session: read(input)?,
                lane: read(input)?,
                gone: read_varint(input)?,
                pause: read(input)?,
            }),
            FETCH => Self::Fetch(read(input)?),
            HOLD => Self::Hold(read(input)?),
            SUBSCRIBE => {
                let (publisher, challenge, cookie) = (read(input)?, read(input)?, read(input)?);
                let (stamp, abandoned, interface) = (read(input)?, read(input)?, read(input)?);
                let transport = read(input)?;
                let Flags([hears_multicast, no_rings, private]) = read(input)?;
                let subscribe = Subscribe {
                    publisher,
                    challenge,
                    cookie,
                    stamp,
                    abandoned,
                    interface,
                    transport,
                    hears_multicast,
                    no_rings,
                    private,
                    capabilities: read_varint(input)?,
                    version: read(input)?,
                    page: read(input)?,
                    pages: read(input)?,
                    patterns: read(input)?,
                    base: read(input)?,
                    name: read(input)?,
                };
                require(subscribe.page < subscribe.pages)?;
                Self::Subscribe(subscribe)
            }
            RETRY => Self::Retry(Retry {
                challenge: read(input)?,
                stamp: read(input)?,
                cookie: read(input)?,
            }),
            WELCOME => {
                let (challenge, stamp, version) = (read(input)?, read(input)?, read(input)?);
                let (session, datagram) = (read(input)?, read(input)?);
                let max_stall = Some(read::<Duration>(input)?).filter(|time| !time.is_zero());
                let Flags([waits_for_sole_subscriber, declined]) = read(input)?;
                Self::Welcome(Welcome {
                    challenge,
                    stamp,
                    version,
                    session,
                    datagram,
                    max_stall,
                    waits_for_sole_subscriber,
                    declined,
                    capabilities: read_varint(input)?,
                })
            }
            EVICTED => Self::Evicted(Evicted { subscriber: read(input)?, session: read(input)? }),
            BEACON => {
                let Flags([solicit, publishes, subscribes, leaving, direct, advertised, redundant]) =
                    read(input)?;
                Self::Beacon(Beacon {
                    solicit,
                    publishes,
                    subscribes,
                    leaving,
                    direct,
                    advertised,
                    port: read(input)?,
                    address: read(input)?,
                    transport: read(input)?,
                    peer_list: read(input)?,
                    version: read_varint(input)?,
                    stalled: StalledSet(read_varint(input)?),
                    rechecks: read_varint(input)?,
                    key_id: read(input)?,
                    pid: read(input)?,
                    name: read(input)?,
                    redundant: redundant.then(|| read(input)).transpose()?,
                })
            }
            PATH_CHALLENGE => Self::PathChallenge(read(input)?),
            PATH_RESPONSE => Self::PathResponse(read(input)?),
            INQUIRY => Self::Inquiry(read(input)?),
            ANSWER => Self::Answer(read(input)?),
            MTU_PROBE => Self::MtuProbe(read(input)?),
            MTU_ACK => Self::MtuAck(MtuAck { token: read(input)? }),
            SEGMENT => Self::Segment(read(input)?),
            QUERY => Self::Query(Query { list: read(input)?, from: read_varint(input)?, size }),
            LISTING => {
                let (list, from, Flags([more])) = (read(input)?, read_varint(input)?, read(input)?);
                let (topics, patterns, nodes) = (read(input)?, read(input)?, read(input)?);
                let mut listing =
                    Listing { more, topics, patterns, nodes, ..Listing::empty(list, from) };
                if list == ListKind::Statistics {
                    (listing.values, listing.subscribers) = (read(input)?, read(input)?);
                }
                if list == ListKind::Lanes {
                    listing.lanes = read(input)?;
                }
                Self::Listing(listing)
            }
            _ => Self::Regional(Regional::decode(kind, input)?),
        })
    }

    /// Writes the packet into an empty buffer. A segment may also follow others.
    #[inline]
    pub fn encode(&self, header: Header, out: &mut Vec<u8>) {
        write_header(self.kind(), header, out);
        match self {
            Self::Data(p) => {
                put!(out; p.lane, p.number);
                out.extend_from_slice(p.frames.0);
            }
            Self::Heartbeat(p) => {
                put!(out; p.lane, Varint(p.sent), p.members);
                put!(out; Flags([p.reply, p.shared, p.others_wait]));
            }
            Self::Status(p) => {
                put!(out; p.publisher, p.session, p.barrier, p.lane);
                put!(out; Varint(p.received), Varint(p.credit));
                put!(out; Flags([p.held, p.dropped_as_slow, p.overrun, p.multicast_suspect, p.multicast_down, p.backlogged]));
                put!(out; Varint(p.skips), p.round_trip);
            }
            Self::Nak(p) => {
                put!(out; p.publisher, p.session, p.barrier, p.lane, p.round_trip, p.ranges);
                put!(out; Flags([p.for_region]));
            }
            Self::Regional(p) => p.encode(out),
            Self::Refused(p) => put!(out; p.session, p.lane, Varint(p.gone), p.pause),
            Self::Fetch(p) => p.write(out),
            Self::Hold(p) => p.write(out),
            Self::Subscribe(p) => {
                put!(out; p.publisher, p.challenge, p.cookie, p.stamp, p.abandoned);
                put!(out; p.interface, p.transport);
                put!(out; Flags([p.hears_multicast, p.no_rings, p.private]));
                put!(out; Varint(p.capabilities), p.version, p.page, p.pages, p.patterns);
                put!(out; p.base, p.name);
            }
            Self::Retry(p) => put!(out; p.challenge, p.stamp, p.cookie),
            Self::Welcome(p) => {
                put!(out; p.challenge, p.stamp, p.version, p.session, p.datagram);
                put!(out; p.max_stall.unwrap_or_default(), Flags([p.waits_for_sole_subscriber, p.declined]));
                put!(out; Varint(p.capabilities));
            }
            Self::Evicted(p) => put!(out; p.subscriber, p.session),
            Self::Beacon(p) => {
                let redundant = p.redundant.is_some();
                put!(out; Flags([p.solicit, p.publishes, p.subscribes, p.leaving, p.direct, p.advertised, redundant]));
                put!(out; p.port, p.address, p.transport, p.peer_list);
                put!(out; Varint(p.version), Varint(p.stalled.0), Varint(p.rechecks));
                put!(out; p.key_id, p.pid, p.name);
                p.redundant.iter().for_each(|address| address.write(out));
            }
            Self::PathChallenge(p) | Self::PathResponse(p) => p.write(out),
            Self::Inquiry(p) => p.write(out),
            Self::Answer(p) => p.write(out),
            Self::MtuProbe(p) => p.write(out),
            Self::MtuAck(p) => p.token.write(out),
            Self::Segment(p) => p.write(out),
            Self::Query(p) => {
                put!(out; p.list, Varint(p.from));
                out.resize(p.size.max(out.len()), 0);
            }
            Self::Listing(p) => {
                put!(out; p.list, Varint(p.from), Flags([p.more]), p.topics, p.patterns, p.nodes);
                if p.list == ListKind::Statistics {
                    put!(out; p.values, p.subscribers);
                }
                if p.list == ListKind::Lanes {
                    p.lanes.write(out);
                }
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
            Self::Regional(p) => p.kind(),
            Self::Fetch(_) => FETCH,
            Self::Hold(_) => HOLD,
            Self::Subscribe(_) => SUBSCRIBE,
            Self::Retry(_) => RETRY,
            Self::Welcome(_) => WELCOME,
            Self::Evicted(_) => EVICTED,
            Self::Beacon(_) => BEACON,
            Self::PathChallenge(_) => PATH_CHALLENGE,
            Self::PathResponse(_) => PATH_RESPONSE,
            Self::Inquiry(_) => INQUIRY,
            Self::Answer(_) => ANSWER,
            Self::Query(_) => QUERY,
            Self::Listing(_) => LISTING,
            Self::MtuProbe(_) => MTU_PROBE,
            Self::MtuAck(_) => MTU_ACK,
            Self::Segment(_) => SEGMENT,
        }
    }

    pub fn is_discovery(&self) -> bool {
        matches!(self, Self::Beacon(_) | Self::Query(_) | Self::Listing(_))
            || matches!(self, Self::Inquiry(_) | Self::Answer(_))
            || matches!(self, Self::PathChallenge(_) | Self::PathResponse(_))
    }
}
