//! Loops over 64-bit integers, of which the catalog's columns mostly consist.
//!
//! A portable x86-64 build has no vector instruction that compares such integers, so Arrow's kernels take one at a time.

use std::ops::RangeInclusive;

use arrow::buffer::{BooleanBuffer, Buffer};

/// Runs `work` with AVX2 if the processor has it. Only what is inlined gains, so the closure should be `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has just been asked.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// Which of the values lie in the range.
pub fn within(values: &[i64], range: RangeInclusive<i64>) -> BooleanBuffer {
    let (least, greatest) = range.into_inner();
    let mut words = vec![0_u64; values.len().div_ceil(64)];
    vectorized(
        #[inline(always)]
        || {
            for (word, chunk) in words.iter_mut().zip(values.chunks(64)) {
                let mut bits = 0;
                for (bit, &value) in chunk.iter().enumerate() {
                    bits |= u64::from((least <= value) & (value <= greatest)) << bit;
                }
                *word = bits.to_le();
            }
        },
    );
    BooleanBuffer::new(Buffer::from_vec(words), 0, values.len())
}

/// The least and the greatest.
pub fn extremes(values: &[i64]) -> Option<(i64, i64)> {
    let (mut least, mut greatest) = (*values.first()?, *values.first()?);
    vectorized(
        #[inline(always)]
        || {
            for &value in values {
                (least, greatest) = (least.min(value), greatest.max(value));
            }
            Some((least, greatest))
        },
    )
}

/// The values whose bits are set. Arrow copies each run by itself where most are, which is slow for short runs.
pub fn kept(values: &[i64], mask: &BooleanBuffer) -> Vec<i64> {
    let mut kept = Vec::with_capacity(mask.count_set_bits());
    for (chunk, mut word) in values.chunks(64).zip(mask.bit_chunks().iter_padded()) {
        if word == u64::MAX {
            kept.extend_from_slice(chunk);
            continue;
        }
        kept.extend((0..word.count_ones()).map(|_| {
            let bit = word.trailing_zeros();
            word &= word - 1;
            chunk[bit as usize]
        }));
    }
    kept
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number() -> impl Strategy<Value = i64> {
        prop_oneof![20 => -3..3_i64, 1 => Just(i64::MIN), 1 => Just(i64::MAX)]
    }

    proptest! {
        #![proptest_config(crate::format::tests::seeded(256))]

        #[test]
        fn each_agrees_with_a_plain_loop(
            values in prop::collection::vec(number(), 0..300),
            (least, greatest) in (number(), number()),
            skipped in 0..70_usize,
        ) {
            let (mask, range) = (within(&values, least..=greatest), least..=greatest);
            prop_assert!(mask.iter().eq(values.iter().map(|own| range.contains(own))));
            let rest = &values[skipped.min(values.len())..];
            let mask = mask.slice(values.len() - rest.len(), rest.len());
            prop_assert!(kept(rest, &mask).iter().eq(rest.iter().filter(|own| range.contains(own))));
            let expected = rest.iter().copied().min().zip(rest.iter().copied().max());
            prop_assert_eq!(extremes(rest), expected);
        }
    }
}
