//! The settings `cpu`, `priority` and `idle`.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use fanwire::{Error, Fed, Idle, Node, Priority, Reactor, Transport};
use fanwire_sys::{allowed_cpus, pin_to_cpu};

use crate::support::*;

/// Fields of a thread's `stat`, numbered as in proc(5).
const NICE: usize = 19;
const REAL_TIME_LEVEL: usize = 40;

fn this_task() -> PathBuf {
    fs::canonicalize("/proc/thread-self").unwrap()
}

/// The folder in `/proc` of the node's own thread, on which feeds run.
fn task_of(node: &Node) -> PathBuf {
    let (tell, told) = mpsc::channel();
    let _subscriber = node.subscribe("who").unwrap();
    let fill = move |_: &mut Vec<u8>| {
        let _ = tell.send(this_task());
        Fed::Nothing
    };
    let feed = node.feed("who", fill).unwrap();
    feed.ready().unwrap();
    told.recv_timeout(TIMEOUT).unwrap()
}

fn stat(task: &Path, field: usize) -> i64 {
    let stat = fs::read_to_string(task.join("stat")).unwrap();
    stat.rsplit_once(") ").unwrap().1.split(' ').nth(field - 3).unwrap().parse().unwrap()
}

fn status(task: &Path, name: &str) -> String {
    let status = fs::read_to_string(task.join("status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
}

fn sleeps(task: &Path) -> u64 {
    status(task, "voluntary_ctxt_switches:").parse().unwrap()
}

#[test]
fn only_the_nodes_thread_is_pinned() {
    let allowed = allowed_cpus().unwrap();
    let last = *allowed.last().unwrap();
    let node = open(&private_domain(Reactor::Thread).cpu(last));
    assert_eq!(status(&task_of(&node), "Cpus_allowed_list:"), last.to_string());
    assert_eq!(allowed_cpus().unwrap(), allowed);
}

#[test]
fn a_priority_reaches_only_the_nodes_thread_or_is_refused_with_its_remedy() {
    for (priority, field, value, remedy) in [
        (Priority::Raised(7), NICE, -7, "ulimit -e 27"),
        (Priority::RealTime(3), REAL_TIME_LEVEL, 3, "ulimit -r 3"),
    ] {
        let before = stat(&this_task(), field);
        match Node::open(private_domain(Reactor::Thread).priority(priority)) {
            Ok(node) => assert_eq!(stat(&task_of(&node), field), value),
            Err(error) => assert!(error.to_string().contains(remedy), "{error}"),
        }
        assert_eq!(stat(&this_task(), field), before);
    }
}

#[test]
fn an_absent_core_is_refused_with_those_that_there_are() {
    let error = Node::open(private_domain(Reactor::Thread).cpu(1023)).unwrap_err();
    let remedy = format!("choose one of {:?}", allowed_cpus().unwrap());
    assert!(matches!(error, Error::Setting(_)) && error.to_string().contains(&remedy), "{error}");
}

#[test]
fn real_time_spinning_may_not_take_the_applications_only_core() {
    let confined = thread::spawn(|| {
        let cpu = allowed_cpus().unwrap()[0];
        pin_to_cpu(cpu).unwrap();
        let settings = private_domain(Reactor::Thread).priority(Priority::RealTime(1));
        Node::open(settings.cpu(cpu).idle(Idle::Spin)).unwrap_err().to_string()
    });
    assert!(confined.join().unwrap().contains("only core"));
}

#[test]
fn every_idle_strategy_delivers_and_keeps_time_outs() {
    let messages: Vec<_> = (1..=300).map(|seq| payload(seq, 5000)).collect();
    for idle in [Idle::Spin, Idle::Yield, Idle::SpinFor(Duration::from_micros(50))] {
        over(&[Transport::Multicast, Transport::Tcp, Transport::Shm], |settings| {
            let settings = settings.idle(idle);
            let receiving = open(&settings);
            let mut subscriber = receiving.subscribe("t").unwrap();
            assert!(matches!(subscriber.wait(Duration::from_millis(1)), Err(Error::TimedOut)));
            thread::scope(|scope| {
                scope.spawn(|| {
                    let sending = open(&settings);
                    let mut publisher = publisher_with(1, &sending, "t");
                    messages.iter().for_each(|message| publisher.publish(message).unwrap());
                });
                assert!(until_end(&mut subscriber) == whole_stream(&messages), "{idle}");
                drop(receiving);
            });
        });
    }
}

#[test]
fn a_spinning_thread_stays_awake_and_a_timed_spin_ends() {
    let settings = private_domain(Reactor::Thread);
    let timed = open(&settings.clone().idle(Idle::SpinFor(Duration::from_millis(1))));
    let spinning = open(&settings.idle(Idle::Spin));
    let (timed_task, spinning_task) = (task_of(&timed), task_of(&spinning));
    let before = [sleeps(&timed_task), sleeps(&spinning_task)];
    let began = Instant::now();
    // Each of these wakes a thread that sleeps, and none takes the spinning node's lock.
    let mut unheard = [&timed, &spinning].map(|node| node.publisher("unheard").unwrap());
    while sleeps(&timed_task) < before[0] + 50 {
        assert!(began.elapsed() < TIMEOUT, "the timed spin never ended");
        unheard.iter_mut().for_each(|publisher| publisher.publish(b"").unwrap());
        thread::sleep(Duration::from_millis(3));
    }
    assert!(sleeps(&spinning_task) < before[1] + 25);
}
