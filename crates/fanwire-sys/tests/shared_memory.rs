use std::os::fd::{AsFd, OwnedFd};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use fanwire_sys::{
    Doorbell, Listener, PassedFds, PollSet, ReaderNeeds, RingLimits, SharedReader, SharedWriter,
    StreamSocket, Waker,
};

const UNPACED: ReaderNeeds = ReaderNeeds { stable: 0, promised: u64::MAX, paced: u64::MAX };
const LIMITS: RingLimits = RingLimits { unpromised: 512 * KIB, window: 256 * KIB };
const KIB: usize = 1024;

fn ring() -> SharedWriter {
    SharedWriter::create(512 * KIB, 0, LIMITS, 0).unwrap()
}

fn file_of(writer: &SharedWriter) -> OwnedFd {
    writer.file().try_clone_to_owned().unwrap()
}

fn reader(writer: &mut SharedWriter, first: u64) -> (SharedReader, Waker) {
    let waker = Waker::new().unwrap();
    let doorbell = Doorbell::new(waker.as_fd().try_clone_to_owned().unwrap().into());
    let grant = writer.add_reader(0, first, Arc::new(doorbell)).unwrap();
    (SharedReader::open(&file_of(writer), &grant).unwrap(), waker)
}

fn length_of(number: u64) -> usize {
    (number as usize * 7919) % 9000
}

fn write(writer: &mut SharedWriter, number: u64, needs: ReaderNeeds) -> bool {
    let len = length_of(number);
    let has_room = writer.make_room(len.max(1), needs);
    if has_room {
        writer.room()[..len].fill(number as u8);
        writer.commit(len);
    }
    has_room
}

fn read(reader: &mut SharedReader) -> Option<u64> {
    let (number, bytes) = reader.peek()?;
    assert_eq!(bytes.len(), length_of(number));
    assert!(bytes.iter().all(|byte| *byte == number as u8), "record {number} is torn");
    reader.advance();
    Some(number)
}

#[test]
fn promised_records_stop_the_writer_and_all_arrive() {
    let mut writer = ring();
    let (mut reader, _) = reader(&mut writer, 0);
    let (mut written, mut taken) = (0, 0);
    while written < 5000 {
        let before = written;
        while write(
            &mut writer,
            written,
            ReaderNeeds { stable: taken, promised: taken, paced: taken },
        ) {
            written += 1;
        }
        assert!((1..100).contains(&(written - before)));
        assert!(std::iter::from_fn(|| read(&mut reader)).eq(taken..written));
        taken = written;
    }
}

#[test]
fn an_overrun_shows_as_record_numbers_pass_16_31_and_32_bits() {
    for edge in [1 << 16, 1 << 31, 1 << 32] {
        let first = edge - 500;
        let mut writer = SharedWriter::create(512 * KIB, 0, LIMITS, first).unwrap();
        let (mut reader, _) = reader(&mut writer, first);
        (first..edge + 20).for_each(|number| assert!(write(&mut writer, number, UNPACED)));
        let seen: Vec<_> = std::iter::from_fn(|| read(&mut reader)).collect();
        assert!((first + 1..edge).contains(&seen[0]));
        assert!(seen.iter().copied().eq(seen[0]..edge + 20));
    }
}

#[test]
fn a_record_in_hand_outlasts_many_laps_and_the_next_shows_the_jump() {
    let mut writer = ring();
    let (mut reader, _) = reader(&mut writer, 1);
    (0..2).for_each(|number| assert!(write(&mut writer, number, UNPACED)));
    let (_, held) = reader.peek().unwrap();
    (2..2000).for_each(|number| assert!(write(&mut writer, number, UNPACED)));
    assert_eq!(held, vec![1; length_of(1)]);
    let seen: Vec<_> = std::iter::from_fn(|| read(&mut reader)).collect();
    assert_eq!((seen[0], seen[seen.len() - 1]), (1, 1999));
    assert_eq!(seen.windows(2).filter(|pair| pair[1] != pair[0] + 1).count(), 1);
}

#[test]
fn readers_that_race_the_writer_never_see_a_torn_record() {
    const LAST: u64 = 50_000;
    let mut writer = ring();
    std::thread::scope(|scope| {
        for _ in 0..2 {
            let (mut reader, waker) = reader(&mut writer, 0);
            scope.spawn(move || {
                let (mut polled, mut next) = (PollSet::new(), 0);
                polled.push(waker.as_fd());
                while next <= LAST {
                    if let Some(number) = read(&mut reader) {
                        assert!(number >= next);
                        next = number + 1;
                    } else if reader.prepare_sleep() {
                        assert_eq!(polled.wait(Some(Duration::from_secs(60))).unwrap(), 1);
                        waker.clear();
                    }
                }
            });
        }
        (0..=LAST).for_each(|number| assert!(write(&mut writer, number, UNPACED)));
    });
}

#[test]
fn a_reader_can_neither_write_nor_resize_the_ring() {
    let writer = ring();
    let file = std::fs::File::from(file_of(&writer));
    assert!(memmap2::MmapOptions::new().map_raw(&file).is_err());
    assert!(rustix::io::pwrite(&file, b"x", 0).is_err());
    assert!(file.set_len(0).is_err() && file.set_len(1 << 30).is_err());
}

#[test]
fn a_record_whose_number_could_overflow_a_sum_is_not_read() {
    for (first, is_read) in [(1 << 61, true), ((1 << 62) - 1, false), (u64::MAX - 10, false)] {
        let mut writer = SharedWriter::create(512 * KIB, 0, LIMITS, first).unwrap();
        let (mut reader, _waker) = reader(&mut writer, first);
        assert!(writer.make_room(8, UNPACED));
        writer.commit(8);
        assert_eq!(reader.peek().map(|(number, _)| number), is_read.then_some(first));
        assert!(is_read || reader.prepare_sleep(), "it would spin");
    }
}

#[test]
fn memory_that_could_shrink_is_refused() {
    let mut writer = ring();
    let grant = writer.add_reader(0, 0, Arc::new(Doorbell::new(Waker::new().unwrap()))).unwrap();
    let flags = rustix::fs::MemfdFlags::ALLOW_SEALING;
    let unsealed = rustix::fs::memfd_create("unsealed", flags).unwrap();
    let size = rustix::fs::fstat(writer.file()).unwrap().st_size;
    rustix::fs::ftruncate(&unsealed, size as u64).unwrap();
    let error = SharedReader::open(&unsealed, &grant).unwrap_err();
    assert!(error.to_string().contains("not sealed"), "{error}");
}

#[test]
fn descriptors_arrive_no_later_than_the_bytes_that_were_sent_with_them() {
    let name = format!("fanwire-test/{}", fanwire_sys::random_u64().unwrap());
    assert_eq!(
        StreamSocket::local(&name).unwrap_err().kind(),
        std::io::ErrorKind::ConnectionRefused
    );
    let listener = Listener::local(&name).unwrap();
    let (near, far) = (StreamSocket::local(&name).unwrap(), listener.accept().unwrap().unwrap());
    assert!(near.is_same_user() && far.is_same_user());

    let writer = ring();
    let (mut passed, mut sent) = ((0..40).map(|_| file_of(&writer)).collect(), 0);
    while sent < 100 {
        sent += near.send(&[0; 100][sent..], &mut passed).unwrap();
    }
    let (mut arrived, mut received) = (PassedFds::default(), 0);
    while received < 3 {
        received += far.receive(&mut [0], &mut arrived).unwrap();
    }
    assert_eq!((passed.len(), arrived.count()), (0, 40));
}

#[test]
fn the_buffers_that_a_process_views_are_freed_when_it_exits() {
    let mut process = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut writer = SharedWriter::create(512 * KIB, 512 * KIB, LIMITS, 0).unwrap();
    let doorbell = Doorbell::new(Waker::new().unwrap()).of_process(process.id());
    let grant = writer.add_reader(0, 0, Arc::new(doorbell)).unwrap();
    let reader = SharedReader::open(&file_of(&writer), &grant).unwrap();
    let _views = [0, 1].map(|record| {
        assert!(writer.make_room(1, UNPACED));
        let place = writer.attach_buffer(&vec![1; 256 * KIB], UNPACED).unwrap();
        writer.commit(1);
        reader.view(record, place, 256 * KIB).unwrap()
    });
    drop(reader);
    assert!(writer.lend_buffer(KIB, UNPACED).is_none());
    process.wait().unwrap();
    assert!(writer.lend_buffer(256 * KIB, UNPACED).is_some());
}
