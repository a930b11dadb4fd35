//! `fanwire bench tcp`: what plain TCP costs for a large request and a tiny reply.

mod experiments;

use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use fanwire::units::{parse_duration, parse_size};
use fanwire_bench::tcp::{self, TcpCase, TcpResult, TcpServer};
use fanwire_bench::{Error, Percentile};
use serde::Serialize;

use super::comparison::{OutputFlags, compare};
use super::histogram::LatencyRecord;
use crate::common::io::{print_result, say, say_ready};
use crate::common::plot::LinePlot;
use crate::common::text::{Column, grouped, quantity, rate};
use crate::common::{Failure, Outcome, interrupt};
use experiments::{Row, TcpExperiment};

const SLOW_START_AFTER_IDLE: &str = "tcp_slow_start_after_idle";
const CONGESTION_CONTROL: &str = "tcp_congestion_control";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The comparisons to make [default: all]
    #[arg(value_name = "EXPERIMENT")]
    experiments: Vec<TcpExperiment>,
    /// Only answer calls, from anyone who can reach this address, until Ctrl-C
    #[arg(long, value_name = "ADDR:PORT", exclusive = true)]
    serve: Option<SocketAddr>,
    /// Call a `bench tcp --serve`, instead of a server started here on loopback
    #[arg(long, value_name = "HOST:PORT", value_parser = look_up)]
    connect: Option<SocketAddr>,
    /// Clients that call at the same time, each from its own thread
    #[arg(long, value_name = "N", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=2000))]
    clients: u16,
    /// Bytes in each request
    #[arg(long, default_value = "10010", value_parser = request_size)]
    size: usize,
    /// Write a request in pieces of this size, which is what Nagle's algorithm acts on
    #[arg(long, value_name = "SIZE", default_value = "1KiB", value_parser = write_size)]
    write: usize,
    /// For `buffer`: the server's receive buffers to compare with the kernel's own choice
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = buffer_size)]
    #[arg(default_value = "4KiB,8KiB,32KiB,128KiB")]
    buffers: Vec<usize>,
    /// For `idle`: how long the connections rest
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = positive_time)]
    spell: Duration,
    /// For `idle`: bytes in each request; one that fits the first window of 14 kB shows nothing
    #[arg(long, value_name = "SIZE", default_value = "256KiB", value_parser = request_size)]
    idle_size: usize,
    /// Measure each case for this long
    #[arg(long, value_name = "TIME", default_value = "700ms", value_parser = positive_time)]
    duration: Duration,
    /// Exit 4 if the server is silent for this long
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = positive_time)]
    timeout: Duration,
    #[command(flatten)]
    output: OutputFlags,
}

fn look_up(text: &str) -> Result<SocketAddr, String> {
    let found = text
        .to_socket_addrs()
        .map_err(|error| format!("{error}; give the HOST:PORT of a `fanwire bench tcp --serve`"))?;
    found
        .min_by_key(SocketAddr::is_ipv6)
        .ok_or("the name has no address; give an IP address".into())
}

fn size_from(least: usize, text: &str) -> Result<usize, String> {
    let size = parse_size(text).map_err(|error| error.to_string())?;
    let most = *tcp::SIZES.end();
    (usize::try_from(size).ok().filter(|size| (least..=most).contains(size)))
        .ok_or(format!("choose a size from {least} to {}MiB", most >> 20))
}

fn request_size(text: &str) -> Result<usize, String> {
    size_from(*tcp::SIZES.start(), text)
}

fn write_size(text: &str) -> Result<usize, String> {
    size_from(1, text)
}

fn buffer_size(text: &str) -> Result<usize, String> {
    size_from(512, text)
}

fn positive_time(text: &str) -> Result<Duration, String> {
    let time = parse_duration(text).map_err(|error| error.to_string())?;
    if time.is_zero() { Err("choose a time above zero".into()) } else { Ok(time) }
}

pub fn run(args: &Args) -> Result<Outcome, Failure> {
    let plot_file = args.output.plot_file()?;
    interrupt::install()?;
    if let Some(address) = args.serve {
        serve(address)?;
        return Ok(Outcome::Done);
    }
    let setting = format!(
        "{} sending {} B for {} B",
        quantity(args.clients.into(), "client"),
        grouped(args.size as u64),
        tcp::REPLY_SIZE
    );
    let place = args.connect.map_or("on loopback".into(), |server| format!("at {server}"));
    args.output.show(&format!("{setting}, to one thread {place}\n\n"))?;

    let (mut rows, mut shown) = (Vec::new(), Vec::new());
    let mut measure = |server| {
        for experiment in TcpExperiment::chosen(&args.experiments) {
            experiment.run(args, server, &mut |row: Row| {
                shown.push(args.output.show_case(&row.name, &row.found.latency));
                rows.push(row);
            })?;
        }
        Ok(())
    };
    let ended = match args.connect {
        Some(server) => measure(server),
        None => tcp::with_local_server(measure),
    };
    match ended {
        Err(error @ Error::Stalled(_)) => {
            say!("{error}");
            return Ok(Outcome::TimedOut);
        }
        ended => ended?,
    }
    if rows.is_empty() {
        return Err(Error::Interrupted.into());
    }

    shown.into_iter().collect::<Result<(), _>>()?;

    let record = TcpRecord {
        server: args.connect,
        slow_start_after_idle: tcp::sysctl(SLOW_START_AFTER_IDLE).map(|value| value != "0"),
        congestion_control: tcp::sysctl(CONGESTION_CONTROL),
        cases: rows.iter().map(CallsRecord::new).collect(),
    };
    print_result(&summary(args, &rows), &record, args.output.json)?;
    if let Some(file) = plot_file {
        let lines = rows.iter().map(|row| (row.name.clone(), &row.found.latency));
        file.write(&LinePlot::percentiles(&setting, "call", lines))?;
    }
    let is_right = rows.iter().all(|row| row.found.wrong_replies == 0);
    Ok(if is_right { Outcome::Done } else { Outcome::Lost })
}

fn serve(address: SocketAddr) -> Result<(), Error> {
    let server = TcpServer::bind(address)?;
    say!("serving at {}", server.address());
    say_ready();
    say!("answered {}", quantity(server.run(interrupt::requested)?, "call"));
    Ok(())
}

fn segments_per_call(found: &TcpResult) -> [f64; 2] {
    found.segments.map(|segments| segments as f64 / found.latency.samples().max(1) as f64)
}

#[derive(Serialize)]
struct TcpRecord<'a> {
    server: Option<SocketAddr>,
    slow_start_after_idle: Option<bool>,
    congestion_control: Option<String>,
    cases: Vec<CallsRecord<'a>>,
}

#[derive(Serialize)]
struct CallsRecord<'a> {
    experiment: &'static str,
    name: &'a str,
    clients: u16,
    size: usize,
    write: usize,
    nagle: bool,
    pooled: bool,
    receive_buffer: Option<u32>,
    granted_buffer: Option<u32>,
    calls_per_second: Option<f64>,
    segments_sent_per_call: f64,
    segments_received_per_call: f64,
    wrong_replies: u64,
    #[serde(flatten)]
    latency: LatencyRecord,
}

impl<'a> CallsRecord<'a> {
    fn new(&Row { experiment, ref name, case, clients, ref found }: &'a Row) -> Self {
        let TcpCase { size, write, nagle, receive_buffer, pooled, .. } = case;
        let [segments_sent_per_call, segments_received_per_call] = segments_per_call(found);
        Self {
            experiment,
            name,
            clients,
            size,
            write,
            nagle,
            pooled,
            receive_buffer,
            granted_buffer: found.granted_buffer,
            calls_per_second: found.calls_per_second,
            segments_sent_per_call,
            segments_received_per_call,
            wrong_replies: found.wrong_replies,
            latency: LatencyRecord::of_case(&found.latency),
        }
    }
}

fn summary(args: &Args, rows: &[Row]) -> String {
    let cases: Vec<_> = rows.iter().map(|row| (row.name.clone(), &row.found.latency)).collect();
    let rates = rows.iter().map(|row| row.found.calls_per_second.map_or("-".into(), rate));
    let segments = |direction: usize| {
        rows.iter().map(move |row| format!("{:.1}", segments_per_call(&row.found)[direction]))
    };
    let more = [
        Column::numbers("calls/s", rates),
        Column::numbers("segs out", segments(0)),
        Column::numbers("in", segments(1)),
    ];
    let mut text = compare(&cases, &[Percentile::ALL[0], Percentile::ALL[2]], more) + "\n";
    for Row { name, case, found, .. } in rows {
        if found.wrong_replies > 0 {
            text +=
                &format!("{name}: {} got a wrong reply.\n", quantity(found.wrong_replies, "call"));
        }
        if let Some(granted) = found.granted_buffer.filter(|&it| Some(it) < case.receive_buffer) {
            let granted = grouped(granted.into());
            text += &format!("{name}: the server's net.core.rmem_max capped it at {granted} B.\n");
        }
    }
    if let Some(idle) = rows.iter().find(|row| row.experiment == TcpExperiment::Idle.name()) {
        let size = grouped(idle.case.size as u64);
        let [restart, control] = [SLOW_START_AFTER_IDLE, CONGESTION_CONTROL]
            .map(|name| tcp::sysctl(name).unwrap_or("unknown".into()));
        text += &format!("The idle cases send {size} B, one call at a time.\n");
        text += &format!("Here net.ipv4.{SLOW_START_AFTER_IDLE} is {restart}, with {control}.\n");
        if control.starts_with("bbr") {
            text += "BBR keeps its window through an idle spell, whatever that sysctl says.\n";
        }
    }
    if args.connect.is_none() {
        text += "Loopback has no delay and 64 KiB packets, which hides most effects. For a real\n\
                 path, run `bench tcp --serve` on another host and give --connect.\n";
    }
    text
}
