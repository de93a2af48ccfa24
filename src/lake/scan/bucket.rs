//! The `bucket(N)` partition transform.

use datafusion::common::ScalarValue;

/// The bucket of `value`, for the types whose hash is the same at every width.
pub fn bucket_of(value: &ScalarValue, buckets: u32) -> Option<u32> {
    let widened = |int: i64| int.to_le_bytes().to_vec();
    let bytes = match *value {
        ScalarValue::Int8(int) => widened(int?.into()),
        ScalarValue::Int16(int) => widened(int?.into()),
        ScalarValue::Int32(int) | ScalarValue::Date32(int) => widened(int?.into()),
        ScalarValue::Int64(int) => widened(int?),
        _ => value.try_as_str()??.as_bytes().to_vec(),
    };
    let hash = murmur3::murmur3_32(&mut bytes.as_slice(), 0).ok()?;
    (hash & 0x7FFF_FFFF).checked_rem(buckets)
}

/// Whether files written under each of a column's past types hashed as [`bucket_of`] does.
/// DuckLake hashes unsigned integers and UUIDs by other rules.
pub fn is_predictable<'a>(type_names: impl Iterator<Item = &'a str> + Clone) -> bool {
    let families: [&[&str]; 3] = [&["int8", "int16", "int32", "int64"], &["varchar"], &["date"]];
    families.iter().any(|family| type_names.clone().all(|name| family.contains(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_match_the_iceberg_specifications_examples() {
        assert_eq!(bucket_of(&34_i32.into(), u32::MAX), Some(2_017_239_379));
        assert_eq!(bucket_of(&34_i64.into(), u32::MAX), Some(2_017_239_379));
        assert_eq!(bucket_of(&"iceberg".into(), u32::MAX), Some(1_210_000_089));
        assert_eq!(bucket_of(&1_i8.into(), 0), None);
    }
}
