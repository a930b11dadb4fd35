//! Standard output for commands that write a line at a time, of bytes or of JSON.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

use super::stderr::plain;
use super::stdio::BlockingFile;
use crate::common::outcome::Failure;

pub struct Lines {
    out: BufWriter<BlockingFile>,
    is_terminal: bool,
    is_closed: bool,
}

impl Lines {
    pub fn open() -> Result<Self, Failure> {
        let stream = BlockingFile::stdout().map_err(BlockingFile::write_failure)?;
        let is_terminal = stream.0.is_terminal();
        Ok(Self { out: BufWriter::new(stream), is_terminal, is_closed: false })
    }

    /// Writes the cells with tabs between them: exactly, unless a terminal would act on them.
    pub fn cells(&mut self, cells: &[&[u8]]) -> Result<(), Failure> {
        let written = if self.is_terminal {
            let line = cells.join(&b'\t');
            let show = |row: &str| row.split('\t').map(plain).collect::<Vec<_>>().join("\t");
            let rows: Vec<_> = String::from_utf8_lossy(&line).split('\n').map(show).collect();
            writeln!(self.out, "{}", rows.join("\n"))
        } else {
            // A cell may be a large reply, which there may be no memory to copy.
            let parts = cells.iter().flat_map(|cell| [b"\t", *cell]).skip(1);
            parts.chain([&b"\n"[..]]).try_for_each(|part| self.out.write_all(part))
        };
        self.check(written)
    }

    pub fn json(&mut self, object: &Value) -> Result<(), Failure> {
        self.cells(&[object.to_string().as_bytes()])
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        let flushed = self.out.flush();
        self.check(flushed)
    }

    /// Whether a write has found that the reader has gone, as `head` does.
    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    /// The same, but asks the system too.
    pub fn has_no_reader(&self) -> bool {
        self.is_closed || self.out.get_ref().has_hung_up()
    }

    fn check(&mut self, result: io::Result<()>) -> Result<(), Failure> {
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => self.is_closed = true,
            result => result.map_err(BlockingFile::write_failure)?,
        }
        Ok(())
    }
}

/// Adds each field as text, or as `NAME_base64` if it is not UTF-8.
pub fn with_bytes(mut object: Value, fields: &[(&str, &[u8])]) -> Value {
    for &(name, bytes) in fields {
        match str::from_utf8(bytes) {
            Ok(text) => object[name] = text.into(),
            Err(_) => object[format!("{name}_base64")] = BASE64.encode(bytes).into(),
        }
    }
    object
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bytes_that_are_not_text_are_given_in_base64() {
        let object = with_bytes(json!({}), &[("key", b"a"), ("value", b"\xff")]);
        assert_eq!(object, json!({"key": "a", "value_base64": "/w=="}));
    }
}
