//! Files of settings, and the values and units in them. A value that is taken must be shown in a
//! form that is taken too, and means the same.

use fanwire::Settings;

use crate::memfd;

pub fn seeds() -> Vec<Vec<u8>> {
    let line = |name, value| format!("{name} = \"{value}\"\n");
    let defaults = Settings::catalog().iter().map(|setting| line(setting.name, setting.default));
    let others = [
        "\u{feff}# saved on Windows\r\nmemory = '1.5 GiB'\r\nmax_stall = \"50\u{b5}s\"",
        "data-limit = \"10MB/s\"\ninject-loss = \"0.5%\"\nretain = 1_000\nttl = 0x10\n",
        "peer = [\"a.example:7700\", \"10.0.0.1:1\"]\nadvertise = \"10.0.0.2:9\"\ntcp-nodelay = true\n",
        "etcd = [\"https://[::1]:2379/\", \"e\"]\nkey-file = [\"new.key\", \"old.key\"]\nmetrics = 9100\n",
        "groups = \"239.1.2.0/24\"\nidle = \"spin\"\npriority = \"real-time:10\"\ncpu = 1\ninterface = \"eth0\"\n",
    ];
    let utf16 = "domain = 7\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    defaults.chain(others.map(String::from)).map(String::into_bytes).chain([utf16]).collect()
}

pub fn run(input: &[u8]) -> bool {
    let settings = match memfd::with_path(input, |path| Settings::load(Some(path))) {
        Ok(settings) => settings,
        Err(error) => {
            assert!(!error.to_string().is_empty());
            return false;
        }
    };
    for name in Settings::catalog().iter().map(|it| it.name).filter(|name| settings.is_set(name)) {
        let Some(shown) = settings.get(name).unwrap() else { continue };
        let again = Settings::new().set(name, &shown).and_then(|again| again.get(name));
        assert_eq!(again.unwrap_or_else(|error| panic!("{error}")), Some(shown), "{name}");
    }
    true
}
