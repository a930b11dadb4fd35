use std::net::Ipv4Addr;

use fanwire_sys::{Interface, InterfaceError, InterfaceEvents};

use crate::lab::{self, run};

/// `near` is up with two addresses, but has no carrier: its peer `far` is down, with none.
fn add_pair() {
    lab::enter();
    run("ip link add near up mtu 1400 type veth peer name far");
    run("ip address add 10.9.0.1/24 dev near");
    run("ip address add 10.8.0.1/16 dev near");
}

fn complaint(spec: &str) -> String {
    Interface::select(spec).unwrap_err().to_string()
}

#[test]
fn loopback_needs_no_multicast_flag() {
    let lo = lab::enter();
    assert_eq!((lo.index, lo.address, lo.prefix, lo.loopback), (1, Ipv4Addr::LOCALHOST, 8, true));
}

#[test]
fn name_address_and_network_find_an_interface_without_carrier() {
    add_pair();
    let near = Interface::select("near").unwrap();
    assert_eq!((near.address, near.prefix), (Ipv4Addr::new(10, 9, 0, 1), 24));
    assert_eq!((near.mtu, near.loopback), (1400, false));
    for spec in ["10.9.0.1", "10.9.0.0/24", "10.9.0.77/24", "10.0.0.0/8"] {
        assert_eq!(Interface::select(spec).unwrap(), near, "{spec}");
    }
    let secondary = Interface { address: Ipv4Addr::new(10, 8, 0, 1), prefix: 16, ..near };
    assert_eq!(Interface::select("10.8.0.1").unwrap(), secondary);
}

#[test]
fn no_match_lists_the_interfaces_that_exist() {
    add_pair();
    for spec in ["eth9", "", "10.9.0.2", "10.7.0.0/16", "10.9.0.1/33", "10.9.0.1/", "::1", "a\0b"] {
        let complaint = complaint(spec);
        for part in ["no interface matches", "near (10.9.0.1/24, 10.8.0.1/16)", "far (no IPv4"] {
            assert!(complaint.contains(part), "{complaint}");
        }
    }
}

#[test]
fn a_network_on_two_interfaces_is_ambiguous() {
    add_pair();
    run("ip address add 10.9.1.1/24 dev far");
    let Err(InterfaceError::Ambiguous { matches, .. }) = Interface::select("10.9.0.0/16") else {
        panic!("one interface was chosen");
    };
    assert!(matches.contains("near") && matches.contains("far") && !matches.contains("lo"));
    assert!(matches!(Interface::select("0.0.0.0/0"), Err(InterfaceError::Ambiguous { .. })));
}

#[test]
fn each_remedy_cures_its_fault() {
    add_pair();
    run("ip link set far multicast off");
    for cause in ["is down", "has no IPv4 address", "has multicast turned off"] {
        let complaint = complaint("far");
        assert!(complaint.contains(cause), "{complaint}");
        run(&complaint.split('`').nth(1).unwrap().replace("ADDRESS/PREFIX", "10.9.1.1/24"));
    }
    assert_eq!(Interface::select("far").unwrap().name, "far");
}

#[test]
fn an_alias_is_an_address_of_its_interface() {
    add_pair();
    run("ip address add 10.9.0.100/24 dev near label near:1");
    let near = Interface::select("near").unwrap();
    assert_eq!(Interface::select("10.9.0.0/24").unwrap(), near);
    let alias = Interface { address: Ipv4Addr::new(10, 9, 0, 100), ..near };
    assert_eq!(Interface::select("near:1").unwrap(), alias);
    assert_eq!(Interface::select("10.9.0.100").unwrap(), alias);
}

#[test]
fn only_what_may_yet_get_an_address_is_awaited() {
    add_pair();
    for spec in ["far", "10.7.0.0/16", "10.7.0.1"] {
        assert!(!Interface::select_or_await(spec).unwrap().has_address(), "{spec}");
    }
    assert!(matches!(Interface::select_or_await("eth9"), Err(InterfaceError::NoMatch { .. })));
    run("ip link set far up");
    run("ip address add 10.6.0.1/24 dev far");
    assert!(matches!(Interface::select_or_await("10.7.0.1"), Err(InterfaceError::NoMatch { .. })));
}

#[test]
fn an_interface_is_followed_to_a_new_address_unless_that_leaves_the_network_that_was_named() {
    add_pair();
    let (near, events) =
        (Interface::select("near").unwrap(), InterfaceEvents::open(false).unwrap());
    let address_for = |spec| near.reselect(spec).unwrap().map(|found| found.address.to_string());
    run("ip address flush dev near");
    assert!(events.take());
    assert_eq!(address_for("near"), None);
    run("ip address add 10.5.0.7/24 dev near");
    assert_eq!(address_for("near").as_deref(), Some("10.5.0.7"));
    assert_eq!(address_for("10.9.0.1").as_deref(), Some("10.5.0.7"));
    assert_eq!(address_for("10.9.0.0/24"), None);
    run("ip address add 10.9.0.1/24 dev near");
    assert_eq!(address_for("10.9.0.1").as_deref(), Some("10.9.0.1"));
}

#[test]
fn a_port_of_a_bridge_awaits_no_address() {
    add_pair();
    assert!(!Interface::select_or_await("10.7.0.1").unwrap().has_address());
    run("ip link add bridge up type bridge");
    run("ip address add 172.17.0.1/16 dev bridge");
    run("ip link set far master bridge");
    assert!(matches!(Interface::select_or_await("10.7.0.1"), Err(InterfaceError::NoMatch { .. })));
}
