//! Encryption and authentication with a shared key (wire format, "Sealed packets").

mod keys;

pub use self::keys::Keys;
