//! Why a capture cannot be read, or cannot be read to its end.

use std::io;

/// Why not even one packet can be read.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("it is empty; check that the program that wrote it had started to capture")]
    Empty,
    #[error("it is compressed with {0}, and only gzip is read; unpack it with {0} first")]
    Compressed(&'static str),
    #[error(
        "it is text, not a pcap or pcapng capture; save the packets themselves, \
         with `tcpdump -w FILE`"
    )]
    Text,
    #[error(
        "it is not a pcap or pcapng capture (it starts with \"{0}\"); make one with \
         `tcpdump -w FILE`, or convert another format with `editcap -F pcapng`"
    )]
    Unknown(String),
    #[error("{0}; give a readable pcap or pcapng file")]
    Io(#[from] io::Error),
}

/// What ended the reading early. Every packet before it is good.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("is cut off, as when it is still being written or its writer was killed")]
    CutOff,
    #[error("is damaged ({0}); copy it again, or try `pcapfix` on it")]
    Damaged(String),
    #[error("could not be read ({0}); check the file or device")]
    Io(io::Error),
}

impl ReadError {
    pub(crate) fn damaged(what: impl Into<String>) -> Self {
        Self::Damaged(what.into())
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        // The gzip decoder reports bad input with the first two kinds.
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutOff,
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                Self::Damaged(error.to_string())
            }
            _ => Self::Io(error),
        }
    }
}
