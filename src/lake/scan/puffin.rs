//! Deletion vectors: a bare one, or a Puffin container with one for each snapshot.

use roaring::RoaringTreemap;
use serde_json::Value;

use crate::error::{Result, bail, error};

const CONTAINER_MAGIC: &[u8; 4] = b"PFA1";
const VECTOR_MAGIC: &[u8; 4] = b"\xD1\xD3\x39\x64";

/// Each vector, with its snapshot if the file records one.
pub fn read_vectors(file: &[u8]) -> Result<Vec<(Option<i64>, RoaringTreemap)>> {
    if !file.starts_with(CONTAINER_MAGIC) {
        return Ok(vec![(None, vector(file)?)]);
    }
    let footer = footer(file)?;
    let damaged = || error!(Corrupt, "its Puffin footer is malformed");
    let mut vectors = Vec::new();
    for blob in footer["blobs"].as_array().ok_or_else(damaged)? {
        if blob["type"] != "deletion-vector-v1" {
            continue;
        }
        let number = |name| usize::try_from(blob[name].as_u64()?).ok();
        let bytes = number("offset").and_then(|at| file.get(at..)?.get(..number("length")?));
        let snapshot = blob["properties"]["ducklake-snapshot-id"].as_str();
        let snapshot = snapshot.map(str::parse).transpose().map_err(|_| damaged())?;
        vectors.push((snapshot, vector(bytes.ok_or_else(damaged)?)?));
    }
    if vectors.is_empty() {
        bail!(Corrupt, "it holds no deletion vector");
    }
    Ok(vectors)
}

/// A container ends with its JSON footer, the footer's length, four flag bytes and the magic.
fn footer(file: &[u8]) -> Result<Value> {
    let Some((rest, &[a, b, c, d, flags, _, _, _, b'P', b'F', b'A', b'1'])) =
        file.split_last_chunk()
    else {
        bail!(Corrupt, "it does not end as a Puffin file does");
    };
    if flags != 0 {
        bail!(Unsupported, "its Puffin footer is compressed");
    }
    let start = rest.len().checked_sub(u32::from_le_bytes([a, b, c, d]) as usize);
    start
        .and_then(|start| serde_json::from_slice(&rest[start..]).ok())
        .ok_or_else(|| error!(Corrupt, "its Puffin footer is not JSON"))
}

/// A big-endian length, the magic, a 64-bit roaring bitmap, and a CRC-32 of magic and bitmap.
fn vector(blob: &[u8]) -> Result<RoaringTreemap> {
    let parts = blob.split_first_chunk().and_then(|(length, rest)| {
        let (body, checksum) = rest.split_last_chunk()?;
        let bitmap = body.strip_prefix(VECTOR_MAGIC)?;
        (u32::from_be_bytes(*length) as usize == body.len()).then_some((body, bitmap, checksum))
    });
    let Some((body, bitmap, checksum)) = parts else {
        bail!(Corrupt, "it is not a whole deletion vector");
    };
    if crc32fast::hash(body) != u32::from_be_bytes(*checksum) {
        bail!(Corrupt, "its deletion vector fails its checksum");
    }
    RoaringTreemap::deserialize_from(bitmap)
        .map_err(|e| error!(Corrupt, "its deletion vector is malformed: {e}"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn blob(positions: &[u64]) -> Vec<u8> {
        let mut body = VECTOR_MAGIC.to_vec();
        RoaringTreemap::from_iter(positions).serialize_into(&mut body).unwrap();
        [&(body.len() as u32).to_be_bytes(), &body[..], &crc32fast::hash(&body).to_be_bytes()]
            .concat()
    }

    fn container() -> Vec<u8> {
        let (first, second) = (blob(&[1]), blob(&[1, 1 << 40]));
        let entry = |offset: usize, blob: &[u8], snapshot: &str| {
            serde_json::json!({"type": "deletion-vector-v1", "offset": offset, "length": blob.len(),
                "properties": {"ducklake-snapshot-id": snapshot}})
        };
        let blobs = [entry(4, &first, "3"), entry(4 + first.len(), &second, "7")];
        let footer = serde_json::json!({ "blobs": blobs }).to_string().into_bytes();
        let length = (footer.len() as u32).to_le_bytes();
        [&b"PFA1"[..], &first, &second, b"PFA1", &footer, &length, &[0; 4], b"PFA1"].concat()
    }

    #[test]
    fn a_container_gives_a_vector_for_each_snapshot() {
        let expected = [(Some(3), [1].into()), (Some(7), [1, 1 << 40].into())];
        assert_eq!(read_vectors(&container()).unwrap(), expected);
    }

    proptest! {
        #![proptest_config(crate::format::tests::seeded(256))]

        #[test]
        fn a_damaged_vector_is_an_error(at: prop::sample::Index, flip in 1..=255_u8) {
            let mut bytes = blob(&[0, 5, 70_000]);
            prop_assert!(read_vectors(&bytes[..at.index(bytes.len())]).is_err());
            *at.get_mut(&mut bytes) ^= flip;
            prop_assert!(read_vectors(&bytes).is_err());
        }

        #[test]
        fn a_cut_container_is_an_error(at: prop::sample::Index) {
            let bytes = container();
            prop_assert!(read_vectors(&bytes[..at.index(bytes.len())]).is_err());
        }
    }
}
