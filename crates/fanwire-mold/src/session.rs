//! The name that tells one run of a feed from another.

use std::fmt;
use std::str::FromStr;

/// A session's name: ten bytes, compared exactly as they are sent.
///
/// Text is padded on the right with spaces. The name is shown without its padding, and with
/// escapes for bytes that are not printable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Session([u8; 10]);

impl Session {
    /// The session with exactly these bytes.
    pub const fn from_bytes(bytes: [u8; 10]) -> Self {
        Self(bytes)
    }

    /// The name as it is sent.
    pub const fn as_bytes(&self) -> &[u8; 10] {
        &self.0
    }
}

/// A text that cannot name a session.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a session's name has 1 to 10 printable ASCII characters, such as `DAY0042`")]
#[non_exhaustive]
pub struct BadSessionName;

impl FromStr for Session {
    type Err = BadSessionName;

    fn from_str(name: &str) -> Result<Self, BadSessionName> {
        if name.is_empty() || !name.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            return Err(BadSessionName);
        }
        let mut bytes = [b' '; 10];
        bytes.get_mut(..name.len()).ok_or(BadSessionName)?.copy_from_slice(name.as_bytes());
        Ok(Self(bytes))
    }
}

impl fmt::Display for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let padding = self.0.iter().rev().take_while(|&&byte| matches!(byte, b' ' | 0)).count();
        self.0[..self.0.len() - padding].iter().try_for_each(|&byte| match byte {
            b' '..=b'~' => write!(f, "{}", char::from(byte)),
            _ => write!(f, "\\x{byte:02x}"),
        })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.0.escape_ascii())
    }
}
