//! Membership in a real etcd.

mod cluster;
mod discovery;
mod library;
mod outages;
mod security;
mod views;

lab_tests! {
    every_node_has_the_same_views_whenever_it_starts: 1 hosts, library::views_agree;
    a_caller_driven_node_is_woken_by_etcd_and_sleeps_again: 1 hosts, library::caller_is_woken;
    the_most_topics_and_patterns_fit_and_are_written_in_few_requests: 1 hosts, library::records_are_large;
    nodes_meet_with_no_beacon_and_no_interface_named: 3 hosts, discovery::nodes_meet;
    a_node_that_was_cut_off_past_a_compaction_reloads_and_registers_again: 3 hosts, outages::node_is_cut_off;
    killing_the_leader_and_then_all_of_etcd_loses_no_message: 4 hosts, outages::cluster_is_killed;
    subscribers_found_through_etcd_repair_each_other: 5 hosts, discovery::peers_repair;
    a_silent_endpoint_is_passed_over: 2 hosts, outages::member_is_frozen;
    an_etcd_that_starts_late_or_is_wiped_is_reported_and_used: 2 hosts, outages::etcd_is_late_and_wiped;
    a_full_etcd_is_reported_once_and_caught_up_with: 1 hosts, library::etcd_is_full;
    with_a_key_records_are_encrypted_and_others_are_refused: 3 hosts, security::records_are_encrypted;
    tls_checks_both_ends_and_no_proxy_is_used: 1 hosts, security::tls_is_used;
    a_registered_node_that_cannot_be_reached_is_named: 2 hosts, library::node_is_unreachable;
    a_node_with_a_new_address_registers_it: 2 hosts, discovery::address_changes;
    nodes_on_two_networks_meet_on_the_second: 2 hosts, discovery::first_network_is_dead;
}
