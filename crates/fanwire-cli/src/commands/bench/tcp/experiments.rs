//! The comparisons. Each changes one thing, and measures its own baseline right beside it.

use std::net::SocketAddr;

use clap::ValueEnum;
use fanwire_bench::Result;
use fanwire_bench::tcp::{TcpCase, TcpResult};

use super::Args;
use crate::common::interrupt;
use crate::common::text::time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum TcpExperiment {
    /// Nagle's algorithm off and on, at the clients
    Nagle,
    /// A range of receive buffers at the server
    Buffer,
    /// Pooled connections, and one for each call
    Connection,
    /// A call on a busy connection, and after an idle spell (slow-start restart)
    Idle,
}

#[derive(Debug)]
pub struct Row {
    pub experiment: &'static str,
    pub name: String,
    pub case: TcpCase,
    pub clients: u16,
    pub found: TcpResult,
}

impl TcpExperiment {
    /// The experiments that are named, or else all of them, until Ctrl-C.
    pub fn chosen(named: &[TcpExperiment]) -> impl Iterator<Item = TcpExperiment> {
        let chosen = if named.is_empty() { Self::value_variants() } else { named };
        chosen.iter().copied().take_while(|_| !interrupt::requested())
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Nagle => "nagle",
            Self::Buffer => "buffer",
            Self::Connection => "connection",
            Self::Idle => "idle",
        }
    }

    /// Gives each case to `report` as it ends.
    pub fn run(self, args: &Args, server: SocketAddr, report: &mut dyn FnMut(Row)) -> Result<()> {
        let usual = TcpCase {
            server,
            size: args.size,
            write: args.write,
            nagle: false,
            receive_buffer: None,
            pooled: true,
            timeout: args.timeout,
            stop: interrupt::requested,
        };
        let experiment = self.name();
        let mut report = |variant: &str, case, clients, found: TcpResult| {
            if interrupt::requested() && found.latency.samples() == 0 {
                return;
            }
            let name = format!("{experiment} {variant}");
            report(Row { experiment, name, case, clients, found });
        };
        let cases: Vec<(String, TcpCase)> = match self {
            Self::Nagle => {
                vec![("off".into(), usual), ("on".into(), TcpCase { nagle: true, ..usual })]
            }
            Self::Buffer => {
                let fixed = args.buffers.iter().map(|&bytes| {
                    let name = match bytes % 1024 {
                        0 => format!("{} KiB", bytes / 1024),
                        _ => format!("{bytes} B"),
                    };
                    (name, TcpCase { receive_buffer: Some(bytes as u32), ..usual })
                });
                [("auto".into(), usual)].into_iter().chain(fixed).collect()
            }
            Self::Connection => {
                vec![
                    ("pooled".into(), usual),
                    ("per call".into(), TcpCase { pooled: false, ..usual }),
                ]
            }
            Self::Idle => {
                // The request goes in one write, or the sender would be too slow to fill a window.
                let case = TcpCase { size: args.idle_size, write: args.idle_size, ..usual };
                let [busy, after_idle] = case.measure_after_idle(args.spell)?;
                report("0 s", case, 1, busy);
                report(&time(args.spell), case, 1, after_idle);
                Vec::new()
            }
        };
        for (variant, case) in cases.into_iter().take_while(|_| !interrupt::requested()) {
            report(&variant, case, args.clients, case.measure(args.clients.into(), args.duration)?);
        }
        Ok(())
    }
}
