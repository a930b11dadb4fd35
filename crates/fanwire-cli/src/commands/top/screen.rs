//! The terminal, taken over for as long as a [`Screen`] lives.

use std::fmt::Write as _;
use std::io::{self, Read, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, kill_current_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr};

use crate::common::io::BlockingFile;
use crate::common::text::{Line, Style};

/// The alternate screen, with no cursor and no wrapping; and back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l";

/// For a terminal that does not know its size, such as a serial line.
const USUAL_SIZE: (u16, u16) = (80, 24);

pub struct Screen {
    output: BlockingFile,
    /// The keyboard, with its earlier modes. `None` if standard input is no terminal.
    keyboard: Option<(BlockingFile, Termios)>,
    alarm: &'static str,
}

impl Screen {
    pub fn open() -> io::Result<Self> {
        let input = BlockingFile::stdin().ok();
        let keyboard = input.and_then(|input| tcgetattr(&input.0).ok().map(|modes| (input, modes)));
        let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let alarm = if has_colour { "\x1b[1;31m" } else { "\x1b[1m" };
        let mut screen = Self { output: BlockingFile::stdout()?, keyboard, alarm };
        screen.enter()?;
        Ok(screen)
    }

    fn enter(&mut self) -> io::Result<()> {
        if let Some((input, modes)) = &self.keyboard {
            let mut raw = modes.clone();
            raw.make_raw();
            tcsetattr(&input.0, OptionalActions::Now, &raw)?;
        }
        self.output.write_all(ENTER.as_bytes())
    }

    /// Restores the terminal. Errors are ignored, as they only mean that the terminal has gone.
    fn leave(&mut self) {
        let _ = self.output.write_all(LEAVE.as_bytes());
        if let Some((input, modes)) = &self.keyboard {
            let _ = tcsetattr(&input.0, OptionalActions::Now, modes);
        }
    }

    /// What Ctrl-Z would do if the terminal were not raw. It returns after `fg`.
    pub fn suspend(&mut self) -> io::Result<()> {
        self.leave();
        kill_current_process_group(Signal::TSTP)?;
        // Another thread may take the signal, and this thread must not run on meanwhile.
        std::thread::sleep(Duration::from_millis(100));
        self.enter()
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        let size = tcgetwinsize(&self.output.0).ok().map(|size| (size.ws_col, size.ws_row));
        let (columns, rows) = size.filter(|size| size.0 > 0 && size.1 > 0).unwrap_or(USUAL_SIZE);
        (columns.into(), rows.into())
    }

    /// Writes over every row in one go, so that nothing flickers.
    pub fn draw(&mut self, lines: &[Line], width: usize) -> io::Result<()> {
        let mut frame = String::new();
        for (row, line) in (1..).zip(lines) {
            let style = match line.style {
                Style::Plain => "",
                Style::Title => "\x1b[1m",
                Style::Heading => "\x1b[7m",
                Style::Alarm => self.alarm,
            };
            let rest = " ".repeat(width.saturating_sub(line.width()));
            let _ = write!(frame, "\x1b[{row};1H{style}{}{rest}\x1b[0m", line.text());
        }
        self.output.write_all(frame.as_bytes())
    }

    /// What is typed within `timeout`.
    pub fn typed(&mut self, timeout: Duration) -> io::Result<Vec<u8>> {
        let mut watched: Vec<_> =
            self.keyboard.iter().map(|(input, _)| PollFd::new(&input.0, PollFlags::IN)).collect();
        let ready = poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
        let (Ok(1..), Some((input, _))) = (ready, &mut self.keyboard) else {
            return Ok(Vec::new());
        };
        let mut bytes = [0; 256];
        match input.read(&mut bytes)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            count => Ok(bytes[..count].into()),
        }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        self.leave();
    }
}
