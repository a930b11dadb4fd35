//! A port that serves Prometheus metrics, from a thread of its own.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use fanwire_sys::{Waker, lock, spawn_thread};

use super::http;

/// A port that is held, and not yet served.
#[derive(Debug)]
pub struct MetricsPort {
    listener: TcpListener,
    address: SocketAddr,
    stop: Arc<Waker>,
}

impl MetricsPort {
    /// Takes the port.
    ///
    /// # Errors
    ///
    /// If the address cannot be bound. The error's text has the remedy.
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let bound = TcpListener::bind(address).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, stop: Arc::new(Waker::new()?) })
        });
        bound.map_err(|error| {
            let remedy = match error.kind() {
                ErrorKind::AddrInUse => "give each node its own port in the setting `metrics`",
                ErrorKind::PermissionDenied => "give the setting `metrics` a port above 1023",
                _ => "give the setting `metrics` an address of this host, or 0.0.0.0 for all",
            };
            io::Error::new(error.kind(), format!("{error}; {remedy}"))
        })
    }

    /// `scrape` gives the page, or `None` if it cannot be had just now.
    ///
    /// # Errors
    ///
    /// If the server's thread cannot be started.
    pub fn serve(
        self,
        scrape: impl Fn() -> Option<String> + Send + 'static,
    ) -> io::Result<MetricsServer> {
        let Self { listener, address, stop } = self;
        let stopped = stop.clone();
        let serve = move || http::serve(&listener, &stopped, scrape);
        let thread = spawn_thread("fanwire-metrics", serve)?;
        Ok(MetricsServer { address, stop, thread: Mutex::new(Some(thread)) })
    }
}

/// Dropping it stops the thread, without waiting for that.
#[derive(Debug)]
pub struct MetricsServer {
    address: SocketAddr,
    stop: Arc<Waker>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl MetricsServer {
    /// Where the server listens, with the port that was taken if 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What it would answer to a request; `None` until the head of that is whole.
    pub fn response(request: &[u8], page: &mut impl FnMut() -> Option<String>) -> Option<String> {
        http::respond(request, page)
    }

    /// Waits until the port is free. The caller must hold nothing that a scrape needs.
    pub fn close(&self) {
        self.stop.wake();
        let thread = lock(&self.thread).take();
        drop(thread.map(JoinHandle::join));
    }
}

impl Drop for MetricsServer {
    fn drop(&mut self) {
        self.stop.wake();
    }
}
