//! Counters that go by their SNMP names: `nstat`, `/proc/net/{snmp,snmp6,netstat}`, and Solaris.

use super::readings::Reading;
use super::text::{Token, number, row};
use super::{NOT_A_COUNT, ParsedLine};
use crate::evidence::Counter;
use crate::evidence::Counter::*;
use crate::evidence::Family;
use crate::evidence::Family::{V4, V6};
use crate::evidence::{Evidence, System};

#[derive(Debug, Default)]
pub(super) struct SnmpParser {
    /// The last line of column names, each with its protocol before it.
    columns: Vec<String>,
    in_solaris_ipv6: bool,
    /// Whether `nstat`'s heading was seen. Only then is a missing counter zero: `nstat` leaves out
    /// the zeros, but a `grep` of it leaves out more.
    saw_nstat_heading: bool,
    saw_whole_nstat: bool,
}

impl SnmpParser {
    pub fn read(
        &mut self,
        tokens: &[Token<'_>],
        readings: &mut Vec<Reading>,
        system: &mut System,
    ) -> ParsedLine {
        let mut parsed = ParsedLine::No;
        let first_of_line = readings.len();
        for (at, name) in tokens.iter().enumerate() {
            let after = &tokens[at + 1..];
            match name.text {
                "kernel" if name.before.ends_with('#') => self.saw_nstat_heading = true,
                "IpExtInOctets" => self.saw_whole_nstat |= self.saw_nstat_heading,
                "Ip" | "Tcp" | "Udp" | "TcpExt"
                    if matches!(name.gap, ": " | ": -") && !after.is_empty() =>
                {
                    return self.row(name.text, after, readings);
                }
                "IPv4" | "IPv6" if after.first().is_some_and(|next| next.is_followed_by('=')) => {
                    self.in_solaris_ipv6 = name.text == "IPv6";
                }
                _ => {}
            }
            let family = if self.in_solaris_ipv6 { V6 } else { V4 };
            let of_solaris = solaris(name.text, family).filter(|_| name.is_followed_by('='));
            let count = after.first().filter(|count| count.is_numeric());
            let Some((counter, count)) = of_solaris.or_else(|| linux(name.text)).zip(count) else {
                continue;
            };
            let Some(value) = number(count.text) else { return NOT_A_COUNT };
            // An annotation may give an earlier value of its line's counter, so only the first
            // counts.
            if readings[first_of_line..].iter().all(|reading| reading.counter != counter) {
                let is_mention = at > 0 && of_solaris.is_none();
                readings.push(Reading { counter, value, section: None, is_mention });
            }
            *system = of_solaris.map_or(*system, |_| System::Solaris);
            parsed = ParsedLine::Yes;
        }
        parsed
    }

    /// A line of `/proc/net/snmp` or `/proc/net/netstat`, with either names or counts.
    fn row(
        &mut self,
        protocol: &str,
        cells: &[Token<'_>],
        readings: &mut Vec<Reading>,
    ) -> ParsedLine {
        let counts: Vec<_> = row(cells).take_while(|cell| cell.is_numeric()).collect();
        if counts.is_empty() {
            let names = row(cells).map(|cell| cell.text);
            let names = names.take_while(|name| name.starts_with(char::is_uppercase));
            self.columns = names.map(|name| format!("{protocol}{name}")).collect();
            return ParsedLine::No;
        }
        let is_named = self.columns.first().is_some_and(|name| name.starts_with(protocol));
        if counts.len() == 1 && !is_named {
            return ParsedLine::No;
        }
        if self.columns.len() != counts.len() || !is_named {
            return ParsedLine::Damaged(
                "these counts do not match a line of names before them; \
                 save the file again without wrapping or cutting its lines",
            );
        }
        for (column, count) in self.columns.iter().zip(counts) {
            if let Some((counter, value)) = linux(column).zip(number(count.text)) {
                readings.push(Reading { counter, value, section: None, is_mention: false });
            }
        }
        ParsedLine::Yes
    }

    pub fn finish(self, evidence: &mut Evidence) {
        for counter in [UdpErrors(V4), UdpOverflows(V4), TcpReceived, TcpOutOfOrder] {
            if self.saw_whole_nstat && evidence.counter(counter).is_none() {
                evidence.count(counter, 0);
            }
        }
    }
}

fn linux(name: &str) -> Option<Counter> {
    Some(match name {
        "UdpInDatagrams" => UdpReceived(V4),
        "UdpInErrors" => UdpErrors(V4),
        "UdpRcvbufErrors" => UdpOverflows(V4),
        "Udp6InDatagrams" => UdpReceived(V6),
        "Udp6InErrors" => UdpErrors(V6),
        "Udp6RcvbufErrors" => UdpOverflows(V6),
        "TcpInSegs" => TcpReceived,
        "TcpExtTCPOFOQueue" => TcpOutOfOrder,
        "TcpExtIPReversePathFilter" => ReversePathDrops,
        "IpReasmFails" => FragmentsDropped,
        _ => return None,
    })
}

fn solaris(name: &str, family: Family) -> Option<Counter> {
    Some(match name {
        "udpInDatagrams" => UdpReceived(V4),
        "udpInOverflows" => UdpOverflows(family),
        "tcpInSegs" => TcpReceived,
        "tcpInUnorderSegs" => TcpOutOfOrder,
        "ipReasmFails" => FragmentsDropped,
        _ => return None,
    })
}
