//! A terminal for a command to run in.

use std::fs::File;
use std::io::Write;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};

use super::{Capture, Launch, Process};

/// A person's end of a new terminal, and a program's.
pub fn open() -> (File, File) {
    let own = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&own).unwrap();
    unlockpt(&own).unwrap();
    let name = ptsname(&own, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    (own.into(), rustix::fs::open(name, flags, Mode::empty()).unwrap().into())
}

/// A terminal with a full-screen program in it.
pub struct Window {
    own: File,
    pub output: Capture,
}

impl Window {
    pub fn start(launch: Launch, columns: u16, rows: u16) -> (Self, Process) {
        let (own, theirs) = open();
        let window = Self { output: Capture::of(own.try_clone().ok()), own };
        window.resize(columns, rows);
        let launch = launch.env("TERM", "xterm").stdin(theirs.try_clone().unwrap());
        (window, launch.stdout(theirs).start())
    }

    pub fn resize(&self, ws_col: u16, ws_row: u16) {
        tcsetwinsize(&self.own, Winsize { ws_col, ws_row, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
    }

    pub fn press(&self, keys: &str) {
        (&self.own).write_all(keys.as_bytes()).unwrap();
    }

    pub fn modes(&self) -> String {
        format!("{:?}", tcgetattr(&self.own).unwrap())
    }

    /// Waits for a whole frame of so many rows that passes the test, and gives its rows.
    #[track_caller]
    pub fn frame(&self, rows: usize, what: &str, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let mut frame = Vec::new();
        self.output.wait_until(what, |bytes| {
            let text = String::from_utf8_lossy(bytes);
            let last = &text[text.rfind("\x1b[1;1H").unwrap_or(text.len())..];
            let whole_rows = last.split_inclusive("\x1b[0m").filter(|row| row.ends_with("\x1b[0m"));
            frame = whole_rows.map(without_sequences).collect();
            frame.len() == rows && is_wanted(&frame.join("\n"))
        });
        frame
    }
}

fn without_sequences(row: &str) -> String {
    let texts = row.split("\x1b[").filter_map(|part| part.split_once(char::is_alphabetic));
    texts.map(|(_, text)| text).collect()
}
