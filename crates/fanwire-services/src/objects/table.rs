//! All the replicas of one node.
//!
//! One object can have several at once: an earlier binding that is still handing over, and the
//! binding that the application has made since.

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::{Budget, Config, Delivery, Node, NodeId, StreamName, Time};

use super::binding::{BindOptions, ObjectBinding, ObjectId};
use super::members::CrashProbe;
use super::replica::LocalReplica;
use super::store::{ObjectState, ReplicaStore, StoreBudgets};
use crate::base::error::ServiceError;
use crate::base::names::{MAP, MAP_REPORTS, OBJECT, OBJECT_REPORTS};
use crate::context::RunContext;
use crate::direct::{DirectSendQueue, TrafficClass};
use crate::map::LwwMap;
use crate::wire::{DirectMessage, ReplicaDigest, SyncMode, SyncRequest, SyncResponse, WriterId};

#[derive(Debug)]
pub(crate) struct ObjectTable {
    replicas: BTreeMap<ObjectId, LocalReplica>,
    /// The probes that the last run asked for.
    probes: Vec<CrashProbe>,
    budgets: StoreBudgets,
    node_timeout: Duration,
    linger: Duration,
    is_closing: bool,
}

impl ObjectTable {
    pub fn new(config: &Config, budget: &Budget) -> Self {
        Self {
            replicas: BTreeMap::new(),
            probes: Vec::new(),
            budgets: StoreBudgets::new(config.memory, budget),
            node_timeout: config.node_timeout,
            linger: config.linger,
            is_closing: false,
        }
    }

    pub fn get(&self, id: ObjectId) -> Result<&LocalReplica, ServiceError> {
        self.replicas.get(&id).filter(|it| it.binding.is_bound()).ok_or(ServiceError::Closed)
    }

    pub fn get_mut(&mut self, id: ObjectId) -> Result<&mut LocalReplica, ServiceError> {
        self.replicas.get_mut(&id).filter(|it| it.binding.is_bound()).ok_or(ServiceError::Closed)
    }

    pub fn map_mut(&mut self, id: ObjectId) -> Option<&mut LwwMap> {
        self.get_mut(id).ok()?.store.map_mut()
    }

    /// The replicas of the object whose updates go on `topic`, oldest first.
    fn replicas_of(&mut self, topic: &str) -> impl DoubleEndedIterator<Item = &mut LocalReplica> {
        self.replicas
            .values_mut()
            .filter(move |it| it.binding.topic_name == topic && !it.has_failed())
    }

    pub fn bind(
        &mut self,
        real: Time,
        now: Time,
        node: &mut Node,
        name: &str,
        options: BindOptions,
        state: &mut Option<ObjectState>,
    ) -> Result<ObjectId, ServiceError> {
        let is_map = matches!(state, Some(ObjectState::Map(_)));
        let prefixes = if is_map { [MAP, MAP_REPORTS] } else { [OBJECT, OBJECT_REPORTS] };
        let topics = prefixes.map(|prefix| format!("{prefix}{name}"));
        if let Some(LocalReplica { binding, .. }) = self.replicas_of(&topics[0]).next_back()
            && binding.is_bound()
        {
            // Only a map can be shared, since any other object brings a state of its own.
            if !is_map || options.retention != binding.options.retention {
                return Err(ServiceError::AlreadyBound);
            }
            binding.options.create |= options.create;
            binding.handles += 1;
            return Ok(binding.id);
        }
        let binding = ObjectBinding::open(real, node, topics, options)?;
        let (id, state) = (binding.id, state.take().ok_or(ServiceError::Closed)?);
        let writer = WriterId {
            node: node.id(),
            epoch: node.publications().published_on(binding.update_topic),
        };
        let store = ReplicaStore::new(now, state, writer, &self.budgets);
        let replica =
            LocalReplica::new(now, binding, store, self.node_timeout, self.budgets.memory);
        self.replicas.insert(id, replica);
        Ok(id)
    }

    pub fn unbind(&mut self, node: &mut Node, id: ObjectId) -> Option<ObjectState> {
        let linger = self.linger;
        let replica = self.get_mut(id).ok()?;
        replica.binding.handles -= 1;
        if replica.binding.is_bound() {
            return None;
        }
        if replica.needs_handover()
            && let Ok(object) = replica.store.state.freeze()
        {
            replica.begin_handover(linger);
            return object;
        }
        node.unsubscribe(id);
        self.replicas.remove(&id).map(|replica| replica.store.state)
    }

    pub fn on_delivery(&mut self, now: Time, stream: StreamName<'_>, delivery: Delivery<'_>) {
        if let Some(replica) = self.replicas.get_mut(&stream.subscription) {
            replica.on_delivery(now, stream, delivery);
        }
    }

    pub fn on_sync_request(
        &mut self,
        now: Time,
        source: NodeId,
        request: &SyncRequest<'_>,
        direct: &mut DirectSendQueue,
    ) {
        // An earlier binding responds only if the requester lacks what it is handing over.
        let responder = (self.replicas_of(request.topic))
            .filter(|it| !it.handover.as_ref().is_some_and(|handover| handover.has_timed_out))
            .reduce(
                |earlier, later| {
                    if earlier.store.is_ahead_of(&request.digest) { earlier } else { later }
                },
            );
        if let Some(replica) = responder {
            replica.on_sync_request(now, source, request, direct);
        } else if direct.has_room(source, TrafficClass::SyncResponse) {
            let response =
                SyncResponse::to(request, ReplicaDigest::default(), SyncMode::NoState, &[]);
            direct.send(source, &DirectMessage::SyncResponse(response));
        }
    }

    pub fn on_sync_response(&mut self, now: Time, source: NodeId, response: &SyncResponse<'_>) {
        if let Some(replica) = self.replicas_of(response.topic).next_back() {
            replica.on_sync_response(now, source, response);
        }
    }

    pub fn on_dropped_response(&mut self, response: &SyncResponse<'_>, size: usize) {
        if let Some(replica) = self.replicas_of(response.topic).next_back() {
            replica.on_dropped_response(response, size);
        }
    }

    pub fn on_leave(
        &mut self,
        now: Time,
        source: NodeId,
        topic: &str,
        serial: u64,
        digest: ReplicaDigest,
        direct: &mut DirectSendQueue,
    ) {
        match self.replicas_of(topic).next_back() {
            Some(replica) => replica.on_leave(now, source, serial, digest),
            None => drop(direct.try_send_control(source, &DirectMessage::LeaveAck { serial })),
        }
    }

    pub fn on_leave_ack(&mut self, now: Time, source: NodeId, serial: u64) {
        if let Some(replica) = self.replicas.values_mut().find(|it| it.binding.serial() == serial) {
            replica.on_leave_ack(now, source);
        }
    }

    pub fn on_crash(&mut self, now: Time, node: NodeId) {
        self.replicas.values_mut().for_each(|replica| replica.on_crash(now, node));
    }

    /// The node has been paused for this long.
    pub fn on_pause(&mut self, length: Duration) {
        let maps = self.replicas.values_mut().filter_map(|replica| replica.store.map_mut());
        maps.for_each(|map| map.clock.on_pause(length));
    }

    pub fn run(&mut self, cx: &mut RunContext<'_>) {
        self.probes.clear();
        for replica in self.replicas.values_mut() {
            replica.run(cx, &mut self.probes, self.is_closing);
        }
        self.replicas.retain(|&id, replica| {
            let is_finished = !replica.binding.is_bound() && replica.has_handed_over();
            if is_finished {
                cx.node.unsubscribe(id);
            }
            !is_finished
        });
    }

    #[inline]
    pub fn next_probe(&mut self) -> Option<CrashProbe> {
        self.probes.pop()
    }

    pub fn close(&mut self) {
        self.is_closing = true;
        self.replicas.values_mut().for_each(|replica| replica.begin_handover(self.linger));
    }

    /// Whether no replica holds the node open.
    pub fn is_drained(&self) -> bool {
        !self.is_closing || self.replicas.values().all(LocalReplica::has_handed_over)
    }

    /// Whether a watcher of any map has a change to take.
    pub fn has_changes(&self) -> bool {
        let working = self.replicas.values().filter(|it| it.binding.is_bound() && !it.has_failed());
        working.filter_map(LocalReplica::map).any(|map| map.watches.has_any_change())
    }
}
