//! An application that uses requests and live objects, and checks what they give it.

mod append_log;
mod map;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use fanwire_proto::{Budget, Config, Node, NodeId, Time};
use fanwire_services::{BindOptions, Services};

pub(crate) use self::append_log::AppendLogMember;
pub(crate) use self::map::{Entries, MapMember};
pub use self::requests::{Answers, RequestKey};
pub(crate) use self::requests::{Asked, Requests};
use crate::base::totals::Totals;
use crate::seconds;

/// A responder's queue holds a few small requests.
const QUEUE: usize = 2000;

/// Longer than any run, so that no removed key comes back.
pub(crate) const LASTING: BindOptions = BindOptions { create: true, retention: seconds(100_000) };

/// The true time at which a run begins.
pub const WALL_ORIGIN: Duration = seconds(1_800_000_000);

/// What all such applications have done: the truth that their checks go by.
#[derive(Debug, Default)]
pub(crate) struct ServiceOracle {
    pub requests: Vec<Asked>,
    pub map: map::Writes,
    pub append_log: append_log::Shared,
    /// For the map and for the other object, how many updates each node has made.
    pub updates: [BTreeMap<NodeId, u64>; 2],
    /// Some wall clock has been set to another time than the true one.
    pub has_false_clocks: bool,
}

/// One turn of an application.
pub(crate) struct Act<'a> {
    pub now: Time,
    /// What the wall clock of its host shows, since 1970.
    pub wall: Duration,
    pub node: &'a mut Node,
    pub services: &'a mut Services,
    pub service_oracle: &'a mut ServiceOracle,
    pub totals: &'a mut Totals,
}

#[derive(Debug)]
pub(crate) struct Program {
    pub services: Services,
    pub roles: Roles,
    /// What the wall clock of its host showed when the run began.
    pub wall_origin: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Roles {
    pub requests: Requests,
    pub map: Option<MapMember>,
    pub append_log: Option<AppendLogMember>,
}

impl Roles {
    pub fn play(&mut self, act: &mut Act<'_>) {
        self.requests.play(act);
        self.map.iter_mut().for_each(|member| member.play(act));
        self.append_log.iter_mut().for_each(|member| member.play(act));
    }
}

impl Program {
    pub fn new(config: &Config, budget: &Budget, now: Time) -> Self {
        Self {
            services: Services::new(config, budget, QUEUE, now),
            roles: Roles::default(),
            wall_origin: WALL_ORIGIN,
        }
    }

    pub fn close(&mut self) {
        self.services.close();
        self.roles = Roles::default();
    }
}

/// `len` bytes or more, which begin with `number` and depend on it throughout.
fn numbered(number: u64, len: usize) -> Vec<u8> {
    let filler = (8..len).map(|at| (number as usize * 31 + at + at / 251) as u8);
    number.to_le_bytes().into_iter().chain(filler).collect()
}

fn number_of(bytes: &[u8]) -> u64 {
    let number = u64::from_le_bytes(*bytes.first_chunk().expect("a message was cut short"));
    assert!(bytes == numbered(number, bytes.len()), "message {number} was altered");
    number
}
