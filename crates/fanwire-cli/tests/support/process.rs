//! A child process whose output a test can wait for, and which never outlives the test.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Condvar, Mutex, Once};
use std::thread;

use memchr::memmem::find;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use serde_json::Value;
use signal_hook::consts::SIGHUP;
use signal_hook::flag::register_conditional_default;

use super::{TIMEOUT, eventually};

/// A command not yet started. Its three streams are pipes unless they are replaced.
pub struct Launch(Command);

impl Launch {
    pub fn new(mut command: Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Self(command)
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl Display) -> Self {
        self.0.env(name, value.to_string());
        self
    }

    pub fn stdin(mut self, from: impl Into<Stdio>) -> Self {
        self.0.stdin(from);
        self
    }

    pub fn stdout(mut self, to: impl Into<Stdio>) -> Self {
        self.0.stdout(to);
        self
    }

    pub fn stderr(mut self, to: impl Into<Stdio>) -> Self {
        self.0.stderr(to);
        self
    }

    pub fn start(mut self) -> Process {
        // A child inherits an ignored SIGHUP, as under `nohup`, but not a handler of it.
        static HANDLED: Once = Once::new();
        let ends_the_test = || Arc::new(AtomicBool::new(true));
        HANDLED.call_once(|| _ = register_conditional_default(SIGHUP, ends_the_test()).unwrap());
        let mut child = self.0.spawn().unwrap();
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        let name = format!("{:?}", self.0.get_args().collect::<Vec<_>>().join(" ".as_ref()));
        Process { name, child, stdout, stderr }
    }

    /// Runs the command to its end, with empty input.
    #[track_caller]
    pub fn run(self) -> Finished {
        self.start().close_input().finish()
    }
}

pub struct Process {
    name: String,
    child: Child,
    pub stdout: Capture,
    pub stderr: Capture,
}

impl Process {
    #[track_caller]
    pub fn ready(self) -> Self {
        self.stderr.wait_until("the line `ready`", |bytes| {
            bytes.split_inclusive(|byte| *byte == b'\n').any(|line| line == b"ready\n")
        });
        self
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Writes to the process's standard input.
    #[track_caller]
    pub fn feed(&mut self, bytes: impl Into<Vec<u8>>) {
        let (mut input, bytes) = (self.child.stdin.take().unwrap(), bytes.into());
        let writer = thread::spawn(move || input.write_all(&bytes).map(|()| input));
        eventually("the input is taken", || writer.is_finished());
        self.child.stdin = Some(writer.join().unwrap().unwrap());
    }

    pub fn close_input(mut self) -> Self {
        self.child.stdin = None;
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGSTOP, and waits until it has taken hold.
    pub fn stop(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(Pid::from_child(&self.child)), WaitOptions::UNTRACED).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for the process to end by itself.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        eventually(&format!("{} ends", self.name), || self.has_exited());
        Finished {
            status: self.child.wait().unwrap(),
            stdout: self.stdout.all(),
            stderr: String::from_utf8_lossy(&self.stderr.all()).into_owned(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("{} said:\n{}", self.name, String::from_utf8_lossy(&self.stderr.all()));
        }
    }
}

/// What a stream has given so far, and whether it has ended.
#[derive(Clone, Default)]
pub struct Capture(Arc<(Mutex<Captured>, Condvar)>);

#[derive(Default)]
struct Captured {
    bytes: Vec<u8>,
    is_open: bool,
}

impl Capture {
    pub fn of(stream: Option<impl Read + Send + 'static>) -> Self {
        let capture = Self::default();
        let Some(mut stream) = stream else { return capture };
        let shared = capture.0.clone();
        shared.0.lock().unwrap().is_open = true;
        thread::spawn(move || {
            let mut chunk = vec![0; 64 << 10];
            let mut is_open = true;
            while is_open {
                // A terminal ends with an error.
                let count = stream.read(&mut chunk).unwrap_or(0);
                is_open = count > 0;
                let mut captured = shared.0.lock().unwrap();
                captured.bytes.extend(&chunk[..count]);
                captured.is_open = is_open;
                shared.1.notify_all();
            }
        });
        capture
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        let mut searched = 0usize;
        self.wait_until(text, |bytes| {
            let from = std::mem::replace(&mut searched, bytes.len()).saturating_sub(text.len());
            find(&bytes[from..], text.as_bytes()).is_some()
        });
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, mut has_come: impl FnMut(&[u8]) -> bool) {
        let mut came = false;
        let bytes = self.wait_while(|captured| {
            came = came || has_come(&captured.bytes);
            !came && captured.is_open
        });
        let tail = String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(1000)..]);
        assert!(came, "{what:?} never came; the output ends with:\n{tail}");
    }

    /// Waits for the `--json` event that delivers message `seq`, or ends a loss with it.
    #[track_caller]
    pub fn wait_for_number(&self, seq: u64) {
        let marks = [format!(r#""seq":{seq},"#), format!(r#""last":{seq}}}"#)];
        self.wait_until(&format!("number {seq}"), |bytes| {
            let mut last_lines = bytes.rsplit(|byte| *byte == b'\n').take(3);
            last_lines.any(|line| marks.iter().any(|mark| find(line, mark.as_bytes()).is_some()))
        });
    }

    pub fn so_far(&self) -> Vec<u8> {
        self.wait_while(|_| false)
    }

    /// Everything, once the stream has ended.
    pub fn all(&self) -> Vec<u8> {
        self.wait_while(|captured| captured.is_open)
    }

    fn wait_while(&self, condition: impl FnMut(&mut Captured) -> bool) -> Vec<u8> {
        let (captured, changed) = &*self.0;
        let waited = changed.wait_timeout_while(captured.lock().unwrap(), TIMEOUT, condition);
        waited.unwrap().0.bytes.clone()
    }
}

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}; it said:\n{}", self.status, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn does_not_say(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text), "{text:?} is in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn wrote(self, expected: impl AsRef<[u8]>) -> Self {
        let (actual, expected) = (self.stdout.as_slice(), expected.as_ref());
        if actual != expected {
            let same = actual.iter().zip(expected).take_while(|(a, b)| a == b).count();
            let from =
                |bytes: &[u8]| bytes[same..bytes.len().min(same + 80)].escape_ascii().to_string();
            panic!(
                "wrote {} bytes for {}; from byte {same}, \"{}\" for \"{}\"; it said:\n{}",
                actual.len(),
                expected.len(),
                from(actual),
                from(expected),
                self.stderr
            );
        }
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }

    pub fn json_lines(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

pub fn json_lines(bytes: &[u8]) -> Vec<Value> {
    let lines = str::from_utf8(bytes).unwrap().lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}
