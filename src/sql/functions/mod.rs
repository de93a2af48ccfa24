//! The functions that Lakeflight adds to DataFusion's, or replaces, a family to a file.
//!
//! To add one that users call, write it with [`function`] in its family's file and list it in
//! [`register`]. A function that only a rewrite puts in a plan needs no entry there. One that only
//! mends a fault of DataFusion's goes in [`upstream`](super::upstream).

pub mod arithmetic;
pub mod casts;
mod in_views;
mod lookups;
mod of_context;
mod scalar;
pub mod sliding;
mod sum;
pub mod times;
mod uuid;

pub use in_views::view_function;
pub use of_context::ContextCall;
pub use scalar::function;
pub use sum::{checked_sum, sum_of_subtotals};

use datafusion::logical_expr::registry::FunctionRegistry;

use crate::error::Result;

pub fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    registry.register_udaf(checked_sum())?;
    registry.register_udf(times::whole_months())?;
    registry.register_udf(uuid::canonical_uuid())?;
    Ok(())
}
