//! Clients for buckets, from URLs as DuckDB writes them and `object_store`'s usual variables.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use super::one_line;
use crate::error::{Result, bail, error};

/// Before a variable's name, makes it apply to the lake's files only.
const DATA_PREFIX: &str = "LAKEFLIGHT_DATA_";
/// A request may last as long as its bytes keep coming.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// Words in the names of variables that make up one choice. If the data has its own variable of a
/// group, the plain ones of that group are dropped: another's session token would spoil its key.
const GROUPS: [&[&str]; 3] = [
    &["ENDPOINT"],
    &["REGION"],
    &["KEY", "TOKEN", "SECRET", "ROLE", "CREDENTIAL", "CLIENT_ID", "SERVICE_ACCOUNT", "SIGNATURE"],
];
const AZURE_SCHEMES: [&str; 4] = ["az", "azure", "abfs", "abfss"];
/// A lake's data path must not send our Azure token to just any host.
const AZURE_DOMAINS: [&str; 4] = [
    ".core.windows.net",
    ".core.chinacloudapi.cn",
    ".core.usgovcloudapi.net",
    ".fabric.microsoft.com",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Catalog,
    Data,
}

/// Splits `s3://bucket/a/b` into `s3://bucket` and `a/b`. The key is taken as it stands: percent
/// signs in it are literal. In `az://account.blob.core.windows.net/container/a`, the bucket
/// includes the container.
pub fn split_bucket_url(url: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = url.split_once("://")?;
    if scheme.is_empty() || !scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    let host = rest.split('/').next().unwrap_or(rest);
    let names_account = AZURE_SCHEMES.contains(&scheme.to_ascii_lowercase().as_str())
        && host.contains('.')
        && !host.contains('@');
    let end = rest.match_indices('/').nth(usize::from(names_account)).map_or(rest.len(), |at| at.0);
    Some((&url[..scheme.len() + 3 + end], rest.get(end + 1..).unwrap_or_default()))
}

pub fn client_options() -> ClientOptions {
    ClientOptions::new().with_timeout_disabled().with_read_timeout(SILENCE_TIMEOUT)
}

/// A client for the first half of what [`split_bucket_url`] gives.
pub fn bucket_store(bucket: &str, purpose: Purpose) -> Result<Arc<dyn ObjectStore>> {
    let environment = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let environment: Vec<_> = environment.collect();
    macro_rules! configured {
        ($builder:expr, $family:literal) => {{
            let retry = RetryConfig {
                max_retries: 3,
                retry_timeout: Duration::from_secs(15),
                ..RetryConfig::default()
            };
            let mut builder = $builder.with_client_options(client_options()).with_retry(retry);
            for (name, value) in settings(&environment, $family, purpose) {
                if let Ok(key) = name.to_ascii_lowercase().parse() {
                    builder = builder.with_config(key, value);
                }
            }
            builder
        }};
    }
    let variable = |name: &str| std::env::var(name).ok();
    let (scheme, name) = bucket.split_once("://").unwrap_or_default();
    let built = match scheme.to_ascii_lowercase().as_str() {
        scheme @ ("s3" | "s3a" | "s3n" | "r2") => {
            let builder = configured!(AmazonS3Builder::new(), "AWS_").with_bucket_name(name);
            let endpoints = [AmazonS3ConfigKey::Endpoint, AmazonS3ConfigKey::S3Endpoint];
            if scheme == "r2" && endpoints.iter().all(|key| builder.get_config_value(key).is_none())
            {
                bail!(
                    Invalid,
                    "for {bucket}, set AWS_ENDPOINT to https://ACCOUNT_ID.r2.cloudflarestorage.com"
                );
            }
            builder.build().map(|store| Arc::new(store) as _)
        }
        "gs" | "gcs" => {
            let builder = GoogleCloudStorageBuilder::new();
            let account = variable("SERVICE_ACCOUNT").into_iter();
            let builder =
                account.fold(builder, GoogleCloudStorageBuilder::with_service_account_path);
            let builder = configured!(builder, "GOOGLE_").with_bucket_name(name);
            builder.build().map(|store| Arc::new(store) as _)
        }
        scheme if AZURE_SCHEMES.contains(&scheme) => {
            let builder = configured!(MicrosoftAzureBuilder::new(), "AZURE_");
            let identity = variable("IDENTITY_ENDPOINT").into_iter();
            let builder = identity.fold(builder, MicrosoftAzureBuilder::with_msi_endpoint);
            in_azure_container(builder, name)?.build().map(|store| Arc::new(store) as _)
        }
        _ => bail!(Invalid, "{scheme}:// is not supported; use a directory, s3://, gs:// or az://"),
    };
    built.map_err(|e| error!(Invalid, "cannot use {bucket}: {}", one_line(&e)))
}

/// The variables that start with `family`. A later one overrides an earlier one.
fn settings<'a>(
    environment: &'a [(String, String)],
    family: &str,
    purpose: Purpose,
) -> Vec<(&'a str, &'a str)> {
    let with_prefix = |prefix: &str| -> Vec<(&'a str, &'a str)> {
        let named = environment.iter().filter_map(|(name, value)| {
            Some((name.strip_prefix(prefix).filter(|name| name.starts_with(family))?, &**value))
        });
        named.collect()
    };
    let own = if purpose == Purpose::Data { with_prefix(DATA_PREFIX) } else { Vec::new() };
    let group = |name: &str| GROUPS.iter().position(|words| words.iter().any(|w| name.contains(w)));
    let mut plain = with_prefix("");
    plain
        .retain(|(name, _)| group(name).is_none() || own.iter().all(|o| group(o.0) != group(name)));
    [plain, own].concat()
}

/// `name` is `container`, `account.domain/container` or `container@account.domain`.
fn in_azure_container(builder: MicrosoftAzureBuilder, name: &str) -> Result<MicrosoftAzureBuilder> {
    let parts = name.split_once('@').or(name.split_once('/').map(|(host, rest)| (rest, host)));
    let Some((container, host)) = parts else { return Ok(builder.with_container_name(name)) };
    let is_microsofts = AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain))
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    // Fabric's accounts and endpoints follow rules of their own, which `object_store` knows.
    if is_microsofts && host.ends_with(".fabric.microsoft.com") {
        return Ok(builder.with_url(format!("abfss://{container}@{host}")));
    }
    let account = host.split('.').next().unwrap_or(host);
    let builder = builder.with_account(account).with_container_name(container);
    match builder.get_config_value(&AzureConfigKey::Endpoint) {
        Some(_) => Ok(builder),
        // `object_store` speaks the Blob protocol, which every account with a `dfs` host has too.
        None if is_microsofts => {
            Ok(builder.with_endpoint(format!("https://{}", host.replacen(".dfs.", ".blob.", 1))))
        }
        None => {
            bail!(Invalid, "{host} is not a host of Azure's; to use it, set AZURE_STORAGE_ENDPOINT")
        }
    }
}

#[cfg(test)]
mod tests {
    use object_store::ClientConfigKey;

    use super::*;

    #[test]
    fn a_request_has_no_limit_but_on_silence() {
        assert_eq!(client_options().get_config_value(&ClientConfigKey::Timeout), None);
        assert!(client_options().get_config_value(&ClientConfigKey::ReadTimeout).is_some());
    }

    #[test]
    fn duckdbs_azure_forms_name_one_account_and_container() {
        for url in [
            "az://acme.blob.core.windows.net/box/a/b",
            "abfss://acme.dfs.core.windows.net/box/a/b",
            "abfss://box@acme.dfs.core.windows.net/a/b",
        ] {
            let (bucket, key) = split_bucket_url(url).unwrap();
            let name = bucket.split_once("://").unwrap().1;
            let builder = in_azure_container(MicrosoftAzureBuilder::new(), name).unwrap();
            let [account, container, endpoint] = [
                AzureConfigKey::AccountName,
                AzureConfigKey::ContainerName,
                AzureConfigKey::Endpoint,
            ]
            .map(|key| builder.get_config_value(&key).unwrap());
            assert_eq!((&*account, &*container, key), ("acme", "box", "a/b"));
            assert_eq!(endpoint, "https://acme.blob.core.windows.net");
        }
        for foreign in ["acme.example/box", "box@acme.example#.core.windows.net"] {
            assert!(in_azure_container(MicrosoftAzureBuilder::new(), foreign).is_err());
        }
    }
}
