use std::io::ErrorKind;
use std::net::SocketAddrV4;
use std::os::fd::AsFd;

use fanwire_sys::{Batching, Interface, PollSet, ReceiveBatch, SocketOptions, UdpSocket};
use socket2::SockRef;

use crate::lab::{self, *};

#[test]
fn every_pairing_of_levels_delivers_the_same_datagrams() {
    let lo = lab::enter();
    let bursts: [&[usize]; 7] = [
        &[100],
        &[0],
        &[1472; 50],
        &[16; 300],
        &[900, 900, 400, 400, 1200, 0, 0, 7, 1200, 1200, 0, 1, 2, 3],
        &[65_507, 30_000, 30_000, 30_000],
        &[],
    ];
    for (sending, receiving) in ALL_LEVELS.iter().flat_map(|&a| ALL_LEVELS.map(|b| (a, b))) {
        let (mut sender, mut receiver) = (open(&lo, sending), open(&lo, receiving));
        receiver.join(*GROUP.ip(), &lo).unwrap();
        let group = SocketAddrV4::new(*GROUP.ip(), receiver.local_port());
        for (to, slots) in [(group, 1), (group, 16), (address_of(&receiver), 5)] {
            for sizes in bursts {
                let burst = packets(sizes);
                send_all(&mut sender, to, &burst);
                let arrived = collect(&mut receiver, slots, burst.len());
                assert!(arrived == burst, "{sending:?} to {receiving:?} at {to}: {sizes:?}");
            }
        }
        assert_nothing_more(&mut receiver, &mut sender);
        assert_eq!((sender.batching(), receiver.batching()), (sending, receiving));
    }
}

#[test]
fn until_the_first_burst_a_bundle_is_read_as_single_datagrams() {
    let lo = lab::enter();
    let (mut sender, mut receiver) = (open(&lo, Batching::Offload), member(&lo, Batching::Offload));
    let (mut batch, bundle) = (ReceiveBatch::new(1), packets(&[500, 500, 20]));
    send_all(&mut sender, GROUP, &bundle);
    for packet in &bundle {
        await_readable(&receiver);
        assert_eq!(receiver.receive(&mut batch, 1).unwrap(), 1);
        assert!(batch.datagrams().eq([(address_of(&sender), &packet[..])]));
    }
}

#[test]
fn an_offloaded_burst_arrives_in_one_slot_even_after_a_plain_datagram() {
    let lo = lab::enter();
    let (mut sender, mut receiver) = (open(&lo, Batching::Offload), member(&lo, Batching::Offload));
    lab::send_first_burst(&mut sender, &mut receiver);
    // Time stamps put another control message in front of the segment size.
    for stamped in [false, true] {
        if stamped {
            turn_on(&receiver, libc::SO_TIMESTAMP);
        }
        let mut batch = ReceiveBatch::new(1);
        for burst in [packets(&[1000]), packets(&[500, 500, 500, 20]), packets(&[1000])] {
            send_all(&mut sender, GROUP, &burst);
            await_readable(&receiver);
            assert_eq!(receiver.receive(&mut batch, 1).unwrap(), 1);
            let expected = burst.iter().map(|packet| (address_of(&sender), &packet[..]));
            assert!(batch.datagrams().eq(expected));
        }
    }
}

#[test]
fn receive_fills_no_more_slots_than_asked_for_or_present() {
    let lo = lab::enter();
    for level in ALL_LEVELS {
        let (mut sender, mut receiver) = (open(&lo, Batching::None), open(&lo, level));
        let (witness, mut batch) = (open(&lo, Batching::None), ReceiveBatch::new(4));
        send_all(&mut sender, address_of(&receiver), &packets(&[10; 9]));
        // Once a later packet has arrived elsewhere, all nine are queued.
        send_all(&mut sender, address_of(&witness), &packets(&[1]));
        await_readable(&witness);
        for (asked, filled) in [(0, 0), (1, 1), (3, 3), (100, 4), (4, 1), (4, 0)] {
            assert_eq!(receiver.receive(&mut batch, asked).unwrap(), filled);
            assert_eq!(batch.datagrams().count(), filled);
        }
    }
}

#[test]
fn a_connected_socket_needs_no_address() {
    let lo = lab::enter();
    for level in ALL_LEVELS {
        let (mut sender, mut receiver) = (open(&lo, level), member(&lo, level));
        let burst = packets(&[50, 50, 60]);
        let refused = sender.send(None, &slices(&burst));
        assert_eq!(refused.count, 0);
        assert_eq!(refused.error.unwrap().raw_os_error(), Some(libc::EDESTADDRREQ));

        sender.connect(GROUP).unwrap();
        for burst in [&burst[..], &burst[..1]] {
            assert_eq!(sender.send(None, &slices(burst)).count, burst.len());
            assert_eq!(collect(&mut receiver, 4, burst.len()), burst);
        }
    }
}

#[test]
fn a_dead_peer_makes_a_connected_socket_readable_with_an_error() {
    let lo = lab::enter();
    for slots in [1, 4] {
        let mut socket = open(&lo, Batching::Offload);
        socket.connect(SocketAddrV4::new(lo.address, 9)).unwrap();
        assert_eq!(socket.send(None, &[b"anyone?"]).count, 1);
        await_readable(&socket);
        let error = socket.receive(&mut ReceiveBatch::new(slots), slots).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
        assert_eq!(socket.batching(), Batching::Offload);
    }
}

#[test]
fn a_packet_above_the_mtu_fails_in_its_place_and_costs_no_batching() {
    lab::enter();
    run("ip link set lo mtu 1500");
    let lo = Interface::loopback().unwrap();
    for level in ALL_LEVELS {
        let (mut sender, mut receiver) = (open(&lo, level), open(&lo, level));
        for (sizes, good) in
            [(&[1472, 1472, 1473, 10][..], 2), (&[1473, 1473], 0), (&[8, 8, 70_000, 8], 2)]
        {
            let burst = packets(sizes);
            let sent = sender.send(Some(address_of(&receiver)), &slices(&burst));
            assert_eq!(sent.count, good);
            assert_eq!(sent.error.unwrap().raw_os_error(), Some(libc::EMSGSIZE));
            assert_eq!(collect(&mut receiver, 4, good), burst[..good]);
            assert_nothing_more(&mut receiver, &mut sender);
        }
        assert_eq!(sender.batching(), level);
    }
}

#[test]
fn a_full_socket_sends_a_prefix_and_resumes_with_nothing_lost_or_doubled() {
    let lo = lab::enter();
    // Loopback frees a packet at once. Behind a slow queue it stays charged to the socket.
    run("tc qdisc add dev lo root tbf rate 4mbit burst 4k limit 1m");
    // Short runs, so that an offloaded call also stops between its messages.
    let burst = packets(&[700, 700, 700, 300].repeat(30));
    for level in ALL_LEVELS {
        let small = SocketOptions { send_buffer: Some(4096), ..options(&lo, level) };
        let (mut sender, mut receiver) = (UdpSocket::open(&small).unwrap(), open(&lo, level));
        let mut set = PollSet::new();
        set.push(sender.as_fd());
        set.watch_write(0, true);
        let (mut done, mut partial_sends) = (0, 0);
        while done < burst.len() {
            set.wait(Some(TIMEOUT)).unwrap();
            assert!(set.writable(0));
            let sent = sender.send(Some(address_of(&receiver)), &slices(&burst[done..]));
            assert!(sent.error.is_none(), "{sent:?}");
            done += sent.count;
            partial_sends += usize::from(done < burst.len());
        }
        assert!(partial_sends > 0);
        assert!(collect(&mut receiver, 8, burst.len()) == burst, "{level:?}");
        assert_nothing_more(&mut receiver, &mut sender);
        assert_eq!(sender.batching(), level);
    }
}

#[test]
fn multicast_leaves_by_the_chosen_interface_and_loops_back() {
    let lo = lab::enter();
    run("ip link add near up type veth peer name far");
    run("ip link set far up");
    run("ip address add 10.9.0.1/24 dev near");
    let near = Interface::select("near").unwrap();
    let (mut sender, mut receiver) = (open(&near, Batching::Mmsg), member(&near, Batching::Mmsg));
    send_all(&mut open(&lo, Batching::None), GROUP, &packets(&[1]));
    send_all(&mut sender, GROUP, &packets(&[2]));
    await_readable(&receiver);
    let mut batch = ReceiveBatch::new(1);
    receiver.receive(&mut batch, 1).unwrap();
    let (source, bytes) = batch.datagrams().next().unwrap();
    assert_eq!((*source.ip(), bytes.len()), (near.address, 2));
}

#[test]
fn options_reach_the_kernel() {
    let lo = lab::enter();
    let asked = SocketOptions {
        ttl: 7,
        receive_buffer: Some(50_000),
        send_buffer: Some(30_000),
        ..options(&lo, Batching::Mmsg)
    };
    let socket = UdpSocket::open(&asked).unwrap();
    assert_eq!(socket.receive_buffer(), 100_000);
    assert_eq!(SockRef::from(&socket).send_buffer_size().unwrap(), 60_000);
    assert_eq!(SockRef::from(&socket).multicast_ttl_v4().unwrap(), 7);
    assert!(rustix::io::fcntl_getfd(&socket).unwrap().contains(rustix::io::FdFlags::CLOEXEC));

    let huge = SocketOptions { receive_buffer: Some(usize::MAX / 2 + 1), ..asked };
    assert!(UdpSocket::open(&huge).unwrap().receive_buffer() > socket.receive_buffer());

    let same_port = SocketOptions { bind: address_of(&socket), ..asked };
    assert_eq!(UdpSocket::open(&same_port).unwrap_err().kind(), ErrorKind::AddrInUse);
}

#[test]
fn a_send_only_socket_sends_from_its_owners_port_and_neither_receives_nor_frees_it() {
    let lo = lab::enter();
    let (mut owner, mut peer) = (open(&lo, Batching::Offload), open(&lo, Batching::Offload));
    let others = [0, 1].map(|serial| owner.open_send_only(serial).unwrap());
    let mut batch = ReceiveBatch::new(1);
    for other in &others {
        assert_eq!(owner.send_through(other, address_of(&peer), &[b"out"]).count, 1);
        await_readable(&peer);
        peer.receive(&mut batch, 1).unwrap();
        assert_eq!(Vec::from_iter(batch.datagrams()), [(address_of(&owner), &b"out"[..])]);
    }
    // Sockets that shared the port would each get the datagrams of some source ports.
    for _ in 0..20 {
        send_all(&mut open(&lo, Batching::None), address_of(&owner), &[b"in".to_vec()]);
        assert_eq!(collect(&mut owner, 8, 1), [b"in"]);
    }
    let rival = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::DGRAM, None).unwrap();
    rival.set_reuse_address(true).unwrap();
    rival.set_reuse_port(true).unwrap();
    let port = SocketAddrV4::new([0; 4].into(), owner.local_port());
    assert_eq!(rival.bind(&port.into()).unwrap_err().kind(), ErrorKind::AddrInUse);
}
