//! A ring in shared memory whose words are overwritten, as by a writer that has gone wrong. Its
//! reader must stay inside the mapping, come to an end, and give numbers that a node can add to.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use fanwire_sys::{
    Doorbell, ReaderGrant, ReaderNeeds, RingLimits, SharedReader, SharedWriter, StartPosition,
    Waker,
};
use rustix::fs::{SealFlags, fcntl_add_seals};

use crate::input::{Input, random_scripts};
use crate::memfd;

const CHUNK: usize = 64 << 10;
const SLOTS: usize = 4;
/// Counts on the wire stay below this, so that no sum of two overflows.
const COUNT_LIMIT: u64 = 1 << 62;

pub fn seeds() -> Vec<Vec<u8>> {
    random_scripts(32, 60)
}

/// A real ring with a few records, and the grant for its reader.
fn written(input: &mut Input<'_>) -> (SharedWriter, ReaderGrant) {
    let limits = RingLimits { unpromised: SLOTS * CHUNK, window: SLOTS * CHUNK };
    let mut writer = SharedWriter::create(SLOTS * CHUNK, 0, limits, 0).unwrap();
    let grant = writer.add_reader(0, 0, Arc::new(Doorbell::new(Waker::new().unwrap()))).unwrap();
    // A reader can write anything into its page.
    let page = File::from(grant.page.try_clone().unwrap());
    for _ in 0..input.below(12) {
        let len = input.pick(&[0, 1, 8, 30, 30, 30_000, 60_000]);
        page.write_all_at(&input.number().to_ne_bytes(), input.pick(&[0, 8])).unwrap();
        assert!(
            writer.make_room(len, ReaderNeeds { stable: 0, promised: u64::MAX, paced: u64::MAX })
        );
        writer.commit(len);
    }
    (writer, grant)
}

/// The writer's own file is sealed against all other writing.
fn writable_copy(writer: &SharedWriter) -> File {
    let (original, copy) =
        (File::from(writer.file().try_clone_to_owned().unwrap()), memfd::create());
    copy.set_len(original.metadata().unwrap().len()).unwrap();
    fcntl_add_seals(&copy, SealFlags::SHRINK).unwrap();
    let mut used = vec![0; (SLOTS + 2) * CHUNK];
    original.read_exact_at(&mut used, 0).unwrap();
    for (page, at) in used.chunks(4096).zip((0..).step_by(4096)).filter(|it| it.0 != [0; 4096]) {
        copy.write_all_at(page, at).unwrap();
    }
    copy
}

pub fn run(input: &[u8]) -> bool {
    let input = &mut Input(input);
    let (writer, mut grant) = written(input);
    if input.below(4) == 0 {
        grant.start =
            StartPosition { chunk: input.number(), record: input.number(), ..grant.start };
    }
    let file = writable_copy(&writer);
    let mut reader = SharedReader::open(&file.try_clone().unwrap().into(), &grant).unwrap();
    let mut last = None;
    while !input.is_empty() {
        let at = (input.below(SLOTS + 2) * CHUNK + input.below(8) * 8) as u64;
        let word = if input.below(4) == 0 {
            input.number() << 16 | input.number()
        } else {
            input.number()
        };
        file.write_all_at(&word.to_ne_bytes(), at).unwrap();
        for _ in 0..input.below(4) {
            let Some((number, record)) = reader.peek() else { break };
            assert!(Some(number) > last && number < COUNT_LIMIT, "record {number} after {last:?}");
            assert!(record.len() < CHUNK);
            std::hint::black_box(record.last().copied());
            last = Some(number);
            reader.advance();
        }
        reader.prepare_sleep();
    }
    last.is_some()
}
