//! The certificates for talking to etcd, checked before any is used.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

/// A system's whole bundle of authorities is a twentieth of this.
const MAX_FILE: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsFile {
    Authority,
    Certificate,
    Key,
}

#[derive(Debug)]
pub struct TlsError {
    pub file: TlsFile,
    pub reason: String,
}

#[derive(Clone, Debug)]
pub struct Tls(pub(crate) TlsConfig);

impl TlsFile {
    fn error(self, reason: impl Into<String>) -> TlsError {
        TlsError { file: self, reason: reason.into() }
    }

    fn read(self, path: &Path) -> Result<Vec<u8>, TlsError> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes));
        read.map_err(|error| self.error(format!("it cannot be read: {error}; name a PEM file")))?;
        // A byte-order mark would hide the section after it, and files joined with `cat` keep
        // theirs.
        Ok(encoding_rs::UTF_8.decode(&bytes).0.replace('\u{feff}', "").into_bytes())
    }

    fn certificates(self, path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
        let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.read(path)?).collect();
        let reason = "it holds no whole certificate; name a PEM file with BEGIN CERTIFICATE";
        all.ok().filter(|all| !all.is_empty()).ok_or_else(|| self.error(reason))
    }
}

fn convert(certificates: &[CertificateDer<'_>]) -> Vec<Certificate<'static>> {
    certificates.iter().map(|der| Certificate::from_der(der).to_owned()).collect()
}

impl Tls {
    /// With no `authority`, the public ones are trusted. `client` is a certificate and its key.
    pub fn load(authority: Option<&Path>, client: Option<[&Path; 2]>) -> Result<Self, TlsError> {
        #[allow(
            deprecated,
            reason = "encryption uses ring already, and the other provider is a large C build"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider.clone());
        if let Some(path) = authority {
            let roots = TlsFile::Authority.certificates(path)?;
            if RootCertStore::empty().add_parsable_certificates(roots.clone()).0 == 0 {
                let reason = "its certificates cannot be parsed; name the one that signed etcd's";
                return Err(TlsFile::Authority.error(reason));
            }
            config = config.root_certs(RootCerts::new_with_certs(&convert(&roots)));
        }
        if let Some([certificate, key]) = client {
            let (chain, pem) =
                (TlsFile::Certificate.certificates(certificate)?, TlsFile::Key.read(key)?);
            let (Ok(der), Ok(key)) =
                (PrivateKeyDer::from_pem_slice(&pem), PrivateKey::from_pem(&pem))
            else {
                let reason = "it holds no private key; name a PEM file that has no passphrase";
                return Err(TlsFile::Key.error(reason));
            };
            // ureq would panic on a certificate and a key that do not match.
            CertifiedKey::from_der(chain.clone(), der, &provider).map_err(|error| match error {
                rustls::Error::InvalidCertificate(_) => TlsFile::Certificate
                    .error(format!("{error}; name an X.509 version 3 certificate")),
                _ => TlsFile::Key.error(format!("{error}; name the key of the certificate")),
            })?;
            config = config.client_cert(Some(ClientCert::new_with_certs(&convert(&chain), key)));
        }
        Ok(Self(config.build()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PEM: &str = "-----BEGIN CERTIFICATE-----\nAAEC\n-----END CERTIFICATE-----\n";

    #[test]
    fn a_bundle_is_read_whole_however_it_was_saved() {
        let (bundle, marked) = (PEM.repeat(2), format!("\u{feff}{PEM}").repeat(2));
        let utf16 = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        let forms: [Vec<u8>; 6] = [
            bundle.clone().into(),
            bundle.trim_end().into(),
            bundle.replace('\n', "\r\n").into(),
            marked.clone().into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for form in forms {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, &form).unwrap();
            let found = TlsFile::Authority.certificates(file.path()).unwrap();
            assert_eq!(found, vec![CertificateDer::from(vec![0, 1, 2]); 2], "{form:?}");
        }
    }
}
