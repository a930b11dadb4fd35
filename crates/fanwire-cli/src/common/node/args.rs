//! The flags of every command that opens a node, and the node's life within a command.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use fanwire::{Idle, Node, Priority, Reactor, Scope, SettingInfo, Settings, SubscriberStats};

use super::stats::StatsFile;
use crate::common::io::stderr::say;
use crate::common::outcome::Failure;

/// How long a node may take to close when its command is interrupted or has failed.
pub const QUICK_CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Flags whose values add up, where others replace the one before.
const REPEATABLE: [&str; 3] = ["peer", "etcd", "key-file"];

const UNUSED_BY_SERVICES: [&str; 4] = ["history", "history-limit", "retain", "retain-bytes"];

/// `--config`, `--stats`, and a flag for each setting of the sides that the command has.
/// Plain `NodeArgs` has both sides.
#[derive(Clone, Debug)]
pub struct NodeArgs<
    const PUBLISHES: bool = true,
    const SUBSCRIBES: bool = true,
    const PLACED: bool = false,
> {
    config: Option<PathBuf>,
    stats: Option<PathBuf>,
    flags: Vec<(&'static str, String)>,
}

pub type PublisherArgs = NodeArgs<true, false>;
pub type SubscriberArgs = NodeArgs<false, true>;
/// Both sides, and `--cpu` as the node's setting.
pub type ServiceArgs = NodeArgs<true, true, true>;
pub type ObserverArgs = NodeArgs<false, false>;

impl<const PUBLISHES: bool, const SUBSCRIBES: bool, const PLACED: bool>
    NodeArgs<PUBLISHES, SUBSCRIBES, PLACED>
{
    /// Plain `NodeArgs` is for `bench`, which has a `--cpu` of its own, which places whole processes.
    const PINS_ITSELF: bool = PUBLISHES && SUBSCRIBES && !PLACED;

    /// The file, then the variables, then the flags. The node gets a thread of its own, so that
    /// a blocked pipe does not look like a dead node; a command that drives it sets `reactor`.
    pub fn settings(&self) -> Result<Settings, Failure> {
        let mut settings = Settings::load(self.config.as_deref())?.reactor(Reactor::Thread);
        if !PUBLISHES && !SUBSCRIBES {
            // The file or the variable is that of the node being looked at, which has the ports.
            settings = settings.metrics(None).port(0).set("advertise", "none")?;
            // Nor should looking compete with that node for its core.
            settings = settings.cpu(None).priority(Priority::Normal).idle(Idle::Sleep);
        }
        if Self::PINS_ITSELF {
            settings = settings.cpu(None);
        }
        for (name, value) in &self.flags {
            settings = (settings.set(name, value))
                .map_err(|error| Failure::usage(format_args!("the flag --{name}: {error}")))?;
        }
        Ok(settings)
    }

    /// Opens a node and runs `work` on it. However that ends, it then closes the node (in a
    /// hurry, unless `work` did so at leisure, and as aborted if it failed), writes `--stats` and
    /// prints the last notices.
    pub fn with_node<T>(
        &self,
        settings: Settings,
        work: impl FnOnce(&Arc<Node>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let on_a_network = settings
            .get("interface")?
            .or(settings.get("peer")?)
            .or(settings.get("etcd")?)
            .is_some();
        // A command that only looks has nothing to keep from other users, and is to find their
        // nodes that are open to the host.
        let is_observer = !PUBLISHES && !SUBSCRIBES;
        let settings =
            if is_observer && !on_a_network { settings.interface("lo") } else { settings };
        let node = Arc::new(Node::open(settings)?);
        let stats = self.stats.as_deref().map(StatsFile::create).transpose()?;
        if on_a_network {
            say!("using interface {}", node.interface());
        }
        if let Some(second) = node.redundant_interface() {
            say!("using redundant interface {second}");
        }
        if let Some(address) = node.metrics_address() {
            say!("serving metrics at http://{address}/metrics");
        }

        let result = work(&node);
        match result {
            Ok(_) => node.close_within(QUICK_CLOSE_TIMEOUT),
            Err(_) => node.abort_within(QUICK_CLOSE_TIMEOUT),
        };
        let result = match stats {
            Some(stats) => stats.finish(&counters(&node), result),
            None => result,
        };
        print_notices(&node);
        result
    }

    fn settings_with_flags() -> impl Iterator<Item = &'static SettingInfo> {
        Settings::catalog().iter().filter(|setting| match setting.scope {
            // Requests and live objects have no history.
            _ if PLACED && UNUSED_BY_SERVICES.contains(&setting.name) => false,
            Scope::Publisher => PUBLISHES,
            Scope::Subscriber => SUBSCRIBES,
            _ if setting.name == "cpu" => !Self::PINS_ITSELF,
            _ => setting.name != "reactor",
        })
    }
}

/// Prints what the node has to tell a person.
pub fn print_notices(node: &Node) {
    while let Some(notice) = node.next_notice() {
        say!("{notice}");
    }
}

/// One subscriber's totals, by their names in JSON.
pub fn subscriber_counters(stats: &SubscriberStats) -> [(&'static str, u64); 8] {
    let nanos = |time: Duration| time.as_nanos() as u64;
    [
        ("lag_packets", stats.lag_packets),
        ("naks", stats.naks),
        ("naks_refused", stats.naks_refused),
        ("requested_packets", stats.requested_packets),
        ("repair_packets", stats.repair_packets),
        ("round_trip_ns", nanos(stats.round_trip)),
        ("held_back_ns", nanos(stats.held_back)),
        ("left_behind", stats.left_behind),
    ]
}

fn counters(node: &Node) -> serde_json::Value {
    let mut counters: serde_json::Value = node.counters().iter().collect();
    for stats in node.subscriber_stats() {
        for (name, value) in subscriber_counters(&stats) {
            counters[format!("subscriber_{}_{name}", stats.id)] = value.into();
        }
    }
    counters
}

impl<const PUBLISHES: bool, const SUBSCRIBES: bool, const PLACED: bool> clap::Args
    for NodeArgs<PUBLISHES, SUBSCRIBES, PLACED>
{
    fn augment_args(command: Command) -> Command {
        let file = |name: &'static str, help: &'static str| {
            Arg::new(name)
                .long(name)
                .value_name("FILE")
                .value_parser(value_parser!(PathBuf))
                .help(help)
        };
        let settings = Self::settings_with_flags().map(|setting| {
            Arg::new(setting.name)
                .long(setting.name)
                .value_name(setting.value_name)
                .action(if REPEATABLE.contains(&setting.name) {
                    ArgAction::Append
                } else {
                    ArgAction::Set
                })
                .allow_negative_numbers(true)
                .help(format!("{} [default: {}]", setting.help, setting.default))
                .help_heading("Settings (also FANWIRE_* variables, and keys of the --config file)")
        });
        command
            .arg(file("config", "Read settings from this TOML file, in place of FANWIRE_CONFIG"))
            .arg(file("stats", "On exit, write this node's counters to this file as JSON"))
            .args(settings)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<const PUBLISHES: bool, const SUBSCRIBES: bool, const PLACED: bool> clap::FromArgMatches
    for NodeArgs<PUBLISHES, SUBSCRIBES, PLACED>
{
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flag = |name| {
            let values: Vec<_> = matches.get_many::<String>(name)?.cloned().collect();
            Some((name, values.join(",")))
        };
        let names = Self::settings_with_flags().map(|setting| setting.name);
        Ok(Self {
            config: matches.get_one("config").cloned(),
            stats: matches.get_one("stats").cloned(),
            flags: names.filter_map(flag).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
