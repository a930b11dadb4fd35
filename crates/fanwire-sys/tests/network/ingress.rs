use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsFd;

use fanwire_sys::{Batching, Ingress, Interface, Listener, SocketOptions, TcpOptions, UdpSocket};

use crate::lab::{self, *};

#[test]
fn a_socket_for_groups_takes_no_broadcast() {
    let lo = lab::enter();
    let bind = SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, GROUP.port());
    let ingress = &Ingress::Multicast;
    let options = SocketOptions { bind, shared: true, ingress, ..options(&lo, Batching::None) };
    let mut confined = UdpSocket::open(&options).unwrap();
    confined.join(*GROUP.ip(), &lo).unwrap();
    let mut unconfined = on_group_port(&lo, Batching::None);

    let sender = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    sender.set_broadcast(true).unwrap();
    sender.send_to(b"broadcast", (Ipv4Addr::BROADCAST, GROUP.port())).unwrap();
    assert_eq!(collect(&mut unconfined, 8, 1), [b"broadcast"]);
    send_all(&mut open(&lo, Batching::None), GROUP, &[b"multicast".to_vec()]);
    assert_eq!(collect(&mut confined, 8, 1), [b"multicast"]);
}

#[test]
fn a_sibling_in_the_same_subnet_is_let_in_and_a_wider_network_is_not() {
    lab::enter();
    for (name, address) in [("own", "10.1.2.3/24"), ("twin", "10.1.2.4/24"), ("vpn", "10.9.0.1/8")]
    {
        run(&format!("ip link add {name} up type veth peer name {name}-far"));
        run(&format!("ip address add {address} dev {name}"));
    }
    let [own, twin] = ["own", "twin"].map(|name| Interface::select(name).unwrap());
    assert_eq!(
        Ingress::networks_of(&[&own]).unwrap(),
        Ingress::From(vec![1, own.index, twin.index])
    );
}

#[test]
fn a_stopped_listener_frees_its_port_while_another_descriptor_is_open() {
    lab::enter();
    let options = TcpOptions { no_delay: true, buffer: None, timeout: TIMEOUT };
    let listen = || Listener::tcp("0.0.0.0:7700".parse().unwrap(), &options, &Ingress::Any);
    let listener = listen().unwrap().remove(0);
    let _inherited = listener.as_fd().try_clone_to_owned().unwrap();
    assert!(listen().is_err());
    listener.stop();
    listen().unwrap();
}
