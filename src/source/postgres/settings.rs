//! A PostgreSQL connection string. libpq reads it, with its service files and `PG*` variables, so
//! every setting means what it means to `psql`. This adds a few defaults, and keeps the password
//! out of messages.

use std::fmt;
use std::fs::{File, Permissions};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use super::libpq::{self, Connection, Options, Target};
use crate::error::{Error, Result, error};
use crate::secrets::{could_hold_secret, has_secret_setting};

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
    key_file: Option<String>,
    /// Names the database, and no password.
    description: String,
    pub schema: Option<String>,
    pub timeout: Duration,
}

impl PostgresSettings {
    /// No error repeats the text, which may hold a password.
    pub fn parse(text: &str, schema: Option<&str>, timeout: Duration) -> Result<Self> {
        let mut text = with_escaped_login(text);
        if libpq::parse(&text).is_err_and(|message| message.contains("\"keepalives_retries\"")) {
            text = text.replace("keepalives_retries", "keepalives_count");
        }
        let given = libpq::parse(&text).map_err(|message| unparsed(&text, &message))?;
        if given.iter().any(|(keyword, value)| may_be_misplaced_password(keyword, value)) {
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
        let key_file = options.get("sslkey").cloned();
        Ok(Self { target, key_file, description, schema: schema.map(str::to_owned), timeout })
    }

    pub fn connect(&self) -> Result<Connection> {
        // If there is no such file, libpq says so when it needs the key.
        let key = self.key_file.as_deref().and_then(|file| private_copy(file).ok());
        let Some(key) = key else { return self.target.connect(self.timeout) };
        let path = format!("/proc/self/fd/{}", key.as_raw_fd());
        self.target.clone().with("sslkey", &path)?.connect(self.timeout)
    }
}

impl fmt::Display for PostgresSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// A copy in memory. libpq refuses a key that others can read, which is how Kubernetes mounts one.
fn private_copy(path: &str) -> std::io::Result<File> {
    let mut original = File::open(path)?;
    // SAFETY: the name ends with a NUL, and nothing else owns a new descriptor.
    let mut copy = match unsafe { libc::memfd_create(c"sslkey".as_ptr(), libc::MFD_CLOEXEC) } {
        ..0 => return Err(std::io::Error::last_os_error()),
        descriptor => unsafe { File::from_raw_fd(descriptor) },
    };
    copy.set_permissions(Permissions::from_mode(0o600))?;
    std::io::copy(&mut original, &mut copy)?;
    Ok(copy)
}

/// As in `dbname=lake;password=x` or `postgresql://ada:x/lake`. Messages repeat such values.
fn may_be_misplaced_password(keyword: &str, value: &str) -> bool {
    match keyword {
        "password" | "sslpassword" => false,
        "port" => !value.bytes().all(|byte| byte.is_ascii_digit() || b", ".contains(&byte)),
        "dbname" | "host" => could_hold_secret(value),
        _ => has_secret_setting(value),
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
    if option("sslmode") == Some("disable") {
        // libpq would object to `system`, though it reads no roots.
        overrides.push(("sslrootcert", "unused"));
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
/// for the host, which its messages show. Where there is no `/`, it even looks in the query.
fn with_escaped_login(text: &str) -> String {
    let Some((_, url)) = text.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) else {
        return text.to_owned();
    };
    let before_query = url.split('?').next().unwrap_or(url);
    let (login, rest) = url.split_at(before_query.rfind('@').unwrap_or(0));
    let has_path = before_query[login.len()..].contains('/');
    let rest = if has_path { rest.to_owned() } else { rest.replacen('?', "/?", 1) };
    format!("postgresql://{}{rest}", login.replace('@', "%40").replace('/', "%2F"))
}

/// An unknown keyword is named, unless it may be part of a password.
fn unparsed(text: &str, message: &str) -> Error {
    let starts = ["invalid connection option \"", "invalid URI query parameter: \""];
    let keyword = starts.iter().find_map(|start| message.strip_prefix(start)?.split('"').next());
    let follows_password = |keyword: &str| {
        let before = text.split(keyword).next().unwrap_or_default().trim_end_matches([' ', '&']);
        has_secret_setting(before.rsplit([' ', '&']).next().unwrap_or_default())
            && !before.ends_with('\'')
    };
    let is_in_login = |keyword: &str| text.find(keyword) < text.rfind('@');
    match keyword.filter(|keyword| !follows_password(keyword) && !is_in_login(keyword)) {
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
