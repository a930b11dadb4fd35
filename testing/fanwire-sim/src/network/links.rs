//! Links, which are TCP and Unix connections. A link is ordered and has bounded buffers, and lasts
//! until one end closes or the network breaks it.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::time::Duration;

use fanwire_proto::{LinkId, RingOffer, RingReader, Time, Via};

use super::SimNetwork;
use super::datagram::Datagram;
use crate::base::keys::NodeKey;
use crate::micros;

/// The bytes that one duty cycle reads from one link.
const READ_BATCH: usize = 256 << 10;

/// As in the reactor, a full link still queues short packets, up to a bound.
const SHORT_PACKET: usize = 128;
const SHORT_QUEUE: usize = 128 << 10;

const LOCAL_DELAY: Duration = micros(5);

/// One end of one link.
pub(crate) type EndKey = (NodeKey, LinkId);

#[derive(Debug)]
pub(crate) enum LinkItem {
    Packet(Datagram),
    Ring(RingOffer, Box<dyn RingReader>),
    Hangup(&'static str),
}

impl LinkItem {
    fn len(&self) -> usize {
        if let Self::Packet(datagram) = self { datagram.bytes.len() } else { 0 }
    }
}

#[derive(Debug)]
pub(crate) struct LinkEnd {
    pub via: Via,
    /// The other end. `source` is its address, as seen from here.
    pub far: EndKey,
    pub source: SocketAddr,
    pub dialled: bool,
    /// Nothing that this end sends arrives any more, though its node may not know that yet.
    broken: bool,
    /// The items that are in flight to this end or unread, each with its time of arrival.
    incoming: VecDeque<(Time, LinkItem)>,
    /// The items that the kernel has not taken. They are lost if the process ends.
    unsent: VecDeque<LinkItem>,
    unsent_bytes: usize,
    /// The bytes that the kernels at both ends have room for, and when that room last grew.
    room: isize,
    room_at: Time,
    /// When the last item that this end sent will have passed the bottleneck.
    busy_until: Time,
}

#[derive(Debug, Default)]
pub(crate) struct Links {
    ends: BTreeMap<EndKey, LinkEnd>,
    last_id: u64,
    /// The nodes that have something to read or room to write, and when.
    pub wakes: Vec<(NodeKey, Time)>,
}

impl Links {
    pub fn of(&self, node: NodeKey) -> impl Iterator<Item = (LinkId, &LinkEnd)> {
        self.ends.range((node, LinkId(0))..=(node, LinkId(u64::MAX))).map(|(key, end)| (key.1, end))
    }

    pub fn get(&self, key: EndKey) -> Option<&LinkEnd> {
        self.ends.get(&key)
    }

    /// `addresses` are the caller's and the listener's, as the other sees them.
    pub fn connect(
        &mut self,
        [caller, listener]: [NodeKey; 2],
        addresses: [SocketAddr; 2],
        kind: fn(LinkId) -> Via,
        buffer: usize,
    ) -> LinkId {
        self.last_id += 2;
        let keys = [(caller, LinkId(self.last_id - 1)), (listener, LinkId(self.last_id))];
        for (near, far) in [(0, 1), (1, 0)] {
            let end = LinkEnd {
                via: kind(keys[near].1),
                far: keys[far],
                source: addresses[far],
                dialled: near == 0,
                broken: false,
                incoming: VecDeque::new(),
                unsent: VecDeque::new(),
                unsent_bytes: 0,
                room: buffer as isize,
                room_at: Time::ZERO,
                busy_until: Time::ZERO,
            };
            self.ends.insert(keys[near], end);
        }
        keys[0].1
    }

    /// Makes a TCP link whose caller learns at `at` that it was refused.
    pub fn refuse(&mut self, caller: NodeKey, address: SocketAddr, at: Time) -> LinkId {
        let link = self.connect([caller; 2], [address; 2], Via::Tcp, usize::MAX / 2);
        self.ends.remove(&self.ends[&(caller, link)].far.clone());
        self.hang_up_at((caller, link), at, "connection refused");
        link
    }

    /// Takes all of the items or none, and returns whether it took them.
    pub fn send(
        &mut self,
        now: Time,
        key: EndKey,
        items: Vec<LinkItem>,
        network: &mut SimNetwork,
    ) -> bool {
        let Some(end) = self.ends.get_mut(&key) else { return false };
        let passes_when_full = match &items[..] {
            [LinkItem::Ring(..)] => true,
            [one] => one.len() <= SHORT_PACKET && end.unsent_bytes < SHORT_QUEUE,
            _ => false,
        };
        let was_full = !end.unsent.is_empty();
        if was_full && !passes_when_full {
            return false;
        }
        end.unsent_bytes += items.iter().map(LinkItem::len).sum::<usize>();
        end.unsent.extend(items);
        if !was_full {
            self.flush(now, key, network);
        }
        true
    }

    /// Gives the kernel what it has room for. Returns whether that emptied the backlog.
    pub fn flush(&mut self, now: Time, key: EndKey, network: &mut SimNetwork) -> bool {
        while let Some(end) = self.ends.get_mut(&key).filter(|end| end.room > 0)
            && let Some(item) = end.unsent.pop_front()
        {
            end.room -= item.len() as isize;
            end.unsent_bytes -= item.len();
            let emptied = end.unsent.is_empty();
            self.carry(now, key, item, network);
            if emptied {
                return true;
            }
        }
        false
    }

    fn carry(&mut self, now: Time, key: EndKey, item: LinkItem, network: &mut SimNetwork) {
        let Some(end) = self.ends.get_mut(&key).filter(|end| !end.broken) else { return };
        let far = end.far;
        let arrival = match end.via {
            Via::Local(_) => Ok(now + LOCAL_DELAY),
            _ => network.carry_stream(now, (key.0, far.0), item.len(), &mut end.busy_until),
        };
        match arrival {
            Ok(at) => self.queue(far, at, item),
            Err(at) => [key, far].into_iter().for_each(|end| self.hang_up_at(end, at, "timed out")),
        }
    }

    fn queue(&mut self, key: EndKey, at: Time, item: LinkItem) {
        let Some(end) = self.ends.get_mut(&key).filter(|end| !end.broken) else { return };
        let at = end.incoming.back().map_or(at, |(last, _)| at.max(*last));
        end.broken = matches!(item, LinkItem::Hangup(_));
        end.incoming.push_back((at, item));
        self.wakes.push((key.0, at));
    }

    fn hang_up_at(&mut self, key: EndKey, at: Time, error: &'static str) {
        self.queue(key, at, LinkItem::Hangup(error));
    }

    /// Drops what is in flight to this end, whose node learns at `at` that the link is broken.
    pub fn sever(&mut self, now: Time, key: EndKey, at: Time) {
        if let Some(end) = self.ends.get_mut(&key).filter(|end| !end.broken) {
            end.incoming.retain(|(arrival, _)| *arrival <= now);
            self.hang_up_at(key, at, "connection reset");
        }
    }

    /// What the kernel has taken still arrives, unless this end leaves something unread, in which
    /// case TCP resets the connection.
    pub fn close(&mut self, now: Time, key: EndKey, network: &mut SimNetwork) {
        let Some(end) = self.ends.get(&key) else { return };
        if !end.broken && matches!(end.via, Via::Tcp(_)) && !end.incoming.is_empty() {
            let far = self.ends.get_mut(&end.far.clone()).filter(|far| !far.broken);
            far.into_iter().for_each(|far| far.incoming.retain(|(arrival, _)| *arrival <= now));
        }
        self.carry(now, key, LinkItem::Hangup("the other end closed it"), network);
        self.ends.remove(&key);
    }

    /// Reads a batch of what has arrived. Reading a hang-up removes the end.
    pub fn read(&mut self, now: Time, key: EndKey, network: &SimNetwork) -> Vec<LinkItem> {
        let Some(end) = self.ends.get_mut(&key) else { return Vec::new() };
        let (mut items, mut bytes, far, via) = (Vec::new(), 0, end.far, end.via);
        while bytes < READ_BATCH && end.incoming.front().is_some_and(|(at, _)| *at <= now) {
            items.extend(end.incoming.pop_front().map(|(_, item)| item));
            bytes += items.last().map_or(0, LinkItem::len);
        }
        if matches!(items.last(), Some(LinkItem::Hangup(_))) {
            self.ends.remove(&key);
        }
        if let Some(sender) = self.ends.get_mut(&far).filter(|_| bytes > 0) {
            let is_local = matches!(via, Via::Local(_));
            if sender.room <= 0 {
                sender.room_at =
                    now + if is_local { LOCAL_DELAY } else { network.conditions_to(far.0).delay };
            }
            sender.room += bytes as isize;
            self.wakes.extend((!sender.unsent.is_empty()).then_some((far.0, sender.room_at)));
        }
        items
    }

    /// When one of the node's links is next readable, or has room that it waits for.
    pub fn due(&self, node: NodeKey) -> Time {
        let times = self.of(node).flat_map(|(_, end)| {
            let writable = (!end.unsent.is_empty() && end.room > 0).then_some(end.room_at);
            end.incoming.front().map(|(at, _)| *at).into_iter().chain(writable)
        });
        times.min().unwrap_or(Time::NEVER)
    }
}
