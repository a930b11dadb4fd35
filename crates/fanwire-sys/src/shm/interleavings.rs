//! Runs the cursors and the pool of buffers under loom, which tries every order of two threads' steps.

use loom::sync::Arc;
use loom::sync::atomic::{AtomicU64, Ordering, fence};
use loom::thread;

use super::buffer_pool::{BufferPool, PoolLimits, SlotLayout};
use super::layout::{RingLayout, SharedWords};
use super::page::{PAGE_WORDS, Pin, request_wake, take_wake_request};
use super::read_cursor::ReadCursor;
use super::write_cursor::{ReaderNeeds, RingLimits, WriteCursor};

/// Each chunk holds one record of two words.
const LAYOUT: RingLayout = RingLayout { slots: 2, spares: 2, chunk_words: 5, line_words: 1 };
const UNPACED: ReaderNeeds = ReaderNeeds { stable: 0, promised: u64::MAX, paced: u64::MAX };

/// With `FENCED` off, the fences do nothing, to show that these checks can fail.
struct Model<const FENCED: bool>(Vec<AtomicU64>);

impl<const FENCED: bool> SharedWords for Model<FENCED> {
    fn load(&self, index: usize) -> u64 {
        self.0[index].load(Ordering::Acquire)
    }

    fn store(&self, index: usize, value: u64) {
        self.0[index].store(value, Ordering::Release);
    }

    fn swap(&self, index: usize, value: u64) -> u64 {
        self.0[index].swap(value, Ordering::AcqRel)
    }

    fn add(&self, index: usize, value: u64) {
        self.0[index].fetch_add(value, Ordering::AcqRel);
    }

    fn fence() {
        if FENCED {
            fence(Ordering::SeqCst);
        }
    }
}

struct ModelRing<const FENCED: bool> {
    ring: Model<FENCED>,
    page: Model<FENCED>,
}

impl<const FENCED: bool> ModelRing<FENCED> {
    fn new() -> (Arc<Self>, WriteCursor) {
        let zeros = |words| Model((0..words).map(|_| AtomicU64::new(0)).collect());
        let shared = Self { ring: zeros(LAYOUT.words()), page: zeros(PAGE_WORDS) };
        let writer = WriteCursor::new(
            LAYOUT,
            RingLimits { unpromised: LAYOUT.slots, window: 2 },
            0,
            &shared.ring,
        );
        (Arc::new(shared), writer)
    }

    /// Fills the record with its number. Payload is relaxed, as plain bytes would be.
    fn write(&self, writer: &mut WriteCursor, number: u64, needs: ReaderNeeds) -> bool {
        let is_pinned = |at| [Pin::First, Pin::Second].iter().any(|it| it.holds(&self.page, at));
        if writer.room().len() < 2 && !writer.rotate(needs, &self.ring, is_pinned, |_| true) {
            return false;
        }
        writer.room().for_each(|word| self.ring.0[word].store(100 + number, Ordering::Relaxed));
        writer.commit(16, &self.ring);
        true
    }

    fn read(&self, reader: &mut ReadCursor) -> Option<u64> {
        let record = reader.peek(&self.ring, &self.page)?;
        for word in record.words {
            assert_eq!(
                self.ring.0[word].load(Ordering::Relaxed),
                100 + record.number,
                "overwritten"
            );
        }
        reader.advance();
        Some(record.number)
    }
}

fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(2);
    builder.check(scenario);
}

fn lap_a_reader<const FENCED: bool>() {
    explore(|| {
        let (shared, mut writer) = ModelRing::<FENCED>::new();
        (0..2).for_each(|number| assert!(shared.write(&mut writer, number, UNPACED)));
        let thread = thread::spawn({
            let shared = shared.clone();
            move || {
                let mut reader = ReadCursor::new(LAYOUT, 0, 0);
                let seen: Vec<_> = (0..2).filter_map(|_| shared.read(&mut reader)).collect();
                (reader, seen)
            }
        });
        (2..4).for_each(|number| assert!(shared.write(&mut writer, number, UNPACED)));
        let (mut reader, mut seen) = thread.join().unwrap();
        seen.extend(std::iter::from_fn(|| shared.read(&mut reader)));
        assert!(
            seen.is_sorted_by(|a, b| a < b) && seen.last() == Some(&3),
            "overwritten: {seen:?}"
        );
    });
}

fn race_a_sleeper<const FENCED: bool>() {
    explore(|| {
        let (shared, mut writer) = ModelRing::<FENCED>::new();
        let mut reader = ReadCursor::new(LAYOUT, 0, 0);
        assert!(shared.write(&mut writer, 0, UNPACED));
        assert_eq!(shared.read(&mut reader), Some(0));
        let thread = thread::spawn({
            let shared = shared.clone();
            move || !request_wake(&shared.page) && reader.is_caught_up(&shared.ring, &shared.page)
        });
        assert!(shared.write(&mut writer, 1, UNPACED));
        let woken = take_wake_request(&shared.page, &mut false);
        assert!(woken || !thread.join().unwrap(), "slept through a record");
    });
}

/// The application reads a record through the second cursor, while its node goes on with the first.
fn hand_a_ring_back<const FENCED: bool>() {
    explore(|| {
        let (shared, mut writer) = ModelRing::<FENCED>::new();
        (0..2).for_each(|number| assert!(shared.write(&mut writer, number, UNPACED)));
        let thread = thread::spawn({
            let shared = shared.clone();
            move || {
                let (ring, page) = (&shared.ring, &shared.page);
                let mut first = ReadCursor::new(LAYOUT, 0, 0);
                let mut second = first.second();
                let Some(held) = second.peek(ring, page) else { return };
                second.advance();
                first.seek(second.bookmark(), ring, page);
                assert!(shared.read(&mut first).is_none_or(|number| number > held.number));
                let word = ring.0[held.words.start].load(Ordering::Relaxed);
                assert_eq!(word, 100 + held.number, "overwritten");
            }
        });
        (2..4).for_each(|number| assert!(shared.write(&mut writer, number, UNPACED)));
        thread.join().unwrap();
    });
}

#[test]
fn a_record_that_an_application_holds_outlasts_its_nodes_cursor() {
    hand_a_ring_back::<true>();
}

#[test]
#[should_panic(expected = "overwritten")]
fn without_the_fences_a_record_is_overwritten_under_its_application() {
    hand_a_ring_back::<false>();
}

/// The area has room for two buffers of one word, and nothing is promised to the reader.
fn reuse_a_buffer<const FENCED: bool>() {
    const SLOTS: SlotLayout = SlotLayout { owners: 0, pins: 0 };
    explore(|| {
        let zeros = |words| Model::<FENCED>((0..words).map(|_| AtomicU64::new(0)).collect());
        let shared = Arc::new(ModelRing { ring: zeros(17), page: zeros(2) });
        let mut pool = BufferPool::new(SLOTS, PoolLimits { area: 8..17, unpromised: 2, window: 2 });
        let mut write = |record: u64| {
            let pages = std::iter::once(&shared.page);
            let buffer = pool.take(1, UNPACED, &shared.ring, pages, |_| false).unwrap();
            shared.ring.0[buffer.words.start].store(100 + record, Ordering::Relaxed);
            pool.publish(buffer.slot, record, &shared.ring);
            buffer
        };
        let first = write(0);
        write(1);
        let thread = thread::spawn({
            let shared = shared.clone();
            move || {
                if SLOTS.pin(first.slot, 0, &shared.ring, &shared.page) {
                    let word = shared.ring.0[first.words.start].load(Ordering::Relaxed);
                    assert_eq!(word, 100, "overwritten");
                    SLOTS.unpin(first.slot, &shared.page);
                }
            }
        });
        write(2);
        write(3);
        thread.join().unwrap();
    });
}

#[test]
fn a_reader_gets_a_whole_buffer_or_none_and_never_stops_the_writer() {
    reuse_a_buffer::<true>();
}

#[test]
#[should_panic(expected = "overwritten")]
fn without_the_fences_a_buffer_is_overwritten_under_its_view() {
    reuse_a_buffer::<false>();
}

#[test]
fn a_lapped_reader_sees_whole_records_in_order_and_never_stops_the_writer() {
    lap_a_reader::<true>();
}

#[test]
#[should_panic(expected = "overwritten")]
fn without_the_fences_a_chunk_is_overwritten_under_its_reader() {
    lap_a_reader::<false>();
}

#[test]
fn a_sleeper_sees_the_record_or_is_woken() {
    race_a_sleeper::<true>();
}

#[test]
#[should_panic(expected = "slept through")]
fn without_the_fences_a_wake_up_is_missed() {
    race_a_sleeper::<false>();
}

#[test]
fn a_promised_reader_misses_nothing() {
    explore(|| {
        let (shared, mut writer) = ModelRing::<true>::new();
        let reported = Arc::new(AtomicU64::new(0));
        let thread = thread::spawn({
            let (shared, reported) = (shared.clone(), reported.clone());
            move || {
                let (mut reader, mut next) = (ReadCursor::new(LAYOUT, 0, 0), 0);
                for number in (0..2).filter_map(|_| shared.read(&mut reader)) {
                    assert_eq!(number, next);
                    next += 1;
                    reported.store(next, Ordering::Release);
                }
                (reader, next)
            }
        });
        let mut written = 0;
        for _ in 0..4 {
            let read = reported.load(Ordering::Acquire);
            let needs = ReaderNeeds { stable: read, promised: read, paced: read };
            written += u64::from(shared.write(&mut writer, written, needs));
        }
        let (mut reader, next) = thread.join().unwrap();
        assert!(std::iter::from_fn(|| shared.read(&mut reader)).eq(next..written));
    });
}
