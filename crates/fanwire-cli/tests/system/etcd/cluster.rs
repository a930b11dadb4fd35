//! A real etcd for a test, on the switch of its private network.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::support::eventually;

const HOST: &str = "10.77.0.200";

/// Every key, to etcd.
const ALL: &str = "AA==";

pub struct Cluster<'a> {
    lab: &'a Lab,
    members: Vec<Option<Child>>,
    tls: bool,
}

impl<'a> Cluster<'a> {
    /// A cluster with no member running yet.
    pub fn plan(lab: &'a Lab, members: usize) -> Self {
        lab.run("ip", &format!("address add {HOST}/24 dev switch"));
        Self { lab, members: (0..members).map(|_| None).collect(), tls: false }
    }

    pub fn start(lab: &'a Lab, members: usize) -> Self {
        let mut cluster = Self::plan(lab, members);
        cluster.start_all();
        cluster
    }

    /// One member that wants a client certificate. The sandbox gets `ca`, `server` and `client`,
    /// and `outsider` from `other-ca`, each as `.pem` and `.key`.
    pub fn start_with_tls(lab: &'a Lab) -> Self {
        let new = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let make = |name: &str, rest: &str| {
            lab.run(
                "openssl",
                &format!("{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {rest}"),
            );
        };
        ["ca", "other-ca"].into_iter().for_each(|name| make(name, ""));
        for (name, ca) in [("server", "ca"), ("client", "ca"), ("outsider", "other-ca")] {
            let leaf =
                format!("-addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{HOST}");
            make(name, &format!("-CA {ca}.pem -CAkey {ca}.key {leaf}"));
        }
        let mut cluster = Self::plan(lab, 1);
        cluster.tls = true;
        cluster.start_all();
        cluster
    }

    pub fn url(&self, member: usize) -> String {
        format!("{}://{HOST}:{}", if self.tls { "https" } else { "http" }, 2379 + member * 10)
    }

    pub fn urls(&self) -> String {
        Vec::from_iter((0..self.members.len()).map(|member| self.url(member))).join(",")
    }

    pub fn start_all(&mut self) {
        let peer = |member| format!("http://127.0.0.1:{}", 2380 + member * 10);
        let peers = Vec::from_iter((0..self.members.len()).map(|m| format!("m{m}={}", peer(m))));
        for member in 0..self.members.len() {
            let (url, peer, peers) = (self.url(member), peer(member), peers.join(","));
            let mut arguments = format!(
                "--name m{member} --data-dir m{member} --initial-cluster {peers} \
                 --listen-peer-urls {peer} --initial-advertise-peer-urls {peer} \
                 --advertise-client-urls {url} --listen-client-urls {url},http://{}",
                Self::back_door(member)
            );
            if self.tls {
                arguments += " --cert-file server.pem --key-file server.key --client-cert-auth \
                              --trusted-ca-file ca.pem";
            }
            let mut command = Command::new("etcd");
            command.args(arguments.split_whitespace()).current_dir(self.lab.sandbox.folder());
            if cfg!(target_arch = "aarch64") {
                command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
            }
            command.stderr(Stdio::null());
            self.members[member].get_or_insert_with(|| command.spawn().expect("etcd is installed"));
        }
        for member in 0..self.members.len() {
            let answers = || Self::try_call(member, "kv/range", &json!({"key": ALL})).is_some();
            eventually("etcd answers", answers);
        }
    }

    pub fn kill(&mut self, member: usize) {
        if let Some(mut child) = self.members[member].take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }

    pub fn kill_all(&mut self) {
        (0..self.members.len()).for_each(|member| self.kill(member));
    }

    /// Leaves a member's connections open, and silent.
    pub fn freeze(&mut self, member: usize) {
        let child = self.members[member].as_ref().unwrap();
        kill_process(Pid::from_child(child), Signal::STOP).unwrap();
    }

    pub fn wipe(&mut self) {
        self.kill_all();
        for member in 0..self.members.len() {
            std::fs::remove_dir_all(self.lab.sandbox.folder().join(format!("m{member}"))).unwrap();
        }
    }

    /// Where the test itself talks to a member, always without TLS.
    fn back_door(member: usize) -> String {
        format!("127.0.0.1:{}", 2381 + member * 10)
    }

    fn try_call(member: usize, path: &str, body: &Value) -> Option<Value> {
        let (mut stream, body) =
            (TcpStream::connect(Self::back_door(member)).ok()?, body.to_string());
        stream.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
        let request =
            format!("POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        stream.write_all(request.as_bytes()).ok()?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).ok()?;
        let (_, body) = answer.strip_prefix("HTTP/1.0 200")?.split_once("\r\n\r\n")?;
        serde_json::from_str(body).ok()
    }

    fn call(&self, path: &str, body: &Value) -> Value {
        let (member, mut answer) = (self.members.iter().position(Option::is_some).unwrap(), None);
        eventually(path, || {
            answer = Self::try_call(member, path, body);
            answer.is_some()
        });
        answer.unwrap()
    }

    pub fn leader(&self) -> usize {
        let leads = |member: &usize| {
            let status = Self::try_call(*member, "maintenance/status", &json!({}));
            status.is_some_and(|status| status["leader"] == status["header"]["member_id"])
        };
        let mut leader = None;
        eventually("etcd has a leader", || {
            leader = (0..self.members.len()).find(leads);
            leader.is_some()
        });
        leader.unwrap()
    }

    pub fn revision(&self) -> u64 {
        let answer = self.call("kv/range", &json!({"key": ALL}));
        answer["header"]["revision"].as_str().unwrap().parse().unwrap()
    }

    pub fn compact(&self) {
        self.call("kv/compaction", &json!({"revision": self.revision(), "physical": true}));
    }

    /// Raises or clears the alarm that etcd raises when it has reached its quota.
    pub fn set_full(&self, is_full: bool) {
        let action = if is_full { "ACTIVATE" } else { "DEACTIVATE" };
        self.call(
            "maintenance/alarm",
            &json!({"action": action, "alarm": "NOSPACE", "memberID": "1"}),
        );
    }

    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let answer = self.call("kv/range", &json!({"key": ALL, "range_end": ALL}));
        let bytes = |field: &Value| STANDARD.decode(field.as_str().unwrap_or("")).unwrap();
        let pair =
            |pair: &Value| (String::from_utf8(bytes(&pair["key"])).unwrap(), bytes(&pair["value"]));
        answer["kvs"].as_array().into_iter().flatten().map(pair).collect()
    }

    pub fn put(&self, key: &str, value: &[u8]) {
        self.call("kv/put", &json!({"key": STANDARD.encode(key), "value": STANDARD.encode(value)}));
    }

    pub fn leases(&self) -> Vec<Value> {
        self.call("lease/leases", &json!({}))["leases"].as_array().cloned().unwrap_or_default()
    }

    /// Ends every lease, as an outage longer than all of them would if etcd counted it.
    pub fn revoke_leases(&self) {
        let member = self.leader();
        // A lease may have run out meanwhile.
        self.leases().iter().for_each(|lease| drop(Self::try_call(member, "lease/revoke", lease)));
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.kill_all();
    }
}
