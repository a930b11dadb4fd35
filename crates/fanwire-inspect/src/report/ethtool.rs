//! The output of `ethtool`: plain, and with `-a`, `-c`, `-g`, `-i`, `-k` and `-S`.

use super::ParsedLine;
use super::text::{Token, command, number, tokens};
use crate::evidence::{EthtoolQuery, Evidence};

/// Each query's options, its heading, and the word by which an old refusal names it.
const QUERIES: [(EthtoolQuery, [&str; 2], &str, &str); 6] = [
    (EthtoolQuery::Coalescing, ["-c", "--show-coalesce"], "Coalesce parameters for ", "coalesce"),
    (EthtoolQuery::Rings, ["-g", "--show-ring"], "Ring parameters for ", "ring"),
    (EthtoolQuery::Pause, ["-a", "--show-pause"], "Pause parameters for ", "pause"),
    (EthtoolQuery::Offloads, ["-k", "--show-features"], "Features for ", "feature"),
    (EthtoolQuery::Statistics, ["-S", "--statistics"], "NIC statistics", "stats"),
    (EthtoolQuery::Link, ["", ""], "Settings for ", "settings"),
];

/// What the common drivers call a frame that arrived and was not passed on.
const DROPS: [&str; 12] = [
    "rx_crc_errors",
    "rx_discards",
    "rx_discards_phy",
    "rx_dropped",
    "rx_drops",
    "rx_fifo_errors",
    "rx_missed",
    "rx_missed_errors",
    "rx_no_buffer_count",
    "rx_no_dma_resources",
    "rx_out_of_buffer",
    "rx_over_errors",
];

const PAUSES: [&str; 5] =
    ["link_xoff_rx", "rx_flow_control_xoff", "rx_pause", "rx_pause_ctrl_phy", "rx_xoff_pause_rcvd"];

/// How the fields that matter begin. An answer has no end mark, and other output may follow it.
const FIELDS: [&str; 11] = [
    "rx", "tx", "adaptive", "autoneg", "speed", "duplex", "link", "scatter", "generic", "large",
    "port.",
];

/// The fields whose names have several words.
const LONG_FIELDS: [&str; 6] = [
    "adaptive-rx",
    "current-hardware-settings",
    "link-detected",
    "pre-set-maximums",
    "rx-negotiated",
    "tx-negotiated",
];

#[derive(Debug, Default)]
pub(super) struct EthtoolParser {
    /// The last interface that was named, since not all output names its own.
    interface: String,
    query: Option<EthtoolQuery>,
    /// Whether the query has been named, and nothing of its answer has come.
    is_unanswered: bool,
    in_maximums: bool,
}

impl EthtoolParser {
    /// Starts a file. An earlier file may have named the interface.
    pub fn new(evidence: &Evidence) -> Self {
        let only = evidence.cards.keys().next().filter(|_| evidence.cards.len() == 1);
        Self { interface: only.cloned().unwrap_or_default(), ..Self::default() }
    }

    pub fn read(&mut self, line: &str, evidence: &mut Evidence) -> ParsedLine {
        let tokens = tokens(line, ".-");
        let mut names = (0..tokens.len()).filter(|at| tokens[*at].is_followed_by(':'));
        let parsed = (self.heading(line, evidence))
            .or_else(|| self.error(line, evidence))
            .or_else(|| names.find_map(|at| self.field(&tokens, at, evidence)));
        if parsed.is_none() {
            self.command(line);
        }
        parsed.into()
    }

    fn command(&mut self, line: &str) {
        let Some(words) = command(line, "ethtool") else { return };
        let is_argument = |word: &&str| word.starts_with(|c: char| c.is_alphanumeric() || c == '-');
        let arguments: Vec<_> = words.into_iter().take_while(is_argument).collect();
        // A line with neither an option nor just one name is a sentence about ethtool.
        if arguments.len() > 1 && !arguments.iter().any(|word| word.starts_with('-')) {
            return;
        }
        if let Some(name) = arguments.iter().find(|word| !word.starts_with('-')) {
            self.interface = name.split(['|', '>', ';']).next().unwrap_or_default().into();
        }
        let asked = QUERIES.iter().find(|query| query.1.iter().any(|o| arguments.contains(o)));
        (self.query, self.is_unanswered) = (asked.map(|query| query.0), true);
    }

    fn heading(&mut self, line: &str, evidence: &mut Evidence) -> Option<()> {
        let (query, name) = (QUERIES.iter())
            .find_map(|query| Some((query.0, line.split_once(query.2)?.1.split_once(':')?.0)))
            .filter(|(_, name)| !name.contains(' '))?;
        if !name.is_empty() {
            // The output before the first name belongs to this interface.
            if let Some(unnamed) = evidence.cards.remove("") {
                evidence.cards.entry(name.into()).or_insert(unnamed);
            }
            self.interface = name.into();
        }
        (self.query, self.is_unanswered, self.in_maximums) = (Some(query), true, false);
        evidence.card(&self.interface).answers.entry(query).or_default();
        Some(())
    }

    fn error(&mut self, line: &str, evidence: &mut Evidence) -> Option<()> {
        let (query, reason) = if let Some((_, reason)) = line.split_once("netlink error: ") {
            (self.query.filter(|_| self.is_unanswered).unwrap_or(EthtoolQuery::Unnamed), reason)
        } else if line.contains("no stats available") {
            (EthtoolQuery::Statistics, "no statistics")
        } else {
            let (checked, reason) = line.split_once("Cannot get device ")?.1.split_once(": ")?;
            (QUERIES.iter().find(|query| checked.split(' ').any(|word| word == query.3))?.0, reason)
        };
        evidence.card(&self.interface).errors.insert(query, reason.into());
        Some(())
    }

    /// Takes the field whose name ends at the token `at`, if there is one.
    fn field(&mut self, tokens: &[Token<'_>], at: usize, evidence: &mut Evidence) -> Option<()> {
        let mut name = field_name(&tokens[..=at])?;
        let words = &tokens[at + 1..];
        self.query = query_implied_by(&name).or(self.query);
        match name.as_str() {
            "pre-set-maximums" | "current-hardware-settings" => {
                self.in_maximums = name == "pre-set-maximums";
                return None;
            }
            "driver" => {
                let driver = words.first().filter(|it| words.len() == 1 || it.gap != " ")?;
                evidence.card(&self.interface).driver = Some(driver.text.into());
                return Some(());
            }
            _ => {}
        }
        let (query, first) = (self.query?, words.first()?);
        let value = value(first.text);
        let mut fields = Vec::new();
        if let ("adaptive-rx", [_, Token { text: "TX", .. }, tx, ..]) = (name.as_str(), words) {
            fields.extend(self::value(tx.text).map(|tx| ("adaptive-tx".into(), tx)));
        } else if self.in_maximums && query == EthtoolQuery::Rings {
            name += "-max";
        } else if words.get(1).is_some_and(|word| word.text == "fixed" && first.gap == " [") {
            fields.push((format!("{name}-is-fixed"), 1));
        }
        let value = value?;
        self.is_unanswered = false;
        let card = evidence.card(&self.interface);
        let answer = card.answers.entry(query).or_default();
        let bare = name.trim_start_matches("port.").trim_end_matches(".nic");
        match query {
            EthtoolQuery::Statistics if DROPS.contains(&bare) => {
                card.drops.entry(name).or_default().record(value);
            }
            EthtoolQuery::Statistics if PAUSES.contains(&bare) => {
                card.pauses_received.get_or_insert_default().record(value);
            }
            EthtoolQuery::Statistics => {}
            _ => answer.extend(fields.into_iter().chain([(name, value)])),
        }
        Some(())
    }
}

/// The name that ends with the last of `tokens`, if it names a field that matters.
fn field_name(tokens: &[Token<'_>]) -> Option<String> {
    let last = |count: usize| {
        let words = tokens[tokens.len().checked_sub(count)?..].iter().map(|token| token.text);
        Some(words.collect::<Vec<_>>().join("-").to_lowercase())
    };
    if let [.., queue, _] = tokens
        && is_queue_number(queue)
    {
        return None;
    }
    let long = [3, 2].into_iter().filter_map(last).find(|name| LONG_FIELDS.contains(&&**name));
    let is_field = |name: &String| name == "driver" || FIELDS.iter().any(|it| name.starts_with(it));
    long.or_else(|| last(1).filter(is_field))
}

/// Some drivers repeat a counter for each queue, as `[0]: rx_discards` or `Queue 0 rx_dropped`.
/// A logger's `agent[42]:` is no such number.
fn is_queue_number(token: &Token<'_>) -> bool {
    let in_brackets = token.before.strip_suffix('[').filter(|_| token.gap == "]: ");
    token.text.parse::<u16>().is_ok()
        && (in_brackets.is_some_and(|before| !before.ends_with(char::is_alphanumeric))
            || ["Queue ", "queue ", "VF "].iter().any(|word| token.before.ends_with(word)))
}

/// The query of an excerpt that has lost its heading.
fn query_implied_by(field: &str) -> Option<EthtoolQuery> {
    match field {
        "adaptive-rx" | "rx-usecs" => Some(EthtoolQuery::Coalescing),
        "pre-set-maximums" => Some(EthtoolQuery::Rings),
        "autonegotiate" => Some(EthtoolQuery::Pause),
        _ => {
            (DROPS.contains(&field) || PAUSES.contains(&field)).then_some(EthtoolQuery::Statistics)
        }
    }
}

/// A field's value. `None` for `n/a`, which does not mean 0.
fn value(word: &str) -> Option<u64> {
    match word {
        "on" | "yes" | "Full" => Some(1),
        "off" | "no" | "Half" => Some(0),
        _ => number(word.trim_end_matches("Mb")),
    }
}
