//! A PostgreSQL connection string. libpq reads it, with its service files and `PG*` variables, so
//! every setting means what it means to `psql`. This adds a few defaults, and keeps the password
//! out of messages.

use std::fmt;
use std::time::Duration;

use super::libpq::{self, Connection, Options, Target};
use crate::error::{Error, Result, error};
use crate::secrets::has_secret_setting;

/// For what no string, service file or variable sets.
const DEFAULTS: [(&str, &str); 4] = [
    ("application_name", "lakeflight"),
    ("connect_timeout", "10"),
    ("keepalives_idle", "30"),
    ("keepalives_interval", "10"),
];
/// Distributions differ in where the server's socket is.
const LOCAL_HOSTS: &str = "/var/run/postgresql,/tmp,localhost";

#[derive(Clone)]
pub struct PostgresSettings {
    target: Target,
    /// Names the database, and no password.
    description: String,
    pub schema: Option<String>,
    pub timeout: Duration,
}

impl PostgresSettings {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str, schema: Option<&str>, timeout: Duration) -> Result<Self> {
        let text = with_escaped_login(text);
        let given = libpq::parse(&text).map_err(|message| unparsed(&text, &message))?;
        // In `dbname=lake;password=x`, the password would come back as part of a database's name.
        if given.iter().any(|(key, value)| !key.contains("password") && has_secret_setting(value)) {
            return Err(malformed());
        }
        let mut target = Target::new(&text)?;
        let options = target.effective_options().map_err(|e| e.context("the PostgreSQL source"))?;
        for (keyword, value) in overrides(&options) {
            target = target.with(keyword, &value)?;
        }
        let option = |keyword: &str| options.get(keyword).map(String::as_str);
        let description = format!(
            "PostgreSQL database {} on {}",
            option("dbname").or(option("user")).unwrap_or("(default)"),
            option("host").or(option("hostaddr")).unwrap_or("this machine")
        );
        Ok(Self { target, description, schema: schema.map(str::to_owned), timeout })
    }

    pub fn connect(&self) -> Result<Connection> {
        self.target.connect(self.timeout)
    }
}

impl fmt::Display for PostgresSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

fn overrides(options: &Options) -> Vec<(&'static str, String)> {
    let option = |keyword: &str| options.get(keyword).map(String::as_str);
    let mut overrides = DEFAULTS.to_vec();
    overrides.retain(|(keyword, _)| option(keyword).is_none());
    // It says how the client wants its text, and this client wants UTF-8.
    overrides.push(("client_encoding", "UTF8"));
    if option("host").is_none() && option("hostaddr").is_none() {
        overrides.push(("host", LOCAL_HOSTS));
    }
    let has_own_roots =
        || std::env::home_dir().is_some_and(|home| home.join(".postgresql/root.crt").exists());
    let trusts_system = match (option("sslrootcert"), option("sslmode")) {
        (Some("system"), Some("require" | "verify-ca" | "verify-full")) => true,
        (None, Some("verify-ca" | "verify-full")) => !has_own_roots(),
        _ => false,
    };
    // The OpenSSL that is built in does not know where this system keeps its authorities.
    let bundle = (trusts_system && !openssl_probe::has_ssl_cert_env_vars())
        .then(|| openssl_probe::probe().cert_file)
        .flatten();
    if trusts_system {
        let roots = bundle.as_deref().and_then(|file| file.to_str()).unwrap_or("system");
        // Anyone can get a certificate from a public authority, so the name must be checked too.
        overrides.extend([("sslrootcert", roots), ("sslmode", "verify-full")]);
    }
    overrides.into_iter().map(|(keyword, value)| (keyword, value.to_owned())).collect()
}

/// libpq ends a URL's log-in at the first `@` or `/`, and would take the rest of such a password
/// for the host, which its messages show.
fn with_escaped_login(text: &str) -> String {
    let Some((_, url)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) else {
        return text.to_owned();
    };
    let before_query = url.split('?').next().unwrap_or(url);
    let (login, rest) = url.split_at(before_query.rfind('@').unwrap_or(0));
    format!("postgresql://{}{rest}", login.replace('@', "%40").replace('/', "%2F"))
}

/// An unknown keyword is named, unless it may be the rest of a password that has a space in it.
fn unparsed(text: &str, message: &str) -> Error {
    let starts = ["invalid connection option \"", "invalid URI query parameter: \""];
    let keyword = starts.iter().find_map(|start| message.strip_prefix(start)?.split('"').next());
    let follows_password = |keyword: &str| {
        let before = text.split(keyword).next().unwrap_or_default().trim_end_matches([' ', '&']);
        has_secret_setting(before.rsplit([' ', '&']).next().unwrap_or_default())
            && !before.ends_with('\'')
    };
    match keyword.filter(|keyword| !follows_password(keyword)) {
        Some(keyword) => error!(Invalid, "the PostgreSQL source has the unknown setting {keyword}"),
        None => malformed(),
    }
}

fn malformed() -> Error {
    error!(
        Invalid,
        "the PostgreSQL source is malformed; write 'postgres:dbname=lake host=db' or postgresql://user@db/lake"
    )
}
