//! The framings, and writing a message in one.

use std::fmt;
use std::io::{self, Write};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Framing {
    // A carriage return stays in its message, so that a copy is exact.
    #[default]
    Lines,
    Len16,
    Len32,
}

impl Framing {
    /// The bytes of big-endian length before each message.
    pub(crate) fn prefix_len(self) -> usize {
        match self {
            Framing::Lines => 0,
            Framing::Len16 => 2,
            Framing::Len32 => 4,
        }
    }

    /// Writes one message. Give it a buffered writer.
    pub fn write(self, out: &mut impl Write, message: &[u8]) -> Result<(), WriteError> {
        let too_long = |_| WriteError::TooLong { size: message.len(), framing: self };
        match self {
            Framing::Lines => {}
            Framing::Len16 => {
                out.write_all(&u16::try_from(message.len()).map_err(too_long)?.to_be_bytes())?;
            }
            Framing::Len32 => {
                out.write_all(&u32::try_from(message.len()).map_err(too_long)?.to_be_bytes())?;
            }
        }
        out.write_all(message)?;
        if self == Framing::Lines {
            out.write_all(b"\n")?;
        }
        Ok(())
    }
}

impl fmt::Display for Framing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Framing::Lines => "lines",
            Framing::Len16 => "len16",
            Framing::Len32 => "len32",
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("its {size} bytes are too many for a {framing} prefix; use --framing len32")]
    TooLong { size: usize, framing: Framing },
    #[error(transparent)]
    Io(#[from] io::Error),
}
