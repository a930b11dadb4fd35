//! The flags of every command that opens a node: `--config`, `--stats`, and one for each setting.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use fanwire::{Idle, Node, Policy, Priority, Reactor, Scope, SettingInfo, Settings};

use super::lifecycle::OpenNode;
use crate::common::Failure;

pub const SETTINGS_HEADING: &str =
    "Settings (also FANWIRE_* variables, and keys of the --config file)";

/// Flags whose values add up. Any other flag replaces its earlier value.
const REPEATABLE: [&str; 4] = ["peer", "etcd", "key-file", "paced-by"];

const HISTORY_SETTINGS: [&str; 4] = ["history", "history-limit", "retain", "retain-bytes"];

/// What a command does with its node, which decides the settings that it has flags for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Publisher,
    Subscriber,
    /// Requests and live objects, which publish and subscribe but have no history.
    Service,
    /// `bench` has a `--cpu` of its own, which pins whole processes.
    Bench,
    /// Only looks at other nodes.
    Observer,
}

impl Role {
    fn settings(self) -> impl Iterator<Item = &'static SettingInfo> {
        Settings::catalog().iter().filter(move |setting| match (setting.scope, setting.name) {
            (_, name) if self == Self::Service && HISTORY_SETTINGS.contains(&name) => false,
            (Scope::Publisher, _) => !matches!(self, Self::Subscriber | Self::Observer),
            (Scope::Subscriber, _) => !matches!(self, Self::Publisher | Self::Observer),
            (_, "cpu") => self != Self::Bench,
            (_, name) => name != "reactor",
        })
    }

    fn add_flags(self, command: Command) -> Command {
        let file = |name: &'static str, help: &'static str| {
            let flag = Arg::new(name).long(name).value_name("FILE");
            flag.value_parser(value_parser!(PathBuf)).help(help)
        };
        let settings = self.settings().map(|setting| {
            let is_repeatable = REPEATABLE.contains(&setting.name);
            Arg::new(setting.name)
                .long(setting.name)
                .value_name(setting.value_name)
                .action(if is_repeatable { ArgAction::Append } else { ArgAction::Set })
                .allow_negative_numbers(true)
                .help(format!("{} [default: {}]", setting.help, setting.default))
                .help_heading(SETTINGS_HEADING)
        });
        command
            .arg(file("config", "Read settings from this TOML file, in place of FANWIRE_CONFIG"))
            .arg(file("stats", "On exit, write this node's counters to this file as JSON"))
            .args(settings)
    }
}

#[derive(Clone, Debug)]
pub struct NodeArgs {
    role: Role,
    config: Option<PathBuf>,
    stats: Option<PathBuf>,
    flags: Vec<(&'static str, String)>,
}

impl NodeArgs {
    fn read(role: Role, matches: &ArgMatches) -> Self {
        let flag = |setting: &SettingInfo| {
            let values: Vec<_> = matches.get_many::<String>(setting.name)?.cloned().collect();
            Some((setting.name, values.join(",")))
        };
        Self {
            role,
            config: matches.get_one("config").cloned(),
            stats: matches.get_one("stats").cloned(),
            flags: role.settings().filter_map(flag).collect(),
        }
    }

    /// The settings from the file, then the variables, then the flags.
    ///
    /// The node gets a thread of its own, so that a blocked pipe does not make it look dead. A
    /// command that drives the node itself sets `reactor` afterwards.
    pub fn settings(&self) -> Result<Settings, Failure> {
        let mut settings = Settings::load(self.config.as_deref())?.reactor(Reactor::Thread);
        if self.role == Role::Observer {
            // The file and the variables are those of the node being observed. That node has the
            // name and the ports, and the observer should not compete with it for its core.
            settings = settings.set("name", "auto")?;
            settings = settings.metrics(None).port(0).set("advertise", "none")?;
            settings = settings.cpu(None).priority(Priority::Normal).idle(Idle::Sleep);
        }
        if self.role == Role::Bench {
            settings = settings.cpu(None);
        }
        (self.flags.iter()).try_fold(settings, |all, (name, value)| set_from_flag(all, name, value))
    }

    /// The flags that a topic can have of its own. Given for the topic, they win over the file's
    /// sections, as they do over the rest of the file.
    pub fn policy(&self) -> Result<Policy, Failure> {
        let mut flags = self.flags.iter().filter(|(name, _)| Policy::NAMES.contains(name));
        Ok(flags.try_fold(Policy::new(), |policy, (name, value)| policy.set(name, value))?)
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.iter().any(|(flag, _)| *flag == name)
    }

    /// Opens a node and runs `work` on it. However that ends, the node is then closed and `--stats`
    /// is written. That close is a quick one, so work that must deliver everything closes first.
    pub fn with_node<T>(
        &self,
        settings: Settings,
        work: impl FnOnce(&Arc<Node>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let open = OpenNode::open(settings, self.role == Role::Observer, self.stats.as_deref())?;
        let result = work(&open.node);
        open.finish(result)
    }
}

pub fn set_from_flag(settings: Settings, name: &str, value: &str) -> Result<Settings, Failure> {
    let refused = |error| Failure::usage(format_args!("the flag --{name}: {error}"));
    settings.set(name, value).map_err(refused)
}

/// clap finds a group of flags by its type, so each role has a type, to flatten into a command's
/// arguments.
macro_rules! args_for_roles {
    ($($name:ident: $role:ident,)+) => {$(
        #[derive(Clone, Debug)]
        pub struct $name(NodeArgs);

        impl Deref for $name {
            type Target = NodeArgs;

            fn deref(&self) -> &NodeArgs {
                &self.0
            }
        }

        impl clap::Args for $name {
            fn augment_args(command: Command) -> Command {
                Role::$role.add_flags(command)
            }

            fn augment_args_for_update(command: Command) -> Command {
                Self::augment_args(command)
            }
        }

        impl clap::FromArgMatches for $name {
            fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
                Ok(Self(NodeArgs::read(Role::$role, matches)))
            }

            fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
                *self = Self::from_arg_matches(matches)?;
                Ok(())
            }
        }
    )+};
}

args_for_roles! {
    PublisherArgs: Publisher,
    SubscriberArgs: Subscriber,
    ServiceArgs: Service,
    BenchArgs: Bench,
    ObserverArgs: Observer,
}
