//! Constructors for the notices that the runtime raises. The variants are `non_exhaustive`, so no
//! other crate can write them out.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use super::Notice;

pub fn receive_buffer_capped(asked: usize, granted: usize) -> Notice {
    Notice::ReceiveBufferCapped { asked, granted }
}

pub fn message_discarded(size: usize) -> Notice {
    Notice::MessageDiscarded { size }
}

pub fn interface_down(name: String, address: IpAddr) -> Notice {
    Notice::InterfaceDown { name, address }
}

pub fn interface_back(name: String, address: IpAddr) -> Notice {
    Notice::InterfaceBack { name, address }
}

pub fn address_changed(name: String, address: IpAddr) -> Notice {
    Notice::AddressChanged { name, address }
}

pub fn accept_failed(error: String) -> Notice {
    Notice::AcceptFailed { error }
}

pub fn lookup_failed(name: String, error: String) -> Notice {
    Notice::LookupFailed { name, error }
}

pub fn no_peer_answers(seeds: Vec<SocketAddr>) -> Notice {
    Notice::NoPeerAnswers { seeds }
}

pub fn etcd_unavailable(error: String) -> Notice {
    Notice::EtcdUnavailable { error }
}

pub fn etcd_record_refused(key: String) -> Notice {
    Notice::EtcdRecordRefused { key }
}

pub fn key_file_exposed(path: PathBuf, mode: u32) -> Notice {
    Notice::KeyFileExposed { path, mode }
}

pub fn foreign_wildcard(pattern: String, suggestion: String) -> Notice {
    Notice::ForeignWildcard { pattern, suggestion }
}

pub fn feed_stopped(topic: String, error: String) -> Notice {
    Notice::FeedStopped { topic, error }
}

pub fn join_failed(group: SocketAddr, error: String) -> Notice {
    Notice::JoinFailed { group, error }
}

pub fn send_failed(to: SocketAddr, error: String) -> Notice {
    Notice::SendFailed { to, error }
}
