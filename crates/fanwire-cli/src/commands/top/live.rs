//! The live view. Samples are taken on another thread, so keys never wait for the network.

use std::io;
use std::sync::mpsc::{self, TryRecvError};

use super::layout::{self, Position, TABS};
use super::sampler::Sampler;
use super::screen::Screen;
use crate::common::Failure;
use crate::common::interrupt::{self, TICK};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Keystroke {
    Quit,
    Suspend,
    /// Moves on by this many tabs, wrapping round at the end.
    Tab(usize),
    Rows(isize),
    Pages(isize),
}

const BACK: Keystroke = Keystroke::Tab(TABS.len() - 1);

/// An arrow has two spellings, by the terminal's mode.
const KEYS: [(&[&str], Keystroke); 10] = [
    (&["q", "Q", "\x03", "\x04", "\x1c"], Keystroke::Quit),
    (&["\x1a"], Keystroke::Suspend),
    (&["\t", "\x1b[C", "\x1bOC"], Keystroke::Tab(1)),
    (&["\x1b[Z", "\x1b[D", "\x1bOD"], BACK),
    (&["k", "\x1b[A", "\x1bOA"], Keystroke::Rows(-1)),
    (&["j", "\x1b[B", "\x1bOB"], Keystroke::Rows(1)),
    (&["\x1b[5~"], Keystroke::Pages(-1)),
    (&[" ", "\x1b[6~"], Keystroke::Pages(1)),
    (&["g", "\x1b[H", "\x1bOH", "\x1b[1~"], Keystroke::Rows(isize::MIN)),
    (&["G", "\x1b[F", "\x1bOF", "\x1b[4~"], Keystroke::Rows(isize::MAX)),
];

fn keys(mut typed: &[u8]) -> Vec<Keystroke> {
    let mut keys = Vec::new();
    while !typed.is_empty() {
        // A sequence is taken whole, so that the `Q` at the end of F2 does not quit.
        let len = match typed {
            [0x1b, b'[' | b'O', rest @ ..] => 3 + rest.iter().take_while(|b| **b < b'@').count(),
            _ => 1,
        };
        let (first, rest) = typed.split_at(len.min(typed.len()));
        let known =
            KEYS.iter().find(|(texts, _)| texts.iter().any(|text| text.as_bytes() == first));
        keys.extend(known.map(|(_, key)| *key));
        typed = rest;
    }
    keys
}

pub fn show(mut sampler: Sampler) -> Result<(), Failure> {
    let mut sample = sampler.next()?;
    let (sender, samples) = mpsc::sync_channel(0);
    let taken = move || while sender.send(sampler.next()).is_ok() {};
    let builder = std::thread::Builder::new().name("sampler".into());
    builder.spawn(taken).map_err(interrupt::out_of_resources)?;

    let mut screen = Screen::open().map_err(failure)?;
    let (mut position, mut drawn) = (Position::default(), None);
    while !interrupt::requested() {
        let size = screen.size();
        if drawn != Some((position, size)) {
            screen.draw(&layout::screen(&sample, &mut position, size), size.0).map_err(failure)?;
            drawn = Some((position, size));
        }
        for key in keys(&screen.typed(TICK).map_err(failure)?) {
            let page = (size.1 as isize - 3).max(1);
            match key {
                Keystroke::Quit => return Ok(()),
                Keystroke::Suspend => drawn = screen.suspend().map(|()| None).map_err(failure)?,
                Keystroke::Tab(steps) => {
                    position = Position { tab: (position.tab + steps) % TABS.len(), scroll: 0 }
                }
                Keystroke::Rows(rows) => {
                    position.scroll = position.scroll.saturating_add_signed(rows)
                }
                Keystroke::Pages(pages) => {
                    position.scroll = position.scroll.saturating_add_signed(pages * page)
                }
            }
        }
        match samples.try_recv() {
            Ok(taken) => (sample, drawn) = (taken?, None),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return Err(Failure::error("sampling has failed")),
        }
    }
    Ok(())
}

fn failure(error: io::Error) -> Failure {
    Failure::error(format_args!("cannot use the terminal: {error}; --count 1 prints plain text"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_told_apart_and_unknown_ones_do_nothing() {
        assert_eq!(
            keys(b"\x1b[Bx\x1b[6~\x1bOQ\x1b[1;5Q\t\xff\x1b["),
            [Keystroke::Rows(1), Keystroke::Pages(1), Keystroke::Tab(1)]
        );
        assert_eq!(keys(b"\x1bq"), [Keystroke::Quit]);
    }
}
