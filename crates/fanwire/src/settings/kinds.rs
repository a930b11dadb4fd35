//! The kinds of value that settings take: how each is read, bounded and printed.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use fanwire_proto::GroupRange;

use super::choices::Choices;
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

    fn refusal(&self) -> String {
        format!("it must be {}", self.accepts())
    }

    fn require(&self, allowed: bool) -> Result<(), String> {
        if allowed { Ok(()) } else { Err(self.refusal()) }
    }
}

pub(super) struct Whole<T>(pub RangeInclusive<T>);

impl<T: FromStr + Display + PartialOrd> Kind for Whole<T> {
    type Value = T;

    fn accepts(&self) -> String {
        format!("a whole number from {} to {}", self.0.start(), self.0.end())
    }

    fn parse(&self, text: &str) -> Result<T, String> {
        text.parse().map_err(|_| self.refusal())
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
        Whole(1..=u8::MAX).accepts()
    }

    fn parse(&self, text: &str) -> Result<u8, String> {
        text.parse().map_err(|_| self.refusal())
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

pub(super) struct Size(pub RangeInclusive<usize>);

impl Kind for Size {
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

pub(super) struct Time(pub RangeInclusive<Duration>);

impl Kind for Time {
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
pub(super) struct Share;

impl Kind for Share {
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
        found.map(|(_, value)| *value).ok_or_else(|| self.refusal())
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
            _ => Err(self.refusal()),
        }
    }

    fn show(&self, value: &bool) -> Option<String> {
        Some(value.to_string())
    }
}

/// A value, or `auto` for one that the node works out when it opens.
pub(super) struct OrAuto<K>(pub K);

impl<K: Kind> Kind for OrAuto<K> {
    type Value = Option<K::Value>;

    fn accepts(&self) -> String {
        format!("{}, or auto", self.0.accepts())
    }

    fn parse(&self, text: &str) -> Result<Self::Value, String> {
        parse_optional(&self.0, "auto", text)
    }

    fn show(&self, value: &Self::Value) -> Option<String> {
        self.0.show(value.as_ref()?)
    }

    fn check(&self, value: &Self::Value) -> Result<(), String> {
        self.require(value.as_ref().is_none_or(|value| self.0.check(value).is_ok()))
    }
}

macro_rules! limit_or {
    ($($(#[$doc:meta])* $kind:ident $word:literal;)*) => {$(
        $(#[$doc])*
        pub(super) struct $kind<K>(pub K);

        impl<K: Kind> Kind for $kind<K> {
            type Value = Option<K::Value>;

            fn accepts(&self) -> String {
                format!("{}, or {}", self.0.accepts(), $word)
            }

            fn parse(&self, text: &str) -> Result<Self::Value, String> {
                parse_optional(&self.0, $word, text)
            }

            fn show(&self, value: &Self::Value) -> Option<String> {
                value.as_ref().map_or_else(|| Some($word.into()), |value| self.0.show(value))
            }

            fn check(&self, value: &Self::Value) -> Result<(), String> {
                self.require(value.as_ref().is_none_or(|value| self.0.check(value).is_ok()))
            }
        }
    )*};
}

limit_or! {
    /// A time limit, or `never` for none.
    OrNever "never";
    /// Any other limit, or `none`.
    OrNone "none";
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

fn parse_optional<K: Kind>(kind: &K, word: &str, text: &str) -> Result<Option<K::Value>, String> {
    if text.eq_ignore_ascii_case(word) {
        return Ok(None);
    }
    kind.parse(text).map(Some).map_err(|reason| format!("{reason}, or {word}"))
}

/// Whether the interface exists is found out when the node opens.
pub(super) struct Interface;

impl Kind for Interface {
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
            _ => Err(self.refusal()),
        }
    }

    fn show(&self, value: &GroupRange) -> Option<String> {
        Some(value.to_string())
    }
}
