//! `fanwire request`, `fanwire reply` and `fanwire map` across hosts, under loss.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::Signal;

use crate::lab::Lab;
use crate::support::{Launch, Process, eventually};

lab_tests! {
    large_replies_under_loss_reach_the_asker_alone: 3 hosts, replies_reach_the_asker_alone;
    five_members_end_identical_after_loss_a_partition_and_a_restart: 5 hosts, five_members_converge;
    a_new_member_imports_100_000_entries_while_writes_go_on: 3 hosts, a_large_map_is_imported;
}

fn on(lab: &Lab, host: u8, arguments: &str) -> Launch {
    lab.on(host, &format!("{arguments} --interface eth0"))
}

fn replies_reach_the_asker_alone(lab: &Lab) {
    let request: Vec<u8> = (0..2_000_000u32).map(|n| b'a' + (n % 23) as u8).collect();
    let responder = on(lab, 1, "reply echo --echo --count 4").stdout(std::process::Stdio::null());
    let responder = responder.start().ready();
    let bystander = lab.sub(3, "**");
    lab.lose(1..=2, 5);
    let overheard = lab.watch(3, "overheard", "ip saddr 10.77.0.1 meta length gt 1000");
    lab.sandbox.write("request", &request);
    for transport in ["auto", "multicast", "unicast", "tcp"] {
        let ask = format!("request echo --file request --timeout 60s --transport {transport}");
        on(lab, 2, &ask).run().exits(0).wrote([&request[..], b"\n"].concat());
    }
    responder.finish().exits(0);
    assert_eq!((overheard(), bystander.stdout.so_far().len()), (0, 0));
}

type Entries = BTreeMap<String, String>;

/// A member's own copy, from the changes that it has written.
fn copy_of(member: &Process) -> Entries {
    let (output, mut copy) = (String::from_utf8(member.stdout.so_far()).unwrap(), Entries::new());
    for line in output.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        match line.split('\t').collect::<Vec<_>>()[..] {
            ["set", key, value] => drop(copy.insert(key.into(), value.into())),
            ["remove", key] => drop(copy.remove(key)),
            _ => copy.clear(),
        }
    }
    copy
}

/// Keys that every writer sets, and one of its own for each round.
fn writes(host: u8, rounds: Range<u32>) -> String {
    rounds.map(|n| format!("shared{} {host}:{n}\nown{host}:{n} {n}\n", n % 50)).collect()
}

fn five_members_converge(lab: &Lab) {
    let map = |host, action: &str| on(lab, host, &format!("map m {action} --node-timeout 3s"));
    lab.lose(1..=5, 5);
    let mut members: Vec<_> = (1..=5).map(|host| map(host, "watch").start().ready()).collect();
    let mut writers: Vec<_> = (1..=5).map(|host| map(host, "load").start()).collect();
    let mut write = |rounds: Range<u32>| {
        (1..)
            .zip(&mut writers)
            .for_each(|(host, writer)| writer.feed(writes(host, rounds.clone())));
    };
    write(0..300);
    for (member, host) in members.iter().flat_map(|m| (1..=5).map(move |host| (m, host))) {
        member.stdout.wait_for(&format!("own{host}:299\t"));
    }

    // Hosts 4 and 5 are parted from the rest until they have noticed, and both sides go on.
    for (host, others) in [
        (4, "1-10.77.0.3"),
        (5, "1-10.77.0.3"),
        (1, "4-10.77.0.5"),
        (2, "4-10.77.0.5"),
        (3, "4-10.77.0.5"),
    ] {
        let chain =
            format!("type filter hook prerouting priority -460; ip saddr 10.77.0.{others} drop");
        lab.nft(host, &format!("table ip parted {{\n chain arrivals {{\n {chain}\n }}\n}}"));
    }
    write(300..600);
    members[3..].iter().for_each(|member| member.stderr.wait_for("is stale"));
    members[4].stdout.wait_for("own4:599\t");
    members[0].stdout.wait_for("own2:599\t");
    assert!(!copy_of(&members[0]).contains_key("own4:599"));
    map(5, "get own4:599").run().exits(0).wrote("599\n").says("is stale");
    map(1, "remove own5:7").run();
    map(5, "remove own1:7").run();
    members[1].signal(Signal::KILL);
    members[1] = map(2, "watch").start().ready();

    lab.lose(1..=5, 5);
    write(600..900);
    // A writer that closes says whom it has lost, so its exit code may be 3.
    for writer in writers {
        let finished = writer.close_input().finish();
        assert!(matches!(finished.status.code(), Some(0 | 3)), "{}", finished.stderr);
    }
    eventually("the copies are identical and whole", || {
        let copies: Vec<_> = members.iter().map(copy_of).collect();
        copies[0].len() == 50 + 5 * 900 - 2 && copies.iter().all(|copy| *copy == copies[0])
    });
    let copy = copy_of(&members[0]);
    assert!(!copy.contains_key("own5:7") && !copy.contains_key("own1:7"));
    let listing: String = copy.iter().map(|(key, value)| format!("{key}\t{value}\n")).collect();
    map(3, "dump").run().exits(0).wrote(listing);
    members[4].stderr.wait_for("is current again");
}

fn a_large_map_is_imported(lab: &Lab) {
    let map = |host, action: &str| on(lab, host, &format!("map m {action} --node-timeout 60s"));
    let old = map(1, "watch").start().ready();
    let entries: String = (0..100_000).map(|n| format!("key{n:06} value{n}\n")).collect();
    lab.sandbox.write("entries", entries);
    map(1, "load --file entries").run().exits(0);
    lab.lose(1..=3, 5);

    let mut writer = map(2, "load").start();
    let has_joined = AtomicBool::new(false);
    let (new, rounds) = thread::scope(|scope| {
        let writing = scope.spawn(|| {
            let mut rounds = 0;
            while !has_joined.load(Ordering::Relaxed) {
                writer.feed(format!("key{rounds:06} changed\nround{rounds} x\n"));
                old.stdout.wait_for(&format!("round{rounds}\t"));
                rounds += 1;
            }
            rounds
        });
        old.stdout.wait_for("round0\t");
        let new = map(3, "watch --timeout 60s").start().ready();
        has_joined.store(true, Ordering::Relaxed);
        (new, writing.join().unwrap())
    });
    writer.feed("last x\n");
    writer.close_input().finish().exits(0);
    new.stdout.wait_for("set\tlast\t");
    old.stdout.wait_for("set\tlast\t");
    eventually("the new member has every entry", || copy_of(&new) == copy_of(&old));
    assert!(rounds > 1, "nothing was written during the import");
    assert_eq!(copy_of(&new).len(), 100_000 + rounds + 1);
}
