//! The probe: the end of the path test that sends requests and measures.

use std::io;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant, SystemTime};

use fanwire_sys::{Interface, random_u64};

use super::checks::{self, Endpoint, PathMeasurements};
use super::loss_bursts::{LossBurst, LossSummary, LossTracker};
use super::rounds::{ROUND_INTERVAL, Rounds};
use super::wire::{Profile, Reply, Request, SMALLEST_PACKET, kind};
use super::{PathError, Via, join, resolve, test_group};
use crate::host::read;
use crate::net::{self, SocketSet};
use crate::{Check, Setup};

/// Rounds that are not counted, while the switches learn of the join.
const WARM_UP: u64 = 10;

const HELLO_INTERVAL: Duration = Duration::from_millis(100);

/// A size that fails this often in a row does not pass. A lossy path gets more tries.
const TRIES: u32 = 4;
const MAX_TRIES: u32 = 40;

/// The index of the socket that sends, and receives unicast. The other socket has joined the group.
const OWN: usize = 0;

#[derive(Debug)]
pub struct ProbeResult {
    pub checks: Vec<Check>,
    pub losses: Vec<LossSummary>,
}

#[derive(Debug)]
pub struct Probe {
    setup: Setup,
    host: SocketAddrV4,
    interface: Interface,
    group: SocketAddrV4,
    sockets: SocketSet,
    session: u64,
    cookie: u64,
    hellos: u64,
    /// Why the kernel last refused to send by unicast, and by multicast.
    send_errors: [Option<io::Error>; 2],
}

impl Probe {
    /// `host` is a name or an address, and perhaps a port. If no interface is named, the route to
    /// the host decides.
    pub fn open(setup: &Setup, host: &str) -> Result<Self, PathError> {
        let address = resolve(host, super::port(setup))?;
        let interface = match &setup.interface {
            Some(name) => Interface::select(name)?,
            None => net::route_to(*address.ip()).ok_or(PathError::NoRoute(address))?,
        };
        let group = test_group(setup);
        Ok(Self {
            sockets: sockets(setup, &interface, group)?,
            setup: setup.clone(),
            host: address,
            interface,
            group,
            session: random_u64()?,
            cookie: 0,
            hellos: 0,
            send_errors: [None, None],
        })
    }

    /// Waits up to `timeout` for the listener, then measures for `duration` or until `stop` says
    /// so. Each burst of loss is given to `log` as it becomes known.
    pub fn run(
        mut self,
        timeout: Duration,
        duration: Duration,
        stop: impl Fn() -> bool,
        mut log: impl FnMut(&str),
    ) -> Result<ProbeResult, PathError> {
        let mut this_end =
            Endpoint::new(Profile::new(&self.setup, &self.interface, *self.host.ip()));
        let opened = Instant::now();
        let Some((profile, round_trip)) = self.exchange_hello(timeout, &stop)? else {
            this_end.update(read::reverse_path_drops());
            let checks = checks::silence(
                self.host,
                opened.elapsed(),
                &this_end,
                &self.send_errors,
                self.hellos,
            );
            return Ok(ProbeResult { checks, losses: Vec::new() });
        };
        let (mut far_end, group) = (Endpoint::new(profile), SocketAddrV4::from(profile.group));
        if group != self.group && group.ip().is_multicast() {
            // A check will report that the two ends' groups differ. Use the listener's group, so
            // that the network is tested all the same.
            (self.sockets, self.group) = (sockets(&self.setup, &self.interface, group)?, group);
        }

        let (mut rounds, mut losses) = (Rounds::new(round_trip), LossTracker::default());
        let began = SystemTime::now();
        self.count_rounds(duration, &stop, &mut rounds, &mut losses, &mut log)?;
        losses.unlogged(self.host).for_each(|line| log(&line));
        this_end.update(read::reverse_path_drops());
        let mut round_trips = Vec::from(rounds.round_trips);
        round_trips.sort();
        let round_trip = round_trips.get(round_trips.len() / 2).copied().unwrap_or(round_trip);
        let last_hello = self.exchange_hello(Duration::from_secs(1) + round_trip, &|| false)?;
        far_end.update(last_hello.map(|(profile, _)| profile.rp_filter_drops));

        let tries = tries(&losses).filter(|_| last_hello.is_some());
        let mut largest = [None; 2];
        for (is_back, end) in [(false, &this_end), (true, &far_end)] {
            let ceiling = end.profile.ceiling;
            let search = tries.map(|tries| self.largest(is_back, ceiling, tries, round_trip));
            largest[usize::from(is_back)] = search.transpose()?.flatten();
        }
        let Self { host, group, send_errors, setup, .. } = self;
        let measured = PathMeasurements {
            host,
            group,
            began,
            this_end,
            far_end,
            send_errors,
            losses,
            round_trips,
            largest,
        };
        let losses = measured.losses.all().iter().map(LossBurst::summary).collect();
        Ok(ProbeResult { checks: measured.evaluate(&setup), losses })
    }

    /// Returns the listener's profile and the time of a round trip.
    fn exchange_hello(
        &mut self,
        timeout: Duration,
        stop: &impl Fn() -> bool,
    ) -> io::Result<Option<(Profile, Duration)>> {
        let (began, first) = (Instant::now(), self.hellos);
        while (self.hellos == first || began.elapsed() < timeout) && !stop() {
            self.send_both(kind::HELLO, self.hellos);
            self.hellos += 1;
            let until = Instant::now() + HELLO_INTERVAL;
            while let Some(replies) = self.receive(until)? {
                let mut replies = replies.into_iter().map(|(_, reply, _)| reply);
                let is_fresh = |n| (first..self.hellos).contains(&n);
                if let Some(reply) = replies.find(|r| r.kind == kind::HELLO && is_fresh(r.number)) {
                    let waited = HELLO_INTERVAL * (reply.number - first) as u32;
                    return Ok(Some((reply.profile, began.elapsed().saturating_sub(waited))));
                }
            }
        }
        Ok(None)
    }

    fn count_rounds(
        &mut self,
        duration: Duration,
        stop: &impl Fn() -> bool,
        rounds: &mut Rounds,
        losses: &mut LossTracker,
        log: &mut impl FnMut(&str),
    ) -> io::Result<()> {
        let wanted = duration.as_nanos().div_ceil(ROUND_INTERVAL.as_nanos()).max(1);
        // The wall clock is read once, so that a step of the clock changes no burst's length.
        let (began, began_on_wall) = (Instant::now(), SystemTime::now());
        while !stop() {
            let now = Instant::now();
            self.send_both(kind::PING, rounds.begin(now));
            while let Some(replies) = self.receive(now + ROUND_INTERVAL)? {
                let replies = replies.iter().filter(|(_, reply, _)| reply.kind == kind::PING);
                replies.for_each(|(via, reply, _)| rounds.on_reply(Instant::now(), *via, reply));
            }
            while let Some((number, sent, outcomes)) = rounds.close_oldest(Instant::now()) {
                let Some(counted) = number.checked_sub(WARM_UP) else { continue };
                let lines = losses.record(self.host, began_on_wall + (sent - began), outcomes);
                lines.iter().for_each(|line| log(line));
                if u128::from(counted) + 1 >= wanted {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The largest IP packet that passes in one direction. Each step tries several sizes above the
    /// best so far, so one lost packet never decides.
    fn largest(
        &mut self,
        is_back: bool,
        ceiling: u16,
        tries: u32,
        round_trip: Duration,
    ) -> io::Result<Option<u16>> {
        let (mut best, mut failures) = (None, 0);
        while best < Some(ceiling) && failures < tries {
            let (before, floor) = (best, best.unwrap_or(SMALLEST_PACKET - 1));
            let sizes = (0..16).map_while(|bit| floor.checked_add(1 << bit));
            for size in sizes.take_while(|size| *size < ceiling).chain([ceiling]) {
                let mut request =
                    self.request(kind::SIZE, (u64::from(size) << 1) | u64::from(is_back));
                request.reply_size = if is_back { size } else { 0 };
                // If the kernel refuses to send this size, the size does not pass.
                self.sockets.send(OWN, self.host, &request.encode(if is_back { 0 } else { size }));
            }
            // The timeout grows with each try, in case the listener is only slow.
            let until = Instant::now() + 2 * round_trip + ROUND_INTERVAL * (1 << failures.min(3));
            while let Some(replies) = self.receive(until)?.filter(|_| best < Some(ceiling)) {
                for (_, reply, bytes) in replies.iter().filter(|reply| reply.1.kind == kind::SIZE) {
                    let size = (reply.number >> 1) as u16;
                    let is_whole = !is_back || *bytes >= reply.encode(size).len();
                    if is_whole && reply.number & 1 == u64::from(is_back) {
                        best = best.max(Some(size));
                    }
                }
            }
            failures = if best > before { 0 } else { failures + 1 };
        }
        Ok(best)
    }

    fn request(&self, kind: u8, number: u64) -> Request {
        Request { cookie: self.cookie, number, ..Request::new(kind, self.session, self.host) }
    }

    fn send_both(&mut self, kind: u8, number: u64) {
        let bytes = self.request(kind, number).encode(0);
        for (to, send_error) in [self.host, self.group].into_iter().zip(&mut self.send_errors) {
            *send_error = self.sockets.send(OWN, to, &bytes).or(send_error.take());
        }
    }

    /// The next replies of this session, with their lengths. `None` once `until` has passed.
    fn receive(&mut self, until: Instant) -> io::Result<Option<Vec<(Via, Reply, usize)>>> {
        let Some(left) = until.checked_duration_since(Instant::now()) else { return Ok(None) };
        let mut replies = Vec::new();
        for datagram in self.sockets.receive(left)? {
            let via = if datagram.socket == OWN { Via::Unicast } else { Via::Multicast };
            if let Some(reply) =
                Reply::decode(&datagram.bytes).filter(|r| r.session == self.session)
            {
                self.cookie = if via == Via::Unicast { reply.cookie } else { self.cookie };
                replies.push((via, reply, datagram.bytes.len()));
            }
        }
        Ok(Some(replies))
    }
}

fn sockets(
    setup: &Setup,
    interface: &Interface,
    group: SocketAddrV4,
) -> Result<SocketSet, PathError> {
    let own = net::open(net::any_address(0), interface, setup.ttl)?;
    Ok(SocketSet::new(vec![own, join(group, interface)?]))
}

/// How many tries it takes for loss alone to fail a size less than once in a million. `None` if
/// unicast is too lossy to tell.
fn tries(losses: &LossTracker) -> Option<u32> {
    let share = |is_out| {
        let stats = losses.of(Via::Unicast, is_out);
        stats.arrived as f64 / (stats.arrived + stats.lost).max(1) as f64
    };
    let failure = 1.0 - share(true) * share(false);
    (TRIES..=MAX_TRIES).find(|tries| failure.powi(*tries as i32) < 1e-6)
}
