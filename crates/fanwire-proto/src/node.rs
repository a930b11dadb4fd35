//! One node: it routes packets and calls to the machines, and sets the order in which they send.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use crate::closing::{CLOSING_TICK, Closing};
use crate::config::Config;
use crate::counters::Counters;
use crate::directory::{Directory, Peer, Record};
use crate::ids::{NodeId, SubscriptionId, TopicId};
use crate::io::{Out, Route, Sink, Via, Wire};
use crate::ledger::SubscriberStats;
use crate::log::{Incident, Log};
use crate::receive::{Inbound, Outside, Terms};
use crate::send::{Backlog, Claim, Outbound, Readiness, Refusal, TopicRefusal, WhenFull};
use crate::stage::Stage;
use crate::survey::{Lists, Survey};
use crate::time::{RunningClock, Time};
use crate::wire::{Beacon, Header, List, ListKind, ListWriter, Listing, Packet, Pattern, Query};

/// How often memory that has not been needed is given back.
const TIDY_INTERVAL: Duration = Duration::from_secs(5);

/// A listing's fields, at their longest.
const LISTING_HEADER: usize = 32;

/// Queries that wait for the next turn. Beyond this they are dropped, and asked again.
const MAX_QUERIES: usize = 64;

/// A node's randomness. The three must be independent, as the id is public.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub id: NodeId,
    pub secret: u64,
    pub seed: u64,
}

#[derive(Debug)]
enum Phase {
    Open,
    Closing(Closing),
    /// With the subscribers that had not confirmed everything.
    Closed(Vec<NodeId>),
}

/// The protocol of one node, with no socket and no clock.
///
/// Calls are valid in any order. Call [`Node::run`] after any of them, when a queue that was full
/// has room, when a socket that was full has room, and at [`Node::deadline`].
#[derive(Debug)]
pub struct Node {
    header: Header,
    datagram: usize,
    linger: Duration,
    max_delay: Option<Duration>,
    clock: RunningClock,
    directory: Directory,
    outbound: Outbound,
    inbound: Inbound,
    survey: Survey,
    queries: Vec<(SocketAddr, Query)>,
    log: Log,
    scratch: Vec<u8>,
    tidy_due: Time,
    phase: Phase,
}

impl Node {
    pub fn new(config: &Config, identity: Identity, now: Time) -> Self {
        let header = Header { domain: config.domain, source: identity.id };
        Self {
            header,
            datagram: config.datagram,
            linger: config.linger,
            max_delay: config.max_delay,
            clock: RunningClock::new(now),
            directory: Directory::new(config),
            outbound: Outbound::new(config, header, identity.secret),
            inbound: Inbound::new(config, identity.id, identity.seed),
            survey: Survey::default(),
            queries: Vec::new(),
            log: Log::new(config.max_delay),
            scratch: Vec::with_capacity(config.datagram),
            tidy_due: now + TIDY_INTERVAL,
            phase: Phase::Open,
        }
    }

    pub fn id(&self) -> NodeId {
        self.header.source
    }

    pub fn counters(&self) -> &Counters {
        &self.log.counters
    }

    /// For what only the caller can count.
    pub fn counters_mut(&mut self) -> &mut Counters {
        &mut self.log.counters
    }

    pub fn next_incident(&mut self) -> Option<Incident> {
        self.log.next_incident()
    }

    pub fn handle_datagram(
        &mut self,
        now: Time,
        from: SocketAddr,
        via: Via,
        datagram: &[u8],
        sink: &mut dyn Sink,
    ) {
        if matches!(self.phase, Phase::Closed(_)) {
            return;
        }
        let now = self.clock.read(now);
        let (header, packet) = match Packet::decode(datagram) {
            Ok(decoded) => decoded,
            Err(_) => return self.log.counters.datagrams_rejected += 1,
        };
        if header.domain != self.header.domain {
            self.log.counters.datagrams_rejected += 1;
            // Other domains are listed, so that silence can be explained.
            if let Packet::Beacon(beacon) = packet {
                self.directory.on_beacon(now, from, header, &beacon);
            }
            return;
        }
        let (node, own_id, log) = (header.source, self.header.source, &mut self.log);
        self.directory.heard(now, node);
        match packet {
            Packet::Data(_) => {}
            _ if packet.is_discovery() => log.counters.discovery_packets_received += 1,
            _ => log.counters.control_packets_received += 1,
        }
        match &packet {
            Packet::Beacon(beacon) => self.on_beacon(now, from, header, beacon, sink),
            Packet::Query(query) if self.queries.len() < MAX_QUERIES => {
                self.queries.push((from, *query));
            }
            Packet::Listing(listing) => self.survey.on_listing(node, listing),
            Packet::Status(status) if status.publisher == own_id => {
                self.outbound.on_status(from, node, status, log);
            }
            Packet::Nak(nak) if nak.publisher == own_id => {
                self.outbound.on_nak(now, from, node, nak, log);
            }
            Packet::Subscribe(ask) if ask.publisher == own_id => {
                if self.outbound.check_cookie(now, from, node, ask)
                    && self.directory.enrol(now, header, from).is_some()
                {
                    self.outbound.on_subscribe(now, from, node, ask, log);
                }
            }
            _ => self.inbound.on_packet(node, &packet, via, Outside { now, sink, log }),
        }
    }

    fn on_beacon(
        &mut self,
        now: Time,
        from: SocketAddr,
        header: Header,
        beacon: &Beacon<'_>,
        sink: &mut dyn Sink,
    ) {
        let Some(address) = self.directory.on_beacon(now, from, header, beacon) else { return };
        let (node, log) = (header.source, &mut self.log);
        if beacon.farewell {
            self.outbound.on_farewell(node, log);
            return self.inbound.lose(node, true, Outside { now, sink, log });
        }
        if beacon.publishes {
            self.inbound.meet(node, address, Outside { now, sink, log });
        }
        // A subscriber may believe in a session that this node ended while they were apart.
        if beacon.subscribes && self.outbound.topic_count() > 0 && !self.outbound.knows(node) {
            self.outbound.disown(address, node);
        }
    }

    /// Fires the timers, then sends control, one batch of repairs and one of data for each lane.
    /// Returns whether more could be sent at once.
    pub fn run(&mut self, now: Time, wire: &mut dyn Wire, sink: &mut dyn Sink) -> bool {
        if matches!(self.phase, Phase::Closed(_)) {
            return false;
        }
        let now = self.clock.read(now);
        let out =
            &mut Out { wire, header: self.header, scratch: &mut self.scratch, log: &mut self.log };
        if let Some(lateness) = self.clock.take_lateness() {
            out.log.delay(now, Stage::LateTimer, lateness);
        }
        if self.directory.is_sweep_due(now) {
            for node in self.directory.sweep(now, out) {
                self.outbound.on_silence(node, out.log);
                self.inbound.lose(node, false, Outside { now, sink, log: out.log });
            }
        }
        if now >= self.tidy_due {
            self.tidy_due = now + TIDY_INTERVAL;
            self.outbound.tidy();
            self.inbound.tidy();
        }
        self.outbound.run_timers(now, out.log);
        self.inbound.catch_up(Outside { now, sink, log: out.log });

        self.inbound.send(now, out);
        self.outbound.send_control(now, out);
        self.directory.send(now, out);
        self.survey.send(now, self.datagram, out);
        while let Some((to, query)) = self.queries.pop() {
            let size = query.size.min(self.datagram);
            answer(&self.outbound, &self.inbound, to, Query { size, ..query }, out);
        }
        let more = self.outbound.send_lanes(now, out);

        let mut deadline = (self.directory.deadline().min(self.survey.deadline()))
            .min(self.outbound.take_deadline(now).min(self.inbound.deadline(now)))
            .min(self.log.ledger.deadline());
        if let Phase::Closing(closing) = &mut self.phase {
            deadline = deadline.min(now + CLOSING_TICK);
            let drained = self.outbound.is_drained() && !self.outbound.owes_repairs();
            let unconfirmed = self.outbound.unconfirmed();
            if closing.is_over(now, drained, self.inbound.has_left(), &unconfirmed) {
                self.stop(wire);
                return false;
            }
        }
        self.clock.expect(now, deadline);
        more
    }

    /// When to run next, as of the last run.
    #[inline]
    pub fn deadline(&self) -> Time {
        if matches!(self.phase, Phase::Closed(_)) { Time::NEVER } else { self.clock.expected() }
    }

    fn after_change(&mut self) {
        self.log.budget = self.max_delay.into_iter().chain(self.inbound.shortest_delay()).min();
        let topics = self.outbound.topic_count() as u64;
        self.directory.set_record(Record {
            publishes: topics > 0,
            subscribes: !self.inbound.interests().is_empty(),
            version: topics + self.inbound.version().0,
        });
    }

    /// `name` must pass [`check_topic`](crate::check_topic). A name always gives the same topic.
    pub fn topic(&mut self, now: Time, name: &str) -> Result<TopicId, TopicRefusal> {
        let topic = self.outbound.topic(self.clock.read(now), name, &mut self.log)?;
        self.after_change();
        Ok(topic)
    }

    /// Numbers a message. A packet that is not full leaves only after [`Node::flush`].
    #[inline]
    pub fn publish(
        &mut self,
        topic: TopicId,
        data: &[u8],
        when_full: WhenFull,
    ) -> Result<Backlog, Refusal> {
        let backlog = self.outbound.publish(topic, data, when_full)?;
        self.log.counters.messages_published += 1;
        Ok(backlog)
    }

    pub fn claim(&mut self, topic: TopicId, len: usize) -> Result<Claim, Refusal> {
        self.outbound.claim(topic, len)
    }

    pub fn claimed(&self, claim: &Claim) -> &[u8] {
        self.outbound.claimed(claim)
    }

    pub fn claimed_mut(&mut self, claim: &Claim) -> &mut [u8] {
        self.outbound.claimed_mut(claim)
    }

    pub fn commit(&mut self, claim: Claim) -> Backlog {
        self.log.counters.messages_published += 1;
        self.outbound.commit(claim)
    }

    pub fn abandon(&mut self, claim: Claim) {
        self.outbound.abandon(claim);
    }

    /// Lets what has been published leave, once its batch is large or old enough.
    #[inline]
    pub fn flush(&mut self) {
        self.outbound.flush();
    }

    /// Lets what has been published leave, however small its batch.
    pub fn flush_now(&mut self) {
        self.outbound.flush_now();
    }

    /// Tells the time after [`Backlog::Begun`], so that the wait for a flush can be measured.
    pub fn start_waiting(&mut self, now: Time) {
        self.outbound.start_waiting(self.clock.read(now));
    }

    /// For a feed. After [`Readiness::Later`], run the node once more to set its deadline.
    pub fn readiness(&mut self, now: Time, topic: TopicId) -> Readiness {
        self.outbound.readiness(self.clock.read(now), topic)
    }

    pub fn subscriber_stats(&self) -> Vec<SubscriberStats> {
        let with_lag = |stats: &SubscriberStats| SubscriberStats {
            lag_packets: self.outbound.lag(stats.id),
            ..stats.clone()
        };
        self.log.ledger.stats().map(with_lag).collect()
    }

    /// Whether there is a latency budget, and so a reason to measure the stages that cost to.
    #[inline]
    pub fn has_budget(&self) -> bool {
        self.log.budget.is_some()
    }

    /// For a stage that only the caller can measure.
    pub fn note_delay(&mut self, now: Time, stage: Stage, delay: Duration) {
        self.log.delay(self.clock.peek(now), stage, delay);
    }

    /// As [`Node::note_delay`], for the longest of several that the caller has judged itself.
    pub fn note_delays(&mut self, now: Time, stage: Stage, longest: Duration, breaches: u64) {
        self.log.delays(self.clock.peek(now), stage, longest, breaches);
    }

    pub fn backlog(&self, topic: TopicId) -> Backlog {
        self.outbound.backlog(topic)
    }

    pub fn max_message(&self) -> usize {
        self.outbound.max_message()
    }

    /// The subscriptions that are sure to get the topic's next message.
    pub fn subscribers(&self, topic: TopicId) -> usize {
        self.outbound.subscribers(topic)
    }

    /// The node is still giving running subscribers time to join.
    pub fn is_holding(&self) -> bool {
        self.outbound.is_holding()
    }

    /// Everything published has been sent once.
    pub fn is_drained(&self) -> bool {
        self.outbound.is_drained()
    }

    /// The patterns must pass [`check_pattern`](crate::check_pattern). `None` if the node would
    /// have too many.
    pub fn subscribe(&mut self, patterns: &[&str], terms: Terms) -> Option<SubscriptionId> {
        let subscription = self.inbound.subscribe(patterns, terms);
        self.after_change();
        subscription
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.inbound.unsubscribe(subscription);
        self.after_change();
    }

    /// The other nodes that have been heard, of every domain.
    pub fn peers(&self) -> impl Iterator<Item = &Peer> {
        self.directory.peers().filter(|peer| peer.id != self.header.source)
    }

    /// Asks every node to announce itself.
    pub fn solicit(&mut self) {
        self.directory.solicit();
    }

    /// Starts to fetch the lists of the peers in this domain.
    pub fn start_survey(&mut self) {
        let Header { domain, source } = self.header;
        for peer in self.directory.peers().filter(|p| p.domain == domain && p.id != source) {
            self.survey.fetch(peer.id, peer.address);
        }
    }

    /// The lists, once every peer has answered or been given up.
    pub fn finish_survey(&mut self) -> Option<BTreeMap<NodeId, Lists>> {
        (self.survey.deadline() == Time::NEVER).then(|| self.survey.finish())
    }

    /// Ends this node's streams behind what has been published, and leaves other publishers.
    /// Running the node then sends what is left, lingers for repairs, and stops it.
    pub fn close(&mut self, now: Time) {
        if matches!(self.phase, Phase::Open) {
            self.phase = Phase::Closing(Closing::new(self.clock.read(now), self.linger));
            self.log.review(self.clock.read(now));
            self.outbound.end(&mut self.log);
            self.inbound.leave();
        }
    }

    /// Says farewell and stops, whatever is unconfirmed.
    pub fn stop(&mut self, wire: &mut dyn Wire) {
        if self.closed().is_none() {
            let (header, scratch, log) = (self.header, &mut self.scratch, &mut self.log);
            self.directory.send_farewell(&mut Out { wire, header, scratch, log });
            let unconfirmed = self.outbound.unconfirmed().into_iter();
            let binding = unconfirmed.filter_map(|(node, binding)| binding.then_some(node));
            self.phase = Phase::Closed(binding.collect());
        }
    }

    /// Once the node has stopped: the subscribers, passive ones apart, that lacked something.
    pub fn closed(&self) -> Option<&[NodeId]> {
        if let Phase::Closed(unconfirmed) = &self.phase { Some(unconfirmed) } else { None }
    }
}

/// The answer is no longer than the query, so it is of no use for flooding a third party.
fn answer(outbound: &Outbound, inbound: &Inbound, to: SocketAddr, query: Query, out: &mut Out) {
    let Some(room) = query.size.checked_sub(LISTING_HEADER) else { return };
    let (from, mut buffer) = (usize::try_from(query.from).unwrap_or(usize::MAX), Vec::new());
    let mut items = ListWriter::new(&mut buffer, room);
    let (topics, patterns) = (List::EMPTY, List::EMPTY);
    let mut listing = Listing { list: query.list, from: query.from, more: false, topics, patterns };
    match query.list {
        ListKind::Topics => {
            listing.more = outbound.list_topics(from, &mut items);
            listing.topics = items.finish();
        }
        ListKind::Patterns => {
            let mut patterns = inbound.interests().iter().skip(from);
            listing.more = !patterns.all(|(text, want)| items.push(&Pattern { want, text }));
            listing.patterns = items.finish();
        }
    }
    out.send(Route::Unicast(to), &Packet::Listing(listing));
}
