//! A PostgreSQL connection string as libpq reads it: keywords or a URL, then `PG*` variables.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result, bail, error, with_causes};

const VARIABLES: [(&str, &str); 9] = [
    ("host", "PGHOST"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];
const DEFAULTS: [(&str, &str); 5] = [
    ("application_name", "lakeflight"),
    ("connect_timeout", "10"),
    ("keepalives_idle", "30"),
    ("keepalives_interval", "10"),
    ("sslmode", "prefer"),
];
const LOCAL_HOSTS: [&str; 3] = ["/var/run/postgresql", "/tmp", "localhost"];

#[derive(Clone)]
pub struct PostgresSettings {
    values: BTreeMap<String, String>,
    pub schema: Option<String>,
}

impl PostgresSettings {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str, schema: Option<&str>) -> Result<Self> {
        let url = text.split_once("://").filter(|(scheme, _)| !scheme.contains('='));
        let given = url.map_or_else(|| keywords(text), |(_, rest)| from_url(rest)).ok_or_else(|| {
            error!(Invalid, "the PostgreSQL source is malformed; write 'postgres:dbname=lake host=db' or postgresql://user@db/lake")
        })?;
        let defaults = DEFAULTS.map(|(key, value)| (key.to_owned(), value.to_owned()));
        let variables = VARIABLES
            .iter()
            .filter_map(|(key, name)| Some(((*key).to_owned(), std::env::var(name).ok()?)));
        let values = defaults
            .into_iter()
            .chain(variables)
            .chain(given)
            .filter(|(_, value)| !value.is_empty());
        let settings = Self { values: values.collect(), schema: schema.map(str::to_owned) };
        settings.config().map(|_| settings)
    }

    pub fn connect(&self) -> Result<postgres::Client> {
        Ok(self.config()?.connect(MakeRustlsConnect::new(self.tls()?))?)
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    fn config(&self) -> Result<postgres::Config> {
        let mut config = String::new();
        for (key, value) in &self.values {
            let values = match (key.as_str(), value.as_str()) {
                ("sslrootcert" | "sslcert" | "sslkey", _) => continue,
                ("sslmode", "verify-ca" | "verify-full") => vec!["require"],
                ("sslmode", "allow") => vec!["prefer"],
                ("host" | "port", list) => list.split(',').collect(),
                (_, value) => vec![value],
            };
            for value in values {
                config += &format!("{key}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"));
            }
        }
        let mut config: postgres::Config = config
            .parse()
            .map_err(|e| error!(Invalid, "the PostgreSQL source: {}", with_causes(&e)))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            LOCAL_HOSTS.iter().for_each(|host| _ = config.host(host));
        }
        Ok(config)
    }

    /// As in libpq, the server is checked only if asked for. `verify-ca` checks its name too.
    fn tls(&self) -> Result<ClientConfig> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?;
        let verifies = match self.get("sslmode") {
            Some("require") => self.get("sslrootcert").is_some(),
            mode => mode.is_some_and(|mode| mode.starts_with("verify")),
        };
        let builder = match verifies {
            true => builder.with_root_certificates(self.authorities()?),
            false => builder
                .dangerous()
                .with_custom_certificate_verifier(Arc::new(AnyServer(algorithms))),
        };
        match (self.get("sslcert"), self.get("sslkey")) {
            (None, None) => Ok(builder.with_no_client_auth()),
            (Some(certificate), Some(key)) => {
                let key = PrivateKeyDer::from_pem_file(key)
                    .map_err(|e| error!(Invalid, "cannot read {key}: {e}"))?;
                builder.with_client_auth_cert(certificates(certificate)?, key).map_err(unusable)
            }
            _ => bail!(Invalid, "sslcert and sslkey go together"),
        }
    }

    fn authorities(&self) -> Result<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match self.get("sslrootcert") {
            None | Some("system") => rustls_native_certs::load_native_certs().certs,
            Some(file) => certificates(file)?,
        });
        Ok(roots)
    }
}

impl fmt::Display for PostgresSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let database = self.get("dbname").or(self.get("user")).unwrap_or("(default)");
        write!(
            f,
            "PostgreSQL database {database} on {}",
            self.get("host").unwrap_or("this machine")
        )
    }
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(file)
        .and_then(Iterator::collect)
        .map_err(|e| error!(Invalid, "cannot read {file}: {e}"))
}

fn unusable(error: rustls::Error) -> Error {
    error!(Invalid, "cannot set up TLS: {error}")
}

/// `key=value key = 'a value'`.
fn keywords(text: &str) -> Option<Vec<(String, String)>> {
    let (mut pairs, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let (key, after) =
            rest.split_once('=').filter(|(key, _)| !key.trim().contains(char::is_whitespace))?;
        let is_quoted = after.trim_start().starts_with('\'');
        let (mut letters, mut value) =
            (after.trim_start()[usize::from(is_quoted)..].chars(), String::new());
        loop {
            match letters.next() {
                Some('\\') => value.push(letters.next()?),
                Some('\'') if is_quoted => break,
                None if is_quoted => return None,
                Some(letter) if is_quoted || !letter.is_whitespace() => value.push(letter),
                _ => break,
            }
        }
        pairs.push((key.trim().to_owned(), value));
        rest = letters.as_str().trim_start();
    }
    Some(pairs)
}

/// `user:password@host:port,host:port/dbname?key=value`, all of it optional.
fn from_url(rest: &str) -> Option<Vec<(String, String)>> {
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, database) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts
        .split(',')
        .map(|host| {
            let (host, port) =
                host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).unwrap_or((host, ""));
            (host.trim_matches(['[', ']']), port)
        })
        .unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));
    let parts = [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    let options = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
    let decoded = |(key, value): (&str, &str)| {
        Some((key.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into()))
    };
    parts.into_iter().map(Some).chain(options).map(|pair| decoded(pair?)).collect()
}

/// Encrypts without checking who the server is.
#[derive(Debug)]
struct AnyServer(WebPkiSupportedAlgorithms);

type Verified<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verified<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls12_signature(message, certificate, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        verify_tls13_signature(message, certificate, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
