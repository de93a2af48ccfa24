//! The functions that Lakeflight adds to DataFusion's, or replaces.
pub mod casts;
mod in_views;
mod scalar;
pub mod sliding;
mod sum;
mod uuid;

pub use in_views::view_functions;
pub use scalar::function;
pub use sum::{checked_sum, sum_of_subtotals};
pub use uuid::canonical_uuid;
