//! `fanwire map NAME watch`: a member that stays, and writes what happens.

use fanwire::{Change, Error, Map, Status};
use serde_json::{Value, json};

use crate::interrupt;
use crate::lines::{Lines, with_bytes};
use crate::outcome::Failure;
use crate::terminal::{say, say_ready};

pub fn follow(map: &Map, json: bool, lines: &mut Lines) -> Result<(), Failure> {
    let (mut watcher, mut told) = (map.watch()?, Status::Current);
    say_ready();
    while !interrupt::requested() {
        let change = match watcher.try_recv() {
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
        remark_on(&change, map.name(), &mut told);
        match change {
            _ if json => lines.json(&event(&change))?,
            Change::Set { key, value, .. } => lines.cells(&[b"set", &key, &value])?,
            Change::Removed { key, .. } => lines.cells(&[b"remove", &key])?,
            Change::Reset => lines.cells(&[b"reset"])?,
            _ => {}
        }
        if lines.is_closed() {
            break;
        }
    }
    Ok(())
}

pub fn say_stale(name: &str) {
    say!(
        "the map {name} is stale: this member lacks updates, or has lost touch with at least half \
         of the members; it catches up once it reaches them"
    );
}

fn remark_on(change: &Change, name: &str, told: &mut Status) {
    match *change {
        Change::Status(status) if std::mem::replace(told, status) == status => {}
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
