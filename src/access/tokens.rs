//! Signed tokens, which any replica with the same key accepts.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use prost::Message;
use sha2::Sha256;

use crate::error::{Result, bail, error};

const PREFIX: &str = "lf1.";
const MIN_KEY_BYTES: usize = 16;
const SIGNATURE_BYTES: usize = 32;

#[derive(Clone)]
pub struct Signer(Hmac<Sha256>);

#[derive(Clone, Message)]
pub struct Claims {
    #[prost(string, tag = 1)]
    pub user: String,
    /// Milliseconds since 1970.
    #[prost(int64, tag = 2)]
    pub expires: i64,
    /// Empty unless a log-in minted the token.
    #[prost(bytes, tag = 3)]
    pub session: Vec<u8>,
    /// The session's settings, so that they outlast a connection, a replica or an expiry.
    #[prost(message, optional, tag = 4)]
    pub settings: Option<Revision>,
}

/// A session's settings, and when they were set.
#[derive(Clone, Message)]
pub struct Revision {
    /// Microseconds since 1970.
    #[prost(int64, tag = 1)]
    pub at: i64,
    #[prost(string, optional, tag = 2)]
    pub schema: Option<String>,
    #[prost(int64, optional, tag = 3)]
    pub snapshot: Option<i64>,
    #[prost(string, optional, tag = 4)]
    pub dialect: Option<String>,
    #[prost(string, optional, tag = 5)]
    pub zone: Option<String>,
}

impl Claims {
    pub fn new(user: &str, lifetime: Duration) -> Self {
        let lifetime = i64::try_from(lifetime.as_millis()).unwrap_or(i64::MAX);
        let expires = chrono::Utc::now().timestamp_millis().saturating_add(lifetime);
        Self { user: user.to_owned(), expires, session: Vec::new(), settings: None }
    }

    pub fn without_session(self) -> Self {
        Self { session: Vec::new(), settings: None, ..self }
    }

    pub fn has_expired(&self) -> bool {
        chrono::Utc::now().timestamp_millis() >= self.expires
    }
}

impl Signer {
    pub fn new(key: &[u8]) -> Result<Self> {
        if key.len() < MIN_KEY_BYTES {
            bail!(
                Invalid,
                "--token-key needs at least {MIN_KEY_BYTES} bytes; `openssl rand -hex 32` makes one"
            );
        }
        Hmac::new_from_slice(key).map(Self).map_err(|e| error!(Invalid, "--token-key: {e}"))
    }

    /// The message and its signature. `purpose` keeps one kind from passing for another.
    pub fn seal(&self, purpose: &str, message: &impl Message) -> Vec<u8> {
        let mut sealed = message.encode_to_vec();
        let signature = self.0.clone().chain_update(purpose).chain_update(&sealed).finalize();
        sealed.extend(signature.into_bytes());
        sealed
    }

    pub fn open<M: Message + Default>(&self, purpose: &str, sealed: &[u8]) -> Option<M> {
        let (message, signature) = sealed.split_last_chunk::<SIGNATURE_BYTES>()?;
        self.0.clone().chain_update(purpose).chain_update(message).verify_slice(signature).ok()?;
        M::decode(message).ok()
    }

    pub fn token(&self, claims: &Claims) -> String {
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(self.seal("token:", claims)))
    }

    /// The claims of a token that this key signed, expired or not.
    pub fn claims(&self, token: &str) -> Option<Claims> {
        self.open("token:", &URL_SAFE_NO_PAD.decode(token.trim().strip_prefix(PREFIX)?).ok()?)
    }
}
