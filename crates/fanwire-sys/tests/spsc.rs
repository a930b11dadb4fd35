//! The queue between two threads, against a model and under contention.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::thread;

use fanwire_sys::spsc_queue;
use proptest::prelude::*;

const WORD: usize = size_of::<usize>();

fn footprint(len: usize) -> usize {
    WORD + len.next_multiple_of(WORD)
}

fn record(number: usize, len: usize) -> Vec<u8> {
    (0..len).map(|i| (number * 31 + i) as u8).collect()
}

#[derive(Clone, Copy, Debug)]
enum Call {
    Reserve(usize),
    Commit,
    Peek,
    Release,
}

fn any_call() -> impl Strategy<Value = Call> {
    prop_oneof![
        (0..70_usize).prop_map(Call::Reserve),
        Just(Call::Commit),
        Just(Call::Peek),
        Just(Call::Release)
    ]
}

proptest! {
    #[test]
    fn any_order_of_calls_matches_a_queue(
        asked in 0..=256_usize,
        calls in prop::collection::vec(any_call(), 0..2000),
    ) {
        let (mut writer, mut reader) = spsc_queue(asked).unwrap();
        let (gauge, capacity) = (writer.gauge(), asked.max(64).next_power_of_two());
        prop_assert_eq!(writer.max_record(), capacity / 4);
        let mut queue = VecDeque::<Vec<u8>>::new();
        let (mut reserved, mut peeked, mut used) = (None::<Vec<u8>>, false, 0);
        for (number, call) in calls.into_iter().enumerate() {
            match call {
                Call::Reserve(len) => {
                    let room = len <= capacity / 4 && used + footprint(len) <= capacity;
                    let (bytes, earlier) = (writer.reserve(len), reserved.take());
                    prop_assert_eq!(bytes.is_some(), room);
                    if let Some(bytes) = bytes {
                        prop_assert!(earlier.iter().flatten().zip(&*bytes).all(|(a, b)| a == b));
                        bytes.copy_from_slice(reserved.insert(record(number, len)));
                    }
                }
                Call::Commit => {
                    writer.commit();
                    queue.extend(reserved.take());
                }
                Call::Peek => {
                    prop_assert_eq!(reader.peek(), queue.front().map(Vec::as_slice));
                    peeked = !queue.is_empty();
                }
                Call::Release => {
                    reader.release();
                    if std::mem::take(&mut peeked) {
                        queue.pop_front();
                    }
                }
            }
            used = queue.iter().map(|record| footprint(record.len())).sum();
            prop_assert_eq!([reader.used(), gauge.used()], [used; 2]);
            prop_assert_eq!(reader.is_empty(), queue.is_empty());
            prop_assert_eq!(reader.current(), if peeked { &queue[0][..] } else { &[] });
        }
    }
}

#[test]
fn two_threads_pass_every_record_intact() {
    const RECORDS: usize = 300_000;
    let (mut writer, mut reader) = spsc_queue(1 << 16).unwrap();
    let len_of =
        |number: usize| if number.is_multiple_of(1009) { 1 << 14 } else { number * 7 % 131 };
    let writing = thread::spawn(move || {
        for number in 0..RECORDS {
            let record = record(number, len_of(number));
            while writer.reserve(record.len()).is_none() {
                thread::yield_now();
            }
            writer.reserve(record.len()).unwrap().copy_from_slice(&record);
            writer.commit();
        }
    });
    for number in 0..RECORDS {
        while reader.is_empty() && !writing.is_finished() {
            thread::yield_now();
        }
        assert_eq!(reader.peek().unwrap(), record(number, len_of(number)));
        reader.release();
    }
    writing.join().unwrap();
    assert_eq!(reader.peek(), None);
}

#[test]
fn records_outlive_their_writer() {
    let (mut writer, mut reader) = spsc_queue(64).unwrap();
    writer.reserve(4).unwrap().copy_from_slice(b"last");
    writer.commit();
    drop(writer);
    assert_eq!(reader.peek(), Some(&b"last"[..]));
}

#[test]
fn impossible_sizes_are_refused() {
    for capacity in [usize::MAX, usize::MAX / 2, usize::MAX / 4] {
        assert_eq!(spsc_queue(capacity).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
    let (mut writer, _reader) = spsc_queue(64).unwrap();
    assert!(writer.reserve(usize::MAX).is_none());
}
