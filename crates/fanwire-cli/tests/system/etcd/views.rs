//! Running the command with etcd, and reading the views that it prints.

use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::lab::Lab;
use crate::support::{Process, eventually, json_lines};

/// Runs the command on a host, with this etcd and no interface named.
pub fn start(lab: &Lab, etcd: &Cluster, host: u8, arguments: &str) -> Process {
    lab.on(host, &format!("{arguments} --etcd {}", etcd.urls())).start()
}

pub fn watch(lab: &Lab, etcd: &Cluster, host: u8) -> Process {
    start(lab, etcd, host, "ls --watch t --json").ready()
}

pub fn views_of(watcher: &Process) -> Vec<Value> {
    let bytes = watcher.stdout.so_far();
    json_lines(&bytes[..bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1)])
}

/// Waits until the watchers' latest views are one and the same, with so many members.
#[track_caller]
pub fn agreed(watchers: &[&Process], publishers: usize, subscribers: usize) -> Value {
    let mut view = Value::Null;
    eventually(&format!("all see {publishers} publishers and {subscribers} subscribers"), || {
        let mut latest = watchers.iter().map(|watcher| {
            let mut view = views_of(watcher).pop()?;
            view.as_object_mut()?.remove("after_gap");
            Some(view)
        });
        let Some(first) = latest.next().flatten() else { return false };
        view = first;
        let counts = ["publishers", "subscribers"].map(|list| view[list].as_array().unwrap().len());
        counts == [publishers, subscribers] && latest.all(|other| other.as_ref() == Some(&view))
    });
    view
}

pub fn assert_no_number_has_two_meanings(watchers: &[&Process]) {
    let mut meanings = std::collections::BTreeMap::new();
    for views in watchers.iter().map(|watcher| views_of(watcher)) {
        assert!(
            views.is_sorted_by(|a, b| a["number"].as_u64() < b["number"].as_u64()),
            "{views:?}"
        );
        for view in views {
            let members = json!([view["publishers"], view["subscribers"]]);
            assert_eq!(
                *meanings.entry(view["number"].as_u64()).or_insert(members.clone()),
                members
            );
        }
    }
}
