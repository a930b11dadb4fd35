//! Calls to etcd's JSON gateway, at whichever endpoint answers.

use std::fmt;
use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::{Agent, BodyReader};

use crate::tls::Tls;
use crate::txn::{KeyValue, Lease, Revision, Txn, encode, number, under};

/// The most that one response may hold. A watch that is catching up sends a thousand revisions at
/// once.
const MAX_RESPONSE: u64 = 512 << 20;

/// The limit on any call but a watch, however steadily its response arrives.
const LONGEST_CALL: Duration = Duration::from_secs(60);

const KEYS_AT_ONCE: usize = 256;

/// gRPC status codes.
const NOT_FOUND: u64 = 5;
const OUT_OF_RANGE: u64 = 11;

#[derive(Debug)]
pub(crate) enum GatewayError {
    LeaseGone,
    /// The revision that was asked for is no longer kept.
    Compacted,
    /// Holds the reason, worded for a person.
    Unavailable(String),
}

impl GatewayError {
    fn of(error: impl fmt::Display) -> Self {
        Self::Unavailable(error.to_string())
    }

    /// A call has its error at the top, and a stream one level down.
    fn in_response(response: &Value) -> Option<Self> {
        let error = if response["error"].is_object() { &response["error"] } else { response };
        let message = error["message"].as_str().or(error["error"].as_str())?;
        Some(match error["code"].as_u64() {
            Some(NOT_FOUND) if message.contains("lease") => Self::LeaseGone,
            Some(OUT_OF_RANGE) => Self::Compacted,
            _ => Self::of(message.chars().take(200).collect::<String>().escape_debug()),
        })
    }
}

/// The responses to one request, each on a line of its own.
pub(crate) struct ResponseStream<B = BufReader<BodyReader<'static>>> {
    pub status: u16,
    pub body: B,
}

impl<B: BufRead> ResponseStream<B> {
    fn next(&mut self) -> Result<Value, GatewayError> {
        let mut line = Vec::new();
        (&mut self.body)
            .take(MAX_RESPONSE)
            .read_until(b'\n', &mut line)
            .map_err(GatewayError::of)?;
        let mut response: Value = serde_json::from_slice(&line).unwrap_or_default();
        if let Some(failure) = GatewayError::in_response(&response) {
            return Err(failure);
        }
        if let Some(result) = response.get_mut("result") {
            response = result.take();
        }
        match self.status {
            200 if response["header"].is_object() => Ok(response),
            200 if line.is_empty() => Err(GatewayError::of("it ended the connection")),
            status => Err(GatewayError::of(format_args!(
                "its answer (HTTP status {status}) is not that of etcd's JSON gateway"
            ))),
        }
    }

    /// The next changes that a watch reports. The changes of one revision always come together.
    pub fn next_changes(&mut self) -> Result<Vec<KeyValue>, GatewayError> {
        let response = self.next()?;
        if number::<Revision>(&response["compact_revision"]) > 0 {
            return Err(GatewayError::Compacted);
        }
        if response["canceled"] == true {
            return Err(GatewayError::of(format_args!(
                "it ended the watch: {}",
                response["cancel_reason"]
            )));
        }
        let events = response["events"].as_array().into_iter().flatten();
        Ok(events.map(|event| KeyValue::read(&event["kv"], event["type"] == "DELETE")).collect())
    }
}

/// Some of the keys that were asked for.
#[derive(Debug)]
pub(crate) struct RangeResponse {
    pub pairs: Vec<KeyValue>,
    pub more: bool,
    /// The cluster's latest revision.
    pub revision: Revision,
}

#[derive(Debug)]
pub(crate) struct Gateway {
    endpoints: Vec<String>,
    /// How often an endpoint has been given up. The count, modulo the endpoints, is the endpoint in
    /// use.
    failovers: AtomicUsize,
    tls: Tls,
    /// How long an endpoint may be silent before the next is tried.
    pub timeout: Duration,
    agent: Agent,
}

fn agent(tls: &Tls, timeout: Duration, is_for_watch: bool) -> Agent {
    let timeout = Some(timeout);
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        .http_status_as_error(false)
        .tls_config(tls.0.clone())
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_per_write(timeout);
    let config = match is_for_watch {
        true => config.timeout_recv_response(timeout),
        false => config.timeout_per_read(timeout).timeout_global(Some(LONGEST_CALL)),
    };
    config.build().into()
}

impl Gateway {
    pub fn new(endpoints: Vec<String>, tls: Tls, timeout: Duration) -> Self {
        let agent = agent(&tls, timeout, false);
        Self { endpoints, failovers: AtomicUsize::new(0), tls, timeout, agent }
    }

    pub fn failovers(&self) -> usize {
        self.failovers.load(Ordering::Relaxed)
    }

    /// Gives up the endpoint that was in use at the count `failovers`, unless another thread has
    /// done so.
    pub fn fail_over(&self, failovers: usize) {
        self.failovers.fetch_max(failovers + 1, Ordering::Relaxed);
    }

    /// Returns the first response, and the stream of later responses.
    fn request(
        &self,
        agent: &Agent,
        path: &str,
        body: &Value,
    ) -> Result<(Value, ResponseStream), GatewayError> {
        let (first, body, mut reasons) = (self.failovers(), body.to_string(), Vec::new());
        for failovers in first..first + self.endpoints.len() {
            let endpoint = &self.endpoints[failovers % self.endpoints.len()];
            // Without this header, a member that is cut off from the others would just be silent.
            let request = agent.post(format!("{endpoint}/v3/{path}"));
            let sent = request.header("Grpc-Metadata-Hasleader", "true").send(&body);
            let result = sent.map_err(GatewayError::of).and_then(|response| {
                let status = response.status().as_u16();
                let body = BufReader::new(response.into_body().into_reader());
                let mut responses = ResponseStream { status, body };
                Ok((responses.next()?, responses))
            });
            match result {
                Err(GatewayError::Unavailable(reason)) => {
                    reasons.push(format!("{endpoint}: {reason}"))
                }
                other => return other,
            }
            self.fail_over(failovers);
        }
        reasons.sort();
        Err(GatewayError::Unavailable(reasons.join("; ")))
    }

    fn call(&self, path: &str, body: &Value) -> Result<Value, GatewayError> {
        let (response, mut rest) = self.request(&self.agent, path, body)?;
        // A connection is used again only if it has been read to the end.
        drop(rest.body.fill_buf());
        Ok(response)
    }

    fn range(&self, request: &Value) -> Result<RangeResponse, GatewayError> {
        let response = self.call("kv/range", request)?;
        let pairs = response["kvs"].as_array().into_iter().flatten();
        Ok(RangeResponse {
            pairs: pairs.map(|pair| KeyValue::read(pair, false)).collect(),
            more: response["more"] == true,
            revision: number(&response["header"]["revision"]),
        })
    }

    pub fn get(&self, key: &str) -> Result<RangeResponse, GatewayError> {
        self.range(&json!({"key": encode(key)}))
    }

    /// The first keys under `prefix` that come after `after`, as they were at a revision.
    pub fn list(
        &self,
        prefix: &str,
        after: &[u8],
        at: Revision,
    ) -> Result<RangeResponse, GatewayError> {
        let mut request = under(prefix);
        if !after.is_empty() {
            request["key"] = encode([after, &[0]].concat()).into();
        }
        (request["limit"], request["revision"]) = (KEYS_AT_ONCE.into(), at.to_string().into());
        self.range(&request)
    }

    /// The cluster's revision after the transaction, or `None` if its conditions did not hold.
    pub fn commit(&self, txn: &Txn) -> Result<Option<Revision>, GatewayError> {
        let response = self.call("kv/txn", &txn.to_json())?;
        Ok((response["succeeded"] == true).then(|| number(&response["header"]["revision"])))
    }

    pub fn grant(&self, ttl: Duration) -> Result<Lease, GatewayError> {
        let response = self.call("lease/grant", &json!({"TTL": ttl.as_secs().to_string()}))?;
        let lease = Some(number(&response["ID"])).filter(|lease| *lease != 0);
        lease.ok_or_else(|| GatewayError::of("it granted no lease"))
    }

    /// Returns whether the lease still exists.
    pub fn renew(&self, lease: Lease) -> Result<bool, GatewayError> {
        let response = self.call("lease/keepalive", &json!({"ID": lease.to_string()}))?;
        Ok(number::<i64>(&response["TTL"]) > 0)
    }

    pub fn revoke(&self, lease: Lease) -> Result<(), GatewayError> {
        match self.call("lease/revoke", &json!({"ID": lease.to_string()})) {
            Ok(_) | Err(GatewayError::LeaseGone) => Ok(()),
            Err(failure) => Err(failure),
        }
    }

    /// A watch has a client of its own, so that shutting the client down ends only the watch.
    pub fn watch_agent(&self) -> Agent {
        agent(&self.tls, self.timeout, true)
    }

    pub fn watch(
        &self,
        agent: &Agent,
        prefix: &str,
        from: Revision,
    ) -> Result<ResponseStream, GatewayError> {
        let mut request = under(prefix);
        request["start_revision"] = from.to_string().into();
        let (created, responses) =
            self.request(agent, "watch", &json!({"create_request": request}))?;
        match created["canceled"] == true {
            true => Err(GatewayError::of(format_args!(
                "it refused the watch: {}",
                created["cancel_reason"]
            ))),
            false => Ok(responses),
        }
    }
}
