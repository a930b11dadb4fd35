//! One-way streams, one from each publishing thread. Messages begin with `../c/link.h`'s header.

use std::error::Error;
use std::thread;
use std::time::{Duration, Instant};

use crate::report::Report;
use crate::{CACHE_LINE, DRAIN, FILLER, Options, Result, clock};

pub(crate) const MAX_THREADS: usize = 4;
pub(crate) const HEADER: usize = 24;
// The offsets of the header's fields.
const SEQUENCE: usize = 0;
const DUE: usize = 8;
const PHASE: usize = 16;
const STREAM: usize = 20;

const WARMUP: u32 = 0;
const MEASURED: u32 = 1;
const END: u32 = 2;

/// One thread's way to publish.
pub trait Outlet: Send {
    type Error: Error + Send + 'static;

    fn publish(&mut self, message: &[u8]) -> Result<(), Self::Error>;

    /// Called again and again while a paced sender that never sleeps has nothing due.
    fn idle(&mut self) -> Result<(), Self::Error>;
}

/// Aligned, so that no two threads write to one cache line.
#[repr(align(128))]
struct Sender<O> {
    outlet: O,
    message: Vec<u8>,
    sequence: u64,
}

impl<O: Outlet> Sender<O> {
    fn new(options: &Options, stream: u32, outlet: O) -> Self {
        let mut message = Vec::with_capacity(options.size + align_of::<Self>());
        message.resize(options.size, FILLER);
        message[STREAM..HEADER].copy_from_slice(&stream.to_ne_bytes());
        Self { outlet, message, sequence: 0 }
    }

    /// Sends at least one message, and returns how many.
    fn drive(&mut self, options: &Options, phase: u32, length: Duration) -> Result<u64, O::Error> {
        self.message[PHASE..STREAM].copy_from_slice(&phase.to_ne_bytes());
        let burst = ((256 << 10) / options.size).clamp(1, 256) as u64;
        let (first, mut due) = (self.sequence, clock::now());
        let end = due + length.as_nanos() as u64;
        while self.sequence == first || clock::now() < end {
            if let Some(interval) = 1_000_000_000_u64.checked_div(options.rate) {
                due += interval;
                self.wait_until(due, options.sleeps)?;
                self.send(1)?;
            } else {
                self.send(burst)?;
            }
        }
        Ok(self.sequence - first)
    }

    /// Stamps the message. After a sleep it takes the time of waking, to leave out the timer's slack.
    fn wait_until(&mut self, mut due: u64, sleeps: bool) -> Result<(), O::Error> {
        if sleeps {
            thread::sleep(Duration::from_nanos(due.saturating_sub(clock::now())));
            due = clock::now();
        } else {
            while clock::now() < due {
                self.outlet.idle()?;
            }
        }
        self.message[DUE..PHASE].copy_from_slice(&due.to_ne_bytes());
        Ok(())
    }

    fn send(&mut self, count: u64) -> Result<(), O::Error> {
        let message = &mut self.message[..];
        for sequence in self.sequence..self.sequence + count {
            message[SEQUENCE..DUE].copy_from_slice(&sequence.to_ne_bytes());
            self.outlet.publish(message)?;
        }
        self.sequence += count;
        Ok(())
    }
}

/// Runs one phase: the first sender on this thread, and each other on its own.
fn drive_all<O: Outlet>(
    senders: &mut [Sender<O>],
    options: &Options,
    phase: u32,
    length: Duration,
) -> Result<u64> {
    let (first, others) = senders.split_first_mut().ok_or("there is no publisher")?;
    thread::scope(|scope| {
        let threads: Vec<_> = others
            .iter_mut()
            .map(|sender| scope.spawn(move || sender.drive(options, phase, length)))
            .collect();
        let mut count = first.drive(options, phase, length)?;
        for thread in threads {
            count += thread.join().map_err(|_| "a publishing thread panicked")??;
        }
        Ok(count)
    })
}

/// Publishes one stream through each outlet.
pub fn send<O: Outlet>(options: &Options, outlets: impl Iterator<Item = O>) -> Result {
    let mut senders: Vec<_> =
        (0..).zip(outlets).map(|(stream, outlet)| Sender::new(options, stream, outlet)).collect();
    let mut drive = |phase, length| drive_all(&mut senders, options, phase, length);
    println!("warming");
    drive(WARMUP, options.warmup)?;
    println!("measuring");
    let (began, used) = (Instant::now(), clock::processor_time());
    let count = drive(MEASURED, options.measure)?;
    let (elapsed, processor_ns) = (began.elapsed(), clock::processor_time() - used);
    drive(END, Duration::ZERO)?;
    Report { count, elapsed, processor_ns, complete: true, ..Report::default() }.print();
    drive(END, DRAIN).map(drop)
}

#[derive(Clone, Copy, Debug, Default)]
struct Position {
    expected: u64,
    phase: u32,
}

/// The receiver's account of every stream. Faults count in any phase.
#[derive(Debug, Default)]
pub struct Tally {
    size: usize,
    is_paced: bool,
    streams: [Position; MAX_THREADS],
    streams_running: usize,
    began: [Option<Instant>; END as usize + 1],
    report: Report,
}

fn field<const N: usize>(header: &[u8; HEADER], at: usize) -> [u8; N] {
    std::array::from_fn(|index| header[at + index])
}

impl Tally {
    #[inline]
    pub fn account(&mut self, message: &[u8]) {
        let Some(header) = self.header_if_whole(message) else {
            self.report.damaged += 1;
            return;
        };
        let sequence = u64::from_ne_bytes(field(header, SEQUENCE));
        let phase = u32::from_ne_bytes(field(header, PHASE));
        let stream = u32::from_ne_bytes(field(header, STREAM)) as usize % MAX_THREADS;
        let position = self.streams[stream];
        if sequence != position.expected || phase != position.phase {
            self.note_jump(stream, sequence, phase);
        }
        self.streams[stream].expected = sequence + 1;
        if phase == MEASURED {
            self.report.count += 1;
            if self.is_paced {
                let age = clock::now().saturating_sub(u64::from_ne_bytes(field(header, DUE)));
                self.report.latencies.push(Duration::from_nanos(age));
            }
        }
    }

    #[inline]
    fn header_if_whole<'a>(&self, message: &'a [u8]) -> Option<&'a [u8; HEADER]> {
        let (mut at, mut difference) = (CACHE_LINE, 0);
        while at < message.len() {
            difference |= message[at] ^ FILLER;
            at += CACHE_LINE;
        }
        message.first_chunk().filter(|_| difference == 0 && message.len() == self.size)
    }

    #[cold]
    fn note_jump(&mut self, stream: usize, sequence: u64, phase: u32) {
        let position = &mut self.streams[stream];
        self.report.lost += sequence.saturating_sub(position.expected);
        self.report.disordered += u64::from(sequence < position.expected);
        if phase > END {
            self.report.damaged += 1;
        } else if phase > position.phase {
            position.phase = phase;
            self.began[phase as usize].get_or_insert_with(Instant::now);
            self.streams_running -= usize::from(phase == END);
        }
    }
}

/// `poll` gives the tally what has arrived. It waits no longer than [`PATIENCE`](crate::PATIENCE).
pub fn recv(options: &Options, mut poll: impl FnMut(&mut Tally) -> Result) -> Result {
    let mut tally = Tally {
        size: options.size,
        is_paced: options.rate > 0,
        streams_running: options.threads,
        ..Tally::default()
    };
    let polls_between_clock_reads = if options.sleeps { 1 } else { 256 };
    let mut follow = |tally: &mut Tally, length, is_done: fn(&Tally) -> bool| -> Result {
        let end = Instant::now() + length;
        while !is_done(tally) && Instant::now() < end {
            for _ in 0..polls_between_clock_reads {
                poll(tally)?;
                if is_done(tally) {
                    break;
                }
            }
        }
        Ok(())
    };
    follow(&mut tally, options.longest_run(), |tally| tally.streams_running == 0)?;
    let [_, began, ended] = tally.began.map(|it| it.unwrap_or_else(Instant::now));
    let (elapsed, complete) = (ended - began, tally.streams_running == 0);
    Report { elapsed, complete, ..std::mem::take(&mut tally.report) }.print();
    follow(&mut tally, DRAIN, |_| false)
}
