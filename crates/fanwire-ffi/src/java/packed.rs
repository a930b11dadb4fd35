//! Arguments and answers off the data path, as the Java class `Packed` reads and writes them.
//!
//! A number is 8 bytes, little-endian. Bytes, a text or a list begin with their length.

use std::fmt::Display;

use crate::error::{CallError, Result, Status};

pub struct PackedReader<'a>(&'a [u8]);

fn malformed() -> CallError {
    CallError::new(Status::Internal, "the jar does not match its native library; build both again")
}

impl<'a> PackedReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn number(&mut self) -> Result<u64> {
        let (number, rest) = self.0.split_first_chunk().ok_or_else(malformed)?;
        self.0 = rest;
        Ok(u64::from_le_bytes(*number))
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length).ok_or_else(malformed)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| malformed())
    }

    pub fn texts(&mut self) -> Result<Vec<&'a str>> {
        (0..self.number()?).map(|_| self.text()).collect()
    }
}

#[derive(Default)]
pub struct PackedWriter(Vec<u8>);

impl PackedWriter {
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn number(&mut self, number: impl Into<u64>) -> &mut Self {
        self.0.extend(number.into().to_le_bytes());
        self
    }

    pub fn data(&mut self, data: &[u8]) -> &mut Self {
        self.number(data.len() as u64).0.extend(data);
        self
    }

    pub fn text(&mut self, text: impl Display) -> &mut Self {
        self.data(text.to_string().as_bytes())
    }

    pub fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        let items: Vec<T> = items.into_iter().collect();
        self.number(items.len() as u64);
        for item in items {
            write(self, item);
        }
        self
    }

    pub fn texts(&mut self, texts: impl IntoIterator<Item = impl Display>) -> &mut Self {
        self.list(texts, Self::text)
    }
}
