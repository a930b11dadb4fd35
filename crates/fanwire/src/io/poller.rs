//! Decides which sockets to read in a turn, and reads them into the node.

use std::time::Duration;

use fanwire_proto::wire::Channel;
use fanwire_proto::{Network, Node, Rng, Route, Sink, Stage, Time, TransportIo, Via};
use fanwire_sys::{PollSet, ReceiveBatch};

use super::privacy::{Arrival, Verdict};
use super::sockets::redundant::{BEACONS_B, FIRST_GROUP_OF_TWO, LANES_OUT_B, OWN_B};
use super::sockets::{BEACONS, FIRST_GROUP, LANES_OUT, LINKS, OWN, Sockets};

/// The most datagrams, or bundles of them, read from one socket in one turn.
const SLOTS: usize = 32;

/// A spinning node reads its busy socket on every turn, and asks after the others this often.
const QUIET_INTERVAL: Duration = Duration::from_micros(50);

/// Where every message has gone through rings, asking that often would be the 99th percentile.
const RINGS_ONLY_INTERVAL: Duration = Duration::from_micros(200);

/// Requests and repairs come to a quiet socket, so for a while after each it is asked more often.
const ALERT_INTERVAL: Duration = Duration::from_micros(8);
const ALERT_FOR: Duration = Duration::from_millis(20);

/// Beside rings, a socket that has been quiet for this long is not worth a system call each turn.
const BUSY_FOR: Duration = Duration::from_millis(10);

/// How long beacons wait for the other sockets to be emptied.
const BEACON_PATIENCE: Duration = Duration::from_millis(20);

/// Under a latency budget, how often the kernel is asked how long a datagram waited in a socket.
const AGE_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Debug)]
pub(crate) struct SocketPoller {
    batch: ReceiveBatch,
    /// The socket that last had messages, and when that was noticed.
    busy: Option<(usize, Time)>,
    /// The last read of it had data too, so a burst is under way.
    flowing: bool,
    asked_at: Time,
    /// The count of repair requests, both ways, and until when that keeps the node alert.
    alert: (u64, Time),
    beacons_due: Time,
    age_due: Time,
    host_only: bool,
    loss: f64,
    rng: Rng,
}

/// Where datagrams go.
pub(crate) struct Target<'a> {
    pub now: Time,
    pub sockets: &'a mut Sockets,
    pub node: &'a mut Node,
    pub sink: &'a mut dyn Sink,
}

impl Target<'_> {
    #[inline]
    fn hand_over(&mut self, network: Network, arrival: Arrival, datagram: &[u8]) {
        let privacy = self.sockets.privacy.as_mut();
        let packet = match privacy.map_or(Verdict::Plain, |p| p.screen(self.now, arrival, datagram))
        {
            Verdict::Plain => datagram,
            Verdict::Opened(packet) => packet,
            Verdict::Ignored => return,
            Verdict::Rejected => return self.node.counters_mut().datagrams_rejected += 1,
            Verdict::Unsealed => {
                self.sockets.send(Route::Unicast(arrival.from), &[&[]]);
                return self.node.counters_mut().datagrams_rejected += 1;
            }
        };
        let via = if arrival.channel == Channel::Unicast { Via::Unicast } else { Via::Multicast };
        self.node.handle_datagram(self.now, network, arrival.from, via, packet, self.sink);
    }
}

impl SocketPoller {
    pub fn new(host_only: bool, loss: f64, seed: u64) -> Self {
        Self {
            batch: ReceiveBatch::new(SLOTS),
            busy: None,
            flowing: false,
            asked_at: Time::ZERO,
            alert: (0, Time::ZERO),
            beacons_due: Time::ZERO,
            age_due: Time::ZERO,
            host_only,
            loss,
            rng: Rng::new(seed),
        }
    }

    /// Reads without knowing what is ready, in as few system calls as it can. Returns whether a
    /// socket may have more.
    #[inline]
    pub fn read_any(&mut self, polled: &mut PollSet, to: &mut Target<'_>) -> bool {
        let counters = to.node.counters();
        let naks = counters.naks_sent + counters.naks_received;
        if naks != self.alert.0 {
            self.alert = (naks, to.now + ALERT_FOR);
        }
        let interval = if to.now < self.alert.1 {
            ALERT_INTERVAL
        } else if counters.delivered_shm > 0
            && counters.data_packets_sent + counters.data_packets_received == 0
        {
            RINGS_ONLY_INTERVAL
        } else {
            QUIET_INTERVAL
        };
        if to.now < self.asked_at + interval {
            let has_rings = to.sockets.links.any_local();
            match self.busy.filter(|_| !self.heeds_only_rings(to)) {
                Some((LINKS, _)) => return self.read_links(to),
                // The first copy may come on either network.
                Some(_) if to.sockets.has_two_networks() => {}
                Some((busy, _)) => {
                    // Asking for one is quicker, and a lone message is the case that needs it most.
                    let count = self.read(busy, if self.flowing { SLOTS } else { 1 }, to);
                    self.flowing = count > 0;
                    if self.flowing {
                        self.busy = Some((busy, to.now));
                    }
                    return count == SLOTS;
                }
                None if has_rings => return false,
                None => {}
            }
        }
        self.asked_at = to.now;
        polled.wait(Some(Duration::ZERO)).is_ok_and(|ready| ready > 0)
            && self.read_ready(polled, to)
    }

    /// Any socket may end the sleep, so the next turn asks after them all.
    pub fn expect_sleep(&mut self) {
        self.asked_at = Time::ZERO;
    }

    /// Whether messages have lately come through rings alone.
    #[inline]
    pub fn heeds_only_rings(&self, to: &Target<'_>) -> bool {
        to.sockets.links.any_local()
            && self.busy.is_none_or(|(_, since)| to.now >= since + BUSY_FOR)
    }

    /// Reads the sockets that `polled` found ready. Returns whether one may have more.
    pub fn read_ready(&mut self, polled: &PollSet, to: &mut Target<'_>) -> bool {
        let ready = |socket: usize| socket + 1 < polled.len() && polled.readable(socket + 1);
        let (mut more, two) = (false, to.sockets.has_two_networks());
        let first_group = if two { FIRST_GROUP_OF_TWO } else { FIRST_GROUP };
        let ready_of = |a, b| [a, b].into_iter().take(1 + usize::from(two)).filter(|&s| ready(s));
        for socket in (first_group..to.sockets.count()).filter(|&socket| ready(socket)) {
            more |= self.read(socket, SLOTS, to) == SLOTS;
            self.busy = Some((socket, to.now));
        }
        for own in ready_of(OWN, OWN_B) {
            // Repairs come here too, and must not draw attention from their group.
            let before = to.node.counters().delivered_unicast;
            more |= self.read(own, SLOTS, to) == SLOTS;
            if to.node.counters().delivered_unicast > before {
                self.busy = Some((own, to.now));
            }
        }
        more |= ready(LINKS) && self.read_links(to);
        for lanes_out in ready_of(LANES_OUT, LANES_OUT_B) {
            // Nothing belongs here, but left unread it would keep the node awake.
            let strays = to.sockets.get(lanes_out).receive(&mut self.batch, SLOTS).unwrap_or(0);
            to.node.counters_mut().datagrams_rejected += strays as u64;
        }
        // A farewell should not overtake the data that was sent before it.
        if !more || to.now >= self.beacons_due {
            self.beacons_due = to.now + BEACON_PATIENCE;
            for beacons in ready_of(BEACONS, BEACONS_B) {
                more |= self.read(beacons, SLOTS, to) == SLOTS;
            }
        }
        more
    }

    fn read_links(&mut self, to: &mut Target<'_>) -> bool {
        let before = to.node.counters().delivered_tcp;
        let Sockets { links, privacy, .. } = &mut *to.sockets;
        let more = links.serve(to.now, to.node, to.sink, privacy.as_deref_mut());
        if std::mem::take(&mut links.has_secrets) {
            let released = privacy.as_mut().map(|privacy| privacy.serve()).unwrap_or_default();
            released.iter().for_each(|held| to.hand_over(Network::A, held.arrival, &held.datagram));
        }
        if to.node.counters().delivered_tcp > before {
            self.busy = Some((LINKS, to.now));
        }
        while let Some(notice) = to.sockets.links.notices.pop() {
            to.sockets.notice(notice);
        }
        more
    }

    #[inline]
    fn read(&mut self, socket: usize, slots: usize, to: &mut Target<'_>) -> usize {
        // An error here reports an earlier packet's fate, which the protocol learns by itself.
        let Ok(count @ 1..) = to.sockets.get(socket).receive(&mut self.batch, slots) else {
            return 0;
        };
        let network = to.sockets.network_of(socket);
        let (own, beacons) =
            if network == Network::A { (OWN, BEACONS) } else { (OWN_B, BEACONS_B) };
        if socket != beacons && to.now >= self.age_due && to.node.stats().has_latency_budget() {
            self.age_due = to.now + AGE_INTERVAL;
            let age = to.sockets.get(socket).age_of_last_datagram();
            to.node.reporter().delay(to.now, Stage::SocketQueue, age.unwrap_or_default());
        }
        let channel = match socket {
            _ if socket == own => Channel::Unicast,
            _ if socket == beacons => Channel::Beacon,
            _ => Channel::Group,
        };
        for (from, datagram) in self.batch.datagrams() {
            if self.host_only && !from.ip().is_loopback() {
                to.node.counters_mut().datagrams_rejected += 1;
            } else if self.loss > 0.0 && self.rng.unit() < self.loss {
                to.node.counters_mut().datagrams_dropped_by_injection += 1;
            } else {
                let arrival = Arrival { from: from.into(), channel, socket: Some(socket) };
                to.hand_over(network, arrival, datagram);
            }
        }
        count
    }
}
