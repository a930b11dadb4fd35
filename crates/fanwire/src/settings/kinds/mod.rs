//! The kinds of value that settings take: how each is read, bounded and printed.

pub(super) mod addresses;
pub(super) mod choices;
pub(super) mod endpoint;
pub(super) mod files;
pub(super) mod node_names;
pub(super) mod scheduling;

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use fanwire_proto::GroupRange;

use self::choices::Choices;
use super::units;

/// Errors are the reason alone; the caller adds the setting, the value and where it was found.
pub(super) trait Kind {
    type Value;

    /// The values allowed, worded to follow "it must be".
    fn accepts(&self) -> String;
    fn parse(&self, text: &str) -> Result<Self::Value, String>;
    fn show(&self, value: &Self::Value) -> Option<String>;

    fn check(&self, _value: &Self::Value) -> Result<(), String> {
        Ok(())
    }

    fn mismatch(&self) -> String {
        format!("it must be {}", self.accepts())
    }

    fn require(&self, allowed: bool) -> Result<(), String> {
        if allowed { Ok(()) } else { Err(self.mismatch()) }
    }
}

pub(super) struct Integer<T>(pub RangeInclusive<T>);

impl<T: FromStr + Display + PartialOrd> Kind for Integer<T> {
    type Value = T;

    fn accepts(&self) -> String {
        format!("a whole number from {} to {}", self.0.start(), self.0.end())
    }

    fn parse(&self, text: &str) -> Result<T, String> {
        text.parse().map_err(|_| self.mismatch())
    }

    fn show(&self, value: &T) -> Option<String> {
        Some(value.to_string())
    }

    fn check(&self, value: &T) -> Result<(), String> {
        self.require(self.0.contains(value))
    }
}

pub(super) struct Count;

impl Kind for Count {
    type Value = u64;

    fn accepts(&self) -> String {
        "a count such as 0, 1000 or 500k".into()
    }

    fn parse(&self, text: &str) -> Result<u64, String> {
        units::parse_count(text).map_err(|error| error.to_string())
    }

    fn show(&self, value: &u64) -> Option<String> {
        Some(value.to_string())
    }
}

pub(super) struct Ttl;

impl Kind for Ttl {
    type Value = u8;

    fn accepts(&self) -> String {
        Integer(1..=u8::MAX).accepts()
    }

    fn parse(&self, text: &str) -> Result<u8, String> {
        text.parse().map_err(|_| self.mismatch())
    }

    fn show(&self, value: &u8) -> Option<String> {
        Some(value.to_string())
    }

    fn check(&self, value: &u8) -> Result<(), String> {
        match value {
            0 => Err("Linux can put packets with a TTL of 0 on the wire; to stay on this host, \
                      name no interface"
                .into()),
            _ => Ok(()),
        }
    }
}

pub(super) struct SizeRange(pub RangeInclusive<usize>);

impl Kind for SizeRange {
    type Value = usize;

    fn accepts(&self) -> String {
        let least = units::format_size(*self.0.start() as u64);
        match *self.0.end() {
            usize::MAX => format!("a size of at least {least}"),
            most => format!("a size from {least} to {}", units::format_size(most as u64)),
        }
    }

    fn parse(&self, text: &str) -> Result<usize, String> {
        let bytes = units::parse_size(text).map_err(|error| error.to_string())?;
        usize::try_from(bytes).map_err(|_| "it is more than this machine can address".into())
    }

    fn show(&self, value: &usize) -> Option<String> {
        Some(units::format_size(*value as u64))
    }

    fn check(&self, value: &usize) -> Result<(), String> {
        self.require(self.0.contains(value))
    }
}

/// Keeps every deadline far from overflow.
pub(super) const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The values of `max-stall`, which a node and a topic both have.
pub(super) const MAX_STALL: Optional<TimeRange> =
    or_never(TimeRange(RangeInclusive::new(Duration::from_millis(1), YEAR)));

pub(super) struct TimeRange(pub RangeInclusive<Duration>);

impl Kind for TimeRange {
    type Value = Duration;

    fn accepts(&self) -> String {
        let [least, most] = [*self.0.start(), *self.0.end()].map(units::format_duration);
        format!("a time from {least} to {most}")
    }

    fn parse(&self, text: &str) -> Result<Duration, String> {
        units::parse_duration(text).map_err(|error| error.to_string())
    }

    fn show(&self, value: &Duration) -> Option<String> {
        Some(units::format_duration(*value))
    }

    fn check(&self, value: &Duration) -> Result<(), String> {
        self.require(self.0.contains(value))
    }
}

/// In bits a second.
pub(super) struct BitRate;

impl Kind for BitRate {
    type Value = u64;

    fn accepts(&self) -> String {
        "a rate of at least 10kbit".into()
    }

    fn parse(&self, text: &str) -> Result<u64, String> {
        units::parse_bit_rate(text).map_err(|error| error.to_string())
    }

    fn show(&self, value: &u64) -> Option<String> {
        let units = [(1_000_000_000, "Gbit"), (1_000_000, "Mbit"), (1000, "kbit")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| value.is_multiple_of(*size)).unwrap_or((1, "bit"));
        Some(format!("{}{unit}", value / size))
    }

    fn check(&self, value: &u64) -> Result<(), String> {
        self.require(*value >= 10_000)
    }
}

/// A fraction of less than the whole, written as a percentage.
pub(super) struct Percentage;

impl Kind for Percentage {
    type Value = f64;

    fn accepts(&self) -> String {
        "at least 0% and under 100%".into()
    }

    fn parse(&self, text: &str) -> Result<f64, String> {
        units::parse_percent(text).map_err(|error| error.to_string())
    }

    fn show(&self, value: &f64) -> Option<String> {
        Some(units::format_percent(*value))
    }

    fn check(&self, value: &f64) -> Result<(), String> {
        self.require((0.0..1.0).contains(value))
    }
}

pub(super) struct OneOf<T: 'static>(pub Choices<T>);

impl<T: Copy + Display> Kind for OneOf<T> {
    type Value = T;

    fn accepts(&self) -> String {
        let words: Vec<&str> = self.0.iter().map(|(word, _)| *word).collect();
        match words.as_slice() {
            [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
            _ => words.concat(),
        }
    }

    fn parse(&self, text: &str) -> Result<T, String> {
        let text = text.to_ascii_lowercase();
        let found = self.0.iter().find(|(word, _)| *word == text);
        found.map(|(_, value)| *value).ok_or_else(|| self.mismatch())
    }

    fn show(&self, value: &T) -> Option<String> {
        Some(value.to_string())
    }
}

pub(super) struct Switch;

impl Kind for Switch {
    type Value = bool;

    fn accepts(&self) -> String {
        "true or false".into()
    }

    fn parse(&self, text: &str) -> Result<bool, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "on" | "yes" | "1" => Ok(true),
            "false" | "off" | "no" | "0" => Ok(false),
            _ => Err(self.mismatch()),
        }
    }

    fn show(&self, value: &bool) -> Option<String> {
        Some(value.to_string())
    }
}

/// A value of another kind, or a word that stands for no value.
pub(super) struct Optional<K> {
    kind: K,
    word: &'static str,
    /// Whether `Settings::get` gives the word, or else `None`.
    shows_word: bool,
}

/// A value, or `auto` for a value that the node works out when it opens.
pub(super) fn or_auto<K>(kind: K) -> Optional<K> {
    Optional { kind, word: "auto", shows_word: false }
}

/// A time limit, or `never` for no limit.
pub(super) const fn or_never<K>(kind: K) -> Optional<K> {
    Optional { kind, word: "never", shows_word: true }
}

/// Any other limit, or `none`.
pub(super) fn or_none<K>(kind: K) -> Optional<K> {
    Optional { kind, word: "none", shows_word: true }
}

impl<K: Kind> Kind for Optional<K> {
    type Value = Option<K::Value>;

    fn accepts(&self) -> String {
        format!("{}, or {}", self.kind.accepts(), self.word)
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        if text.eq_ignore_ascii_case(self.word) {
            return Ok(None);
        }
        self.kind.parse(text).map(Some).map_err(|reason| format!("{reason}, or {}", self.word))
    }

    fn show(&self, value: &Self::Value) -> Option<String> {
        match value {
            Some(value) => self.kind.show(value),
            None => self.shows_word.then(|| self.word.into()),
        }
    }

    fn check(&self, value: &Self::Value) -> Result<(), String> {
        self.require(value.as_ref().is_none_or(|value| self.kind.check(value).is_ok()))
    }
}

/// Items with commas or spaces between, or `none`.
pub(super) fn parse_list(kind: &impl Kind, text: &str) -> Result<Vec<String>, String> {
    if text.eq_ignore_ascii_case("none") {
        return Ok(Vec::new());
    }
    let items = text.split([',', ' ']).filter(|item| !item.is_empty());
    let items: Vec<_> = items.map(String::from).collect();
    kind.require(!items.is_empty()).map(|()| items)
}

/// Whether the interface exists is found out when the node opens.
pub(super) struct InterfaceSpec;

impl Kind for InterfaceSpec {
    type Value = Option<String>;

    fn accepts(&self) -> String {
        "an interface's name, IP address or CIDR block, or none".into()
    }

    fn parse(&self, text: &str) -> Result<Option<String>, String> {
        Ok((!text.eq_ignore_ascii_case("none")).then(|| text.to_owned()))
    }

    fn show(&self, value: &Option<String>) -> Option<String> {
        value.clone()
    }

    fn check(&self, value: &Option<String>) -> Result<(), String> {
        self.require(value.as_ref().is_none_or(|name| !name.is_empty()))
    }
}

pub(super) struct Groups;

impl Kind for Groups {
    type Value = GroupRange;

    fn accepts(&self) -> String {
        "an IPv4 multicast block such as 239.192.1.0/24, or one address".into()
    }

    fn parse(&self, text: &str) -> Result<GroupRange, String> {
        let (base, prefix) = text.split_once('/').unwrap_or((text, "32"));
        match (base.trim().parse::<Ipv4Addr>(), prefix.trim().parse()) {
            (Ok(base), Ok(prefix @ 0..=32)) => {
                GroupRange::new(base, prefix).map_err(|error| error.to_string())
            }
            _ => Err(self.mismatch()),
        }
    }

    fn show(&self, value: &GroupRange) -> Option<String> {
        Some(value.to_string())
    }
}
