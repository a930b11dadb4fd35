use std::collections::BTreeMap;
use std::thread;

use fanwire::{
    Binding, Change, Error, LiveObject, Map, Node, NodeId, Reactor, Replica, RestoreError,
    Settings, Watcher,
};

use crate::support::*;

/// Joins a map that another node has, however long the two take to meet.
fn join(node: &Node, name: &str) -> Map {
    let map = node.map(name, TIMEOUT).unwrap();
    map.wait_for_members(2, TIMEOUT).unwrap();
    map
}

type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

fn follow(watcher: &mut Watcher, copy: &mut Entries, is_done: impl Fn(&Entries) -> bool) {
    while !is_done(copy) {
        match watcher.recv_timeout(TIMEOUT).unwrap() {
            Change::Set { key, value, .. } => drop(copy.insert(key, value)),
            Change::Removed { key, .. } => assert!(copy.remove(&key).is_some()),
            Change::Reset => copy.clear(),
            _ => {}
        }
    }
}

/// Waits for keys. A writer's other writes come before its last.
fn await_keys(map: &Map, keys: &[String]) -> Entries {
    let mut copy = Entries::new();
    let has_all = |copy: &Entries| keys.iter().all(|key| copy.contains_key(key.as_bytes()));
    follow(&mut map.watch().unwrap(), &mut copy, has_all);
    map.entries().unwrap().into_iter().collect()
}

#[test]
fn a_map_is_imported_and_then_written_by_both_members() {
    everywhere(|settings| {
        let (first, second) = (open_threaded(&settings), open(&settings));
        let old = first.map("config", TIMEOUT).unwrap();
        (0..3000).for_each(|n| old.set(format!("key{n}"), payload(n, 50)).unwrap());
        old.remove("key7").unwrap();
        old.set("", "").unwrap();

        let new = join(&second, "config");
        assert_eq!(await_keys(&new, &[String::new()]).len(), 3000);
        assert_eq!(
            (new.get("key7").unwrap(), new.get("key8").unwrap()),
            (None, Some(payload(8, 50)))
        );
        new.set("key8", "mine").unwrap();
        assert_eq!(new.get("key8").unwrap().unwrap(), b"mine");
        new.remove("key9").unwrap();
        new.set("done", "").unwrap();
        let entries = new.entries().unwrap();
        assert!(second.close().is_complete());
        assert_eq!(await_keys(&old, &["done".into()]), entries.into_iter().collect());
    });
}

#[test]
fn concurrent_writers_end_identical_under_loss() {
    everywhere(|settings| {
        let settings = lossy(&settings, 0.05);
        let done: Vec<_> = (0..3).map(|writer| format!("done{writer}")).collect();
        let write = |writer: usize| {
            let node = open(&settings);
            let map = node.map("shared", TIMEOUT).unwrap();
            map.wait_for_members(3, TIMEOUT).unwrap();
            for n in 0..500 {
                let value = format!("{writer}:{n}");
                let value = (n % 7 != writer).then_some(value.as_bytes());
                map.write_timeout(format!("key{}", n % 40).as_bytes(), value, TIMEOUT).unwrap();
            }
            map.set(&done[writer], "").unwrap();
            let entries = await_keys(&map, &done);
            node.close();
            entries
        };
        let [a, b, c] = thread::scope(|scope| {
            [0, 1, 2].map(|writer| scope.spawn(move || write(writer))).map(|t| t.join().unwrap())
        });
        assert!(a.len() > 3 && a == b && b == c);
    });
}

#[test]
fn a_watcher_gets_the_entries_the_status_and_each_change() {
    for reactor in [Reactor::Thread, Reactor::Caller] {
        let node = open(&private_domain(reactor));
        let (map, own) = (node.map("watched", TIMEOUT).unwrap(), node.id());
        map.set("b", "2").unwrap();
        map.set("a", "1").unwrap();
        let mut watcher = node.map("watched", TIMEOUT).unwrap().watch().unwrap();
        let mut next = || match watcher.try_recv() {
            Ok(Change::Set { key, value, writer, .. }) if writer == own => {
                format!("{}={}", key.escape_ascii(), value.escape_ascii())
            }
            Ok(Change::Removed { key, writer, .. }) if writer == own => {
                format!("no {}", key.escape_ascii())
            }
            Err(Error::WouldBlock) => "nothing".into(),
            other => format!("{:?}", other.unwrap()),
        };
        assert_eq!([next(), next(), next()], ["a=1", "b=2", "Status(Current)"]);
        map.remove("absent").unwrap();
        assert_eq!(next(), "nothing");
        map.set("a", "3").unwrap();
        map.remove("a").unwrap();
        assert_eq!([next(), next()], ["a=3", "no a"]);

        (0..20).for_each(|n| map.set("large", payload(n, 1 << 20)).unwrap());
        assert_eq!([next(), next()], ["Reset", "b=2"]);
        assert!(next() == format!("large={}", payload(19, 1 << 20).escape_ascii()));
    }
}

#[test]
fn a_map_lives_only_while_it_has_a_member() {
    let node = open(&private_domain(Reactor::Thread));
    node.map("brief", TIMEOUT).unwrap().set("a", "1").unwrap();
    let visitor = node.map_with(Binding::new("brief").create(false)).unwrap();
    assert!(matches!(visitor.set("a", "2"), Err(Error::NoMembers { name, .. }) if name == "brief"));
    let map = node.map("brief", TIMEOUT).unwrap();
    assert!(map.is_empty().unwrap());
    let other_terms = node.map_with(Binding::new("brief").tombstones(TIMEOUT));
    assert!(matches!(other_terms, Err(Error::Conflict(_))));
    node.close();
    assert!(matches!(map.get("a"), Err(Error::Closed)));
    assert!(matches!(map.set("a", "3"), Err(Error::Closed)));
}

/// Adds up bytes, and panics at a zero.
#[derive(Default)]
struct Sum(u64);

impl LiveObject for Sum {
    fn snapshot(&self) -> Vec<u8> {
        self.0.to_le_bytes().into()
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), RestoreError> {
        self.0 = u64::from_le_bytes(snapshot.try_into()?);
        Ok(())
    }

    fn apply(&mut self, _writer: NodeId, update: &[u8]) {
        assert_ne!(update, [0], "as the test expects");
        self.0 += update.iter().map(|&byte| u64::from(byte)).sum::<u64>();
    }
}

fn await_sum(sum: &Replica<Sum>, expected: u64) {
    let mut seen = 0;
    while sum.read(|sum| sum.0).unwrap() != expected {
        seen = sum.wait_for_change(seen, TIMEOUT).unwrap();
    }
}

fn founder(settings: &Settings, start: u64) -> (Node, Replica<Sum>) {
    let node = open_threaded(settings);
    let sum = node.bind("sum", Sum(start), TIMEOUT).unwrap();
    (node, sum)
}

/// Tries until the founder is heard in time.
fn visit<T: LiveObject + Default>(node: &Node) -> fanwire::Result<Replica<T>> {
    loop {
        let replica = node.bind_with(Binding::new("sum").create(false), T::default())?;
        match replica.wait_until_current(TIMEOUT) {
            Err(Error::NoMembers { .. }) => {}
            result => return result.map(|()| replica),
        }
    }
}

#[test]
fn an_object_that_is_joined_in_mid_stream_has_each_update_once() {
    everywhere(|settings| {
        let settings = lossy(&settings, 0.05);
        let (_first, old) = founder(&settings, 1_000_000);
        let second = open(&settings);
        thread::scope(|scope| {
            scope.spawn(|| (0..5000).for_each(|_| old.update(&[1]).unwrap()));
            let new = visit::<Sum>(&second).unwrap();
            (0..100).for_each(|_| new.update(&[100]).unwrap());
            await_sum(&new, 1_015_000);
            second.close();
        });
        await_sum(&old, 1_015_000);
        assert_eq!(old.discarded().unwrap(), 0);
    });
}

#[derive(Default)]
struct Picky;

impl LiveObject for Picky {
    fn snapshot(&self) -> Vec<u8> {
        Vec::new()
    }

    fn restore(&mut self, _snapshot: &[u8]) -> Result<(), RestoreError> {
        Err("that is not mine".into())
    }

    fn apply(&mut self, _writer: NodeId, _update: &[u8]) {}
}

#[test]
fn an_object_that_fails_takes_only_itself_out() {
    let settings = private_domain(Reactor::Thread);
    let (first, sum) = founder(&settings, 5);
    assert!(matches!(first.bind("sum", Sum(0), TIMEOUT), Err(Error::Conflict(_))));
    assert!(matches!(sum.read(|_| sum.status()), Ok(Err(Error::InCallback))));

    let second = open(&settings);
    let refused = visit::<Picky>(&second).unwrap_err().to_string();
    assert!(refused.contains("`restore` failed: that is not mine"), "{refused}");
    assert_eq!(visit::<Sum>(&second).unwrap().read(|sum| sum.0).unwrap(), 5);

    assert!(matches!(sum.update(&[0]), Err(Error::Left { cause, .. }) if cause.contains("apply")));
    assert!(matches!(sum.read(|sum| sum.0), Err(Error::Left { .. })));
    first.map("still.works", TIMEOUT).unwrap().set("a", "1").unwrap();
}
