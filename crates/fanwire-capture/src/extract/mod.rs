//! Extracts the messages of one MoldUDP64 session or one Fanwire topic, in a second pass over the
//! capture. It uses the same decoders as the analysis.

mod reorder;

use fanwire_mold::wire as mold;
use fanwire_proto::NodeId;
use fanwire_proto::wire::{Frame, Packet};

use crate::flow::stream::{CapturedStream, StreamKey};
use crate::lanes::detect;
use crate::lanes::encrypted::Protection;
use crate::mold::Sessions;
use crate::net::{Datagram, Decoder, TransportPacket};
use crate::{Capture, Options, Report};
use reorder::{MessagePart, ReorderBuffer};

/// Why no single stream could be chosen. The lists name the candidates.
#[derive(Debug, PartialEq, Eq)]
pub enum ChoiceError {
    NoStreams,
    NoMatch(Vec<String>),
    Several(Vec<String>),
}

impl Report {
    /// The only stream, or the only one that answers to `NAME`, `NAME@PLACE` or `@PLACE`.
    pub fn choose(&self, wanted: Option<&str>) -> Result<&CapturedStream, ChoiceError> {
        let answers = |stream: &&CapturedStream| {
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
            [] => Err(ChoiceError::NoMatch(
                self.streams.iter().map(CapturedStream::to_string).collect(),
            )),
            _ => Err(ChoiceError::Several(
                found.into_iter().map(CapturedStream::to_string).collect(),
            )),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extracted {
    pub messages: u64,
    /// Messages that the stream is known to have had, and the capture does not hold whole.
    pub missing: u64,
    pub gaps: u64,
    /// The first and last sequence number of each of the earliest gaps.
    pub first_gaps: Vec<[u64; 2]>,
}

/// Gives `write` each message of `stream` with its sequence number, once and in order, until
/// `write` fails. The capture and the options must be those of the report that listed the stream.
pub fn extract<E>(
    mut capture: Capture<'_>,
    options: &Options,
    stream: &CapturedStream,
    write: impl FnMut(u64, &[u8]) -> Result<(), E>,
) -> Result<Extracted, E> {
    let mut order = ReorderBuffer::new(stream.numbers.clone(), write);
    let (mut decoder, mut sessions) = (Decoder::default(), Sessions::default());
    let mut result = Ok(());
    let mut add = |part: MessagePart<'_>| {
        if result.is_ok() {
            result = order.add(part);
        }
    };
    // The report has already shown any flaw in the file, and the messages beyond the flaw count as
    // missing.
    let _ = capture.read(|record| {
        let Some(TransportPacket::Udp(mut datagram)) = decoder.decode(record) else { return };
        if !options.admits(datagram.source, datagram.destination) {
            return;
        }
        match &stream.origin {
            StreamKey::Fanwire { publisher, topic } => {
                topic_parts(datagram, options, *publisher, *topic, &mut add)
            }
            StreamKey::Mold { session, groups } => {
                while let Some(counted) = sessions.add(&datagram, options) {
                    let packet = datagram.split_off(counted.len);
                    if counted.group.is_none_or(|group| groups.contains(&group))
                        && let Ok(packet) = mold::Packet::parse(packet.bytes)
                        && packet.session == *session
                        && let mold::Body::Messages(messages) = packet.body
                    {
                        messages
                            .zip(packet.seq..)
                            .for_each(|(bytes, seq)| add(MessagePart::whole(seq, bytes)));
                    }
                }
            }
        }
    });
    result.and_then(|()| order.finish())
}

fn topic_parts(
    mut bundle: Datagram<'_>,
    options: &Options,
    publisher: NodeId,
    topic: u32,
    mut add: impl FnMut(MessagePart<'_>),
) {
    let Some(stride) = detect::stride(&bundle) else { return };
    while bundle.len > 0 {
        let packet = bundle.split_off(stride);
        let protection = Protection::of(&packet, options.keys.as_ref());
        let Ok((header, Packet::Data(data))) = detect::decode(&protection.contents(&packet)) else {
            continue;
        };
        for frame in data.frames.filter(|_| header.source == publisher) {
            match frame {
                Frame::Run(run) if run.topic.0 == topic => {
                    run.messages()
                        .zip(run.seq..)
                        .for_each(|(bytes, seq)| add(MessagePart::whole(seq, bytes)));
                }
                Frame::Fragment(part) if part.topic.0 == topic => {
                    add(MessagePart {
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
