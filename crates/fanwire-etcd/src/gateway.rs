//! Calls to etcd's JSON gateway, at whichever endpoint answers.

mod rehearsal;

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::{Agent, BodyReader};

use crate::txn::{Change, Lease, Revision, Txn, encode, number, under};
use crate::{Endpoint, Tls};

/// The most that one answer may hold. A watch that is catching up sends a thousand revisions at once.
const MAX_ANSWER: u64 = 512 << 20;

/// However steadily it trickles, no call but a watch takes longer.
const LONGEST_CALL: Duration = Duration::from_secs(60);

const KEYS_AT_ONCE: usize = 256;

/// gRPC's codes.
const NOT_FOUND: u64 = 5;
const OUT_OF_RANGE: u64 = 11;

#[derive(Debug)]
pub(crate) enum Failure {
    LeaseGone,
    /// The revision that was asked for is no longer kept.
    Compacted,
    /// With the reason, for a person.
    Unavailable(String),
}

impl Failure {
    fn of(error: impl fmt::Display) -> Self {
        Self::Unavailable(error.to_string())
    }

    /// A call has its error at the top, and a stream one level down.
    fn in_answer(answer: &Value) -> Option<Self> {
        let error = if answer["error"].is_object() { &answer["error"] } else { answer };
        let message = error["message"].as_str().or(error["error"].as_str())?;
        Some(match error["code"].as_u64() {
            Some(NOT_FOUND) if message.contains("lease") => Self::LeaseGone,
            Some(OUT_OF_RANGE) => Self::Compacted,
            _ => Self::of(message.chars().take(200).collect::<String>().escape_debug()),
        })
    }
}

/// The answers to one request, which are one a line.
pub(crate) struct Answers<B = BufReader<BodyReader<'static>>> {
    status: u16,
    body: B,
}

impl<B: BufRead> Answers<B> {
    fn next(&mut self) -> Result<Value, Failure> {
        let mut line = Vec::new();
        (&mut self.body).take(MAX_ANSWER).read_until(b'\n', &mut line).map_err(Failure::of)?;
        let mut answer: Value = serde_json::from_slice(&line).unwrap_or_default();
        if let Some(failure) = Failure::in_answer(&answer) {
            return Err(failure);
        }
        if let Some(result) = answer.get_mut("result") {
            answer = result.take();
        }
        match self.status {
            200 if answer["header"].is_object() => Ok(answer),
            200 if line.is_empty() => Err(Failure::of("it ended the connection")),
            status => Err(Failure::of(format_args!(
                "its answer (HTTP status {status}) is not that of etcd's JSON gateway"
            ))),
        }
    }

    /// The next changes that a watch reports. Those of one revision always come together.
    pub fn next_changes(&mut self) -> Result<Vec<Change>, Failure> {
        let answer = self.next()?;
        if number::<Revision>(&answer["compact_revision"]) > 0 {
            return Err(Failure::Compacted);
        }
        if answer["canceled"] == true {
            return Err(Failure::of(format_args!(
                "it ended the watch: {}",
                answer["cancel_reason"]
            )));
        }
        let events = answer["events"].as_array().into_iter().flatten();
        Ok(events.map(|event| Change::read(&event["kv"], event["type"] == "DELETE")).collect())
    }
}

/// Some of the keys that were asked for.
#[derive(Debug)]
pub(crate) struct Found {
    pub pairs: Vec<Change>,
    pub more: bool,
    /// The cluster's latest.
    pub revision: Revision,
}

#[derive(Debug)]
pub(crate) struct Gateway {
    endpoints: Vec<Endpoint>,
    /// Counts the times that an endpoint was given up, and so names the one in use.
    moves: AtomicUsize,
    tls: Tls,
    /// How long an endpoint may be silent before the next is tried.
    pub patience: Duration,
    agent: Agent,
}

fn agent(tls: &Tls, patience: Duration, is_for_watch: bool) -> Agent {
    let patience = Some(patience);
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .tls_config(tls.0.clone())
        .timeout_resolve(patience)
        .timeout_connect(patience)
        .timeout_per_write(patience);
    let config = match is_for_watch {
        true => config.timeout_recv_response(patience),
        false => config.timeout_per_read(patience).timeout_global(Some(LONGEST_CALL)),
    };
    config.build().into()
}

impl Gateway {
    pub fn new(endpoints: Vec<Endpoint>, tls: Tls, patience: Duration) -> Self {
        let agent = agent(&tls, patience, false);
        Self { endpoints, moves: AtomicUsize::new(0), tls, patience, agent }
    }

    pub fn moves(&self) -> usize {
        self.moves.load(Ordering::Relaxed)
    }

    /// Gives up the endpoint that was in use at `moves`, unless that has been done.
    pub fn move_on(&self, moves: usize) {
        self.moves.fetch_max(moves + 1, Ordering::Relaxed);
    }

    /// Returns the first answer, and the rest.
    fn request(
        &self,
        agent: &Agent,
        path: &str,
        body: &Value,
    ) -> Result<(Value, Answers), Failure> {
        let (first, body, mut reasons) = (self.moves(), body.to_string(), Vec::new());
        for moves in first..first + self.endpoints.len() {
            let endpoint = &self.endpoints[moves % self.endpoints.len()];
            // Without this header, a member that is cut off from the others would just be silent.
            let request = agent.post(format!("{endpoint}/v3/{path}"));
            let sent = request.header("Grpc-Metadata-Hasleader", "true").send(&body);
            let answered = sent.map_err(Failure::of).and_then(|response| {
                let status = response.status().as_u16();
                let body = BufReader::new(response.into_body().into_reader());
                let mut answers = Answers { status, body };
                Ok((answers.next()?, answers))
            });
            match answered {
                Err(Failure::Unavailable(reason)) => reasons.push(format!("{endpoint}: {reason}")),
                other => return other,
            }
            self.move_on(moves);
        }
        reasons.sort();
        Err(Failure::Unavailable(reasons.join("; ")))
    }

    fn call(&self, path: &str, body: &Value) -> Result<Value, Failure> {
        let (answer, mut rest) = self.request(&self.agent, path, body)?;
        // A connection is used again only if it has been read to the end.
        drop(rest.body.fill_buf());
        Ok(answer)
    }

    fn range(&self, request: &Value) -> Result<Found, Failure> {
        let answer = self.call("kv/range", request)?;
        let pairs = answer["kvs"].as_array().into_iter().flatten();
        Ok(Found {
            pairs: pairs.map(|pair| Change::read(pair, false)).collect(),
            more: answer["more"] == true,
            revision: number(&answer["header"]["revision"]),
        })
    }

    pub fn get(&self, key: &str) -> Result<Found, Failure> {
        self.range(&json!({"key": encode(key)}))
    }

    /// The first keys under `prefix` that come after `after`, as they were at a revision.
    pub fn list(&self, prefix: &str, after: &[u8], at: Revision) -> Result<Found, Failure> {
        let mut request = under(prefix);
        if !after.is_empty() {
            request["key"] = encode([after, &[0]].concat()).into();
        }
        (request["limit"], request["revision"]) = (KEYS_AT_ONCE.into(), at.to_string().into());
        self.range(&request)
    }

    /// The cluster's revision after it, if its conditions held.
    pub fn commit(&self, txn: &Txn) -> Result<Option<Revision>, Failure> {
        let answer = self.call("kv/txn", &txn.to_json())?;
        Ok((answer["succeeded"] == true).then(|| number(&answer["header"]["revision"])))
    }

    pub fn grant(&self, life: Duration) -> Result<Lease, Failure> {
        let answer = self.call("lease/grant", &json!({"TTL": life.as_secs().to_string()}))?;
        let lease = Some(number(&answer["ID"])).filter(|lease| *lease != 0);
        lease.ok_or_else(|| Failure::of("it granted no lease"))
    }

    /// Returns whether the lease still exists.
    pub fn renew(&self, lease: Lease) -> Result<bool, Failure> {
        let answer = self.call("lease/keepalive", &json!({"ID": lease.to_string()}))?;
        Ok(number::<i64>(&answer["TTL"]) > 0)
    }

    pub fn revoke(&self, lease: Lease) -> Result<(), Failure> {
        match self.call("lease/revoke", &json!({"ID": lease.to_string()})) {
            Ok(_) | Err(Failure::LeaseGone) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// A watch has a client of its own, so that shutting that down ends the watch alone.
    pub fn watch_agent(&self) -> Agent {
        agent(&self.tls, self.patience, true)
    }

    pub fn watch(&self, agent: &Agent, prefix: &str, from: Revision) -> Result<Answers, Failure> {
        let mut request = under(prefix);
        request["start_revision"] = from.to_string().into();
        let (created, answers) =
            self.request(agent, "watch", &json!({"create_request": request}))?;
        match created["canceled"] == true {
            true => {
                Err(Failure::of(format_args!("it refused the watch: {}", created["cancel_reason"])))
            }
            false => Ok(answers),
        }
    }
}
