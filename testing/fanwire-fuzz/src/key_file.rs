//! Key files. A key comes only from 64 hex digits, and an error never quotes the file.

use fanwire::Settings;

use crate::memfd;

pub fn seeds() -> Vec<Vec<u8>> {
    let (new, old) = ("0123456789abcdef".repeat(4), "FE".repeat(32));
    let two = format!("\u{feff}# new\r\n {new} \r\n\r\n{old}# old");
    let utf16 = two.encode_utf16().flat_map(u16::to_be_bytes).collect();
    vec![new.into_bytes(), two.into_bytes(), utf16]
}

pub fn run(input: &[u8]) -> bool {
    let read = memfd::with_path(input, |path| {
        Settings::new().set("key-file", path.display())?.read_keys()
    });
    match &read {
        Ok((keys, _)) => {
            let count = keys.as_ref().expect("a file with no key was taken").ids().count();
            assert!(
                count <= 2
                    && input.iter().filter(|it| it.is_ascii_hexdigit()).count() >= 64 * count
            );
        }
        Err(error) => {
            let text = error.to_string();
            let mut words = text.split(|c: char| !c.is_ascii_hexdigit());
            assert!(words.all(|digits| digits.len() < 8), "{text}");
        }
    }
    read.is_ok()
}
