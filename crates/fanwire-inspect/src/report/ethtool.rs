//! The output of `ethtool`: plain, and with `-a`, `-c`, `-g`, `-i`, `-k` and `-S`.

use super::Taken;
use super::text::{command, number};
use crate::evidence::{Evidence, Query};

/// Each query's options, its heading, and the word by which an old refusal names it.
const QUERIES: [(Query, [&str; 2], &str, &str); 6] = [
    (Query::Coalescing, ["-c", "--show-coalesce"], "Coalesce parameters for ", "coalesce"),
    (Query::Rings, ["-g", "--show-ring"], "Ring parameters for ", "ring"),
    (Query::Pause, ["-a", "--show-pause"], "Pause parameters for ", "pause"),
    (Query::Offloads, ["-k", "--show-features"], "Features for ", "feature"),
    (Query::Statistics, ["-S", "--statistics"], "NIC statistics", "stats"),
    (Query::Link, ["", ""], "Settings for ", "settings"),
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

#[derive(Debug, Default)]
pub(super) struct Reader {
    /// Not all output names its interface; the last one named is assumed.
    interface: String,
    query: Option<Query>,
    /// Whether the query has been named, and nothing of its answer has come.
    is_unanswered: bool,
    in_maximums: bool,
}

impl Reader {
    /// Earlier files may have named the interface.
    pub fn new(evidence: &Evidence) -> Self {
        let only = evidence.cards.keys().next().filter(|_| evidence.cards.len() == 1);
        Self { interface: only.cloned().unwrap_or_default(), ..Self::default() }
    }

    pub fn read(&mut self, line: &str, evidence: &mut Evidence) -> Taken {
        if let Some(arguments) = command(line, "ethtool") {
            let arguments: Vec<_> =
                arguments.into_iter().take_while(|word| !word.contains(['|', '>'])).collect();
            if let [.., name] = arguments[..] {
                self.interface = name.into();
            }
            let asked = QUERIES.iter().find(|query| query.1.iter().any(|o| arguments.contains(o)));
            (self.query, self.is_unanswered) = (asked.map(|query| query.0), true);
            return Taken::No;
        }
        (self.heading(line, evidence))
            .or_else(|| self.refusal(line, evidence))
            .or_else(|| self.field(line, evidence))
            .into()
    }

    fn heading(&mut self, line: &str, evidence: &mut Evidence) -> Option<()> {
        let title = line.strip_suffix(':')?;
        let (query, name) = (QUERIES.iter())
            .find_map(|query| Some((query.0, title.strip_prefix(query.2)?)))
            .filter(|(_, name)| !name.contains(' '))?;
        if !name.is_empty() {
            // What came before the first name is this interface's.
            if let Some(unnamed) = evidence.cards.remove("") {
                evidence.cards.entry(name.into()).or_insert(unnamed);
            }
            self.interface = name.into();
        }
        (self.query, self.is_unanswered, self.in_maximums) = (Some(query), true, false);
        evidence.card(&self.interface).answers.entry(query).or_default();
        Some(())
    }

    fn refusal(&mut self, line: &str, evidence: &mut Evidence) -> Option<()> {
        let (subject, reason) = line.split_once(": ").unwrap_or((line, "no statistics"));
        let query = if subject == "netlink error" {
            self.query.filter(|_| self.is_unanswered).unwrap_or(Query::Unnamed)
        } else if subject.starts_with("Cannot get device ") || line == "no stats available" {
            QUERIES.iter().find(|query| subject.split(' ').any(|word| word == query.3))?.0
        } else {
            return None;
        };
        evidence.card(&self.interface).refusals.insert(query, reason.into());
        Some(())
    }

    fn field(&mut self, line: &str, evidence: &mut Evidence) -> Option<()> {
        let (name, text) = line.split_once(':')?;
        let words: Vec<_> = text.split_whitespace().collect();
        let mut name = name.to_lowercase().replace(' ', "-");
        self.query = betrayed_by(&name).or(self.query);
        match (name.as_str(), &words[..]) {
            ("pre-set-maximums", []) => self.in_maximums = true,
            ("current-hardware-settings", []) => self.in_maximums = false,
            ("driver", [driver]) => {
                evidence.card(&self.interface).driver = Some((*driver).into());
                return Some(());
            }
            _ if !FIELDS.iter().any(|start| name.starts_with(start)) => return None,
            _ => {}
        }
        let (query, value) = (self.query?, value(words.first()?));
        let mut fields = Vec::new();
        if let ("adaptive-rx", [_, "TX:", tx]) = (name.as_str(), &words[..]) {
            fields.extend(self::value(tx).map(|tx| ("adaptive-tx".into(), tx)));
        } else if self.in_maximums && query == Query::Rings {
            name += "-max";
        } else if words.contains(&"[fixed]") {
            fields.push((format!("{name}-is-fixed"), 1));
        }
        let value = value?;
        self.is_unanswered = false;
        let card = evidence.card(&self.interface);
        let answer = card.answers.entry(query).or_default();
        let bare = name.trim_start_matches("port.").trim_end_matches(".nic");
        match query {
            Query::Statistics if DROPS.contains(&bare) => {
                card.drops.entry(name).or_default().record(value);
            }
            Query::Statistics if PAUSES.contains(&bare) => {
                card.pauses_received.get_or_insert_default().record(value);
            }
            Query::Statistics => {}
            _ => answer.extend(fields.into_iter().chain([(name, value)])),
        }
        Some(())
    }
}

/// The query of an excerpt that has lost its heading.
fn betrayed_by(field: &str) -> Option<Query> {
    match field {
        "adaptive-rx" | "rx-usecs" => Some(Query::Coalescing),
        "pre-set-maximums" => Some(Query::Rings),
        "autonegotiate" => Some(Query::Pause),
        _ => (DROPS.contains(&field) || PAUSES.contains(&field)).then_some(Query::Statistics),
    }
}

/// `None` for `n/a`, which is not 0.
fn value(word: &str) -> Option<u64> {
    match word {
        "on" | "yes" | "Full" => Some(1),
        "off" | "no" | "Half" => Some(0),
        _ => number(word.trim_end_matches("Mb/s")),
    }
}
