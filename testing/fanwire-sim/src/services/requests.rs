//! Asking and responding. A responder gets a request at most once, whole and in order; a reply is
//! the one that its responder gave to that request; and a request ends by its time-out. No
//! responder gets a request after that, or is told that it has more time than it does. A node's
//! requests go by a clock that starts with its program, so no two nodes' clocks agree.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fanwire_proto::{NodeId, SubscriptionId, Time, matches};
use fanwire_services::{ReplyPoll, ReplyToken, RequestId, RequestOutcome, ServiceError};

use super::{Act, number_of, numbered};
use crate::millis;

/// How late a time-out may be, by the rounding of timers and a slow wake-up.
const SLACK: Duration = millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestKey(usize);

/// What has come of a request so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Answers {
    /// The nodes that replied, in order of arrival.
    pub from: Vec<NodeId>,
    /// With the time that it took.
    pub ending: Option<(RequestOutcome, Duration)>,
    /// The responders that were given it.
    pub deliveries: usize,
    /// The most by which one of those was told less time than it had.
    pub understated: Duration,
}

#[derive(Debug)]
pub(crate) struct Asked {
    asker: NodeId,
    topic: String,
    len: usize,
    began: Time,
    timeout: Duration,
    /// The responders that were given it, and whose reply is still to come.
    owed: Vec<NodeId>,
    pub answers: Answers,
}

impl RequestKey {
    pub(crate) fn find(self, requests: &[Asked]) -> &Asked {
        &requests[self.0]
    }
}

#[derive(Debug)]
struct Responder {
    id: SubscriptionId,
    pattern: String,
    /// The last request of each asker on each topic.
    last: BTreeMap<(NodeId, String), u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Requests {
    open: Vec<(RequestId, RequestKey)>,
    responders: Vec<Responder>,
    /// Replies that there has been no room for.
    unsent: VecDeque<(ReplyToken, Vec<u8>)>,
    /// It takes requests, and keeps them unanswered.
    pub is_pondering: bool,
}

/// A reply is as long as its request, and tells both apart from all others.
fn reply_to(request: u64, responder: NodeId, len: usize) -> Vec<u8> {
    numbered(request ^ u64::from(responder) >> 32 << 20, len)
}

impl Requests {
    pub fn ask(
        &mut self,
        act: &mut Act<'_>,
        topic: &str,
        len: usize,
        timeout: Duration,
    ) -> RequestKey {
        let (key, now) = (RequestKey(act.service_oracle.requests.len()), act.now);
        let data = numbered(key.0 as u64, len);
        let id = act.services.request_topic(now, act.node, topic).expect("a topic was refused");
        let mut answers = Answers::default();
        match act.services.ask(now, act.node, id, &data, timeout) {
            Ok(ask) => self.open.push((ask, key)),
            Err(ServiceError::Busy) => {
                answers.ending = Some((RequestOutcome::TimedOut, Duration::ZERO))
            }
            Err(error) => panic!("a request was refused: {error:?}"),
        }
        let (asker, topic, len, owed) = (act.node.id(), topic.into(), data.len(), Vec::new());
        act.service_oracle.requests.push(Asked {
            asker,
            topic,
            len,
            began: now,
            timeout,
            owed,
            answers,
        });
        key
    }

    pub fn respond(&mut self, act: &mut Act<'_>, pattern: &str) {
        let id = act.services.respond(act.now, act.node, pattern).expect("a responder was refused");
        self.responders.push(Responder { id, pattern: pattern.into(), last: BTreeMap::new() });
    }

    pub fn stop_responding(&mut self, act: &mut Act<'_>) {
        for responder in self.responders.drain(..) {
            act.services.stop_responding(act.node, responder.id);
        }
    }

    pub fn responders_of(&self, topic: &str) -> usize {
        self.responders.iter().filter(|responder| matches(&responder.pattern, topic)).count()
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.unsent.is_empty()
    }

    pub fn play(&mut self, act: &mut Act<'_>) {
        for responder in &mut self.responders {
            while let Some(request) = act.services.next_request(act.now, responder.id) {
                let (number, own) = (number_of(&request.data), act.node.id());
                let asked = &mut act.service_oracle.requests[number as usize];
                let seen = (request.token.asker, &request.topic, request.data.len());
                assert_eq!(
                    seen,
                    (asked.asker, &asked.topic, asked.len),
                    "request {number} changed"
                );
                assert!(matches(&responder.pattern, &asked.topic), "request {number} went astray");
                let last = responder.last.insert((asked.asker, request.topic), number);
                assert!(last < Some(number), "request {number} came after request {last:?}");
                let (told, deadline) =
                    (request.token.earliest_deadline, asked.began + asked.timeout);
                assert!(act.now < deadline, "request {number} was delivered after its time-out");
                assert!(
                    told <= deadline,
                    "request {number} was given {:?} too long",
                    told - deadline
                );
                assert!(act.now < told, "request {number} was delivered with no time left");
                asked.answers.understated = asked.answers.understated.max(deadline - told);
                asked.answers.deliveries += 1;
                asked.owed.push(own);
                self.unsent.push_back((request.token, reply_to(number, own, asked.len)));
            }
        }
        self.unsent.retain(|(token, reply)| {
            if self.is_pondering {
                return true;
            }
            match act.services.reply(act.now, act.node, *token, reply) {
                Ok(()) => false,
                Err(ServiceError::Busy) => true,
                Err(error) => panic!("a reply was refused: {error:?}"),
            }
        });
        self.open.retain(|&(ask, key)| take_replies(act, ask, key));
    }
}

/// Returns whether the request goes on.
fn take_replies(act: &mut Act<'_>, ask: RequestId, key: RequestKey) -> bool {
    let asked = &mut act.service_oracle.requests[key.0];
    let ending = loop {
        match act.services.next_reply(ask) {
            ReplyPoll::Reply(reply) => {
                let place = asked.owed.iter().position(|node| *node == reply.source);
                asked.owed.remove(place.unwrap_or_else(|| panic!("{key:?} has a reply too many")));
                let expected = reply_to(key.0 as u64, reply.source, asked.len);
                assert!(reply.data == expected, "{key:?} was given the wrong reply");
                asked.answers.from.push(reply.source);
                act.totals.count("requests: replies");
            }
            ReplyPoll::Pending => {
                let latest = asked.began + asked.timeout + SLACK;
                assert!(act.now <= latest, "{key:?} has outlived its time-out");
                return true;
            }
            ReplyPoll::Ended(ending) => break ending,
        }
    };
    let taken = act.now - asked.began;
    act.totals.count(match ending {
        RequestOutcome::Complete => "requests: complete",
        RequestOutcome::NoMemory(size) => {
            panic!("{key:?} had no memory for a reply of {size} bytes")
        }
        RequestOutcome::NoResponders => "requests: found nobody",
        RequestOutcome::TimedOut => "requests: timed out",
    });
    assert!(
        ending != RequestOutcome::TimedOut || taken >= asked.timeout,
        "{key:?} timed out early"
    );
    let is_unheard = asked.answers.deliveries == 0;
    assert!(ending != RequestOutcome::NoResponders || is_unheard, "{key:?} did find a responder");
    asked.answers.ending = Some((ending, taken));
    act.services.forget(ask);
    false
}
