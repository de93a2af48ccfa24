//! Tells the arguments that no message may repeat.
//!
//! People paste a connection string wherever a command takes a name, and in the form that some
//! other tool taught them. So this errs towards yes.

/// How the name of a setting ends, in lower case.
const SECRET_SETTINGS: [&str; 9] = [
    "access_key",
    "accountkey",
    "passwd",
    "password",
    "pwd",
    "secret",
    "sig",
    "signature",
    "token",
];

pub fn could_hold_secret(text: &str) -> bool {
    has_secret_setting(text) || has_login(text)
}

/// As in `password=x`, `Pwd = x` or `?sig=x`.
pub fn has_secret_setting(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut names = text.split('=').rev().skip(1).map(str::trim_end);
    names.any(|name| SECRET_SETTINGS.iter().any(|secret| name.ends_with(secret)))
}

/// As in `scheme://user:password@host` or `user:password@host`. A password can hold a slash.
fn has_login(text: &str) -> bool {
    let (scheme, rest) = text.split_once("://").unwrap_or(("", text));
    let Some((login, _)) = rest.rsplit_once('@') else { return false };
    // Azure writes `abfss://container@account`.
    let is_azure = ["az", "azure", "abfs", "abfss"].contains(&scheme);
    let is_bare_token = !scheme.is_empty() && !is_azure && !login.contains('/');
    is_bare_token || login.split('/').next().is_some_and(|user| user.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_strings_are_told_from_places() {
        for secret in [
            "host=db password=x dbname=lake",
            "Server=db;Pwd = x",
            "jdbc:postgresql://db/lake?user=a&password=x",
            "postgresql+psycopg2://ada:x@db/lake",
            "s3://key:se/cret@bucket/catalog",
            "https://token@host/data",
            "az://box/data?sv=1&sig=x",
            "ada:x@tcp(db)/lake",
        ] {
            assert!(could_hold_secret(secret), "{secret}");
        }
        for place in [
            "passwords/catalog",
            "/home/ada@example.com/12:00/a@b",
            "s3://bucket/team@example.com/day=1",
            "abfss://box@account.dfs.core.windows.net/data",
            "az://box@account.dfs.core.windows.net/data",
            "http://127.0.0.1:9000/data",
        ] {
            assert!(!could_hold_secret(place), "{place}");
        }
    }
}
