//! `netstat -s` of Linux, the BSDs, macOS, AIX and Windows: phrases under a heading for each
//! protocol. The same phrase means different things under different headings.

use super::Taken;
use super::text::{Line, command, number};
use crate::evidence::Counter::{self, *};
use crate::evidence::{Evidence, Family, System};

/// A count's phrase in the singular, without what follows in brackets.
struct Phrase {
    section: &'static str,
    words: &'static str,
    counter: fn(Family) -> Counter,
    /// The system that it gives away, if any. Such a phrase is also taken without its heading.
    system: Option<System>,
}

const fn phrase(
    section: &'static str,
    words: &'static str,
    counter: fn(Family) -> Counter,
    system: Option<System>,
) -> Phrase {
    Phrase { section, words, counter, system }
}

const PHRASES: [Phrase; 17] = [
    phrase("udp", "packet received", UdpReceived, None),
    phrase("udp", "datagram received", UdpReceived, None),
    phrase("udp", "packet receive error", UdpErrors, Some(System::Linux)),
    phrase("udp", "receive buffer error", UdpOverflows, Some(System::Linux)),
    phrase("udp", "rcvbuferror", UdpOverflows, Some(System::Linux)),
    phrase("udp", "dropped due to full socket buffer", UdpOverflows, Some(System::Bsd)),
    phrase("udp", "socket buffer overflow", UdpOverflows, Some(System::Aix)),
    phrase("udp", "receive error", UdpErrors, None),
    phrase("tcp", "segment received", |_| TcpReceived, None),
    phrase("tcp", "packet received", |_| TcpReceived, None),
    phrase("tcp", "out-of-order packet", |_| TcpOutOfOrder, None),
    phrase("tcpext", "tcpofoqueue", |_| TcpOutOfOrder, Some(System::Linux)),
    phrase("tcpext", "ipreversepathfilter", |_| ReversePathDrops, Some(System::Linux)),
    phrase("ip", "fragment dropped", |_| FragmentsDropped, None),
    phrase("ip", "packet reassembles failed", |_| FragmentsDropped, None),
    phrase("ip", "packet reassemblies failed", |_| FragmentsDropped, None),
    phrase("ipv4", "reassembly failures", |_| FragmentsDropped, None),
];

const PLURALS: [&str; 7] =
    ["packets", "datagrams", "segments", "fragments", "errors", "buffers", "overflows"];

#[derive(Debug)]
struct Section {
    protocol: String,
    family: Family,
    /// A stamped line among bare ones is a log's own, whatever it says.
    stamped: bool,
}

#[derive(Debug, Default)]
pub(super) struct Reader {
    section: Option<Section>,
    /// Linux leaves out the extended counters that are zero, but so does a paste that is cut short.
    saw_whole_extension: bool,
    saw_headless_overflow: bool,
}

impl Reader {
    pub fn read(&mut self, line: &Line, evidence: &mut Evidence) -> Taken {
        let text = line.text.to_lowercase();
        if command(&text, "netstat").is_some() {
            self.section = None;
        } else if let Some((protocol, family)) = heading(&text) {
            let before = self.section.replace(Section { protocol, family, stamped: line.stamped });
            self.saw_whole_extension |=
                text == "ipext:" && before.is_some_and(|section| section.protocol == "tcpext");
            if text.starts_with("udp statistics") || text.starts_with("tcp statistics") {
                evidence.system = System::Windows;
            }
        } else if let Some((words, value)) = count_in(&text) {
            return self.count(&words, value, line.stamped, evidence);
        }
        Taken::No
    }

    fn count(&mut self, words: &str, value: u64, stamped: bool, evidence: &mut Evidence) -> Taken {
        let belongs = |phrase: &&Phrase| match &self.section {
            Some(section) => section.protocol == phrase.section && section.stamped == stamped,
            None => phrase.system.is_some(),
        };
        let Some(phrase) = PHRASES.iter().filter(belongs).find(|phrase| phrase.words == words)
        else {
            return Taken::No;
        };
        let family = self.section.as_ref().map_or(Family::V4, |section| section.family);
        if self.section.is_none()
            && phrase.system == Some(System::Bsd)
            && std::mem::replace(&mut self.saw_headless_overflow, true)
        {
            return Taken::Damaged(
                "with no heading, this count may be another protocol's, and was left out; \
                 use `netstat -s -p udp`",
            );
        }
        // Only UDP's counters are kept for each family.
        if family == Family::V4 || phrase.section == "udp" {
            evidence.count((phrase.counter)(family), value);
        }
        evidence.system = phrase.system.unwrap_or(evidence.system);
        Taken::Yes
    }

    pub fn finish(self, evidence: &mut Evidence) {
        if self.saw_whole_extension && evidence.counter(TcpOutOfOrder).is_none() {
            evidence.count(TcpOutOfOrder, 0);
        }
    }
}

/// `udp:`, `udp6:`, or Windows' `udp statistics for ipv6` and `ipv4 statistics`.
fn heading(text: &str) -> Option<(String, Family)> {
    let protocol = match text.split(' ').collect::<Vec<_>>()[..] {
        [word] => word.strip_suffix(':')?,
        [protocol, "statistics"] | [protocol, "statistics", "for", "ipv4" | "ipv6"] => protocol,
        _ => return None,
    };
    let family = if text == "udp6:" || text.ends_with("ipv6") { Family::V6 } else { Family::V4 };
    Some((if protocol == "udp6" { "udp" } else { protocol }.into(), family))
}

/// `972 packet receive errors`, `TCPOFOQueue: 400` or `Receive Errors = 20`.
fn count_in(text: &str) -> Option<(String, u64)> {
    let leading = text.split_once(' ').and_then(|(count, words)| Some((words, number(count)?)));
    let trailing = || {
        let (words, count) = text.split_once([':', '='])?;
        Some((words, number(count.trim())?))
    };
    let (words, value) = leading.or_else(trailing)?;
    let words = words.split('(').next()?.trim_end_matches(['.', ' ']).split(' ').map(|word| {
        let is_plural = PLURALS.iter().any(|plural| word.ends_with(plural));
        if is_plural { &word[..word.len() - 1] } else { word }
    });
    Some((words.collect::<Vec<_>>().join(" "), value))
}
