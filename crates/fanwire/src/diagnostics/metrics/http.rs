//! As much HTTP as a scrape needs: one request on each connection, none able to hold up another.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use fanwire_sys::{PollSet, Waker};

/// One more takes the place of the oldest.
const MAX_CLIENTS: usize = 16;
const MAX_REQUEST: usize = 8192;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);

/// Requests within this long get the same page, so that many cannot keep the node busy.
const FRESH_FOR: Duration = Duration::from_millis(10);

/// A listener that fails, for want of descriptors, stays readable.
const ERROR_PAUSE: Duration = Duration::from_millis(100);

/// Serves until `stop` is woken. `scrape` gives `None` if there is no page just now.
pub(super) fn serve(listener: &TcpListener, stop: &Waker, scrape: impl Fn() -> Option<String>) {
    let mut last: Option<(Instant, Option<String>)> = None;
    let mut page = || {
        last.take_if(|(made, _)| made.elapsed() > FRESH_FOR);
        let make = || {
            let text = scrape();
            (Instant::now(), text)
        };
        last.get_or_insert_with(make).1.clone()
    };
    let mut clients = VecDeque::<Client>::new();
    loop {
        let mut polled = PollSet::new();
        let (stopped, listening) = (polled.push(stop.as_fd()), polled.push(listener.as_fd()));
        for client in &clients {
            let index = polled.push(client.stream.as_fd());
            polled.watch_write(index, matches!(client.state, ClientState::Writing { .. }));
        }
        let timeout = clients
            .front()
            .map(|oldest| CLIENT_TIMEOUT.saturating_sub(oldest.accepted_at.elapsed()));
        let mut failed = polled.wait(timeout).is_err();
        if polled.readable(stopped) {
            return;
        }
        let mut ready = (listening + 1..).map(|at| polled.readable(at) || polled.writable(at));
        clients.retain_mut(|client| {
            let is_idle = ready.next() != Some(true);
            let waits =
                |e: io::Error| matches!(e.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted);
            client.accepted_at.elapsed() < CLIENT_TIMEOUT
                && (is_idle || client.advance(&mut page).unwrap_or_else(waits))
        });
        if polled.readable(listening) {
            match Client::accept(listener) {
                Ok(client) => clients.push_back(client),
                Err(error) => failed |= error.kind() != ErrorKind::WouldBlock,
            }
            clients.drain(..clients.len().saturating_sub(MAX_CLIENTS));
        }
        if failed {
            std::thread::sleep(ERROR_PAUSE);
        }
    }
}

struct Client {
    stream: TcpStream,
    accepted_at: Instant,
    state: ClientState,
}

enum ClientState {
    Reading(Vec<u8>),
    Writing {
        response: String,
        sent: usize,
    },
    /// Closing with input unread would reset the connection, and could lose the response.
    Draining {
        discarded: usize,
    },
}

impl Client {
    fn accept(listener: &TcpListener) -> io::Result<Self> {
        let (stream, _) = listener.accept()?;
        stream.set_nonblocking(true)?;
        Ok(Self { stream, accepted_at: Instant::now(), state: ClientState::Reading(Vec::new()) })
    }

    /// Takes one step, and returns whether there are more.
    fn advance(&mut self, page: &mut impl FnMut() -> Option<String>) -> io::Result<bool> {
        let mut chunk = [0; 2048];
        match &mut self.state {
            ClientState::Reading(request) => {
                let count = self.stream.read(&mut chunk)?;
                request.extend(&chunk[..count]);
                if let Some(response) = respond(request, page) {
                    self.state = ClientState::Writing { response, sent: 0 };
                }
                Ok(count > 0)
            }
            ClientState::Writing { response, sent } => {
                let written = self.stream.write(&response.as_bytes()[*sent..]);
                // A client that has half closed stays readable, and would make the thread spin.
                if written.is_err() {
                    std::thread::sleep(Duration::from_millis(1));
                }
                *sent += written?;
                if *sent == response.len() {
                    self.stream.shutdown(Shutdown::Write)?;
                    self.state = ClientState::Draining { discarded: 0 };
                }
                Ok(true)
            }
            ClientState::Draining { discarded } => {
                let count = self.stream.read(&mut chunk)?;
                *discarded += count;
                Ok(count > 0 && *discarded < 8 * MAX_REQUEST)
            }
        }
    }
}

/// `None` until the request's head is whole.
pub(super) fn respond(request: &[u8], page: &mut impl FnMut() -> Option<String>) -> Option<String> {
    let head = String::from_utf8_lossy(request);
    let is_whole = head.contains("\n\r\n") || head.contains("\n\n");
    let words: Vec<_> = head.lines().next()?.split(' ').collect();
    let refuse = |status, why: &str| (status, format!("{why}\n"));
    let (status, body) = match words[..] {
        // A TLS handshake, say, which has no end to wait for.
        _ if !request[0].is_ascii_uppercase() => refuse("400 Bad Request", "Speak plain HTTP."),
        _ if request.len() > MAX_REQUEST => {
            refuse("431 Request Header Fields Too Large", "Send at most 8 KiB.")
        }
        _ if !is_whole => return None,
        ["GET" | "HEAD", target, _] if target.split('?').next() == Some("/metrics") => {
            let busy = "The application has held the node for a second, as an open claim does.";
            page().map_or_else(|| refuse("503 Service Unavailable", busy), |text| ("200 OK", text))
        }
        ["GET" | "HEAD", _, _] => refuse("404 Not Found", "The metrics are at /metrics."),
        [_, _, _] => refuse("405 Method Not Allowed", "Use GET."),
        _ => refuse("400 Bad Request", "Send `GET /metrics HTTP/1.1`."),
    };
    Some(format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nX-Content-Type-Options: nosniff\r\n\
         Connection: close\r\n\r\n{}",
        body.len(),
        if words[0] == "HEAD" { "" } else { &body }
    ))
}
