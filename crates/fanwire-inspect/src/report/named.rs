//! Counters that go by their SNMP names: `nstat`, `/proc/net/{snmp,snmp6,netstat}`, and Solaris.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::Taken;
use super::text::{number, pattern};
use crate::evidence::Counter::{self, *};
use crate::evidence::Family::{self, V4, V6};
use crate::evidence::{Evidence, System};

/// Solaris puts two on a line, and a long name or number touches the sign.
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\w+) ?= ?(\d+)"));

#[derive(Debug, Default)]
pub(super) struct Reader {
    /// The last line of column names, with its protocol first.
    columns: Vec<String>,
    in_solaris_ipv6: bool,
    /// `nstat` leaves out the counters that are zero, but so does a `grep` of it.
    saw_nstat_heading: bool,
    saw_whole_nstat: bool,
}

impl Reader {
    pub fn read(&mut self, line: &str, evidence: &mut Evidence) -> Taken {
        let words: Vec<_> = line.split(' ').collect();
        match words[..] {
            ["#kernel"] => self.saw_nstat_heading = true,
            ["IpExtInOctets", ..] => self.saw_whole_nstat |= self.saw_nstat_heading,
            ["Ip:" | "Tcp:" | "Udp:" | "TcpExt:", _, ..] => return self.row(&words, evidence),
            _ if line.contains('=') => return self.solaris(line, evidence),
            [name, value] | [name, value, _] => {
                return linux(name).zip(number(value)).map(|(c, n)| evidence.count(c, n)).into();
            }
            _ => {}
        }
        Taken::No
    }

    fn row(&mut self, words: &[&str], evidence: &mut Evidence) -> Taken {
        if !words[1..].iter().all(|word| word.parse::<i128>().is_ok()) {
            self.columns = words.iter().map(ToString::to_string).collect();
            return Taken::No;
        }
        if self.columns.len() != words.len() || self.columns[0] != words[0] {
            return Taken::Damaged(
                "these counts do not match a line of names before them; \
                 save the file again without wrapping or cutting its lines",
            );
        }
        let protocol = words[0].trim_end_matches(':');
        for (column, value) in self.columns.iter().zip(words) {
            if let Some((counter, value)) = linux(&format!("{protocol}{column}")).zip(number(value))
            {
                evidence.count(counter, value);
            }
        }
        Taken::Yes
    }

    fn solaris(&mut self, line: &str, evidence: &mut Evidence) -> Taken {
        let first_word = line.split(' ').next().unwrap_or_default();
        if first_word.starts_with(char::is_uppercase) {
            self.in_solaris_ipv6 = first_word == "IPv6";
        }
        let family = if self.in_solaris_ipv6 { V6 } else { V4 };
        let mut taken = Taken::No;
        for pair in ASSIGNMENT.captures_iter(line) {
            if let Some((counter, value)) = solaris(&pair[1], family).zip(number(&pair[2])) {
                evidence.count(counter, value);
                (evidence.system, taken) = (System::Solaris, Taken::Yes);
            }
        }
        taken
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
