//! Whether the nodes that are heard have the key that this host is given.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::check::Fix;
use crate::check::{Measurements, Rule};
use crate::{Check, Setup};

const KEY: Rule = Rule {
    id: "key",
    why: "Only nodes with the same key exchange messages, and whoever can read it can join them.",
};

fn name(key_id: u32) -> String {
    if key_id == 0 { "no key".into() } else { format!("the key {key_id:08x}") }
}

/// `heard` counts the nodes of this domain by their key's id, which is 0 for no key. Returns `None`
/// if no node has a key.
pub(super) fn evaluate(setup: &Setup, heard: &BTreeMap<u32, usize>) -> Option<Check> {
    let own = setup.key_ids.first().copied().unwrap_or(0);
    if own == 0 && heard.keys().all(|&id| id == 0) {
        return None;
    }
    let (matching, others): (Vec<_>, Vec<_>) =
        heard.iter().partition(|(id, _)| **id == own || setup.key_ids.contains(id));
    let matching: usize = matching.iter().map(|(_, nodes)| **nodes).sum();
    let value = if own == 0 { Value::Null } else { format!("{own:08x}").into() };
    let check = if !others.is_empty() {
        let others =
            others.iter().take(5).map(|(id, nodes)| format!("{nodes} with {}", name(**id)));
        let others = others.collect::<Vec<_>>().join(", ");
        let measured =
            format_args!("nodes heard with {}, as given here: {matching}; {others}", name(own));
        let fix = Fix::new()
            .comment("Give every node of the domain the same --key-file, and doctor too.");
        KEY.fault(matching == 0 && own != 0, value, measured, fix)
    } else if let Some(exposed) = &setup.key_exposure {
        KEY.warn(value, exposed, Fix::new().comment("Let only the node's user read the key file."))
    } else {
        KEY.ok(value, format_args!("nodes heard with {}: {matching}", name(own)))
    };
    let by_key = heard.iter().map(|(id, nodes)| (format!("{id:08x}"), *nodes));
    Some(check.with(Measurements::Key { nodes_by_key: by_key.collect() }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    fn status(key_ids: &[u32], exposed: bool, heard: &[u32]) -> Option<Status> {
        let key_exposure = exposed.then(|| "exposed".into());
        let setup = Setup { key_ids: key_ids.into(), key_exposure, ..Setup::default() };
        evaluate(&setup, &heard.iter().map(|&id| (id, 1)).collect()).map(|check| check.status)
    }

    #[test]
    fn a_key_that_nobody_shares_fails_and_a_mixture_warns() {
        assert_eq!(status(&[], false, &[0]), None);
        assert_eq!(status(&[], false, &[7]), Some(Status::Warn));
        assert_eq!(status(&[7, 8], false, &[7, 8]), Some(Status::Ok));
        assert_eq!(status(&[7], true, &[7]), Some(Status::Warn));
        assert_eq!(status(&[7], false, &[0, 7]), Some(Status::Warn));
        assert_eq!(status(&[7], false, &[0, 8]), Some(Status::Fail));
    }
}
