//! `fanwire plan buffer`.

use std::time::Duration;

use fanwire::units::{parse_count, parse_duration, parse_size};
use fanwire_inspect::plan::buffer::{DatagramFlow, LARGEST, commands};
use fanwire_inspect::plan::time_to_send;
use serde::Serialize;

use crate::common::io::print_result;
use crate::common::json::nanos;
use crate::common::parse::{above_zero, parse_bandwidth};
use crate::common::text::{Page, bit_rate, bytes, quantity, time};
use crate::common::{Failure, Outcome};

#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("known").required(true))]
pub struct Args {
    /// The stream's bandwidth, such as 100Mbit
    #[arg(long, value_name = "RATE", value_parser = parse_bandwidth)]
    rate: u64,
    /// The longest that the receiver may not read: gives the size
    #[arg(long, value_name = "TIME", value_parser = parse_duration, group = "known")]
    pause: Option<Duration>,
    /// A buffer's size: gives its delay when full
    #[arg(long, value_name = "SIZE", value_parser = parse_size, group = "known")]
    size: Option<u64>,
    /// The UDP payload of each datagram
    #[arg(long, value_name = "SIZE", default_value = "1472", value_parser = parse_datagram)]
    datagram: u64,
    /// The receiving sockets on one host
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = |text: &str| above_zero(parse_count(text)))]
    receivers: u64,
}

fn parse_datagram(text: &str) -> Result<u64, String> {
    let size = above_zero(parse_size(text))?;
    if size <= 65_507 { Ok(size) } else { Err("UDP carries at most 65507 bytes".into()) }
}

#[derive(Serialize)]
struct BufferRecord {
    buffer_bytes: u64,
    datagrams: u64,
    delay_ns: u64,
    memory_bytes: u64,
    linux_setting_bytes: u64,
    linux_pause_ns: u64,
    linux_delay_ns: u64,
    linux_memory_bytes: u64,
    fix: Option<String>,
}

pub fn run(args: &Args, json: bool) -> Result<Outcome, Failure> {
    let flow = DatagramFlow { rate: args.rate, datagram: args.datagram };
    let need = flow.need(args.pause.unwrap_or_default());
    let (size, setting) = args.size.map_or((need.bytes, need.setting), |size| (size, size));
    let (delay, rate) = (time_to_send(size, flow.rate), bit_rate(flow.rate as f64));
    let (lasts, oldest) = (flow.pause_outlasted(setting), flow.delay_when_full(setting));
    let memory = size.saturating_mul(args.receivers);
    let kernel_memory = setting.saturating_mul(2).saturating_mul(args.receivers);

    let mut page = Page::default();
    let datagrams = size.div_ceil(flow.datagram);
    let held = format!("{}, or {}", bytes(size as f64), quantity(datagrams, "datagram"));
    page.line(
        "buffer",
        format_args!("{held} of {} B, is {} at {rate}", flow.datagram, time(delay)),
    );
    page.line(
        "on Linux",
        format_args!("the kernel doubles the setting, and charges {} B a datagram", flow.charge()),
    );
    page.line("setting", format_args!("{setting} B outlasts a pause of {}", time(lasts)));
    page.line("when full", format_args!("it delays each message by {}", time(oldest)));
    let (sockets, most) = (quantity(args.receivers, "socket"), bytes(kernel_memory as f64));
    page.line(
        "memory",
        format_args!("{} in {sockets}; on Linux up to {most}", bytes(memory as f64)),
    );
    let fix = args.pause.map(|_| match setting {
        ..=LARGEST => commands(setting),
        _ => "# No socket can have over 1 GiB: shorten the pause, or split the stream.".into(),
    });
    for (line, label) in
        fix.iter().flat_map(|fix| fix.lines()).zip(["to set it"].into_iter().chain([""; 8]))
    {
        page.line(label, line);
    }
    let record = BufferRecord {
        buffer_bytes: size,
        datagrams,
        delay_ns: nanos(delay),
        memory_bytes: memory,
        linux_setting_bytes: setting,
        linux_pause_ns: nanos(lasts),
        linux_delay_ns: nanos(oldest),
        linux_memory_bytes: kernel_memory,
        fix,
    };
    print_result(&page.into_text(), &record, json).map(|()| Outcome::Done)
}
