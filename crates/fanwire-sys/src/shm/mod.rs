//! A ring of records in shared memory, with one writer and many readers in other processes.
//!
//! The ring is a memfd that only its creator's mapping can write. Each reader has a second, small
//! memfd, its *page*, in which it shows what it is reading and whether it sleeps. Neither file has
//! a name, so both go with the last process that holds them. A large message lies in a buffer behind
//! the records. The cursors, `page` and `buffer_pool` have the logic, and `mapping` and `buffers`
//! the memory. Of this crate's other modules, only `sync` and `process` are used.

mod buffer_pool;
mod buffers;
mod grant;
#[cfg(test)]
mod interleavings;
mod layout;
mod mapping;
mod page;
mod read_cursor;
mod reader;
mod write_cursor;
mod writer;

pub use self::buffers::{BufferMut, BufferView, SealedBuffer};
pub use self::grant::{ReaderGrant, StartPosition};
pub use self::read_cursor::Bookmark;
pub use self::reader::SharedReader;
pub use self::write_cursor::{ReaderNeeds, RingLimits};
pub use self::writer::{Doorbell, SharedWriter};
