//! One node's application, and the record that all applications share.

use std::collections::BTreeSet;
use std::time::Duration;

use fanwire_proto::{Budget, Config, Time};
use fanwire_services::{CrashProbe, IncomingRequest, ReplyPoll, Services, Status};

use super::append_log::{AppendLogMember, LogEvent, LogHistory};
use super::context::AppContext;
use super::map::{MapEvent, MapHistory, MapMember};
use super::membership::{Membership, MembershipKey, Memberships, ObjectKind};
use super::requests::{RequestRecord, RequestRoles};
use super::tamper::Tamperer;
use crate::base::keys::NodeKey;
use crate::seconds;

/// A responder's queue holds only a few small requests, so that it is often full.
const RESPONDER_QUEUE: usize = 2000;

/// The true time at which a run begins.
pub const WALL_ORIGIN: Duration = seconds(1_800_000_000);

/// What all applications have done: the truth that the checks go by.
#[derive(Debug, Default)]
pub(crate) struct ServiceOracle {
    pub records: ServiceRecords,
    pub memberships: Memberships,
    /// Each node, with each node from which some packet has reached it.
    pub has_heard: BTreeSet<(NodeKey, NodeKey)>,
}

#[derive(Debug, Default)]
pub(crate) struct ServiceRecords {
    pub requests: Vec<RequestRecord>,
    pub map: MapHistory,
    pub log: LogHistory,
}

#[derive(Debug, Default)]
pub struct ServiceTamperers {
    pub requests: Tamperer<IncomingRequest>,
    pub replies: Tamperer<ReplyPoll>,
    pub map: Tamperer<MapEvent>,
    pub log: Tamperer<LogEvent>,
    pub probes: Tamperer<CrashProbe>,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub services: Services,
    pub roles: Roles,
    /// What the host's wall clock showed when the run began.
    pub wall_origin: Duration,
}

impl Program {
    pub fn new(config: &Config, budget: &Budget, now: Time) -> Self {
        Self {
            services: Services::new(config, budget, RESPONDER_QUEUE, now),
            roles: Roles::default(),
            wall_origin: WALL_ORIGIN,
        }
    }

    pub fn close(&mut self) {
        self.services.close();
        self.roles = Roles::default();
    }
}

/// What an application is doing at present.
#[derive(Debug, Default)]
pub(crate) struct Roles {
    pub requests: RequestRoles,
    pub map: Option<MapMember>,
    pub log: Option<AppendLogMember>,
    pub tamperers: ServiceTamperers,
}

/// What the checks need of a member of either object.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemberState {
    pub membership: MembershipKey,
    pub status: Status,
    /// The updates that the services have not taken yet.
    pub waiting: usize,
}

impl Roles {
    /// Takes and checks every event, and makes the calls that are waiting.
    pub fn run(&mut self, cx: &mut AppContext<'_>, records: &mut ServiceRecords) {
        let ServiceTamperers { requests, replies, map, log, .. } = &mut self.tamperers;
        self.requests.respond_to_all(cx, &mut records.requests, requests);
        self.requests.take_replies(cx, &mut records.requests, replies);
        self.map.iter_mut().for_each(|member| member.run(cx, &mut records.map, map));
        self.log.iter_mut().for_each(|member| member.run(cx, &mut records.log, log));
        self.mark_active(cx);
    }

    pub fn mark_active(&self, cx: &mut AppContext<'_>) {
        for member in ObjectKind::BOTH.into_iter().filter_map(|kind| self.member(kind)) {
            cx.memberships[member.membership].last_active = cx.now;
        }
    }

    pub fn member(&self, kind: ObjectKind) -> Option<MemberState> {
        let (membership, status, waiting) = match kind {
            ObjectKind::Map => self.map.as_ref().map(|it| (it.key, it.status, it.waiting.len())),
            ObjectKind::AppendLog => {
                self.log.as_ref().map(|it| (it.key, it.status, it.waiting.len()))
            }
        }?;
        Some(MemberState { membership, status, waiting })
    }

    /// Whether the application's events show that its replica has every update of a member.
    pub fn has_all_updates(&self, writer: &Membership) -> bool {
        let key = writer.key;
        match writer.kind {
            ObjectKind::Map => {
                self.map.as_ref().is_some_and(|it| it.has_updates(key, writer.updates))
            }
            ObjectKind::AppendLog => {
                self.log.as_ref().is_some_and(|it| it.has_updates(key, writer.updates))
            }
        }
    }
}
