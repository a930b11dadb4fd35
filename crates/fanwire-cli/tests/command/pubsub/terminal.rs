//! What a person sees on a terminal, and a script does not.

use std::fs::File;

use rustix::process::Signal;

use crate::support::{Capture, Sandbox, feed, pty};

/// A new terminal, and its screen.
fn terminal() -> (File, Capture) {
    let (screen, terminal) = pty::open();
    (terminal, Capture::of(Some(screen)))
}

#[test]
fn a_wildcard_shows_topics_and_a_message_cannot_drive_the_terminal() {
    let sandbox = Sandbox::new();
    let (terminal, screen) = terminal();
    let subscriber = sandbox.fanwire("sub a.* --count 1").stdout(terminal).start().ready();
    sandbox.fanwire("pub a.b --wait-for 1").arg("\x1b[2J\thello").run().exits(0);
    subscriber.finish().exits(0);
    assert_eq!(String::from_utf8(screen.all()).unwrap(), "a.b \\u001b[2J\thello\r\n");
}

#[test]
fn a_long_transfer_shows_progress_on_a_terminal_and_nowhere_else() {
    let sandbox = Sandbox::new();
    sandbox.write("input", feed::numbered_lines(1..=100_000, 10));
    let slow = "pub t --file input --rate 100";
    let unwatched = sandbox.fanwire(&format!("{slow} --receive-buffer 64KiB --wait-for 1"));
    let (stored, stored_screen) = terminal();
    let output = File::create(sandbox.folder().join("output")).unwrap();
    let _subscriber =
        sandbox.fanwire("sub t").env("TERM", "xterm").stdout(output).stderr(stored).start();
    let unwatched = unwatched.start();
    stored_screen.wait_for(" messages, ");

    let (watched, screen) = terminal();
    let _watched = sandbox.fanwire(slow).env("TERM", "xterm").stderr(watched).start();
    screen.wait_for("%  ");
    unwatched.signal(Signal::INT);
    let said = unwatched.finish().exits(3).stderr;
    assert!(said.starts_with("fanwire: interrupted") && said.lines().count() == 1, "{said:?}");
}
