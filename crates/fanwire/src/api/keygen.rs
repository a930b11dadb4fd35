//! Making a key file.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use fanwire_proto::Keys;

use crate::error::{Error, Result};
use crate::io::random::random_bytes;

const OWNER_ONLY: u32 = 0o600;

/// Writes a new random key for the setting `key-file` to a file that only its owner can read, and
/// returns the key's id, which is no secret.
///
/// # Errors
///
/// [`Error::Io`], also if the file exists: a key is never overwritten.
pub fn generate_key(path: impl AsRef<Path>) -> Result<u32> {
    let (path, key): (_, [u8; Keys::LEN]) = (path.as_ref(), random_bytes()?);
    let digits: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
    write_new(path, &(digits + "\n")).map_err(|cause| {
        let remedy = match cause.kind() {
            ErrorKind::AlreadyExists => "a key is never overwritten, so choose another name",
            _ => "name a new file in a directory that can be written",
        };
        let cause = io::Error::new(cause.kind(), format!("{cause}; {remedy}"));
        Error::io(format!("create the key file {}", path.display()))(cause)
    })?;
    Ok(Keys::new(&key, None).id())
}

fn write_new(path: &Path, text: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().write(true).create_new(true).mode(OWNER_ONLY).open(path)?;
    let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
    written.inspect_err(|_| drop(fs::remove_file(path)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    #[test]
    fn a_new_key_is_private_unlike_any_other_and_never_overwritten() {
        let directory = tempfile::tempdir().unwrap();
        let [one, other] = ["one", "other"].map(|name| directory.path().join(name));
        let id = generate_key(&one).unwrap();
        assert_ne!(generate_key(&other).unwrap(), id);
        assert!(generate_key(&one).unwrap_err().to_string().contains("never overwritten"));
        let (keys, notices) = Settings::new().key_file(&one).read_keys().unwrap();
        assert_eq!((keys.unwrap().id(), notices), (id, Vec::new()));
    }
}
