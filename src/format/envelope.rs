//! The five bytes in front of every stored value: a version and the magic `SDKV`.

use super::Fault;
use crate::error::{Result, bail};

pub const HEADER: [u8; 5] = *b"\x01SDKV";
pub const MAX_VALUE_BYTES: usize = 64 << 20;

/// Versions up to this one are plausibly a later release's; beyond it, damage is likelier.
const LAST_PLAUSIBLE_VERSION: u8 = 16;

pub fn wrap(payload: &[u8]) -> Vec<u8> {
    [&HEADER, payload].concat()
}

/// Returns the payload. The magic is checked first: without it the version byte means nothing.
#[inline]
pub fn unwrap(value: &[u8]) -> Result<&[u8], Fault> {
    value.strip_prefix(&HEADER).ok_or_else(|| diagnose(value))
}

pub fn check_size(value: &[u8]) -> Result<()> {
    if value.len() > MAX_VALUE_BYTES {
        bail!(Exhausted, "a value of {} bytes is over the limit of 64 MiB", value.len());
    }
    Ok(())
}

#[cold]
fn diagnose(value: &[u8]) -> Fault {
    if let Some(offset) = (1..HEADER.len()).find(|&i| value.get(i) != Some(&HEADER[i])) {
        return Fault::BadMagic { offset: offset.min(value.len()) };
    }
    match value[0] {
        version @ 2..=LAST_PLAUSIBLE_VERSION => Fault::NewerVersion { version },
        version => Fault::UnknownVersion { version },
    }
}
