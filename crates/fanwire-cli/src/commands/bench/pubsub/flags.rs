//! The flags that `ping`, `pong`, `send` and `recv` share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgMatches, Command};
use fanwire::units::{parse_count, parse_duration, parse_size};
use fanwire::{Reactor, Settings};
use fanwire_bench::raw::RawSetup;
use fanwire_bench::{Limit, RunOptions, WaitMode, Workload, process};

use crate::common::node::BenchArgs;
use crate::common::parse::parse_per_second;
use crate::common::plot::PlotFile;
use crate::common::{Failure, interrupt};

const DEFAULT_DURATION: Duration = Duration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct ClientFlags {
    /// Wait for the other half to be started elsewhere, instead of starting it on this host
    #[arg(long)]
    pub remote: bool,
    #[command(flatten)]
    pub plot: PlotFlag,
    #[command(flatten)]
    pub common: SharedFlags,
}

#[derive(Debug, clap::Args)]
pub struct PlotFlag {
    /// Draw the result into this file
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
}

impl PlotFlag {
    /// Checks the path of `--plot`. Call it before the run, so that a bad path does not waste the
    /// run.
    pub fn file(&self) -> Result<Option<PlotFile>, Failure> {
        self.plot.as_deref().map(PlotFile::check).transpose()
    }
}

#[derive(Debug, clap::Args)]
pub struct SharedFlags {
    /// Bytes in each message
    #[arg(long, default_value = "256", value_parser = parse_size)]
    size: u64,
    /// Measure this many messages, such as 100k
    #[arg(long, value_name = "N", value_parser = parse_count)]
    count: Option<u64>,
    /// Measure for this long [default: 2s, unless --count is given]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Run for this long before measuring
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = parse_duration)]
    warmup: Duration,
    /// Send N messages a second, and time each from when it was due [default: flat out]
    #[arg(long, value_name = "N", value_parser = parse_per_second)]
    rate: Option<u64>,
    /// Measure bare UDP datagrams as a baseline, by --transport unicast or multicast
    #[arg(long)]
    raw: bool,
    /// Drive the node from the measuring loop and never sleep; takes a whole core for each half
    #[arg(long)]
    pub spin: bool,
    /// Run on this core; a half that is started here gets another
    #[arg(long, value_name = "N")]
    pub cpu: Option<usize>,
    /// Exit 4 after waiting this long for the other half [default: 30s if it is started here]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// The prefix of the run's topics; both halves need the same
    #[arg(long, value_name = "NAME", default_value = "bench")]
    pub topic: String,
    /// Print the result as one line of JSON
    #[arg(long)]
    pub json: bool,
    /// This half was started by the other.
    #[arg(long, hide = true)]
    pub child: bool,
    #[command(flatten)]
    reactor: ReactorFlag,
    #[command(flatten)]
    pub node: BenchArgs,
}

/// A server learns the workload from its client. It accepts these flags only so that one line of
/// flags can start both.
pub fn hide_workload(arg: Arg) -> Arg {
    match arg.get_long() {
        Some("size" | "count" | "duration" | "warmup" | "rate" | "raw") => arg.hide(true),
        _ => arg,
    }
}

impl SharedFlags {
    pub fn workload(
        &self,
        check: impl FnOnce(&Workload) -> fanwire_bench::Result<()>,
    ) -> Result<Workload, Failure> {
        let duration = self.duration.or(self.count.is_none().then_some(DEFAULT_DURATION));
        let workload = Workload {
            size: self.size.try_into().unwrap_or(usize::MAX),
            topics: 1,
            audiences: 1,
            rate: self.rate,
            warmup: self.warmup,
            limit: Limit { count: self.count, duration },
        };
        check(&workload)?;
        Ok(workload)
    }

    pub fn raw(&self) -> Result<Option<RawSetup>, Failure> {
        if self.raw && self.settings()?.get("key-file")?.is_some() {
            return Err(Failure::usage(
                "key-file is set, but --raw sends bare UDP; leave out --raw, or give --key-file none",
            ));
        }
        self.raw.then(|| Ok(RawSetup::new(&self.settings()?)?)).transpose()
    }

    pub fn options(&self) -> RunOptions<'_> {
        RunOptions {
            topic: &self.topic,
            idle: if self.spin { WaitMode::Spin } else { WaitMode::Block },
            timeout: self.timeout,
            stop: interrupt::requested,
        }
    }

    pub fn settings(&self) -> Result<Settings, Failure> {
        fanwire::check_topic(&self.topic)?;
        let settings = self.node.settings()?;
        if self.spin {
            return Ok(settings.reactor(Reactor::Caller));
        }
        let settings = match self.reactor.value()? {
            Some(reactor) => settings.set("reactor", reactor)?,
            None => settings,
        };
        let is = |name, value| settings.get(name).is_ok_and(|it| it.as_deref() == Some(value));
        if self.cpu.is_some() && is("idle", "spin") && is("reactor", "thread") {
            return Err(Failure::usage(
                "with idle = spin both the node's thread and the measuring one spin, and --cpu \
                 would put them on one core; leave out --cpu, or give --spin instead",
            ));
        }
        Ok(settings)
    }

    /// Pins this thread and tightens its timers. Call it before opening the node, whose thread
    /// inherits both.
    pub fn prepare_thread(&self) -> Result<(), Failure> {
        process::tighten_timers();
        Ok(self.cpu.map_or(Ok(()), process::pin)?)
    }
}

/// The setting `reactor`, which [`BenchArgs`] overrides because other commands cannot honour it.
#[derive(Debug)]
struct ReactorFlag {
    flag: Option<String>,
    config: Option<PathBuf>,
}

impl ReactorFlag {
    fn value(&self) -> Result<Option<String>, Failure> {
        match &self.flag {
            Some(flag) => Ok(Some(flag.clone())),
            None => Ok(Settings::load(self.config.as_deref())?.get("reactor")?),
        }
    }
}

impl clap::Args for ReactorFlag {
    fn augment_args(command: Command) -> Command {
        let help = "Without --spin: give the node a thread of its own, or drive it from the \
                    blocking calls [default: thread]";
        let flag = Arg::new("reactor").long("reactor").value_name("thread|caller");
        command.arg(flag.conflicts_with("spin").help(help))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ReactorFlag {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self {
            flag: matches.get_one("reactor").cloned(),
            config: matches.get_one("config").cloned(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
