//! One node with its application.

use std::time::Duration;

use fanwire_proto::wire::DirectFragment;
use fanwire_proto::{
    Delivery, Identity, Node, NodeId, Sink, StreamName, SubscriptionId, SubscriptionOptions, Time,
    TopicPolicy, TrafficClass, WhenFull, is_reserved,
};
use fanwire_services::{
    self as services, LwwMap, ObjectId, ObjectState, ReplyPoll, RequestId, Services, StateMachine,
};
use fanwire_sim::{NodeKey, NodeSpec};

use super::amplification::TrafficLog;
use super::mutator::{Origin, Sample, SharedMutator};

/// How long a request waits, and how long an object remembers a removal.
const TIMEOUT: Duration = Duration::from_millis(400);

/// An application's object, which keeps its last update.
struct LastUpdate(Vec<u8>);

impl StateMachine for LastUpdate {
    fn snapshot(&self) -> Result<Vec<u8>, String> {
        Ok(self.0.clone())
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), String> {
        self.0 = snapshot.into();
        Ok(())
    }

    fn apply(&mut self, _: NodeId, update: &[u8]) -> Result<(), String> {
        self.restore(update)
    }
}

#[derive(Debug)]
pub struct Host {
    pub node: Node,
    /// Its index in the cluster, which a restart keeps, and its key in the network.
    index: usize,
    pub(super) key: NodeKey,
    pub(super) spec: NodeSpec,
    services: Services,
    mutator: SharedMutator,
    pub(super) traffic: TrafficLog,
    pub(super) now: Time,
    /// Duty cycles in a row that did nothing and asked for another at once.
    pub(super) idle_cycles: u32,
    /// The node must be run, whatever its deadline.
    pub(super) is_dirty: bool,
    /// Whether the application takes the messages of its subscriptions.
    pub(super) is_polling: bool,
    /// Each bit, from the lowest, says whether one of the next datagrams to this host is lost.
    pub(super) loss_mask: u64,
    subscriptions: Vec<SubscriptionId>,
    responder: Option<SubscriptionId>,
    /// A map, and an object of the application's own type.
    objects: [Option<ObjectId>; 2],
    requests: Vec<RequestId>,
    is_closing: bool,
}

impl Host {
    pub(super) fn new(
        index: usize,
        key: NodeKey,
        spec: NodeSpec,
        identity: Identity,
        mutator: SharedMutator,
        now: Time,
    ) -> Self {
        let mut node = Node::new(&spec.config, identity, now);
        node.discovery_mut().set_seeds(&spec.seeds);
        Self {
            services: Services::new(&spec.config, node.budget(), 4096, now),
            node,
            index,
            key,
            spec,
            mutator,
            traffic: TrafficLog::default(),
            now,
            idle_cycles: 0,
            is_dirty: true,
            is_polling: true,
            loss_mask: 0,
            subscriptions: Vec::new(),
            responder: None,
            objects: [None; 2],
            requests: Vec::new(),
            is_closing: false,
        }
    }

    pub(super) fn loses_next(&mut self) -> bool {
        let is_lost = self.loss_mask & 1 == 1;
        self.loss_mask >>= 1;
        is_lost
    }

    /// One topic has a `max-stall` of its own, and another is in a second order group.
    fn policy_of(&self, topic: &str) -> TopicPolicy {
        let mut policy = self.spec.config.topic_policy();
        match topic {
            "b" => policy.max_stall = policy.max_stall.map(|time| time / 2),
            "e" => {
                policy.flow.class = TrafficClass::Urgent;
                policy.flow.paced_by = vec!["nobody".into()];
            }
            _ => {}
        }
        policy
    }

    pub fn publish(&mut self, topic: &str, size: usize) {
        self.is_dirty = true;
        let policy = self.policy_of(topic);
        if let Ok(topic) = self.node.publish_path().topic_with(self.now, topic, &policy) {
            let _ = self.node.publish_path().publish(topic, &vec![b'm'; size], WhenFull::Refuse);
            self.node.publish_path().flush_now();
        }
    }

    pub fn subscribe(&mut self, pattern: &str, options: SubscriptionOptions) {
        self.is_dirty = true;
        self.subscriptions.extend(self.node.subscribe(&[pattern], options));
    }

    /// Adds a pattern to the latest subscription, or removes it.
    pub(super) fn change_pattern(&mut self, pattern: &str, adds: bool) {
        self.is_dirty = true;
        match self.subscriptions.last() {
            Some(&last) if adds => _ = self.node.add_patterns(last, &[pattern]),
            Some(&last) => _ = self.node.remove_patterns(last, &[pattern]),
            None => {}
        }
    }

    pub(super) fn unsubscribe(&mut self) {
        self.is_dirty = true;
        self.subscriptions.pop().into_iter().for_each(|last| self.node.unsubscribe(last));
    }

    pub(super) fn join_services(&mut self) {
        self.responder = self.services.respond(self.now, &mut self.node, "q").ok();
        self.rebind();
    }

    /// A member that binds anew has no state, and so is sent a snapshot.
    pub(super) fn rebind(&mut self) {
        let Self { services, node, .. } = self;
        let options = services::BindOptions { create: true, retention: TIMEOUT };
        let states = [
            ObjectState::Map(LwwMap::new(TIMEOUT)),
            ObjectState::Custom(Box::new(LastUpdate(vec![]))),
        ];
        for (object, state) in self.objects.iter_mut().zip(states) {
            drop(object.map(|object| services.unbind(node, object)));
            *object = services
                .bind((self.now, Duration::ZERO), node, "o", options, &mut Some(state))
                .ok();
        }
        self.is_dirty = true;
    }

    pub(super) fn update(&mut self, key: &str, value: Option<&[u8]>) {
        let Self { services, node, .. } = self;
        let key = key.as_bytes();
        if let [Some(map), Some(object)] = self.objects {
            let _ = services.write_map((self.now, Duration::ZERO), node, map, (key, value));
            let _ = services.update(self.now, node, object, key);
        }
        self.is_dirty = true;
    }

    pub(super) fn request(&mut self) {
        if let Ok(topic) = self.services.request_topic(self.now, &mut self.node, "q") {
            self.requests
                .extend(self.services.ask(self.now, &self.node, topic, b"?", TIMEOUT).ok());
        }
        self.is_dirty = true;
    }

    /// Asks the other nodes what `fanwire top` or `fanwire ls` would, and watches a topic's views.
    pub fn survey(&mut self, with_statistics: bool) {
        self.node.discovery_mut().take_partial_survey();
        if with_statistics {
            self.node.discovery_mut().start_sample(16)
        } else {
            self.node.discovery_mut().start_survey()
        }
        self.node.watch(self.now, "a");
        self.is_dirty = true;
    }

    /// Computes the statistics that a node shows, which may rest on forged values.
    pub(super) fn report(&mut self) {
        self.node.stats().subscribers();
        self.node.stats().all_counters();
        self.node.discovery_mut().take_partial_survey();
    }

    pub(super) fn close(&mut self) {
        self.services.close();
        (self.is_closing, self.is_dirty) = (true, true);
    }

    /// The application's part of a duty cycle.
    pub(super) fn run_application(&mut self) {
        let Self { services, node, .. } = self;
        while let Some(request) =
            self.responder.and_then(|responder| services.next_request(self.now, responder))
        {
            match request.data.len() % 2 {
                0 => services.decline(request.token),
                _ => drop(services.reply(self.now, node, request.token, b"!")),
            }
        }
        let has_ended =
            |id: &mut RequestId| matches!(services.next_reply(*id), ReplyPoll::Ended(_));
        let ended: Vec<_> = self.requests.extract_if(.., has_ended).collect();
        ended.into_iter().for_each(|id| services.forget(id));
        services.run(self.now, node);
        if self.is_closing && services.is_drained() {
            node.close(self.now);
        }
        while node.next_incident().is_some() || node.next_view().is_some() {}
    }

    pub(super) fn deadline(&self) -> Time {
        match self.node.closed() {
            Some(_) => Time::NEVER,
            None if self.is_dirty => Time::ZERO,
            None => self.node.deadline().min(self.services.deadline()),
        }
    }

    pub(super) fn with_sink<T>(&mut self, call: impl FnOnce(&mut Node, &mut dyn Sink) -> T) -> T {
        let Self { index, now, is_polling, ref mut services, ref mutator, .. } = *self;
        call(&mut self.node, &mut HostSink { index, now, is_polling, services, mutator })
    }

    /// Hands the services a message, as if a lane had brought it.
    pub(super) fn inject_message(&mut self, origin: &Origin, bytes: &[u8]) {
        offer_to_services(&mut self.services, self.now, origin, bytes);
        self.is_dirty = true;
    }
}

fn offer_to_services(services: &mut Services, now: Time, origin: &Origin, bytes: &[u8]) -> bool {
    match *origin {
        Origin::Direct { source } if !bytes.is_empty() => {
            services.take_direct(
                now,
                source,
                DirectFragment { total: bytes.len(), offset: 0, bytes },
            );
            true
        }
        Origin::Message { subscription, source, ref topic, seq } => {
            let stream = StreamName { subscription, source, topic };
            services.offer(now, stream, Delivery::Message { seq, data: bytes, buffer: None })
        }
        _ => true,
    }
}

struct HostSink<'a> {
    index: usize,
    now: Time,
    is_polling: bool,
    services: &'a mut Services,
    mutator: &'a SharedMutator,
}

impl HostSink<'_> {
    /// Returns whether the mutator has put another message in the place of this one.
    fn is_replaced(&mut self, origin: Origin, bytes: &[u8]) -> bool {
        let sample = Sample { to: self.index, origin, bytes: bytes.into() };
        let forged = self.mutator.lock().intercept(&sample);
        forged
            .map(|forged| offer_to_services(self.services, self.now, &forged.origin, &forged.bytes))
            .is_some()
    }
}

impl Sink for HostSink<'_> {
    fn offer(&mut self, stream: StreamName<'_>, delivery: Delivery<'_>) -> bool {
        match delivery {
            Delivery::Run(run) => assert_eq!(run.messages().count(), usize::from(run.count)),
            Delivery::Loss { first, last } => assert!(first <= last, "{delivery:?}"),
            _ => {}
        }
        if !is_reserved(stream.topic) {
            return self.is_polling;
        }
        if let Delivery::Run(run) = delivery {
            let StreamName { subscription, source, topic } = stream;
            let origin =
                Origin::Message { subscription, source, topic: topic.into(), seq: run.seq };
            if self.is_replaced(origin, run.messages().next().unwrap_or_default()) {
                return true;
            }
        }
        self.services.offer(self.now, stream, delivery)
    }

    fn consumed(&self, subscription: SubscriptionId) -> u64 {
        self.services.consumed(subscription)
    }

    fn take_direct(&mut self, source: NodeId, fragment: DirectFragment<'_>) {
        let is_whole = fragment.total == fragment.bytes.len();
        if !(is_whole && self.is_replaced(Origin::Direct { source }, fragment.bytes)) {
            self.services.take_direct(self.now, source, fragment);
        }
    }
}
