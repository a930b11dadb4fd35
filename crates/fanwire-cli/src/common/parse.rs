//! Parsers for the values of flags that several commands have.

use fanwire::units::{UnitError, parse_bit_rate, parse_count};

/// A count of messages a second, which may end in `/s`.
pub fn parse_per_second(text: &str) -> Result<u64, UnitError> {
    parse_count(text.trim_end_matches("/s"))
}

/// A bit rate above zero, so that it can be divided by.
pub fn parse_bandwidth(text: &str) -> Result<u64, String> {
    above_zero(parse_bit_rate(text))
}

pub fn above_zero(parsed: Result<u64, UnitError>) -> Result<u64, String> {
    match parsed.map_err(|error| error.to_string())? {
        0 => Err("it must be more than 0".into()),
        value => Ok(value),
    }
}
