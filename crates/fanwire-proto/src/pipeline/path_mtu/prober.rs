//! Knows which paths are narrow, and starts the searches that measure them.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::search::{MtuSearch, SearchProgress};
use crate::base::config::Config;
use crate::base::ids::NodeId;
use crate::base::limits::{BASE_PACKET, IP_AND_UDP_HEADERS, MAX_LANES, MAX_PEERS, MIN_DATAGRAM};
use crate::base::mac::keyed_hash;
use crate::base::time::{Backoff, Time};
use crate::telemetry::mtu_checks::{MtuChecks, MtuTarget, RECHECK_ROUTINELY};
use crate::telemetry::{Notice, Telemetry};
use crate::transport::{PathLimits, TxContext};
use crate::wire::MtuAck;

/// A check beyond this many searches is dropped, and is requested again with the next lost packet.
const MAX_SEARCHES: usize = 256;
const MAX_PATHS: usize = MAX_PEERS + MAX_LANES;

/// While a narrow path carries large packets, it is tried with a larger probe at intervals that
/// double between these.
const FIRST_RAISE: Duration = Duration::from_secs(1);
const RAISE_CEILING: Duration = Duration::from_secs(16);

/// A path is forgotten once that larger probe is this overdue, as nothing large has been sent on
/// it.
const UNUSED: Duration = Duration::from_secs(60);

/// Lanes and subscribers come and go, so packet sizes are set again this often on narrow paths.
const RESIZE_INTERVAL: Duration = Duration::from_millis(20);

/// A path that carries less than the node's largest datagram.
#[derive(Debug)]
struct NarrowPath {
    /// Below `MIN_DATAGRAM` if not even that passes.
    size: usize,
    /// The member of a group that needs this size.
    member: Option<NodeId>,
    raise_timer: Backoff,
}

#[derive(Debug)]
pub(crate) struct MtuProber {
    secret: u64,
    /// The node's largest datagram, and how much of that is the overhead of encryption.
    ceiling: usize,
    encryption_overhead: usize,
    narrow: BTreeMap<SocketAddr, NarrowPath>,
    searches: Vec<MtuSearch>,
    searches_started: u64,
    /// When the searches of the last `RECHECK_ROUTINELY` ended.
    checked: BTreeMap<SocketAddr, Time>,
    resize_due: Time,
    /// The size in the last notice. Many paths usually share one narrow link.
    reported: Option<usize>,
}

impl MtuProber {
    /// `config` has the size of a datagram on the wire.
    pub fn new(config: &Config, secret: u64) -> Self {
        Self {
            secret,
            ceiling: config.datagram,
            encryption_overhead: config.key_overhead(),
            narrow: BTreeMap::new(),
            searches: Vec::new(),
            searches_started: 0,
            checked: BTreeMap::new(),
            resize_due: Time::NEVER,
            reported: None,
        }
    }

    /// Whether every path is in order, so that the node can send without this stage.
    #[inline]
    pub fn is_idle(&self, checks: &MtuChecks) -> bool {
        self.resize_due == Time::NEVER && self.searches.is_empty() && checks.is_empty()
    }

    /// Whether the lanes are now to be given their packet sizes.
    pub fn take_resize(&mut self, now: Time) -> bool {
        let is_due = now >= self.resize_due;
        if is_due {
            self.narrow.retain(|_, path| now - path.raise_timer.due() < UNUSED);
            self.resize_due =
                if self.narrow.is_empty() { Time::NEVER } else { now + RESIZE_INTERVAL };
        }
        is_due
    }

    pub fn deadline(&self) -> Time {
        self.searches.iter().map(MtuSearch::deadline).fold(Time::NEVER, Time::min)
    }

    /// Starts the searches that are due, and sends their probes.
    pub fn send_probes(&mut self, now: Time, tx: &mut TxContext<'_>) {
        while let Some((target, recheck)) = tx.telemetry.mtu_checks.pop() {
            self.check(now, target, recheck);
        }
        // A path that has fallen silent is forgotten. If it is still narrow, loss shows that again.
        for search in self.searches.extract_if(.., |search| search.is_unanswered(now)) {
            if search.is_raise {
                self.narrow.remove(&search.target.address);
                self.resize_due = Time::ZERO;
            }
        }
        for search in &mut self.searches {
            search.send(now, self.encryption_overhead, tx);
        }
    }

    fn next_secret(&mut self) -> u64 {
        self.searches_started += 1;
        keyed_hash(self.secret, ("probe", self.searches_started))
    }

    fn size_of(&self, address: SocketAddr) -> usize {
        self.narrow.get(&address).map_or(self.ceiling, |path| path.size)
    }

    fn search_of(&mut self, address: SocketAddr) -> Option<&mut MtuSearch> {
        self.searches.iter_mut().find(|search| search.target.address == address)
    }

    fn check(&mut self, now: Time, target: MtuTarget, recheck: Duration) {
        if let Some(search) = self.search_of(target.address) {
            return search.on_repeated_request(target);
        }
        let is_recent = self.checked.get(&target.address).is_some_and(|&at| now - at < recheck);
        let size = self.size_of(target.address);
        if !is_recent && size > MIN_DATAGRAM && self.searches.len() < MAX_SEARCHES {
            let search = MtuSearch::check(now, target, size, self.next_secret());
            self.searches.push(search);
        }
    }

    /// As `limit`, for packets that are about to be sent. Only traffic raises a path's size, so an
    /// idle node stays silent.
    pub fn on_send(&mut self, now: Time, address: SocketAddr, packets: &[&[u8]]) -> Option<usize> {
        let path = self.narrow.get_mut(&address)?;
        let (target, size) = (MtuTarget { address, member: path.member }, path.size);
        let is_due = packets.iter().any(|packet| packet.len() > BASE_PACKET)
            && self.searches.len() < MAX_SEARCHES
            && path.raise_timer.fire(now, RAISE_CEILING);
        if is_due && self.search_of(address).is_none() {
            let search = MtuSearch::raise(now, target, size..=self.ceiling, self.next_secret());
            self.searches.push(search);
        }
        self.limit(address)
    }

    pub fn on_ack(&mut self, now: Time, from: NodeId, ack: MtuAck, telemetry: &mut Telemetry) {
        let Some(index) = self.searches.iter().position(|search| search.awaits(ack)) else {
            return;
        };
        let search = &mut self.searches[index];
        let (progress, target, before) = (search.on_ack(now, ack), search.target, search.before);
        match progress {
            SearchProgress::Undecided => {}
            SearchProgress::AtLeast(size) => self.set_size(now, target, size),
            SearchProgress::Exactly(size) => {
                self.searches.swap_remove(index);
                self.set_size(now, target, size);
                self.checked.retain(|_, &mut at| now - at < RECHECK_ROUTINELY);
                self.checked.insert(target.address, now);
                if size < before && self.reported.replace(size) != Some(size) {
                    telemetry.report(notice(from, target.address, size));
                } else if size > before && self.narrow.is_empty() {
                    self.reported = None;
                }
            }
        }
    }

    fn set_size(&mut self, now: Time, target: MtuTarget, size: usize) {
        if size == self.size_of(target.address) {
            return;
        }
        self.resize_due = Time::ZERO;
        self.narrow.remove(&target.address);
        if size < self.ceiling && self.narrow.len() < MAX_PATHS {
            let mut raise_timer = Backoff::starting_now(FIRST_RAISE);
            raise_timer.fire(now, RAISE_CEILING);
            let path = NarrowPath { size, member: target.member, raise_timer };
            self.narrow.insert(target.address, path);
        }
    }
}

impl PathLimits for MtuProber {
    fn limit(&self, address: SocketAddr) -> Option<usize> {
        self.narrow.get(&address).map(|path| path.size.max(MIN_DATAGRAM))
    }
}

fn notice(node: NodeId, address: SocketAddr, size: usize) -> Notice {
    if size < MIN_DATAGRAM {
        let size = MIN_DATAGRAM + IP_AND_UDP_HEADERS;
        Notice::LargePacketsLost { subscriber: node, address, size, name: String::new() }
    } else {
        Notice::PacketsShrunk { node, address, mtu: size + IP_AND_UDP_HEADERS, name: String::new() }
    }
}
