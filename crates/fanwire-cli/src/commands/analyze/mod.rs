//! `fanwire analyze`: explain a packet capture.

mod capture_file;
mod extract;
mod feeds;
mod phrases;
mod plot;
mod tcp;
mod text;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fanwire::Settings;
use fanwire::units::parse_duration;
use fanwire_capture::{Intervals, Options, ReadError, Report};
use fanwire_framing::Framing;

use crate::common::io::{Stdout, print, say};
use crate::common::json::nanos;
use crate::common::text::{escape, quantity};
use crate::common::{Failure, Outcome, interrupt};
use capture_file::CaptureFile;

#[derive(Debug, clap::Args)]
#[command(override_usage = "fanwire analyze [OPTIONS] <FILE>")]
#[command(after_help = "Examples:\n  \
    fanwire analyze feed.pcap --plot feed.svg\n  \
    fanwire analyze feed.pcap --extract --framing len16 > feed.itch\n  \
    tcpdump -i eth0 -w - | fanwire analyze -")]
pub struct Args {
    /// A pcap or pcapng file, gzipped or not; - is standard input
    #[arg(required_unless_present = "extract")]
    file: Option<PathBuf>,
    /// Write one JSON object
    #[arg(long)]
    json: bool,
    /// Describe every flow, and not only the ten busiest of each kind
    #[arg(long)]
    all: bool,
    /// Explain only the traffic from or to this port (repeatable)
    #[arg(long, value_name = "N", value_delimiter = ',')]
    port: Vec<u16>,
    /// The network's MTU [default: what each TCP handshake implies, or 1500]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(68..))]
    mtu: Option<u32>,
    /// Count a longer pause in a feed as a silence [default: 1500ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    silence: Option<Duration>,
    /// Open sealed Fanwire packets with this key (repeatable)
    #[arg(long, value_name = "FILE")]
    key_file: Vec<PathBuf>,
    /// Draw the packets in each interval, for the busiest flows
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    /// The plot's interval [default: a round one that fits each flow]
    #[arg(long, value_name = "TIME", requires = "plot", value_parser = parse_interval)]
    interval: Option<Duration>,
    /// Write the messages of a MoldUDP64 session or a Fanwire topic to standard output, in place
    /// of the report. NAME is needed only if there are several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["json", "all"])]
    extract: Option<Option<String>>,
    /// How --extract separates messages: one a line, or each after a big-endian length
    #[arg(long, value_enum, default_value_t, requires = "extract")]
    framing: Framing,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    match parse_duration(text) {
        Ok(Duration::ZERO) => Err("an interval must be longer than 0, such as `10ms`".into()),
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

impl Args {
    /// The capture's path. In `--extract FILE`, clap has taken the path for the stream's name.
    fn take_file(&mut self) -> Result<PathBuf, Failure> {
        let file = self.file.take().or_else(|| Some(self.extract.as_mut()?.take()?.into()));
        file.ok_or_else(|| Failure::usage("name the capture: fanwire analyze FILE --extract"))
    }

    fn options(&self) -> Result<Options, Failure> {
        let (keys, _) =
            self.key_file.iter().fold(Settings::new(), Settings::key_file).read_keys()?;
        Ok(Options {
            keys,
            ports: self.port.clone(),
            mtu: self.mtu.map(|mtu| mtu as usize),
            silence_ns: self.silence.map_or(Options::default().silence_ns, nanos),
            intervals: match (&self.plot, self.interval) {
                (None, _) => Intervals::Off,
                (Some(_), None) => Intervals::Automatic,
                (Some(_), Some(interval)) => Intervals::Every(nanos(interval)),
            },
        })
    }
}

pub fn run(mut args: Args) -> Result<Outcome, Failure> {
    let (source, options) = (CaptureFile::open(&args.take_file()?)?, args.options()?);
    if args.extract.is_some() && !source.can_be_read_again() {
        return Err(Failure::usage(format_args!(
            "--extract reads the capture twice, which {source} does not allow; save it to a file"
        )));
    }
    if let Some(path) = &args.plot {
        check_plot_path(path, &source)?;
    }
    interrupt::install()?;
    let mut report = fanwire_capture::analyze(source.capture(source.progress())?, &options);
    report.complete &= !interrupt::requested();

    let outcome = match &args.extract {
        Some(name) => extract::run(&source, &options, &report, name.as_deref(), args.framing),
        // Ctrl-C is how a live pipe ends, but it leaves part of a file unread.
        None if interrupt::requested() && source.can_be_read_again() => {
            print_report(&report, &source, &args).map(|()| Outcome::Lost)
        }
        None => print_report(&report, &source, &args).map(|()| Outcome::Done),
    };
    let plotted = args.plot.as_deref().map_or(Ok(()), |path| plot::write(&report, path));
    report_read_error(&report, &source).and(plotted).and(outcome)
}

fn print_report(report: &Report, source: &CaptureFile, args: &Args) -> Result<(), Failure> {
    if !args.json {
        return print(&text::describe(report, &source.to_string(), args.all, &args.port));
    }
    let mut stdout = Stdout::open()?;
    stdout.write_with(|out| {
        serde_json::to_writer(Escaping(&mut *out), report)?;
        out.write_all(b"\n")
    })?;
    stdout.flush()
}

/// Escapes JSON as it is written, so that a long report is never held in memory.
struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(escape(&String::from_utf8_lossy(bytes)).as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

fn report_read_error(report: &Report, source: &CaptureFile) -> Result<(), Failure> {
    let covered =
        format!("the results cover the first {}", quantity(report.totals.packets, "packet"));
    match &report.read_error {
        _ if interrupt::requested() => say!("interrupted, so the results are not complete"),
        Some(read_error @ ReadError::CutOff) => say!("warning: {source} {read_error}; {covered}"),
        Some(read_error) => {
            return Err(Failure::error(format_args!("{source} {read_error}; {covered}")));
        }
        None => {}
    }
    Ok(())
}

/// Checks the plot's path before a long read, and so that swapped arguments cannot overwrite a
/// capture.
fn check_plot_path(path: &Path, source: &CaptureFile) -> Result<(), Failure> {
    let is_svg = path.extension().is_none_or(|extension| extension.eq_ignore_ascii_case("svg"));
    if !is_svg || path == "-" || source.is(path) {
        return Err(Failure::usage(format_args!(
            "--plot would write SVG to {}; give it a name of its own that ends in .svg",
            path.display()
        )));
    }
    Ok(())
}
