//! Reads key files, as editors and tools on any system save them.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fanwire_proto::{Keys, Notice, notice};

use super::catalog::Settings;
use super::error::SettingError;
use super::file::decode_text;

type Key = [u8; Keys::LEN];

const DIGITS: usize = 2 * Keys::LEN;

/// Far more than any key file, so that naming a device by mistake fails fast.
const MAX_BYTES: u64 = 64 << 10;

const OTHERS_READ_OR_WRITE: u32 = 0o066;

const MAKE_ONE: &str = "make one with `fanwire keygen FILE`, and give every node a copy";

impl Settings {
    /// Reads `key-file`, and says which of its files are open to other users.
    #[doc(hidden)]
    pub fn read_keys(&self) -> Result<(Option<Keys>, Vec<Notice>), SettingError> {
        read_all(&self.key_files).map_err(|why| self.unreadable("key-file", &self.key_files, why))
    }
}

fn read_all(paths: &[PathBuf]) -> Result<(Option<Keys>, Vec<Notice>), String> {
    let (mut keys, mut notices) = (Vec::<Key>::new(), Vec::new());
    for path in paths {
        let name = if paths.len() == 1 { "it".into() } else { path.display().to_string() };
        let (bytes, mode) = read(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => format!("{name} does not exist; {MAKE_ONE}"),
            _ => format!("{name} cannot be read: {error}; name a key file that this user can read"),
        })?;
        for key in parse(&bytes).map_err(|fault| format!("{name} {fault}; {MAKE_ONE}"))? {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        if let Some(mode) = mode.filter(|mode| mode & OTHERS_READ_OR_WRITE != 0) {
            notices.push(notice::key_file_exposed(path.clone(), mode));
        }
    }
    if keys.len() > 2 {
        return Err(format!(
            "there are {} keys, and a node takes two at most: the one to encrypt with, and then one \
             more to accept; remove the others",
            keys.len()
        ));
    }
    Ok((keys.first().map(|current| Keys::new(current, keys.get(1))), notices))
}

/// Returns the contents, and the permissions if it is a regular file and not a pipe or a terminal.
fn read(path: &Path) -> io::Result<(Vec<u8>, Option<u32>)> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    let metadata = file.metadata()?;
    file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(io::Error::other("it is far longer than a key"));
    }
    Ok((bytes, metadata.is_file().then(|| metadata.permissions().mode() & 0o777)))
}

/// An error is worded to follow the file's name. It never quotes the file, which may be a secret.
fn parse(bytes: &[u8]) -> Result<Vec<Key>, String> {
    let text = decode_text(bytes).replace("\r\n", "\n");
    if text.contains('\0') {
        return Err("is binary, or UTF-16 with no byte-order mark".into());
    }
    // Files that are joined with `cat` keep their byte-order marks.
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}';
    let lines = text.split(['\n', '\r']).map(|line| line.split('#').next().unwrap_or_default());
    let lines = lines.map(|line| line.trim_matches(is_blank)).zip(1..);
    let keys = lines.filter(|(line, _)| !line.is_empty()).map(|(line, number)| {
        parse_key(line).map_err(|fault| format!("has no key on line {number}: {fault}"))
    });
    let keys = keys.collect::<Result<Vec<_>, _>>()?;
    if keys.is_empty() { Err("holds no key".into()) } else { Ok(keys) }
}

fn parse_key(line: &str) -> Result<Key, String> {
    let digits: Option<Vec<_>> = line.chars().map(|digit| digit.to_digit(16)).collect();
    let fault = match digits {
        None => "this has other characters (a password will not do)".into(),
        Some(digits) if digits.len() == 2 * DIGITS => {
            "this has twice as many (two keys need a line each)".into()
        }
        Some(digits) if digits.len() != DIGITS => format!("this has {}", digits.len()),
        Some(digits) => {
            return Ok(std::array::from_fn(|at| (digits[2 * at] << 4 | digits[2 * at + 1]) as u8));
        }
    };
    Err(format!("a key is {DIGITS} hex digits, and {fault}"))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const A: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
    const B: &str = "ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff";

    fn load(files: &[&str], mode: u32) -> Result<(Vec<u32>, Vec<Notice>), String> {
        let directory = tempfile::tempdir().unwrap();
        let mut settings = Settings::new();
        for (index, text) in files.iter().enumerate() {
            let path = directory.path().join(index.to_string());
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
            settings = settings.key_file(path);
        }
        let (keys, notices) = settings.read_keys().map_err(|error| error.to_string())?;
        Ok((keys.unwrap().ids().collect(), notices))
    }

    #[test]
    fn a_key_is_read_however_an_editor_saved_it() {
        let key: Key = std::array::from_fn(|at| at as u8);
        for text in [
            A.into(),
            format!("{A}\r\n"),
            format!("\u{feff}{A}\r\n\r\n"),
            format!("# made on Monday\r{A}\r"),
            format!("\n \t{}\u{a0} # the new one\n", A.to_uppercase()),
        ] {
            assert_eq!(parse(text.as_bytes()), Ok(vec![key]), "{text:?}");
            for order in [u16::to_le_bytes, u16::to_be_bytes] {
                let with_bom = format!("\u{feff}{text}");
                let utf16: Vec<u8> = with_bom.encode_utf16().flat_map(order).collect();
                assert_eq!(parse(&utf16), Ok(vec![key]), "{text:?} in UTF-16");
            }
        }
    }

    #[test]
    fn two_keys_keep_their_order_in_one_file_or_in_two() {
        let ids = |files: &[&str]| load(files, 0o600).unwrap().0;
        let both = [ids(&[B]), ids(&[A])].concat();
        assert_eq!(ids(&[B, A]), both);
        assert_eq!(ids(&[&format!("\u{feff}{B}\r\n\u{feff}{A}")]), both);
        assert_eq!(ids(&[&format!("{B}\n{A}\n"), B]), both);
    }

    #[test]
    fn what_is_not_a_key_is_refused_without_being_quoted() {
        for (text, fault) in [
            (String::new(), "holds no key"),
            ("# nothing\n".into(), "holds no key"),
            (A.replace('0', "0\0"), "UTF-16 with no byte-order mark"),
            ("hunter2\n".into(), "a password will not do"),
            (format!("{A}\r\n{}", &B[1..]), "line 2: a key is 64 hex digits, and this has 63"),
            (format!("{A}{B}"), "two keys need a line each"),
            (format!("{A}\n{B}\n{}", B.replace('f', "e")), "there are 3 keys"),
            (A.repeat(2000), "far longer than a key"),
        ] {
            let error = load(&[&text], 0o600).unwrap_err();
            assert!(error.contains(fault), "{error}");
            assert!(["hunter2", &A[..16], &B[..16]].iter().all(|part| !error.contains(part)));
        }
    }

    #[test]
    fn a_file_that_others_can_read_or_write_is_reported() {
        for (mode, count) in [(0o600, 0), (0o400, 0), (0o640, 1), (0o604, 1), (0o602, 1)] {
            assert_eq!(load(&[A], mode).unwrap().1.len(), count, "{mode:o}");
        }
    }
}
