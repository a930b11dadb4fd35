//! Random numbers from the kernel.

use fanwire_sys::random_u64;

use crate::error::{Error, Result};

pub(crate) fn random() -> Result<u64> {
    random_u64().map_err(Error::io("draw a random number"))
}

pub(crate) fn random_bytes<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    for chunk in bytes.chunks_mut(8) {
        chunk.copy_from_slice(&random()?.to_le_bytes()[..chunk.len()]);
    }
    Ok(bytes)
}
