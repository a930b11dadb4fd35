//! etcd's answers to a watch, and the records in them, through the views and the writes that a
//! node derives from them.
//!
//! A line that begins with `{` is an answer as it is. Any other is `REVISION KEY VALUE`, with no
//! value for a deletion, and is wrapped as etcd would: a fuzzer cannot see through base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::json;

const EVENTS: &str = r#"2 floor x
3 nodes/0000000000000001 {"node":"a1","address":"10.0.0.1:7000","redundant":"10.0.1.1:7000"}
4 records/0000000000000001/0 {"node":"a1","entries":[["pub","a",0],["sub","*",3,0],["sub","a.**",0]]}
5 records/0000000000000002/0 {"node":"b2","entries":[["sub","a",4]]}
6 records/0000000000000002/left x
7 floor x
8 records/0000000000000002/0
9 nodes/0000000000000001
"#;

fn answer(line: &[u8]) -> Vec<u8> {
    if line.starts_with(b"{") {
        return [line, b"\n"].concat();
    }
    let mut words = line.splitn(3, |byte| *byte == b' ');
    let revision = String::from_utf8_lossy(words.next().unwrap_or_default());
    let key = BASE64.encode([b"/fanwire/0/", words.next().unwrap_or_default()].concat());
    let (kind, value) =
        words.next().map_or(("DELETE", None), |it| ("PUT", Some(BASE64.encode(it))));
    let pair = json!({"key": key, "value": value, "mod_revision": revision, "lease": "1"});
    format!("{}\n", json!({"result": {"header": {}, "events": [{"type": kind, "kv": pair}]}}))
        .into()
}

fn answers(input: &[u8]) -> Vec<u8> {
    input.split(|byte| *byte == b'\n').flat_map(answer).collect()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let endings = [
        r#"{"error":{"code":5,"message":"requested lease not found"}}"#,
        r#"{"result":{"header":{},"canceled":true,"cancel_reason":"no","compact_revision":"0"}}"#,
    ];
    let ended = endings.map(|ending| format!("2 floor x\n{ending}").into_bytes());
    [EVENTS.into(), answers(EVENTS.as_bytes())].into_iter().chain(ended).collect()
}

pub fn run(input: &[u8]) -> bool {
    let views = fanwire_etcd::fuzz_watch(&answers(input), "a");
    for members in
        views.iter().flat_map(|view| [&view.members.publishers, &view.members.subscribers])
    {
        assert!(members.is_sorted_by(|one, next| one < next), "{views:?}");
    }
    views.iter().any(|view| !view.members.publishers.is_empty())
}
