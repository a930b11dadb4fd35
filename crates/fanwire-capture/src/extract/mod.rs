//! The messages of one MoldUDP64 session or one Fanwire topic.

mod order;

use std::fmt;
use std::net::SocketAddr;
use std::ops::Range;

use fanwire_mold::wire as mold;
use fanwire_proto::NodeId;
use fanwire_proto::wire::{Frame, Packet};

use crate::lanes::detect;
use crate::lanes::sealed::Wrapping;
use crate::mold::{MoldSession, Sessions};
use crate::net::{Datagram, Decoder, Transport};
use crate::{Capture, Options, Report};
use order::{Order, Piece};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Mold { session: fanwire_mold::Session, groups: Vec<SocketAddr> },
    Fanwire { publisher: NodeId, topic: u32 },
}

/// Something to extract. It displays as `NAME@PLACE`, which [`Report::choose`] accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    pub(crate) name: String,
    /// A session's group, or a topic's publisher.
    pub(crate) place: String,
    pub(crate) numbers: Range<u64>,
    /// Its publisher stopped before its input was done.
    pub aborted: bool,
    pub(crate) origin: Origin,
}

impl fmt::Display for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.place)
    }
}

/// One stream for each session, with twins merged.
pub(crate) fn mold_streams(sessions: &[MoldSession]) -> Vec<Stream> {
    let mut streams: Vec<Stream> = Vec::new();
    for session in sessions {
        let numbers = session.extent.clone();
        let own_groups = session.group.into_iter().chain(session.mistaken_for);
        let twin = streams.iter_mut().find_map(|stream| match &mut stream.origin {
            Origin::Mold { session: name, groups } if *name == session.name => {
                groups.contains(&session.twin?).then_some((groups, &mut stream.numbers))
            }
            _ => None,
        });
        if let Some((groups, both)) = twin {
            groups.extend(own_groups);
            *both = both.start.min(numbers.start)..both.end.max(numbers.end);
            continue;
        }
        streams.push(Stream {
            name: session.session.clone(),
            place: session.group.map_or("replies".into(), |group| group.to_string()),
            numbers,
            aborted: false,
            origin: Origin::Mold { session: session.name, groups: own_groups.collect() },
        });
    }
    streams
}

/// Why no one stream could be chosen. The lists name those that could.
#[derive(Debug, PartialEq, Eq)]
pub enum ChoiceError {
    NoStreams,
    NoMatch(Vec<String>),
    Several(Vec<String>),
}

impl Report {
    /// The only stream, or the only one that answers to `NAME`, `NAME@PLACE` or `@PLACE`.
    pub fn choose(&self, wanted: Option<&str>) -> Result<&Stream, ChoiceError> {
        let answers = |stream: &&Stream| {
            wanted.is_none_or(|wanted| {
                let at_place = wanted.rsplit_once('@').filter(|(_, place)| *place == stream.place);
                let name = at_place.map_or(wanted, |(name, _)| name).trim_end_matches(' ');
                name == stream.name || (at_place.is_some() && name.is_empty())
            })
        };
        let found: Vec<_> = self.streams.iter().filter(answers).collect();
        match found[..] {
            [only] => Ok(only),
            [] if self.streams.is_empty() => Err(ChoiceError::NoStreams),
            [] => Err(ChoiceError::NoMatch(self.streams.iter().map(Stream::to_string).collect())),
            _ => Err(ChoiceError::Several(found.into_iter().map(Stream::to_string).collect())),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extracted {
    pub messages: u64,
    /// Messages that the stream is known to have had, and the capture does not hold whole.
    pub missing: u64,
    pub gaps: u64,
    /// The first and last number of the earliest gaps.
    pub first_gaps: Vec<[u64; 2]>,
}

/// Gives `write` each message of `stream` with its number, once and in order, until it fails.
/// The capture and the options must be those of the report that listed the stream.
pub fn extract<E>(
    mut capture: Capture<'_>,
    options: &Options,
    stream: &Stream,
    write: impl FnMut(u64, &[u8]) -> Result<(), E>,
) -> Result<Extracted, E> {
    let mut order = Order::new(stream.numbers.clone(), write);
    let (mut decoder, mut sessions) = (Decoder::default(), Sessions::default());
    let mut result = Ok(());
    let mut add = |piece: Piece<'_>| {
        if result.is_ok() {
            result = order.add(piece);
        }
    };
    // The report has told of any flaw, and messages beyond one count as missing.
    let _ = capture.read(|record| {
        let Some(Transport::Udp(mut datagram)) = decoder.decode(record) else { return };
        if !options.admits(datagram.source, datagram.destination) {
            return;
        }
        match &stream.origin {
            Origin::Fanwire { publisher, topic } => {
                topic_pieces(datagram, options, *publisher, *topic, &mut add)
            }
            Origin::Mold { session, groups } => {
                while let Some(counted) = sessions.add(&datagram, options) {
                    let packet = datagram.split_off(counted.len);
                    if counted.group.is_none_or(|group| groups.contains(&group))
                        && let Ok(packet) = mold::Packet::parse(packet.bytes)
                        && packet.session == *session
                        && let mold::Body::Messages(messages) = packet.body
                    {
                        messages
                            .zip(packet.seq..)
                            .for_each(|(bytes, seq)| add(Piece::whole(seq, bytes)));
                    }
                }
            }
        }
    });
    result.and_then(|()| order.finish())
}

fn topic_pieces(
    mut bundle: Datagram<'_>,
    options: &Options,
    publisher: NodeId,
    topic: u32,
    mut add: impl FnMut(Piece<'_>),
) {
    let Some(stride) = detect::stride(&bundle) else { return };
    while bundle.len > 0 {
        let packet = bundle.split_off(stride);
        let wrapping = Wrapping::of(&packet, options.keys.as_ref());
        let Ok((header, Packet::Data(data))) = detect::decode(&wrapping.contents(&packet)) else {
            continue;
        };
        for frame in data.frames.filter(|_| header.source == publisher) {
            match frame {
                Frame::Run(run) if run.topic.0 == topic => {
                    run.messages()
                        .zip(run.seq..)
                        .for_each(|(bytes, seq)| add(Piece::whole(seq, bytes)));
                }
                Frame::Fragment(part) if part.topic.0 == topic => {
                    add(Piece {
                        seq: part.seq,
                        total: part.total,
                        offset: part.offset,
                        bytes: part.bytes,
                    });
                }
                _ => {}
            }
        }
    }
}
