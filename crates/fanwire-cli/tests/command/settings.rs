//! Settings from flags, variables and the file.

use crate::support::Sandbox;

#[test]
fn flags_win_over_variables_and_variables_over_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "interface = \"from-file\"\r\n");
    let ls = |flags| sandbox.fanwire(&format!("ls {flags}"));
    let variable = ("FANWIRE_INTERFACE", "from-variable");

    ls("--config a.toml").run().exits(2).says("from-file");
    ls("").env("FANWIRE_CONFIG", "a.toml").run().exits(2).says("from-file");
    ls("--config a.toml").env(variable.0, variable.1).run().exits(2).says("from-variable");
    let with_flag = ls("--config a.toml --interface from-flag").env(variable.0, variable.1);
    with_flag.run().exits(2).says("from-flag");
}

#[test]
fn a_misspelt_name_gets_the_right_one_wherever_it_is() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "\nlingr = \"1s\"\n");
    sandbox.run("pub t a --lingr 1s").exits(2).says("--linger");
    sandbox.run("pub t a --config a.toml").exits(2).says("a.toml, line 2").says("mean linger?");
    sandbox.fanwire("pub t a").env("FANWIRE_LINGR", "1s").run().exits(2).says("FANWIRE_LINGER?");
}

#[test]
fn a_value_that_cannot_be_honoured_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("pub t a --ttl 0").exits(2).says("the flag --ttl").says("name no interface");
    sandbox.run("pub t a --transport shm --tcp-buffer 1MiB").exits(2).says("no effect");
    sandbox.run("sub t --beacon-port 9000 --data-port 9000").exits(2).says("different ports");
    let with_key = sandbox.fanwire("pub t a").env("FANWIRE_KEY_FILE", "key").run();
    with_key.exits(2).says("the variable FANWIRE_KEY_FILE").says("fanwire keygen");
}

#[test]
fn an_unknown_interface_is_refused_with_those_that_exist() {
    Sandbox::new().run("sub t --interface nosuch0").exits(2).says("nosuch0").says("127.0.0.1");
}

#[test]
fn the_interface_is_printed_when_one_was_named() {
    let sandbox = Sandbox::new();
    sandbox.run("pub t a --interface 127.0.0.0/8").exits(0).says("using interface lo (127.0.0.1)");
    sandbox.run("pub t a").exits(0).does_not_say("using interface");
}

#[test]
fn a_command_has_the_flags_of_its_own_side() {
    let sandbox = Sandbox::new();
    let flags_of = |command| {
        let help = sandbox.run(&format!("{command} --help")).exits(0);
        ["--domain", "--linger", "--queue", "--reactor"].map(|flag| help.text().contains(flag))
    };
    assert_eq!(flags_of("pub"), [true, true, false, false]);
    assert_eq!(flags_of("sub"), [true, false, true, false]);
    assert_eq!(flags_of("ls"), [true, false, false, false]);
}

#[test]
fn one_file_serves_both_sides() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "linger = \"30s\"\nqueue = \"2 MiB\"\nreactor = \"caller\"\n");
    let subscriber = sandbox.sub("t --count 1 --config a.toml");
    sandbox.run("pub t hello --wait-for 1 --config a.toml").exits(0);
    subscriber.finish().exits(0).wrote("hello\n");
}

#[test]
fn a_node_starts_in_a_pod_beside_a_service_named_fanwire() {
    let sandbox = Sandbox::new();
    let publisher = (sandbox.fanwire("pub t a").env("FANWIRE_SERVICE_HOST", "10.96.0.7"))
        .env("FANWIRE_PORT", "udp://10.96.0.7:7700")
        .env("FANWIRE_DATA_PORT", "tcp://10.96.0.8:7641");
    publisher.run().exits(0);
}

#[test]
fn one_file_serves_every_transport() {
    let sandbox = Sandbox::new();
    sandbox.write("a.toml", "tcp-buffer = \"1MiB\"\nrepair = \"peers\"\n");
    let subscriber = sandbox.sub("t --count 1 --transport shm --config a.toml");
    sandbox.run("pub t hello --wait-for 1 --transport shm --config a.toml").exits(0);
    subscriber.finish().exits(0).wrote("hello\n");
    sandbox.run("bench send --duration 10ms --transport shm --config a.toml").exits(0);
}

#[test]
fn a_path_that_is_only_under_the_working_directory_gets_what_to_write() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.folder().join("etc")).unwrap();
    sandbox.write("etc/a.toml", "key-file = \"a.key\"\n");
    sandbox.run("keygen a.key").exits(0);
    let remedy = format!("write {:?}", sandbox.folder().join("a.key"));
    sandbox.run("pub t a --config etc/a.toml").exits(2).says("line 1").says(&remedy);
    sandbox.run("pub t a --config etc/a.toml --key-file a.key").exits(0);
    std::fs::rename(sandbox.folder().join("a.key"), sandbox.folder().join("etc/a.key")).unwrap();
    sandbox.run("pub t a --config etc/a.toml").exits(0);
}

#[test]
fn a_wildcard_of_another_system_gets_a_hint_and_still_names_a_topic() {
    let sandbox = Sandbox::new();
    sandbox.run("sub robot.> --timeout 10ms").exits(4).says("write \"robot.**\"");
    let subscriber = sandbox.sub("robot.# --count 1");
    sandbox.run("pub robot.# hello --wait-for 1").exits(0);
    subscriber.finish().exits(0).wrote("hello\n").says("write \"robot.**\"");
}

#[test]
fn etcd_settings_that_cannot_work_are_refused_by_name() {
    let sandbox = Sandbox::new();
    for (flags, reason) in [
        ("--etcd ftp://127.0.0.1", "write http:// or https://"),
        ("--etcd 127.0.0.1 --peer 127.0.0.1:7700", "remove one of the two"),
        ("--etcd-ca ca.pem", "no effect without etcd"),
        ("--etcd 127.0.0.1 --etcd-ca ca.pem", "would be used without TLS"),
        ("--etcd https://127.0.0.1 --etcd-cert a.pem", "without etcd-key"),
        ("--etcd https://127.0.0.1 --etcd-ca missing.pem", "it cannot be read"),
    ] {
        sandbox.run(&format!("ls {flags}")).exits(2).says(reason);
    }
}
