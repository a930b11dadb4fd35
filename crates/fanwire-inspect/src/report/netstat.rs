//! `netstat -s` of Linux, the BSDs, macOS, AIX and Windows: phrases under a heading for each
//! protocol. The same phrase means different things under different headings.

use super::readings::Reading;
use super::text::{Token, command, number};
use super::{NOT_A_COUNT, ParsedLine};
use crate::evidence::Counter::{self, *};
use crate::evidence::{Evidence, Family, System};

/// A count's phrase in the singular and in lower case.
struct Phrase {
    section: &'static str,
    words: &'static str,
    counter: fn(Family) -> Counter,
    /// The operating system that the phrase gives away, if any. Such a phrase is also taken without
    /// its heading.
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
    phrase("tcp", "out of order packet", |_| TcpOutOfOrder, None),
    phrase("tcpext", "tcpofoqueue", |_| TcpOutOfOrder, Some(System::Linux)),
    phrase("tcpext", "ipreversepathfilter", |_| ReversePathDrops, Some(System::Linux)),
    phrase("ip", "fragment dropped", |_| FragmentsDropped, None),
    phrase("ip", "packet reassembles failed", |_| FragmentsDropped, None),
    phrase("ip", "packet reassemblies failed", |_| FragmentsDropped, None),
    phrase("ipv4", "reassembly failures", |_| FragmentsDropped, None),
];

/// A phrase that is followed by these words belongs to another counter.
const CONTINUATIONS: [&str; 3] = ["after timeout", "after close", "in sequence"];

/// The headings that are known wherever they stand in a line.
const PROTOCOLS: [&str; 21] = [
    "ip", "ip6", "ipv4", "ipv6", "ipext", "icmp", "icmp6", "icmpv4", "icmpv6", "icmpmsg", "igmp",
    "tcp", "tcpext", "mptcpext", "udp", "udp6", "udplite", "udplite6", "rip6", "sctp", "ipsec",
];

#[derive(Debug)]
struct Section {
    protocol: String,
    family: Family,
    /// How many words stand before the heading, and so before each of its counts.
    margin: usize,
}

#[derive(Debug, Default)]
pub(super) struct NetstatParser {
    section: Option<Section>,
    sections_seen: usize,
    /// Whether the extended counters were seen to their end. Only then is a missing counter zero:
    /// Linux leaves out the zeros, but a paste may also be cut short.
    saw_whole_extension: bool,
    saw_headless_overflow: bool,
}

impl NetstatParser {
    pub fn read(
        &mut self,
        line: &str,
        tokens: &[Token<'_>],
        readings: &mut Vec<Reading>,
        system: &mut System,
    ) -> ParsedLine {
        let (mut parsed, mut at, sections_before) = (ParsedLine::No, 0, self.sections_seen);
        while at < tokens.len() {
            let Some(found) = self.find_count(tokens, at) else {
                self.take_heading(tokens, at, matches!(parsed, ParsedLine::Yes), system);
                at += 1;
                continue;
            };
            let Some(value) = number(found.count) else { return NOT_A_COUNT };
            let phrase = found.phrase;
            let section = self.section.as_ref().filter(|it| it.protocol == phrase.section);
            if section.is_none()
                && phrase.system == Some(System::Bsd)
                && std::mem::replace(&mut self.saw_headless_overflow, true)
            {
                return ParsedLine::Damaged(
                    "with no heading, this count may be another protocol's, and was left out; \
                     use `netstat -s -p udp`",
                );
            }
            let (family, margin) = section.map_or((Family::V4, 0), |it| (it.family, it.margin));
            let runs_on = found.end < tokens.len() && tokens[found.end - 1].gap == " ";
            // Only UDP's counters are kept for each family.
            if family == Family::V4 || phrase.section == "udp" {
                readings.push(Reading {
                    counter: (phrase.counter)(family),
                    value,
                    section: section.map(|_| self.sections_seen),
                    is_mention: found.start != margin || runs_on,
                });
            }
            (*system, parsed, at) = (phrase.system.unwrap_or(*system), ParsedLine::Yes, found.end);
        }
        let is_other = matches!(parsed, ParsedLine::No) && self.sections_seen == sections_before;
        if is_other && command(line, "netstat").is_some() {
            self.section = None;
        }
        parsed
    }

    /// `972 packet receive errors`, `TCPOFOQueue: 400` or `Receive Errors = 20`, if such a phrase
    /// begins at `at`.
    fn find_count<'a>(&self, tokens: &[Token<'a>], at: usize) -> Option<Found<'a>> {
        let belongs = |phrase: &&Phrase| match &self.section {
            Some(section) if PROTOCOLS.contains(&&*section.protocol) => {
                section.protocol == phrase.section
            }
            // No other system has Linux's phrases, so this heading is part of an annotation.
            Some(_) => phrase.system == Some(System::Linux),
            None => phrase.system.is_some(),
        };
        let (phrase, end) = (PHRASES.iter().filter(belongs))
            .find_map(|phrase| Some((phrase, end_of(phrase.words, tokens, at)?)))?;
        if CONTINUATIONS.iter().any(|words| end_of(words, tokens, end).is_some())
            && tokens[end - 1].gap == " "
        {
            return None;
        }
        let numeric = |at: usize| tokens.get(at).filter(|token| token.is_numeric());
        let (leading, sign) = (at.checked_sub(1).and_then(numeric), tokens[end - 1].gap.trim());
        let is_name = leading.is_none() || end == at + 1;
        match numeric(end) {
            Some(count) if sign == "=" || (sign == ":" && is_name) => {
                Some(Found { phrase, count: count.text, start: at, end: end + 1 })
            }
            _ => Some(Found { phrase, count: leading?.text, start: at - 1, end }),
        }
    }

    /// `udp:`, `udp6:`, or Windows' `udp statistics for ipv6` and `ipv4 statistics`.
    fn take_heading(
        &mut self,
        tokens: &[Token<'_>],
        at: usize,
        in_remark: bool,
        system: &mut System,
    ) {
        let (name, next) = (&tokens[at], tokens.get(at + 1));
        let is_title = end_of("statistics", tokens, at + 1).is_some();
        if !is_title && !name.is_followed_by(':') {
            return;
        }
        let protocol = name.text.to_ascii_lowercase();
        let is_known = PROTOCOLS.contains(&&*protocol);
        let is_aligned = at == self.section.as_ref().map_or(0, |section| section.margin);
        let is_numeric = |at: usize| tokens.get(at).is_some_and(Token::is_numeric);
        let is_for = |family| end_of(family, tokens, at + 2).is_some();
        let runs_on = next.is_some() && name.gap.trim() == ":";
        let is_heading = if is_title {
            let is_alone = tokens.len() == 2 && tokens[1].gap.is_empty();
            is_known
                && (is_for("for ipv4") || is_for("for ipv6") || protocol.contains('v') || is_alone)
        } else if is_numeric(at + 1) && is_numeric(at + 2) && is_known && runs_on {
            // This is a row of /proc/net/snmp, whose line of names passed for a heading.
            self.section = None;
            false
        } else if is_numeric(at + 1) && !name.gap.contains(['<', '#', '(']) {
            is_known
        } else if is_known {
            !in_remark && (is_aligned || !runs_on || self.section.is_none())
        } else {
            is_aligned && !runs_on
        };
        if !is_heading {
            return;
        }
        if is_title && matches!(&*protocol, "udp" | "tcp") {
            *system = System::Windows;
        }
        let family = if protocol == "udp6" || is_for("for ipv6") { Family::V6 } else { Family::V4 };
        let follows_tcpext = self.section.as_ref().is_some_and(|it| it.protocol == "tcpext");
        self.saw_whole_extension |= follows_tcpext && protocol == "ipext";
        let protocol = if protocol == "udp6" { "udp".into() } else { protocol };
        self.section = Some(Section { protocol, family, margin: at });
        self.sections_seen += 1;
    }

    pub fn finish(self, evidence: &mut Evidence) {
        if self.saw_whole_extension && evidence.counter(TcpOutOfOrder).is_none() {
            evidence.count(TcpOutOfOrder, 0);
        }
    }
}

/// A phrase with its count. It spans the tokens `start..end`.
struct Found<'a> {
    phrase: &'static Phrase,
    count: &'a str,
    start: usize,
    end: usize,
}

/// Where `words` end, if they begin at the token `at`, in any case and in the singular or plural.
fn end_of(words: &str, tokens: &[Token<'_>], at: usize) -> Option<usize> {
    words.split(' ').try_fold(at, |at, word| {
        let (stem, ending) = tokens.get(at)?.text.split_at_checked(word.len())?;
        (stem.eq_ignore_ascii_case(word) && matches!(ending, "" | "s" | "S")).then_some(at + 1)
    })
}
