//! `fanwire top`, and the explanation of a time-out, on a network with faults.

use crate::lab::Lab;
use crate::support::pty::Window;
use crate::support::{Process, eventually, feed};

lab_tests! {
    top_names_the_lossy_subscriber_among_three: 5 hosts, crybaby_is_named;
    a_timeout_tells_which_kind_of_packet_does_not_arrive: 4 hosts, silence_is_explained;
    top_shows_a_fall_back_to_unicast_and_loss_that_all_share: 4 hosts, network_faults_are_shown;
    top_works_through_a_seed_where_there_is_no_multicast: 3 hosts, seeds_suffice;
}

fn stream(lab: &Lab, flags: &str) -> Process {
    lab.sandbox.write("input", feed::numbered_lines(1..=200_000, 10));
    lab.publish(&format!("t --file input --rate 1000 {flags}"))
}

fn drop_arrivals(lab: &Lab, host: u8, expression: &str) {
    let chain =
        format!("chain in {{ type filter hook prerouting priority 0; {expression} drop; }}");
    lab.sandbox.write("drop.nft", format!("table ip fault {{\n{chain}\n}}\n"));
    lab.netlab(&format!("on h{host} nft -f drop.nft"));
}

fn crybaby_is_named(lab: &Lab) {
    let _subscribers = [2, 3, 4].map(|host| lab.sub(host, "t"));
    let _publisher = stream(lab, "--wait-for 3");
    let windows = [(80, 24), (160, 50)].map(|(columns, rows)| {
        (Window::start(lab.on(5, "top --interface eth0"), columns, rows), usize::from(rows))
    });
    let await_frames = |what, is_wanted: &dyn Fn(&str) -> bool| {
        windows.iter().for_each(|((window, _), rows)| drop(window.frame(*rows, what, is_wanted)));
    };
    let is_calm = |f: &str| f.matches(" multicast ").count() == 3 && f.contains("0 problems");
    await_frames("three healthy subscribers", &is_calm);
    lab.netlab("loss h3 5");
    await_frames("the one crybaby", &|frame| {
        frame.contains("\ncrybaby: 10.77.0.3:") && frame.matches("crybaby").count() == 1
    });
    lab.netlab("heal h3");
    await_frames("calm again", &is_calm);
}

fn silence_is_explained(lab: &Lab) {
    let says = |host, flags, text| {
        let sub = || lab.sub(host, &format!("t --timeout 300ms {flags}")).finish().exits(4);
        eventually(text, || sub().stderr.contains(text));
    };
    says(2, "", "no node is heard on eth0 (10.77.0.2)");
    says(2, "--peer 10.77.0.1:7700", "or at 10.77.0.1:7700");
    let _publisher = lab.publish("t");
    says(2, "", "has published nothing yet");
    drop_arrivals(lab, 2, "ip daddr 224.0.0.0/4");
    says(2, "--transport multicast --timeout 3600ms", "but its multicast does not arrive");
    drop_arrivals(lab, 3, "ip daddr 10.77.0.3");
    says(3, "", "is heard, but does not answer");
    lab.on(3, "ls --interface eth0 --listen 2s").run().exits(3).says("did not send all its topics");
    drop_arrivals(lab, 4, "ip protocol tcp");
    says(4, "--transport tcp", "has not been able to subscribe");
}

fn network_faults_are_shown(lab: &Lab) {
    let _subscribers = [2, 3].map(|host| lab.sub(host, "t"));
    let _publisher = stream(lab, "--wait-for 2");
    let (window, _top) = Window::start(lab.on(4, "top --interface eth0"), 80, 24);
    lab.lose(2..=3, 5);
    window.frame(24, "shared loss", |frame| {
        frame.contains("shared-loss: 10.77.0.1:") && !frame.contains("crybaby")
    });
    drop_arrivals(lab, 3, "ip daddr 224.0.0.0/4");
    window.frame(24, "the fall-back", |frame| {
        frame.contains("no-multicast: 10.77.0.3:") && frame.contains(" fallback ")
    });
}

fn seeds_suffice(lab: &Lab) {
    (1..=3).for_each(|host| drop_arrivals(lab, host, "ip daddr 224.0.0.0/4"));
    let _nodes = (lab.sub(2, "t --peer 10.77.0.1:7700"), stream(lab, "--port 7700"));
    let (window, _top) = Window::start(lab.on(3, "top --peer 10.77.0.1:7700"), 80, 24);
    window.frame(24, "both nodes, and no complaint", |frame| {
        frame.contains("2 nodes, 1 topic, 0 problems") && frame.contains(" fallback ")
    });
}
