//! Refuses a type that has grown too large to plan with.
//!
//! `SELECT struct(a, a) AS a FROM (...)` doubles a type at each level, and takes no more memory for
//! it, since the halves are shared. DataFusion hashes and compares types whole, and cannot be stopped
//! while it does.

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;

use crate::error::{Result, bail};

const MAX_NESTED_FIELDS: usize = 50_000;

/// A table's types are stored, not computed, so they pass.
pub fn check_type_sizes(relation: &LogicalPlan) -> Result<()> {
    if matches!(relation, LogicalPlan::TableScan(_)) {
        return Ok(());
    }
    for column in relation.schema().fields().iter().filter(|own| own.data_type().is_nested()) {
        let (mut unvisited, mut fields) = (vec![column], 0);
        while let Some(field) = unvisited.pop() {
            let inner = match field.data_type() {
                DataType::Struct(all) => all.as_ref(),
                DataType::List(only)
                | DataType::LargeList(only)
                | DataType::FixedSizeList(only, _)
                | DataType::Map(only, _) => std::slice::from_ref(only),
                _ => &[],
            };
            fields += inner.len();
            if fields > MAX_NESTED_FIELDS {
                bail!(Invalid, "a subquery's column has over {MAX_NESTED_FIELDS} nested fields");
            }
            unvisited.extend(inner);
        }
    }
    Ok(())
}
