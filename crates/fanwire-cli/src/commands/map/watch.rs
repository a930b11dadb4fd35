//! `fanwire map NAME watch`: a member that stays, and writes what happens.

use fanwire::{Change, Error, Map, Status};
use serde_json::{Value, json};

use super::plain;
use crate::common::interrupt;
use crate::common::io::stderr::{say, say_ready};
use crate::common::io::stdout::{Lines, with_bytes};
use crate::common::outcome::{Failure, Outcome};

pub fn run(map: &Map, json: bool, lines: &mut Lines) -> Result<Outcome, Failure> {
    let (mut watcher, mut reported) = (map.watch()?, Status::Current);
    let mut outcome = Outcome::Done;
    say_ready();
    loop {
        let change = match watcher.try_recv() {
            Err(Error::WouldBlock) if interrupt::requested() => break,
            Err(Error::WouldBlock) => {
                lines.flush()?;
                match watcher.recv_timeout(interrupt::TICK) {
                    Err(Error::TimedOut) if lines.has_no_reader() => break,
                    Err(Error::TimedOut) => continue,
                    result => result?,
                }
            }
            result => result?,
        };
        report_status(&change, map.name(), &mut reported);
        match change {
            _ if json => lines.json(&event(&change))?,
            _ if is_left_out(&change) => outcome = Outcome::Lost,
            Change::Set { key, value, .. } => lines.cells(&[b"set", &key, &value])?,
            Change::Removed { key, .. } => lines.cells(&[b"remove", &key])?,
            Change::Reset => lines.cells(&[b"reset"])?,
            _ => {}
        }
        if lines.is_closed() {
            break;
        }
    }
    Ok(outcome)
}

/// Says so if the change's line would be read as another change.
fn is_left_out(change: &Change) -> bool {
    let (key, value) = match change {
        Change::Set { key, value, .. } => (key, &value[..]),
        Change::Removed { key, .. } => (key, &[][..]),
        _ => return false,
    };
    let Some(cause) = plain::why_not_plain(key, value) else { return false };
    say!("a change is left out, as the key {} {cause}; --json carries it", plain::quoted(key));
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

fn event(change: &Change) -> Value {
    match change {
        Change::Set { key, value, writer, .. } => {
            let event = json!({"event": "set", "writer": writer.to_string()});
            with_bytes(event, &[("key", key), ("value", value)])
        }
        Change::Removed { key, writer, .. } => {
            with_bytes(json!({"event": "remove", "writer": writer.to_string()}), &[("key", key)])
        }
        Change::Status(status) => json!({"event": "status", "status": status.to_string()}),
        Change::Reset => json!({"event": "reset"}),
        _ => json!({"event": "other"}),
    }
}
