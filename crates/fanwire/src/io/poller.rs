//! Decides which sockets to read in a duty cycle, and reads them into the node.
//!
//! A spinning node cannot afford a `ppoll` in every duty cycle. It reads the *hot* socket, which
//! last brought messages, in every cycle, and polls all the sockets only at an interval.

use std::time::Duration;

use fanwire_proto::wire::Channel;
use fanwire_proto::{Network, Node, Rng, Route, Sink, Stage, Time, TransportIo, Via};
use fanwire_sys::{PollSet, Ready, ReceiveBatch};

use super::isolation::{Arrival, Screened};
use super::poll_registry::FIRST_SOCKET;
use super::socket_id::SocketId;
use super::sockets::Sockets;

/// The most datagrams, or bundles of them, read from one socket in one duty cycle.
const SLOTS: usize = 32;

/// How often a spinning node polls all its sockets.
const POLL_INTERVAL: Duration = Duration::from_micros(50);

/// The interval where every message has gone through rings. Polling more often would set the 99th
/// percentile of a ring's latency.
const RINGS_ONLY_INTERVAL: Duration = Duration::from_micros(200);

/// The interval for a while after each NAK, as NAKs and repairs do not come to the hot socket.
const REPAIR_INTERVAL: Duration = Duration::from_micros(8);
const REPAIR_PERIOD: Duration = Duration::from_millis(20);

/// Beside rings, a socket that has been quiet for this long is no longer read in every duty cycle.
const HOT_FOR: Duration = Duration::from_millis(10);

/// Datagrams that come closer together than this are read in batches.
const BURST_GAP: Duration = Duration::from_micros(20);

/// The longest that beacons wait for the other sockets to be emptied.
const MAX_BEACON_DELAY: Duration = Duration::from_millis(20);

/// Under a latency budget, how often the kernel is asked how long a datagram waited in a socket.
const AGE_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Debug)]
pub(super) struct SocketPoller {
    batch: ReceiveBatch,
    /// The sockets that the last poll found ready. It is kept for its allocation.
    ready: Vec<SocketId>,
    /// The hot socket, and when it last had messages.
    hot: Option<(SocketId, Time)>,
    /// The last read of the hot socket had data, so a burst may be under way.
    in_burst: bool,
    polled_at: Time,
    /// The NAKs sent and received so far.
    naks: u64,
    repairing_until: Time,
    beacons_due: Time,
    age_due: Time,
    host_only: bool,
    /// The share of datagrams to drop, from the setting `inject-loss`.
    loss: f64,
    rng: Rng,
}

/// Where datagrams are read from, and where they go.
pub(super) struct ReadContext<'a> {
    pub now: Time,
    pub sockets: &'a mut Sockets,
    pub node: &'a mut Node,
    pub sink: &'a mut dyn Sink,
}

impl ReadContext<'_> {
    /// Gives the node a datagram, unless the user isolation rejects it or holds it back.
    #[inline]
    fn dispatch(&mut self, network: Network, arrival: Arrival, datagram: &[u8]) {
        let screened = match &mut self.sockets.isolation {
            Some(isolation) => isolation.screen(self.now, arrival, datagram),
            None => Screened::Plain,
        };
        let packet = match screened {
            Screened::Plain => datagram,
            Screened::Decrypted(packet) => packet,
            Screened::Ignored => return,
            Screened::Rejected => return self.node.counters_mut().datagrams_rejected += 1,
            Screened::Unencrypted => {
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
            ready: Vec::with_capacity(64),
            hot: None,
            in_burst: false,
            polled_at: Time::ZERO,
            naks: 0,
            repairing_until: Time::ZERO,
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
    pub fn read_any(&mut self, polled: &mut PollSet, cx: &mut ReadContext<'_>) -> bool {
        if cx.now < self.polled_at + self.poll_interval(cx) {
            match self.hot.filter(|_| !self.is_rings_only(cx)) {
                Some((SocketId::Links, _)) => return self.read_links(cx),
                // The first copy of a packet may come on either network, so all sockets are polled.
                Some(_) if cx.sockets.has_two_networks() => {}
                Some((hot, _)) => return self.read_hot(hot, cx),
                None if cx.sockets.links.any_local() => return false,
                None => {}
            }
        }
        self.poll_all(polled, cx)
    }

    /// Reads the sockets that an epoll set found ready, whose tokens are their places in
    /// `Sockets::ids`. Returns whether a socket may have more.
    pub fn read_after_wake(&mut self, ready: &[Ready], cx: &mut ReadContext<'_>) -> bool {
        self.ready.clear();
        self.ready.extend(ready.iter().filter_map(|it| cx.sockets.ids.get(it.token as usize)));
        // Asking the kernel for one datagram is quicker. A second one has woken a thread of its own.
        if let Some((hot @ (SocketId::Group(..) | SocketId::Unicast(_)), last)) = self.hot
            && self.ready == [hot]
            && cx.now >= last + BURST_GAP
        {
            self.read(hot, 1, cx);
            self.hot = Some((hot, cx.now));
            return false;
        }
        self.read_listed(cx)
    }

    #[inline]
    fn poll_all(&mut self, polled: &mut PollSet, cx: &mut ReadContext<'_>) -> bool {
        self.polled_at = cx.now;
        polled.wait(Some(Duration::ZERO)).is_ok_and(|ready| ready > 0)
            && self.read_ready(polled, cx)
    }

    #[inline]
    fn poll_interval(&mut self, cx: &ReadContext<'_>) -> Duration {
        let counters = cx.node.counters();
        let naks = counters.naks_sent + counters.naks_received;
        if naks != self.naks {
            (self.naks, self.repairing_until) = (naks, cx.now + REPAIR_PERIOD);
        }
        if cx.now < self.repairing_until {
            REPAIR_INTERVAL
        } else if counters.delivered_shm > 0
            && counters.data_packets_sent + counters.data_packets_received == 0
        {
            RINGS_ONLY_INTERVAL
        } else {
            POLL_INTERVAL
        }
    }

    #[inline]
    fn read_hot(&mut self, hot: SocketId, cx: &mut ReadContext<'_>) -> bool {
        // Asking the kernel for one datagram is quicker, and a lone message needs that most.
        let count = self.read(hot, if self.in_burst { SLOTS } else { 1 }, cx);
        self.in_burst = count > 0;
        if self.in_burst {
            self.hot = Some((hot, cx.now));
        }
        count == SLOTS
    }

    pub fn expect_sleep(&mut self) {
        self.polled_at = Time::ZERO;
    }

    /// Whether messages have lately come through rings alone.
    #[inline]
    pub fn is_rings_only(&self, cx: &ReadContext<'_>) -> bool {
        cx.sockets.links.any_local() && self.hot.is_none_or(|(_, last)| cx.now >= last + HOT_FOR)
    }

    /// Reads the sockets that `polled` found ready. Returns whether a socket may have more.
    pub fn read_ready(&mut self, polled: &PollSet, cx: &mut ReadContext<'_>) -> bool {
        let entries = cx.sockets.ids.iter().zip(FIRST_SOCKET..polled.len());
        self.ready.clear();
        self.ready.extend(entries.filter(|&(_, entry)| polled.readable(entry)).map(|(&id, _)| id));
        self.read_listed(cx)
    }

    fn read_listed(&mut self, cx: &mut ReadContext<'_>) -> bool {
        self.ready.sort_unstable();
        let beacons = self.ready.partition_point(|id| !matches!(id, SocketId::Beacons(_)));
        let mut has_more = false;
        for index in 0..beacons {
            has_more |= self.read_socket(self.ready[index], cx);
        }
        // The beacon with which a node leaves should not overtake the data that it sent before.
        if !has_more || cx.now >= self.beacons_due {
            self.beacons_due = cx.now + MAX_BEACON_DELAY;
            for index in beacons..self.ready.len() {
                has_more |= self.read_socket(self.ready[index], cx);
            }
        }
        has_more
    }

    /// Returns whether the socket may have more.
    fn read_socket(&mut self, id: SocketId, cx: &mut ReadContext<'_>) -> bool {
        let delivered = cx.node.counters().delivered_unicast;
        let count = match id {
            SocketId::Links => return self.read_links(cx),
            // Nothing belongs on a socket that only sends, but unread it would keep the node awake.
            SocketId::Multicast(_) => {
                cx.node.counters_mut().datagrams_rejected += self.receive(id, SLOTS, cx) as u64;
                return false;
            }
            _ => self.read(id, SLOTS, cx),
        };
        let is_hot = match id {
            SocketId::Group(..) => true,
            // Repairs come by unicast too, and must not take the place of their group's socket.
            SocketId::Unicast(_) => cx.node.counters().delivered_unicast > delivered,
            _ => false,
        };
        if is_hot {
            self.hot = Some((id, cx.now));
        }
        count == SLOTS
    }

    fn read_links(&mut self, cx: &mut ReadContext<'_>) -> bool {
        let delivered = cx.node.counters().delivered_tcp;
        let Sockets { links, isolation, .. } = &mut *cx.sockets;
        let has_more = links.serve(cx.now, cx.node, cx.sink, isolation.as_deref_mut());
        if std::mem::take(&mut links.secrets_readable) {
            let released =
                isolation.as_mut().map(|isolation| isolation.serve()).unwrap_or_default();
            released.iter().for_each(|held| cx.dispatch(Network::A, held.arrival, &held.datagram));
        }
        if cx.node.counters().delivered_tcp > delivered {
            self.hot = Some((SocketId::Links, cx.now));
        }
        has_more
    }

    /// Fills the batch from a UDP socket, and returns how many slots that took.
    #[inline]
    fn receive(&mut self, id: SocketId, slots: usize, cx: &mut ReadContext<'_>) -> usize {
        // An error here reports an earlier packet's fate, which the protocol learns by itself.
        cx.sockets.udp(id).and_then(|udp| udp.receive(&mut self.batch, slots).ok()).unwrap_or(0)
    }

    /// Reads a UDP socket into the node, and returns how many slots that took.
    #[inline]
    fn read(&mut self, id: SocketId, slots: usize, cx: &mut ReadContext<'_>) -> usize {
        let count = self.receive(id, slots, cx);
        if count == 0 {
            return 0;
        }
        let channel = match id {
            SocketId::Unicast(_) => Channel::Unicast,
            SocketId::Beacons(_) => Channel::Beacon,
            _ => Channel::Group,
        };
        if channel != Channel::Beacon
            && cx.now >= self.age_due
            && cx.node.stats().has_latency_budget()
        {
            self.age_due = cx.now + AGE_INTERVAL;
            let age = cx.sockets.udp(id).and_then(|udp| udp.age_of_last_datagram());
            cx.node.telemetry_writer().delay(cx.now, Stage::SocketQueue, age.unwrap_or_default());
        }
        let network = id.network();
        for (from, datagram) in self.batch.datagrams() {
            if self.host_only && !from.ip().is_loopback() {
                cx.node.counters_mut().datagrams_rejected += 1;
            } else if self.loss > 0.0 && self.rng.unit() < self.loss {
                cx.node.counters_mut().datagrams_dropped_by_injection += 1;
            } else {
                // A beacon may come from a host that this node has no way to reach.
                if channel != Channel::Beacon {
                    cx.sockets.silent_hosts.record_heard(cx.now, *from.ip());
                }
                let arrival = Arrival { from: from.into(), channel, socket: Some(id) };
                cx.dispatch(network, arrival, datagram);
            }
        }
        count
    }
}
