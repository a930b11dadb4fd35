//! One node, as its caller drives it: datagrams and the time go in, packets and deliveries come
//! out.
//!
//! [`Node`] is the [`pipeline`](crate::pipeline) around an `Endpoint`, which hands each packet to
//! discovery or to one half of a session, and sets the order in which they send. The other files
//! here are the parts of a node that need both halves, and the accessors that group its API. This
//! layer may use every other.

mod addresses;
mod endpoint;
mod lifecycle;
mod listings;
mod memory;
mod peers;
mod publishing;
mod self_subscription;
mod stats;

use std::net::{IpAddr, SocketAddr};

use self::endpoint::Endpoint;
pub use self::peers::{LastHeard, Peers};
pub use self::publishing::{Publications, PublishPath};
pub use self::self_subscription::SelfSubscription;
pub use self::stats::{NodeStats, TelemetryWriter};
use crate::base::budget::Budget;
use crate::base::config::Config;
use crate::base::ids::{LinkId, NodeId, SubscriptionId};
use crate::base::network::Network;
use crate::base::time::{ClockReading, Time};
use crate::delivery::{Sink, SubscriptionOptions};
use crate::discovery::{Discovery, TopicView};
use crate::pipeline::Pipeline;
use crate::session::subscriber::{DirectReads, RxContext};
use crate::telemetry::counters::Counters;
use crate::telemetry::notice::Incident;
use crate::transport::ring::{RingOffer, RingReader};
use crate::transport::{PacketSource, TransportIo, Via};
use crate::wire::Header;

/// A node's randomness. The parts must be independent, as the id and the salt are public.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    pub id: NodeId,
    /// With the id, the salt makes this run's subkeys its own.
    pub salt: u64,
    /// Keys the cookies and tokens with which the node validates addresses.
    pub secret: u64,
    /// Seeds the generator for random delays.
    pub seed: u64,
}

/// The protocol of one node, with no socket and no clock.
///
/// Calls are valid in any order. Call [`Node::run`] after any of them, when a queue that was full
/// has room, when a socket that was full has room, and at [`Node::deadline`].
#[derive(Debug)]
pub struct Node {
    pipeline: Pipeline,
    endpoint: Endpoint,
}

impl Node {
    pub fn new(config: &Config, identity: Identity, now: Time) -> Self {
        let header = Header { domain: config.domain, source: identity.id };
        let plain = Config { datagram: config.datagram - config.key_overhead(), ..config.clone() };
        Self {
            pipeline: Pipeline::new(config, header, (identity.salt, identity.secret), now),
            endpoint: Endpoint::new(&plain, header, identity, now),
        }
    }

    pub fn id(&self) -> NodeId {
        self.endpoint.context.header.source
    }

    /// Takes a UDP datagram. A node with one network passes [`Network::A`].
    #[inline]
    pub fn handle_datagram(
        &mut self,
        now: Time,
        network: Network,
        from: SocketAddr,
        via: Via,
        datagram: &[u8],
        sink: &mut dyn Sink,
    ) {
        if self.closed().is_none() {
            let (clock, from) = (self.endpoint.wake(now), PacketSource { address: from, via });
            self.pipeline.receive_datagram(
                clock,
                (network, from),
                datagram,
                &mut self.endpoint,
                sink,
            );
        }
    }

    /// Takes a packet from a link. `from` is only shown to people.
    pub fn handle_link_packet(
        &mut self,
        now: Time,
        from: SocketAddr,
        via: Via,
        packet: &[u8],
        sink: &mut dyn Sink,
    ) {
        if self.closed().is_none() {
            let (clock, from) = (self.endpoint.wake(now), PacketSource { address: from, via });
            self.pipeline.receive_from_link(clock, from, packet, &mut self.endpoint, sink);
        }
    }

    /// A link has ended, and every packet that came on it has been handed over.
    pub fn handle_hangup(&mut self, now: Time, via: Via, error: &str, sink: &mut dyn Sink) {
        let Some(link) = via.link().filter(|_| self.closed().is_none()) else { return };
        let now = self.endpoint.wake(now).now;
        self.pipeline.on_hangup(link);
        let Endpoint { outbound, inbound, context, dirty, .. } = &mut self.endpoint;
        let telemetry = &mut context.telemetry;
        *dirty = true;
        if matches!(via, Via::Local(_)) {
            outbound.on_local_hangup(link, telemetry);
        }
        inbound.on_hangup(link, error, RxContext { now, sink, telemetry });
    }

    /// The publisher at the other end of a link has shared a ring, which may have failed to map.
    pub fn handle_ring(
        &mut self,
        link: LinkId,
        ring: Result<(RingOffer, Box<dyn RingReader>), String>,
    ) {
        self.endpoint.inbound.on_ring(link, ring);
    }

    /// Delivers what is new in the rings. Returns whether they may have more.
    #[inline]
    pub fn read_rings(&mut self, now: Time, sink: &mut dyn Sink) -> bool {
        self.endpoint.inbound.has_rings() && self.closed().is_none() && {
            let Endpoint { clock, inbound, context, .. } = &mut self.endpoint;
            let (now, telemetry) = (clock.read(now), &mut context.telemetry);
            inbound.read_rings(RxContext { now, sink, telemetry })
        }
    }

    /// Asks the rings' writers to wake this node. Returns false if there is something to read now.
    pub fn prepare_sleep(&mut self) -> bool {
        self.closed().is_some() || self.endpoint.inbound.prepare_sleep()
    }

    /// The sending half of a duty cycle: fires the timers, and then sends control packets, one
    /// batch of repairs and one batch of data for each lane. Returns whether more could be sent at
    /// once.
    pub fn run(&mut self, now: Time, io: &mut dyn TransportIo, sink: &mut dyn Sink) -> bool {
        if self.closed().is_some() {
            return false;
        }
        let clock = self.endpoint.wake(now);
        let run = |endpoint: &mut Endpoint, io: &mut dyn TransportIo| endpoint.run(clock, io, sink);
        let more = self.pipeline.transmit(clock, io, &mut self.endpoint, run);
        if self.closed().is_some() {
            self.pipeline.stop(&mut self.endpoint.context.telemetry.counters);
        }
        more
    }

    /// Whether a run would do nothing, given that the last run met no full socket and that only
    /// datagrams and messages have been handed over since. It brings the deadline up to date.
    #[inline]
    pub fn is_idle(&mut self, now: Time) -> bool {
        self.endpoint.is_idle(now)
    }

    /// When to run next, as of the last run.
    #[inline]
    pub fn deadline(&self) -> Time {
        if self.closed().is_some() { Time::NEVER } else { self.endpoint.clock.expected() }
    }

    /// This node's addresses on its networks have changed. An address that it lacks is unspecified.
    pub fn set_interface(&mut self, now: Time, primary: IpAddr, redundant: Option<IpAddr>) {
        let now = self.endpoint.wake(now).now;
        self.discovery_mut().set_interface(now, primary, redundant);
        self.endpoint.outbound.set_interface(now, primary);
        self.endpoint.inbound.set_interface(primary);
    }

    /// Ends this node's streams behind what has been published, and leaves other publishers.
    /// Running the node then sends what is left, lingers for repairs, and stops the node.
    pub fn close(&mut self, now: Time) {
        self.end(now, false);
    }

    /// As [`Node::close`]. If `aborted`, the subscribers are told that the streams were cut short.
    /// Only the first call of the two counts.
    pub fn end(&mut self, now: Time, aborted: bool) {
        self.endpoint.begin_closing(now, aborted);
    }

    /// Tells the peers that this node is leaving, and stops it, whatever is unconfirmed.
    pub fn stop(&mut self, io: &mut dyn TransportIo) {
        if self.closed().is_none() {
            // No time is given, so the last beacons are sent as if at the end of the last run.
            let clock = &self.endpoint.clock;
            let clock = ClockReading { real: clock.last_real(), now: clock.last() };
            self.pipeline.transmit(clock, io, &mut self.endpoint, Endpoint::stop);
            self.pipeline.stop(&mut self.endpoint.context.telemetry.counters);
        }
    }

    /// Once the node has stopped: the subscribers, passive ones apart, that lacked something.
    #[inline]
    pub fn closed(&self) -> Option<&[NodeId]> {
        self.endpoint.lifecycle.closed()
    }

    /// Counts a subscriber as unconfirmed, for a caller that has already lingered for it in vain.
    pub fn give_up_on(&mut self, node: NodeId) {
        self.endpoint.lifecycle.give_up_on(node);
    }

    /// The patterns must pass [`check_pattern`](crate::check_pattern). `None` if the node would
    /// have too many.
    pub fn subscribe(
        &mut self,
        patterns: &[&str],
        options: SubscriptionOptions,
    ) -> Option<SubscriptionId> {
        let subscription = self.endpoint.inbound.subscriptions_mut().add(patterns, options);
        self.endpoint.on_roles_changed();
        subscription
    }

    /// Adds the patterns that a subscription lacks. Returns false, having added none, if the node
    /// would have too many.
    pub fn add_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) -> bool {
        let has_room =
            self.endpoint.inbound.subscriptions_mut().add_patterns(subscription, patterns);
        self.endpoint.on_roles_changed();
        has_room
    }

    /// Removes those of the patterns that the subscription has, and returns how many that was. The
    /// streams that no other pattern matches stop with no end event.
    pub fn remove_patterns(&mut self, subscription: SubscriptionId, patterns: &[&str]) -> usize {
        let count = self.endpoint.inbound.remove_patterns(subscription, patterns);
        self.endpoint.on_roles_changed();
        count
    }

    pub fn unsubscribe(&mut self, subscription: SubscriptionId) {
        self.endpoint.inbound.unsubscribe(subscription);
        self.endpoint.on_roles_changed();
    }

    /// Moves what the subscriptions' backlogs hold into their queues, as far as those have room. A
    /// run does so too; this is for a node that has stopped.
    pub fn drain_backlogs(&mut self, sink: &mut dyn Sink) {
        self.endpoint.inbound.drain_backlogs(sink);
    }

    /// Whether messages have arrived that are not yet in their subscriptions' queues or backlogs, or
    /// were not when the node closed.
    pub fn has_undelivered(&self) -> bool {
        self.endpoint.inbound.has_undelivered()
    }

    /// Starts to follow a topic's views, which come from [`Node::next_view`]. Returns the present
    /// view if the topic was watched already. `topic` must pass
    /// [`check_topic`](crate::check_topic).
    pub fn watch(&mut self, now: Time, topic: &str) -> Option<TopicView> {
        self.endpoint.watch(now, topic)
    }

    /// Undoes one [`Node::watch`].
    pub fn unwatch(&mut self, topic: &str) {
        self.endpoint.views.unwatch(topic);
    }

    /// Call it after each run. Changes since the last call are merged.
    #[inline]
    pub fn next_view(&mut self) -> Option<TopicView> {
        self.endpoint.views.next_view()
    }

    /// For creating topics and publishing on them.
    #[inline(always)]
    pub fn publish_path(&mut self) -> PublishPath<'_> {
        PublishPath(&mut self.endpoint)
    }

    /// For subscriptions that read rings in place.
    #[inline(always)]
    pub fn direct_reads(&mut self) -> DirectReads<'_> {
        let Endpoint { inbound, context, .. } = &mut self.endpoint;
        DirectReads { inbound, counters: &mut context.telemetry.counters }
    }

    /// The state of this node's topics.
    #[inline(always)]
    pub fn publications(&self) -> Publications<'_> {
        Publications(&self.endpoint.outbound)
    }

    pub fn self_subscription(&self) -> SelfSubscription<'_> {
        SelfSubscription(&self.endpoint, self.id())
    }

    /// What this node knows of other nodes.
    pub fn peers(&self) -> Peers<'_> {
        Peers { endpoint: &self.endpoint, rejected: &self.pipeline.rejected }
    }

    pub fn discovery(&self) -> &Discovery {
        &self.endpoint.discovery
    }

    pub fn discovery_mut(&mut self) -> &mut Discovery {
        self.endpoint.dirty = true;
        &mut self.endpoint.discovery
    }

    /// Leaves out what was written to rings; [`NodeStats::all_counters`] adds that.
    #[inline]
    pub fn counters(&self) -> &Counters {
        &self.endpoint.context.telemetry.counters
    }

    /// For what only the caller can count.
    #[inline]
    pub fn counters_mut(&mut self) -> &mut Counters {
        &mut self.endpoint.context.telemetry.counters
    }

    pub fn stats(&self) -> NodeStats<'_> {
        NodeStats(&self.endpoint)
    }

    /// For the delays, shortages and notices that only the caller sees.
    #[inline]
    pub fn telemetry_writer(&mut self) -> TelemetryWriter<'_> {
        TelemetryWriter(&mut self.endpoint)
    }

    pub fn next_incident(&mut self) -> Option<Incident> {
        let mut incident = self.endpoint.context.telemetry.next_incident()?;
        incident.notice.fill_in_name(|node| self.endpoint.discovery.peers.name_of(node));
        Some(incident)
    }

    /// For whatever else peers make the caller hold.
    pub fn budget(&self) -> &Budget {
        &self.endpoint.memory.budget
    }

    /// The most memory that the node has used since the last call.
    pub fn take_memory_peak(&mut self) -> usize {
        self.endpoint.memory.take_peak()
    }
}
