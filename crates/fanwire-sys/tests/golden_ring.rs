//! Pins the layout of a ring, which processes of different releases share.

use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fanwire_sys::{Doorbell, ReaderNeeds, RingLimits, SharedReader, SharedWriter, Waker};

const CHUNK: u64 = 64 << 10;

fn file(descriptor: impl AsFd) -> File {
    descriptor.as_fd().try_clone_to_owned().unwrap().into()
}

fn words<const N: usize>(file: &File, offset: u64) -> [u64; N] {
    let mut words = [[0; 8]; N];
    file.read_exact_at(words.as_flattened_mut(), offset).unwrap();
    words.map(u64::from_ne_bytes)
}

#[test]
fn a_ring_and_a_readers_page_keep_their_words() {
    let size = 4 * CHUNK as usize;
    let mut writer =
        SharedWriter::create(size, 0, RingLimits { unpromised: size, window: size }, 7).unwrap();
    let grant = writer.add_reader(0, 7, Arc::new(Doorbell::new(Waker::new().unwrap()))).unwrap();
    let (ring, page) = (file(writer.file()), file(&grant.page));
    let mut reader = SharedReader::open(&file(&ring).into(), &grant).unwrap();
    // The directory, four slots, and a spare for each pin that there can be.
    assert_eq!(ring.metadata().unwrap().len(), (1 + 4 + 576) * CHUNK);
    assert_eq!(page.metadata().unwrap().len(), 4096);

    assert!(reader.peek().is_none() && reader.prepare_sleep());
    assert_eq!(words(&page, 0), [1, 0, 1, 0, 0], "pinned at the first place, and asleep");

    // The second record needs more room than the first chunk has left.
    for (room, record) in [(2, b"hi"), (CHUNK as usize - 136, b"yo")] {
        assert!(writer.make_room(room, ReaderNeeds { stable: 7, promised: 7, paced: 7 }));
        writer.room()[..2].copy_from_slice(record);
        writer.commit(2);
    }
    assert_eq!(words(&ring, 0), [0, 1, 1 << 16, 2 << 16 | 1], "oldest, newest, and the directory");
    for (chunk, first, record, next) in [(1, 7, b"hi", u64::MAX), (2, 8, b"yo", 0)] {
        let padded = u64::from_ne_bytes([record[0], record[1], 0, 0, 0, 0, 0, 0]);
        assert_eq!(words(&ring, chunk * CHUNK), [first]);
        assert_eq!(words(&ring, chunk * CHUNK + 64), [3, padded]);
        assert_eq!(words(&ring, chunk * CHUNK + 128), [next]);
    }

    let mut second = reader.second_cursor().unwrap();
    assert!(second.peek().is_some());
    writer.set_waiting(true);
    drop(reader);
    assert_eq!(words(&page, 0), [u64::MAX, 1, 0, 0, 1], "gone, still held, woken, and waited for");
    for _ in 0..256 {
        second.advance();
    }
    drop(second);
    assert_eq!(words(&page, 8), [u64::MAX, 0, 1], "no longer held, and busy");
}

#[test]
fn a_buffer_keeps_its_place_and_its_words() {
    let size = 4 * CHUNK as usize;
    let limits = RingLimits { unpromised: size, window: size };
    let mut writer = SharedWriter::create(size, size, limits, 7).unwrap();
    let grant = writer.add_reader(0, 7, Arc::new(Doorbell::new(Waker::new().unwrap()))).unwrap();
    let (ring, page) = (file(writer.file()), file(&grant.page));
    let mut reader = SharedReader::open(&file(&ring).into(), &grant).unwrap();
    let area = (1 + 4 + 576) * CHUNK;
    assert_eq!(ring.metadata().unwrap().len(), area + 4 * CHUNK);

    let needs = ReaderNeeds { stable: 7, promised: 7, paced: 7 };
    let places = [1, 2].map(|byte| {
        assert!(writer.make_room(1, needs));
        let place = writer.attach_buffer(&[byte; 1000], needs).unwrap();
        writer.commit(1);
        place
    });
    assert_eq!(places, [area / 8 * 64, (area + 1024) / 8 * 64 + 1], "the first word, and the slot");
    assert_eq!(words(&ring, area + 1024), [u64::from_ne_bytes([2; 8])]);
    assert_eq!(words(&ring, 4608 * 8), [8, 9, 0], "each slot's record");

    assert!(reader.peek().is_some());
    reader.advance();
    let view = reader.view(8, places[1], 1000).unwrap();
    assert_eq!(words(&page, 16 * 8), [8], "the next record");
    assert_eq!(words(&page, 32 * 8), [0, 1], "the pins");
    drop(view);
    assert_eq!(words(&page, 32 * 8), [0, 0]);
}
