//! `fanwire map NAME watch`: a member that stays, and writes what happens.

use fanwire::{Change, Error, Map, Status};
use serde::Serialize;

use super::json_dump::EntryRecord;
use super::plain_dump;
use crate::common::io::{Stdout, say, say_ready};
use crate::common::json::BytesField;
use crate::common::{Failure, Outcome, interrupt};

pub fn run(map: &Map, json: bool, out: &mut Stdout) -> Result<Outcome, Failure> {
    let (mut watcher, mut reported) = (map.watch()?, Status::Current);
    let mut outcome = Outcome::Done;
    say_ready();
    loop {
        let change = match watcher.try_recv() {
            Err(Error::WouldBlock) if interrupt::requested() => break,
            Err(Error::WouldBlock) => {
                out.flush()?;
                match watcher.recv_timeout(interrupt::TICK) {
                    Err(Error::TimedOut) if out.has_no_reader() => break,
                    Err(Error::TimedOut) => continue,
                    result => result?,
                }
            }
            result => result?,
        };
        report_status(&change, map.name(), &mut reported);
        match change {
            _ if json => out.json(&ChangeRecord::from(&change))?,
            _ if is_left_out(&change) => outcome = Outcome::Lost,
            Change::Set { key, value, .. } => out.cells(&[b"set", &key, &value])?,
            Change::Removed { key, .. } => out.cells(&[b"remove", &key])?,
            Change::Reset => out.cells(&[b"reset"])?,
            _ => {}
        }
        if out.is_closed() {
            break;
        }
    }
    Ok(outcome)
}

/// Whether the change's line would be read as another change. If so, this prints a warning.
fn is_left_out(change: &Change) -> bool {
    let (key, value) = match change {
        Change::Set { key, value, .. } => (key, &value[..]),
        Change::Removed { key, .. } => (key, &[][..]),
        _ => return false,
    };
    let Some(cause) = plain_dump::why_not_plain(key, value) else { return false };
    say!("a change is left out, as the key {} {cause}; --json carries it", plain_dump::quoted(key));
    true
}

pub fn say_stale(name: &str) {
    say!(
        "the map {name} is stale: this member lacks updates, has lost touch with at least half \
         of the members, or could not look for them; it catches up once it reaches them"
    );
}

fn report_status(change: &Change, name: &str, reported: &mut Status) {
    match *change {
        Change::Status(status) if std::mem::replace(reported, status) == status => {}
        Change::Status(Status::Stale) => say_stale(name),
        Change::Status(status) => say!("the map {name} is {status} again"),
        Change::Reset => {
            say!("the output fell too far behind the map {name}, which is listed again")
        }
        _ => {}
    }
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum ChangeRecord<'a> {
    Set {
        #[serde(flatten)]
        entry: EntryRecord<'a>,
        writer: String,
    },
    Remove {
        #[serde(flatten)]
        key: BytesField<'a>,
        writer: String,
    },
    Status {
        status: String,
    },
    Reset,
    Other,
}

impl<'a> From<&'a Change> for ChangeRecord<'a> {
    fn from(change: &'a Change) -> Self {
        match change {
            Change::Set { key, value, writer, .. } => {
                Self::Set { entry: EntryRecord::new(key, value), writer: writer.to_string() }
            }
            Change::Removed { key, writer, .. } => {
                Self::Remove { key: BytesField::new("key", key), writer: writer.to_string() }
            }
            Change::Status(status) => Self::Status { status: status.to_string() },
            Change::Reset => Self::Reset,
            _ => Self::Other,
        }
    }
}
