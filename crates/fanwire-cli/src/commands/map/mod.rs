//! `fanwire map`: a member of a replicated map, for one action or until it is interrupted.

mod json_dump;
mod plain_dump;
mod watch;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use fanwire::units::parse_duration;
use fanwire::{Binding, Error, Map, Node, Status};
use fanwire_framing::Framing;

use crate::common::io::{BlockingFile, Input, Stdout, open_file_flag, say};
use crate::common::node::{
    Hints, SEED_TIMEOUT, ServiceArgs, close_node, print_notices, report_incomplete_close,
};
use crate::common::{Failure, Outcome, interrupt};

/// How long a read waits for a stale map, which may only be fetching a few updates.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);

/// How long a signalled `watch` gets to write the changes that have arrived.
const WATCH_DRAIN_TIMEOUT: Duration = Duration::from_millis(750);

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
    /// Set the keys in --file or standard input, written as dump writes them
    Load,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A dotted name, such as config.routes
    #[arg(id = "map", value_name = "NAME")]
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
    /// The least time for which this member remembers a removed key
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    tombstones: Duration,
    /// Write JSON; for load, read it
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    node: ServiceArgs,
}

/// What `load` reads.
enum Dump {
    Plain(Input),
    Json(String, BlockingFile),
}

pub fn run(args: Args) -> Result<Outcome, Failure> {
    fanwire::check_name(&args.name)?;
    args.check()?;
    let settings = args.node.settings()?;
    let hints = Hints::new(&settings)?;
    let open = || match args.json {
        true => open_file_flag(args.file.as_deref()).map(|(name, stream)| Dump::Json(name, stream)),
        false => Input::open(None, args.file.as_deref(), Framing::Lines).map(Dump::Plain),
    };
    let input = (args.action == Action::Load).then(open).transpose()?;
    let mut out = Stdout::open()?;
    interrupt::install()?;

    args.node.clone().with_node(settings, |node| {
        let writes = matches!(args.action, Action::Set | Action::Remove | Action::Load);
        let stays = args.action == Action::Watch;
        let (member, tick) = (node.clone(), || print_notices(node));
        // The work returns the map, so that this node stays a member until its writes are safe.
        let work = move || {
            let Some(map) = args.join(&member, hints)? else {
                return Ok((Outcome::TimedOut, None));
            };
            // A member on this host may answer sooner than the seeds. `check_discovery` looks at
            // the result of this wait.
            if !stays {
                let _ = member.wait_for_discovery(SEED_TIMEOUT.min(args.timeout));
            }
            let acted = args.act(&map, input, &mut out);
            let outcome = acted.and_then(|outcome| out.flush().map(|()| outcome));
            check_discovery(&member, &map, outcome).map(|outcome| (outcome, Some(map)))
        };
        let grace = if stays { WATCH_DRAIN_TIMEOUT } else { interrupt::GRACE };
        let worked = interrupt::supervise_with(work, tick, |work| work.ends_within(grace))?;
        let worked = worked.unwrap_or_else(|| Ok((cut_short(), None)));
        if !writes {
            return worked.map(|(outcome, _)| outcome);
        }
        let closed = close_node(node, tick)?;
        report_incomplete_close(&closed, &node.peers());
        worked.map(|(outcome, _)| match outcome {
            Outcome::Done if !closed.is_complete() => Outcome::Lost,
            outcome => outcome,
        })
    })
}

fn bytes_of(argument: Option<&OsString>) -> &[u8] {
    argument.map_or(&[], |argument| argument.as_bytes())
}

fn cut_short() -> Outcome {
    say!("interrupted before the action was done");
    Outcome::Lost
}

/// Downgrades the outcome if discovery failed, because the map may then have members that were
/// never found.
fn check_discovery(
    node: &Node,
    map: &Map,
    outcome: Result<Outcome, Failure>,
) -> Result<Outcome, Failure> {
    match node.wait_for_discovery(Duration::ZERO) {
        Err(error @ Error::Discovery { .. }) => {
            say!("the map {} may have other members, and other entries: {error}", map.name());
            outcome.map(|_| Outcome::Lost)
        }
        _ => outcome,
    }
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

    /// Joins the map. `None` if that timed out.
    fn join(&self, node: &Node, hints: Hints) -> Result<Option<Map>, Failure> {
        let name = &self.name;
        let binding = Binding::new(name).tombstones(self.tombstones);
        let map = node.map_with(binding.create(self.action == Action::Watch))?;
        match map.wait_for_import(self.timeout) {
            Ok(()) => Ok(Some(map)),
            Err(Error::NoMembers { .. }) => {
                let remedy = format!("start one with `fanwire map {name} watch`");
                let what = format!("the map {name} has no member, and lives only while it has one");
                Err(hints.nobody(format_args!("{what}; {remedy}"), node))
            }
            Err(Error::TimedOut) => {
                say!("timed out importing the map {name}; --timeout allows longer");
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The map's status, after a short wait for any updates that it lacks.
    fn await_current(&self, map: &Map) -> Result<Status, Failure> {
        let reads = matches!(self.action, Action::Get | Action::Dump);
        let timeout = if reads { CATCH_UP_TIMEOUT.min(self.timeout) } else { Duration::ZERO };
        match map.wait_until_current(timeout) {
            Err(Error::TimedOut) if reads => watch::say_stale(&self.name),
            Err(Error::TimedOut) => {}
            result => return Ok(result.map(|()| Status::Current)?),
        }
        Ok(Status::Stale)
    }

    fn act(&self, map: &Map, input: Option<Dump>, out: &mut Stdout) -> Result<Outcome, Failure> {
        let (key, status) = (bytes_of(self.key.as_ref()), self.await_current(map)?);
        match self.action {
            Action::Watch => return watch::run(map, self.json, out),
            Action::Set => map.set(key, bytes_of(self.value.as_ref()))?,
            Action::Remove => map.remove(key)?,
            Action::Load => {
                input.map_or(Ok(()), |dump| match dump {
                    Dump::Plain(input) => plain_dump::load(input, map),
                    Dump::Json(name, stream) => json_dump::load(&name, stream, map),
                })?;
                if interrupt::requested() {
                    return Ok(cut_short());
                }
            }
            Action::Get => match map.get(key)? {
                Some(value) if self.json => {
                    out.json(&json_dump::ValueRecord::new(key, &value, status))?;
                }
                Some(value) => out.cells(&[&value])?,
                None => {
                    return Err(Failure::error(format_args!(
                        "the map {0} has no key {1}; `fanwire map {0} dump` lists its keys",
                        self.name,
                        plain_dump::quoted(key)
                    )));
                }
            },
            Action::Dump if self.json => json_dump::dump(map, status, out)?,
            Action::Dump => plain_dump::dump(map, out)?,
        }
        Ok(Outcome::Done)
    }
}
