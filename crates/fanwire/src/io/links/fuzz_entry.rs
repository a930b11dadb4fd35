//! The fuzzer's way into the record parser of a [`Connection`].

use std::io;

use fanwire_proto::Budget;
use fanwire_sys::StreamSocket;

use super::connection::{Connection, READ_SIZE};

/// Returns a function that reads once from `stream`, and appends each whole record to a list.
pub fn fuzz_link(stream: StreamSocket) -> impl FnMut(&mut Vec<Vec<u8>>) -> io::Result<bool> {
    let mut connection = Connection::new(stream, None, &Budget::new(1 << 20));
    let mut buffer = vec![0; READ_SIZE];
    move |records| connection.receive(&mut buffer, |_, record| records.push(record.to_vec()))
}
