//! Hosts on a private network, made by `scripts/netlab`.

use std::ops::RangeInclusive;
use std::process::Command;

use rustix::process::Signal;

use crate::support::{FANWIRE, Finished, Launch, Process, Sandbox};

const NETLAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/netlab");
const INSIDE: &str = "INSIDE_NETLAB";

/// Declares tests that each run a scenario in a network of their own.
macro_rules! lab_tests {
    ($($name:ident: $hosts:literal hosts, $scenario:expr;)*) => {$(
        #[test]
        #[ignore = "needs scripts/netlab"]
        fn $name() {
            $crate::lab::Lab::enter($hosts, $scenario);
        }
    )*};
}

/// Hosts 1 to N, each with `eth0` at 10.77.0.N, on one switch. They share the sandbox's folder.
pub struct Lab {
    pub sandbox: Sandbox,
}

impl Lab {
    /// Runs the current test again inside a new network, where it runs `scenario`.
    pub fn enter(hosts: u8, scenario: impl FnOnce(&Lab)) {
        if std::env::var_os(INSIDE).is_some() {
            return scenario(&Lab { sandbox: Sandbox::new() });
        }
        // The test harness names each test's thread after the test.
        let test = std::thread::current();
        let output = Command::new(NETLAB)
            .args(["hosts", &hosts.to_string()])
            .arg(std::env::current_exe().unwrap())
            .args([test.name().unwrap(), "--exact", "--ignored"])
            .env(INSIDE, "1")
            .output()
            .unwrap();
        let said = [output.stdout, output.stderr].concat();
        let said = String::from_utf8_lossy(&said);
        assert!(output.status.success() && said.contains("1 passed"), "{said}");
    }

    /// The command on a host, with default ports and no interface named.
    pub fn on(&self, host: u8, arguments: &str) -> Launch {
        let mut command = Command::new(NETLAB);
        command.args(["on", &format!("h{host}"), FANWIRE]);
        self.sandbox.launch(command, arguments)
    }

    /// Starts `fanwire sub` on a host's network, and waits until it is listening.
    pub fn sub(&self, host: u8, arguments: &str) -> Process {
        self.on(host, &format!("sub --interface eth0 {arguments}")).start().ready()
    }

    /// Starts `fanwire pub` on the network of host 1.
    pub fn publish(&self, arguments: &str) -> Process {
        self.on(1, &format!("pub --interface eth0 {arguments}")).start()
    }

    /// Runs a verb of the script, such as `cut h2`.
    pub fn netlab(&self, arguments: &str) -> Vec<u8> {
        self.sandbox.launch(Command::new(NETLAB), arguments).run().exits(0).stdout
    }

    /// Drops this share of the UDP packets that reach each of the hosts.
    pub fn lose(&self, hosts: RangeInclusive<u8>, percent: u8) {
        for host in hosts {
            self.netlab(&format!("loss h{host} {percent}"));
        }
    }

    /// Any command on a host.
    pub fn launch_on(&self, host: u8, command: &str) -> Launch {
        self.sandbox.launch(Command::new(NETLAB), &format!("on h{host} {command}"))
    }

    /// Runs a command beside the hosts.
    pub fn run(&self, program: &str, arguments: &str) -> Finished {
        self.sandbox.launch(Command::new(program), arguments).run().exits(0)
    }

    /// Adds nftables rules to a host, until its next `loss`, `cut` or `heal`.
    pub fn nft(&self, host: u8, rules: &str) {
        self.sandbox.write("rules.nft", format!("{rules}\n"));
        self.netlab(&format!("on h{host} nft -f rules.nft"));
    }

    /// No multicast reaches or leaves a host, until its next `loss`, `cut` or `heal`.
    pub fn drop_multicast(&self, host: u8) {
        let chain = |hook| {
            format!(
                "chain {hook} {{ type filter hook {hook} priority -400; ip daddr 224.0.0.0/4 drop; }}"
            )
        };
        self.nft(
            host,
            &format!("table ip no_multicast {{\n{}\n{}\n}}", chain("prerouting"), chain("output")),
        );
    }

    /// Gives all that passes a host's `eth0` while `traffic` runs, as a pcapng file.
    pub fn capture(&self, host: u8, traffic: impl FnOnce()) -> Vec<u8> {
        let dumpcap = self.launch_on(host, "dumpcap -q -i eth0 -B 64 -w -").start();
        dumpcap.stderr.wait_for("File: -");
        traffic();
        // Packets reach the file late, but in order.
        let last = "echo the-last-packet >/dev/udp/10.77.0.2/9";
        self.launch_on(1, "bash -c").arg(last).run().exits(0);
        dumpcap.stdout.wait_for("the-last-packet");
        dumpcap.signal(Signal::INT);
        dumpcap.finish().stdout
    }

    /// Runs `ip` on a host.
    pub fn ip(&self, host: u8, arguments: &str) {
        self.netlab(&format!("on h{host} ip {arguments}"));
    }

    /// Gives a host's `eth0` the address 10.77.0.N in place of those that it has.
    pub fn renumber(&self, host: u8, n: u8) {
        self.ip(host, "address flush dev eth0");
        self.ip(host, &format!("address add 10.77.0.{n}/24 dev eth0"));
    }

    /// Runs `tc` on the switch, whose port towards host N is `portN`.
    pub fn tc(&self, arguments: &str) -> Finished {
        self.run("tc", arguments)
    }

    /// Counts the IPv4 packets that reach a host's `eth0` from another and match an nftables
    /// expression. A later `loss`, `cut` or `heal` on that host removes the count.
    pub fn watch(&self, host: u8, name: &str, expression: &str) -> impl Fn() -> u64 + use<'_> {
        let rules = format!(
            "table ip {name} {{
                counter seen {{}}
                chain arrivals {{
                    type filter hook prerouting priority -500;
                    iifname eth0 ip saddr != 10.77.0.{host} {expression} counter name seen
                }}
            }}\n"
        );
        self.nft(host, &rules);
        let list = format!("on h{host} nft list counter ip {name} seen");
        move || {
            let listing = String::from_utf8(self.netlab(&list)).unwrap();
            let mut words = listing.split_whitespace().skip_while(|word| *word != "packets");
            words.nth(1).unwrap().parse().unwrap()
        }
    }
}
