use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddrV4};

use fanwire_sys::{Batching, GroupSockets, JoinError};

use crate::lab::{self, *};

/// A new network namespace starts with the stock `igmp_max_memberships`.
const GROUPS_PER_SOCKET: u8 = 20;

fn group(n: u8) -> SocketAddrV4 {
    SocketAddrV4::new(Ipv4Addr::new(239, 192, 2, n), 7001)
}

#[test]
fn a_socket_hears_only_the_groups_it_is_in() {
    let lo = lab::enter();
    let (mut sender, mut insider) = (open(&lo, Batching::None), member(&lo, Batching::None));
    let mut outsider = member(&lo, Batching::None);
    outsider.leave(*GROUP.ip(), &lo).unwrap();
    send_all(&mut sender, GROUP, &packets(&[1]));
    assert_eq!(collect(&mut insider, 1, 1), packets(&[1]));

    outsider.join(*GROUP.ip(), &lo).unwrap();
    send_all(&mut sender, GROUP, &packets(&[2]));
    assert_eq!(collect(&mut outsider, 1, 1), packets(&[2]));
}

#[test]
fn a_socket_at_its_limit_says_full() {
    let lo = lab::enter();
    let socket = open(&lo, Batching::None);
    for n in 0..GROUPS_PER_SOCKET {
        socket.join(*group(n).ip(), &lo).unwrap();
    }
    assert!(matches!(socket.join(*group(200).ip(), &lo), Err(JoinError::Full)));
    assert!(matches!(socket.join(Ipv4Addr::LOCALHOST, &lo), Err(JoinError::Io(_))));
}

#[test]
fn a_hundred_groups_are_each_heard_once() {
    let lo = lab::enter();
    let mut sender = open(&lo, Batching::None);
    let mut pool = GroupSockets::new(lo, 1 << 18, Batching::Offload);
    (0..100).for_each(|n| pool.join(group(n)).unwrap());
    assert_eq!(pool.len(), 5);
    (0..100).for_each(|n| send_all(&mut sender, group(n), &[vec![n]]));
    let heard = (0..5).flat_map(|i| collect(pool.socket_mut(i), 32, GROUPS_PER_SOCKET.into()));
    assert_eq!(heard.flatten().collect::<Vec<_>>(), Vec::from_iter(0..100));
}

#[test]
fn a_group_is_left_when_its_last_holder_leaves() {
    let lo = lab::enter();
    let mut sender = open(&lo, Batching::None);
    let mut pool = GroupSockets::new(lo, 1 << 18, Batching::Mmsg);
    pool.join(GROUP).unwrap();
    pool.join(GROUP).unwrap();
    pool.leave(GROUP);
    send_all(&mut sender, GROUP, &packets(&[1]));
    assert_eq!(collect(pool.socket_mut(0), 1, 1), packets(&[1]));

    pool.leave(GROUP);
    pool.leave(GROUP);
    send_all(&mut sender, GROUP, &packets(&[2]));
    // Unicast could come from any network, so the pool takes none. Another group marks the end.
    send_all(&mut sender, address_of(pool.socket_mut(0)), &packets(&[3]));
    let marker = SocketAddrV4::new(*group(9).ip(), GROUP.port());
    pool.join(marker).unwrap();
    send_all(&mut sender, marker, &packets(&[4]));
    assert_eq!(collect(pool.socket_mut(0), 8, 1), packets(&[4]));
}

#[test]
fn freed_places_are_reused_and_a_new_port_gets_a_new_socket() {
    let mut pool = GroupSockets::new(lab::enter(), 1 << 18, Batching::Mmsg);
    (0..GROUPS_PER_SOCKET).for_each(|n| pool.join(group(n)).unwrap());
    pool.leave(group(3));
    pool.join(group(200)).unwrap();
    assert_eq!(pool.len(), 1);
    pool.join(GROUP).unwrap();
    assert_eq!([0, 1].map(|index| pool.socket_mut(index).local_port()), [7001, 7000]);
}

#[test]
fn a_join_that_cannot_work_leaves_no_socket_behind() {
    let mut pool = GroupSockets::new(lab::enter(), 1 << 18, Batching::Mmsg);
    for bad in ["127.0.0.1:7000", "239.192.1.1:0"] {
        assert_eq!(pool.join(bad.parse().unwrap()).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    // This setting belongs to the test's own namespace.
    std::fs::write("/proc/sys/net/ipv4/igmp_max_memberships", "0").unwrap();
    assert!(pool.join(GROUP).unwrap_err().to_string().contains("igmp_max_memberships"));
    assert!(pool.is_empty());
}
