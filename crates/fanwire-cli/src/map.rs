//! `fanwire map`: a member of a replicated map, for one action or until it is interrupted.

mod load;
mod watch;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use fanwire::units::parse_duration;
use fanwire::{Binding, Error, Map, Node, Status};
use serde_json::{Value, json};

use crate::framing::Framing;
use crate::input::Input;
use crate::lines::{Lines, with_bytes};
use crate::node_args::{ServiceArgs, print_notices};
use crate::outcome::{Failure, Outcome};
use crate::terminal::say;
use crate::{hints, interrupt, publish};

/// How long a read waits for a stale map, which may only be fetching a few updates.
const CATCHING_UP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Action {
    /// Be a member that stays, and write the entries and each change; it creates the map
    Watch,
    /// Give KEY a VALUE
    Set,
    /// Write the value of KEY
    Get,
    /// Remove KEY
    #[value(aliases = ["delete", "del"])]
    Remove,
    /// Write every key and its value, with a tab between them
    Dump,
    /// Set a key for each line of --file or standard input, written as dump writes it
    Load,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A dotted name, such as config.routes
    name: String,
    action: Action,
    /// For set, get and remove
    #[arg(allow_negative_numbers = true)]
    key: Option<OsString>,
    /// For set
    #[arg(allow_negative_numbers = true)]
    value: Option<OsString>,
    /// What load reads (- is standard input)
    #[arg(long)]
    file: Option<PathBuf>,
    /// Exit 4 if the map takes longer than this to import
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    timeout: Duration,
    /// How long this member remembers a removed key
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    tombstones: Duration,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ServiceArgs,
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    fanwire::check_name(&args.name)?;
    args.check()?;
    let settings = args.node.settings()?;
    let domain = hints::domain_of(&settings)?;
    let open = || Input::open(None, args.file.as_deref(), Framing::Lines);
    let input = (args.action == Action::Load).then(open).transpose()?;
    let mut lines = Lines::open()?;
    interrupt::install()?;

    args.node.clone().with_node(settings, |node| {
        let writes = matches!(args.action, Action::Set | Action::Remove | Action::Load);
        let (member, tick) = (node.clone(), || print_notices(node));
        // The map comes back still bound, so that this node is a member until its writes are safe.
        let work = move || {
            let Some(map) = args.join(&member, domain)? else {
                return Ok((Outcome::TimedOut, None));
            };
            let outcome = args.act(&map, input, &mut lines).and_then(|()| lines.flush());
            outcome.map(|()| (Outcome::Done, Some(map)))
        };
        let worked = interrupt::supervise(work, tick)?.unwrap_or(Ok((Outcome::Done, None)));
        if !writes {
            return worked.map(|(outcome, _)| outcome);
        }
        let closed = publish::close(node, tick)?;
        publish::report_incomplete(&closed, &node.peers());
        worked.map(|(outcome, _)| match outcome {
            Outcome::Done if !closed.is_complete() => Outcome::Lost,
            outcome => outcome,
        })
    })
}

fn bytes(argument: Option<&OsString>) -> &[u8] {
    argument.map_or(&[], |argument| argument.as_bytes())
}

fn entry(object: Value, key: &[u8], value: &[u8]) -> Value {
    with_bytes(object, &[("key", key), ("value", value)])
}

impl Args {
    fn check(&self) -> Result<(), Failure> {
        let (wanted, usage) = match self.action {
            Action::Set => (2, "set KEY VALUE"),
            Action::Get => (1, "get KEY"),
            Action::Remove => (1, "remove KEY"),
            Action::Watch => (0, "watch"),
            Action::Dump => (0, "dump"),
            Action::Load => (0, "load [--file FILE]"),
        };
        let given = self.key.iter().chain(&self.value).count();
        if given != wanted || (self.file.is_some() && self.action != Action::Load) {
            return Err(Failure::usage(format_args!(
                "those arguments do not fit the action; write `fanwire map NAME {usage}`"
            )));
        }
        Ok(())
    }

    /// `None` if that timed out.
    fn join(&self, node: &Node, domain: u32) -> Result<Option<Map>, Failure> {
        let name = &self.name;
        let binding = Binding::new(name).tombstones(self.tombstones);
        let map = node.map_with(binding.create(self.action == Action::Watch))?;
        match map.wait_for_import(self.timeout) {
            Ok(()) => Ok(Some(map)),
            Err(Error::NoMembers { .. }) => {
                let remedy = format!("start one with `fanwire map {name} watch`");
                let what = format!("the map {name} has no member, and lives only while it has one");
                Err(hints::nobody(format_args!("{what}; {remedy}"), node, domain))
            }
            Err(Error::TimedOut) => {
                say!("timed out importing the map {name}; --timeout allows longer");
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The status, once what a read would lack has had a moment to come.
    fn settle(&self, map: &Map) -> Result<Status, Failure> {
        let reads = matches!(self.action, Action::Get | Action::Dump);
        match map.wait_until_current(if reads {
            CATCHING_UP.min(self.timeout)
        } else {
            Duration::ZERO
        }) {
            Err(Error::TimedOut) if reads => watch::say_stale(&self.name),
            Err(Error::TimedOut) => {}
            result => return Ok(result.map(|()| Status::Current)?),
        }
        Ok(Status::Stale)
    }

    fn act(&self, map: &Map, input: Option<Input>, lines: &mut Lines) -> Result<(), Failure> {
        let (key, status) = (bytes(self.key.as_ref()), self.settle(map)?.to_string());
        match self.action {
            Action::Watch => watch::follow(map, self.json, lines),
            Action::Set => Ok(map.set(key, bytes(self.value.as_ref()))?),
            Action::Remove => Ok(map.remove(key)?),
            Action::Load => input.map_or(Ok(()), |input| load::from(input, map)),
            Action::Get => match map.get(key)? {
                Some(value) if self.json => {
                    lines.json(&entry(json!({"status": status}), key, &value))
                }
                Some(value) => lines.cells(&[&value]),
                None => Err(Failure::error(format_args!(
                    "the map {0} has no key {1:?}; `fanwire map {0} dump` lists its keys",
                    self.name,
                    String::from_utf8_lossy(key)
                ))),
            },
            Action::Dump if self.json => {
                let entries: Value =
                    map.entries()?.iter().map(|(k, v)| entry(json!({}), k, v)).collect();
                lines.json(&json!({"name": self.name, "status": status, "entries": entries}))
            }
            Action::Dump => map.entries()?.iter().try_for_each(|(k, v)| lines.cells(&[k, v])),
        }
    }
}
