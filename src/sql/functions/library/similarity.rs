//! How alike two texts are. DuckDB compares their bytes.

use std::collections::HashSet;

use super::{Call, Library};
use crate::error::{Result, bail};

/// These take time by the product of the lengths, and cannot be stopped on the way.
const MAX_PAIRS: usize = 100_000_000;

pub fn add_to(library: &mut Library) {
    library.scalar("levenshtein editdist3(VARCHAR, VARCHAR) BIGINT", |call| {
        texts(call).map(|[a, b]| strsim::generic_levenshtein(&a, &b))
    });
    library.scalar("damerau_levenshtein(VARCHAR, VARCHAR) BIGINT", |call| {
        texts(call).map(|[a, b]| strsim::generic_damerau_levenshtein(&a, &b))
    });
    library.scalar("hamming mismatches(VARCHAR, VARCHAR) BIGINT", |call| {
        match [call[0].bytes(), call[1].bytes()] {
            [a, b] if a.len() == b.len() && !a.is_empty() => {
                Ok(a.iter().zip(b).filter(|(a, b)| a != b).count())
            }
            _ => bail!(Invalid, "hamming takes two texts of one length, which are not empty"),
        }
    });
    library.scalar("jaccard(VARCHAR, VARCHAR) DOUBLE", |call| {
        match [0, 1].map(|at| call[at].bytes().iter().collect::<HashSet<_>>()) {
            [a, b] if a.is_empty() || b.is_empty() => bail!(Invalid, "jaccard takes no empty text"),
            [a, b] => Ok(a.intersection(&b).count() as f64 / a.union(&b).count() as f64),
        }
    });
    for (name, prefix_weight) in [("jaro_similarity", 0.0), ("jaro_winkler_similarity", 0.1)] {
        library.scalar(&format!("{name}(VARCHAR, VARCHAR, DOUBLE?) DOUBLE"), move |call| {
            let [a, b] = texts(call)?;
            let jaro = if a.is_empty() { 0.0 } else { strsim::generic_jaro(&a, &b) };
            let prefix = a.iter().zip(&b).take(4).take_while(|(a, b)| a == b).count() as f64;
            let score =
                if jaro > 0.7 { jaro + prefix * prefix_weight * (1.0 - jaro) } else { jaro };
            Ok(if score >= call[2].float() { score } else { 0.0 })
        });
    }
}

fn texts(call: &Call) -> Result<[Vec<u8>; 2]> {
    if call[0].bytes().len().saturating_mul(call[1].bytes().len()) > MAX_PAIRS {
        bail!(
            Exhausted,
            "the texts are too long to compare: their lengths multiply to over {MAX_PAIRS}"
        );
    }
    Ok([0, 1].map(|at| call[at].bytes().to_vec()))
}
