//! The messages of requests and live objects (wire format, "Requests" and "Live objects").

use std::time::Duration;

use fanwire_proto::NodeId;
use fanwire_proto::wire::field::{
    COUNT_LIMIT, Field, Flags, Malformed, Varint, put, read, read_varint, take,
};
use fanwire_proto::wire::read_topic;

/// The most that any of these adds to the application's bytes on a topic.
pub const MAX_HEADER: usize = 20;

/// The highest value of a map's clock.
pub const LAST_TICK: u64 = COUNT_LIMIT - 1;

/// No member keeps more writers than this.
const MAX_TALLIES: u64 = 8192;

/// On a topic of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestMessage<'a> {
    pub id: u64,
    /// When it was published, on the asker's monotonic clock.
    pub sent: Duration,
    /// How much longer the asker then waited.
    pub timeout: Duration,
    pub data: &'a [u8],
}

impl<'a> RequestMessage<'a> {
    /// A longer time-out is sent as this, about 50 days, so that the header fits [`MAX_HEADER`].
    pub const LONGEST: Duration = Duration::from_micros((1 << 42) - 1);

    pub fn decode(mut data: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut data;
        Ok(Self { id: read_varint(input)?, sent: read(input)?, timeout: read(input)?, data })
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.id), self.sent, self.timeout);
        out.extend_from_slice(self.data);
    }
}

/// One node's unbroken series of updates to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Writer {
    pub node: NodeId,
    /// The messages that the node had published on the object's topic before the first.
    pub epoch: u64,
}

/// How many of a writer's updates a member has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub writer: Writer,
    pub count: u64,
    /// The writer has been quiet for so long that others may have forgotten it.
    pub faded: bool,
}

/// Equal for members whose states are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fingerprint {
    /// The updates that have gone into the state; 0 for a map.
    pub weight: u64,
    pub digest: u64,
}

/// Where a member stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    pub fingerprint: Fingerprint,
    /// Of a map; 0 for another object.
    pub clock: u64,
    pub health: Health,
    pub tallies: Vec<Tally>,
}

/// What the other members need of one in order to judge their own status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Grows with each change of the rest, as a report and an answer can overtake each other.
    pub revision: u64,
    /// The members that it has lost touch with, or [`Health::BEREFT`].
    pub missing: u64,
    /// Its state began on a node that could not look for members.
    pub provisional: bool,
    /// Its state is provisional, and its own node has yet to look.
    pub searching: bool,
}

impl Health {
    /// It knows of updates that no member has. This outnumbers any members that are in touch.
    pub const BEREFT: u64 = u32::MAX as u64;
}

impl Field<'_> for Standing {
    fn read(input: &mut &[u8]) -> Result<Self, Malformed> {
        let fingerprint = Fingerprint { weight: read_varint(input)?, digest: read(input)? };
        let (clock, revision, missing) = (read_varint(input)?, read(input)?, read_varint(input)?);
        let Flags([provisional, searching]) = read(input)?;
        let health = Health { revision, missing, provisional, searching };
        let len = Some(read_varint(input)?).filter(|len| *len <= MAX_TALLIES).ok_or(Malformed)?;
        let tally = |_| {
            let writer = Writer { node: read(input)?, epoch: read_varint(input)? };
            let (count, Flags([faded])) = (read_varint(input)?, read(input)?);
            Ok(Tally { writer, count, faded })
        };
        let tallies = (0..len).map(tally).collect::<Result<_, _>>()?;
        Ok(Self { fingerprint, clock, health, tallies })
    }

    fn write(&self, out: &mut Vec<u8>) {
        let Fingerprint { weight, digest } = self.fingerprint;
        put!(out; Varint(weight.min(LAST_TICK)), digest, Varint(self.clock));
        let Health { revision, missing, provisional, searching } = self.health;
        put!(out; revision, Varint(missing), Flags([provisional, searching]));
        Varint(self.tallies.len() as u64).write(out);
        for Tally { writer, count, faded } in &self.tallies {
            put!(out; writer.node, Varint(writer.epoch), Varint(*count), Flags([*faded]));
        }
    }
}

/// On one of an object's two topics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaMessage<'a> {
    Update {
        epoch: u64,
        seq: u64,
        data: &'a [u8],
    },
    /// With the tallies that have changed since the sender's last.
    Report(Standing),
}

impl<'a> ReplicaMessage<'a> {
    pub fn decode(mut data: &'a [u8]) -> Result<Self, Malformed> {
        let input = &mut data;
        match read(input)? {
            1u8 => Ok(Self::Update { epoch: read_varint(input)?, seq: read_varint(input)?, data }),
            2 => read(input).map(Self::Report),
            _ => Err(Malformed),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Update { epoch, seq, data } => {
                put!(out; 1u8, Varint(*epoch), Varint(*seq));
                out.extend_from_slice(data);
            }
            Self::Report(standing) => put!(out; 2u8, standing),
        }
    }
}

/// What a member asks of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// The updates that it lacks, if they are still in the log.
    Recent = 1,
    /// Those updates, or else a snapshot.
    Missing = 2,
    /// A snapshot, as it has nothing.
    Whole = 3,
}

/// What it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Supply {
    /// A sequence of [`LoggedUpdate`].
    Updates = 1,
    Snapshot = 2,
    /// Nothing, as the other has no state either.
    Nothing = 3,
    /// The same, but it is going to create the object if nobody has it.
    NothingYet = 4,
    /// The state is too large to be sent.
    TooLarge = 5,
}

/// A direct message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DirectMessage<'a> {
    Reply {
        id: u64,
        data: &'a [u8],
    },
    Decline {
        id: u64,
    },
    Pull(Pull<'a>),
    Answer(Answer<'a>),
    /// Asks a node whose subscriptions have changed what has become of a request.
    Reminder {
        id: u64,
    },
    /// The replies and declines that are still to come.
    Owing {
        id: u64,
        count: u64,
    },
    /// A member is leaving, and has this much.
    Parting {
        topic: &'a str,
        serial: u64,
        standing: Standing,
    },
    /// The sender needs nothing more of it.
    Receipt {
        serial: u64,
    },
    /// A responder asks for the clock that an asker's requests go by.
    ClockQuery {
        echo: u64,
    },
    ClockReply {
        echo: u64,
        reading: Duration,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pull<'a> {
    pub topic: &'a str,
    pub serial: u64,
    pub scope: Scope,
    pub standing: Standing,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer<'a> {
    /// With the standing of the member that answers.
    pub to: Pull<'a>,
    pub supply: Supply,
    pub body: &'a [u8],
}

impl<'a> Field<'a> for Pull<'a> {
    fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (topic, serial, code) = (read_topic(input)?, read(input)?, read::<u8>(input)?);
        let mut scopes = [Scope::Recent, Scope::Missing, Scope::Whole].into_iter();
        let scope = scopes.find(|scope| *scope as u8 == code).ok_or(Malformed)?;
        Ok(Self { topic, serial, scope, standing: read(input)? })
    }

    fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.topic, self.serial, self.scope as u8, self.standing);
    }
}

impl<'a> DirectMessage<'a> {
    /// The first byte of an [`Answer`], which other letters may interrupt.
    pub const ANSWER: u8 = 4;
    /// The first byte of a clock query, which nothing depends on once its sender closes.
    pub const CLOCK_QUERY: u8 = 9;

    pub fn decode(mut data: &'a [u8]) -> Result<Self, Malformed> {
        use Supply::{Nothing, NothingYet, Snapshot, TooLarge, Updates};
        let input = &mut data;
        match read(input)? {
            1u8 => Ok(Self::Reply { id: read_varint(input)?, data }),
            2 => Ok(Self::Decline { id: read_varint(input)? }),
            3 => read(input).map(Self::Pull),
            Self::ANSWER => {
                let (to, code) = (read(input)?, read::<u8>(input)?);
                let mut supplies = [Updates, Snapshot, Nothing, NothingYet, TooLarge].into_iter();
                let supply = supplies.find(|supply| *supply as u8 == code).ok_or(Malformed)?;
                Ok(Self::Answer(Answer { to, supply, body: data }))
            }
            5 => Ok(Self::Reminder { id: read_varint(input)? }),
            6 => Ok(Self::Owing { id: read_varint(input)?, count: read_varint(input)? }),
            7 => {
                let (topic, serial) = (read_topic(input)?, read(input)?);
                Ok(Self::Parting { topic, serial, standing: read(input)? })
            }
            8 => Ok(Self::Receipt { serial: read(input)? }),
            Self::CLOCK_QUERY => Ok(Self::ClockQuery { echo: read(input)? }),
            10 => Ok(Self::ClockReply { echo: read(input)?, reading: read(input)? }),
            _ => Err(Malformed),
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut letter = Vec::new();
        let body = self.encode_head(&mut letter);
        letter.extend_from_slice(body);
        letter
    }

    /// Writes the fields, and returns the bytes that are to follow them, which may be many.
    pub fn encode_head(&self, out: &mut Vec<u8>) -> &'a [u8] {
        match self {
            Self::Reply { id, data } => {
                put!(out; 1u8, Varint(*id));
                return data;
            }
            Self::Decline { id } => put!(out; 2u8, Varint(*id)),
            Self::Pull(pull) => put!(out; 3u8, pull),
            Self::Answer(Answer { to, supply, body }) => {
                put!(out; Self::ANSWER, to, *supply as u8);
                return body;
            }
            Self::Reminder { id } => put!(out; 5u8, Varint(*id)),
            Self::Owing { id, count } => put!(out; 6u8, Varint(*id), Varint(*count)),
            Self::Parting { topic, serial, standing } => put!(out; 7u8, *topic, *serial, standing),
            Self::Receipt { serial } => put!(out; 8u8, *serial),
            Self::ClockQuery { echo } => put!(out; Self::CLOCK_QUERY, *echo),
            Self::ClockReply { echo, reading } => put!(out; 10u8, *echo, *reading),
        }
        &[]
    }
}

fn read_bytes<'a>(input: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let len = usize::try_from(read_varint(input)?).map_err(|_| Malformed)?;
    take(input, len)
}

fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    Varint(bytes.len() as u64).write(out);
    out.extend_from_slice(bytes);
}

/// An update, as any member passes it on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LoggedUpdate<'a> {
    pub writer: Writer,
    pub seq: u64,
    pub data: &'a [u8],
}

impl<'a> LoggedUpdate<'a> {
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let writer = Writer { node: read(input)?, epoch: read_varint(input)? };
        Ok(Self { writer, seq: read_varint(input)?, data: read_bytes(input)? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put!(out; self.writer.node, Varint(self.writer.epoch), Varint(self.seq));
        write_bytes(self.data, out);
    }
}

/// An update to a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assignment<'a> {
    pub clock: u64,
    pub key: &'a [u8],
    /// `None` removes the key.
    pub value: Option<&'a [u8]>,
}

impl<'a> Assignment<'a> {
    /// The most that it adds to its key and value.
    pub const OVERHEAD: usize = 9 + 1 + 5 + 5;

    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (clock, Flags([removes])) = (read_varint(input)?, read(input)?);
        let key = read_bytes(input)?;
        Ok(Self { clock, key, value: (!removes).then(|| read_bytes(input)).transpose()? })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        put!(out; Varint(self.clock), Flags([self.value.is_none()]));
        write_bytes(self.key, out);
        self.value.into_iter().for_each(|value| write_bytes(value, out));
    }
}

/// An entry of a map's snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotEntry<'a> {
    pub writer: NodeId,
    pub assignment: Assignment<'a>,
    /// How much longer a tombstone is kept. Other entries have no such field.
    pub life: Duration,
}

impl<'a> SnapshotEntry<'a> {
    pub fn read(input: &mut &'a [u8]) -> Result<Self, Malformed> {
        let (writer, assignment) = (read(input)?, Assignment::read(input)?);
        let life = if assignment.value.is_none() { read(input)? } else { Duration::ZERO };
        Ok(Self { writer, assignment, life })
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        self.writer.write(out);
        self.assignment.write(out);
        if self.assignment.value.is_none() {
            self.life.write(out);
        }
    }
}
