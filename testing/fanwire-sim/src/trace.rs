//! The trace that the variable `SIM_TRACE` turns on: a line for each packet, delivery and fault.

use fanwire_proto::wire::{Aggregate, Frame, KeyHandshake, KeyHint, Nak, Packet, Regional};
use fanwire_proto::{Delivery, Time};

use crate::network::datagram::Datagram;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tracer {
    is_on: bool,
}

impl Tracer {
    pub fn from_environment() -> Self {
        Self { is_on: std::env::var_os("SIM_TRACE").is_some_and(|value| !value.is_empty()) }
    }

    pub fn log(self, now: Time, line: impl FnOnce() -> String) {
        if self.is_on {
            println!("{:>12.6} {}", (now - Time::ZERO).as_secs_f64(), line());
        }
    }
}

pub(crate) fn datagram(datagram: &Datagram) -> String {
    match datagram.packet() {
        None => match (KeyHandshake::decode(datagram.plain()), KeyHint::decode(datagram.plain())) {
            (Some(handshake), _) => format!("{handshake:?}"),
            (_, Some((_, hint))) => format!("{hint:?}"),
            _ => format!("{} malformed bytes", datagram.bytes.len()),
        },
        Some(Packet::Data(data)) => {
            let frames: Vec<_> = data.frames.map(frame).collect();
            format!("Data {:?} #{}: {}", data.lane, data.number, frames.join(", "))
        }
        Some(Packet::Nak(Nak { session, barrier, lane, ranges, .. })) => {
            format!("Nak {session:?} {barrier:?} {lane:?} {:?}", ranges.iter().collect::<Vec<_>>())
        }
        Some(Packet::Subscribe(ask)) => format!(
            "Subscribe {:?} page {} of {}, cookie {:x}, abandoned {:?}",
            ask.version, ask.page, ask.pages, ask.cookie, ask.abandoned
        ),
        Some(Packet::Segment(s)) => format!("Segment {} of {}: {:x}", s.index, s.count, s.id),
        Some(Packet::MtuProbe(probe)) => format!("{probe:?} of {} bytes", datagram.bytes.len()),
        Some(Packet::Listing(listing)) => format!("Listing {:?} {}", listing.list, listing.from),
        Some(Packet::Regional(Regional::Token(token))) => {
            format!("Token {:?} {:?}", token.round, token.acks.iter().collect::<Vec<_>>())
        }
        Some(Packet::Regional(Regional::Aggregate(Aggregate { hops, acks, .. }))) => {
            let (hops, acks) = (hops.iter().count(), acks.iter().collect::<Vec<_>>());
            format!("Aggregate with {hops} hops to go: {acks:?}")
        }
        Some(packet) => format!("{packet:?}"),
    }
}

fn frame(frame: Frame<'_>) -> String {
    match frame {
        Frame::Run(run) => format!("Run {:?} {}..{}", run.topic, run.seq, run.end()),
        Frame::Fragment(part) => {
            format!("Fragment {:?} {} at {} of {}", part.topic, part.seq, part.offset, part.total)
        }
        Frame::Direct(piece) => {
            format!("Direct {}+{} of {}", piece.offset, piece.bytes.len(), piece.total)
        }
        Frame::Barrier { barrier, sessions } => {
            format!("Barrier {barrier:?} {:?}", sessions.iter().collect::<Vec<_>>())
        }
        Frame::RegionView(page) => {
            format!("View {} from {} of {}", page.number, page.offset, page.total)
        }
        other => format!("{other:?}"),
    }
}

pub(crate) fn delivery(delivery: &Delivery<'_>) -> String {
    match delivery {
        Delivery::Run(run) => format!("messages {}..{}", run.seq, run.end()),
        Delivery::Message { seq, data, .. } => format!("message {seq} of {} bytes", data.len()),
        other => format!("{other:?}"),
    }
}
