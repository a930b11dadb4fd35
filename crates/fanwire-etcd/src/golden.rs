//! Pins the keys and values in etcd, which nodes of different releases share. They are written
//! here from `docs/guide/membership.md`.

use serde_json::json;

use crate::layout::{Key, KeyLayout};
use crate::record::NodeAddresses;
use crate::record::{Head, OPEN, Page, PageEntry, Role};

#[test]
fn a_head_keeps_its_fields() {
    let (address, second) = ("10.77.0.2:7700", "10.78.0.2:7700");
    let (id, redundant) = (0xAB.into(), second.parse().ok());
    let node = NodeAddresses { id, address: address.parse().unwrap(), redundant };
    let value = json!({"node": "00000000000000ab", "address": address, "redundant": second});
    assert_eq!(Head::write(node), value);
    assert_eq!(Head::read(Some(value), 9).node, Some(node));
}

#[test]
fn a_page_keeps_its_fields() {
    let entries = [
        PageEntry { role: Role::Publishes, name: "a.b".into(), from: 3, until: OPEN },
        PageEntry { role: Role::Subscribes, name: "a.*".into(), from: 4, until: 5 },
    ];
    let value =
        json!({"node": "00000000000000ab", "entries": [["pub", "a.b", 3], ["sub", "a.*", 4, 5]]});
    assert_eq!(Page::write(0xAB.into(), &entries), value);
    let page = Page::read(Some(value), 9, 0);
    assert_eq!((page.node, page.entries), (Some(0xAB.into()), entries.into()));
}

#[test]
fn keys_keep_their_names() {
    let layout = KeyLayout::new(7, None);
    for (key, name) in [
        (Key::Head(0xCD), "/fanwire/7/nodes/00000000000000cd"),
        (Key::Page(0xCD, 12), "/fanwire/7/records/00000000000000cd/12"),
        (Key::Left(0xCD), "/fanwire/7/records/00000000000000cd/left"),
        (Key::Floor, "/fanwire/7/floor"),
    ] {
        assert_eq!(layout.name(key), name);
        assert_eq!(layout.parse(name.as_bytes()), Some(key));
    }
}
