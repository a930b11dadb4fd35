//! An asker and its responders, which check that:
//!
//! - A responder gets a request at most once, whole, and in its asker's order.
//! - No responder gets a request after its time-out, or is told that it has more time than it does.
//! - A reply is the one that its responder gave to that request.
//! - A request ends by its time-out, and for a true reason.
//!
//! A node's requests go by a clock that starts with its program, so no two nodes' clocks agree.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fanwire_proto::{NodeId, SubscriptionId, Time, matches};
use fanwire_services::{
    IncomingRequest, Reply, ReplyPoll, ReplyToken, RequestId, RequestOutcome, ServiceError,
};

use super::context::AppContext;
use super::payload::{number_of, numbered};
use super::tamper::Tamperer;
use crate::millis;

/// How late a time-out may be, by the rounding of timers and a slow wake-up.
const TIMER_SLACK: Duration = millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestKey(pub(crate) usize);

/// What has come of a request so far.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestResults {
    /// The nodes that replied, in order of arrival.
    pub from: Vec<NodeId>,
    /// How the request ended, and after how long.
    pub outcome: Option<(RequestOutcome, Duration)>,
    /// How many responders were given the request.
    pub deliveries: usize,
    /// The most by which a responder was told less time than it had.
    pub understated: Duration,
}

#[derive(Debug)]
pub(crate) struct RequestRecord {
    asker: NodeId,
    topic: String,
    len: usize,
    began: Time,
    timeout: Duration,
    /// The responders that were given the request, and whose reply has yet to arrive.
    awaited: Vec<NodeId>,
    pub results: RequestResults,
}

impl RequestRecord {
    /// A reply is as long as its request, and differs for each request and responder.
    fn reply_from(&self, key: RequestKey, responder: NodeId) -> Vec<u8> {
        numbered(key.0 as u64 ^ u64::from(responder) >> 32 << 20, self.len)
    }

    fn on_delivery(&mut self, cx: &AppContext<'_>, key: RequestKey, request: &IncomingRequest) {
        let seen = (request.token.asker, &request.topic, request.data.len());
        assert_eq!(seen, (self.asker, &self.topic, self.len), "{key:?} changed");
        let (told, deadline) = (request.token.earliest_deadline, self.began + self.timeout);
        assert!(cx.now < deadline, "{key:?} was delivered after its time-out");
        assert!(told <= deadline, "{key:?} was given {:?} too long", told - deadline);
        assert!(cx.now < told, "{key:?} was delivered with no time left");
        self.results.understated = self.results.understated.max(deadline - told);
        self.results.deliveries += 1;
        self.awaited.push(cx.node.id());
    }

    fn on_reply(&mut self, key: RequestKey, reply: &Reply) {
        let index = self.awaited.iter().position(|node| *node == reply.source);
        self.awaited.remove(index.unwrap_or_else(|| panic!("{key:?} has a reply too many")));
        assert!(
            reply.data == self.reply_from(key, reply.source),
            "{key:?} was given the wrong reply"
        );
        self.results.from.push(reply.source);
    }

    fn on_end(&mut self, cx: &mut AppContext<'_>, key: RequestKey, outcome: RequestOutcome) {
        let taken = cx.now - self.began;
        cx.totals.count(match outcome {
            RequestOutcome::Complete => "requests: complete",
            RequestOutcome::NoMemory(size) => panic!("{key:?} had no memory for {size} bytes"),
            RequestOutcome::NoResponders => {
                assert!(self.results.deliveries == 0, "{key:?} did find a responder");
                "requests: found nobody"
            }
            RequestOutcome::TimedOut => {
                assert!(taken >= self.timeout, "{key:?} timed out early");
                "requests: timed out"
            }
        });
        self.results.outcome = Some((outcome, taken));
    }
}

#[derive(Debug)]
struct SimResponder {
    id: SubscriptionId,
    pattern: String,
    /// The last request of each asker on each topic.
    last: BTreeMap<(NodeId, String), RequestKey>,
}

#[derive(Debug, Default)]
pub(crate) struct RequestRoles {
    open: Vec<(RequestId, RequestKey)>,
    responders: Vec<SimResponder>,
    /// The replies that the services have not taken yet.
    unsent: VecDeque<(ReplyToken, Vec<u8>)>,
    /// The responders take requests, and keep their replies back.
    pub holds_replies: bool,
}

impl RequestRoles {
    pub fn ask(
        &mut self,
        cx: &mut AppContext<'_>,
        records: &mut Vec<RequestRecord>,
        topic: &str,
        len: usize,
        timeout: Duration,
    ) -> RequestKey {
        let key = RequestKey(records.len());
        let data = numbered(key.0 as u64, len);
        let id = cx.services.request_topic(cx.now, cx.node, topic).expect("a topic was refused");
        let mut results = RequestResults::default();
        match cx.services.ask(cx.now, cx.node, id, &data, timeout) {
            Ok(request) => self.open.push((request, key)),
            Err(ServiceError::Busy) => {
                results.outcome = Some((RequestOutcome::TimedOut, Duration::ZERO))
            }
            Err(error) => panic!("a request was refused: {error:?}"),
        }
        records.push(RequestRecord {
            asker: cx.node.id(),
            topic: topic.into(),
            len: data.len(),
            began: cx.now,
            timeout,
            awaited: Vec::new(),
            results,
        });
        key
    }

    pub fn respond(&mut self, cx: &mut AppContext<'_>, pattern: &str) {
        let id = cx.services.respond(cx.now, cx.node, pattern).expect("a responder was refused");
        self.responders.push(SimResponder { id, pattern: pattern.into(), last: BTreeMap::new() });
    }

    pub fn stop_responding(&mut self, cx: &mut AppContext<'_>) {
        for responder in self.responders.drain(..) {
            cx.services.stop_responding(cx.node, responder.id);
        }
    }

    pub fn responders_of(&self, topic: &str) -> usize {
        self.responders.iter().filter(|responder| matches(&responder.pattern, topic)).count()
    }

    pub fn is_idle(&self) -> bool {
        self.open.is_empty() && self.unsent.is_empty()
    }

    pub fn respond_to_all(
        &mut self,
        cx: &mut AppContext<'_>,
        records: &mut [RequestRecord],
        tamperer: &mut Tamperer<IncomingRequest>,
    ) {
        for SimResponder { id, pattern, last } in &mut self.responders {
            while let Some(request) = cx.services.next_request(cx.now, *id) {
                for request in tamperer.apply(request) {
                    let key = RequestKey(number_of(&request.data) as usize);
                    assert!(
                        matches(pattern, &request.topic),
                        "{key:?} went to the wrong responder"
                    );
                    records[key.0].on_delivery(cx, key, &request);
                    let last = last.insert((request.token.asker, request.topic), key);
                    assert!(last < Some(key), "{key:?} came after {last:?}");
                    let reply = records[key.0].reply_from(key, cx.node.id());
                    self.unsent.push_back((request.token, reply));
                }
            }
        }
        if !self.holds_replies {
            self.unsent.retain(|(token, reply)| {
                match cx.services.reply(cx.now, cx.node, *token, reply) {
                    Ok(()) => false,
                    Err(ServiceError::Busy) => true,
                    Err(error) => panic!("a reply was refused: {error:?}"),
                }
            });
        }
    }

    pub fn take_replies(
        &mut self,
        cx: &mut AppContext<'_>,
        records: &mut [RequestRecord],
        tamperer: &mut Tamperer<ReplyPoll>,
    ) {
        self.open.retain(|&(id, key)| {
            let record = &mut records[key.0];
            loop {
                for polled in tamperer.apply(cx.services.next_reply(id)) {
                    match polled {
                        ReplyPoll::Reply(reply) => {
                            record.on_reply(key, &reply);
                            cx.totals.count("requests: replies");
                        }
                        ReplyPoll::Pending => {
                            let latest = record.began + record.timeout + TIMER_SLACK;
                            assert!(cx.now <= latest, "{key:?} has outlived its time-out");
                            return true;
                        }
                        ReplyPoll::Ended(outcome) => {
                            record.on_end(cx, key, outcome);
                            cx.services.forget(id);
                            return false;
                        }
                    }
                }
            }
        });
    }
}
