mod topics;

use std::io::Write;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::*;

fn environment(variables: &[(&str, &str)]) -> Environment {
    Environment::new(variables.iter().map(|(name, value)| (name.into(), value.into())))
}

fn from_variables(variables: &[(&str, &str)]) -> Result<Settings, String> {
    Settings::load_from(None, &environment(variables)).map_err(|error| error.to_string())
}

fn saved(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes.as_ref()).unwrap();
    file
}

/// Errors have the file's name replaced by `FILE`.
fn from_file(bytes: impl AsRef<[u8]>) -> Result<Settings, String> {
    let file = saved(bytes);
    Settings::load_from(Some(file.path()), &environment(&[]))
        .map_err(|error| error.to_string().replace(file.path().to_str().unwrap(), "FILE"))
}

fn set_error(name: &str, value: &str) -> String {
    Settings::new().set(name, value).unwrap_err().to_string()
}

fn values(settings: &Settings) -> Vec<Option<String>> {
    CATALOG.iter().map(|setting| settings.get(setting.name).unwrap()).collect()
}

#[track_caller]
fn assert_says(message: &str, expected: &str) {
    assert!(message.contains(expected), "{message:?} does not say {expected:?}");
}

#[test]
fn defaults_are_valid_and_keep_to_this_host() {
    let mut settings = Settings::new();
    assert_eq!(settings.validate(), Ok(()));
    assert_eq!(settings.interface, None);
    assert_eq!(settings.groups, fanwire_proto::GroupRange::default());
    assert!(CATALOG.iter().all(|setting| !settings.is_set(setting.name)));
}

#[test]
fn get_gives_what_set_takes() {
    for setting in CATALOG {
        let settings = Settings::new().set(setting.name, setting.default).unwrap();
        assert!(settings.is_set(setting.name));
        let shown = settings.get(setting.name).unwrap();
        assert!(shown.is_none_or(|shown| shown == setting.default), "{}", setting.name);
    }
    let settings = Settings::new().set("max_stall", "Never").unwrap();
    assert_eq!(settings.max_stall, None);
    assert_eq!(settings.get("max-stall").unwrap().as_deref(), Some("never"));
}

#[test]
fn typed_methods_and_names_reach_the_same_fields() {
    let typed = (Settings::new().interface("eth0").mtu(9000).pace(Pace::Source))
        .max_stall(Duration::from_millis(250))
        .inject_loss(0.02)
        .groups(Ipv4Addr::new(239, 1, 2, 3), 32)
        .unwrap();
    let named = from_variables(&[
        ("FANWIRE_INTERFACE", "eth0"),
        ("FANWIRE_MTU", "9000"),
        ("FANWIRE_PACE", "source"),
        ("FANWIRE_MAX_STALL", "0.25s"),
        ("FANWIRE_INJECT_LOSS", "2%"),
        ("FANWIRE_GROUPS", "239.1.2.3"),
    ])
    .unwrap();
    assert_eq!(values(&typed), values(&named));
    assert_ne!(values(&typed), values(&Settings::new()));
    assert!(typed.given.keys().eq(named.given.keys()));
}

#[test]
fn calls_win_over_variables_and_variables_over_the_file() {
    let file = saved("domain = 1\nttl = 1\nport = 1\n");
    let path = file.path().to_str().unwrap();
    let variables = [("FANWIRE_CONFIG", path), ("FANWIRE_TTL", "2"), ("FANWIRE_PORT", "2")];
    let settings = from_variables(&variables).unwrap().port(3);
    assert_eq!((settings.domain, settings.ttl, settings.port), (1, 2, 3));
}

#[test]
fn a_named_file_replaces_the_one_in_the_environment() {
    let file = saved("domain = 7");
    let environment = environment(&[("FANWIRE_CONFIG", "/no/such/file")]);
    assert_eq!(Settings::load_from(Some(file.path()), &environment).unwrap().domain, 7);
    assert_says(
        &Settings::load_from(None, &environment).unwrap_err().to_string(),
        "the variable FANWIRE_CONFIG: cannot read the settings file /no/such/file",
    );
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let variables = [("FANWIRE_CONFIG", ""), ("FANWIRE_TTL", ""), ("FANWIRE_KEY_FILE", "")];
    assert!(from_variables(&variables).unwrap().given.is_empty());
}

#[test]
fn a_misspelt_name_gets_a_suggestion_and_its_place() {
    assert_eq!(set_error("lniger", "1s"), "there is no setting \"lniger\"; did you mean linger?");
    assert_says(&set_error("stall", "1s"), "did you mean max-stall?");
    assert_says(
        &set_error("colour", "red"),
        "the settings are interface, redundant-interface, peer,",
    );
    assert_eq!(
        from_file("ttl = 1\n\nmax_stal = \"1s\"").unwrap_err(),
        "FILE, line 3: there is no setting \"max_stal\"; did you mean max-stall?"
    );
    let message = from_variables(&[("FANWIRE_DATAPORT", "1")]).unwrap_err();
    assert_says(&message, "the variable FANWIRE_DATAPORT: ");
    assert_says(&message, "did you mean FANWIRE_DATA_PORT?");
    assert_says(&from_variables(&[("FANWIRE_CONFG", "a")]).unwrap_err(), "mean FANWIRE_CONFIG?");
}

#[test]
fn the_variables_of_service_links_set_nothing() {
    for service in ["", "_SEED", "_ETCD", "_METRICS", "_DATA", "_BEACON", "_KEY", "_CONFIG"] {
        for (suffix, value) in [
            ("SERVICE_HOST", "10.96.0.7"),
            ("SERVICE_PORT", "7700"),
            ("SERVICE_PORT_DATA", "7700"),
            ("PORT", "udp://10.96.0.7:7700"),
            ("PORT", "tcp://[fd00::7]:7700"),
            ("PORT", "sctp://10.96.0.7:7700"),
            ("PORT_7700_UDP", "udp://10.96.0.7:7700"),
            ("PORT_7700_UDP_PROTO", "udp"),
            ("PORT_7700_UDP_PORT", "7700"),
            ("PORT_7700_TCP_ADDR", "10.96.0.7"),
            ("PORT_7700_TCP_PORT_END", "7709"),
            ("NAME", "/web/fanwire"),
            ("ENV_FANWIRE_DOMAIN", "3"),
        ] {
            let variable = format!("FANWIRE{service}_{suffix}");
            assert!(from_variables(&[(&variable, value)]).unwrap().given.is_empty(), "{variable}");
        }
    }
}

#[test]
fn a_variable_that_resembles_no_setting_is_passed_over() {
    for variable in [
        ("FANWIRE_HOME", "/opt/fanwire"),
        ("FANWIRE_VERSION", "1.2"),
        ("FANWIRE_HOST", "db"),
        ("FANWIRE_LOGGER", "json"),
        ("FANWIRE_LOG_FILE", "/var/log/fanwire"),
        ("FANWIRE_DATA", "/var/lib/fanwire"),
        ("FANWIRE_DATA_DIR", "/var/lib/fanwire"),
        ("FANWIRE_HTTP_PORT", "8080"),
        ("FANWIRE_CONFIG_HASH", "9f86d081"),
        ("FANWIRE_NAME_PREFIX", "blue"),
        ("FANWIRE_", "1"),
    ] {
        assert!(from_variables(&[variable]).unwrap().given.is_empty(), "{variable:?}");
    }
}

#[test]
fn a_variable_that_nearly_names_a_setting_or_has_a_bad_value_is_refused() {
    let file = saved("");
    for (name, value, said) in [
        ("FANWIRE_DOMIAN", "x", "mean FANWIRE_DOMAIN?"),
        ("FANWIRE_PEERS", "a:1", "mean FANWIRE_PEER?"),
        ("FANWIRE_KEY", "a", "mean FANWIRE_KEY_FILE?"),
        ("FANWIRE_KEY_PATH", "a", "mean FANWIRE_KEY_FILE?"),
        ("FANWIRE_SHARED_KEY", "a", "mean FANWIRE_KEY_FILE?"),
        ("FANWIRE_TIMEOUT", "5s", "mean FANWIRE_NODE_TIMEOUT?"),
        ("FANWIRE_QUEUE_SIZE", "2MiB", "mean FANWIRE_QUEUE?"),
        ("FANWIRE_ETCD_ENDPOINTS", "http://a:2379", "mean FANWIRE_ETCD?"),
        ("FANWIRE_CONFIG_FILE", file.path().to_str().unwrap(), "mean FANWIRE_CONFIG?"),
        ("FANWIRE_PORT", "77000", "port cannot be"),
        ("FANWIRE_PORT", "udp://7700", "port cannot be"),
        ("FANWIRE_PEER", "udp://10.0.0.1:7700", "no scheme"),
    ] {
        assert_says(&from_variables(&[(name, value)]).unwrap_err(), said);
    }
}

#[test]
fn a_shared_file_may_hold_what_this_node_cannot_use() {
    let file = "tcp-buffer = \"1MiB\"\ntcp-nodelay = false\ninject-loss = \"1%\"\n\
                repair = \"peers\"\nreplicas = 3\n\
                max-batch-delay = \"1ms\"\netcd-ca = \"ca.pem\"\ncpu = 1\npriority = \"raised\"";
    let choose = |settings: Settings| settings.transport(Transport::Shm).reactor(Reactor::Caller);
    let mut settings = choose(from_file(file).unwrap());
    assert_eq!(settings.validate(), Ok(()));
    assert_eq!(values(&settings), values(&choose(Settings::new())));

    let mut settings = from_file(file).unwrap().transport(Transport::Tcp);
    assert_eq!(settings.validate(), Ok(()));
    assert_eq!((settings.tcp_buffer, settings.repair), (Some(1 << 20), Repair::Sender));
}

#[test]
fn a_shared_file_is_refused_where_leaving_a_setting_out_would_be_unsafe() {
    for (file, said) in [
        ("interface = \"a\"\nredundant-interface = \"b\"", "keeps to one network"),
        ("etcd = \"http://a\"\netcd-ca = \"ca.pem\"", "without TLS"),
    ] {
        let mut settings = from_file(file).unwrap().transport(Transport::Tcp);
        assert_says(&settings.validate().unwrap_err().to_string(), said);
    }
}

#[test]
fn a_setting_whose_feature_is_off_is_refused_with_the_remedy() {
    let without = |off: &str| ["etcd", "metrics"].map(|name| (name, name != off));
    assert_eq!(Settings::new().validate_features([("etcd", false), ("metrics", false)]), Ok(()));
    for (name, value, other) in
        [("etcd", "http://a:1", "metrics"), ("metrics", "127.0.0.1:9", "etcd")]
    {
        let settings = from_file(format!("{name} = {value:?}")).unwrap();
        assert_eq!(settings.validate_features(without(other)), Ok(()));
        let message = settings.validate_features(without(name)).unwrap_err().to_string();
        assert_says(&message, &format!("line 1: {name} cannot be"));
        assert_says(&message, &format!("feature `{name}`; turn that feature on in Cargo.toml"));
    }
}

#[test]
fn paths_in_a_file_are_relative_to_that_file() {
    let folder = tempfile::tempdir().unwrap();
    let load = |text: &str| {
        std::fs::write(folder.path().join("a.toml"), text).unwrap();
        Settings::load_from(Some(&folder.path().join("a.toml")), &environment(&[])).unwrap()
    };
    let settings = load(
        "key-file = [\"new\", \"/old\"]\netcd-ca = \"a\"\netcd-cert = \"tls/b\"\netcd-key = \"../c\"",
    );
    assert_eq!(settings.key_files, [folder.path().join("new"), "/old".into()]);
    assert_eq!(
        [settings.etcd_ca, settings.etcd_cert, settings.etcd_key],
        ["a", "tls/b", "../c"].map(|path| Some(folder.path().join(path)))
    );
    assert!(load("key-file = \"none\"").key_files.is_empty());
    std::fs::write(folder.path().join("a,b"), "").unwrap();
    assert_eq!(load("key-file = \"a,b\"").key_files, [folder.path().join("a,b")]);
}

#[test]
fn etcd_takes_a_list_in_a_file() {
    let settings = from_file("etcd = [\"a:1\", \"https://b\"]").unwrap();
    assert_eq!(settings.bootstrap_hosts(), ["a:1", "b:2379"]);
}

#[test]
fn peers_are_a_list_in_every_form() {
    let both = Some("a.example:1,10.0.0.2:2".to_owned());
    for settings in [
        from_file("peer = [\"a.example:1\", \"10.0.0.2:2\"]\ntcp_nodelay = false").unwrap(),
        from_variables(&[("FANWIRE_PEER", "a.example:1, 10.0.0.2:2")]).unwrap(),
        Settings::new().peer("a.example:1").peer("10.0.0.2:2"),
    ] {
        assert_eq!(settings.get("peer").unwrap(), both);
    }
}

#[test]
fn a_setting_that_the_transport_cannot_honour_is_refused() {
    for (transport, name, value) in [
        ("shm", "tcp-buffer", "1MiB"),
        ("unicast", "tcp-nodelay", "off"),
        ("tcp", "inject-loss", "1%"),
    ] {
        let mut settings = Settings::new().set(name, value).unwrap();
        settings.validate().unwrap();
        let error = settings.set("transport", transport).unwrap().validate().unwrap_err();
        assert_says(&error.to_string(), &format!("no effect with the transport {transport}"));
    }
}

#[test]
fn a_bad_value_is_refused_with_what_would_do() {
    for (name, value, remedy) in [
        ("ttl", "0", "name no interface"),
        ("peer", "alpha", "needs a port"),
        ("peer", "a:1,b:0", "\"b:0\" needs a port"),
        ("peer", "[::1]:7700", "not IPv4"),
        ("peer", "udp://a:1", "no scheme"),
        ("peer", "10.0.0.256:1", "not the address or the name of one host"),
        ("peer", "239.1.1.1:1", "not the address or the name of one host"),
        ("advertise", "0.0.0.0", "a host's IPv4 address"),
        ("tcp-nodelay", "maybe", "true or false"),
        ("ttl", "256", "from 1 to 255"),
        ("mtu", "575", "from 576 to 65535, or auto"),
        ("queue", "1k", "from 64KiB to 1GiB"),
        ("linger", "5", "it has no unit"),
        ("max-stall", "0", "from 1ms to 365d, or never"),
        ("inject-loss", "100%", "under 100%"),
        ("pace", "quick", "slowest, fastest or source"),
        ("name", "", "1 to 64 bytes"),
        ("name", "a\u{1b}[2J", "no control characters"),
        ("name", &"é".repeat(33), "1 to 64 bytes"),
        ("traffic-class", "high", "urgent, normal or bulk"),
        ("paced-by", "", "write * to wait for all"),
        ("paced-by", "none", "set pace to source"),
        ("paced-by", "a\tb", "names of nodes"),
        ("groups", "10.0.0.0/8", "not within 224.0.0.0/4"),
        ("groups", "239.1.0.0/33", "such as 239.192.1.0/24"),
        ("interface", "", "or none"),
        ("cpu", "0,1", "from 0 to 1023, or auto"),
        ("priority", "high", "normal, raised"),
        ("priority", "normal:1", "normal, raised"),
        ("priority", "raised:-5", "raised:1 to raised:20"),
        ("priority", "real-time:100", "real-time:1 to real-time:99"),
        ("idle", "yield:1ms", "sleep, spin, yield"),
        ("idle", "spin:50", "it has no unit"),
        ("idle", "spin:0", "spin:1us to"),
    ] {
        let message = set_error(name, value);
        assert_says(&message, &format!("{name} cannot be {value:?}"));
        assert_says(&message, remedy);
    }
}

#[test]
fn validation_catches_what_the_typed_methods_let_through() {
    let new = Settings::new;
    for (mut settings, name) in [
        (new().ttl(0), "ttl"),
        (new().mtu(100), "mtu"),
        (new().memory(1), "memory"),
        (new().linger(Duration::MAX), "linger"),
        (new().max_stall(Duration::ZERO), "max-stall"),
        (new().inject_loss(f64::NAN), "inject-loss"),
        (new().max_lanes(0), "max-lanes"),
        (new().name("two\nlines"), "name"),
        (new().paced_by(["a,b"]), "paced-by"),
        (new().paced_by([""; 0]), "paced-by"),
        (new().priority(Priority::Raised(21)), "priority"),
        (new().idle(Idle::SpinFor(Duration::MAX)), "idle"),
        (new().reactor(Reactor::Caller).cpu(0), "cpu"),
        (new().reactor(Reactor::Caller).priority(Priority::Raised(1)), "priority"),
        (new().priority(Priority::RealTime(1)).idle(Idle::Yield), "idle"),
        (new().data_port(7640), "data-port"),
        (new().beacon_port(7641), "beacon-port"),
    ] {
        assert_says(&settings.validate().unwrap_err().to_string(), &format!("{name} cannot be"));
    }
}

#[test]
fn a_large_backlog_raises_memory_unless_that_is_given() {
    let memory = |mut settings: Settings| settings.validate().map(|()| settings.memory);
    assert_eq!(memory(Settings::new().backlog(1 << 30)), Ok(4 << 30));
    assert_eq!(memory(Settings::new().backlog(0)), Ok(512 << 20));
    assert_eq!(memory(Settings::new().memory(8 << 20)), Ok(8 << 20));
    assert_eq!(memory(Settings::new().memory(8 << 20).backlog(2 << 20)), Ok(8 << 20));

    let small = from_variables(&[("FANWIRE_MEMORY", "8MiB")]).unwrap();
    assert_eq!(
        memory(small.backlog(3 << 20)).unwrap_err().to_string(),
        "backlog cannot be \"3MiB\": it is over a quarter of memory, which is 8MiB (from the \
         variable FANWIRE_MEMORY); raise memory to 12MiB, or lower backlog"
    );
}

#[test]
fn a_priority_and_an_idle_strategy_may_have_an_argument() {
    let mut settings =
        from_file("cpu = 3\npriority = \"Real-Time\"\nidle = \"spin: 50 us\"").unwrap();
    let expected = (Some(3), Priority::RealTime(10), Idle::SpinFor(Duration::from_micros(50)));
    assert_eq!((settings.cpu, settings.priority, settings.idle), expected);
    assert_eq!(settings.validate(), Ok(()));
    assert_eq!(settings.get("idle").unwrap().as_deref(), Some("spin:50us"));
    assert_eq!("raised:20".parse(), Ok(Priority::Raised(20)));
}

#[test]
fn the_two_ports_may_be_swapped_but_not_shared() {
    assert_eq!(from_file("data-port = 7640\nbeacon-port = 7641").unwrap().validate(), Ok(()));
    let shared = from_file("\ndata-port = 7640").unwrap().validate().unwrap_err();
    assert_says(
        &shared.to_string(),
        "line 2: data-port cannot be \"7640\": beacon-port is the same",
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = "# Caf\u{e9}\ndomain = 0x1_0\nlinger = \"50\u{b5}s\"\n\
                data-limit = \"100mbit\"\nreceive_buffer = '8 MiB'\n";
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let with_bom = format!("\u{feff}{text}");
    let forms: [Vec<u8>; 9] = [
        text.into(),
        text.trim_end().into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        with_bom.clone().into(),
        utf16(&with_bom, u16::to_le_bytes),
        utf16(&with_bom, u16::to_be_bytes),
        utf16(&with_bom.replace('\n', "\r\n"), u16::to_le_bytes),
        [b"# Latin-1: caf\xe9\n", text.as_bytes()].concat(),
    ];
    for form in forms {
        let settings = from_file(&form).unwrap();
        assert_eq!(
            (settings.domain, settings.linger, settings.receive_buffer),
            (16, Duration::from_micros(50), 8 << 20)
        );
        assert_eq!(settings.get("data-limit").unwrap().as_deref(), Some("100Mbit"));
    }
    for without_bom in [utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
        assert_says(&from_file(without_bom).unwrap_err(), "save the file as UTF-8");
    }
}

#[test]
fn variables_may_come_from_a_file_with_windows_line_endings() {
    let file = saved("domain = 7");
    let path = format!("{}\r", file.path().display());
    let variables =
        [("FANWIRE_CONFIG", &*path), ("FANWIRE_INTERFACE", "eth0\r"), ("FANWIRE_TTL", "\r")];
    let settings = from_variables(&variables).unwrap();
    assert_eq!((settings.domain, settings.interface.as_deref()), (7, Some("eth0")));
}

#[test]
fn a_line_that_is_not_toml_is_named_with_its_cause() {
    let cases: [(&[u8], &str); 11] = [
        (b"linger = 5s # short", "must be quoted"),
        (b"groups = 239.1.0.0/16", "name = \"value\""),
        (b"interface = eth0", "must be quoted"),
        (b"linger: 5s", "name = \"value\""),
        (b"linger = \"50\xb5s\"", "save the file as UTF-8"),
        ("linger = \u{201c}5s\u{201d}".as_bytes(), "at '\u{201c}'"),
        ("ttl\u{a0}= 1".as_bytes(), r"at '\u{a0}'"),
        (b"[fanwire]\nttl = 1", "is a section"),
        (b"ttl = true", "takes no boolean"),
        (b"max-lanes = 2", "duplicate key"),
        (b"max_lanes = 2", "already set on line 1"),
    ];
    for (line, cause) in cases {
        let message = from_file([b"max-lanes = 1\n", line].concat()).unwrap_err();
        assert_says(&message, "FILE, line 2: ");
        assert_says(&message, cause);
    }
}

#[test]
fn a_file_too_large_for_settings_is_refused() {
    assert_says(&from_file(vec![b'#'; 2 << 20]).unwrap_err(), "larger than 1 MiB");
}

#[test]
fn the_manual_has_the_table_of_the_catalog() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference/settings.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let mut table =
        "| Setting | Side | Default | Values | Meaning |\n|---|---|---|---|---|\n".to_owned();
    for SettingInfo { name, scope, default, accepts, help, .. } in CATALOG {
        let side = format!("{scope:?}").to_lowercase();
        table += &format!("| `{name}` | {side} | `{default}` | {} | {help}. |\n", accepts());
    }
    assert!(manual.contains(&format!("{table}\n")), "{path} needs this table:\n{table}");
}

#[test]
fn the_first_call_replaces_a_variables_key_and_the_second_adds_one() {
    let mut settings = Settings::new();
    settings.assign("key-file", "old", SettingSource::Variable("FANWIRE_KEY_FILE".into())).unwrap();
    let settings = settings.key_file("new").key_file("next");
    assert_eq!(settings.get("key-file").unwrap().as_deref(), Some("new,next"));
}
