//! Remedies, as lines that can be pasted into a root shell. Each changes the running system, and
//! then writes the file that repeats the change at every boot.

use std::fmt::Display;

/// Stands for an interface whose name is not known, or is not safe to put in a command.
const SOME_INTERFACE: &str = "INTERFACE";

#[derive(Clone, Debug, Default)]
#[must_use]
pub(crate) struct Fix(Vec<String>);

impl Fix {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn run(mut self, command: impl Display) -> Self {
        self.0.push(command.to_string());
        self
    }

    pub fn comment(self, advice: impl Display) -> Self {
        self.run(format_args!("# {advice}"))
    }

    pub fn sysctl(self, name: &str, value: impl Display) -> Self {
        let file = name.trim_start_matches("net.").replace(['.', '/'], "-");
        self.run(format_args!("sysctl -w {name}={value}"))
            .run(format_args!("echo '{name} = {value}' > /etc/sysctl.d/90-fanwire-{file}.conf"))
    }

    /// Writes `value` to the files under `/sys` that `pattern` matches.
    pub fn sysfs(self, label: &str, pattern: &str, value: &str) -> Self {
        self.run(format_args!("echo {value} | tee {pattern}")).run(format_args!(
            "echo 'w {pattern} - - - - {value}' > /etc/tmpfiles.d/fanwire-{label}.conf"
        ))
    }

    /// Runs `program BEFORE interface AFTER`, now and whenever the interface appears.
    pub fn link(self, label: &str, before: &str, interface: &str, after: impl Display) -> Self {
        let interface = shell_name(interface);
        let command = format!("{before} {interface} {after}");
        self.run(&command).run(format_args!(
            "echo 'ACTION==\"add|move\", SUBSYSTEM==\"net\", KERNEL==\"{interface}\", \
             RUN+=\"/sbin/{command}\"' > /etc/udev/rules.d/90-fanwire-{interface}-{label}.rules"
        ))
    }

    /// Changes one of Fanwire's own settings.
    pub fn setting(self, name: &str, value: impl Display) -> Self {
        let variable = name.to_uppercase().replace('-', "_");
        self.run(format_args!("export FANWIRE_{variable}={value}")).comment(format_args!(
            "Or pass --{name}. To keep it, put {name} = \"{value}\" in the --config file."
        ))
    }

    /// Turns off the reverse-path filter, both for the interface and for `all`, because the kernel
    /// applies the larger of the two values.
    pub fn no_reverse_path_filter(self, interface: &str) -> Self {
        self.sysctl("net.ipv4.conf.all.rp_filter", 0)
            .sysctl(&format!("net.ipv4.conf.{}.rp_filter", sysctl_name(interface)), 0)
    }

    pub fn into_script(self) -> String {
        self.0.join("\n")
    }
}

/// The interface's name, or a placeholder if a shell could misread it. Names come from pasted
/// reports and from the network, and must not smuggle in a command.
pub(crate) fn shell_name(interface: &str) -> &str {
    let is_plain = interface.starts_with(|c: char| c.is_ascii_alphanumeric())
        && interface.chars().all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c));
    if is_plain { interface } else { SOME_INTERFACE }
}

/// The interface's name within a sysctl's name, where the dot of `eth0.100` is written as a slash.
pub(crate) fn sysctl_name(interface: &str) -> String {
    shell_name(interface).replace('.', "/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_strange_name_never_reaches_a_command() {
        let script = Fix::new().link("rings", "ethtool -G", "x;reboot", "rx 1").into_script();
        assert!(script.starts_with("ethtool -G INTERFACE rx 1\n") && !script.contains("reboot"));
    }

    #[test]
    fn a_vlan_is_named_as_sysctl_wants_it() {
        let script = Fix::new().no_reverse_path_filter("eth0.100").into_script();
        assert!(script.contains("sysctl -w net.ipv4.conf.eth0/100.rp_filter=0\n"));
        assert!(script.ends_with("/etc/sysctl.d/90-fanwire-ipv4-conf-eth0-100-rp_filter.conf"));
    }
}
