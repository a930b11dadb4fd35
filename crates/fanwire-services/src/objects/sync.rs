//! Anti-entropy: how a member gets what it lacks from another, by a sync request and its response.

use std::time::Duration;

use fanwire_proto::limits::MAX_DIRECT;
use fanwire_proto::{NodeId, Time};

use super::members::MemberTable;
use super::store::ReplicaStore;
use crate::base::error::ReplicaError;
use crate::context::RunContext;
use crate::direct::{DirectSendQueue, TrafficClass};
use crate::wire::{SyncMode, SyncRequest, SyncResponse, SyncScope};

/// The largest body of a response. The rest of a direct message is left for the digest.
const MAX_BODY: usize = MAX_DIRECT - (1 << 20);

/// With this many bytes queued for a member, an earlier response is probably still on its way.
const BUSY_BACKLOG: usize = 64 << 10;

/// How long a member may send nothing of its response before another member is asked.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(1);

/// How many times a member fetches a response that only other uses of memory may be keeping out.
const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug)]
struct SentSyncRequest {
    to: NodeId,
    serial: u64,
    sent_at: Time,
}

/// The requesting side. It has one request in flight, since each response makes the next shorter.
#[derive(Debug)]
pub(super) struct SyncRequester {
    next_serial: u64,
    in_flight: Option<SentSyncRequest>,
    /// The responses in a row for which there was no memory.
    dropped_responses: u32,
    /// The node's setting `memory`, beyond which no response can fit.
    memory: usize,
}

impl SyncRequester {
    pub fn new(first_serial: u64, memory: usize) -> Self {
        Self { next_serial: first_serial, in_flight: None, dropped_responses: 0, memory }
    }

    /// If a request is due, returns its recipient, serial and scope. The members are asked
    /// round-robin.
    pub fn next_request(
        &mut self,
        cx: &RunContext<'_>,
        members: &mut MemberTable,
        is_importing: bool,
    ) -> Option<(NodeId, u64, SyncScope)> {
        if let Some(SentSyncRequest { to, sent_at, .. }) = self.in_flight {
            let progress_at =
                cx.reassembler.last_fragment_at(to).map_or(sent_at, |at| at.max(sent_at));
            if members.can_respond(to) && cx.now - progress_at < RESPONSE_TIMEOUT {
                return None;
            }
        }
        self.in_flight = None;
        let (to, scope, sync) = (members.sync_sources())
            .filter(|(node, _)| cx.direct.has_room(*node, TrafficClass::Control))
            .filter_map(|(node, sync)| Some((node, sync.wanted_scope(cx.now, is_importing)?, sync)))
            .min_by_key(|(_, _, sync)| sync.last_request)?;
        let serial = self.next_serial;
        self.next_serial += 1;
        sync.on_request_sent(serial);
        self.in_flight = Some(SentSyncRequest { to, serial, sent_at: cx.now });
        Some((to, serial, scope))
    }

    pub fn on_response(&mut self, source: NodeId, response: &SyncResponse<'_>) {
        self.in_flight.take_if(|sent| (sent.to, sent.serial) == (source, response.serial));
        if !response.body.is_empty() {
            self.dropped_responses = 0;
        }
    }

    /// There was no memory for a response of `size` bytes that the member needs. Fails unless
    /// another attempt is worth making.
    pub fn on_dropped_response(
        &mut self,
        size: usize,
        is_importing: bool,
    ) -> Result<(), ReplicaError> {
        self.dropped_responses += 1;
        if is_importing || size > self.memory || self.dropped_responses >= MAX_ATTEMPTS {
            return Err(ReplicaError::Broken(format!(
                "the {size} bytes that it must fetch do not fit in the setting `memory`, or in the process"
            )));
        }
        Ok(())
    }
}

/// The responding side: the mode and body of the response to a request from `source`.
///
/// `store` is the member's state, or else the mode that says that it has none. `None` means that
/// there is no room to respond; the requester then times out and asks again.
pub(super) fn respond(
    now: Time,
    store: Result<&ReplicaStore, SyncMode>,
    source: NodeId,
    request: &SyncRequest<'_>,
    direct: &DirectSendQueue,
) -> Result<Option<(SyncMode, Vec<u8>)>, ReplicaError> {
    let has_room = direct.has_room(source, TrafficClass::SyncResponse);
    let is_busy = direct.backlog(source, TrafficClass::SyncResponse) >= BUSY_BACKLOG;
    if is_busy && (request.scope > SyncScope::Log || !has_room) {
        return Ok(None);
    }
    let response = match store {
        Ok(store) => encode_body(now, store, request, has_room)?,
        Err(mode) => Some((mode, Vec::new())),
    };
    Ok(match response {
        Some((_, body)) if body.len() > MAX_BODY => Some((SyncMode::TooLarge, Vec::new())),
        // A few updates need not wait for room that other members' snapshots have taken.
        Some((_, body)) if !has_room && body.len() >= BUSY_BACKLOG => None,
        response => response,
    })
}

/// Returns `None` if there is no memory for the body, or it is a snapshot and there is no room.
fn encode_body(
    now: Time,
    store: &ReplicaStore,
    request: &SyncRequest<'_>,
    has_room: bool,
) -> Result<Option<(SyncMode, Vec<u8>)>, ReplicaError> {
    let diff = store.journal.diff(&request.digest.versions);
    // Only a snapshot can reconcile states that differ although their versions are equal.
    let has_diverged = diff.is_empty()
        && !store.is_behind(&request.digest)
        && store.fingerprint() != request.digest.fingerprint;
    Ok(match request.scope {
        SyncScope::Log | SyncScope::LogOrSnapshot
            if !has_diverged && store.journal.has_logged(&diff) =>
        {
            store.journal.encode_log(&diff).map(|body| (SyncMode::Updates, body))
        }
        // The requester may be about to get the updates from their writers.
        SyncScope::Log if !has_diverged => Some((SyncMode::Updates, Vec::new())),
        _ if !has_room => None,
        _ => store
            .state
            .snapshot(now, request.wants_versions)?
            .map(|body| (SyncMode::Snapshot, body)),
    })
}
