//! Reduces JSON records to their keys and types.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::{Map, Value};

/// Objects whose keys are data, such as the names of interfaces.
const KEYED_BY_DATA: [&str; 4] =
    ["nodes_by_interface", "nodes_by_domain", "nodes_by_key", "details.counters"];

/// Integers that are null on some hosts or in some runs, which the listing must not depend on.
const SOMETIMES_NULL: [&str; 3] = ["timer_peak_ns", "sched_rt_runtime_us", "latency_rate"];

/// The types that have been seen at each path of one kind of record.
type Shape = BTreeMap<String, BTreeSet<&'static str>>;

#[derive(Default)]
pub struct Listing(BTreeMap<String, Shape>);

impl Listing {
    /// Adds a record that `command` wrote. Each kind of event is listed as a record of its own.
    pub fn add(&mut self, command: &str, record: &Value) {
        let heading = match record["event"].as_str() {
            Some(event) => format!("fanwire {command}, event {event}"),
            None => format!("fanwire {command}"),
        };
        add_object(self.0.entry(heading).or_default(), "", record.as_object().unwrap());
    }

    pub fn add_all(&mut self, command: &str, records: &[Value]) {
        records.iter().for_each(|record| self.add(command, record));
    }

    /// A line for each key. A key is listed as null only if it never had a value.
    pub fn text(&self) -> String {
        let mut text = String::new();
        for (heading, shape) in &self.0 {
            writeln!(text, "{heading}").unwrap();
            for (path, types) in shape {
                let types: Vec<_> = types.iter().copied().collect();
                let types = if types.is_empty() { "null".into() } else { types.join(" or ") };
                writeln!(text, "    {path}: {types}").unwrap();
            }
        }
        text
    }
}

fn add_value(shape: &mut Shape, path: &str, value: &Value) {
    let kind = match value {
        Value::Null => SOMETIMES_NULL.iter().any(|key| path.ends_with(key)).then_some("integer"),
        Value::Bool(_) => Some("boolean"),
        Value::Number(number) => Some(if number.is_f64() { "number" } else { "integer" }),
        Value::String(_) => Some("string"),
        Value::Array(items) => {
            items.iter().for_each(|item| add_value(shape, &format!("{path}[]"), item));
            Some("array")
        }
        Value::Object(object) => {
            add_object(shape, &format!("{path}."), object);
            Some("object")
        }
    };
    shape.entry(path.into()).or_default().extend(kind);
}

fn add_object(shape: &mut Shape, prefix: &str, object: &Map<String, Value>) {
    let is_keyed_by_data = KEYED_BY_DATA.iter().any(|key| prefix.ends_with(&format!("{key}.")));
    let counters = counter_names(object);
    for (key, value) in object {
        let path = match key.as_str() {
            _ if is_keyed_by_data => format!("{prefix}NAME"),
            key if counters.contains(&key) => format!("{prefix}COUNTER"),
            // Each check has a value and details of its own.
            "value" | "details" if prefix == "checks[]." => {
                format!("checks[{}].{key}", object["id"].as_str().unwrap())
            }
            key => format!("{prefix}{}", without_node_id(key)),
        };
        add_value(shape, &path, value);
    }
}

/// The names of a node's counters or of MoldUDP64's, if the object has them all. `names.txt`
/// lists them, so here they share one line.
fn counter_names(object: &Map<String, Value>) -> Vec<&'static str> {
    let node = fanwire::Counters::default().iter().map(|(name, _)| name).collect();
    let mold = fanwire_mold::Counters::default().iter().map(|(name, _)| name).collect();
    let has_all = |names: &Vec<&str>| names.iter().all(|name| object.contains_key(*name));
    [node, mold].into_iter().find(has_all).unwrap_or_default()
}

/// `--stats` puts a subscriber's id in the keys of its totals.
fn without_node_id(key: &str) -> String {
    match key.strip_prefix("subscriber_").and_then(|rest| rest.split_once('_')) {
        Some((_id, name)) => format!("subscriber_ID_{name}"),
        None => key.into(),
    }
}
